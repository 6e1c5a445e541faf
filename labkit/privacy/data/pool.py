"""Members and non-members as one numbered pool, of which every model sees the same rows."""

from collections.abc import Callable, Iterator

import numpy as np

from labkit.dataset import blocks, planner
from labkit.dataset.blocks import Column
from labkit.dataset.plan import Plan
from labkit.privacy.data.coding import Coding
from labkit.privacy.data.digests import digests_of, digests_of_source
from labkit.privacy.data.roster import Roster
from labkit.privacy.data.rows import FIXED_DRAWS, Rows
from labkit.privacy.data.union import differ_in_scale, form_of, rows_at_once, sample_of, views_of
from labkit.privacy.scoring.tasks import Classes, LabelError, Task
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.pitfalls import refuse

Batch = tuple[Array, list[Array], Array]  # Positions, inputs and labels.

ROWS_AT_ONCE = 256


class Pool(Roster):
    """`labels` holds a number for each row: its class, or another that the task groups it by.

    Args:
        task_of: It may read the pool's `batches` and `some_labels`.
        coding: What the rows' numbers stand for, to a scikit-learn model.
    """

    def __init__(
        self,
        owner: str,
        sets: dict[str, Rows],
        task_of: Callable[["Pool"], Task],
        coding: Coding | None = None,
    ) -> None:
        super().__init__(owner, {name: rows.numbers for name, rows in sets.items()})
        self.coding = coding or Coding()
        members, others = self._sets = tuple(sets.values())
        self.batch_size, self.feature_names = members.batch_size, members.feature_names
        self.input_names, self.padding = members.transformed.columns[:-1], members.padding
        self.transforms = [stage.describe() for stage in members.maps]
        self._check_forms(members, others)
        self._views = views_of(members, others)
        self._read = planner.merge_maps(self._views.for_scoring).reader(FIXED_DRAWS)
        self._shapes = np.zeros(len(self), int)  # Rows of one shape have one number.
        self._scored_digests = np.zeros(len(self), np.uint64)
        self.largest_class = 0
        self.task = task_of(self)
        self.labels, self.sizes = self._read_all()
        if isinstance(self.task, Classes):
            self.largest_class = int(self.labels.max())
        self.digests = self._steady_digests()
        self.differences += self._differences()
        if members.changes_each_pass:
            refuse(
                f"'{self.names[0]}' takes other rows from a shuffle or a sampler on each pass, so "
                "a model that trained on it may have seen more rows than these. Fix the rows with "
                "split(), or with shuffle=False before take(). Of a shard, give the whole dataset."
            )

    @property
    def is_ragged(self) -> bool:
        return bool(self._shapes.any())

    def inputs(self, positions: Array) -> list[Column]:
        return list(self._read(positions)[:-1])

    def some_labels(self) -> list[Array]:
        """Return those of some members, as they were given."""
        labels = list(blocks.rows_of(self._read(sample_of(0, self.member_count))[-1]))
        self._check_are_numbers(labels[0])
        return labels

    def batches(self, positions: Array, size: int) -> Iterator[Batch]:
        """Yield the rows in batches. A short one is filled up, unless rows differ in shape."""
        size = min(size, max(len(self), ROWS_AT_ONCE))
        if self.padding:  # As in training; and the padding must not depend on membership.
            parts = [positions[np.argsort(self._scored_digests[positions], kind="stable")]]
        else:
            positions = positions[np.argsort(self._shapes[positions], kind="stable")]
            parts = np.split(positions, np.flatnonzero(np.diff(self._shapes[positions])) + 1)
        is_filled = self.padding or not self.is_ragged
        for span in (part[at : at + size] for part in parts for at in range(0, len(part), size)):
            block = self._read(np.resize(span, size) if is_filled else span)
            labels = block[-1]
            if (
                isinstance(labels, list)
                and not self.is_ragged
                and len(set(map(np.shape, labels))) > 1
            ):
                # The two sets write their labels in different ways.
                block = *block[:-1], np.concatenate([self.task.canonical(y[None]) for y in labels])
            *inputs, label = self._sets[0].stacked(block)
            yield span, inputs, label

    def why_not_for_training(self, batch_size: int) -> str:
        first, second = (form_of(rows.transformed)[-1][1] for rows in self._sets)
        if len(first) != len(second) or (first != second and not self.is_ragged):
            return f"the two sets' labels need one form, but have the shapes {first} and {second}"
        if self.is_ragged and not self.padding and batch_size > 1:
            return "the rows differ in shape, and 'members' is not given in padded batches"
        return ""

    def for_training(self) -> Plan:
        return self._views.for_training

    def in_both_sets(self) -> Array:
        return np.union1d(super().in_both_sets(), self._in_both_sets(self._scored_digests))

    def _check_forms(self, members: Rows, others: Rows) -> None:
        forms = [form_of(rows.transformed)[:-1] for rows in (members, others)]
        first, second = ([(dtype.kind == "f", len(shape)) for dtype, shape in f] for f in forms)
        shapes = [_shapes_in(rows) for rows in (members, others)]
        are_fixed = len(shapes[0]) == len(shapes[1]) == 1 and not members.padding
        if first != second or (are_fixed and shapes[0] != shapes[1]):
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

    def _read_all(self) -> tuple[Array, Array]:
        """Note each row's shape and digest. Return its label's number, and its input's size."""
        keys, sizes, size = [], np.empty(len(self), int), rows_at_once(self._views.for_scoring)
        shapes: dict[object, int] = {}
        for first, stop in self._sides():  # Each set may have its own form of label.
            for positions in np.array_split(np.arange(first, stop), -(-(stop - first) // size)):
                *inputs, given = self._read(positions)
                is_even = not any(isinstance(each, list) for each in (*inputs, given))
                for at in [slice(None)] if is_even else map(_only, range(len(positions))):
                    *own, label = (np.asarray(column[at]) for column in (*inputs, given))
                    label, rows = self._canonical(label, positions[at]), positions[at]
                    shape = tuple(each.shape[1:] for each in (*own, label))
                    self._shapes[rows] = shapes.setdefault(shape, len(shapes))
                    self._scored_digests[rows], sizes[rows] = (
                        digests_of((*own, label)),
                        own[0][0].size,
                    )
                    keys.append(self.task.keys(label))
        return np.concatenate(keys), sizes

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

    def _check_are_numbers(self, labels: Array) -> None:
        if labels.dtype.kind not in "biuf":
            raise TypeError(
                f"{self.owner}: labels must be class numbers or quantities, but are {labels.dtype}."
            )

    def _canonical(self, labels: Array, positions: Array) -> Array:
        self._check_are_numbers(labels)
        try:
            return self.task.canonical(labels)
        except LabelError as error:
            shown = np.array2string(labels[~error.is_good][0], threshold=12)
            raise ValueError(
                f"{self.owner}: a label must be {error}, but it is {shown} in "
                f"{self.describe(positions[~error.is_good][:1])}. The task was taken to be "
                f"'{self.task.name}'; 'task' names another."
            ) from None


def _only(index: int) -> slice:
    return slice(index, index + 1)


def _shapes_in(rows: Rows) -> set[tuple[tuple[int, ...], ...]]:
    inputs = rows.transformed.reader(FIXED_DRAWS)(sample_of(0, len(rows.numbers)))[:-1]
    return {
        tuple(each.shape for each in row) for row in zip(*map(blocks.rows_of, inputs), strict=True)
    }
