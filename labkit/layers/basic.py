"""Dense, embedding, dropout and reshaping layers."""

from typing import Any

import torch
import torch.nn.functional as F

from labkit.core.tensor import Tensor, wrap
from labkit.kernels.precision import with_wide_sums
from labkit.layers.activations import as_activation
from labkit.layers.base import Layer
from labkit.runtime import checks, dtypes


class Dense(Layer):
    """activation(x·weightᵀ + bias), over the last axis. `weight` has the shape (out, in).

    >>> Dense(3, 2, weight_init="ones", bias_init="zeros")(Tensor([[1.0, 2.0, 3.0]]))
    Tensor(shape=[1, 2], dtype=Float32, value=[[6., 6.]])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        activation: Any = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        self.in_channels = checks.integer(self._kind, "in_channels", in_channels, 1)
        self.out_channels = checks.integer(self._kind, "out_channels", out_channels, 1)
        shape = (self.out_channels, self.in_channels)
        self._add_weight_and_bias(shape, weight_init, bias_init, has_bias, dtype)
        self.activation = as_activation(self._kind, activation)

    def construct(self, x: Tensor) -> Tensor:
        weight = self.weight._data
        data = self._floats(x, weight)
        if not data.dim() or data.shape[-1] != self.in_channels:
            self._wrong_shape(f"whose last axis has size {self.in_channels}", data)
        bias = None if self.bias is None else self.bias._data
        output = wrap(with_wide_sums(F.linear, data, weight, bias))
        return output if self.activation is None else self.activation(output)


class Embedding(Layer):
    """Look up rows of `embedding_table` by integer id.

    `padding_idx` zeroes that row at creation; unlike in torch, the row is still trained.
    `use_one_hot` chooses between two MindSpore kernels that give the same result.

    >>> Embedding(10, 4)(Tensor([[1, 2, 3]])).shape
    (1, 3, 4)
    """

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        use_one_hot: bool = False,
        embedding_table: Any = "normal",
        dtype: Any = dtypes.float32,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__()
        self.vocab_size = checks.integer(self._kind, "vocab_size", vocab_size, 1)
        self.embedding_size = checks.integer(self._kind, "embedding_size", embedding_size, 1)
        self.use_one_hot = checks.boolean(self._kind, "use_one_hot", use_one_hot)
        self.padding_idx = padding_idx
        shape = (self.vocab_size, self.embedding_size)
        self.embedding_table = self._parameter(
            "embedding_table", embedding_table, shape, dtype, "embedding_table"
        )
        if padding_idx is not None:
            row = checks.integer(self._kind, "padding_idx", padding_idx, 0, vocab_size - 1)
            self.embedding_table[row] = 0

    def construct(self, ids: Tensor) -> Tensor:
        data = self._integers(ids, "ids").long()
        try:
            return wrap(F.embedding(data, self.embedding_table._data))
        except IndexError:
            raise ValueError(
                f"{self._label}: expected ids from 0 to {self.vocab_size - 1}, but got ids from "
                f"{int(data.min())} to {int(data.max())}."
            ) from None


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
        dtypes.as_dtype(dtype, self._kind)  # As in MindSpore, the output has the input's type.
        if p is None:
            keep = 0.5 if keep_prob is None else keep_prob
            self.keep_prob = checks.number(self._kind, "keep_prob", keep, above=0, maximum=1)
        elif keep_prob is None:
            self.p = p
        else:
            raise ValueError(f"{self._kind}: give 'keep_prob' or 'p', not both.")

    @property
    def p(self) -> float:
        return 1 - self.keep_prob

    @p.setter
    def p(self, value: float) -> None:
        self.keep_prob = 1 - checks.number(self._kind, "p", value, minimum=0, below=1)

    def construct(self, x: Tensor) -> Tensor:
        return wrap(torch.dropout(self._floats(x), self.p, self.training))


class Flatten(Layer):
    """Merge the axes from `start_dim` to `end_dim`; by default all but the batch axis."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim = checks.integer(self._kind, "start_dim", start_dim)
        self.end_dim = checks.integer(self._kind, "end_dim", end_dim)

    def construct(self, x: Tensor) -> Tensor:
        data = self._tensor(x)
        if data.dim() == 1 and (self.start_dim, self.end_dim) == (1, -1):
            return wrap(data.unsqueeze(1))
        try:
            return wrap(data.flatten(self.start_dim, self.end_dim))
        except IndexError:
            pass
        self._wrong_shape(f"with axes from {self.start_dim} to {self.end_dim}", data)


class Identity(Layer):
    """Return the input."""

    def construct(self, x: Tensor) -> Tensor:
        return x
