"""Normalisation layers."""

from typing import Any

import torch.nn.functional as F

from labkit.core.tensor import Tensor, wrap
from labkit.layers.base import Layer, is_channels_last
from labkit.runtime import checks, dtypes


class _BatchNorm(Layer):
    _layouts: dict[int, str]  # The axes after the channels, for each accepted rank.
    _widens_by_itself = True

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        data_format: str = "NCHW",
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        kind = self._kind
        self.num_features = checks.integer(kind, "num_features", num_features, 1)
        self.eps = checks.number(kind, "eps", eps, above=0)
        self.momentum = checks.number(kind, "momentum", momentum, minimum=0, maximum=1)
        self.affine = checks.boolean(kind, "affine", affine)
        if use_batch_statistics is not None:
            checks.boolean(kind, "use_batch_statistics", use_batch_statistics)
        self.use_batch_statistics = use_batch_statistics
        self.data_format = data_format
        self._channels_last = is_channels_last(kind, data_format)
        shape = (self.num_features,)
        self.moving_mean = self._parameter(
            "moving_mean_init", moving_mean_init, shape, dtype, "mean"
        )
        self.moving_variance = self._parameter(
            "moving_var_init", moving_var_init, shape, dtype, "variance"
        )
        self.gamma = self._parameter("gamma_init", gamma_init, shape, dtype, "gamma")
        self.beta = self._parameter("beta_init", beta_init, shape, dtype, "beta")
        self.moving_mean.requires_grad = self.moving_variance.requires_grad = False
        self.gamma.requires_grad = self.beta.requires_grad = self.affine

    def construct(self, x: Tensor) -> Tensor:
        given, mean = self._tensor(x), self.moving_mean._leaf.detach()
        # Half-precision input may meet float32 statistics.
        self._floats(given, None if given.element_size() == 2 else mean)
        data = given.movedim(-1, 1) if self._channels_last and given.dim() > 2 else given
        if data.dim() not in self._layouts or data.shape[1] != self.num_features:
            form = "(N{axes}, {size})" if self._channels_last else "(N, {size}{axes})"
            shapes = (form.format(size=self.num_features, axes=a) for a in self._layouts.values())
            self._wrong_shape(f"of shape {' or '.join(shapes)}", given)
        from_batch = (
            self.training if self.use_batch_statistics is None else self.use_batch_statistics
        )
        if from_batch and data.numel() == self.num_features:
            self._wrong_shape(
                "with more than one value for each channel, to take a variance of",
                given,
                advice=" If this is a short last batch, use batch(..., drop_remainder=True).",
            )
        output = F.batch_norm(
            data,
            mean,
            self.moving_variance._leaf.detach(),
            self.gamma._data.to(mean.dtype),
            self.beta._data.to(mean.dtype),
            from_batch,
            1 - self.momentum,
            self.eps,
        )
        return wrap(output.movedim(1, -1) if self._channels_last else output)


class BatchNorm1d(_BatchNorm):
    """`BatchNorm2d` for input of shape (N, C) or (N, C, L)."""

    _layouts = {2: "", 3: ", L"}  # noqa: RUF012


class BatchNorm2d(_BatchNorm):
    """gamma·(x − mean)/√(variance + eps) + beta, for each channel of a batch of images.

    While training it uses the batch's statistics, and moves the stored ones:
    `moving ← momentum·moving + (1 − momentum)·batch`. So `momentum` is one minus torch's.
    `use_batch_statistics` overrides the training mode.

    >>> [parameter.name for parameter in BatchNorm2d(3).trainable_params()]
    ['gamma', 'beta']
    """

    _layouts = {4: ", H, W"}  # noqa: RUF012


class LayerNorm(Layer):
    """Normalise each sample over the axes from `begin_norm_axis` on, then scale and shift.

    `gamma` and `beta` have `normalized_shape`, that of the axes from `begin_params_axis` on.
    """

    def __init__(
        self,
        normalized_shape: tuple[int, ...] | list[int],
        begin_norm_axis: int = -1,
        begin_params_axis: int = -1,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        epsilon: float = 1e-7,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        kind = self._kind
        if not isinstance(normalized_shape, tuple | list):
            raise TypeError(checks.complaint(kind, "normalized_shape", "a tuple", normalized_shape))
        shape = checks.int_tuple(
            kind, "normalized_shape", normalized_shape, len(normalized_shape), 1
        )
        self.normalized_shape = shape
        self.begin_norm_axis = checks.integer(kind, "begin_norm_axis", begin_norm_axis)
        self.begin_params_axis = checks.integer(kind, "begin_params_axis", begin_params_axis)
        self.epsilon = checks.number(kind, "epsilon", epsilon, above=0)
        self.gamma = self._parameter("gamma_init", gamma_init, shape, dtype, "gamma")
        self.beta = self._parameter("beta_init", beta_init, shape, dtype, "beta")

    def construct(self, input_x: Tensor) -> Tensor:
        gamma, beta = self.gamma._data, self.beta._data
        data = self._floats(input_x, gamma)
        if not -data.dim() <= self.begin_norm_axis < data.dim():
            self._wrong_shape(f"that has an axis {self.begin_norm_axis}", data)
        normalised = data.shape[self.begin_norm_axis :]
        if data.shape[self.begin_params_axis :] != self.normalized_shape:
            self._wrong_shape(
                f"with sizes {self.normalized_shape} from axis {self.begin_params_axis} on", data
            )
        if normalised == self.normalized_shape:
            return wrap(F.layer_norm(data, normalised, gamma, beta, self.epsilon))
        return wrap(F.layer_norm(data, normalised, eps=self.epsilon) * gamma + beta)
