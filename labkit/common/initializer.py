"""Rules for the first values of a parameter."""

from typing import Any

import torch

from labkit.core.initializer import (
    Constant,
    Dirac,
    HeNormal,
    HeUniform,
    Identity,
    Initializer,
    Normal,
    One,
    Orthogonal,
    Sparse,
    TruncatedNormal,
    Uniform,
    VarianceScaling,
    XavierNormal,
    XavierUniform,
    Zero,
    fans_of,
    initializer,
)
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

__all__ = [
    "Constant",
    "Dirac",
    "HeNormal",
    "HeUniform",
    "Identity",
    "Initializer",
    "Normal",
    "One",
    "Orthogonal",
    "Sparse",
    "TruncatedNormal",
    "Uniform",
    "VarianceScaling",
    "XavierNormal",
    "XavierUniform",
    "Zero",
    "initializer",
]


# Private in MindSpore, but imported by many initializers that users write.


def _assignment(arr: Array, num: Any) -> Array:
    arr[...] = num
    return arr


def _calculate_fan_in_and_fan_out(shape: tuple[int, ...]) -> tuple[int, int]:
    return fans_of(shape)


def _calculate_in_and_out(arr: Array) -> tuple[int, int]:
    return fans_of(arr.shape)


def _calculate_correct_fan(shape: tuple[int, ...], mode: str) -> int:
    chosen = checks.one_of("_calculate_correct_fan", "mode", mode.lower(), ("fan_in", "fan_out"))
    return fans_of(shape)[chosen == "fan_out"]


def _calculate_gain(nonlinearity: Any, param: float | None = None) -> float:
    return torch.nn.init.calculate_gain(nonlinearity, param)
