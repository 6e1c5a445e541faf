"""Noticing weights that have become trainable since their optimizer was built."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.modes import STATISTICS
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater
from labkit.runtime import checks
from labkit.runtime.pitfalls import refuse

# By optimizer and network, since a new Model may be given the old ones: what could train at first.
_at_first: weakref.WeakKeyDictionary[Any, weakref.WeakKeyDictionary[Any, list[torch.Tensor]]]
_at_first = weakref.WeakKeyDictionary()


class LeftOut:
    """An optimizer may lack weights on purpose, but only those that could train at the time."""

    def __init__(self, network: Cell, optimizers: Sequence[Updater]) -> None:
        self._network, self._optimizers = network, optimizers
        self._on_purpose = [each._leaf for each in network.get_parameters() if each.requires_grad]
        for each in optimizers:
            networks = _at_first.setdefault(
                each.optimizer if isinstance(each, TorchUpdater) else each,
                weakref.WeakKeyDictionary(),
            )
            self._on_purpose = networks.setdefault(network._module_that_runs, self._on_purpose)

    def check(self) -> None:
        known = {id(weight._leaf) for each in self._optimizers for weight in each.parameters}
        known |= set(map(id, self._on_purpose))
        new = [
            path
            for path, each in self._network.parameters_and_names()
            if each.requires_grad and id(each._leaf) not in known and not path.endswith(STATISTICS)
        ]
        if new and self._optimizers:
            refuse(
                f"Model: {checks.describe(new)} would never train. They were added, replaced or "
                "unfrozen after the optimizer was built, so it lacks them. Build the optimizer and "
                "the Model again."
            )
