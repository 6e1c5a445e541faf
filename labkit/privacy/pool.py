"""Members and non-members as one numbered pool, of which every model sees the same rows."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from labkit.dataset import blocks, planner
from labkit.dataset.blocks import Block, Column
from labkit.dataset.draws import Draws
from labkit.dataset.plan import Plan, Reader
from labkit.dataset.sources import ArraySource, Source
from labkit.privacy.rows import FIXED_DRAWS, Rows, is_random
from labkit.runtime.dtypes import Array

_MOST_KEPT_BYTES = 1 << 28  # Of transformed rows. More are transformed again for each model.
_BLOCK_BYTES = 1 << 22
_MOST_NAMED_ROWS = 5


class Pool:
    """The members, and then the non-members.

    Both sets must be treated alike, or an attack would tell them apart by their treatment. So where
    only the members are augmented, all rows train through the members' transforms and are scored
    through the non-members'.
    """

    def __init__(self, owner: str, sets: dict[str, Rows]) -> None:
        self.owner, self.names = owner, tuple(sets)
        members, others = sets.values()
        self.numbers = np.concatenate([members.numbers, others.numbers])
        self.member_count = len(members.numbers)
        self.is_member = np.arange(len(self)) < self.member_count
        self.batch_size, self.feature_names = members.batch_size, members.feature_names
        self.doubts: list[str] = []
        self._check_forms(members, others)
        self.for_training, self._for_scoring = self._plans(members, others)
        self._read = planner.merge_maps(self._for_scoring).reader(FIXED_DRAWS)
        self.labels, self.digests = self._identified(members, others)
        if members.changes_each_pass:
            self.doubts.append(
                f"'{self.names[0]}' takes other rows from a shuffle on each pass, so a model that "
                "trained on it has seen more rows than these, and these less often. Fix the rows "
                "with split(), or with shuffle=False before take()."
            )

    def __len__(self) -> int:
        return len(self.numbers)

    def inputs(self, positions: Array) -> list[Array]:
        return [self._stacked(column) for column in self._read(positions)[:-1]]

    def describe(self, positions: Array) -> str:
        """Name rows as the user knows them."""
        parts = []
        for name, is_member in zip(self.names, (True, False), strict=True):
            numbers = self.numbers[positions[self.is_member[positions] == is_member]].tolist()
            listed = ", ".join(map(str, numbers[:_MOST_NAMED_ROWS]))
            more = len(numbers) - _MOST_NAMED_ROWS
            rest = f" and {more:,} more" if more > 0 else ""
            if numbers:
                parts.append(f"row{'s' * (len(numbers) > 1)} {listed}{rest} of '{name}'")
        return ", and ".join(parts)

    def in_both_sets(self) -> Array:
        """Return the positions of rows whose inputs and label occur in the other set too."""
        shared = np.intersect1d(self.digests[self.is_member], self.digests[~self.is_member])
        return np.flatnonzero(np.isin(self.digests, shared))

    def _check_forms(self, members: Rows, others: Rows) -> None:
        forms = [_form(rows.transformed)[:-1] for rows in (members, others)]
        first, second = ([(dtype.kind == "f", shape) for dtype, shape in form] for form in forms)
        if first != second:
            texts = [", ".join(f"{dtype} {shape}" for dtype, shape in form) for form in forms]
            raise ValueError(
                f"{self.owner}: an input of '{self.names[0]}' is {texts[0]}, but one of "
                f"'{self.names[1]}' is {texts[1]}. Prepare both sets alike."
            )

    def _plans(self, members: Rows, others: Rows) -> tuple[Plan, Plan]:
        """Return the rows as references train on them, and as they are scored."""
        apart = _Joined(members.transformed, others.transformed)
        are_random = [s.holds_one_draw or is_random(s.transformed) for s in (members, others)]
        if not any(are_random):
            return (_kept_if_small(apart),) * 2
        are_stored_plain = not any(
            s.holds_one_draw or is_random(s.stored) for s in (members, others)
        )
        if are_stored_plain and _are_stored_alike(members, others):
            stored = _Joined(members.stored, others.stored)
            plain = [
                s for s, random in zip((members, others), are_random, strict=True) if not random
            ]
            scored = planner.rebuilt(stored, (plain or [others])[0].maps)
            return planner.rebuilt(stored, members.maps), _kept_if_small(scored)
        if all(are_random) and members.holds_one_draw == others.holds_one_draw:
            return apart, _kept_if_small(apart)
        if not all(are_random):
            self.doubts.append(
                f"Only '{self.names[are_random.index(True)]}' is randomly augmented, in a way that "
                "cannot be applied to the other set. That difference may pass for a leak, or hide "
                "one. Pass both sets without augmentation, and augment inside 'train'."
            )
        return (_kept(apart),) * 2

    def _identified(self, members: Rows, others: Rows) -> tuple[Array, Array]:
        """Return each row's label, and a digest of the row that no random transform changes."""
        labels, digests = np.empty(len(self), np.int64), np.empty(len(self), np.uint64)
        are_plain = not any(is_random(s.transformed) for s in (members, others))
        are_stored_plain = not any(is_random(s.stored) for s in (members, others))
        for positions in self._spans():
            block = self._read(positions)
            labels[positions] = self._class_numbers(self._stacked(block[-1]), positions)
            if are_plain:
                digests[positions] = _digests((*block[:-1], labels[positions]))
            elif are_stored_plain:
                rows, first = (
                    (members, 0) if self.is_member[positions[0]] else (others, self.member_count)
                )
                digests[positions] = _digests(rows.stored.reader(FIXED_DRAWS)(positions - first))
            else:  # Nothing but its place tells such a row.
                digests[positions] = _digests((positions, labels[positions]))
        return labels, digests

    def _spans(self) -> Iterator[Array]:
        """Cover the pool in blocks that each lie within one set."""
        size = min(4096, -(-_BLOCK_BYTES // planner.row_bytes(self._for_scoring)))
        for first, last in ((0, self.member_count), (self.member_count, len(self))):
            yield from (np.arange(at, min(at + size, last)) for at in range(first, last, size))

    def _class_numbers(self, labels: Array, positions: Array) -> Array:
        if labels.dtype.kind not in "biuf":
            raise TypeError(f"{self.owner}: labels must be class numbers, but are {labels.dtype}.")
        values = labels.reshape(len(labels), -1).astype(np.float64)
        if values.shape[1] > 1:
            numbers = values.argmax(axis=1)
            is_good = np.isclose(values.sum(axis=1), 1, atol=0.01) & (values >= 0).all(axis=1)
        else:
            numbers = values[:, 0]
            is_good = (numbers >= 0) & (numbers < 2**31) & (numbers == np.round(numbers))
        if not is_good.all():
            shown = np.array2string(labels[~is_good][0], threshold=12)
            raise ValueError(
                f"{self.owner}: a label must be a class number from 0, or a one-hot row, but it is "
                f"{shown} in {self.describe(positions[~is_good][:1])}. Only classifiers with one "
                "label a row can be audited."
            )
        return numbers.astype(np.int64)

    def _stacked(self, column: Column) -> Array:
        if not isinstance(column, list):
            return column
        if len(shapes := {row.shape for row in column}) > 1:
            raise ValueError(
                f"{self.owner}: all rows need one shape, but some have {shapes.pop()} and some "
                f"{shapes.pop()}. Resize or pad them to a fixed size."
            )
        return np.stack(column)


class _Joined(Source):
    """Two indexed plans, end to end, in the dtypes of the first."""

    is_indexed = True

    def __init__(self, first: Plan, second: Plan) -> None:
        super().__init__("members and non-members", first.columns)
        self._parts = first, second
        self.runs_user_code = first.runs_user_code or second.runs_user_code
        self.workers = max(first.workers, second.workers)
        self._forms = _form(first) if _form(first) != _form(second) else None

    def size(self) -> int:
        return sum(part.size() for part in self._parts)

    def reader(self, draws: Draws) -> Reader:
        first, second = (planner.merge_maps(part).reader(draws) for part in self._parts)
        border = self._parts[0].size()

        def read(positions: Array) -> Block:
            is_late = positions >= border
            if not is_late.any():
                return first(positions)
            late = self._like_the_first(second(positions[is_late] - border))
            if is_late.all():
                return late
            joined = blocks.join([first(positions[~is_late]), late])
            return blocks.select(joined, np.argsort(np.argsort(is_late, kind="stable")))

        return read

    def _like_the_first(self, block: Block) -> Block:
        """Even out what two ways of loading leave different, such as int32 and int64 labels."""
        if self._forms is None:
            return block
        return tuple(
            column.astype(dtype, copy=False)
            if isinstance(column, np.ndarray) and np.can_cast(column.dtype, dtype, "same_kind")
            else column
            for column, (dtype, _) in zip(block, self._forms, strict=True)
        )


def _form(plan: Plan) -> list[tuple[np.dtype[Any], tuple[int, ...]]]:
    rows = (next(blocks.rows_of(column)) for column in plan.reader(FIXED_DRAWS)(np.arange(1)))
    return [(row.dtype, row.shape) for row in rows]


def _are_stored_alike(members: Rows, others: Rows) -> bool:
    """Tell whether the transforms of one set can run on the rows of the other."""
    first, second = ([(d, len(shape)) for d, shape in _form(s.stored)] for s in (members, others))
    return members.stored.columns == others.stored.columns and first == second


def _kept_if_small(plan: Plan) -> Plan:
    return _kept(plan) if planner.row_bytes(plan) * plan.size() <= _MOST_KEPT_BYTES else plan


def _kept(plan: Plan) -> Plan:
    rows = -(-_BLOCK_BYTES // planner.row_bytes(plan))
    one_pass = planner.merge_maps(plan).blocks(FIXED_DRAWS, rows)
    return ArraySource("members and non-members", plan.columns, blocks.join(list(one_pass)))


def _digests(columns: Sequence[Column]) -> Array:
    """Return 64 bits for each row. Equal values give equal bits in float32 and float64 alike."""
    canonical = [
        [_canonical(row) for row in column] if isinstance(column, list) else _canonical(column)
        for column in columns
    ]
    digests = (
        hashlib.sha256(b"".join(value.tobytes() for value in row)).digest()[:8]
        for row in zip(*canonical, strict=True)
    )
    return np.frombuffer(b"".join(digests), "<u8")


def _canonical(values: Array) -> Array:
    if values.dtype.kind in "US":
        return values
    return values.astype("<f4" if values.dtype.kind == "f" or values.itemsize <= 2 else "<i8")
