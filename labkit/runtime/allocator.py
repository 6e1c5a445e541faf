"""Keeping a step's freed memory at hand for the next step."""

import contextlib
import ctypes
import functools
import os
import platform
from collections.abc import Iterator

import torch

_JUST_UNDER_GLIBC_LIMIT = 31 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_SETTINGS_OF_USERS = "MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "GLIBC_TUNABLES"


@functools.cache
def retain_freed_memory() -> None:
    """Stop glibc from handing activations back to the system after every step.

    Faulting those pages in again costs a small network a tenth of its time or more. glibc sets
    its thresholds by the largest block freed so far, up to 32 MiB, so freeing one untouched block
    is enough. It changes no setting, and does nothing under other allocators.
    """
    torch.empty(_JUST_UNDER_GLIBC_LIMIT, dtype=torch.uint8, device="cpu")


@contextlib.contextmanager
def all_freed_memory_kept() -> Iterator[None]:
    """For the length of a run, glibc also keeps more than 64 MiB, as a larger network frees.

    This does not raise the peak. It is left out if the user has tuned the allocator.
    """
    is_tuned = any(name in os.environ for name in _SETTINGS_OF_USERS)
    if is_tuned or not _is_glibc():
        yield
        return
    set_option = ctypes.CDLL(None).mallopt
    set_option(_M_MMAP_THRESHOLD, _JUST_UNDER_GLIBC_LIMIT)  # No option follows the blocks any more.
    set_option(_M_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:  # As `retain_freed_memory` has it. The next large block that is freed trims the rest.
        set_option(_M_TRIM_THRESHOLD, 2 * _JUST_UNDER_GLIBC_LIMIT)
        torch.empty(1 << 20, dtype=torch.uint8, device="cpu")


@functools.cache
def _is_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
