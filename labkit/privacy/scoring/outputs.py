"""What a model says about each row of a pool, reduced to a few numbers a row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from labkit.core.calls import first_tensor
from labkit.core.conversion import share_array
from labkit.core.tensor import to_torch
from labkit.privacy.data.pool import ROWS_AT_ONCE, Pool
from labkit.privacy.scoring.tasks import Classes, Regression, Tokens
from labkit.privacy.subjects import predictor
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.train.step.outputs import logits_in

Outputs = dict[str, Array]  # The task's readings. `is_correct` is always among them.
Part = tuple[Array, torch.Tensor, torch.Tensor]  # Positions, outputs and labels.

_SEQUENCES_AT_ONCE = 32
_VALUES_AT_ONCE = 1 << 17


class Scorer:
    """Runs models over a pool, in batches of one size, since some networks take no other."""

    def __init__(self, pool: Pool, batch_size: int | None) -> None:
        self.pool = pool
        usual = _SEQUENCES_AT_ONCE if isinstance(pool.task, Tokens) else ROWS_AT_ONCE
        self._batch_size = batch_size or usual
        self.classes = 0  # Of the latest model.

    def outputs(self, model: Any, who: str, positions: Array | None = None) -> Outputs:
        """Outputs are taken for logits, unless those of all rows can be probabilities."""
        pool = self.pool
        positions = np.arange(len(pool)) if positions is None else positions
        # Allocated ahead: small results between large batches would fragment the heap.
        tables: dict[bool, Outputs] = {True: {}, False: {}}
        for span, values, labels in self.raw(model, who, positions):
            if not pool.task.can_be_probabilities(values):
                tables.pop(True, None)
            for are_probabilities, table in tables.items():
                for name, each in pool.task.readings(values, labels, are_probabilities).items():
                    if name not in table:
                        table[name] = np.zeros(len(pool), each.numpy().dtype)
                    table[name][span] = each.numpy()
        found = {"is_correct": np.zeros(len(pool), bool)} | tables[True in tables]
        return found if len(positions) == len(pool) else {n: c[positions] for n, c in found.items()}

    def raw(self, model: Any, who: str, positions: Array) -> Iterator[Part]:
        """Yield checked outputs on the CPU. Small batches are joined, which saves time."""
        predict = predictor(model, self.pool)
        waiting: list[Part] = []
        for span, inputs, labels in self.pool.batches(positions, self._batch_size):
            part = self._arranged(span, predict(*inputs), labels, who)
            is_alike = waiting and waiting[0][1].shape[1:] == part[1].shape[1:]
            if waiting and not (is_alike and len(waiting) * part[1].numel() < _VALUES_AT_ONCE):
                yield self._checked(waiting, who)
                waiting = []
            waiting.append(part)
        yield self._checked(waiting, who)

    def _arranged(self, span: Array, output: Any, labels: Array, who: str) -> Part:
        pool, found = self.pool, tensor_in(output)
        values = None if found is None else pool.task.arranged(found, torch.empty(labels.shape))
        if values is None:
            wanted = "an output for each label of"
            if isinstance(pool.task, Classes | Tokens):
                wanted = "a row of logits or probabilities for each label of"
            raise ValueError(
                f"{pool.owner}: {who} must give {wanted} a batch, but gave "
                f"{checks.describe(output)} for labels of shape {labels.shape}. The task was taken "
                f"to be '{pool.task.name}'; 'task' names another."
            )
        if not (values.is_floating_point() or isinstance(pool.task, Regression)):
            raise ValueError(
                f"{pool.owner}: {who} must give logits or probabilities, but gave "
                f"{values.dtype} values, as for predicted classes. If they are quantities, pass "
                "task='regression'."
            )
        known = pool.labels[span] if isinstance(pool.task, Classes) else pool.task.canonical(labels)
        return span, values[: len(span)].clone(), torch.tensor(known[: len(span)])

    def _checked(self, parts: list[Part], who: str) -> Part:
        pool, (spans, outputs, each_labels) = self.pool, zip(*parts, strict=True)
        positions, labels = np.concatenate(spans), torch.cat(each_labels)
        values = torch.cat(outputs).to("cpu")
        values = values.float() if isinstance(pool.task, Tokens) else values.double()
        if isinstance(pool.task, Classes | Tokens):
            self.classes = max(2, values.shape[-1])
            self._check_classes(positions, labels, who)
        if (broken := positions[~values.isfinite().flatten(1).all(dim=1).numpy()]).size:
            raise ValueError(
                f"{pool.owner}: {who} gave non-finite outputs (NaN or infinity) for "
                f"{pool.describe(broken)}. Check those inputs, and whether training diverged."
            )
        return positions, values, labels

    def _check_classes(self, positions: Array, labels: torch.Tensor, who: str) -> None:
        pool, largest = self.pool, self.pool.labels
        if isinstance(pool.task, Tokens):
            largest = np.zeros(len(pool), int)
            largest[positions] = labels.where(labels != pool.task.ignored, 0).amax(dim=1).numpy()
        if (strays := np.flatnonzero(largest >= self.classes)).size:
            raise ValueError(
                f"{pool.owner}: {who} has {self.classes} classes, so labels must be from 0 to "
                f"{self.classes - 1}, but they are out of range, up to {largest.max()}, in "
                f"{pool.describe(strays)}."
            )


def tensor_in(output: Any) -> torch.Tensor | None:
    """Return the `logits` of what a model gave, or else its first array."""
    output = logits_in(output)
    found = share_array(output) if isinstance(output, np.ndarray) else first_tensor((output,))
    return None if found is None else to_torch(found).detach()
