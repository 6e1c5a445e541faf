"""Parameters of which each rank holds a slice."""

import itertools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from labkit.core.parameter import Parameter
from labkit.core.properties import Properties
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.kernels import collectives
from labkit.runtime import barrier
from labkit.runtime.job import RankLostError, job

# Ranks cut their parameters in the same order, so a number names one parameter on all of them.
_numbers = itertools.count()
_by_number: "weakref.WeakValueDictionary[int, SlicedParameter]" = weakref.WeakValueDictionary()


class Layout(NamedTuple):
    """How a tensor lies on the ranks, which stand in a grid."""

    shape: tuple[int, ...]
    grid: tuple[int, ...]
    axes: tuple[int | None, ...]  # For each axis of the grid, that of the tensor which it cuts.

    @property
    def cuts(self) -> tuple[int, ...]:
        counts = dict(zip(self.axes, self.grid, strict=True))
        return tuple(counts.get(axis, 1) for axis in range(len(self.shape)))

    @property
    def slice_shape(self) -> tuple[int, ...]:
        return tuple(size // count for size, count in zip(self.shape, self.cuts, strict=True))

    def described(self) -> dict[str, tuple[int, ...]]:
        return {"cuts": self.cuts, "slice_shape": self.slice_shape}

    def part(self, whole: torch.Tensor, rank: int) -> torch.Tensor:
        """Return a view of what a rank holds."""
        for axis, place in zip(self.axes, np.unravel_index(rank, self.grid), strict=True):
            if axis is not None:
                length = self.slice_shape[axis]
                whole = whole.narrow(axis, int(place) * length, length)
        return whole

    def joined(self, parts: Sequence[torch.Tensor]) -> torch.Tensor:
        whole = parts[0].new_empty(self.shape)
        for rank, part in enumerate(parts):
            self.part(whole, rank).copy_(part)
        return whole


class SlicedParameter(Parameter):
    """To its user it is whole: reading it fetches the other slices, and a copy has them all.

    Only `astorch()` and torch's own views, such as `state_dict()`, show this rank's slice.
    """

    sliced = True
    _layout: Layout
    _number: int

    @property
    def _stored(self) -> torch.Tensor:
        if scope.recording and self._leaf.requires_grad:
            return _Joined.apply(self._own, self._layout)
        try:
            parts = barrier.ask("slice", self._number)
        except RankLostError:
            parts = [None]
        if any(part is None for part in parts):
            raise RankLostError(
                f"'{self.name}' is cut among the ranks, and one of them has ended or no longer "
                "holds its slice. Read or save it on all ranks, or during training."
            )
        return self._layout.joined(parts).to(self._leaf.device)

    @property
    def _data(self) -> torch.Tensor:  # type: ignore[override]
        data = self._stored
        return data if scope.precision is None else data.to(scope.precision.dtype)

    @property
    def _own(self) -> torch.Tensor:
        return super()._stored

    def astorch(self) -> torch.Tensor:
        return self._leaf

    def set_data(self, data: Any, slice_shape: bool = False) -> Self:
        """Take this rank's slice of whole values."""
        if not isinstance(data, int | float):
            data = data._stored if isinstance(data, Parameter) else to_torch(data)
            if data.shape == self._layout.shape:
                data = self._layout.part(data, job.rank)
        return super().set_data(data)

    def __reduce__(self) -> tuple[Any, ...]:
        members = {k: v for k, v in vars(self).items() if k not in ("_layout", "_number")}
        return _made_whole, (members, self._stored.detach())


def cut(parameter: Parameter, layout: Layout) -> None:
    """Keep this rank's slice. A tensor that was made like a slice is one already."""
    leaf = parameter._leaf
    if leaf.shape == layout.shape:
        leaf.data = layout.part(leaf.data, job.rank).clone(memory_format=torch.contiguous_format)
        leaf.grad = None
    parameter.__class__ = SlicedParameter
    assert isinstance(parameter, SlicedParameter)
    parameter._layout, parameter._number = layout, next(_numbers)
    _by_number[parameter._number] = parameter


def is_a_ranks_own(parameter: Parameter) -> bool:
    """Tell whether the ranks are meant to hold different values."""
    return parameter.sliced or parameter.layerwise_parallel


class _Joined(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, part: torch.Tensor, layout: Layout) -> torch.Tensor:
        ctx.layout = layout
        return layout.joined(list(collectives.all_gather(part, job.world)))

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return ctx.layout.part(collectives.all_reduce(gradient, job.world), job.rank), None


def _made_whole(members: dict[str, Any], values: torch.Tensor) -> Parameter:
    parameter = object.__new__(Parameter)
    vars(parameter).update(members)
    parameter._leaf.data = values
    return parameter


def _slice_numbered(number: int) -> torch.Tensor | None:
    parameter = _by_number.get(number)
    return None if parameter is None else parameter._leaf.detach().cpu()


def _described(name: str) -> property:
    """Tell the whole shape and the type, without fetching any values."""

    def read(self: SlicedParameter) -> Tensor:
        return getattr(wrap(self._leaf.new_empty(()).expand(self._layout.shape)), name)

    return property(read)


for _name in vars(Properties):
    if not _name.startswith("_"):
        setattr(SlicedParameter, _name, _described(_name))
barrier.services["slice"] = _slice_numbered
