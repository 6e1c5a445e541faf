"""Computing a product or a lookup in parts, on a grid of ranks, with DTensor.

Each rank brings rows of its own and gets back their results, as without splitting. In between, the
rows of all ranks are one tensor, which is cut as the strategy says. Axes have labels, as in
Einstein's notation; a label that the output lacks is summed over.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from labkit.runtime.job import job, noticing_loss

_REPEAT = ""  # The label of an axis of the grid along which ranks do the same work.


class Operand(NamedTuple):
    data: torch.Tensor
    labels: tuple[str, ...]
    is_weight: bool = False  # Common to all ranks, where other operands are each rank's own.
    is_slice: bool = False  # Of a weight that is cut already.


def grid_for(cuts: Mapping[str, int], devices: int) -> dict[str, int]:
    """Return the grid's axes by the labels that they cut."""
    grid = {_REPEAT: devices // math.prod(cuts.values()), **cuts}
    return {label: count for label, count in grid.items() if count > 1}


def axes_of(labels: Sequence[str], grid: Mapping[str, int]) -> tuple[int | None, ...]:
    return tuple(labels.index(label) if label in labels else None for label in grid)


def place_in(grid: Mapping[str, int]) -> dict[str, int]:
    places = np.unravel_index(job.rank, tuple(grid.values()))
    return dict(zip(grid, map(int, places), strict=True))


def computed(
    kernel: Callable[..., torch.Tensor],
    operands: Sequence[Operand],
    output: tuple[str, ...],
    grid: Mapping[str, int],
    rows_label: str,
    rows: Sequence[int],
) -> torch.Tensor:
    """Run the kernel on this rank's parts, and return the result for this rank's rows.

    The gradient of a slice is the sum over all ranks' rows. That of a whole weight is this rank's
    share of that sum, since whole weights' gradients are summed afterwards.

    Args:
        rows: How long each rank's operands are along `rows_label`.
    """
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard  # It loads slowly.

    device = operands[0].data.device
    carrier = job.carrier(device)
    mesh = _mesh(carrier.type, tuple(grid.values()))

    def cut_as(labels: Sequence[str]) -> list[Any]:
        return [Replicate() if axis is None else Shard(axis) for axis in axes_of(labels, grid)]

    def by_rank(labels: tuple[str, ...]) -> list[Any]:
        return [Shard(labels.index(rows_label))] * len(grid)

    parts = []
    with noticing_loss():
        for data, labels, is_weight, is_slice in operands:
            if is_slice:
                placements = cut_as(labels)
            elif is_weight:
                data, placements = _ShareOfGradient.apply(data), cut_as(())
            else:
                data, placements = (
                    _padded(data, labels.index(rows_label), max(rows)),
                    by_rank(labels),
                )
            data = data.to(carrier).contiguous()
            spread = _moved(DTensor.from_local(data, mesh, placements), cut_as(labels))
            # Where the work is cut along an axis that it lacks, it gets a part of its gradient.
            of_gradient = [
                Partial() if label not in (*labels, _REPEAT) else placement
                for label, placement in zip(grid, spread.placements, strict=True)
            ]
            parts.append(_waited_for(spread.to_local(grad_placements=of_gradient)).to(device))
        result = kernel(*parts).to(carrier)
        summed = [label for label in grid if label not in (*output, _REPEAT)]
        terms = result.reshape(*[1] * len(summed), *result.shape)
        spread = DTensor.from_local(terms.contiguous(), mesh, cut_as((*summed, *output)))
        spread = spread.sum(0) if summed else spread
        own = _moved(spread, by_rank(output)).to_local()
    return _waited_for(own).to(device).narrow(output.index(rows_label), 0, rows[job.rank])


@functools.cache
def _mesh(device_type: str, shape: tuple[int, ...]) -> Any:
    from torch.distributed.device_mesh import init_device_mesh

    return init_device_mesh(device_type, shape)


def _moved(tensor: Any, placements: list[Any]) -> Any:
    """Gloo has no direct way between two cuts, and DTensor would say so each time."""
    from torch.distributed.tensor import Replicate

    now = list(tensor.placements)
    if now != placements and (tensor.is_cpu or len(now) > 1):
        tensor = tensor.redistribute(placements=[Replicate()] * len(now))
    return tensor.redistribute(placements=placements)


def _padded(x: torch.Tensor, axis: int, length: int) -> torch.Tensor:
    if not (missing := length - x.shape[axis]):
        return x
    return torch.cat([x, x.new_zeros((*x.shape[:axis], missing, *x.shape[axis + 1 :]))], axis)


def _waited_for(x: torch.Tensor) -> torch.Tensor:
    """A collective gives a tensor subclass, which only DTensor should meet."""
    return x.clone() if type(x) is not torch.Tensor else x


class _ShareOfGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient / job.size
