"""The base of built-in transforms, and the fusion of elementwise ones."""

import abc
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import numpy as np

from labkit.dataset.blocks import as_array
from labkit.runtime.dtypes import Array


class Transform(abc.ABC):
    """A transform of one column, written once, for a stack of rows.

    Calling it on one row runs the same code on a stack of one, so the two forms cannot differ.
    """

    # Whether each value depends only on the same value of the input and on its last axis.
    _is_elementwise = False
    _is_random = False
    _needs_channels_last = False
    _puts_channels_first = False

    @abc.abstractmethod
    def _apply(self, rows: Array, chance: Array) -> Array:
        """Return new rows. For a random transform, `chance` is a number in [0, 1) for each."""

    def __call__(self, data: Any) -> Array:
        chance = np.random.random(1 if self._is_random else 0)
        return self._apply(as_array(data, "The caller")[None], chance)[0, ...]

    def __repr__(self) -> str:
        settings = (value for name, value in vars(self).items() if not name.startswith("_"))
        shown = (f"{value:g}" if isinstance(value, float) else str(value) for value in settings)
        return f"{type(self).__name__}({', '.join(shown)})"

    def _wrong_shape(self, expected: str, rows: Array, advice: str = "") -> ValueError:
        return ValueError(
            f"{type(self).__name__}: expected {expected}, but got shape {rows.shape[1:]}.{advice}"
        )


class Fused(Transform):
    """Elementwise transforms in a row. On bytes they become one lookup in a table of results."""

    _MOST_CHANNELS = 4
    _is_elementwise = True

    def __init__(self, steps: Sequence[Transform]) -> None:
        self._steps = steps
        self._tables: dict[int, Array] = {}

    def _apply(self, rows: Array, chance: Array) -> Array:
        if rows.dtype != np.uint8 or rows.ndim != 4 or not 0 < rows.shape[3] <= self._MOST_CHANNELS:
            return self._step_by_step(rows, chance)
        channels = rows.shape[3]
        if channels not in self._tables:
            levels = np.arange(256, dtype=np.uint8).repeat(channels).reshape(1, 1, 256, channels)
            try:
                self._tables[channels] = self._step_by_step(levels, chance)[0]
            except ValueError:  # Raised again below, in terms of the real rows.
                return self._step_by_step(rows, chance)
        table = self._tables[channels]
        if table.dtype != np.float32 or not rows.size:
            return self._step_by_step(rows, chance)
        import cv2

        return cv2.LUT(rows.reshape(len(rows), -1, channels), table).reshape(rows.shape)

    def _step_by_step(self, rows: Array, chance: Array) -> Array:
        for step in self._steps:
            rows = step._apply(rows, chance)
        return rows


def fuse(operations: Sequence[Callable[..., Any]]) -> list[Callable[..., Any]]:
    """Merge each run of elementwise transforms."""
    fused: list[Callable[..., Any]] = []
    for is_elementwise, group in itertools.groupby(
        operations, lambda each: is_built_in(each) and each._is_elementwise
    ):
        run: list[Any] = list(group)
        fused += [Fused(run)] if is_elementwise and len(run) > 1 else run
    return fused


def is_built_in(operation: object) -> TypeGuard[Transform]:
    """A user's subclass that defines its own call counts as user code."""
    return isinstance(operation, Transform) and type(operation).__call__ is Transform.__call__
