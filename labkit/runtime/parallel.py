"""How a program declares that it is spread over devices. labkit computes in one process."""

import copy
import os
import warnings
from typing import Any

from labkit.runtime import checks

WORLD_GROUPS = ("hccl_world_group", "nccl_world_group", "mccl_world_group")
# Where torchrun, mpirun and MindSpore's launch scripts put the number of processes.
_SIZE_VARIABLES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "RANK_SIZE", "MS_WORKER_NUM")


class ParallelMode:
    """The values of `parallel_mode`."""

    STAND_ALONE = "stand_alone"
    DATA_PARALLEL = "data_parallel"
    HYBRID_PARALLEL = "hybrid_parallel"
    SEMI_AUTO_PARALLEL = "semi_auto_parallel"
    AUTO_PARALLEL = "auto_parallel"
    MODE_LIST = [STAND_ALONE, DATA_PARALLEL, HYBRID_PARALLEL, SEMI_AUTO_PARALLEL, AUTO_PARALLEL]  # noqa: RUF012


class Declarations:
    """Settings that are checked against the types of their defaults, and stored."""

    def __init__(self, owner: str, **defaults: Any) -> None:
        self._owner, self.defaults = owner, defaults
        self.given: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        return copy.deepcopy(self.given.get(self._known(key), self.defaults[key]))

    def set(self, **options: Any) -> None:
        self.given |= {key: self._checked(key, value) for key, value in options.items()}

    def reset(self) -> None:
        self.given = {}

    def _checked(self, key: str, value: Any) -> Any:
        default = self.defaults[self._known(key)]
        if default is None:
            return value
        by_type = {bool: checks.boolean, int: checks.integer, float: checks.number}
        if check := by_type.get(type(default)):
            return check(self._owner, key, value)  # type: ignore[operator]
        return checks.instance(self._owner, key, value, type(default))

    def _known(self, key: str) -> str:
        if key not in self.defaults:
            hint = checks.suggestion(key, self.defaults)
            raise ValueError(f"{self._owner}: there is no setting {key!r}.{hint}")
        return key


declared = Declarations(
    "set_auto_parallel_context",
    device_num=1,
    global_rank=0,
    parallel_mode=ParallelMode.STAND_ALONE,
    gradients_mean=False,
    gradient_fp32_sync=True,
    loss_repeated_mean=True,
    parameter_broadcast=False,
    pipeline_stages=1,
    search_mode="dynamic_programming",
    strategy_ckpt_load_file="",
    strategy_ckpt_save_file="",
    strategy_ckpt_config={},
    group_ckpt_save_file="",
    full_batch=False,
    dataset_strategy=None,
    enable_parallel_optimizer=False,
    parallel_optimizer_config={},
    grad_accumulation_step=1,
    all_reduce_fusion_config=[],
    comm_fusion={},
    communi_parallel_mode="all_group_parallel",
    optimizer_weight_shard_size=-1,
    optimizer_weight_shard_aggregated_save=False,
    sharding_propagation=False,
    enable_alltoall=False,
)
OLD_NAMES = {
    "mirror_mean": "gradients_mean",
    "cast_before_mirror": "gradient_fp32_sync",
    "auto_parallel_search_mode": "search_mode",
}
_SEARCH_MODES = ("dynamic_programming", "recursive_programming", "sharding_propagation")


def set_auto_parallel_context(**options: Any) -> None:
    """Declare how work would be shared among devices. All of it is done in this process.

    >>> set_auto_parallel_context(parallel_mode=ParallelMode.DATA_PARALLEL, gradients_mean=True)
    >>> get_auto_parallel_context("gradients_mean")
    True
    """
    owner = "set_auto_parallel_context"
    options = {OLD_NAMES.get(key, key): value for key, value in options.items()}
    checks.integer(owner, "device_num", options.get("device_num", 1), 1, 4096)
    checks.integer(owner, "global_rank", options.get("global_rank", 0), 0, 4095)
    checks.integer(owner, "pipeline_stages", options.get("pipeline_stages", 1), 1)
    for key, choices in {
        "parallel_mode": ParallelMode.MODE_LIST,
        "search_mode": _SEARCH_MODES,
    }.items():
        value = checks.instance(owner, key, options.get(key, choices[0]), str)
        checks.one_of(owner, key, value, choices)
    if options.get("grad_accumulation_step", 1) != 1:
        checks.unsupported(owner, grad_accumulation_step=options["grad_accumulation_step"])
    declared.set(**options)
    if (count := options.get("device_num", 1)) > 1:
        warnings.warn(
            f"device_num is {count}, but labkit computes in this one process. A dataset that is "
            "cut into shards gives it one shard, and nothing trains on the others.",
            stacklevel=2,
        )


def get_auto_parallel_context(attr_key: str) -> Any:
    """Return a setting as it was declared."""
    return declared.get(OLD_NAMES.get(attr_key, attr_key))


def reset_auto_parallel_context() -> None:
    """Return to one device, standing alone."""
    declared.reset()


def require_one_process(owner: str) -> None:
    """Processes that were started together would each train alone, and never know it."""
    for name in _SIZE_VARIABLES:
        if (size := os.environ.get(name, "")).isdigit() and int(size) > 1:
            raise NotImplementedError(
                f"{owner}: labkit trains in one process, but {name} is {size}. Start it alone."
            )
