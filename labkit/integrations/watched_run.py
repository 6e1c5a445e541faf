"""The Run of a watched loop, which the loop logs its own steps to."""

import contextlib
import copy
import dataclasses
import warnings
from collections.abc import Collection
from typing import Any, Self

import torch

from labkit.analysis.recorder import GradientRecorder
from labkit.core.cell import Cell
from labkit.core.tensor import Tensor, to_torch
from labkit.integrations.observer import Observer, Stopped, description_of
from labkit.integrations.options import Options
from labkit.optim.updater import Updater
from labkit.runs import displays
from labkit.runs.run import Run, named_values
from labkit.runs.values import Scalar, scalar_in
from labkit.runtime import checks
from labkit.train.callbacks.attachments import followed_by
from labkit.train.step.outputs import loss_of


@dataclasses.dataclass
class Watch:
    """The arguments of `watch`, and the state of its `with` block."""

    network: Cell
    optimizers: list[Updater]
    steps: int | None
    options: Options
    observer: Observer | None = None
    cleanup: contextlib.ExitStack = dataclasses.field(default_factory=contextlib.ExitStack)
    has_loss: bool | None = None  # None before the first step.
    names_in_step: set[str] = dataclasses.field(default_factory=set)


class WatchedRun(Run):
    """The `Run` that `with watch(...) as run` gives. Its loop calls `log` for each step.

    `watch` makes it. When it is entered again it becomes its own child, and the history goes on.
    """

    def __init__(self, watch: Watch) -> None:
        super().__init__(**watch.options.of_the_run)
        self._watch = watch

    @property
    def gradients(self) -> GradientRecorder:
        """The recorder, with its `findings` and `frame`. In a notebook it displays as the view."""
        if self._watch.options.recorder is None:
            raise RuntimeError("This run was watched with gradients=False.")
        return self._watch.options.recorder

    def log(self, loss: Any = None, **figures: Any) -> None:
        """Record a step's loss, and any other figures, images or texts by name.

        A call without a loss adds to the latest step: `run.log(val_loss=..., acc=...)`. In a loop
        that never gives one, a call begins a new step when it repeats a figure of the latest.
        This is where the plot's Pause waits, and where its Stop leaves the `with` block.

        Args:
            loss: A number or a tensor. Give it once a step, before or after `optimizer.step()`.
            figures: As for `Run.log`. `epoch` sets the epoch from now on. The step, the rates and
                the time are recorded unasked.
        """
        values, observer = named_values(loss, figures), self._watch.observer
        if observer is None:
            if self.status == "new" or values.keys() & {"loss", "epoch"}:
                raise RuntimeError("Call run.log within `with labkit.watch(...) as run:`.")
            return super().log(values)
        if not values:
            raise ValueError("run.log: give a 'loss', or other figures by name.")
        loss, epoch = _as_loss(values.pop("loss", None)), values.pop("epoch", None)
        numbers, media = self._sorted(values)
        if epoch is not None:
            observer.begin_epoch(checks.integer("run.log", "epoch", epoch, 0))
        observer.expect_figures(numbers, begins := self._begins_a_step(loss is not None, numbers))
        if begins:
            observer.add_step(loss)
        self._add(numbers, media)
        return observer.poll()

    def _begins_a_step(self, has_loss: bool, names: Collection[str]) -> bool:
        watch = self._watch
        if watch.has_loss or (watch.has_loss is None and has_loss):
            watch.has_loss = True
            return has_loss
        if has_loss:
            raise ValueError(
                f"run.log: {checks.describe(sorted(watch.names_in_step))} came before the first "
                "'loss'. Other figures belong to the latest loss, so they cannot come before the "
                "first step. Log the loss first, or in the same call."
            )
        is_new = bool(names) and (
            watch.has_loss is None or not watch.names_in_step.isdisjoint(names)
        )
        if is_new:
            watch.has_loss, watch.names_in_step = False, set()
        watch.names_in_step.update(names)
        return is_new

    def __enter__(self) -> Self:
        watch = self._watch
        if watch.observer is not None:
            raise RuntimeError("This run is being watched already.")
        parent, self._keep = None if self.status == "new" else copy.copy(self), None
        facts = description_of(watch.network, watch.optimizers) | watch.options.of_the_run
        super().__init__(parent=parent, total_steps=watch.steps, **facts)
        with contextlib.ExitStack() as stack:
            stack.enter_context(followed_by(None))
            observer = Observer(watch.network, watch.optimizers, self)
            options = watch.options
            observer.attach(
                displays.with_default(options.views, options.progress), options.recorder
            )
            watch.observer, watch.cleanup = observer, stack.pop_all()
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        watch = self._watch
        observer, watch.observer = watch.observer, None
        assert observer is not None
        with watch.cleanup:
            observer.close(error)
        if kind is None and not len(self.table):
            warnings.warn("Nothing was logged: call run.log(loss=loss) in each step.", stacklevel=2)
        elif kind is None and watch.options.recorder and not self.gradients._store.samples:
            warnings.warn(
                "The watched optimizer took no step of the watched network.", stacklevel=2
            )
        return kind is Stopped

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a plain Run, without the network."""
        state = {name: each for name, each in self.__getstate__().items() if name != "_watch"}
        return object.__new__, (Run,), state


def _as_loss(value: Any) -> Scalar | None:
    if isinstance(value, Tensor | torch.Tensor):
        return loss_of(to_torch(value).detach().clone())  # It is read later, and may change.
    if value is not None and (value := scalar_in(given := value)) is None:
        raise TypeError(checks.complaint("run.log", "loss", "one number", given))
    return value
