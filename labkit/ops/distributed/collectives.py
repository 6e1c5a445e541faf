"""Operators that combine a tensor over the processes of a group.

All of them must call the operator, with tensors of one shape and type.
"""

import torch

from labkit.core.scope import scope
from labkit.kernels import collectives
from labkit.ops.base import Operator
from labkit.ops.inputs import Tensors
from labkit.runtime import checks
from labkit.runtime.job import WORLD_GROUPS, Group, job

_WORLD = WORLD_GROUPS[0]


class ReduceOp:
    """The ways to combine."""

    SUM = "sum"
    MAX = "max"
    MIN = "min"
    PROD = "prod"


class _Collective(Operator):
    @property
    def rank(self) -> int:
        """This process's number within the group."""
        return job.group(self.name, self.attrs["group"]).rank

    @property
    def rank_size(self) -> int:
        """How many processes the group has."""
        return job.group(self.name, self.attrs["group"]).size


class AllReduce(_Collective):
    """Give each process the combination of all their tensors."""

    op: str = ReduceOp.SUM
    group: str = _WORLD

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.one_of(self.name, "op", self.op, ("sum", "max", "min", "prod"))

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        group = job.group(self.name, self.group)
        return x.clone() if _is_alone(group) else collectives.all_reduce(x, group, self.op)


class ReduceScatter(AllReduce):
    """Combine the processes' tensors, and give each its share of the rows."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        if (group := job.group(self.name, self.group)).size == 1:
            return x.clone()
        if not x.dim() or len(x) % group.size:
            expected = f"of a length that the {group.size} ranks can share equally"
            raise ValueError(checks.complaint(self.name, "x", expected, x))
        shares = x.unflatten(0, (group.size, len(x) // group.size))
        if _is_alone(group):
            return shares[group.rank].clone()
        return collectives.reduce_scatter(shares, group, self.op)


class AllGather(_Collective):
    """Give each process all their tensors, joined along axis 0."""

    group: str = _WORLD

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        if (group := job.group(self.name, self.group)).size == 1:
            return x.clone()
        stacked = (
            torch.stack([x] * group.size) if _is_alone(group) else collectives.all_gather(x, group)
        )
        return stacked.flatten(0, 1) if x.dim() else stacked


class Broadcast(Operator):
    """Give each process the tuple of tensors that one of them has.

    `root_rank` counts in the whole job. As in MindSpore, each process keeps its own gradient.
    """

    root_rank: int
    group: str = _WORLD

    def compute(self, tensors: Tensors) -> list[torch.Tensor]:
        group = job.group(self.name, self.group)
        root = group.ranks.index(checks.one_of(self.name, "root_rank", self.root_rank, group.ranks))
        if _is_alone(group):
            return [each.clone() for each in tensors]
        return [collectives.broadcast(each, group, root) for each in tensors]


def _is_alone(group: Group) -> bool:
    """A rehearsal needs only the shapes, and may be held by one rank."""
    return group.size == 1 or scope.is_rehearsal
