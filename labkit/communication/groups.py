"""Joining the other processes of a job, and finding one's place among them."""

from labkit.runtime import checks, parallel

HCCL_WORLD_COMM_GROUP, NCCL_WORLD_COMM_GROUP, MCCL_WORLD_COMM_GROUP = parallel.WORLD_GROUPS

_groups = set(parallel.WORLD_GROUPS)


class GlobalComm:
    """The state of communication."""

    BACKEND = "hccl"
    WORLD_COMM_GROUP = HCCL_WORLD_COMM_GROUP
    INITED = False


def init(backend_name: str | None = None) -> None:
    """Join the job. It raises if a launcher has started several processes.

    >>> init()
    >>> get_rank(), get_group_size()
    (0, 1)
    """
    parallel.require_one_process("init")
    if backend_name is not None:
        checks.instance("init", "backend_name", backend_name, str)
        GlobalComm.BACKEND = checks.one_of(
            "init", "backend_name", backend_name, ("hccl", "nccl", "mccl")
        )
        GlobalComm.WORLD_COMM_GROUP = f"{backend_name}_world_group"
    GlobalComm.INITED = True


def release() -> None:
    """Leave the job, and forget the groups that were made."""
    GlobalComm.INITED = False
    _groups.intersection_update(parallel.WORLD_GROUPS)


def get_rank(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    """Return this process's number in a group."""
    _check_group("get_rank", group)
    return 0


def get_group_size(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    """Return the number of processes in a group."""
    _check_group("get_group_size", group)
    return 1


get_local_rank, get_local_rank_size = get_rank, get_group_size


def create_group(group: str, rank_ids: list[int]) -> None:
    """Name a group of processes."""
    checks.instance("create_group", "group", group, str)
    if checks.instance("create_group", "rank_ids", rank_ids, list) != [0]:
        expected = "[0], since there is one process"
        raise ValueError(checks.complaint("create_group", "rank_ids", expected, rank_ids))
    _groups.add(group)


def destroy_group(group: str) -> None:
    """Forget a group that `create_group` made."""
    _check_group("destroy_group", group)
    if group in parallel.WORLD_GROUPS:
        raise ValueError("destroy_group: the group of all processes cannot be destroyed.")
    _groups.remove(group)


def _check_group(owner: str, group: str) -> None:
    parallel.require_one_process(owner)
    checks.one_of(owner, "group", checks.instance(owner, "group", group, str), sorted(_groups))
