"""The live plot, the inspector and a kept run for Lightning's `Trainer`."""

import importlib
import math
from importlib.util import find_spec
from typing import Any

import torch

from labkit.integrations.base_callback import BaseCallback, Training
from labkit.integrations.observer import has_compiled_parts

# Lightning has two packages, and each takes only callbacks of its own class.
_PACKAGES = {"lightning": "lightning.pytorch", "pytorch_lightning": "pytorch_lightning"}
_INSTALLED = [path for name, path in _PACKAGES.items() if find_spec(name)] or ["lightning"]
_CALLBACKS = [importlib.import_module(path).Callback for path in _INSTALLED]


class LabkitCallback(BaseCallback, *_CALLBACKS):  # type: ignore[misc]
    """Shows and keeps a Lightning `Trainer`'s run: pass `callbacks=[LabkitCallback()]`.

    The arguments are those of `labkit.watch`. Afterwards `run` is the `Run` of the latest call of
    `fit`, with a row for each optimizer step, and `gradients` is the inspector.
    """

    _loaded: dict[str, Any] | None = None

    def state_dict(self) -> dict[str, Any]:
        return self._history() or {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._loaded = state_dict

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        # A second call of `fit` goes on from the first, unless it then loads a checkpoint.
        self._loaded = self._history() if trainer.global_step else None

    def on_train_start(self, trainer: Any, module: Any) -> None:
        steps, epochs = trainer.estimated_stepping_batches, trainer.max_epochs
        training = Training(
            network=module,
            optimizers=trainer.optimizers,
            settings=_settings_of(trainer, module),
            steps=int(steps) if 0 < steps < math.inf else None,
            epochs=epochs if epochs > 0 else None,
            steps_done=trainer.global_step // len(trainer.optimizers),  # It counts each one's.
            history=self._loaded,
            scaler=getattr(trainer, "scaler", None),
            # Lightning takes a compiled module apart, and replaces its methods.
            is_compiled=has_compiled_parts(module) or "forward" in vars(module),
        )
        self._begin(training)
        self._updates, self._losses = trainer.global_step, list[torch.Tensor]()
        self._logged = dict(trainer.callback_metrics)

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        self._add_logged(trainer)  # A module's hook for an epoch's end comes after a callback's.

    def on_train_batch_start(self, trainer: Any, module: Any, *batch: Any) -> None:
        self._begin_step(trainer.current_epoch + 1)
        self._has_gradients = False  # A pass that only updates BatchNorm, as SWA's, gets none.

    def on_before_backward(self, trainer: Any, module: Any, loss: torch.Tensor) -> None:
        self._has_gradients = True
        if not module.automatic_optimization and len(trainer.optimizers) == 1:
            self._losses.append(loss.detach().float().mean() / (self._scale if self._scaler else 1))

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, *batch: Any) -> None:
        loss = (outputs or {}).get("loss")
        if loss is not None and module.automatic_optimization and self._has_gradients:
            self._losses.append(loss.detach().float().mean() * trainer.accumulate_grad_batches)
        if trainer.global_step == self._updates:
            return
        losses, self._losses, self._updates = self._losses, [], trainer.global_step
        if len(trainer.optimizers) > 1:  # No one loss is theirs.
            self._add_step(None)
            self._add_figures({"loss": loss})
        elif losses:  # Otherwise `training_step` has passed over its batches.
            self._add_step(torch.stack(losses).mean())
        self._add_logged(trainer)
        self._obey(trainer)

    def on_validation_start(self, trainer: Any, module: Any) -> None:
        self._logged = dict(trainer.callback_metrics)  # Those of half a step are no validation's.

    def on_validation_batch_end(self, trainer: Any, module: Any, *batch: Any, **more: Any) -> None:
        if self._observer is not None and trainer.world_size == 1:  # Others may have fewer batches.
            self._observer.writer.set_status("validating")
            self._obey(trainer)

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        if self._observer is not None:
            self._add_logged(trainer, of_validation=True)

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if self._observer is not None and not self._losses:  # An epoch's figures have just come.
            self._add_logged(trainer)
            checkpoint.get("callbacks", {})[self.state_key] = self.state_dict()

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self._add_logged(trainer)
        self._end()

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        self._end(exception)

    def _obey(self, trainer: Any) -> None:
        if self._poll() and not trainer.should_stop:
            trainer.should_stop, loop = True, trainer.fit_loop
            # Lightning would train on until these are reached.
            for holder, name in ((loop, "min_epochs"), (loop.epoch_loop, "min_steps")):
                self._cleanup.callback(setattr, holder, name, getattr(holder, name))
                setattr(holder, name, 0)

    def _add_logged(self, trainer: Any, of_validation: bool = False) -> None:
        """Lightning holds each name's latest value, which is a new one if it has new memory."""
        before, now = self._logged, dict(trainer.callback_metrics)
        new = {
            name: each
            for name, each in now.items()
            if isinstance(each, torch.Tensor)
            and f"{name}_epoch" not in now
            and f"{name}_step" not in now  # The plain name repeats one of those two.
            and not (name in before and each.data_ptr() == before[name].data_ptr())
        }
        self._logged = now
        self._add_figures(new, of_validation)


def _settings_of(trainer: Any, module: Any) -> dict[str, Any]:
    schedulers = [type(each.scheduler).__name__ for each in trainer.lr_scheduler_configs]
    settings = {
        "batch_size": getattr(trainer.train_dataloader, "batch_size", None),
        "accumulate_grad_batches": trainer.accumulate_grad_batches,
        f"clip_grad_{trainer.gradient_clip_algorithm or 'norm'}": trainer.gradient_clip_val,
        "precision": trainer.precision,
        "scheduler": ", ".join(schedulers) or None,
        "max_epochs": trainer.max_epochs,
        "max_steps": trainer.max_steps,
    }
    given = {name: each for name, each in settings.items() if each not in (None, -1)}
    return given | dict(getattr(trainer.datamodule, "hparams", {})) | dict(module.hparams)
