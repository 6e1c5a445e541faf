"""Trying whether one row's output depends on the other rows of its batch."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.scope import scope
from labkit.core.state import Generators, Modules, TrainState
from labkit.diagnostics.facts import Mixing
from labkit.diagnostics.layers import LayerMap
from labkit.diagnostics.measures import floats_in
from labkit.diagnostics.passes.calls import Call
from labkit.diagnostics.passes.functions import FunctionCall, FunctionTap
from labkit.diagnostics.passes.tape import Outputs, Tape, comparable
from labkit.diagnostics.taps import Module, NestingTap
from labkit.runtime.job import job

NOTHING_CHANGED = "the outputs did not depend on the inputs"
_FEWEST_ROWS, _LARGEST_COPIED = 4, 2**20
_NOISE = 1e-3  # Of the change that rows make to their own outputs.

Change = Callable[[torch.Tensor], torch.Tensor]
Runner = Callable[[Change], Outputs]


class _UntriedError(Exception):
    pass


class _OutputTap(NestingTap):
    _sees_evaluation = True

    def __init__(self, layers: LayerMap) -> None:
        super().__init__(layers)
        self.outputs: Outputs = []
        self.is_normalised_by_batch = False

    def left(self, module: Module, output: Any) -> None:
        super().left(module, output)
        if (first := next(floats_in(output), None)) is not None and first.layout is torch.strided:
            self.outputs.append((module, comparable(first)))

    def see(self, call: FunctionCall) -> None:
        self.is_normalised_by_batch |= call.name == "batch_norm" and call.is_in_training


def mixing_in(call: Call, tape: Tape, layers: LayerMap, has_rows_first: bool) -> Mixing:
    """Run the call as it was, and with each half of its rows replaced.

    The tape runs first, since users' code may keep count of its calls. Only if rows mix there is
    the network itself run, with training off: it may mix them on purpose while it trains.
    """
    inputs = [each for each in call.inputs if each.dim()]
    if job.size > 1 or torch.distributed.is_initialized():
        return Mixing("other ranks would have to run the network too")
    if not inputs or len(inputs[0]) < _FEWEST_ROWS:
        return Mixing(f"a batch has fewer than {_FEWEST_ROWS} rows")
    sizes = inputs[0].shape[: 1 if has_rows_first else 2]
    others = (each for each in inputs if each.shape != inputs[0].shape)
    if any(each.shape == (sizes[0],) * 2 or (each.dim() == 2 == len(each)) for each in others):
        return Mixing("the inputs look like a graph, whose rows are meant to meet")

    def from_the_tape(change: Change) -> Outputs:
        with torch.autocast(layers.device_kind, call.autocast, enabled=call.autocast is not None):
            return tape.run(inputs, change)

    try:
        if _tried(from_the_tape, layers, sizes).place is None:
            return Mixing()
        return _tried(functools.partial(_outputs, call, layers), layers, sizes)
    except _UntriedError as reason:
        return Mixing(str(reason))
    except Exception as error:
        return Mixing(f"the network could not be run on other rows ({type(error).__name__})")


def _tried(run: Runner, layers: LayerMap, sizes: Sequence[int]) -> Mixing:
    """Time may come first, so rows mix only if they do along each axis that could hold them."""
    base = run(torch.Tensor.clone)
    shape = _judged(base, sizes[0]).shape
    is_flattened = shape[0] == math.prod(sizes)
    axes = [a for a, n in enumerate(sizes) if n >= _FEWEST_ROWS and (n in shape or is_flattened)]
    if not axes:
        raise _UntriedError("the outputs do not have the inputs' rows")
    found = [_along(run, layers, base, axes[0], sizes[axes[0]])]
    found += [_along(run, layers, base, axis, sizes[axis]) for axis in axes[1:] if found[0].place]
    if not all(each.place for each in found):
        return Mixing()
    if not torch.equal(run(torch.Tensor.clone)[-1][1], base[-1][1]):
        raise _UntriedError("the network draws random numbers of its own")
    return found[0]


def _along(run: Runner, layers: LayerMap, base: Outputs, axis: int, rows: int) -> Mixing:
    order = torch.from_numpy(np.random.default_rng(0).permutation(rows))
    halves = order[: rows // 2], order[rows // 2 :]

    def replaced(tensor: torch.Tensor, half: torch.Tensor) -> torch.Tensor:
        if tensor.layout is not torch.strided or tensor.shape[axis : axis + 1] != (rows,):
            return tensor
        places = torch.arange(rows)
        places[half] = (half + 1) % rows
        return tensor.index_select(axis, places.to(tensor.device))

    runs = [run(functools.partial(replaced, half=half)) for half in halves]
    if any([each.shape for _, each in one] != [each.shape for _, each in base] for one in runs):
        raise _UntriedError("the shapes in the network depend on the rows")

    def change_at(at: int) -> float:
        """No output may follow both halves; nor the other half, where its rows come first."""
        one, other = ((each[at][1] - base[at][1]).abs() for each in runs)
        mixed = torch.minimum(one, other).max()
        if at == judged and not axis and one.shape[:1] == (rows,):
            mixed = max(mixed, one[halves[1]].max(), other[halves[0]].max())
        largest = max(one.max(), other.max())
        return float(mixed / largest) if largest > 1e-5 * base[at][1].abs().max() else np.nan

    judged = next(at for at in reversed(range(len(base))) if base[at][1] is _judged(base, rows))
    if np.isnan(change := change_at(judged)):
        raise _UntriedError(NOTHING_CHANGED)
    if change < _NOISE:
        return Mixing()
    module, output = base[next(at for at in range(judged + 1) if change_at(at) >= _NOISE)]
    is_time_first = getattr(module, "batch_first", None) is False
    if hasattr(module, "batch_first") and output.dim() == 2:
        raise _UntriedError("the network takes its input for one sequence")
    return Mixing("", layers.place_of(module), change, is_time_first and output.shape[0] == rows)


def _judged(outputs: Outputs, rows: int) -> torch.Tensor:
    """A loss, and the scores of all pairs, are meant to mix. What they are made of is not."""
    for _, each in reversed(outputs):
        if each.numel() >= rows and each.shape != (rows, rows):
            return each
    raise _UntriedError("no layer gives an output for each row")


def _outputs(call: Call, layers: LayerMap, change: Change) -> Outputs:
    state = TrainState(modules=Modules([call.module]), generators=Generators())
    before, summaries = state.capture(copier=_small_ones), dict(scope.summaries)
    tap = _OutputTap(layers)
    functions = FunctionTap(tap.see)
    try:
        call.module.train(False)
        functions.start(call.module, call.args)
        call.again(layers, False, change)
    finally:
        functions.stop()
        tap.remove()
        state.restore(before)
        scope.summaries.clear()
        scope.summaries.update(summaries)
    if tap.is_normalised_by_batch:
        raise _UntriedError("BatchNorm uses the batch's statistics even with training off")
    return tap.outputs


def _small_ones(tensors: Any) -> list[torch.Tensor]:
    """With training off a network may count its calls, but writes to no large weight."""
    return [each if each.numel() > _LARGEST_COPIED else each.clone() for each in tensors]
