"""What a model was before its first step, so that others can be trained from there."""

import copy
from collections.abc import Collection, Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.optim.optimizer import Optimizer
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater
from labkit.train.callbacks.base import Callback, is_users
from labkit.train.state import changing_parameters
from labkit.train.step.train_step import parts_of

MOST_BYTES = 1 << 30
_SMALL = 1 << 20  # Frozen weights of up to so many values are copied too, in case they thaw.


class Start:
    """It copies the weights that can train to the host. Of frozen matrices it keeps a sum."""

    def __init__(self, step: Cell, callbacks: Sequence[Callback] = ()) -> None:
        self.why_unknown, self.runs = "", 0
        self._values: dict[str, torch.Tensor] = {}
        self._sums: dict[str, float] = {}
        self._optimizers = [copy.deepcopy(each.state_dict()) for each in _of_torch(step)]
        # Each with its attributes as they were.
        self.callbacks = [
            (
                each,
                {
                    n: copy.copy(v) if type(v) in (list, dict, set) else v
                    for n, v in vars(each).items()
                },
            )
            for each in filter(is_users, callbacks)
        ]
        if any(map(torch.nn.parameter.is_lazy, torch.nn.Module.parameters(step))):
            self.why_unknown = "its lazy layers had no weights before it trained"
            return
        optimizers = parts_of(step, Updater)
        trained = {id(weight._leaf): weight._leaf for o in optimizers for weight in o.parameters}
        if sum(each.nbytes for each in trained.values() if each.requires_grad) > MOST_BYTES:
            self.why_unknown = f"its first weights, over {MOST_BYTES >> 30} GiB, were not kept"
            return
        weights = {id(each) for each in torch.nn.Module.parameters(step)}
        state = {id(each) for o in optimizers for each in torch.nn.Module.parameters(o)}
        for name, each in changing_parameters(step).items():
            values, key = each._stored.detach(), id(each._leaf)
            is_frozen = (
                key in weights and not each.requires_grad and key not in state - trained.keys()
            )
            if is_frozen and values.dim() > 1 and values.numel() > _SMALL:
                self._sums[name] = _sum_of(values)
            else:
                is_constant = values.numel() and bool((values == values.flatten()[0]).all())
                self._values[name] = (values.flatten()[0] if is_constant else values).to(
                    "cpu", copy=True
                )

    def __getstate__(self) -> dict[str, Any]:
        """Callbacks may hold anything, so a copy of a model does not take them along."""
        return vars(self) | {"callbacks": []}

    def keep_callbacks(self, names: Collection[str]) -> None:
        self.callbacks = [each for each in self.callbacks if type(each[0]).__name__ in names]

    def why_not_for(self, step: Cell) -> str:
        """Say why this step, after its training, cannot be put back to the start."""
        if self.why_unknown:
            return self.why_unknown
        named = changing_parameters(step)
        groups = [len(each.param_groups) for each in _of_torch(step)]
        if (
            named.keys() != self._values.keys() | self._sums.keys()
            or any(
                v.dim() and v.shape != named[name]._stored.shape for name, v in self._values.items()
            )
            or groups != [len(each["param_groups"]) for each in self._optimizers]
        ):
            return "its layers or its optimizer's groups changed after it began to train"
        if any(_sum_of(named[name]._stored) != each for name, each in self._sums.items()):
            return "weights that were frozen at first have changed, and their first values are gone"
        return ""

    def put_into(self, step: Cell) -> None:
        for name, parameter in changing_parameters(step).items():
            if name in self._values:
                parameter._stored.detach().copy_(self._values[name])
        for optimizer in parts_of(step, Optimizer):
            optimizer._steps_counted = int(optimizer.global_step)
        for each, state in zip(_of_torch(step), self._optimizers, strict=True):
            each.load_state_dict(copy.deepcopy(state))


def _of_torch(step: Cell) -> list[torch.optim.Optimizer]:
    return [each.optimizer for each in parts_of(step, TorchUpdater)]


def _sum_of(values: torch.Tensor) -> float:
    return values.detach().flatten()[:_SMALL].cpu().double().sum().item()
