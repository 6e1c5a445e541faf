"""Which parameters share a call of the update rule, and which decay."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.layers.containers import CellList
from labkit.optim.rates import Rate, RateTable, as_decay, as_rate


@dataclasses.dataclass(frozen=True)
class Bucket:
    """Parameters that share a rate, a decay and a dtype, by their positions in the optimizer."""

    rate: Rate
    weight_decay: float | Cell
    is_decayed: bool
    positions: list[int]


class UpdatePlan:
    """Worked out from an optimizer's attributes, which hold one value or one for each parameter."""

    def __init__(
        self,
        owner: str,
        parameters: Sequence[Parameter],
        learning_rate: Any,
        weight_decay: Any,
        decay_flags: Sequence[bool],
        loss_scale: float,
    ) -> None:
        self.settings = learning_rate, weight_decay, decay_flags, loss_scale

        def for_each(setting: Any) -> tuple[Any, ...]:
            is_each = isinstance(setting, tuple | CellList)
            return tuple(setting) if is_each else (setting,) * len(parameters)

        self.rates: list[Rate] = [
            rate if isinstance(rate, Parameter) else as_rate(owner, "learning_rate", rate, "rate")
            for rate in for_each(learning_rate)
        ]
        self.tables = {rate for rate in self.rates if isinstance(rate, RateTable)}
        given = [float(d) if isinstance(d, Tensor) else d for d in for_each(weight_decay)]
        checked = [as_decay(owner, decay) for decay in given]
        # A schedule's values are still multiplied by the loss scale.
        self.decays = [d if isinstance(d, Cell) else d / loss_scale for d in checked]
        together = defaultdict(list)
        self.decayed: dict[float | Cell, list[int]] = {}
        members = zip(parameters, self.rates, self.decays, decay_flags, strict=True)
        for position, (parameter, rate, decay, flag) in enumerate(members):
            if parameter._leaf.is_floating_point():
                is_decayed = decay != 0 and bool(flag)
                together[decay, is_decayed, id(rate), parameter.dtype].append(position)
                if is_decayed:
                    self.decayed.setdefault(decay, []).append(position)
        self.buckets = [
            Bucket(self.rates[at[0]], decay, is_decayed, at)
            for (decay, is_decayed, *_), at in together.items()
        ]
