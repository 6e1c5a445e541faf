"""Callbacks with Paddle's methods, and those that `verbose` and `save_dir` stand for."""

from pathlib import Path
from typing import Any

from labkit.runtime.checks import as_list

Logs = dict[str, Any]


class Callback:
    """Base class of Paddle-style callbacks. Epochs and steps count from 0, and a step is a batch.

    `logs` has `loss` (a list), each metric so far, `step` and `batch_size`. `self.model` is the
    Model; setting its `stop_training` ends `fit` after the epoch in hand. `self.params` has
    `epochs`, `steps`, `batch_size`, `verbose` and `metrics`.
    """

    model: Any = None
    params: dict[str, Any]

    def set_params(self, params: dict[str, Any]) -> None:
        """Called by the Model before each `fit`, `evaluate` and `predict`."""
        self.params = params

    def set_model(self, model: Any) -> None:
        """Called by the Model just before `set_params`."""
        self.model = model

    def on_train_begin(self, logs: Logs) -> None:
        """Before the first epoch."""

    def on_train_end(self, logs: Logs) -> None:
        """After the last epoch, with the last batch's `logs`."""

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        """Before each epoch."""

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        """After each epoch, and before its evaluation."""

    def on_train_batch_begin(self, step: int, logs: Logs) -> None:
        """Before each training batch."""

    def on_train_batch_end(self, step: int, logs: Logs) -> None:
        """After each training batch."""

    def on_eval_begin(self, logs: Logs) -> None:
        """Before an evaluation. `logs` has `steps`, and the names in `metrics`."""

    def on_eval_end(self, logs: Logs) -> None:
        """After an evaluation, with its results."""

    def on_eval_batch_begin(self, step: int, logs: Logs) -> None:
        """Before each batch of an evaluation."""

    def on_eval_batch_end(self, step: int, logs: Logs) -> None:
        """After each batch of an evaluation."""

    def on_predict_begin(self, logs: Logs) -> None:
        """Before `predict`. `logs` has `steps`."""

    def on_predict_end(self, logs: Logs) -> None:
        """After `predict`."""

    def on_predict_batch_begin(self, step: int, logs: Logs) -> None:
        """Before each batch of `predict`."""

    def on_predict_batch_end(self, step: int, logs: Logs) -> None:
        """After each batch of `predict`."""


class Printer(Callback):
    """A line for each epoch and pass; with `every`, also one for every so many batches."""

    def __init__(self, every: int | None) -> None:
        self._every, self._heading, self._steps = every, "", None

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self._heading = f"Epoch {epoch + 1}/{self.params['epochs']}"
        self._steps = self.params["steps"]

    def on_eval_begin(self, logs: Logs) -> None:
        self._heading, self._steps = "Eval", logs["steps"]

    def on_predict_begin(self, logs: Logs) -> None:
        self._heading, self._steps = "Predict", logs["steps"]

    def on_train_batch_end(self, step: int, logs: Logs) -> None:
        if self._is_due(logs):
            self._print(logs)

    on_eval_batch_end = on_predict_batch_end = on_train_batch_end

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.on_eval_end(logs)

    def on_eval_end(self, logs: Logs) -> None:
        if "step" in logs and not self._is_due(logs):
            self._print(logs)

    on_predict_end = on_eval_end

    def _is_due(self, logs: Logs) -> bool:
        return self._every is not None and (logs["step"] + 1) % self._every == 0

    def _print(self, logs: Logs) -> None:
        place = f"step {logs['step'] + 1}" + ("" if self._steps is None else f"/{self._steps}")
        figures = [
            f"{name}: {' '.join(map(_shown, as_list(logs[name])))}"
            for name in self.params["metrics"]
            if name in logs
        ]
        print(" - ".join([self._heading, place, *figures]))


class Saver(Callback):
    """Saves `<folder>/<epoch>` after every so many epochs from the first, and `<folder>/final`."""

    def __init__(self, folder: Path, every: int) -> None:
        self._folder, self._every = folder, every

    def on_train_begin(self, logs: Logs) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)  # Fail before the training, if at all.

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if epoch % self._every == 0:
            self.model.save(self._folder / str(epoch))

    def on_train_end(self, logs: Logs) -> None:
        self.model.save(self._folder / "final")


def _shown(value: Any) -> str:
    try:
        return f"{value:.4f}"
    except (TypeError, ValueError):
        return str(value)
