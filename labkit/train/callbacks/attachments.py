"""The callbacks that a run gets unasked: its progress display, and those attached to it."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from labkit.core.scope import scope
from labkit.runtime.job import job
from labkit.train.callbacks.base import Callback, RunContext, as_callbacks
from labkit.train.run import TrainingRun

_REFRESH_SECONDS = 0.1

_notebook_display: Callable[[], Callback] | None = None
# Given the attached callbacks, makes what follows a program's own loop.
new_follower: Callable[[tuple[Callback, ...]], Any] | None = None
# Under `launch`, makes the callback that sends a run to the notebook, given `log_scale`.
relay: Callable[[bool], Callback] | None = None
_is_hidden = ContextVar("is_hidden", default=False)
_attached: ContextVar[tuple[Callback, ...]] = ContextVar("attached", default=())


def set_notebook_display(factory: Callable[[], Callback]) -> None:
    """Say what to show in a notebook. This package cannot import the widgets itself."""
    global _notebook_display
    _notebook_display = factory


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextlib.contextmanager
def default_display_hidden() -> Iterator[None]:
    """For work that trains many models, and shows its own progress."""
    token = _is_hidden.set(True)
    try:
        yield
    finally:
        _is_hidden.reset(token)


@contextlib.contextmanager
def followed_by(follower: Any) -> Iterator[None]:
    """Put another follower of loops in place for the block; None for a loop that shows itself."""
    before, scope.follower = scope.follower, follower
    with contextlib.ExitStack() as stack:
        stack.callback(setattr, scope, "follower", before)
        if before is not None:
            before.stop()
            stack.callback(before.start)
        if follower is not None:
            follower.start()
            stack.push(lambda kind, error, traceback: follower.stop(error))
        yield


@contextlib.contextmanager
def attach(*callbacks: Callback) -> Iterator[None]:
    """Add callbacks to each `Model.train` and `Model.fit` in the block, as those of a script.

    A gradient inspector or a live plot also follows a loop of the program's own, if that calls
    a training step or one of labkit's optimizers.

    >>> import numpy as np
    >>> from labkit import LossMonitor, Model, nn
    >>> net = nn.Dense(1, 1, "zeros", "zeros")
    >>> model = Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
    >>> with attach(LossMonitor()):
    ...     model.train(1, (np.ones((2, 1)), np.ones((2, 1))))
    epoch: 1 step: 1, loss is 1
    """
    token = _attached.set((*_attached.get(), *as_callbacks("attach", callbacks)))
    views = tuple(each for each in _attached.get() if each._follows_any_loop)
    try:
        with (
            followed_by(new_follower(views)) if views and new_follower else contextlib.nullcontext()
        ):
            yield
    finally:
        _attached.reset(token)


def with_attached(callbacks: list[Callback]) -> list[Callback]:
    more = () if _is_hidden.get() else _attached.get()
    return [*callbacks, *(each for each in more if each not in callbacks)]


def default_display(callbacks: list[Callback]) -> list[Callback]:
    """Return the display to add to a run: a plot in a notebook, a bar on a terminal, or none."""
    if _is_hidden.get() or job.rank:
        return []
    if relay is not None:
        return [] if any(each._shows_progress for each in callbacks) else [relay(False)]
    if in_notebook():
        if _notebook_display is None or any(each._shows_progress for each in callbacks):
            return []
        with contextlib.suppress(ImportError):  # Without the widget libraries, a bar still works.
            return [_notebook_display()]
        return [ProgressBar()]
    is_terminal = all(stream and stream.isatty() for stream in (sys.stdout, sys.stderr))
    return [ProgressBar()] if is_terminal else []


class ProgressBar(Callback):
    """One tqdm bar for the whole run. What the program prints appears above it."""

    _shows_progress = _hears_every_step = True

    def __init__(self) -> None:
        self._cleanup = contextlib.ExitStack()
        self._next_refresh = 0.0

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def on_train_begin(self, run_context: RunContext) -> None:
        from tqdm import tqdm
        from tqdm.contrib import DummyTqdmFile

        assert isinstance(run_context, TrainingRun)
        self._run = run_context
        bar = tqdm(
            total=self._run.total_steps,
            initial=self._run.steps_resumed,
            unit="step",
            dynamic_ncols=True,
        )
        self._bar = self._cleanup.enter_context(bar)
        self._cleanup.callback(self._refresh)
        if sys.stdout.isatty():  # tqdm makes room only for what goes to its own stream.
            above_the_bar: Any = DummyTqdmFile(sys.stderr)
            self._cleanup.enter_context(contextlib.redirect_stdout(above_the_bar))

    def on_train_step_end(self, run_context: RunContext) -> None:
        if time.monotonic() >= self._next_refresh:
            self._refresh()

    def _refresh(self) -> None:
        self._next_refresh = time.monotonic() + _REFRESH_SECONDS
        log = self._run.log
        figures = {"loss": log.last("loss")}
        figures |= {name: series.values[-1] for name, series in log.evaluations.items()}
        self._bar.set_description(self._run.epoch_text, refresh=False)
        self._bar.set_postfix(figures, refresh=False)
        self._bar.update(self._run.steps_resumed + self._run.steps_done - self._bar.n)
