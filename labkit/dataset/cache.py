"""MindSpore's handle on a cache server, which changes speed and no result."""

import dataclasses

from labkit.runtime import checks


@dataclasses.dataclass(frozen=True)
class DatasetCache:
    """What the `cache` argument of sources and `map` takes. labkit contacts no server."""

    session_id: int
    size: int = 0
    spilling: bool = False
    hostname: str | None = None
    port: int | None = None
    num_connections: int | None = None
    prefetch_size: int | None = None

    def __post_init__(self) -> None:
        owner = "DatasetCache"
        checks.integer(owner, "session_id", self.session_id, 1, 2**32 - 1)
        checks.integer(owner, "size", self.size, 0)
        checks.boolean(owner, "spilling", self.spilling)
        if self.hostname is not None:
            checks.instance(owner, "hostname", self.hostname, str)
        if self.port is not None:
            checks.integer(owner, "port", self.port, 1025, 65535)
        for name in ("num_connections", "prefetch_size"):
            if getattr(self, name) is not None:
                checks.integer(owner, name, getattr(self, name), 1)


def check_cache(owner: str, cache: object) -> None:
    if cache is not None:
        checks.instance(owner, "cache", cache, DatasetCache)
