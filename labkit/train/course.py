"""What a model remembers over all its calls of `train` and `fit`."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from labkit.core.cell import Cell
from labkit.runs.run import Run
from labkit.runtime.torch_internals import foreach_norm
from labkit.train.callbacks.base import Callback, RunContext, is_users
from labkit.train.data.known_data import KnownData
from labkit.train.frozen_base import FrozenBase
from labkit.train.rewinding.timeline import Timeline
from labkit.train.settings.hyperparameters import Hyperparameters, Values, changed
from labkit.train.settings.left_out import LeftOut
from labkit.train.step.train_step import Step

if TYPE_CHECKING:
    from labkit.train.start import Start

_EARLY_STEPS, _STEPS_BETWEEN_LOOKS = 10, 100


class Course:
    """How a model has been trained: to go on from there, and for an audit to train others alike."""

    def __init__(self, network: Cell, step: Cell) -> None:
        self.data, self.left_out = KnownData(), LeftOut(network, Step(step).optimizers)
        self.run: Run | None = None  # The latest, whose history holds those of the others.
        self.passes = 0.0  # Through the rows. During a run, those before it.
        self.batch_size: int | None = None  # Of the latest run's first batch.
        self.epochs_before = 0  # The history counts the latest run's epochs on from here.
        self.steps_skipped = 0  # By `initial_epoch`, and so not in the history.
        self.steps_undone = 0  # At the end of the latest run, by going back to its best weights.
        self.saved_as = ""  # The run that its checkpoints name. Resuming keeps that.
        self.is_on_disk = False  # Whether `resume=` holds the latest run.
        self.settings: dict[str, Any] = {}  # As `Model.history` sums them up, before any training.
        self.first: Values = {}
        self.latest: Values = {}
        self.changes: list[tuple[int, Values]] = []  # Each with the steps that came before it.
        self.timeline, self.base = Timeline(), FrozenBase()
        self.start: Start | None = None
        self.rows: list[range] = []  # In a pass of each run, as far as its batches tell.
        # By the name of the callback's class, and the event.
        self._has_written: dict[tuple[str, str], torch.Tensor] = {}

    @property
    def steps(self) -> int:
        return 0 if self.run is None else len(self.run.table)

    def take_over(self, run: Run, start: "Start") -> None:
        """The model is to get the weights that a run in another process ended with."""
        self.start = start
        self.run, self.settings, self.passes = run, run.settings, run.table.last("epoch")
        self.batch_size = run.settings.get("batch_size")
        self.timeline.clear("the runs of a sweep keep no snapshots")

    def count_passes(self, steps: int, steps_in_pass: int | None, repeats: int) -> None:
        """Add those of a run that has ended after so many steps."""
        assert self.run is not None
        epochs = len(np.unique(self.run.table.column("epoch")[self.steps - steps :]))
        steps_in_epoch = steps_in_pass or steps / max(epochs, 1) or 1
        self.passes += (steps - self.steps_undone) * repeats / steps_in_epoch
        if steps_in_pass and (size := self.batch_size):
            rows = steps_in_pass * size // repeats
            self.rows.append(range(rows - size, rows + size))

    def note(self, hyperparameters: Hyperparameters, now: Values, steps_done: int) -> None:
        moved = changed(self.latest, now).items()
        if changes := {name: each for name, each in moved if not hyperparameters.is_state(name)}:
            self.changes.append((steps_done, changes))
        self.first, self.latest = self.first or now, now

    def writers_of_weights(self) -> list[tuple[str, str]]:
        """Return the user's callbacks that were seen to change the network, each with the event."""
        return [key for key, flag in self._has_written.items() if flag]

    def observing(self, callback: Callback, event: str, method: Callable[..., Any]) -> Any:
        """Return a callback's method so that, now and then, the weights are compared around it."""
        if not is_users(callback):
            return method

        @functools.wraps(method)
        def observed(context: RunContext) -> None:
            params = context.original_args()
            step = params.cur_step_num
            if event.startswith("step") and step > _EARLY_STEPS and step % _STEPS_BETWEEN_LOOKS:
                method(context)
                return
            with_modes = event == "step_begin"  # As when BatchNorm is kept frozen.
            before = _marks(params.network, with_modes)
            method(context)
            after, key = _marks(params.network, with_modes), (type(callback).__name__, event)
            if before.shape == after.shape:  # The flag stays on the device, so no step waits.
                has_written = ((before - after).abs() > 0).any()
                self._has_written[key] = has_written | self._has_written.get(key, False)

        return observed


def _marks(network: Cell, with_modes: bool) -> torch.Tensor:
    """Return each weight's norm; `with_modes`, plus the count of layers in training mode."""
    weights = torch.nn.Module.parameters(network)
    floats = [each.detach() for each in weights if each.is_floating_point()]
    norms = torch.stack(foreach_norm(floats)) if floats else torch.empty(0)
    if not with_modes:
        return norms
    modes = sum(each.training for each in torch.nn.Module.modules(network))
    return torch.cat([norms, norms.new_full((1,), modes)])
