"""Elementwise functions for which MindSpore has no operator class."""

from collections.abc import Callable

from labkit.core.tensor import Tensor
from labkit.ops.elementwise import Binary, Kernel, Unary
from labkit.ops.inputs import NUMBERS, OfType


def unary(name: str, kernel: Kernel, doc: str, takes: OfType = NUMBERS) -> Callable[..., Tensor]:
    class Function(Unary, kernel=kernel, takes=takes):
        __doc__ = doc

    return Function.as_function(name)


def binary(name: str, kernel: Kernel, doc: str, takes: OfType = NUMBERS) -> Callable[..., Tensor]:
    class Function(Binary, kernel=kernel, takes=takes):
        __doc__ = doc

    return Function.as_function(name)
