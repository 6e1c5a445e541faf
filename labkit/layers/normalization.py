"""Normalisation layers."""

import warnings
from typing import Any

import torch

from labkit import ops
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, wrap
from labkit.kernels import normalization
from labkit.kernels.precision import at_least_float32
from labkit.layers.base import AXIS_NAMES, Layer, ServedForm, is_channels_last
from labkit.runtime import checks, dtypes
from labkit.runtime.settings import is_served


class _BatchNorm(Layer):
    _layouts: dict[int, str]  # The axes after the channels, for each accepted rank.
    _widens_by_itself = True
    momentum = ServedForm(lambda _, kept: 1 - kept, lambda given: 1 - given)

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
        vars(self)["momentum"] = checks.number(kind, "momentum", momentum, minimum=0, maximum=1)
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

    @property
    def _batch_share(self) -> float:
        return 1 - vars(self)["momentum"]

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
        stored = [mean, self.moving_variance._leaf.detach()]
        gamma, beta = self.gamma._data.to(mean.dtype), self.beta._data.to(mean.dtype)
        if from_batch and data.numel() == self.num_features:
            if not is_served():
                weights = mean, stored[1], gamma, beta, self.eps
                return wrap(normalization.batch_norm_of_one_row(self._label, given, *weights))
            warnings.warn(
                f"{self._label} has one value for each channel, so its output is beta whatever the "
                "input. If this is a short last batch, use batch(..., drop_remainder=True).",
                stacklevel=2,
            )
            return self.construct(wrap(torch.cat([given, given])))[:1]  # Torch refuses one value.
        is_mixed = scope.precision is not None
        output = normalization.batch_norm(
            data,
            stored,
            gamma,
            beta,
            from_batch,
            self._batch_share,
            self.eps,
            may_overflow=is_mixed,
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


class BatchNorm3d(Layer):
    """`BatchNorm2d` for (N, C, D, H, W) volumes. As in MindSpore, its part `bn2d` does the work.

    >>> [parameter.name for parameter in BatchNorm3d(3).trainable_params()]
    ['bn2d.gamma', 'bn2d.beta']
    """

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
        dtype: Any = dtypes.float32,
        *,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__()
        checks.one_of(self._kind, "data_format", data_format, ("NCDHW",))
        inits = gamma_init, beta_init, moving_mean_init, moving_var_init
        try:
            self.bn2d = BatchNorm2d(
                num_features, eps, momentum, affine, *inits, use_batch_statistics, dtype=dtype
            )
        except (TypeError, ValueError) as error:
            raise type(error)(str(error).replace("BatchNorm2d", self._kind, 1)) from None

    def construct(self, x: Tensor) -> Tensor:
        data, channels = self._floats(x), self.bn2d.num_features
        if data.dim() != 5 or data.shape[1] != channels:
            self._wrong_shape(f"of shape (N, {channels}, D, H, W)", data)
        return wrap(self.bn2d(wrap(data.flatten(2, 3)))._data.unflatten(2, data.shape[2:4]))


class _InstanceNorm(Layer):
    _spatial_axes: int

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        kind = self._kind
        self.num_features = checks.integer(kind, "num_features", num_features, 1)
        self.eps = checks.number(kind, "eps", eps, above=0)
        self.momentum = checks.number(kind, "momentum", momentum, minimum=0, maximum=1)
        self.affine = checks.boolean(kind, "affine", affine)
        shape = (self.num_features,)
        self.moving_mean = self._parameter("moving_mean", "zeros", shape, dtype, "mean")
        self.moving_variance = self._parameter("moving_variance", "ones", shape, dtype, "variance")
        self.gamma = self._parameter("gamma_init", gamma_init, shape, dtype, "gamma")
        self.beta = self._parameter("beta_init", beta_init, shape, dtype, "beta")
        self.moving_mean.requires_grad = self.moving_variance.requires_grad = False
        self.gamma.requires_grad = self.beta.requires_grad = self.affine

    def construct(self, x: Tensor) -> Tensor:
        data = self._floats(x)
        if data.dim() != self._spatial_axes + 2 or data.shape[1] != self.num_features:
            axes = AXIS_NAMES[self._spatial_axes]
            self._wrong_shape(f"of shape (N, {self.num_features}, {axes})", data)
        if data.shape[2:].numel() == 1:
            self._wrong_shape("with more than one value in a channel, to take a variance of", data)
        if self.training:
            self._move_statistics(data.detach())
        # Torch's instance_norm has a wrong gradient for one sample that is stored channels last.
        return _group_norm(data, self.num_features, self.gamma, self.beta, self.eps)

    def _move_statistics(self, data: torch.Tensor) -> None:
        stored = self.moving_variance._leaf.detach(), self.moving_mean._leaf.detach()
        rows = at_least_float32(data.flatten(2))
        for moving, by_sample in zip(stored, torch.var_mean(rows, 2), strict=True):
            moving.lerp_(by_sample.mean(0).to(moving.dtype), 1 - self.momentum)


def _group_norm(data: torch.Tensor, groups: int, gamma: Tensor, beta: Tensor, eps: float) -> Tensor:
    return wrap(normalization.group_norm(data, groups, gamma._data, beta._data, eps))


class InstanceNorm1d(_InstanceNorm):
    """`InstanceNorm2d` for (N, C, L) sequences."""

    _spatial_axes = 1


class InstanceNorm2d(_InstanceNorm):
    """Normalise each channel of each image by its own mean and variance, then scale and shift.

    Training moves the stored statistics as in `BatchNorm2d`, but no output depends on them.
    """

    _spatial_axes = 2


class InstanceNorm3d(_InstanceNorm):
    """`InstanceNorm2d` for (N, C, D, H, W) volumes."""

    _spatial_axes = 3


class GroupNorm(Layer):
    """Normalise each group of channels of each (C, ...) sample, then scale and shift by channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        kind = self._kind
        self.num_groups = checks.integer(kind, "num_groups", num_groups, 1)
        self.num_channels = checks.integer(kind, "num_channels", num_channels, 1)
        if num_channels % num_groups:
            expected = f"a divisor of the {num_channels} channels"
            raise ValueError(checks.complaint(kind, "num_groups", expected, num_groups))
        self.eps = checks.number(kind, "eps", eps, minimum=0)
        self.affine = checks.boolean(kind, "affine", affine)
        shape = (self.num_channels,)
        self.gamma = self._parameter("gamma_init", gamma_init, shape, dtype, "gamma")
        self.beta = self._parameter("beta_init", beta_init, shape, dtype, "beta")
        self.gamma.requires_grad = self.beta.requires_grad = self.affine

    def construct(self, x: Tensor) -> Tensor:
        data = self._floats(x)
        if data.dim() < 2 or data.shape[1] != self.num_channels:
            self._wrong_shape(f"of shape (N, {self.num_channels}, ...)", data)
        return _group_norm(data, self.num_groups, self.gamma, self.beta, self.eps)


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
        self.epsilon = checks.number(kind, "epsilon", epsilon, minimum=0)
        self.gamma = self._parameter("gamma_init", gamma_init, shape, dtype, "gamma")
        self.beta = self._parameter("beta_init", beta_init, shape, dtype, "beta")

    def construct(self, input_x: Tensor) -> Tensor:
        gamma, beta = self.gamma._data, self.beta._data
        data = self._floats(input_x, gamma)
        self._require_axis(data, self.begin_norm_axis)
        if data.shape[self.begin_params_axis :] != self.normalized_shape:
            self._wrong_shape(
                f"with sizes {self.normalized_shape} from axis {self.begin_params_axis} on", data
            )
        return wrap(normalization.layer_norm(data, self.begin_norm_axis, gamma, beta, self.epsilon))


class LRN(Layer):
    """x/(bias + alpha·Σx²)^beta, summing over the channels within `depth_radius` of each."""

    def __init__(
        self,
        depth_radius: int = 5,
        bias: float = 1.0,
        alpha: float = 1.0,
        beta: float = 0.5,
        norm_region: str = "ACROSS_CHANNELS",
    ) -> None:
        super().__init__()
        self._operator = ops.LRN(depth_radius, bias, alpha, beta, norm_region)

    def construct(self, input_x: Tensor) -> Tensor:
        return self._operator(input_x)
