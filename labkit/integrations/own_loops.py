"""The live plot and the inspector for a program's own loop, which calls neither Model nor watch.

Such a loop takes gradients and then calls an optimizer, by itself or through a training step. Each
call of an optimizer is a step, and its loss is what was last differentiated.
"""

import contextlib
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from labkit.analysis.recorder import GradientRecorder
from labkit.core.cell import Cell
from labkit.core.scope import scope
from labkit.integrations.observer import Observer, Stopped, description_of
from labkit.optim.updater import Updater
from labkit.runs import displays
from labkit.runs.run import Run
from labkit.runs.view import View
from labkit.runtime.notebook import in_notebook
from labkit.train.step.outputs import loss_of

_STEPS_BEFORE_A_PLOT = 10  # A cell that only tries a step or two gets none.
_STEPS_OF_A_WHOLE_RUN = 100  # After more, a new optimizer means a new run, and not a GAN's second.

# So that a plot goes on in the next cell.
_runs: weakref.WeakKeyDictionary[Updater, Run] = weakref.WeakKeyDictionary()


class Follower:
    """Gives each optimizer that is called a plot, and the first the attached views too."""

    def __init__(self, attached: Sequence[Any] = ()) -> None:
        recorders = [each for each in attached if isinstance(each, GradientRecorder)]
        self._recorder = next(iter(recorders), None)
        self._views: list[View] = [each for each in attached if each not in recorders]
        self._open: dict[Updater, Observer] = {}
        self._shown: set[Updater] = set()
        self._has_attached: Updater | None = None
        self._loss: Any = None
        self._networks: dict[Cell, None] = {}  # Those that have run since the latest update.
        self._depth = 0

    def start(self) -> None:
        scope.on_loss = self._note_loss
        scope.update_taps += (self._around_update,)
        if self._recorder is not None:
            scope.call_taps += (self._around_call,)

    def stop(self, error: BaseException | None = None) -> bool:
        """End the runs, and tell whether the error is only the plot's Stop."""
        scope.on_loss = None
        scope.update_taps = tuple(tap for tap in scope.update_taps if tap != self._around_update)
        scope.call_taps = tuple(tap for tap in scope.call_taps if tap != self._around_call)
        for optimizer in list(self._open):
            self._close(optimizer, error)
        return isinstance(error, Stopped)

    def _note_loss(self, output: Any) -> None:
        self._loss = loss_of(output)

    def _around_call(self, cell: Cell, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not scope.recording:
            return run(*args, **kwargs)
        if not self._depth:
            self._networks[cell] = None
        return self._within(run, args, kwargs)

    def _around_update(self, cell: Cell, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = self._within(run, args, kwargs)
        is_a_step = isinstance(cell, Updater) and not self._depth  # Not the one within LARS.
        if is_a_step and self._loss is not None:
            assert isinstance(cell, Updater)
            networks, self._networks = list(self._networks), {}
            self._log(cell, networks)
        return result

    def _within(self, run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self._depth += 1
        try:
            return run(*args, **kwargs)
        finally:
            self._depth -= 1

    def _log(self, optimizer: Updater, networks: list[Cell]) -> None:
        if optimizer in self._shown:
            self._open[optimizer].add_step(self._loss)
            self._open[optimizer].poll()
            return
        network = _network_of(optimizer, networks)
        if optimizer not in self._open:
            held = Cell() if network is None else network
            run = Run(parent=_runs.get(optimizer), **description_of(held, [optimizer]))
            self._open[optimizer] = Observer(held, [optimizer], run)
        writer = self._open[optimizer].writer
        writer.add_step(1, self._loss, optimizer._last_rate)
        _runs[optimizer] = run = writer.run
        if run.steps_done >= _STEPS_BEFORE_A_PLOT or self._recorder is not None or self._views:
            self._show(optimizer, network is not None)

    def _show(self, optimizer: Updater, has_network: bool) -> None:
        for other in list(self._shown):
            if self._open[other].writer.steps > _STEPS_OF_A_WHOLE_RUN:
                self._close(other)
        recorder, views = None, []
        if self._has_attached is None:
            self._has_attached, views = optimizer, self._views
            recorder = self._recorder if has_network else None
        self._open[optimizer].attach(displays.with_default(views, True), recorder)
        self._shown.add(optimizer)
        # Last, and so outermost: the recorder must see an update end before it is logged.
        others = (tap for tap in scope.update_taps if tap != self._around_update)
        scope.update_taps = (*others, self._around_update)

    def _close(self, optimizer: Updater, error: BaseException | None = None) -> None:
        self._shown.discard(optimizer)
        self._open.pop(optimizer).close(error)
        if self._has_attached is optimizer:
            self._has_attached = None


def follow_cells() -> None:
    """In a notebook, follow the loops of this cell and of each later one."""
    if in_notebook():
        unfollow_cells()
        events = sys.modules["IPython"].get_ipython().events
        events.register("pre_run_cell", _before_cell)
        events.register("post_run_cell", _after_cell)
        _before_cell()


def unfollow_cells() -> None:
    if in_notebook():
        events = sys.modules["IPython"].get_ipython().events
        with contextlib.suppress(ValueError):  # They are not followed.
            events.unregister("pre_run_cell", _before_cell)
            events.unregister("post_run_cell", _after_cell)
            _after_cell()


def _before_cell(info: Any = None) -> None:
    if scope.follower is None:
        scope.follower = Follower()
        scope.follower.start()


def _after_cell(result: Any = None) -> None:
    follower, scope.follower = scope.follower, None
    if follower is not None:
        follower.stop(getattr(result, "error_in_exec", None))


def _network_of(optimizer: Updater, called: list[Cell]) -> Cell | None:
    """Return the cells that have run and that hold the optimizer's weights, as one."""
    held = {id(each._leaf) for each in optimizer.parameters}
    own = [
        cell for cell in called if not held.isdisjoint(map(id, torch.nn.Module.parameters(cell)))
    ]
    if len(own) < 2:
        return next(iter(own), None)
    holder = Cell(auto_prefix=False)
    for number, cell in enumerate(own):
        holder.insert_child_to_cell(f"{type(cell).__name__}_{number}", cell)
    return holder
