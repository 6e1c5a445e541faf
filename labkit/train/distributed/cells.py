"""The cells of data-parallel training."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from labkit.core import replicas
from labkit.core.cell import Cell
from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, wrap
from labkit.kernels import collectives
from labkit.layers.normalization import BatchNorm2d
from labkit.optim.gradients import as_torch
from labkit.runtime import barrier, checks, dtypes, parallel
from labkit.runtime.job import WORLD_GROUPS, Group, job


class DistributedGradReducer(Cell):
    """Sum a tuple of gradients over the processes; with `mean`, divide by `degree`.

    A `degree` that is the declared `device_num` stands for the processes that there really are.
    The gradient of a `layerwise_parallel` parameter stays as it is. With `parameter_broadcast`,
    making a reducer gives the parameters the values of rank 0.
    """

    _is_exact = True
    _starts_alike = True  # Else a training step sees to that.

    def __init__(
        self,
        parameters: Iterable[Parameter],
        mean: bool | None = None,
        degree: int | None = None,
        fusion_type: int = 1,
        group: str = WORLD_GROUPS[0],
    ) -> None:
        super().__init__(auto_prefix=False)
        owner = type(self).__name__
        parallel.require_declared_devices(owner)
        vars(self)["_weights"] = weights = ParameterTuple(parameters)  # The network's, not its own.
        mean = parallel.declared.get("gradients_mean") if mean is None else mean
        self.mean = checks.boolean(owner, "mean", mean)
        self.fusion_type = checks.integer(owner, "fusion_type", fusion_type, 0)
        self.group, members = group, job.group(owner, group)
        is_all = degree is None or (job.size == 1 and degree == parallel.declared.get("device_num"))
        self.degree = members.size if is_all else checks.integer(owner, "degree", degree, 1)
        self._must_compare = self._starts_alike and job.size > 1 and members.is_world
        if self._must_compare and parallel.declared.get("parameter_broadcast"):
            replicas.take_from_first_rank(weights)

    def construct(self, grads: Sequence[Tensor]) -> tuple[Tensor, ...]:
        group, weights = job.group(self._label, self.group), self._weights
        divisor = self.degree if self.mean else 1
        if group.size == 1 or scope.is_rehearsal:
            return tuple(each / divisor if divisor > 1 else each for each in grads)
        if not isinstance(grads, tuple | list) or len(grads) != len(weights):
            expected = f"a tuple of {len(weights)} tensors, one for each parameter"
            raise ValueError(checks.complaint(self._label, "grads", expected, grads))
        dense = [as_torch(each).to_dense() for each in grads]
        if self._must_compare:
            self._must_compare = False
            replicas.check_alike(weights)
        if group.is_world:
            barrier.meet(
                f"summing {len(dense)} gradients of {sum(map(torch.numel, dense)):,} numbers"
            )
        return tuple(map(wrap, replicas.reduced(dense, weights, group, divisor)[0]))


class SyncBatchNorm(BatchNorm2d):
    """BatchNorm over the batches of all processes, for input of any rank from 2 to 5.

    Args:
        process_groups: Lists of ranks, in which each rank stands once. Statistics are shared
            within each list; by default among all.
    """

    _layouts = {2: "", 3: ", L", 4: ", H, W", 5: ", D, H, W"}  # noqa: RUF012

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
        process_groups: list[list[int]] | None = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        inits = gamma_init, beta_init, moving_mean_init, moving_var_init
        settings = num_features, eps, momentum, affine, *inits, use_batch_statistics
        super().__init__(*settings, dtype=dtype)
        self.process_groups = process_groups
        if process_groups is not None:
            job.require_joined(self._kind)
            lists = checks.instance(self._kind, "process_groups", process_groups, list)
            lists = [checks.instance(self._kind, "each group", each, list) for each in lists]
            if sorted(rank for each in lists for rank in each) != list(range(job.size)):
                expected = f"None, or lists that hold each rank from 0 to {job.size - 1} once"
                raise ValueError(checks.complaint(self._kind, "process_groups", expected, lists))

    def construct(self, x: Tensor) -> Tensor:
        data, group = self._floats(x), self._group()
        from_batch = (
            self.training if self.use_batch_statistics is None else self.use_batch_statistics
        )
        is_fit = data.dim() in self._layouts and data.shape[1] == self.num_features
        if group.size == 1 or scope.is_rehearsal or not (from_batch and is_fit):
            return super().construct(x)
        stored = (each._leaf.detach() for each in (self.moving_mean, self.moving_variance))
        tensors = data, *stored, self.gamma._data, self.beta._data
        return wrap(batch_norm_over(group, *tensors, momentum=self._batch_share, eps=self.eps))

    def _group(self) -> Group:
        job.require_joined(self._label)
        if self.process_groups is None or job.size == 1:
            return job.world
        return job.group_of(tuple(sorted(next(g for g in self.process_groups if job.rank in g))))


def batch_norm_over(group: Group, *tensors: Any, momentum: float, eps: float) -> torch.Tensor:
    """Train torch's `batch_norm`, with its five tensors, on the batches of a group of ranks."""
    data, stored_mean, stored_variance, weight, bias = tensors
    wide = data.to(torch.promote_types(data.dtype, torch.float32))
    count, mean, variance = _joined_statistics(wide, group)
    unbiased = variance * (count / (count - 1).clamp_min(1))
    for old, seen in ((stored_mean, mean), (stored_variance, unbiased)):
        if old is not None:
            new = old.lerp(seen.detach().to(old.dtype), momentum)
            # In mixed precision a batch may overflow and be skipped.
            old.copy_(new if scope.precision is None else new.where(new.isfinite(), old))
    shape = (-1, *[1] * (data.dim() - 2))
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight.to(wide.dtype))
    output = (wide - mean.view(shape)) * scale.view(shape)
    return (output if bias is None else output + bias.view(shape)).to(data.dtype)


def _joined_statistics(data: torch.Tensor, group: Group) -> tuple[torch.Tensor, ...]:
    """Return each channel's count, mean and variance. Sums of squares would cancel."""
    variance, mean = torch.var_mean(data, (0, *range(2, data.dim())), correction=0)
    count = torch.full_like(mean, data.numel() // len(mean))
    counts, means, variances = collectives.all_gather(
        torch.stack([count, mean, variance]), group
    ).unbind(1)
    total = counts.sum(0).detach()
    shares = counts.detach() / total
    mean = (shares * means).sum(0)
    return total, mean, (shares * (variances + (means - mean).square())).sum(0)
