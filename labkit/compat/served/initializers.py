"""The helpers with which programs write initializers of their own."""

from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.initializer import fans_of as _calculate_fan_in_and_fan_out
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

__all__ = [
    "_assignment",
    "_calculate_correct_fan",
    "_calculate_fan_in_and_fan_out",
    "_calculate_gain",
    "_calculate_in_and_out",
]


def _assignment(arr: Array, num: Any) -> Array:
    arr[...] = num
    return arr


def _calculate_in_and_out(arr: Array) -> tuple[int, int]:
    return _calculate_fan_in_and_fan_out(arr.shape)


def _calculate_correct_fan(shape: Sequence[int], mode: str) -> int:
    modes = "fan_in", "fan_out"
    chosen = checks.one_of("A fan", "mode", mode.lower(), modes)
    return _calculate_fan_in_and_fan_out(tuple(shape))[modes.index(chosen)]


def _calculate_gain(nonlinearity: Any, param: float | None = None) -> float:
    return torch.nn.init.calculate_gain(nonlinearity, param)
