"""Strategies: checking them, noting them for a listing, and running an operator by one."""

import contextlib
import functools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch

from labkit.core.parameter import Parameter
from labkit.core.scope import scope
from labkit.core.slices import Layout, SlicedParameter
from labkit.core.tensor import Tensor, wrap
from labkit.kernels import sharding
from labkit.kernels.bounds import is_free_to_read
from labkit.runtime import barrier, checks, parallel
from labkit.runtime.job import job

Strategy = tuple[tuple[int, ...], ...]
Labels = tuple[str, ...]


class Split(NamedTuple):
    """A call of an operator that has a strategy."""

    operator: str
    path: str  # Of the cell that called it.
    strategy: Strategy
    layouts: dict[str, Layout]  # Of the weights that it cuts, by name.


_noted: ContextVar[list[Split] | None] = ContextVar("noted", default=None)
calling_cell: ContextVar[str] = ContextVar("calling_cell", default="")


@contextlib.contextmanager
def noted_splits() -> Iterator[list[Split]]:
    splits: list[Split] = []
    token = _noted.set(splits)
    try:
        yield splits
    finally:
        _noted.reset(token)


def checked_strategy(owner: str, name: str, strategy: Any) -> Any:
    """Check None, or a tuple that holds for each tensor a tuple of how often each axis is cut."""
    if strategy is None:
        return None
    if not (
        isinstance(strategy, tuple)
        and all(isinstance(cuts, tuple) and all(map(checks.is_int, cuts)) for cuts in strategy)
    ):
        raise TypeError(checks.complaint(owner, name, "a tuple of tuples of ints", strategy))
    if any(count < 1 for cuts in strategy for count in cuts):
        raise ValueError(checks.complaint(owner, name, "made of numbers from 1 up", strategy))
    return strategy


def check_fit(owner: str, strategy: Strategy, inputs: Sequence[Any]) -> None:
    """Raise unless the strategy fits the inputs and the devices. Numbers need no entry."""
    listed = (item for e in inputs for item in (e if isinstance(e, tuple | list) else (e,)))
    tensors = [each for each in listed if isinstance(each, Tensor) and each.ndim]
    entries = [cuts for cuts in strategy if cuts]
    if len(entries) > len(tensors):
        raise ValueError(f"{owner}: the strategy {strategy} has more entries than it has inputs.")
    for cuts, tensor in zip(entries, tensors, strict=False):
        fault = f"{owner}: the strategy {strategy} cannot cut an input of shape {tensor.shape}"
        if len(cuts) != tensor.ndim:
            raise ValueError(f"{fault}: it needs a number for each axis.")
        first = 0 if isinstance(tensor, Parameter) else 1  # A batch may have any length.
        for axis in range(first, tensor.ndim):
            if tensor.shape[axis] % cuts[axis]:
                raise ValueError(f"{fault}: axis {axis} has no {cuts[axis]} equal parts.")
        check_devices(owner, strategy, math.prod(cuts))


def check_devices(owner: str, strategy: Strategy, parts: int) -> None:
    is_known = job.size > 1 or "device_num" in parallel.declared.given
    if is_known and (devices := parallel.declared.get("device_num")) % parts:
        raise ValueError(
            f"{owner}: the strategy {strategy} makes {parts} parts, which {devices} devices cannot "
            "share equally."
        )


def note(owner: str, strategy: Strategy, layouts: dict[str, Layout]) -> None:
    if (noted := _noted.get()) is not None:
        noted.append(Split(owner, calling_cell.get(), strategy, layouts))


def is_splitting(owner: str) -> bool:
    """A rehearsal and an export run in one process."""
    return (
        parallel.mode() == parallel.ParallelMode.SEMI_AUTO_PARALLEL
        and parallel.has_other_ranks(owner)
        and not (scope.is_rehearsal or scope.is_vectorised)
        and is_free_to_read(torch.empty(0, device="cpu"))
    )


def run_split(
    owner: str,
    strategy: Strategy,
    kernel: Callable[..., torch.Tensor],
    inputs: Sequence[tuple[Tensor, Labels, tuple[int, ...]]],
    output: Labels,
) -> Tensor | None:
    """Return the result, computed in parts; or None for the caller to compute it by itself.

    Args:
        kernel: Called with this rank's place in the grid by label, and its part of each input.
        inputs: Each with the labels of its axes, and how often those are cut.
    """
    cuts = _cuts_by_label(owner, strategy, inputs)
    check_devices(owner, strategy, math.prod(cuts.values()))
    devices = max(parallel.declared.get("device_num"), math.prod(cuts.values()))
    grid = sharding.grid_for(cuts, devices)
    layouts = {
        at: Layout(tuple(x.shape), tuple(grid.values()), sharding.axes_of(labels, grid))
        for at, (x, labels, _) in enumerate(inputs)
        if isinstance(x, Parameter) and any(label in grid for label in labels)
    }
    rows_label = _rows_label(inputs, output)
    named = {inputs[at][0].name: layout for at, layout in layouts.items() if rows_label}  # type: ignore[attr-defined]
    note(owner, strategy, named)
    if not is_splitting(owner) or set(grid) <= {"", rows_label}:
        return None  # Each rank has its rows already.
    if rows_label is None or any(getattr(x, "layerwise_parallel", False) for x, _, _ in inputs):
        warnings.warn(
            f"{owner} is not split, since neither input is a Parameter that all ranks share, and "
            "they have no batch axis in common. Each rank computes it for its own rows.",
            stacklevel=2,
        )
        return None
    rows = _rows_of_ranks(f"{owner} {strategy}", inputs, rows_label)
    if rows is None or not max(rows):
        return None
    operands = [_operand(x, labels, layouts.get(at)) for at, (x, labels, _) in enumerate(inputs)]
    at_own_place = functools.partial(kernel, sharding.place_in(grid))
    return wrap(sharding.computed(at_own_place, operands, output, grid, rows_label, rows))


def _cuts_by_label(
    owner: str, strategy: Strategy, inputs: Sequence[tuple[Tensor, Labels, tuple[int, ...]]]
) -> dict[str, int]:
    cuts: dict[str, int] = {}
    for _, labels, counts in inputs:
        for label, count in zip(labels, counts, strict=True):
            if cuts.setdefault(label, count) != count:
                raise ValueError(
                    f"{owner}: the strategy {strategy} cuts an axis that its inputs share into "
                    f"{cuts[label]} parts in one and {count} in the other."
                )
    return cuts


def _rows_label(inputs: Sequence[tuple[Tensor, Labels, Any]], output: Labels) -> str | None:
    """Return an axis along which the ranks' own operands can be joined, whatever they hold."""
    if all(isinstance(x, Parameter) for x, _, _ in inputs):
        return None
    fitting = (
        label
        for label in output
        if all((label in labels) != isinstance(x, Parameter) for x, labels, _ in inputs)
    )
    return next(fitting, None)


def _rows_of_ranks(
    name: str, inputs: Sequence[tuple[Tensor, Labels, Any]], rows_label: str
) -> list[int] | None:
    """Return None if this rank is predicting by itself."""
    forms, rows = [], 0
    for x, labels, _ in inputs:
        sizes = dict(zip(labels, x.shape, strict=True))
        rows = sizes.pop(rows_label, rows)
        forms.append(f"{getattr(x, 'name', x.dtype)} {tuple(sizes.values())}")
    meet = barrier.meet if scope.recording else barrier.meet_if_all_come
    met = meet(f"in {name} of {' and '.join(forms)}", rows)
    return None if met is None else [int(count) for (count,) in met]


def _operand(x: Tensor, labels: Labels, layout: Layout | None) -> sharding.Operand:
    if isinstance(x, SlicedParameter) and x._layout == layout:
        is_converted = scope.precision is not None
        data = x._own.to(scope.precision.dtype) if is_converted else x._own  # type: ignore[union-attr]
        return sharding.Operand(data, labels, True, True)
    if layout is not None and not (x.sliced or "_stays_whole" in vars(x)):  # type: ignore[attr-defined]
        vars(x).setdefault("_wanted_layout", layout)
    return sharding.Operand(x._data, labels, isinstance(x, Parameter))


@functools.cache
def with_strategy(kind: type) -> type:
    """Return the class that an operator takes on with a strategy. Other operators pay nothing."""

    def call(self: Any, *inputs: Any, **named: Any) -> Any:
        counts = self.in_strategy is not None and not named and parallel.is_automatic()
        if counts and (result := self._split(*inputs)) is not None:
            return result
        return super(subclass, self).__call__(*inputs, **named)

    def reduce(self: Any, protocol: Any) -> tuple[Any, ...]:
        return _blank_with_strategy, (kind,), vars(self)

    members = {"__module__": kind.__module__, "__reduce_ex__": reduce, "_has_strategy": True}
    subclass: Any = type(kind.__name__, (kind,), members)
    subclass.__call__ = call
    return subclass


def _blank_with_strategy(kind: type) -> Any:
    return object.__new__(with_strategy(kind))
