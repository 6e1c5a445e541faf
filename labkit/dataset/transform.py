"""The base of built-in transforms, and the fusion of elementwise ones."""

import abc
import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from labkit.dataset import blocks
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import is_served

if TYPE_CHECKING:
    from PIL.Image import Image

# A column between the steps of one map, where a list may hold Pillow's images as well as arrays.
Values = Array | list[Any]
Columns = tuple[Values, ...]
Operation = Callable[..., Any]


class Operator(abc.ABC):
    """A built-in step of a map, written once, for many rows.

    Calling it on one row runs the same code on a block of one, so the two forms cannot differ.
    """

    # Whether each value depends only on the same value of the input and on its last axis.
    _is_elementwise = False
    _is_random = False
    # Whether it spends its time in code that releases the interpreter lock, given large images.
    _is_costly = False
    _decodes = False
    _makes_pillow_images = False
    _holds_user_code = False
    _overwrites_argument = False
    _needs_channels_last = False
    _puts_channels_first = False

    @abc.abstractmethod
    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        """Return new columns. If it is random, `chance` has 64 random bits for each row."""

    def __call__(self, *data: Any) -> Any:
        chance = np.random.randint(0, 1 << 64, 1 if self._is_random else 0, np.uint64)
        columns = tuple(
            [each] if is_pillow(each) else blocks.as_array(each, "The caller")[None]
            for each in data
        )
        results = [next(blocks.rows_of(column)) for column in self._on_columns(columns, chance)]
        if self._overwrites_argument and isinstance(data[0], np.ndarray):
            data[0][...] = results[0]
            return data[0]
        return results[0] if len(results) == 1 else tuple(results)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._shown_settings())})"

    def _shown_settings(self) -> list[str]:
        settings = (value for name, value in vars(self).items() if not name.startswith("_"))
        return [f"{value:g}" if isinstance(value, float) else str(value) for value in settings]

    def _wrong_shape(self, expected: str, rows: Array, advice: str = "") -> ValueError:
        return ValueError(
            f"{type(self).__name__}: expected {expected}, but got shape {rows.shape[1:]}.{advice}"
        )

    def _expect_channels_last(self, shape: tuple[int, ...]) -> None:
        """Refuse what is plainly (C, H, W): 1 or 3 rows of pixels with over 4 channels."""
        is_plain = len(shape) > 2 and shape[-3] in (1, 3) and min(shape[-2:]) > 4
        if is_plain and self._needs_channels_last and not is_served():
            remedy = "pass is_hwc=False" if hasattr(self, "is_hwc") else "move the channels last"
            raise ValueError(
                f"{self} takes images as (H, W, C), but got shape {shape}, with the channels "
                f"first. Apply it before HWC2CHW or ToTensor, or {remedy}."
            )

    def _expect_columns(self, count: int, columns: Columns) -> None:
        if len(columns) != count:
            expected = "one column" if count == 1 else f"{count} columns"
            raise ValueError(f"{type(self).__name__} takes {expected}, but got {len(columns)}.")


class Transform(Operator):
    """An operator on one column, written for a stack of rows of one shape."""

    @abc.abstractmethod
    def _apply(self, rows: Array, chance: Array) -> Values:
        """Return new rows, and leave these as they are."""

    def _apply_to_pillow(self, image: "Image", chance: Array) -> Any:
        """Transform one image of Pillow's. Unless a transform says otherwise, it gives an array."""
        return self._apply_to_row(np.array(image), chance)

    def _apply_to_row(self, row: Array, chance: Array) -> Any:
        return next(blocks.rows_of(self._apply(row[None], chance)))

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        self._expect_columns(1, columns)
        return (self._on_column(columns[0], chance),)

    def _on_column(self, column: Values, chance: Array) -> Values:
        if len(column) and not is_pillow(column[0]):
            if isinstance(column[0], dict):
                raise TypeError(f"{self} takes arrays, but got a dict. Use a function of your own.")
            self._expect_channels_last(column[0].shape)
        if isinstance(column, np.ndarray):
            return self._apply(column, chance)
        return gathered(
            [
                (self._apply_to_pillow if is_pillow(row) else self._apply_to_row)(
                    row, chance[index : index + 1]
                )
                for index, row in enumerate(column)
            ]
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
            rows = np.asarray(step._apply(rows, chance))
        return rows

    def _expect_columns(self, count: int, columns: Columns) -> None:
        self._steps[0]._expect_columns(count, columns)


def fuse(operations: Sequence[Operation]) -> list[Operation]:
    """Merge each run of elementwise transforms."""
    fused: list[Operation] = []
    for is_elementwise, group in itertools.groupby(
        operations, lambda each: is_built_in(each) and each._is_elementwise
    ):
        run: list[Any] = list(group)
        fused += [Fused(run)] if is_elementwise and len(run) > 1 else run
    return fused


def is_built_in(operation: object) -> TypeGuard[Operator]:
    """A user's subclass that defines its own call counts as user code."""
    return isinstance(operation, Operator) and type(operation).__call__ is Operator.__call__


def runs_user_code(operation: Operation) -> bool:
    return not is_built_in(operation) or operation._holds_user_code


def name_of(operation: Operation) -> str:
    """Return a built-in with its settings, or the bare name of user code."""
    if is_built_in(operation):
        return repr(operation)
    return getattr(operation, "__name__", type(operation).__name__)


def is_pillow(value: object) -> bool:
    # Without importing Pillow: if it is not loaded, nobody has one of its images.
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def gathered(rows: list[Any]) -> Values:
    """Stack rows, if they are arrays of one shape and dtype."""
    if not all(isinstance(row, np.ndarray) for row in rows):
        return rows
    return np.ascontiguousarray(rows[0][None]) if len(rows) == 1 else blocks.to_column(rows)


def gathered_columns(rows: Iterable[Sequence[Any]]) -> Columns:
    """Turn rows, each with a value for each column, into columns."""
    return tuple(gathered(list(column)) for column in zip(*rows, strict=True))
