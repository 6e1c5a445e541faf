"""Shapes and sizes, in the forms that MindSpore programs expect."""

from typing import Self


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
