"""Layers that MindSpore has dropped."""

from typing import Any

from labkit.core.cell import Cell
from labkit.core.tensor import Tensor
from labkit.ops import linspace
from labkit.runtime import checks
from labkit.runtime.job import Group, job
from labkit.train.distributed.cells import SyncBatchNorm

__all__ = ["GlobalBatchNorm", "LinSpace"]


class GlobalBatchNorm(SyncBatchNorm):
    """`SyncBatchNorm` within each run of `device_num_each_group` consecutive ranks."""

    def __init__(self, *args: Any, device_num_each_group: int = 2, **kwargs: Any) -> None:
        if len(args) == 10:
            args, device_num_each_group = args[:9], args[9]
        super().__init__(*args, **kwargs)
        self.device_num_each_group = checks.integer(
            "GlobalBatchNorm", "device_num_each_group", device_num_each_group, 1
        )

    def _group(self) -> Group:
        job.require_joined(self._label)
        first = job.rank - job.rank % self.device_num_each_group
        return job.group_of(job.world.ranks[first : first + self.device_num_each_group])


class LinSpace(Cell):
    """Give `num` evenly spaced float32 values from `start` to `stop`."""

    def __init__(self, start: float, stop: float, num: int) -> None:
        super().__init__()
        self.start = checks.number("LinSpace", "start", start)
        self.stop = checks.number("LinSpace", "stop", stop)
        self.num = checks.integer("LinSpace", "num", num, 1)

    def construct(self) -> Tensor:
        return linspace(self.start, self.stop, self.num)
