"""What a run's batches show of its data: their order, repeats, leaks, and any signal."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from labkit.diagnostics.measures import tensors_of
from labkit.diagnostics.rows.signal import has_signal
from labkit.runtime.devices import sent
from labkit.runtime.dtypes import Array

Tensors = Sequence[torch.Tensor]

REPEATS_THAT_TELL = 10
_KEPT_ROWS, _KEPT_COLUMNS = 1024, 1024
_MOST_LABELLED_BATCHES, _MOST_VALIDATION_ROWS = 256, 100_000
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_TELLING_BITS = 40  # Rows with so much to them are not equal by chance.


class Rows(NamedTuple):
    """One batch of a step, as its loop has it."""

    columns: Sequence[Any]
    has_label: bool = False
    find_ids: Callable[[], Array | None] | None = None

    @property
    def inputs(self) -> list[torch.Tensor]:
        given = self.columns[:-1] if self.has_label else self.columns
        return [each for each in tensors_of(list(given)) if each.numel()]

    @property
    def label(self) -> torch.Tensor | None:
        found = list(tensors_of(self.columns[-1])) if self.has_label else []
        return found[0] if len(found) == 1 else None


class Overlap(NamedTuple):
    """The validation rows that are training rows too."""

    rows: Array  # Counted in the order of the validation's batches.
    distinct: int
    validated: int
    trained: int  # How many distinct training rows they were compared with.
    by_chance: float  # The share that coarse inputs could have in common without any leak.
    is_in_doubt: bool  # They may be training rows that were measured beside the validation.


class BatchHistory:
    """Tensors stay on their device until a rule asks.

    Attributes:
        labels: The class numbers of some batches, each as an array.
        repeats: For how many steps from the first the batch has been the very same.
        rows: How many rows the first batch had.
        whole: How many rows the data is known to have, or None.
    """

    def __init__(self, most_digests: int = 0) -> None:
        self.repeats = self.rows = 0
        self.whole: int | None = None
        self.has_varied = self.has_all_digests = self.is_validated = False
        self.are_tokens = self._are_classes = False
        self.is_augmented = False  # A second pass has brought other rows than the first.
        self.are_rows_whole = True  # Otherwise the network is given them a piece at a time.
        self._labels: list[torch.Tensor] = []
        self._read: list[Array] = []
        self._first: torch.Tensor | None = None
        self._room = most_digests
        self._digests: list[torch.Tensor] = []
        self._validation: list[torch.Tensor] = []
        self._excerpts: list[tuple[torch.Tensor, torch.Tensor | None]] = []
        self._excerpt_rows = 0
        self._signal: tuple[int, bool | None] = 0, None
        self._overlap: tuple[int, Overlap | None] = 0, None

    @property
    def labels(self) -> list[Array]:
        self._read += [each.numpy(force=True) for each in self._labels[len(self._read) :]]
        return self._read

    @property
    def kept_rows(self) -> int:
        """How many distinct rows `signal` goes by."""
        return len(self._table(needs_labels=True)[0])

    @property
    def wants_rows(self) -> bool:
        return self._excerpt_rows < _KEPT_ROWS

    @property
    def wants_digests(self) -> bool:
        return self._room > 0 and not self.has_all_digests

    def add_step(self, everything: Tensors) -> None:
        """Compare all that a step was given with what the first was, until they differ."""
        if self.has_varied or not everything:
            return
        digest = torch.stack([digests_of([each.reshape(1, -1)]).cpu() for each in everything])
        self._first = digest if self._first is None else self._first
        self.has_varied = not torch.equal(digest, self._first)
        self.repeats += not self.has_varied

    def add_inputs(self, inputs: Tensors) -> None:
        if inputs and self.wants_digests:
            self._digests.append(digests := digests_of(inputs))
            self._room -= len(digests)

    def add_rows(self, inputs: Tensors, labels: torch.Tensor | None, are_classes: bool) -> None:
        """`labels` has one class number or one quantity for each row."""
        if labels is not None and are_classes and len(self._labels) < _MOST_LABELLED_BATCHES:
            self._labels.append(labels[:_KEPT_ROWS].clone())
        if inputs and self.wants_rows:
            tables = [each.reshape(len(each), -1) for each in _with_the_same_rows(inputs)]
            stride = math.ceil(sum(each.shape[1] for each in tables) / _KEPT_COLUMNS)
            rows = torch.linspace(0, len(tables[0]) - 1, min(len(tables[0]), _KEPT_ROWS)).long()
            rows = sent(rows, tables[0].device)
            excerpt = torch.cat([each[:, ::stride][rows].float() for each in tables], 1)
            self._excerpts.append(
                (excerpt, None if labels is None else labels[rows.to(labels.device)])
            )
            self._excerpt_rows += len(excerpt)
            self._are_classes, self.are_tokens = are_classes, not inputs[0].is_floating_point()

    def add_validation(self, digests: Sequence[torch.Tensor]) -> None:
        """Take the digests of the first validation's batches."""
        if not self.is_validated:
            self._validation, self.is_validated = list(digests), True

    def note_second_pass(self, inputs: Tensors) -> None:
        if inputs and self._digests:
            is_known = torch.isin(digests_of(inputs), torch.cat(self._digests))
            self.is_augmented = bool(is_known.float().mean() < 0.5)

    def note_if_complete(self) -> None:
        """A loop tells no end of its data, but after that its batches bring nothing new."""
        count = max(4, 96 // len(self._digests[0])) if self._digests else 4  # Of batches.
        if self.wants_digests and len(self._digests) >= 2 * count:
            earlier, later = torch.cat(self._digests[:-count]), torch.cat(self._digests[-count:])
            self.has_all_digests = len(later.unique()) >= 64 and bool(
                torch.isin(later, earlier).all()
            )

    def overlap(self, may_hold_training_rows: bool) -> Overlap | None:
        """A loop of the user's may also run its training rows without gradients."""
        if not (self._validation and self._digests):
            return None
        if self._overlap[0] != len(self._digests):
            self._overlap = len(self._digests), self._compared(may_hold_training_rows)
        return self._overlap[1]

    def signal(self) -> bool | None:
        """Tell whether simple models find the labels in the inputs; None with too few rows."""
        if self._signal[0] != len(self._excerpts):
            table, labels = self._table(needs_labels=True)
            found = (
                has_signal(table, labels, self._are_classes, self.are_tokens)
                if len(table)
                else None
            )
            self._signal = len(self._excerpts), found
        return self._signal[1]

    def has_a_long_tail(self) -> bool:
        """Tell rare classes, and targets such as prices whose largest are far above the usual."""
        kept = [y.cpu().double().numpy(force=True) for _, y in self._excerpts if y is not None]
        if not kept:
            return False
        if self._are_classes:
            counts = np.unique(np.concatenate(kept), return_counts=True)[1]
            return bool(counts.max() > 4 * counts.min())
        sizes = np.abs((targets := np.concatenate(kept)) - np.median(targets))
        return bool(np.percentile(sizes, 97) > 3 * np.percentile(sizes, 75))

    def are_continuous(self) -> bool:
        table = self._table()[0]
        return bool((table != table.round()).mean() > 0.2) if table.size else False

    def _table(self, needs_labels: bool = False) -> tuple[Array, Array]:
        """Return the distinct rows that were kept, filled up with zeros, and their labels."""
        kept = [(x, y) for x, y in self._excerpts if y is not None or not needs_labels]
        if not kept:
            return np.empty((0, 0)), np.empty(0)
        width = max(x.shape[1] for x, _ in kept)
        table = torch.cat([torch.nn.functional.pad(x, (0, width - x.shape[1])) for x, _ in kept])
        first = np.unique(digests_of([table]).numpy(force=True), return_index=True)[1]
        labels = [
            np.zeros(len(x)) if y is None else y.cpu().double().numpy(force=True) for x, y in kept
        ]
        return np.nan_to_num(table.numpy(force=True)[first]), np.concatenate(labels)[first]

    def _compared(self, may_hold_training_rows: bool) -> Overlap:
        batches = [each.numpy(force=True) for each in self._digests]
        trained = np.unique(np.concatenate(batches))
        validated = [each.numpy(force=True) for each in self._validation]
        digests = np.concatenate(validated)
        is_shared = np.isin(digests, trained)
        is_in_doubt = may_hold_training_rows and _is_another_set(
            is_shared, list(map(len, validated))
        )
        by_chance = 0.0
        if is_shared.any() and not _are_telling(self._table()[0]):
            pairs = sum(math.comb(len(each), 2) for each in batches[:256])
            counts = (np.unique(each, return_counts=True)[1] for each in batches[:256])
            equal = sum(int((each * (each - 1)).sum()) // 2 for each in counts)
            # Later passes bring the same rows again, and so no new evidence.
            passes = max(sum(map(len, batches[:256])) / len(trained), 1)
            by_chance = 2 * (equal + 3 * passes) * len(trained) / max(pairs, 1)
        distinct = len(np.unique(digests[is_shared]))
        return Overlap(
            np.flatnonzero(is_shared), distinct, len(digests), len(trained), by_chance, is_in_doubt
        )


def digests_of(inputs: Tensors) -> torch.Tensor:
    """Return a number for each row, which padding with zeros, or under a mask, does not change."""
    total: Any = 0
    for number, each in enumerate(_zero_where_masked(_with_the_same_rows(inputs))):
        values = each.detach().reshape(len(each), -1).contiguous()
        bits = values.view(_INTEGERS[values.element_size()])
        total = total + (bits * _factors(number, bits.shape[1], bits.device)).sum(1)
    return torch.as_tensor(total)


def validation_has_room(digests: Sequence[torch.Tensor]) -> bool:
    return not digests or len(digests) * len(digests[0]) < _MOST_VALIDATION_ROWS


@functools.lru_cache(16)
def _factors(number: int, count: int, device: torch.device) -> torch.Tensor:
    drawn = np.random.default_rng(number).integers(-(2**63), 2**63, count, np.int64)
    with torch.inference_mode(False):
        return sent(torch.from_numpy(drawn | 1), device)


def _zero_where_masked(inputs: Tensors) -> Tensors:
    """Beside token ids, a mask holds ones and then zeros. Other values pad the ids and labels."""
    ids = [each for each in inputs if each.dim() == 2 and not each.is_floating_point()]
    if len(ids) < 2 or any(each.shape != ids[0].shape for each in ids):
        return inputs
    is_kept = torch.ones_like(ids[0], dtype=torch.bool)
    for each in map(torch.Tensor.long, ids):
        is_a_mask = (each[:, 0] == 1).all() & (each.diff() <= 0).all() & (each >= 0).all()
        is_kept &= (each != 0) | ~is_a_mask
    return [each * is_kept if any(each is other for other in ids) else each for each in inputs]


def _with_the_same_rows(inputs: Tensors) -> Tensors:
    tables = [torch.atleast_1d(each) for each in inputs]
    return [
        each for each in tables if len(each) == len(tables[0]) and each.device == tables[0].device
    ]


def _is_another_set(is_shared: Array, sizes: list[int]) -> bool:
    """Tell shared rows that fill some batches at one end, and leave all the others alone."""
    parts = np.split(is_shared, np.cumsum(sizes)[:-1])
    touched = [at for at, each in enumerate(parts) if each.any()]
    if not touched:
        return False
    span = np.concatenate(parts[touched[0] : touched[-1] + 1])
    # Slices that overlap end in the middle of a batch.
    is_a_slice = not span.all() and np.trim_zeros(span).all() and span.sum() > 2
    return not is_a_slice and span.mean() * (len(is_shared) - len(span)) >= 5


def _are_telling(table: Array) -> bool:
    if len(table) < 16:
        return False
    bits = 0.0
    for column in table.T:
        shares = np.unique(column, return_counts=True)[1] / len(column)
        bits -= float(shares @ np.log2(shares))
        if bits >= _TELLING_BITS or (len(shares) > 0.9 * len(column) and (column % 1).any()):
            return True
    return False
