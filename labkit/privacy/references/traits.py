"""Telling whether a reference is set up as the target was."""

import torch

from labkit.core.bridge import TorchCell
from labkit.core.cell import Cell
from labkit.train.model import Model
from labkit.train.settings.hyperparameters import (
    SCHEDULERS,
    Hyperparameters,
    Values,
    changed,
    is_schedule,
)

_SUMMED_UP = ("optimizer", "precision", "grad_clip", "accumulate_grad_batches", "clip_grad_norm")
_SET_BY_A_CYCLE = ("].lr", "].momentum", "].betas")


def traits_of(model: Model | torch.nn.Module) -> Values:
    """Return what a model was before it trained, but for its weights' values and its schedules."""
    if isinstance(model, Model):
        step, first = model.train_network, model._course.first
    else:
        step, first = model if isinstance(model, Cell) else TorchCell(model), {}
    parts = Hyperparameters(step)
    values = parts.traits() | (first or parts.read())
    # A torch scheduler has changed the rate as soon as it is made; a cycle, its start too.
    has_cycle = any(name.endswith(("].max_lr", "].max_momentum")) for name in values)
    traits = {
        name: values.get(name.replace("].lr", "].initial_lr"), each)
        for name, each in values.items()
        if not (name == SCHEDULERS or is_schedule(name) or parts.is_state(name))
        and not (has_cycle and name.endswith(_SET_BY_A_CYCLE))
    }
    if isinstance(model, Model):
        summary = model._course.settings or model._settings()
        traits |= {name: summary.get(name) for name in _SUMMED_UP}
        traits |= {name: each for name, each in summary.items() if name.startswith("dp_")}
    return traits


def differences(target: Values, reference: Values) -> list[str]:
    """An attribute that only one has was added afterwards, and does not count. A layer does."""
    parts = (n for n in target | reference if n.endswith(".class") or n.startswith("dp_"))
    lone = [name for name in parts if (name in target) != (name in reference)]
    return [*lone, *changed(target, reference)]
