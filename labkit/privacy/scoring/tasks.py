"""What a model predicts, and how its outputs for a row become one signal."""

import dataclasses
import math
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F

from labkit.runtime.dtypes import Array
from labkit.train.data.labels import USUALLY_IGNORED

Tensor = torch.Tensor
Readings = dict[str, Tensor]  # One number a row, by name.

_SMALLEST_PROBABILITY = 1e-45  # What float32 rounds to 0.
_TINY = 1e-300
LEAST_LIKELY_SHARE = 0.2  # The K of Min-K%, as Shi et al. (2024) chose it.


class LabelError(ValueError):
    """Some rows' labels do not suit the task."""

    def __init__(self, expected: str, is_good: Any) -> None:
        super().__init__(expected)
        self.is_good = is_good


class Task:
    """`readings` gives each row a `signal` and its `loss`.

    The signal is the log-odds of the label, or for a regression the error.
    """

    name: ClassVar[str]
    grouped_by: ClassVar[str]
    measure: ClassVar[str] = "loss"

    def canonical(self, labels: Array) -> Array:
        """Check the labels of some rows, and give them one form however they were written."""
        return labels.reshape(len(labels), -1).astype(np.float32)

    def keys(self, labels: Array) -> Array:
        """Return the number by which each row is grouped, from its canonical label."""
        raise NotImplementedError

    def arranged(self, outputs: Tensor, labels: Tensor) -> Tensor | None:
        """Return a batch's outputs with the rows first, or None if they do not fit the labels."""
        fits = outputs.shape[:1] == labels.shape[:1] and outputs.numel() == labels.numel()
        return outputs.reshape(len(outputs), -1) if fits else None

    def can_be_probabilities(self, values: Tensor) -> bool:
        return bool(values.min() >= 0 and values.max() <= 1)

    def readings(self, values: Tensor, labels: Tensor, are_probabilities: bool) -> Readings:
        raise NotImplementedError

    def quality(self, signals: Array, is_correct: Array) -> Array:
        """Return each row's part in the `measure`."""
        return np.logaddexp(0, -signals)

    def overall(self, mean_quality: float) -> float:
        return mean_quality

    def written(self, overall: float) -> str:
        return f"{overall:.1%}" if self.measure == "accuracy" else f"{overall:.3g}"


class Classes(Task):
    name, grouped_by, measure = "classes", "class", "accuracy"

    def canonical(self, labels: Array) -> Array:
        values = labels.reshape(len(labels), -1).astype(np.float64)
        if values.shape[1] > 1:
            numbers, is_good = values.argmax(axis=1), are_shared_out(values)
        else:
            numbers = values[:, 0]
            is_good = (numbers >= 0) & (numbers < 2**31) & (numbers == np.round(numbers))
        if not is_good.all():
            raise LabelError("a class number from 0, or a one-hot row", is_good)
        return numbers.astype(np.int64)

    def keys(self, labels: Array) -> Array:
        return labels

    def arranged(self, outputs: Tensor, labels: Tensor) -> Tensor | None:
        fits = outputs.shape[:1] == labels.shape[:1] and sum(n > 1 for n in outputs.shape[1:]) < 2
        return outputs.reshape(len(outputs), -1) if fits else None

    def can_be_probabilities(self, values: Tensor) -> bool:
        return super().can_be_probabilities(values) and (values.shape[1] == 1 or _sum_to_1(values))

    def readings(self, values: Tensor, labels: Tensor, are_probabilities: bool) -> Readings:
        logits = as_logits(values, are_probabilities)
        predicted, log_probabilities = logits.argmax(dim=1), logits.log_softmax(dim=1)
        entropy = -(log_probabilities.exp() * log_probabilities).sum(dim=1)
        signal = _log_odds(logits, labels)
        return {
            "signal": signal,
            "loss": -F.logsigmoid(signal),
            "predicted": predicted,
            "is_correct": predicted == labels,
            "confidence": _log_odds(logits, predicted),
            "entropy": -entropy.clamp(min=torch.finfo(entropy.dtype).tiny).log(),
        }

    def quality(self, signals: Array, is_correct: Array) -> Array:
        return is_correct.astype(float)


class Labels(Task):
    """Each output says whether one label applies. A row's loss is the sum over them."""

    name, grouped_by = "labels", "number of labels"

    def canonical(self, labels: Array) -> Array:
        values = super().canonical(labels)
        if not (is_good := ((values >= 0) & (values <= 1)).all(axis=1)).all():
            raise LabelError("a 0 or a 1 for each output", is_good)
        return values

    def keys(self, labels: Array) -> Array:
        return (labels > 0.5).sum(axis=1)

    def readings(self, values: Tensor, labels: Tensor, are_probabilities: bool) -> Readings:
        pairs = as_logits(values.reshape(-1, 1), are_probabilities)
        logits = (pairs[:, 1] - pairs[:, 0]).view_as(values)
        each = labels * F.logsigmoid(logits) + (1 - labels) * F.logsigmoid(-logits)
        is_correct = ((logits > 0) == (labels > 0.5)).all(dim=1)
        return _of_likelihood(each.sum(dim=1)) | {"is_correct": is_correct}


class Regression(Task):
    """The signal is the residual with its sign; for several outputs, their root mean square."""

    name, grouped_by, measure = "regression", "label", "RMSE"

    def canonical(self, labels: Array) -> Array:
        values = labels.reshape(len(labels), -1).astype(np.float64)
        if not (is_good := np.isfinite(values).all(axis=1)).all():
            raise LabelError("finite", is_good)
        return values

    def keys(self, labels: Array) -> Array:
        return labels.mean(axis=1)

    def can_be_probabilities(self, values: Tensor) -> bool:
        return False

    def readings(self, values: Tensor, labels: Tensor, are_probabilities: bool) -> Readings:
        errors = values - labels
        loss = errors.square().mean(dim=1)
        if errors.shape[1] > 1:
            return {"signal": loss.sqrt(), "loss": loss}
        return {"signal": errors[:, 0], "loss": loss, "predicted": values[:, 0]}

    def quality(self, signals: Array, is_correct: Array) -> Array:
        return np.square(signals, dtype=float)

    def overall(self, mean_quality: float) -> float:
        return math.sqrt(max(mean_quality, 0))


@dataclasses.dataclass(frozen=True)
class Tokens(Task):
    """A class for each token or pixel. A row's loss is the mean over them."""

    name, grouped_by = "tokens", "length"
    ignored: int = USUALLY_IGNORED
    has_classes_first: bool = False  # This decides where the shapes do not.
    predicts_the_next: bool = False  # The labels are the inputs, as for Hugging Face's models.

    def canonical(self, labels: Array) -> Array:
        values = labels.reshape(len(labels), -1).astype(np.int64)
        is_class = (values >= 0) & (values == labels.reshape(values.shape))
        if not (is_good := (is_class | (values == self.ignored)).all(axis=1)).all():
            raise LabelError(f"class numbers from 0, or {self.ignored}", is_good)
        return values

    def keys(self, labels: Array) -> Array:
        return (labels != self.ignored).sum(axis=1)

    def arranged(self, outputs: Tensor, labels: Tensor) -> Tensor | None:
        places = math.prod(labels.shape[1:])
        is_first = math.prod(outputs.shape[2:]) == places and len(outputs) == len(labels)
        is_last = math.prod(outputs.shape[:-1]) == labels.numel()
        if outputs.dim() > 2 and is_first and (self.has_classes_first or not is_last):
            return outputs.flatten(2).mT
        return outputs.reshape(len(labels), places, -1) if is_last else None

    def can_be_probabilities(self, values: Tensor) -> bool:
        return super().can_be_probabilities(values) and _sum_to_1(values)

    def readings(self, values: Tensor, labels: Tensor, are_probabilities: bool) -> Readings:
        if self.predicts_the_next:
            values, labels = values[:, :-1], labels[:, 1:]
        counts = labels != self.ignored
        logits = values.clamp(min=_SMALLEST_PROBABILITY).log() if are_probabilities else values
        own = logits.gather(2, (labels * counts)[..., None])[..., 0] - logits.logsumexp(2)
        own, lengths = own.double() * counts, counts.sum(dim=1).clamp(min=1)
        least = (lengths * LEAST_LIKELY_SHARE).ceil()
        is_least = torch.arange(own.shape[1]) < least[:, None]
        return _of_likelihood(own.sum(dim=1) / lengths) | {
            "is_correct": ((logits.argmax(2) == labels) | ~counts).all(dim=1),
            "min_k": (own.sort(dim=1).values * is_least).sum(dim=1) / least,
        }


TASKS = {each.name: each for each in (Classes, Labels, Regression, Tokens)}


def are_shared_out(labels: Array) -> Array:
    """Tell for each row whether it is one-hot, or such a row smoothed."""
    return np.asarray(np.isclose(labels.sum(axis=1), 1, atol=0.01) & (labels >= 0).all(axis=1))


def as_logits(values: Tensor, are_probabilities: bool) -> Tensor:
    """A single column stands for the second of two classes."""
    if values.shape[1] == 1:
        values = torch.cat([1 - values if are_probabilities else 0 * values, values], dim=1)
    return values.clamp(min=_SMALLEST_PROBABILITY).log() if are_probabilities else values


def log_odds_of(log_probabilities: Tensor) -> Tensor:
    return log_probabilities - (-log_probabilities.expm1()).clamp(min=_TINY).log()


def _of_likelihood(log_probabilities: Tensor) -> Readings:
    return {"signal": log_odds_of(log_probabilities), "loss": -log_probabilities}


def _sum_to_1(values: Tensor) -> bool:
    return bool(((values.sum(dim=-1) - 1).abs() < 0.01).all())


def _log_odds(logits: Tensor, classes: Tensor) -> Tensor:
    """Return log(p / (1 - p)) without forming 1 - p, which rounds to 0 for a sure model."""
    others = logits.scatter(1, classes[:, None], -torch.inf)
    return logits.gather(1, classes[:, None])[:, 0] - others.logsumexp(dim=1)
