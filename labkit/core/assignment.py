"""Item assignment that harms neither other tensors nor the backward pass."""

import sys
from typing import Any

import torch

from labkit.core.bindings import Wrapper
from labkit.core.scope import scope
from labkit.kernels import indexing
from labkit.runtime.settings import is_classic
from labkit.runtime.torch_internals import base_of, shares_memory, use_counts


def assign(tensor: Wrapper, index: indexing.Index, value: Any) -> None:
    """Write in place if that is safe or, in the current profile, meant; otherwise to a copy."""
    is_on_record = scope.recording or tensor._data.requires_grad
    if is_classic():
        needs_copy = is_on_record or _claims_on(tensor) != _ONLY_ITS_OWN
    else:  # As in torch, a write to a reshaped tensor is meant for its base too.
        needs_copy = is_on_record and (base_of(tensor._data) is None or tensor._whole is not None)
    data = tensor._data.clone() if needs_copy else tensor._data
    if isinstance(value, torch.Tensor) and shares_memory(value, data):
        value = value.clone()
    indexing.assign(data, index, value)
    tensor._data = data


def _claims_on(tensor: Wrapper) -> tuple[int, ...]:
    """Count what can see a tensor's memory, so that filling one in a loop need not copy it."""
    return sys.getrefcount(tensor._data), *use_counts(tensor._data), 0 in tensor._data.stride()


def _claims_on_a_new_tensor() -> tuple[int, ...]:
    tensor = Wrapper()
    tensor._data = torch.empty(1, device="cpu")
    return _claims_on(tensor)


_ONLY_ITS_OWN = _claims_on_a_new_tensor()
