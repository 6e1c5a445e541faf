"""Keeping a step's freed memory at hand for the next step."""

import functools

import torch

_JUST_UNDER_GLIBC_LIMIT = 31 << 20


@functools.cache
def retain_freed_memory() -> None:
    """Stop glibc from handing activations back to the system after every step.

    Faulting those pages in again costs a small network a tenth of its time or more. glibc sets
    its thresholds by the largest block freed so far, up to 32 MiB, so freeing one untouched block
    is enough. It changes no setting, and does nothing under other allocators.
    """
    torch.empty(_JUST_UNDER_GLIBC_LIMIT, dtype=torch.uint8, device="cpu")
