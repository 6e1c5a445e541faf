"""Running a list of operations over columns: built-ins on many rows, functions row by row."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.blocks import Block
from labkit.dataset.draws import branch
from labkit.dataset.transform import (
    Columns,
    Operation,
    Operator,
    Values,
    fuse,
    gathered,
    gathered_columns,
    is_built_in,
    is_pillow,
    name_of,
    runs_user_code,
)
from labkit.runtime.dtypes import Array

# On smaller images, threads lose more to the interpreter lock than they gain.
_LARGE_IMAGE_BYTES = 1 << 15
_USUAL_COMPRESSION = 10
# Few enough to keep their pixels in the CPU's cache, and to share the work evenly.
_LARGE_IMAGES_AT_ONCE = 2


class Steps:
    """Operations, prepared to run one after another."""

    def __init__(self, operations: Sequence[Operation]) -> None:
        self.built_ins = [each for each in operations if is_built_in(each)]
        self.is_random = any(each._is_random for each in self.built_ins)
        # Each step has a number, which keeps its random draws apart from the others'.
        self._runs = [
            (is_user_code, list(run))
            for is_user_code, run in itertools.groupby(
                enumerate(_with_functions_chained(fuse(operations))),
                lambda numbered: runs_user_code(numbered[1]),
            )
        ]

    def __len__(self) -> int:
        return sum(len(steps) for _, steps in self._runs)

    def run(self, columns: Columns, chance: Array, threads: int = 1) -> Columns:
        """Return the new columns. The number of threads changes no result."""
        for is_user_code, steps in self._runs:
            if not is_user_code and _has_large_images(steps, columns):
                columns = _in_pieces(steps, columns, chance, threads)
            else:
                columns = _in_turn(steps, columns, chance)
        return columns


def as_block(columns: Columns) -> Block:
    """Return the columns as they leave a map, with Pillow's images as arrays."""
    return tuple(
        gathered([np.array(row) if is_pillow(row) else row for row in column])
        if isinstance(column, list)
        else column
        for column in columns
    )


def call_in_turn(operations: Sequence[Operation], data: tuple[Any, ...]) -> tuple[Any, ...]:
    """Pass one row through operations; a tuple stands for several columns."""
    for operation in operations:
        result = operation(*data)
        data = result if isinstance(result, tuple) else (result,)
    return data


class _Functions(Operator):
    """Neighbouring functions of a user's, chained so that any object can pass between them."""

    _holds_user_code = True

    def __init__(self, functions: Sequence[Operation]) -> None:
        self._functions = functions

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        origin = f"map: {name_of(self._functions[-1])}"
        rows: list[list[Any]] = []
        for arguments in zip(*map(blocks.rows_of, columns), strict=True):
            items = call_in_turn(self._functions, arguments)
            if rows and len(items) != len(rows[0]):
                raise ValueError(f"{origin} gave {len(rows[0])} value(s), and then {len(items)}.")
            rows.append([i.copy() if is_pillow(i) else blocks.as_value(i, origin) for i in items])
        return gathered_columns(rows)


_Numbered = Sequence[tuple[int, Operator]]


def _with_functions_chained(operations: Sequence[Operation]) -> Iterator[Operator]:
    for are_built_in, group in itertools.groupby(operations, is_built_in):
        run: list[Any] = list(group)
        yield from run if are_built_in else [_Functions(run)]


def _in_turn(steps: _Numbered, columns: Columns, chance: Array) -> Columns:
    for number, step in steps:
        columns = step._on_columns(columns, branch(chance, number) if step._is_random else chance)
    return columns


def _has_large_images(steps: _Numbered, columns: Columns) -> bool:
    if len(columns[0]) <= _LARGE_IMAGES_AT_ONCE or not any(step._is_costly for _, step in steps):
        return False
    first: Any = next(blocks.rows_of(columns[0]))
    size = first.width * first.height * len(first.getbands()) if is_pillow(first) else first.nbytes
    growth = _USUAL_COMPRESSION if any(step._decodes for _, step in steps) else 1
    return size * growth >= _LARGE_IMAGE_BYTES


def _in_pieces(steps: _Numbered, columns: Columns, chance: Array, threads: int) -> Columns:
    def run_piece(start: int) -> Columns:
        span = slice(start, start + _LARGE_IMAGES_AT_ONCE)
        return _in_turn(steps, blocks.select(columns, span), chance[span])

    starts = range(0, len(columns[0]), _LARGE_IMAGES_AT_ONCE)
    if threads == 1:
        return _joined(map(run_piece, starts), len(columns[0]))
    # The threads end with the block, so none is alive when the process forks.
    pool = ThreadPoolExecutor(threads)
    try:
        return _joined(pool.map(run_piece, starts), len(columns[0]))
    finally:
        pool.shutdown(cancel_futures=True)


def _joined(pieces: Iterator[Columns], rows: int) -> Columns:
    """Copy each piece into place as it comes, while the later ones are still being made."""
    whole: list[Values] = []
    done = 0
    for piece in pieces:
        whole = whole or [
            np.empty((rows, *part.shape[1:]), part.dtype) if isinstance(part, np.ndarray) else []
            for part in piece
        ]
        if len(piece) != len(whole):
            raise ValueError(f"Some rows gave {len(whole)} value(s), and others {len(piece)}.")
        for index, (column, part) in enumerate(zip(whole, piece, strict=True)):
            if _fits(part, column):
                column[done : done + len(part)] = part
            else:
                whole[index] = [*blocks.rows_of(column[:done]), *blocks.rows_of(part)]
        done += len(piece[0])
    return tuple(whole)


def _fits(part: Values, column: Values) -> bool:
    if isinstance(part, list) or isinstance(column, list):
        return False
    return (part.shape[1:], part.dtype) == (column.shape[1:], column.dtype)
