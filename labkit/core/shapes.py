"""Shapes, sizes and axes, in the forms that MindSpore programs give and expect."""

from typing import Any, Self

Axes = int | tuple[int, ...] | list[int] | None


class Shape(tuple[int, ...]):
    """A tuple that gives itself when called: `shape` was a method in early releases."""

    __slots__ = ()

    def __call__(self) -> Self:
        return self


class Count(int):
    """An int that gives itself when called: `size` was a method in early releases."""

    def __call__(self, *axis: object) -> Self:
        if axis:
            raise TypeError("'size' is the number of elements. For one axis, use shape[axis].")
        return self


def as_axes(axis: Axes) -> tuple[int, ...] | None:
    """Return the axes to reduce, where None and () mean all."""
    if isinstance(axis, tuple | list):
        return tuple(axis) or None
    return None if axis is None else (axis,)


def as_varargs(values: tuple[Any, ...]) -> tuple[int, ...]:
    """Read `f(2, 3)` and `f((2, 3))` alike."""
    return tuple(values[0]) if len(values) == 1 and isinstance(values[0], tuple | list) else values
