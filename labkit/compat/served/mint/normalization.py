"""The cells of `mint.nn` that normalise. Their names and their `momentum` are torch's."""

from typing import Any

import torch

from labkit.compat.served.mint import functional, nn_kernels
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, wrap
from labkit.layers.base import Layer
from labkit.runtime import checks, dtypes, strictness
from labkit.runtime.job import job
from labkit.train.distributed.cells import batch_norm_over

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "LayerNorm", "SyncBatchNorm"]

F: Any = functional


class _Normalization(Layer):
    weight: Any = None
    bias: Any = None

    def _add(self, name: str, init: str, shape: Any, dtype: Any, is_trained: bool = True) -> None:
        parameter = self._parameter(name, init, shape, dtype or dtypes.float32, name)
        parameter.requires_grad = is_trained
        setattr(self, name, parameter)


class _BatchNorm(_Normalization):
    _ranks: tuple[int, ...]
    _widens_by_itself = True
    running_mean: Any = None
    running_var: Any = None
    num_batches_tracked: Any = None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.num_features = checks.integer(self._kind, "num_features", num_features, 1)
        self.eps = checks.number(self._kind, "eps", eps, minimum=0)
        self.momentum, self.affine, self.track_running_stats = momentum, affine, track_running_stats
        self.dtype, shape = dtype or dtypes.float32, (self.num_features,)
        if affine:
            self._add("weight", "ones", shape, dtype)
            self._add("bias", "zeros", shape, dtype)
        if track_running_stats:
            self._add("running_mean", "zeros", shape, dtype, is_trained=False)
            self._add("running_var", "ones", shape, dtype, is_trained=False)
            self._add("num_batches_tracked", "zeros", (), dtypes.int64, is_trained=False)

    def reset_running_stats(self) -> None:
        """Forget the batches so far."""
        self._fill(running_mean=0, running_var=1, num_batches_tracked=0)

    def reset_parameters(self) -> None:
        """Go back to the state of a new layer."""
        self.reset_running_stats()
        self._fill(weight=1, bias=0)

    def construct(self, input: Tensor) -> Tensor:
        data = self._floats(input)
        if data.dim() not in self._ranks or data.shape[1] != self.num_features:
            ranks = " or ".join(map(str, self._ranks))
            self._wrong_shape(f"with {ranks} axes and {self.num_features} channels", data)
        has_statistics = self.running_mean is not None
        is_moving = self.training and self.track_running_stats and has_statistics
        from_batch = self.training or not has_statistics
        momentum = self.momentum or 0.0
        if is_moving:
            count = self.num_batches_tracked._leaf.add_(1)
            momentum = 1 / int(count) if self.momentum is None else momentum
        # As they are stored, since in half precision a parameter reads as a copy.
        mean, variance = (
            each._leaf.detach() if is_moving or not from_batch else None
            for each in (self.running_mean, self.running_var)
        )
        weights = (None if each is None else each._data for each in (self.weight, self.bias))
        return wrap(self._normalize(data, mean, variance, *weights, from_batch, momentum, self.eps))

    def _normalize(self, *arguments: Any) -> torch.Tensor:
        return nn_kernels.batch_norm(*arguments)

    def _fill(self, **values: int) -> None:
        for name, value in values.items():
            if (parameter := getattr(self, name)) is not None:
                parameter.set_data(value)


class BatchNorm1d(_BatchNorm):
    """`BatchNorm2d` for input of shape (N, C) or (N, C, L)."""

    _ranks = 2, 3


class BatchNorm2d(_BatchNorm):
    """Normalises each channel. `momentum` weighs the new batch; None gives the plain mean."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """`BatchNorm2d` for (N, C, D, H, W) volumes."""

    _ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """BatchNorm over the batches of all processes, or of those in the named group."""

    _ranks = 2, 3, 4, 5

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, dtype)
        self.process_group = process_group

    def _normalize(self, *arguments: Any) -> torch.Tensor:
        *tensors, _, momentum, eps = arguments
        if job.size == 1 or scope.is_rehearsal or not self.training:
            return super()._normalize(*arguments)
        name = self.process_group
        group = job.world if name is None else job.group(self._label, name)
        return batch_norm_over(group, *tensors, momentum=momentum, eps=eps)


class GroupNorm(_Normalization):
    """Normalises each sample's groups of channels."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        kind = self._kind
        self.num_groups = checks.integer(kind, "num_groups", num_groups, 1)
        self.num_channels = checks.integer(kind, "num_channels", num_channels, 1)
        if num_channels % num_groups:
            expected = f"a divisor of {num_channels}"
            raise ValueError(checks.complaint(kind, "num_groups", expected, num_groups))
        strictness.floats(kind, eps=eps)
        self.eps = checks.number(kind, "eps", eps, minimum=0)
        self.affine = checks.boolean(kind, "affine", affine)
        self._add("weight", "ones", (num_channels,), dtype, affine)
        self._add("bias", "zeros", (num_channels,), dtype, affine)

    def construct(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class LayerNorm(_Normalization):
    """Normalises over the last axes, whose sizes are `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        rank = len(normalized_shape) if isinstance(normalized_shape, tuple | list) else 1
        shape = checks.int_tuple(self._kind, "normalized_shape", normalized_shape, rank or 1, 0)
        self.normalized_shape, self.elementwise_affine = shape, elementwise_affine
        self.eps = checks.number(self._kind, "eps", eps, minimum=0)
        if elementwise_affine:
            self._add("weight", "ones", shape, dtype)
            if bias:
                self._add("bias", "zeros", shape, dtype)

    def construct(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)
