"""Settings that hold for all datasets."""

import dataclasses
import random
import warnings

import numpy as np

from labkit.runtime import checks, seeds

__all__ = [
    "get_auto_num_workers",
    "get_callback_timeout",
    "get_enable_shared_mem",
    "get_enable_watchdog",
    "get_monitor_sampling_interval",
    "get_num_parallel_workers",
    "get_numa_enable",
    "get_prefetch_size",
    "get_seed",
    "set_auto_num_workers",
    "set_callback_timeout",
    "set_enable_shared_mem",
    "set_enable_watchdog",
    "set_monitor_sampling_interval",
    "set_num_parallel_workers",
    "set_numa_enable",
    "set_prefetch_size",
    "set_seed",
]


@dataclasses.dataclass
class _Settings:
    workers: int = 1
    prefetch_size: int = 8
    monitor_sampling_interval: int = 1000
    callback_timeout: int = 60
    auto_num_workers: bool = False
    enable_watchdog: bool = True
    seeding: seeds.Seeding = dataclasses.field(default_factory=seeds.Seeding)
    # `seeding` holds until `labkit.set_seed` replaces this one.
    overridden: seeds.Seeding | None = None


_settings = _Settings()


def set_seed(seed: int) -> None:
    """Seed datasets, NumPy and `random`, but not weights or dropout, as `labkit.set_seed` does.

    Of the two, the later call decides for datasets.

    >>> set_seed(7)
    >>> get_seed()
    7
    """
    seed = checks.integer("config.set_seed", "seed", seed, 0, 2**32 - 1)
    _settings.seeding, _settings.overridden = seeds.Seeding(seed), seeds.latest_seeding()
    np.random.seed(seed)
    random.seed(seed)


def get_seed() -> int | None:
    """Return the seed that datasets follow, or None."""
    return current_seeding().seed


def set_num_parallel_workers(num: int) -> None:
    """Set the workers of steps and sources made from now on with `num_parallel_workers=None`."""
    _settings.workers = checks.integer("config.set_num_parallel_workers", "num", num, 1)


def get_num_parallel_workers() -> int:
    """Return the default number of workers."""
    return _settings.workers


def set_prefetch_size(size: int) -> None:
    """Set how many batches workers prepare ahead, together. Each worker has at least one."""
    _settings.prefetch_size = checks.integer("config.set_prefetch_size", "size", size, 1)


def get_prefetch_size() -> int:
    """Return how many batches workers prepare ahead."""
    return _settings.prefetch_size


def set_enable_shared_mem(enable: bool) -> None:
    """Accept either: workers send the same rows through sockets, which have no limit."""
    checks.boolean("config.set_enable_shared_mem", "enable", enable)


def get_enable_shared_mem() -> bool:
    """Return False: rows do not pass through shared memory."""
    return False


def set_numa_enable(numa_enable: bool) -> None:
    """Accept False. True warns: labkit leaves it to the system where workers run."""
    if checks.boolean("config.set_numa_enable", "numa_enable", numa_enable):
        warnings.warn("labkit binds no worker to a NUMA node; use numactl.", stacklevel=2)


def get_numa_enable() -> bool:
    """Return False: no worker is bound to a NUMA node."""
    return False


def set_monitor_sampling_interval(interval: int) -> None:
    """Only record how often a profiler would sample a pipeline, in milliseconds."""
    _settings.monitor_sampling_interval = checks.integer(
        "config.set_monitor_sampling_interval", "interval", interval, 1
    )


def get_monitor_sampling_interval() -> int:
    """Return what `set_monitor_sampling_interval` has recorded."""
    return _settings.monitor_sampling_interval


def set_callback_timeout(timeout: int) -> None:
    """Only record how long a dataset callback could take, in seconds."""
    _settings.callback_timeout = checks.integer(
        "config.set_callback_timeout", "timeout", timeout, 1
    )


def get_callback_timeout() -> int:
    """Return what `set_callback_timeout` has recorded."""
    return _settings.callback_timeout


def set_auto_num_workers(enable: bool) -> None:
    """Only record whether MindSpore would choose the number of workers."""
    _settings.auto_num_workers = checks.boolean("config.set_auto_num_workers", "enable", enable)


def get_auto_num_workers() -> bool:
    """Return what `set_auto_num_workers` has recorded."""
    return _settings.auto_num_workers


def set_enable_watchdog(enable: bool) -> None:
    """Only record whether a thread would watch the workers, whose failures are always reported."""
    _settings.enable_watchdog = checks.boolean("config.set_enable_watchdog", "enable", enable)


def get_enable_watchdog() -> bool:
    """Return what `set_enable_watchdog` has recorded."""
    return _settings.enable_watchdog


def current_seeding() -> seeds.Seeding:
    latest = seeds.latest_seeding()
    return _settings.seeding if _settings.overridden is latest else latest


def next_ordinal() -> int:
    """Count from 0 since datasets were last seeded, to give alike stages different draws."""
    return next(current_seeding().ordinals)
