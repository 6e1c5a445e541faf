"""Operators that combine a tensor over the processes of a group. A group has one process."""

import torch

from labkit.ops.base import Operator
from labkit.ops.inputs import Tensors
from labkit.runtime import checks, parallel

_WORLD = parallel.WORLD_GROUPS[0]


class ReduceOp:
    """The ways to combine."""

    SUM = "sum"
    MAX = "max"
    MIN = "min"
    PROD = "prod"


class _Collective(Operator):
    def __post_init__(self) -> None:
        super().__post_init__()
        parallel.require_one_process(self.name)

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return x.clone()


class AllReduce(_Collective):
    """Give each process the combination of all their tensors."""

    op: str = ReduceOp.SUM
    group: str = _WORLD

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.one_of(self.name, "op", self.op, ("sum", "max", "min", "prod"))


class ReduceScatter(AllReduce):
    """Combine the processes' tensors, and give each its share of the rows."""


class AllGather(_Collective):
    """Give each process all their tensors, joined along axis 0."""

    group: str = _WORLD


class Broadcast(_Collective):
    """Give each process the tuple of tensors that one of them has."""

    root_rank: int
    group: str = _WORLD

    def compute(self, tensors: Tensors) -> list[torch.Tensor]:  # type: ignore[override]
        checks.integer(self.name, "root_rank", self.root_rank, 0, 0)
        return [each.clone() for each in tensors]
