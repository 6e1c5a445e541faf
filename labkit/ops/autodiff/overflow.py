"""Operators with which a hand-written step learns that its gradients have overflowed.

An Ascend processor notes every overflow in a register. Here the register is set by an infinity or a
NaN in the outputs or gradients of a backward pass, or in what a status is made to `depend` on.
"""

import threading
import weakref
from typing import Any

import torch

from labkit.core.scope import scope
from labkit.core.tensor import Tensor
from labkit.kernels.scaling import any_not_finite
from labkit.ops.base import Operator
from labkit.ops.inputs import Floats
from labkit.runtime import checks
from labkit.runtime.devices import placed
from labkit.runtime.settings import compute_device
from labkit.runtime.torch_internals import pytree

_SLOTS = 8


class _Register(threading.local):
    is_set: torch.Tensor | bool = False
    read_into: "weakref.ref[torch.Tensor] | None" = None

    def clear(self) -> None:
        self.is_set, self.read_into, scope.on_gradients = False, None, self.note

    def note(self, values: Any) -> None:
        if self.read_into is not None and self.read_into() is None:
            scope.on_gradients = None  # The status is gone, so other training need not pay for it.
            return
        tensors = [each for each in pytree.tree_leaves(values) if isinstance(each, torch.Tensor)]
        floats = [
            t.coalesce().values() if t.is_sparse else t for t in tensors if t.is_floating_point()
        ]
        self.is_set = any_not_finite(floats, compute_device()) | self.is_set

    def read(self, status: torch.Tensor) -> torch.Tensor:
        self.read_into = weakref.ref(status)
        return placed(self.is_set, compute_device())


_register = _Register()


def _note_dependence(value: Any, expr: Any) -> None:
    is_watching = scope.on_gradients is not None
    if is_watching and isinstance(value, Tensor) and value.shape == (_SLOTS,):
        _register.note(expr)


def _checked(owner: str, status: Tensor) -> torch.Tensor:
    if status.shape != (_SLOTS,):
        raise ValueError(checks.complaint(owner, "status", f"of shape ({_SLOTS},)", status))
    return status._data


class FloatStatus(Operator):
    """Return [1] if an element is infinite or NaN, and [0] if none is."""

    def compute(self, x: Floats) -> torch.Tensor:
        return any_not_finite([x], x.device).float().reshape(1)


class NPUAllocFloatStatus(Operator):
    """Return a status of eight zeros, and start watching for overflow."""

    def compute(self) -> torch.Tensor:
        _register.clear()
        return torch.zeros(_SLOTS, device=compute_device())


class NPUClearFloatStatus(Operator):
    """Forget any overflow so far, zero the status, and return zeros."""

    def compute(self, status: Tensor) -> torch.Tensor:
        _register.clear()
        return _checked(self.name, status).zero_().clone()


class NPUGetFloatStatus(Operator):
    """Fill the status, in place, with ones if there has been an overflow. Return zeros."""

    def compute(self, status: Tensor) -> torch.Tensor:
        data = _checked(self.name, status)
        return torch.zeros_like(data.masked_fill_(_register.read(data), 1))


class NPUClearFloatStatusV2(Operator):
    """Forget any overflow so far, and return eight int32 zeros."""

    def compute(self, status: Tensor) -> torch.Tensor:
        _register.clear()
        return torch.zeros_like(_checked(self.name, status), dtype=torch.int32)


class NPUGetFloatStatusV2(Operator):
    """Return eight int32 values, which are all zero unless there has been an overflow."""

    def compute(self, status: Tensor) -> torch.Tensor:
        data = _checked(self.name, status)
        return _register.read(data).int().expand_as(data).clone()
