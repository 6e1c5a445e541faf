"""Dropout of elements and of whole channels."""

from typing import Any

import torch

from labkit.core.tensor import Tensor, wrap
from labkit.layers.base import AXIS_NAMES, Layer
from labkit.runtime import checks, dtypes
from labkit.runtime.pitfalls import refuse


class Dropout(Layer):
    """While training, zero elements at random and scale the others up to keep the mean.

    The positional argument is the probability of **keeping** an element, 0.5 by default. The
    keyword `p` is the probability of dropping it.

    >>> Dropout(0.75).keep_prob, Dropout(p=0.75).keep_prob
    (0.75, 0.25)
    """

    def __init__(
        self, keep_prob: float | None = None, p: float | None = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__()
        if dtype is not None:
            dtypes.as_dtype(dtype, self._kind)  # As in MindSpore, the output has the input's type.
        if p is None:
            keep = 0.5 if keep_prob is None else keep_prob
            self.keep_prob = checks.number(self._kind, "keep_prob", keep, above=0, maximum=1)
            return
        if keep_prob is not None:
            refuse(f"{self._kind}: give 'keep_prob' or 'p', not both. With both, only 'p' counts.")
        self.p = p

    @property
    def p(self) -> float:
        """The probability of dropping an element. It can be set."""
        return 1 - self.keep_prob

    @p.setter
    def p(self, value: float) -> None:
        self.keep_prob = 1 - checks.number(self._kind, "p", value, minimum=0, below=1)

    def construct(self, x: Tensor) -> Tensor:
        return wrap(torch.dropout(self._floats(x), self.p, self.training))


class _ChannelDropout(Layer):
    _spatial_axes: int

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = checks.number(self._kind, "p", p, minimum=0, maximum=1)

    def construct(self, x: Tensor) -> Tensor:
        data = self._floats(x)
        if data.dim() == 2 and self._spatial_axes == 1:
            return wrap(torch.feature_dropout(data[None], self.p, self.training)[0])
        if data.dim() != self._spatial_axes + 2:
            self._wrong_shape(f"of shape (N, C, {AXIS_NAMES[self._spatial_axes]})", data)
        return wrap(torch.feature_dropout(data, self.p, self.training))


class Dropout1d(_ChannelDropout):
    """`Dropout2d` for input of shape (N, C, L) or (C, L)."""

    _spatial_axes = 1


class Dropout2d(_ChannelDropout):
    """While training, zero whole channels of each image, and scale the others up.

    Unlike that of `Dropout`, the positional argument is the probability of **dropping**.
    """

    _spatial_axes = 2


class Dropout3d(_ChannelDropout):
    """`Dropout2d` for (N, C, D, H, W) volumes."""

    _spatial_axes = 3
