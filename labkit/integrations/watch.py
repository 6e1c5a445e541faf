"""`watch`: the live plot, its controls and the inspector, around a training loop of one's own."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import torch
from torch.optim import optimizer as torch_optimizers

from labkit.analysis.recorder import GradientRecorder
from labkit.core.bridge import TorchCell
from labkit.core.cell import Cell
from labkit.core.tensor import Tensor, to_torch
from labkit.integrations.step_rates import StepRates
from labkit.optim.torch_adapter import TorchUpdater, as_updater
from labkit.optim.updater import Updater
from labkit.runs.history import StepLog
from labkit.runtime import checks
from labkit.train.callbacks.attachments import default_display, followed_by, in_notebook
from labkit.train.callbacks.base import Callback, CallbackParams, Listeners
from labkit.train.run import TrainingRun
from labkit.train.settings.summary import settings_of

if TYPE_CHECKING:
    import pandas as pd

_OWNER = "watch"
_RECORDED_UNASKED = ("step", "lr", "seconds")


class Stopped(BaseException):
    """Leaves the user's loop. It is no Exception, so that the loop's own handlers let it pass."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows, where no `with` block catches it."""
        return ["Training was stopped from the plot, and the rest of the cell has not run."]


class WatchedRun:
    """What `with watch(...) as run` gives: `log`, and afterwards `history` and `gradients`.

    `watch` makes it. Entering it again goes on with the same history.
    """

    def __init__(
        self,
        network: Cell,
        optimizers: list[Updater],
        recorder: GradientRecorder | None,
        steps: int | None,
        progress: bool,
        displays: Sequence[Callback] = (),
        log: StepLog | None = None,
    ) -> None:
        self._network, self._optimizers, self._recorder = network, optimizers, recorder
        self._steps, self._progress = steps, progress
        self._displays, self._log = list(displays), StepLog() if log is None else log
        self._run: TrainingRun | None = None

    @property
    def history(self) -> "pd.DataFrame":
        """As `Model.history`, with a row for each loss that was logged."""
        return self._log.frame()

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
        run = self._run
        if run is None:
            raise RuntimeError("Call run.log within `with labkit.watch(...) as run:`.")
        if taken := [name for name in _RECORDED_UNASKED if name in metrics]:
            raise ValueError(
                f"run.log records '{taken[0]}' by itself. Leave it out, or use another name."
            )
        figures = {name: _one_number(name, value) for name, value in metrics.items()}
        if loss is None and not (figures and len(self._log)):
            raise ValueError(
                "run.log: give a 'loss'. Other figures belong to the latest one, so they cannot "
                "come before the first step."
            )
        if epoch is not None:
            run.original_args().cur_epoch_num = checks.integer("run.log", "epoch", epoch, 0)
        if loss is not None:
            if isinstance(loss, Tensor | torch.Tensor):
                loss = to_torch(loss).detach().clone()  # It is read later, and may change.
            else:
                loss = torch.tensor(_one_number("loss", loss), dtype=torch.float64)
            epoch = run.original_args().cur_epoch_num
            run.record_step(1 if epoch is None else epoch, loss, self._rates.of_this_log())
        self._log.add_evaluation(figures)
        if loss is not None and self._recorder is not None:
            self._recorder._after_log()
        self._views.notify("step_end", run)
        if run.get_stop_requested():
            raise Stopped

    def __enter__(self) -> Self:
        if self._run is not None:
            raise RuntimeError("This run is being watched already.")
        with contextlib.ExitStack() as stack:
            stack.enter_context(followed_by(None))
            self._start()
            self._unfollowed = stack.pop_all()
        return self

    def _start(self) -> None:
        holder = Cell(auto_prefix=False)
        for number, optimizer in enumerate(self._optimizers):
            holder.insert_child_to_cell(str(number), optimizer)
        params = CallbackParams(network=self._network, epoch_num=None, cur_epoch_num=None)
        run = TrainingRun(params, self._log, holder, self._steps, None)
        self._log.settings = settings_of(self._network, None, self._optimizers)
        views = self._displays + (default_display(self._displays) if self._progress else [])
        callbacks: list[Callback] = [*views, *filter(None, [self._recorder])]
        with contextlib.ExitStack() as stack:
            stack.callback(run.set_multiplier, 1.0)
            self._rates = StepRates(self._network, self._optimizers[0])
            stack.callback(self._rates.close)
            for optimizer in self._optimizers:
                if isinstance(optimizer, TorchUpdater):
                    _steer(optimizer, stack)
            for callback in callbacks:
                stack.enter_context(callback)
            Listeners(callbacks, "train").notify("begin", run)
            if self._recorder is not None:
                self._recorder._follow_a_free_loop()
            self._views, self._run, self._cleanup = Listeners(views, "train"), run, stack.pop_all()

    def _finish(self, error: BaseException | None) -> None:
        self._run = None
        if error is None or isinstance(error, Stopped):
            self._cleanup.close()
        else:
            self._cleanup.__exit__(type(error), error, error.__traceback__)

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        with self._unfollowed:
            self._finish(error)
        if kind is None and not len(self._log):
            warnings.warn("Nothing was logged: call run.log(loss=loss) in each step.", stacklevel=2)
        elif kind is None and self._recorder is not None and not self._recorder._store.samples:
            warnings.warn(
                "The watched optimizer took no step of the watched network.", stacklevel=2
            )
        return kind is Stopped

    def __repr__(self) -> str:
        return f"WatchedRun({len(self._log):,} steps)"


def watch(
    network: torch.nn.Module,
    optimizer: Any,
    *,
    steps: int | None = None,
    gradients: bool = True,
    every: int | None = None,
    layers: Any = None,
    progress: bool = True,
) -> WatchedRun:
    """Watch a training loop of your own. Within the `with` block, call `run.log` once a step.

    `run.log(loss=loss)` records a step, and `run.log(val_loss=..., acc=...)` adds figures to the
    latest one. Afterwards `run.history` is a DataFrame, and `run.gradients` a `GradientRecorder`.

    Args:
        network: A torch module or a Cell.
        optimizer: One of torch's or labkit's, or a list of them.
        steps: How many steps to expect, for the progress bar and the time left.
        gradients: Whether to inspect the network.
        every, layers: As for `analysis.GradientRecorder`.
        progress: Show the live views in a notebook, and a bar on a terminal.

    >>> module = torch.nn.Linear(2, 1)
    >>> optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    >>> with watch(module, optimizer) as run:
    ...     for _ in range(3):
    ...         loss = module(torch.ones(2)).square().mean()
    ...         optimizer.zero_grad()
    ...         loss.backward()
    ...         optimizer.step()
    ...         run.log(loss=loss)
    >>> len(run.history), run.gradients.findings
    (3, [])
    """
    checks.instance(_OWNER, "network", network, torch.nn.Module, "a torch module or a Cell")
    if any(map(torch.nn.parameter.is_lazy, torch.nn.Module.parameters(network))):
        raise ValueError(f"{_OWNER}: the network has lazy layers. Call it once first.")
    listed = optimizer if isinstance(optimizer, list | tuple) and optimizer else [optimizer]
    optimizers = [as_updater(each, _OWNER) for each in listed]
    if steps is not None:
        checks.integer(_OWNER, "steps", steps, 1)
    kind = GradientRecorder
    # An audit hides the displays of the references that it trains.
    if checks.boolean(_OWNER, "progress", progress) and in_notebook() and default_display([]):
        with contextlib.suppress(ImportError):
            from labkit.widgets import GradientInspector

            kind = GradientInspector
    if not checks.boolean(_OWNER, "gradients", gradients) and (every, layers) != (None, None):
        raise ValueError(f"{_OWNER}: 'every' and 'layers' need gradients=True.")
    # Not `as_cell`, which would move the module: its device is the loop's business.
    cell = network if isinstance(network, Cell) else TorchCell(network)
    return WatchedRun(cell, optimizers, kind(every, layers) if gradients else None, steps, progress)


def _steer(updater: TorchUpdater, stack: contextlib.ExitStack) -> None:
    """Apply the plot's multiplier to the user's own calls of `step`, and note their rate."""

    def around(action: Any) -> Any:
        return lambda optimizer, *_: action() if optimizer is updater.optimizer else None

    stack.callback(updater._restore_rates)
    stack.enter_context(
        torch_optimizers.register_optimizer_step_pre_hook(around(updater._scale_rates))
    )
    stack.enter_context(
        torch_optimizers.register_optimizer_step_post_hook(around(updater._restore_rates))
    )


def _one_number(name: str, value: Any) -> float:
    if not isinstance(value, str | bytes):
        with contextlib.suppress(TypeError, ValueError, RuntimeError):
            return float(value.item() if hasattr(value, "item") else value)
    raise TypeError(checks.complaint("run.log", name, "one number", value))
