"""The processes that were started together: finding them, and the groups that they form."""

import atexit
import contextlib
import datetime
import os
import re
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from labkit.runtime import checks
from labkit.runtime.devices import is_gpu
from labkit.runtime.settings import compute_device, set_context, settings
from labkit.runtime.torch_internals import default_store, set_backend

WORLD_GROUPS = ("hccl_world_group", "nccl_world_group", "mccl_world_group")
STORE_VARIABLE = "LABKIT_STORE"  # The file through which labkit's own launcher joins its ranks.
# Where torchrun, Open MPI, MPICH and MindSpore's launchers put the fields of a `Place`.
_VARIABLES = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    tuple(f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("RANK_ID", "RANK_SIZE", "DEVICE_ID", ""),
    ("MS_NODE_ID", "MS_WORKER_NUM", "", ""),
)
# A paused run waits for its user. A dead rank is noticed by its closed socket, not by the clock.
_PATIENCE = datetime.timedelta(days=20)
_CLOSED = re.compile(r"Connection (closed|reset)|Broken pipe|(Read|Write) error|Socket closed")


class RankLostError(RuntimeError):
    """Another rank has gone. The cause is with that one."""


class _NotJoinedError(RuntimeError):
    """An operator would take a plain one for torch's complaint about its input."""


class Place(NamedTuple):
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # On this machine.
    local_size: int = 1


class Group:
    """Some of the job's ranks. Only they take part in making it, when they first use it."""

    def __init__(self, ranks: tuple[int, ...]) -> None:
        self.ranks, self.size = ranks, len(ranks)
        self._backends: dict[str, Any] = {}

    @property
    def rank(self) -> int:
        return self.ranks.index(job.rank)

    @property
    def is_world(self) -> bool:
        return self.ranks == tuple(range(job.size))

    def backend(self, device: torch.device) -> Any:
        """Return what `torch.distributed` takes as its `group`, for a `job.carrier`."""
        if self.is_world:
            return job.host_group if device.type == "cpu" else dist.group.WORLD
        if device.type not in self._backends:  # `new_group` would need the other ranks too.
            self._backends[device.type] = self._connected(device)
        return self._backends[device.type]

    def _connected(self, device: torch.device) -> Any:
        shared = default_store()
        store = dist.PrefixStore(f"labkit {self.ranks} {device.type}", shared)  # type: ignore[attr-defined]
        name = "NCCL" if device.type == "cuda" else "Gloo"
        backend = getattr(dist, f"ProcessGroup{name}")(store, self.rank, self.size)
        # Only through a `ProcessGroup` does a tracer see the collectives.
        group: Any = dist.ProcessGroup(store, self.rank, self.size)
        kind = getattr(dist.ProcessGroup.BackendType, name.upper())
        set_backend(group, device, kind, backend)
        return group


class Job:
    """This process's place among the others. Until it has joined them, it is rank 0 of 1."""

    def __init__(self) -> None:
        self.rank, self.size, self.local_rank, self.local_size = Place()
        self.host_group: Any = None  # All ranks, on Gloo whatever device computes.
        self.linked_gpu: torch.device | None = None  # This rank's, if NCCL joins it to the others.
        self.named: dict[str, Group] = {}
        self._groups: dict[tuple[int, ...], Group] = {}

    @property
    def world(self) -> Group:
        return self.group_of(tuple(range(self.size)))

    def carrier(self, device: torch.device) -> torch.device:
        """Return the device on which tensors of this one travel between ranks."""
        return device if device == self.linked_gpu else torch.device("cpu")

    def group_of(self, ranks: tuple[int, ...]) -> Group:
        if ranks not in self._groups:
            self._groups[ranks] = Group(ranks)
        return self._groups[ranks]

    def group(self, owner: str, name: str) -> Group:
        """Return a group that this rank is in."""
        self.require_joined(owner)
        checks.instance(owner, "group", name, str)
        if checks.one_of(owner, "group", name, [*WORLD_GROUPS, *self.named]) in WORLD_GROUPS:
            return self.world
        if self.rank not in (group := self.named[name]).ranks:
            raise ValueError(
                f"{owner}: rank {self.rank} is not in the group {name!r}, which has the ranks "
                f"{list(group.ranks)}."
            )
        return group

    def require_joined(self, owner: str) -> None:
        """Processes that were started together would each work alone, and never know it."""
        if self.size == 1 and (count := started_size()) > 1:
            raise _NotJoinedError(
                f"{owner}: this is one of {count} processes. Call communication.init() first."
            )

    def join(self) -> None:
        """Wait for the other processes that the launcher has started, if there are any."""
        if self.size > 1 or started_size() == 1:
            return
        place = _place()
        if place.local_size == place.size:
            _keep_to_loopback()
        if not dist.is_initialized():
            has_nccl = compute_device().type == "cuda" and dist.is_nccl_available()
            backend = "cpu:gloo,cuda:nccl" if has_nccl else "gloo"
            dist.init_process_group(
                backend, rank=place.rank, world_size=place.size, **_rendezvous(place)
            )
            atexit.register(self._disconnect)
        self.host_group = dist.new_group(backend="gloo", timeout=_PATIENCE)
        self.rank, self.size, self.local_rank, self.local_size = place
        _take_own_devices(place)
        self._link_gpus()

    def _link_gpus(self) -> None:
        """NCCL refuses two ranks on one GPU. It connects only when it is first used."""
        device, gpus = compute_device(), [None] * self.size
        has_nccl = device.type == "cuda" and "nccl" in dist.get_backend_config()
        own = str(torch.cuda.get_device_properties(device).uuid) if has_nccl else None
        dist.all_gather_object(gpus, own, self.host_group)
        if None not in gpus and len(set(gpus)) == self.size:
            self.linked_gpu = device

    def _disconnect(self) -> None:
        self.host_group = self.linked_gpu = None
        self.named.clear()
        self._groups.clear()
        if dist.is_initialized():
            dist.destroy_process_group()


job = Job()


def started_size() -> int:
    """Return how many processes were started with this one, whether or not it has joined them."""
    if dist.is_available() and dist.is_initialized():
        return dist.get_world_size()
    return _launcher()[1]


@contextlib.contextmanager
def noticing_loss() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_loss(error):
            raise
        raise RankLostError(
            f"Rank {job.rank} was waiting for another rank, which has ended. If that one failed, "
            "see its error. If it finished, all ranks must run the same steps and collectives."
        ) from None


def is_loss(error: BaseException) -> bool:
    """Tell whether an error only says that another rank has gone."""
    is_of_gloo = isinstance(error, RuntimeError | ValueError) and "gloo" in str(error).lower()
    return isinstance(error, RankLostError) or bool(is_of_gloo and _CLOSED.search(str(error)))


def _launcher() -> tuple[tuple[str, ...], int]:
    for names in _VARIABLES:
        if (size := _number(names[1])) is not None and size > 1:
            return names, size
    return ("", "", "", ""), 1


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdigit() else None


def _place() -> Place:
    names, size = _launcher()
    rank, _, local_rank, local_size = map(_number, names)
    if dist.is_initialized():
        rank, size = dist.get_rank(), dist.get_world_size()
    if rank is None or rank >= size:
        raise RuntimeError(
            f"init: {names[1]} is {size}, so {names[0]} must be from 0 to {size - 1}, but is "
            f"{os.environ.get(names[0])!r}. Start the program with `labkit run --nproc {size}`."
        )
    is_one_machine = os.environ.get("MASTER_ADDR", "localhost") in ("localhost", "127.0.0.1")
    local_size = local_size or (size if is_one_machine else 1)
    return Place(rank, size, rank % local_size if local_rank is None else local_rank, local_size)


def _rendezvous(place: Place) -> dict[str, Any]:
    """On one machine ranks find each other through a file, which opens no port."""
    variables = os.environ
    if path := variables.get(STORE_VARIABLE):
        return {"store": _file_store(Path(path), place.size)}
    if "MASTER_ADDR" in variables and "MASTER_PORT" in variables:
        return {"init_method": "env://"}
    if place.local_size == place.size and (folder := variables.get("PMIX_SERVER_TMPDIR")):
        name = re.sub(r"\W", "-", variables.get("PMIX_NAMESPACE", ""))
        return {"store": _file_store(Path(folder, f"labkit-{name}"), place.size)}
    raise RuntimeError(
        f"init: the {place.size} processes cannot find each other. Set MASTER_ADDR and MASTER_PORT "
        f"to an address of rank 0, or start the program with `labkit run --nproc {place.size}`."
    )


def _file_store(path: Path, size: int) -> Any:
    return dist.FileStore(str(path), size)  # type: ignore[attr-defined]


def _keep_to_loopback() -> None:
    """Gloo would listen on the address of the host name, which other machines can reach."""
    names = (name for _, name in socket.if_nameindex() if re.fullmatch(r"lo\d*", name))
    if loopback := next(names, None):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback)
        os.environ.setdefault("NCCL_SOCKET_IFNAME", loopback)


def _take_own_devices(place: Place) -> None:
    if "OMP_NUM_THREADS" not in os.environ:
        share = (os.cpu_count() or 1) // place.local_size
        torch.set_num_threads(max(1, min(torch.get_num_threads(), share)))
    if is_gpu(compute_device()):
        if not settings.device_id:
            set_context(device_id=place.local_rank % torch.accelerator.device_count())
        torch.accelerator.set_device_index(compute_device())
