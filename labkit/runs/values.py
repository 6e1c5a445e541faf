"""Users' settings and figures as plain values."""

import argparse
import dataclasses
import numbers
import os
import types
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from labkit.runtime import checks

Scalar = torch.Tensor | float

_MOST_ITEMS = 100  # More is data, and no setting.


def plain_settings(owner: str, settings: Any) -> dict[str, Any]:
    """Check a `settings` argument, and return it in values that JSON can hold."""
    is_dataclass = dataclasses.is_dataclass(settings) and not isinstance(settings, type)
    if is_dataclass:
        settings = {f.name: getattr(settings, f.name) for f in dataclasses.fields(settings)}
    elif isinstance(settings, argparse.Namespace | types.SimpleNamespace):
        settings = vars(settings)
    if settings is not None and not isinstance(settings, Mapping):
        raise TypeError(checks.complaint(owner, "settings", "a dict of values by name", settings))
    return {str(name): plain(value) for name, value in (settings or {}).items()}


def checked_name(owner: str, name: Any) -> str | None:
    if name is not None and not checks.instance(owner, "name", name, str).strip():
        raise ValueError(checks.complaint(owner, "name", "a text that is not empty", name))
    return name


def plain(value: Any, depth: int = 0) -> Any:
    """A class or a function becomes its name, and any other object a short description."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, str | os.PathLike):
        return str(value)
    if isinstance(value, list | tuple | Mapping) and len(value) <= _MOST_ITEMS and depth < 8:
        if isinstance(value, Mapping):
            return {str(name): plain(each, depth + 1) for name, each in value.items()}
        return [plain(each, depth + 1) for each in value]
    if isinstance(value, list | tuple | Mapping):
        return f"{type(value).__name__} of {len(value):,}"
    if (number := scalar_in(value)) is not None:
        return float(number)
    if hasattr(value, "shape"):
        return f"{type(value).__name__} of shape {tuple(value.shape)}"
    is_described = " at 0x" not in repr(value)
    text = getattr(value, "__name__", None) or (is_described and repr(value))
    return text if text and len(text) <= 80 and "\n" not in text else type(value).__name__


def scalar_in(value: Any) -> Scalar | None:
    """Return the one number that it is, or None. A tensor's stays on its device, as a copy."""
    if isinstance(value, numbers.Real | np.bool_):
        return float(value)
    if not isinstance(value, torch.Tensor) and hasattr(value, "asnumpy"):
        value = value._data  # labkit's own tensor, whose package stands above this one.
    if isinstance(value, torch.Tensor):
        is_number = value.numel() == 1 and not value.is_complex()
        return value.detach().reshape(()).clone() if is_number else None
    array = np.asarray(value) if hasattr(value, "shape") else None
    is_number = array is not None and array.size == 1 and array.dtype.kind in "biuf"
    return float(array.item()) if array is not None and is_number else None
