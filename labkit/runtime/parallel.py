"""How a program declares that it is spread over devices."""

import copy
import warnings
from typing import Any

from labkit.runtime import checks
from labkit.runtime.job import job, started_size
from labkit.runtime.settings import UNCHANGED, given_options, is_served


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


class _ParallelDeclarations(Declarations):
    def get(self, key: str) -> Any:
        of_the_job = {"device_num": job.size, "global_rank": job.rank}
        return of_the_job[key] if job.size > 1 and key in of_the_job else super().get(key)


declared = _ParallelDeclarations(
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


def set_auto_parallel_context(
    *,
    parallel_mode: str = UNCHANGED,
    gradients_mean: bool = UNCHANGED,
    parameter_broadcast: bool = UNCHANGED,
    full_batch: bool = UNCHANGED,
    device_num: int = UNCHANGED,
    global_rank: int = UNCHANGED,
    **others: Any,
) -> None:
    """Say how the ranks share the work. Call it before building the training step or `Model`.

    Args:
        parallel_mode: With `"data_parallel"` each rank trains on its own rows, and gradients are
            summed. `"auto_parallel"` gives the gradients of the joined batch, and
            `"semi_auto_parallel"` also splits the operators that `shard` has given a strategy.
        gradients_mean: Average the gradients of data parallelism, in place of summing them.
        parameter_broadcast: Start all ranks from the weights of rank 0.
        full_batch: In the two automatic modes, every rank is given the whole batch.
        device_num, global_rank: Those of the job. One process may declare others, to check and
            list strategies, but it cannot train then.
        others: MindSpore's further settings.

    >>> set_auto_parallel_context(parallel_mode=ParallelMode.DATA_PARALLEL, gradients_mean=True)
    >>> get_auto_parallel_context("gradients_mean")
    True
    """
    options = {OLD_NAMES.get(key, key): value for key, value in given_options(locals()).items()}
    owner = "set_auto_parallel_context"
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
    count, started = options.get("device_num", 1), started_size()
    if started > 1 and options.get("device_num", started) != started:
        expected = f"{started}, the number of processes that were started"
        raise ValueError(checks.complaint(owner, "device_num", expected, count))
    if job.size > 1 and options.get("global_rank", job.rank) != job.rank:
        expected = f"{job.rank}, the rank of this process"
        raise ValueError(checks.complaint(owner, "global_rank", expected, options["global_rank"]))
    if isinstance(cuts := options.get("dataset_strategy"), str):
        checks.one_of(owner, "dataset_strategy", cuts, ("data_parallel", "full_batch"))
    elif started > 1:
        checks.unsupported(owner, dataset_strategy=cuts)
    if started > 1 and options.get("pipeline_stages", 1) > 1:
        checks.unsupported(owner, pipeline_stages=options["pipeline_stages"])
    declared.set(**options)
    if count > started and is_served():  # MindSpore's programs mock a cluster so.
        warnings.warn(_too_few_processes(count), stacklevel=2)


def get_auto_parallel_context(attr_key: str) -> Any:
    """Return a setting as it was declared."""
    return declared.get(OLD_NAMES.get(attr_key, attr_key))


def reset_auto_parallel_context() -> None:
    """Return to one device, standing alone."""
    declared.reset()


def mode() -> str:
    return declared.given.get("parallel_mode", ParallelMode.STAND_ALONE)


def is_automatic() -> bool:
    """Tell whether the program is written as if for one device and the joined batch."""
    return mode() in (ParallelMode.SEMI_AUTO_PARALLEL, ParallelMode.AUTO_PARALLEL)


def is_full_batch() -> bool:
    given = declared.given
    return is_automatic() and bool(
        given.get("full_batch") or given.get("dataset_strategy") == "full_batch"
    )


def is_shared(owner: str) -> bool:
    """Tell whether several ranks train one network."""
    require_declared_devices(owner)
    return has_other_ranks(owner)


def has_other_ranks(owner: str) -> bool:
    if mode() == ParallelMode.STAND_ALONE:
        return False
    job.require_joined(owner)
    return job.size > 1


def require_declared_devices(owner: str) -> None:
    if (count := declared.get("device_num")) > max(job.size, started_size()) and not is_served():
        raise RuntimeError(f"{owner}: {_too_few_processes(count)}")


def _too_few_processes(count: int) -> str:
    return (
        f"device_num is {count}, but labkit computes in this one process. A dataset that is cut "
        "into shards gives it one shard, and nothing trains on the others. Start them all with "
        f"`labkit run --nproc {count}` or `labkit.launch`, or set device_num=1."
    )
