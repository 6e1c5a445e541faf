"""Gradient accumulation: several batches make one step, and so one update."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from labkit.core.gradients import Gradients
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, wrap

Scale = float | torch.Tensor


@dataclasses.dataclass(frozen=True)
class BatchGroup:
    """The one argument of a step that is made of several batches."""

    batches: list[list[Any]]
    shares: list[float]  # Of the group's rows.

    def joined(self, losses: list[Any], is_summed: bool) -> Any:
        """Return the loss that one batch of all these rows would have had."""

        def join(*parts: Any) -> Any:
            if not (isinstance(parts[0], Tensor) and parts[0]._data.is_floating_point()):
                return parts[-1]
            values = [part._data for part in parts]
            if any(value.numel() > 1 for value in values):
                return wrap(torch.cat([value.flatten() for value in values]))
            shares = [1.0] * len(values) if is_summed else self.shares
            return wrap(torch.stack(list(map(torch.mul, values, shares))).sum(0))

        return pytree.tree_map(join, *losses, is_leaf=lambda each: isinstance(each, Tensor))


class GroupedBatch(list[Any]):
    """A step's first batch, which is what callbacks see of it, and the whole group."""

    def __init__(self, group: BatchGroup) -> None:
        super().__init__(group.batches[0])
        self.group = group


def arguments_of(batch: list[Any]) -> Sequence[Any]:
    """Return what to call a training step with."""
    return (batch.group,) if type(batch) is GroupedBatch else batch


def batches_in(batch: list[Any]) -> list[list[Any]]:
    return batch.group.batches if type(batch) is GroupedBatch else [batch]


def add_to_sums(weights: Sequence[Parameter], gradients: Gradients, factor: Scale) -> None:
    """Sums wait in each torch parameter's `grad`, where users can read and change them."""
    for weight, gradient in zip(weights, gradients, strict=True):
        if gradient is None:
            continue
        leaf, part = weight._leaf, gradient * factor
        if leaf.grad is None:
            leaf.grad = part
        else:
            leaf.grad = part + leaf.grad if leaf.grad.is_sparse else leaf.grad.add_(part)


def take_sums(weights: Sequence[Parameter], scale: Scale) -> Gradients:
    """Return the sums as a backward pass that started from `scale` would give them."""
    sums = [weight._leaf.grad for weight in weights]
    clear_sums(weights)
    if isinstance(scale, float) and scale == 1:
        return sums
    return [None if each is None else each * scale for each in sums]


def clear_sums(weights: Sequence[Parameter]) -> None:
    for weight in weights:
        weight._leaf.grad = None
