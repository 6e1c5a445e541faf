"""The live plot, the inspector and a kept run for Hugging Face's `Trainer`."""

import dataclasses
import enum
import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import Trainer, TrainerCallback

from labkit.integrations.base_callback import BaseCallback, Training
from labkit.integrations.observer import has_compiled_parts
from labkit.runtime.endings import at_end_of_cell

_FILE = "labkit_history.pt"
# The run has these already, or they tell of speed.
_NO_FIGURE = re.compile(
    r"(train_)?loss|learning_rate|epoch|total_flos|num_input_tokens_seen"
    r"|.*_(runtime|per_second|time|num_input_tokens_seen)"
)
# By the names that a Model's runs have for them.
_RENAMED = {"max_grad_norm": "clip_grad_norm", "train_batch_size": "batch_size"}
_RENAMED["gradient_accumulation_steps"] = "accumulate_grad_batches"
_ALWAYS_KEPT = "lr_scheduler_type", "seed", *_RENAMED
_NO_SETTING = re.compile(r".*(_token|_dir)|(hub|logging|log|save|report|disable|per_device)_.*")


class LabkitCallback(BaseCallback, TrainerCallback):
    """Shows and keeps a `Trainer`'s run: pass `callbacks=[LabkitCallback()]`.

    The arguments are those of `labkit.watch`. Afterwards `run` is the `Run` of the latest call of
    `train`, with a row for each optimizer step, and `gradients` is the inspector.
    """

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        trainer, folder = _caller()
        file = Path(folder or "") / _FILE
        optimizer = parts["optimizer"]
        training = Training(
            network=parts["model"],
            optimizers=[getattr(optimizer, "optimizer", optimizer)],  # Within Accelerate's wrapper.
            settings=_settings_of(trainer),
            steps=state.max_steps,
            epochs=state.num_train_epochs if args.max_steps < 0 else None,
            steps_done=state.global_step,
            history=torch.load(file, weights_only=True) if folder and file.exists() else None,
            scaler=trainer.accelerator.scaler,
            is_compiled=has_compiled_parts(trainer.model_wrapped),
        )
        self._begin(training)
        self._losses: list[torch.Tensor] = []
        # A Trainer tells its callbacks neither of each loss nor of an error.
        for name in ("training_step", "get_batch_samples", "evaluate"):
            self._wrap(trainer, name)
        self._cleanup.enter_context(at_end_of_cell(lambda error: self._end(error or Exception())))

    def on_step_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._begin_step(int(state.epoch or 0) + 1)

    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        losses, self._losses = self._losses, []
        self._add_step(functools.reduce(torch.add, losses) if losses else None)
        control.should_training_stop |= self._poll()

    def on_prediction_step(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self._observer is not None and args.world_size == 1:  # Others may have fewer batches.
            self._observer.writer.set_status("validating")
            control.should_training_stop |= self._poll()

    def on_log(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self._observer is not None:
            logs = parts["logs"]
            kept = (name for name in logs if not _NO_FIGURE.fullmatch(name))
            figures = {re.sub("^eval_", "val_", name): logs[name] for name in kept}
            self._add_figures(figures, any(name.startswith("eval_") for name in logs))

    def on_save(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        if args.should_save and folder.is_dir():
            torch.save(self._history(), unfinished := folder / f"{_FILE}.part")
            unfinished.replace(folder / _FILE)

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._end()

    def _wrap(self, trainer: Trainer, name: str) -> None:
        method: Callable[..., Any] = getattr(trainer, name)

        @functools.wraps(method)
        def watched(*args: Any, **kwargs: Any) -> Any:
            try:
                result = method(*args, **kwargs)
            except BaseException as error:
                self._end(error)
                raise
            if name == "training_step":
                self._losses.append(result.detach().float())
            return result

        undo = (
            (setattr, trainer, name, method) if name in vars(trainer) else (delattr, trainer, name)
        )
        self._cleanup.callback(*undo)
        setattr(trainer, name, watched)


def _caller() -> tuple[Trainer, str | None]:
    """Return the Trainer that is calling, and the checkpoint that it resumes: it passes neither."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(trainer := frame.f_locals.get("self"), Trainer):
            return trainer, frame.f_locals.get("resume_from_checkpoint")
        frame = frame.f_back
    raise RuntimeError("LabkitCallback works only among the callbacks of a Trainer.")


def _settings_of(trainer: Any) -> dict[str, Any]:
    """Return the usual arguments, and the others where they differ from their defaults."""
    args, model = trainer.args, trainer.model
    changed = (each.name for each in dataclasses.fields(args) if _is_changed(args, each))
    names = [*_ALWAYS_KEPT, *(name for name in changed if not _NO_SETTING.fullmatch(name))]
    values = {_RENAMED.get(name, name): getattr(args, name) for name in names}
    settings = {
        n: each.value if isinstance(each, enum.Enum) else each for n, each in values.items()
    }
    # An optimizer that was passed in has settings of its own, whatever the arguments say.
    groups = trainer.optimizer.param_groups
    settings["learning_rate"] = groups[0].get("initial_lr", groups[0]["lr"])
    settings["weight_decay"] = max(each.get("weight_decay", 0.0) for each in groups)
    if pretrained := getattr(model, "name_or_path", ""):
        settings["pretrained"] = pretrained
    return settings


def _is_changed(args: Any, field: dataclasses.Field[Any]) -> bool:
    value = getattr(args, field.name, None)
    default = False if field.default is None else field.default
    return isinstance(value, str | int | float) and value != default
