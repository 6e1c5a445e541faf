"""The special ways in which a cell is called: from outside, from torch, with hooks, on record."""

import functools
import traceback
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch

from labkit.core import hooks
from labkit.core.gradients import record_pass
from labkit.core.parameter import Parameter
from labkit.core.scope import forget_passes, recording, scope
from labkit.core.tensor import Tensor, unwrap_all, wrap_all
from labkit.runtime.settings import GRAPH_MODE, is_classic, settings
from labkit.runtime.torch_internals import (
    backward_hooks,
    backward_pre_hooks,
    forward_hooks,
    forward_pre_hooks,
    pytree,
)

if TYPE_CHECKING:
    from labkit.core.cell import Cell

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class Keywords(dict[str, Any]):
    """Keyword arguments for one cell, which pass through its wrappers as a last positional one."""

    def __init__(self, arguments: dict[str, Any], cell: Any) -> None:
        super().__init__(arguments)
        self.cell = cell


pytree.register_pytree_node(
    Keywords,
    lambda keywords: (list(keywords.values()), (list(keywords), keywords.cell)),
    lambda values, context: Keywords(dict(zip(context[0], values, strict=True)), context[1]),
)


def first_tensor(values: Iterable[Any]) -> Tensor | torch.Tensor | None:
    """Return the first tensor of either kind in a nest: it decides which kind a call returns."""
    for value in values:
        if isinstance(value, tuple | list | dict):
            value = first_tensor(value.values() if isinstance(value, dict) else value)
        if isinstance(value, Tensor | torch.Tensor):
            return value
    return None


def call_from_torch(cell: "Cell", args: Args, kwargs: Kwargs) -> Any:
    """Behave as any torch module: take and return torch tensors, and follow torch's grad mode."""
    with recording(scope.displaced):
        output = cell(*map(wrap_all, args), **{k: wrap_all(v) for k, v in kwargs.items()})
        # Convolutions leave channels last, on which the caller's `view` would fail.
        return unwrap_all(output, torch.Tensor.contiguous)


def call_outermost(cell: "Cell", args: Args, kwargs: Kwargs) -> Any:
    scope.inside_cell = True
    try:
        if cell.requires_grad:
            return call_and_keep(cell, args, kwargs)
        return cell._run(*args, **kwargs)
    except Exception as error:
        _note_failing_layer(cell, error)
        raise
    finally:
        scope.inside_cell = False
        forget_passes(spared=cell)


def run_with_hooks(cell: "Cell", *args: Any, **kwargs: Any) -> Any:
    """Run `construct` with its hooks and its `bprop`.

    Torch's own runner calls `forward`, a name that MindSpore programs use for other things.
    """
    for hook, takes_keywords in forward_pre_hooks(cell):
        if takes_keywords:
            args, kwargs = hook(cell, args, kwargs) or (args, kwargs)
        elif (replaced := hook(cell, args)) is not None:
            args = replaced if isinstance(replaced, tuple) else (replaced,)
    run = functools.partial(hooks.run_with_bprop, cell) if cell._has_bprop else cell.construct
    is_outermost = not is_classic()  # Whether the backward hooks also enclose the forward ones.

    def forward(*inputs: Any) -> Any:
        output = run(*inputs, **kwargs)
        return _after_hooks(cell, inputs, kwargs, output) if is_outermost else output

    if backward_hooks(cell) and scope.recording:
        output = hooks.run_with_backward_hooks(cell, forward, args)
    else:
        output = forward(*args)
    output = output if is_outermost else _after_hooks(cell, args, kwargs, output)
    for hook in reversed(backward_pre_hooks(cell).values()):  # So that they run in order.
        owner = f"A backward pre-hook of {cell._label}"
        output = hooks.intercept(output, owner, functools.partial(hook, cell))
    return output


def _after_hooks(cell: "Cell", args: Args, kwargs: Kwargs, output: Any) -> Any:
    for hook, takes_keywords in forward_hooks(cell):
        inputs = (args, kwargs) if takes_keywords else (args,)
        if (replaced := hook(cell, *inputs, output)) is not None:
            output = replaced
    return output


def expects_gradient(cell: "Cell", args: Args) -> bool:
    """Tell whether a cell that another cell calls may next be differentiated on the same inputs.

    Hand-written steps do that, and MindSpore runs the pass once. Only in training mode would a
    second pass differ, by moving BatchNorm's statistics and drawing another dropout mask.
    """
    return cell.requires_grad or (
        cell.training
        and (scope.in_jit or settings.mode == GRAPH_MODE)
        and not cell._updates_weights
        # On record it would be given a copy, and could not assign to the parameter.
        and not any(isinstance(arg, Parameter) for arg in args)
    )


def call_and_keep(cell: "Cell", args: Args, kwargs: Kwargs) -> Any:
    """Run a cell on record, and keep the pass for a gradient function to use."""
    if cell in scope.kept_passes:  # Free the last graph before building the next.
        scope.kept_passes.pop(cell).close()
    read = scope.used = set()
    try:
        kept = record_pass(cell._run, args, kwargs, track_inputs=True)
    finally:
        scope.used = None
    kept.read, scope.kept_passes[cell] = read, kept
    return kept.detached_output()


def _note_failing_layer(root: "Cell", error: Exception) -> None:
    """Name the innermost layer that was running, unless its own message does."""
    paths = {id(cell._module_that_runs): cell._label for _, cell in root.cells_and_names()}
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in reversed(frames):
        label = paths.get(id(frame.f_locals.get("self")))
        if label is not None:
            if not str(error).startswith(label):
                error.add_note(f"Raised in {label}.")
            return
