"""What is being trained and how, in plain values: for a model's printed form, and its history."""

from collections.abc import Sequence
from typing import Any

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.optim.lars import LARS
from labkit.optim.optimizer import Optimizer
from labkit.optim.rates import as_written
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater
from labkit.runs.run import Run
from labkit.runtime.dtypes import as_dtype
from labkit.train.step.loss_cells import class_weights_of
from labkit.train.step.train_step import parts_of
from labkit.train.step.transforms import ClipGradNorm, GradientTransform


class Explanation(str):
    """Text that a notebook shows without quotes."""

    __repr__ = str.__str__


def of_a_step(network: Cell, loss_fn: Any, step: Cell, amp_level: str) -> dict[str, Any]:
    level = None if step is network else vars(step).get("_level")  # Only what Model has set up.
    added = parts_of(step, GradientTransform)
    clip = next((each for each in added if isinstance(each, ClipGradNorm)), None)
    weights = class_weights_of(step)
    more = {
        "precision": level and f"{amp_level}, {as_dtype(level.precision.products)}",
        "accumulate_grad_batches": vars(step).get("accumulate_grad_batches"),
        "clip_grad_norm": None if clip is None else clip.max_norm,
        "class_weight": weights and weights.described,
        "gradient_transforms": ", ".join(_kind(each) for each in added if each is not clip),
    }
    if (private := vars(step).get("_private")) is not None:
        more |= private.privacy._settings()
    settings = settings_of(network, loss_fn, parts_of(step, Updater))
    return settings | {name: value for name, value in more.items() if value}


def settings_of(network: Cell, loss_fn: Any, optimizers: Sequence[Updater]) -> dict[str, Any]:
    settings = {
        "network": _kind(network),
        "parameters": sum(int(parameter.size) for parameter in Cell.trainable_params(network)),
        "loss_fn": None if loss_fn is None else _kind(loss_fn),
        **(_of_optimizer(optimizers[0]) if optimizers else {}),
    }
    return {name: value for name, value in settings.items() if value is not None}


def description(settings: dict[str, Any], metrics: list[str], run: Run) -> str:
    rate, log = settings.get("learning_rate"), run.table
    facts = {
        "network": f"{settings['network']}, {settings['parameters']:,} trainable parameters",
        "loss": settings.get("loss_fn"),
        "optimizer": "optimizer" in settings and f"{settings['optimizer']}, learning rate {rate}",
        "precision": settings.get("precision"),
        "batches a step": settings.get("accumulate_grad_batches"),
        "gradient norm": "clip_grad_norm" in settings and f"at most {settings['clip_grad_norm']:g}",
        "gradient transforms": settings.get("gradient_transforms"),
        "privacy": ", ".join(f"{n[3:]} {settings[n]:g}" for n in settings if n.startswith("dp_")),
        "metrics": ", ".join(metrics),
        "trained": f"{len(log):,} steps, to epoch {log.last('epoch')}" if log else "not yet",
    }
    return "\n".join(["Model", *(f"  {name}: {fact}" for name, fact in facts.items() if fact)])


def _of_optimizer(optimizer: Updater) -> dict[str, Any]:
    if isinstance(optimizer, TorchUpdater):
        groups = optimizer.optimizer.param_groups
        return {
            "optimizer": f"torch.optim.{type(optimizer.optimizer).__name__}",
            "learning_rate": _one_of([_torch_rate(group) for group in groups]),
            "momentum": _one_of([group.get("momentum") for group in groups]),
            "weight_decay": _one_of([group.get("weight_decay") for group in groups]),
        }
    if isinstance(optimizer, LARS):
        inner = _of_optimizer(optimizer.opt)
        decays = optimizer.weight_decay
        decay = _one_of(decays if isinstance(decays, tuple) else [decays])
        return inner | {"optimizer": f"LARS({inner['optimizer']})", "weight_decay": decay}
    assert isinstance(optimizer, Optimizer)
    plan, momentum = optimizer._plan(), getattr(optimizer, "momentum", None)
    return {
        "optimizer": type(optimizer).__name__,
        "learning_rate": _one_of([_plain(rate) for rate in dict.fromkeys(plan.rates)]),
        "momentum": _plain(momentum) if isinstance(momentum, Parameter | float) else None,
        "weight_decay": _one_of([_plain(each) for each in plan.decays]),
    }


def _torch_rate(group: dict[str, Any]) -> float | str:
    return "scheduled" if "initial_lr" in group or group["lr"] is None else float(group["lr"])


def _plain(setting: Any) -> Any:
    if isinstance(setting, Cell):
        return "scheduled"
    return as_written(setting) if isinstance(setting, Parameter) else setting


def _one_of(values: Sequence[Any]) -> Any:
    return values[0] if len(set(values)) == 1 else "by group"


def _kind(part: Any) -> str:
    part = part._module_that_runs if isinstance(part, Cell) else part
    return getattr(part, "__name__", type(part).__name__)
