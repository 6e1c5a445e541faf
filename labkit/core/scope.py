"""What the current thread is in the middle of: a cell's call, a recorded pass, or neither."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import torch

from labkit.kernels.bounds import in_a_hurry

if TYPE_CHECKING:
    from labkit.core.parameter import Parameter
    from labkit.core.precision import Precision

# The tensors that parameters held, oldest first, before assignments during a recorded pass.
Displaced = dict["Parameter", list[torch.Tensor]]


class _Scope(threading.local):
    def __init__(self) -> None:
        self.inside_cell = False
        self.in_jit = False
        self.is_rehearsal = False  # Only shapes and types matter.
        # In a rehearsal: the values that parameters had before they were first assigned to.
        self.overwritten: dict[Parameter, torch.Tensor] | None = None
        self.is_vectorised = False  # Within torch's vmap, where tensors cannot be put on record.
        # Parameters join the autograd graph only while this is true.
        self.recording = False
        self.follows_integers = False  # The gradient of an integer input has been asked for.
        self.displaced: Displaced | None = None
        self.precision: Precision | None = None  # That of the running cell.
        # While a pass is recorded to be kept: the ids of the parameters' tensors that it reads.
        self.used: set[int] | None = None
        # Hooks on every cell and optimizer, each called as tap(cell, run, *args, **kwargs). No cell
        # holds them, so none is copied, saved or left behind with one.
        self.call_taps: tuple[Callable[..., Any], ...] = ()
        self.update_taps: tuple[Callable[..., Any], ...] = ()
        # The latest value of each summary operator, by (kind, name), until a recorder takes it.
        self.summaries: dict[tuple[str, str], torch.Tensor] = {}
        # Called with the outputs and gradients of each backward pass.
        self.on_gradients: Callable[[list[torch.Tensor]], None] | None = None
        # What gives a program's own loop a plot, and is told each output that trains weights.
        self.follower: Any = None
        self.on_loss: Callable[[Any], None] | None = None
        # Each is shown the loss function, the outputs and the label that a wrapper brings together.
        self.score_taps: tuple[Callable[[Any, Any, Any], None], ...] = ()
        self.around_loss: Any = None  # A context that wants to see a wrapper's loss computed.
        # Asked by a training step for its loss and gradients; None if it has no replay to offer.
        self.replay: Callable[..., Any] | None = None
        # For each cell, a forward pass that a gradient function may be about to ask for.
        self.kept_passes: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


scope = _Scope()


@contextmanager
def recording(displaced: Displaced | None) -> Iterator[None]:
    """Let parameters join the autograd graph. Assignments to them are noted in `displaced`."""
    before = scope.recording, scope.displaced
    scope.recording, scope.displaced = True, displaced
    try:
        with in_a_hurry():
            yield
    finally:
        scope.recording, scope.displaced = before


@contextmanager
def in_precision(precision: "Precision | None") -> Iterator[None]:
    before, scope.precision = scope.precision, precision
    try:
        yield
    finally:
        scope.precision = before


def forget_passes(spared: object = None) -> None:
    """Drop the kept forward passes, as after a change to a value that they may have used."""
    if scope.kept_passes:
        _forget([cell for cell in scope.kept_passes if cell is not spared])


def forget_passes_that_used(parameter: "Parameter") -> None:
    if scope.kept_passes:
        _forget([cell for cell, kept in scope.kept_passes.items() if kept.used(cell, parameter)])


def _forget(cells: list[Any]) -> None:
    for kept in [scope.kept_passes.pop(cell) for cell in cells]:
        kept.close()
