"""Taking what is still wanted of each step's batches. After the first few that is little."""

from collections.abc import Sequence

import torch

from labkit.diagnostics import surroundings
from labkit.diagnostics.rows.batches import REPEATS_THAT_TELL, BatchHistory, Rows
from labkit.diagnostics.rows.scores import Reading

_LABELLED_AT_FIRST, _LABELLED_INTERVAL, _LABELLED_UNTIL = 32, 25, 2000


class Intake:
    def __init__(self, batches: BatchHistory, steps_in_pass: int | None, is_a_loop: bool) -> None:
        self.reading: Reading | None = None  # Of the labels, once a loss has been traced.
        self._batches, self._steps_in_pass, self._is_a_loop = batches, steps_in_pass, is_a_loop
        self._count = self._idle_until = 0

    @property
    def wants_labels(self) -> bool:
        """Of the next step."""
        is_due = not self._count % _LABELLED_INTERVAL and self._count <= _LABELLED_UNTIL
        return self._count < _LABELLED_AT_FIRST or is_due

    def take(
        self, rows: Sequence[Rows], label: torch.Tensor | None, everything: Sequence[torch.Tensor]
    ) -> None:
        """`label` is what a traced loss got; `everything` all the step's inputs, if not `rows`."""
        if self._count < self._idle_until and label is None:
            self._count += 1
            return
        batches, wants_labels = self._batches, self.wants_labels or label is not None
        may_repeat = not batches.has_varied and (
            batches.repeats < REPEATS_THAT_TELL or wants_labels
        )
        if self._count == self._steps_in_pass and batches.has_all_digests and rows:
            batches.note_second_pass(rows[0].inputs)
        self._count += 1
        if not (wants_labels or may_repeat or batches.wants_digests):
            self._idle_until = self._count + -self._count % _LABELLED_INTERVAL
            if self._steps_in_pass is not None and self._count <= self._steps_in_pass:
                self._idle_until = min(self._idle_until, self._steps_in_pass)
        elif rows and rows[-1].inputs:
            if may_repeat:
                self._see_repeat(rows, everything)
            if batches.wants_digests:
                for each in rows:
                    batches.add_inputs(each.inputs)
                batches.has_all_digests = (
                    batches.wants_digests and self._count == self._steps_in_pass
                )
            if wants_labels:
                self._see_labels(rows[-1], label)

    def _see_labels(self, rows: Rows, seen_label: torch.Tensor | None) -> None:
        inputs, label, reading = rows.inputs, rows.label, self.reading
        if label is None and (label := seen_label) is not None:
            # A network that computes its own loss is given the labels too.
            inputs = [each for each in inputs if not _is_copy(each, label)] or inputs
        count = len(torch.atleast_1d(inputs[0]))
        if (
            label is None
            or reading is None
            or reading.kind == "other"
            or label.shape[:1] != (count,)
        ):
            self._batches.add_rows(inputs, None, False)
        elif label.numel() == count or (label.is_floating_point() and reading.kind == "classes"):
            self._batches.add_rows(inputs, reading.labels(label), reading.kind == "classes")

    def _see_repeat(self, rows: Sequence[Rows], everything: Sequence[torch.Tensor]) -> None:
        batches, first = self._batches, torch.atleast_1d(rows[-1].inputs[0])
        given = (each for part in rows for each in (*part.inputs, part.label) if each is not None)
        batches.add_step(everything or list(given))
        batches.rows = batches.rows or len(first)
        if self._steps_in_pass is not None:
            batches.whole = batches.rows * self._steps_in_pass
        elif batches.repeats == REPEATS_THAT_TELL and self._is_a_loop:
            batches.whole = surroundings.rows_around(first)


def _is_copy(given: torch.Tensor, label: torch.Tensor) -> bool:
    return given.numel() == label.numel() and bool((given.flatten() == label.flatten()).all())
