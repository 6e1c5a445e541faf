"""What a model says about each row of a pool, reduced to a few numbers a row."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from labkit.core.calls import first_tensor
from labkit.core.conversion import share_array
from labkit.core.tensor import to_torch
from labkit.privacy.data.pool import Pool
from labkit.privacy.subjects import predictor
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_ROWS_AT_ONCE = 256
_VALUES_AT_ONCE = 1 << 17
_SMALLEST_PROBABILITY = 1e-45  # What float32 rounds to 0.


@dataclasses.dataclass(frozen=True)
class Outputs:
    log_odds: Array  # Of the true class.
    top_log_odds: Array  # Of the predicted class.
    entropy: Array
    predicted: Array
    classes: int

    def at(self, positions: Array) -> "Outputs":
        columns = self.log_odds, self.top_log_odds, self.entropy, self.predicted
        log_odds, top, entropy, predicted = (column[positions] for column in columns)
        return Outputs(log_odds, top, entropy, predicted, self.classes)

    @property
    def loss(self) -> Array:
        return np.logaddexp(0, -self.log_odds)


class Scorer:
    """Runs models over a pool, in batches of one size, since some networks take no other."""

    def __init__(self, pool: Pool, batch_size: int | None) -> None:
        self.pool = pool
        self._batch_size = min(batch_size or _ROWS_AT_ONCE, max(len(pool), _ROWS_AT_ONCE))

    def outputs(self, model: Any, who: str, positions: Array | None = None) -> Outputs:
        """Outputs are taken for logits, unless those of all rows can be probabilities."""
        positions = np.arange(len(self.pool)) if positions is None else positions
        # Allocated ahead: small results between large batches would fragment the heap.
        readings = {reading: np.empty((4, len(positions))) for reading in (True, False)}
        done = 0
        for span, values in self.raw(model, who, positions):
            if not _can_be_probabilities(values):
                readings.pop(True, None)
            labels = torch.from_numpy(self.pool.labels[span])
            for are_probabilities, table in readings.items():
                logits = as_logits(values, are_probabilities)
                table[:, done : done + len(span)] = _reduced(logits, labels)
            done += len(span)
        log_odds, top, entropy, predicted = readings[True in readings]
        return Outputs(log_odds, top, entropy, predicted.astype(int), max(2, values.shape[1]))

    def raw(self, model: Any, who: str, positions: Array) -> Iterator[tuple[Array, torch.Tensor]]:
        """Yield positions with the checked outputs there, as (rows, classes) in float64."""
        predict = predictor(model, self.pool)
        waiting: list[torch.Tensor] = []
        done = 0
        for start in range(0, len(positions), self._batch_size):
            batch = positions[start : start + self._batch_size]
            output = predict(*self.pool.inputs(np.resize(batch, self._batch_size)))
            waiting.append(self._as_table(output, who)[: len(batch)])
            stop = start + len(batch)
            if stop == len(positions) or (stop - done) * waiting[0].shape[1] >= _VALUES_AT_ONCE:
                values = torch.cat(waiting).to("cpu").double()
                self._check(values, who, positions[done:stop])
                yield positions[done:stop], values
                waiting, done = [], stop

    def _as_table(self, output: Any, who: str) -> torch.Tensor:
        if isinstance(output, Mapping) and "logits" in output:
            output = output["logits"]
        tensor = share_array(output) if isinstance(output, np.ndarray) else first_tensor((output,))
        shape = () if tensor is None else tuple(tensor.shape)
        if tensor is None or shape[:1] != (self._batch_size,) or sum(n > 1 for n in shape[1:]) > 1:
            raise ValueError(
                f"{self.pool.owner}: {who} must give a row of logits or probabilities for each "
                f"input, but gave {checks.describe(output)} for {self._batch_size} inputs."
            )
        if not to_torch(tensor).is_floating_point():
            raise ValueError(
                f"{self.pool.owner}: {who} must give logits or probabilities, but gave "
                f"{tensor.dtype} values, as for predicted classes."
            )
        return to_torch(tensor).detach().reshape(self._batch_size, -1).clone()

    def _check(self, values: torch.Tensor, who: str, positions: Array) -> None:
        pool, classes = self.pool, max(2, values.shape[1])
        if (strays := np.flatnonzero(pool.labels >= classes)).size and values.shape[1] == 1:
            raise ValueError(
                f"{pool.owner}: {who} gives one number a row, which can only stand for two "
                f"classes, but labels go up to {pool.labels.max()}. Regression cannot be audited."
            )
        if strays.size:
            raise ValueError(
                f"{pool.owner}: {who} has {classes} classes, so labels must be from 0 to "
                f"{classes - 1}, but they are out of range, up to {pool.labels.max()}, in "
                f"{pool.describe(strays)}."
            )
        if (broken := positions[~values.isfinite().all(dim=1).numpy()]).size:
            raise ValueError(
                f"{pool.owner}: {who} gave non-finite outputs (NaN or infinity) for "
                f"{pool.describe(broken)}. Check those inputs, and whether training diverged."
            )


def as_logits(values: torch.Tensor, are_probabilities: bool) -> torch.Tensor:
    """A single column stands for the second of two classes."""
    if values.shape[1] == 1:
        values = torch.cat([1 - values if are_probabilities else 0 * values, values], dim=1)
    return values.clamp(min=_SMALLEST_PROBABILITY).log() if are_probabilities else values


def _can_be_probabilities(values: torch.Tensor) -> bool:
    if not (values.min() >= 0 and values.max() <= 1):
        return False
    return values.shape[1] == 1 or bool(((values.sum(dim=1) - 1).abs() < 0.01).all())


def _reduced(logits: torch.Tensor, labels: torch.Tensor) -> tuple[Array, ...]:
    predicted = logits.argmax(dim=1)
    log_probabilities = logits.log_softmax(dim=1)
    entropy = -(log_probabilities.exp() * log_probabilities).sum(dim=1)
    columns = _log_odds(logits, labels), _log_odds(logits, predicted), entropy, predicted
    return tuple(column.numpy() for column in columns)


def _log_odds(logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    """Return log(p / (1 - p)) without forming 1 - p, which rounds to 0 for a sure model."""
    others = logits.scatter(1, classes[:, None], -torch.inf)
    return logits.gather(1, classes[:, None])[:, 0] - others.logsumexp(dim=1)
