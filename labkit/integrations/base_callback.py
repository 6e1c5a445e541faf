"""What the callbacks for other libraries' trainers have in common."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import distributed

from labkit.analysis.recorder import GradientRecorder
from labkit.integrations.observer import Observer, description_of
from labkit.integrations.options import Options, watched_cell
from labkit.integrations.saved_history import saved_history, take_up
from labkit.optim.torch_adapter import as_updater
from labkit.runs import displays
from labkit.runs.history import COLUMNS, VALIDATION_LOSS
from labkit.runs.run import Run
from labkit.runs.values import plain_settings
from labkit.runs.view import View
from labkit.runtime.notebook import in_notebook
from labkit.train.callbacks.attachments import followed_by

_OWNER = "LabkitCallback"


@dataclasses.dataclass(frozen=True)
class Training:
    """What a trainer is about to do."""

    network: torch.nn.Module
    optimizers: Sequence[torch.optim.Optimizer]
    settings: Mapping[str, Any]
    steps: int | None
    epochs: int | None
    steps_done: int
    history: dict[str, Any] | None  # Of those steps, as it was saved.
    scaler: torch.amp.GradScaler | None
    is_compiled: bool


class BaseCallback:
    """A subclass calls `_begin`; for each update `_begin_step`, `_add_step` and `_poll`; `_end`."""

    def __init__(
        self,
        *,
        gradients: bool = True,
        every: int | None = None,
        layers: Any = None,
        progress: bool = True,
        views: Sequence[View] = (),
        name: str | None = None,
        settings: Any = None,
    ) -> None:
        self.run: Run | None = None
        self._options = Options(_OWNER, gradients, every, layers, progress, views, name, settings)
        self._observer: Observer | None = None  # During a run.
        self._cleanup = contextlib.ExitStack()
        self._multiplier, self._why_uninspected = 1.0, ""

    @property
    def gradients(self) -> GradientRecorder:
        """The recorder, with its `findings` and `frame`. In a notebook it displays as the view."""
        if self._options.recorder is None:
            raise RuntimeError(f"This {_OWNER} was made with gradients=False.")
        if self._why_uninspected:
            raise RuntimeError(self._why_uninspected)
        return self._options.recorder

    def _begin(self, training: Training) -> None:
        self._end(RuntimeError())  # If the latest run is still open, it has failed unseen.
        cell, options = watched_cell(_OWNER, training.network), self._options
        updaters = [as_updater(each, _OWNER) for each in training.optimizers]
        facts = description_of(cell, updaters) | options.of_the_run
        found = facts.pop("settings") | plain_settings(_OWNER, training.settings)
        self.run = Run(found, None, training.steps, training.epochs, **facts)
        self._scaler, self._device = training.scaler, next(training.network.parameters()).device
        observer = Observer(cell, updaters, self.run)
        if training.history is None:
            self.run.steps_resumed = training.steps_done
        else:
            take_up(training.history, observer.writer)
        is_first = _processes() == 1 or not distributed.get_rank()
        # On a terminal the trainer has a bar of its own.
        views = displays.with_default(options.views, options.progress and in_notebook())
        self._why_uninspected = why = _why_uninspected(training) if options.recorder else ""
        with contextlib.ExitStack() as stack:
            stack.enter_context(followed_by(None))
            observer.attach(
                views * is_first, None if why else options.recorder, not training.is_compiled
            )
            self._observer, self._cleanup = observer, stack.pop_all()
        if why:
            observer.add_note(why)
        self._poll()

    def _begin_step(self, epoch: int) -> None:
        assert self._observer is not None
        self._observer.begin_epoch(epoch)
        self._scale = self._scale_now()

    def _add_step(self, loss: torch.Tensor | None) -> None:
        assert self._observer is not None
        if loss is not None and _processes() > 1:
            distributed.all_reduce(loss := loss / _processes())
        # A fused optimizer skips an update unseen, but the scale falls.
        self._observer.add_step(loss, self._scale, self._scale_now() < self._scale)

    def _scale_now(self) -> float:
        return math.nan if self._scaler is None else self._scaler.get_scale()

    def _add_figures(self, figures: Mapping[str, Any], of_validation: bool = False) -> None:
        assert self._observer is not None
        if of_validation:
            self._observer.expect_figures([VALIDATION_LOSS], False)
        prefix, own = "val_" if of_validation else "train_", ("step", *COLUMNS)
        named = {prefix * (name in own) + name: each for name, each in figures.items()}
        self._observer.writer.add_figures(named)

    def _poll(self) -> bool:
        """Obey the controls, in all processes alike. Tell whether to stop."""
        assert self._observer is not None
        writer, controls = self._observer.writer, self._observer.writer.controls
        writer.poll()
        if _processes() > 1:
            wishes = [controls.stop, self._observer.multiplier]
            distributed.broadcast_object_list(wishes, 0, device=self._device)
            controls.stop, controls.multiplier = bool(wishes[0]), wishes[1]
            self._observer.scale_rate(controls.multiplier)
        self._multiplier = self._observer.multiplier
        return controls.stop

    def _history(self) -> dict[str, Any] | None:
        """Return what a checkpoint is to hold."""
        if self.run is None:
            return None
        run = self.run if self._observer is None else self._observer.writer.run
        return saved_history(run, self._multiplier)

    def _end(self, error: BaseException | None = None) -> None:
        observer, self._observer = self._observer, None
        if observer is not None:
            with self._cleanup:
                observer.close(error)


def _why_uninspected(training: Training) -> str:
    if _processes() > 1:  # It may run the network again, and the others would not take part.
        return "The inspector is off, because several processes train."
    if training.is_compiled:  # Its hooks would have the code compiled anew, and change the result.
        return "The inspector is off, because the network is compiled."
    return ""


def _processes() -> int:
    is_shared = distributed.is_available() and distributed.is_initialized()
    return distributed.get_world_size() if is_shared else 1
