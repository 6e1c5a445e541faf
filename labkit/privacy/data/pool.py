"""Members and non-members as one numbered pool, of which every model sees the same rows."""

import functools
from collections.abc import Iterator

import numpy as np

from labkit.dataset import planner
from labkit.dataset.blocks import Column
from labkit.dataset.plan import Plan
from labkit.privacy.data.digests import digests_of, digests_of_source
from labkit.privacy.data.rows import FIXED_DRAWS, Rows
from labkit.privacy.data.union import differ_in_scale, form_of, rows_at_once, sample_of, views_of
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.pitfalls import refuse

_MOST_NAMED_ROWS = 5


class Pool:
    """The members, and then the non-members.

    `differences` says how the sets differ beyond membership, and `doubts` what else is amiss.
    """

    def __init__(self, owner: str, sets: dict[str, Rows]) -> None:
        self.owner, self.names = owner, tuple(sets)
        members, others = self._sets = tuple(sets.values())
        self.numbers = np.concatenate([members.numbers, others.numbers])
        self.member_count = len(members.numbers)
        self.is_member = np.arange(len(self)) < self.member_count
        self.batch_size, self.feature_names = members.batch_size, members.feature_names
        self.input_names = members.transformed.columns[:-1]
        self.transforms = [stage.describe() for stage in members.maps]
        self.doubts: list[str] = []
        self._check_forms(members, others)
        self._views = views_of(members, others)
        self._read = planner.merge_maps(self._views.for_scoring).reader(FIXED_DRAWS)
        self.labels, self._scored_digests = self._labels_and_digests()
        self.digests = self._steady_digests()
        self.differences = list(self._differences())
        if members.changes_each_pass:
            refuse(
                f"'{self.names[0]}' takes other rows from a shuffle or a sampler on each pass, so "
                "a model that trained on it may have seen more rows than these. Fix the rows with "
                "split(), or with shuffle=False before take(). Of a shard, give the whole dataset."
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

    def for_training(self) -> Plan:
        first, second = (form_of(rows.transformed)[-1][1] for rows in self._sets)
        if first != second:
            raise ValueError(
                f"{self.owner}: references train on both sets, so their labels need one form, but "
                f"have the shapes {first} and {second}."
            )
        return self._views.for_training

    def in_both_sets(self) -> Array:
        """Return the positions of rows whose inputs and label occur in the other set too."""
        is_shared = np.zeros(len(self), bool)
        for digests in (self.digests, self._scored_digests):
            shared = np.intersect1d(digests[self.is_member], digests[~self.is_member])
            is_shared |= np.isin(digests, shared)
        return np.flatnonzero(is_shared)

    @functools.cached_property
    def distinct(self) -> tuple[Array, Array]:
        """The first copy of each row within its set, and for each row, which that is."""
        first_copy = np.empty(len(self), int)
        for side in (np.flatnonzero(self.is_member), np.flatnonzero(~self.is_member)):
            _, firsts, which = np.unique(self.digests[side], True, True)
            first_copy[side] = side[firsts][which]
        positions = np.flatnonzero(first_copy == np.arange(len(self)))
        return positions, np.searchsorted(positions, first_copy)

    def _check_forms(self, members: Rows, others: Rows) -> None:
        forms = [form_of(rows.transformed)[:-1] for rows in (members, others)]
        first, second = ([(dtype.kind == "f", shape) for dtype, shape in form] for form in forms)
        if first != second:
            texts = [", ".join(f"{dtype} {shape}" for dtype, shape in form) for form in forms]
            raise ValueError(
                f"{self.owner}: an input of '{self.names[0]}' is {texts[0]}, but one of "
                f"'{self.names[1]}' is {texts[1]}. Prepare both sets alike."
            )
        names = list(members.feature_names), list(others.feature_names)
        if all(names) and names[0] != names[1]:
            raise ValueError(
                f"{self.owner}: the two sets need the same columns in the same order, but have "
                f"{checks.describe(names[0])} and {checks.describe(names[1])}."
            )

    def _labels_and_digests(self) -> tuple[Array, Array]:
        labels, digests = np.empty(len(self), np.int64), np.empty(len(self), np.uint64)
        size = rows_at_once(self._views.for_scoring)
        for first, stop in self._sides():  # Each set may have its own form of label.
            for positions in np.array_split(np.arange(first, stop), -(-(stop - first) // size)):
                *inputs, label = self._read(positions)
                labels[positions] = self._class_numbers(self._stacked(label), positions)
                digests[positions] = digests_of((*inputs, labels[positions]))
        return labels, digests

    def _steady_digests(self) -> Array:
        """Return digests that random transforms do not change."""
        if self._views.is_scored_plain:
            return self._scored_digests
        parts = [None if s.holds_one_draw else digests_of_source(s.stored) for s in self._sets]
        if parts[0] is not None and parts[1] is not None:
            return np.concatenate([parts[0], parts[1]])
        self.doubts.append(
            "Rows that are augmented in this way cannot be known again, so rows in both sets may "
            "go unnoticed, and saved references may not fit."
        )
        return self._scored_digests

    def _differences(self) -> Iterator[str]:
        if not self._views.are_treated_alike:
            yield (
                "The two sets cannot be given the same random augmentation. A difference between "
                "them may pass for a leak, or hide one. Pass both without augmentation, and "
                "augment with 'map' on the members or inside 'train'."
            )
        if differ_in_scale(*(self.inputs(sample_of(*side))[0] for side in self._sides())):
            yield (
                f"The inputs of '{self.names[0]}' and '{self.names[1]}' differ in level or spread. "
                "An attack can exploit that without any leak. Draw and prepare both sets alike."
            )

    def _sides(self) -> list[tuple[int, int]]:
        return [(0, self.member_count), (self.member_count, len(self))]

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
