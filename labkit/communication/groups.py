"""Joining the other processes of a job, and finding one's place among them."""

from labkit.runtime import checks
from labkit.runtime.job import WORLD_GROUPS, job

HCCL_WORLD_COMM_GROUP, NCCL_WORLD_COMM_GROUP, MCCL_WORLD_COMM_GROUP = WORLD_GROUPS


class GlobalComm:
    """The state of communication."""

    BACKEND = "hccl"
    WORLD_COMM_GROUP = HCCL_WORLD_COMM_GROUP
    INITED = False


def init(backend_name: str | None = None) -> None:
    """Join the processes that were started with this one. Alone, it is rank 0 of 1.

    Whatever `backend_name` says, NCCL joins ranks with a CUDA GPU each, and Gloo others. Each rank
    takes the GPU of its local rank.

    >>> init()
    >>> get_rank(), get_group_size()
    (0, 1)
    """
    if backend_name is not None:
        checks.instance("init", "backend_name", backend_name, str)
        GlobalComm.BACKEND = checks.one_of(
            "init", "backend_name", backend_name, ("hccl", "nccl", "mccl")
        )
        GlobalComm.WORLD_COMM_GROUP = f"{backend_name}_world_group"
    job.join()
    GlobalComm.INITED = True


def release() -> None:
    """Forget the groups that were made. The connections close when the process ends."""
    GlobalComm.INITED = False
    job.named.clear()


def get_rank(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    """Return this process's number in a group."""
    return job.group("get_rank", group).rank


def get_group_size(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    """Return the number of processes in a group."""
    return job.group("get_group_size", group).size


def get_local_rank(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    """Return this process's number among those of a group that are on its machine."""
    return _neighbours("get_local_rank", group).index(job.rank)


def get_local_rank_size(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    """Return how many processes of a group are on this machine."""
    return len(_neighbours("get_local_rank_size", group))


def get_process_group_ranks(group: str = HCCL_WORLD_COMM_GROUP) -> list[int]:
    """Return the ranks that a group's processes have in the whole job."""
    return list(job.group("get_process_group_ranks", group).ranks)


def get_world_rank_from_group_rank(group: str, group_rank_id: int) -> int:
    """Return the rank in the whole job of a group's member."""
    owner = "get_world_rank_from_group_rank"
    ranks = job.group(owner, group).ranks
    return ranks[checks.integer(owner, "group_rank_id", group_rank_id, 0, len(ranks) - 1)]


def get_group_rank_from_world_rank(world_rank_id: int, group: str) -> int:
    """Return the number within a group of one of the job's ranks."""
    owner = "get_group_rank_from_world_rank"
    ranks = job.group(owner, group).ranks
    rank = checks.integer(owner, "world_rank_id", world_rank_id)
    return ranks.index(checks.one_of(owner, "world_rank_id", rank, ranks))


def create_group(group: str, rank_ids: list[int]) -> None:
    """Name a group of processes. Its members call this, and the others may."""
    owner = "create_group"
    job.require_joined(owner)
    checks.instance(owner, "group", group, str)
    listed = checks.instance(owner, "rank_ids", rank_ids, list)
    ranks = tuple(
        checks.integer(owner, "each of rank_ids", each, 0, job.size - 1) for each in listed
    )
    if not ranks or len(set(ranks)) < len(ranks):
        raise ValueError(checks.complaint(owner, "rank_ids", "distinct ranks", rank_ids))
    made = job.group_of(ranks)
    if (job.world if group in WORLD_GROUPS else job.named.setdefault(group, made)) is not made:
        raise ValueError(f"{owner}: there is a group {group!r} already, of other ranks.")


def destroy_group(group: str) -> None:
    """Forget a group that `create_group` made."""
    if checks.instance("destroy_group", "group", group, str) in WORLD_GROUPS:
        raise ValueError("destroy_group: the group of all processes cannot be destroyed.")
    del job.named[checks.one_of("destroy_group", "group", group, job.named)]


def _neighbours(owner: str, group: str) -> list[int]:
    """Launchers give the processes of one machine consecutive ranks."""
    first = job.rank - job.local_rank
    return [each for each in job.group(owner, group).ranks if 0 <= each - first < job.local_size]
