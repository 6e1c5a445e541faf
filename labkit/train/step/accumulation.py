"""Gradient accumulation: several batches make one step, and so one update."""

from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.gradients import Gradients
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, wrap
from labkit.runtime.torch_internals import pytree
from labkit.train.data.batch import Batch, rows_in
from labkit.train.step.outputs import loss_of
from labkit.train.step.reductions import Reduction
from labkit.train.step.transforms import GradientTransform, Scale, StepGradients


class Accumulate(GradientTransform):
    """Holds a step's gradients until its last batch, and then passes on those of all its rows.

    The sums wait in each torch parameter's `grad`, where users can read and change them.
    """

    has_sums = False  # Of an earlier call. Half a step's, left by an error, do not count.

    def __init__(self) -> None:
        super().__init__()
        self._weighing: Weighing | None = None

    def _prepare(self, step: Any, batch: Batch) -> Batch:
        is_needed = batch.parts or self.has_sums or not batch.updates
        vars(self)["_weighing"] = Weighing() if is_needed else None
        if is_needed:
            self._is_fresh, self._updates = not self.has_sums, batch.updates
        return batch

    def _transform(self, step: Any, gradients: StepGradients) -> None:
        if (weighing := self._weighing) is None:
            return
        if self._is_fresh:
            _take_sums(gradients.weights)  # A torch optimizer leaves its last gradients there.
        self._is_fresh, self.has_sums = False, not self._updates
        kept, share = weighing.add(
            gradients.output, gradients.reduction, rows_in(gradients.columns)
        )
        _add_to_sums(gradients.weights, gradients.values, share, kept)
        gradients.is_held = gradients.is_partial
        if not gradients.is_partial:
            gradients.values, self._weighing = _take_sums(gradients.weights), None
            gradients.output, gradients.reduction = weighing.joined(), weighing.reduction()


class Weighing:
    """Weighs a group's batches as they come, so that the sums hold the mean of those so far."""

    def __init__(self) -> None:
        self._outputs: list[Any] = []
        self._denominators: list[Scale] = []
        self._total: Scale = 0.0
        self._of_powers: Scale = 0.0  # The total of denominator × loss², for a root's sake.
        self.power = 1

    def add(self, output: Any, reduction: Reduction | None, rows: int) -> tuple[Scale, Scale]:
        """Return the factors for the sums so far, and for this batch. None stands for a sum."""
        # The first batch tells: a short one may make a constant divisor look like its rows.
        is_sum = not self._denominators if self._outputs else reduction is None
        self._outputs.append(output)
        if is_sum:
            return 1.0, 1.0
        reduction = reduction or Reduction(rows, power=self.power)
        before, weight, self.power = self._divisor(), reduction.denominator, reduction.power
        self._denominators.append(weight)
        self._total = self._total + weight
        if self.power == 2:  # The gradient of the root of a mean weighs each batch by its loss too.
            self._of_powers = self._of_powers + weight * loss_of(output) ** 2
            weight = weight * loss_of(output)
        divisor = self._divisor()
        divisor = divisor + (divisor == 0)
        return before / divisor, weight / divisor

    def reduction(self) -> Reduction | None:
        return Reduction(self._total, power=self.power) if self._denominators else None

    def joined(self) -> Any:
        """Return the output that one batch of all these rows would have had."""

        def join(*parts: Any) -> Any:
            if not (isinstance(parts[0], Tensor) and parts[0]._data.is_floating_point()):
                return parts[-1]
            values = [part._data for part in parts]
            if any(value.numel() > 1 for value in values):
                return wrap(torch.cat([value.flatten() for value in values]))
            if not self._denominators:
                return wrap(torch.stack(values).sum(0))
            shares = (each / self._total for each in self._denominators)
            terms = list(map(scaled, (value**self.power for value in values), shares))
            return wrap(torch.stack(terms).sum(0) ** (1 / self.power))

        return pytree.tree_map(join, *self._outputs, is_leaf=lambda each: isinstance(each, Tensor))

    def _divisor(self) -> Scale:
        return self._total if self.power == 1 else (self._total * self._of_powers) ** 0.5


def _add_to_sums(
    weights: Sequence[Parameter], gradients: Gradients, factor: Scale, kept: Scale
) -> None:
    sums = [weight._leaf.grad for weight in weights if weight._leaf.grad is not None]
    for each in sums if isinstance(kept, torch.Tensor) or kept != 1 else ():
        each.mul_(kept)
    for weight, gradient in zip(weights, gradients, strict=True):
        if gradient is None:
            continue
        leaf, part = weight._leaf, scaled(gradient, factor)
        if leaf.grad is None:
            leaf.grad = part
        else:
            leaf.grad = part + leaf.grad if leaf.grad.is_sparse else leaf.grad.add_(part)


def _take_sums(weights: Sequence[Parameter]) -> Gradients:
    sums = [weight._leaf.grad for weight in weights]
    for weight in weights:
        weight._leaf.grad = None
    return sums


def scaled(values: torch.Tensor, factor: Scale) -> torch.Tensor:
    """A batch whose labels are all ignored has the loss 0/0, which must count for nothing."""
    if isinstance(factor, torch.Tensor) and not values.is_sparse:
        return (values * factor).masked_fill_(factor == 0, 0)
    return values * factor if factor else torch.zeros_like(values)
