"""Noticing weights that have become trainable since their optimizer was built."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater
from labkit.runtime import checks
from labkit.runtime.pitfalls import refuse

# By optimizer, since a new Model may be given the old one: the frozen weights that it left out.
_frozen_for: weakref.WeakKeyDictionary[Any, dict[int, torch.Tensor]] = weakref.WeakKeyDictionary()


class LeftOut:
    """An optimizer may lack weights on purpose, but only those that could train at the time."""

    def __init__(self, network: Cell, optimizers: Sequence[Updater]) -> None:
        self._network, self._optimizers = network, optimizers
        weights = [each._leaf for each in network.get_parameters()]
        once_frozen: dict[int, torch.Tensor] = {}
        for each in optimizers:
            frozen = _frozen_for.setdefault(
                each.optimizer if isinstance(each, TorchUpdater) else each, {}
            )
            frozen |= {id(weight): weight for weight in weights if not weight.requires_grad}
            once_frozen |= frozen
        self._on_purpose = [weight for weight in weights if id(weight) not in once_frozen]

    def check(self) -> None:
        known = {id(weight._leaf) for each in self._optimizers for weight in each.parameters}
        known |= set(map(id, self._on_purpose))
        new = [
            path
            for path, each in self._network.parameters_and_names()
            if each._leaf.requires_grad and id(each._leaf) not in known
        ]
        if new and self._optimizers:
            refuse(
                f"Model: {checks.describe(new)} would never train. They were added, replaced or "
                "unfrozen after the optimizer was built, so it lacks them. Build the optimizer and "
                "the Model again."
            )
