"""What happens to gradients between the backward pass and the update."""

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from labkit.core.cell import Cell
from labkit.core.gradients import Gradients, zeros_for_none
from labkit.core.parameter import ParameterTuple
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.kernels import collectives
from labkit.kernels.precision import at_least_float32
from labkit.kernels.scaling import any_not_finite, elements_of, global_norm, unscale
from labkit.runtime import barrier, checks, parallel
from labkit.runtime.devices import has_float64
from labkit.runtime.job import job
from labkit.runtime.settings import compute_device
from labkit.train.data.batch import Batch
from labkit.train.step.reductions import Reduction

if TYPE_CHECKING:
    from labkit.train.step.train_step import TrainOneStepCell

Scale = float | torch.Tensor


@dataclasses.dataclass(slots=True, eq=False)
class StepGradients:
    """What a step passes from one `GradientTransform` to the next.

    Attributes:
        weights: The optimizer's parameters.
        values: For each weight its gradient, as a torch tensor, or None if the loss does not depend
            on it. That of a sparse embedding is a sparse tensor.
        output: What the network with its loss returned, which is usually the loss.
        skip: Under a loss scale, a 0-d tensor that tells whether this update will be skipped
            because a gradient overflowed. Otherwise None.
    """

    weights: ParameterTuple
    values: Gradients
    output: Any
    columns: Sequence[Any] = ()  # Of the latest batch.
    reduction: Reduction | None = None  # What a mean loss was divided by, if it is to be joined.
    is_partial: bool = False  # More batches come before the update.
    is_held: bool = False  # A transform has kept them for later, so the chain ends here.
    overflow: torch.Tensor | None = None
    skip: torch.Tensor | None = None

    def multiply(self, factor: Scale | Tensor) -> None:
        """Multiply every gradient by a number, or by a 0-d tensor of either kind."""
        factor = to_torch(factor) if isinstance(factor, Tensor) else factor
        self.values = [None if each is None else each * factor for each in self.values]

    def _filled(self) -> tuple[Tensor, ...]:
        return zeros_for_none(self.values, (weight._leaf for weight in self.weights))


class GradientTransform(Cell):
    """Base class of what `Model(gradient_transforms=[...])` takes.

    Define `construct(self, gradients)`, which is given a `StepGradients` once for each update. By
    then the gradients are unscaled, accumulated, averaged over the ranks and clipped. Assign a new
    list to `gradients.values`, and change no tensor in place: two weights may share one.

    A transform is a cell of the training step, so checkpoints keep any `Parameter` that it holds.

    >>> class Sign(GradientTransform):
    ...     def construct(self, gradients):
    ...         gradients.values = [g if g is None else g.sign() for g in gradients.values]
    """

    _is_exact = True

    def _prepare(self, step: "TrainOneStepCell", batch: Batch) -> Batch:
        """Called once a step, before the first forward pass."""
        return batch

    def _transform(self, step: "TrainOneStepCell", gradients: StepGradients) -> None:
        """Apply one of the user's own, and refuse what would be ignored or broadcast."""
        owner, weights = type(self).__name__, gradients.weights
        if (result := self(gradients)) is not None and result is not gradients:
            raise TypeError(
                f"{owner}.construct returned a {type(result).__name__}, which nothing reads. "
                "Assign the new gradients to gradients.values."
            )
        gradients.values = [None if each is None else to_torch(each) for each in gradients.values]
        if len(gradients.values) != len(weights):
            raise ValueError(
                f"{owner} left {len(gradients.values)} gradients, but there must be one for each "
                f"of the {len(weights)} weights."
            )
        for weight, each in zip(weights, gradients.values, strict=True):
            if each is not None and each.shape != weight._leaf.shape:
                raise ValueError(
                    f"{owner} gave the gradient of '{weight.name}' the shape {tuple(each.shape)}, "
                    f"and not {weight.shape}."
                )


class Unscale(GradientTransform):
    def _transform(self, step: Any, gradients: StepGradients) -> None:
        gradients.values = unscale(gradients.values, step._scale())


class Reduce(GradientTransform):
    """Passes the gradients through the step's `grad_reducer`, if a program has set one."""

    is_shared = False  # Among ranks.

    def _transform(self, step: "TrainOneStepCell", gradients: StepGradients) -> None:
        if step.grad_reducer is not unreduced:
            gradients.values = [to_torch(each) for each in step.grad_reducer(gradients._filled())]


class SkipOverflow(GradientTransform):
    """It comes after the reduction, so that all ranks skip alike."""

    def _transform(self, step: Any, gradients: StepGradients) -> None:
        gradients.overflow = any_not_finite(elements_of(gradients.values), compute_device())
        gradients.skip = to_torch(step.process_loss_scale(wrap(gradients.overflow)))


class Multiply(GradientTransform):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self._factor = factor

    def _transform(self, step: "TrainOneStepCell", gradients: StepGradients) -> None:
        gradients.multiply(self._factor)


class ClipGradNorm(GradientTransform):
    """g ← g·min(1, max_norm/(‖G‖ + 1e-6)), where G is all the gradients together, as in torch."""

    def __init__(self, max_norm: float) -> None:
        super().__init__()
        self.max_norm = checks.number("Model", "clip_grad_norm", max_norm, above=0)

    def _transform(self, step: "TrainOneStepCell", gradients: StepGradients) -> None:
        pairs = list(zip(gradients.weights, gradients.values, strict=True))
        norm = _norm_of([each for weight, each in pairs if not weight.layerwise_parallel])
        if own := [each for weight, each in pairs if weight.layerwise_parallel]:
            squares = _norm_of(own).square()
            if parallel.is_shared("Model") and not scope.is_rehearsal:
                barrier.meet("clipping gradients")
                (squares,) = collectives.sums([squares], job.world)
            norm = (norm.square() + squares).sqrt()
        gradients.multiply((self.max_norm / (norm + 1e-6)).clamp(max=1))


def _norm_of(gradients: Gradients) -> torch.Tensor:
    """The squares of large gradients would overflow float32, and clip them to 0."""
    elements = elements_of(gradients) or [torch.zeros((), device=compute_device())]
    if has_float64(elements[0].device):
        return global_norm(elements, dtype=torch.float64)
    filled = [at_least_float32(each) for each in elements if each.numel()]
    peak = global_norm(filled, math.inf).clamp_min(1)
    return global_norm([each / peak for each in filled]) * peak


def unreduced(gradients: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return gradients
