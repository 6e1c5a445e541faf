"""What a watched loop holds, and logs its steps to."""

import contextlib
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import torch

from labkit.analysis.recorder import GradientRecorder
from labkit.core.tensor import Tensor, to_torch
from labkit.integrations.observer import Observer, Stopped
from labkit.runs import displays
from labkit.runs.run import Run
from labkit.runs.view import View
from labkit.runtime import checks
from labkit.train.callbacks.attachments import followed_by
from labkit.train.step.outputs import loss_of

if TYPE_CHECKING:
    import pandas as pd

_RECORDED_UNASKED = ("step", "lr", "seconds")


class WatchedRun:
    """What `with watch(...) as run` gives: `log`, and afterwards `history` and `gradients`.

    `watch` makes it. Entering it again goes on with the same history.
    """

    def __init__(
        self,
        new_observer: Callable[[Run | None], Observer],
        recorder: GradientRecorder | None,
        views: list[View],
        progress: bool,
    ) -> None:
        self._new_observer, self._recorder = new_observer, recorder
        self._views, self._progress = views, progress
        self._observer: Observer | None = None
        self._is_open = False

    @property
    def run(self) -> Run | None:
        """The `Run` of the latest `with` block, or None before the first."""
        return None if self._observer is None else self._observer.writer.run

    @property
    def history(self) -> "pd.DataFrame":
        """As `Model.history`, with a row for each loss that was logged."""
        return (self.run or Run()).history

    @property
    def gradients(self) -> GradientRecorder:
        """The recorder, with its `findings` and `frame`. In a notebook it displays as the view."""
        if self._recorder is None:
            raise RuntimeError("This run was watched with gradients=False.")
        return self._recorder

    def log(self, loss: Any = None, *, epoch: int | None = None, **metrics: Any) -> None:
        """Record a step's loss, and any other figures by name.

        Without a loss, the figures belong to the latest step: `run.log(val_loss=..., acc=...)`.
        This is where the plot's Pause waits, and where its Stop leaves the `with` block.

        Args:
            loss: A number or a tensor. Give it once a step, before or after `optimizer.step()`.
            epoch: The epoch from now on. The step, the rate and the time are recorded unasked.
        """
        if self._observer is None or not self._is_open:
            raise RuntimeError("Call run.log within `with labkit.watch(...) as run:`.")
        if taken := [name for name in _RECORDED_UNASKED if name in metrics]:
            raise ValueError(
                f"run.log records '{taken[0]}' by itself. Leave it out, or use another name."
            )
        figures = {name: _one_number(name, value) for name, value in metrics.items()}
        if loss is None and not (figures and self._observer.writer.steps):
            raise ValueError(
                "run.log: give a 'loss'. Other figures belong to the latest one, so they cannot "
                "come before the first step."
            )
        if epoch is not None:
            checks.integer("run.log", "epoch", epoch, 0)
        if isinstance(loss, Tensor | torch.Tensor):
            loss = loss_of(to_torch(loss).detach().clone())  # It is read later, and may change.
        elif loss is not None:
            loss = torch.tensor(_one_number("loss", loss), dtype=torch.float64)
        self._observer.log(loss, epoch, figures)

    def __enter__(self) -> Self:
        if self._is_open:
            raise RuntimeError("This run is being watched already.")
        with contextlib.ExitStack() as stack:
            stack.enter_context(followed_by(None))
            self._observer = self._new_observer(self.run)
            self._observer.attach(
                displays.with_default(self._views, self._progress), self._recorder
            )
            self._is_open, self._unfollowed = True, stack.pop_all()
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        assert self._observer is not None
        self._is_open = False
        with self._unfollowed:
            self._observer.close(error)
        if kind is None and not self._observer.writer.steps:
            warnings.warn("Nothing was logged: call run.log(loss=loss) in each step.", stacklevel=2)
        elif kind is None and self._recorder is not None and not self._recorder._store.samples:
            warnings.warn(
                "The watched optimizer took no step of the watched network.", stacklevel=2
            )
        return kind is Stopped

    def __repr__(self) -> str:
        return f"WatchedRun({len((self.run or Run()).table):,} steps)"


def _one_number(name: str, value: Any) -> float:
    if not isinstance(value, str | bytes):
        with contextlib.suppress(TypeError, ValueError, RuntimeError):
            return float(value.item() if hasattr(value, "item") else value)
    raise TypeError(checks.complaint("run.log", name, "one number", value))
