"""`class_weight`: making each row count by its class."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.cell import Cell
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.runtime import checks
from labkit.runtime.devices import sent
from labkit.runtime.settings import compute_device
from labkit.train.data.arguments import Receiver
from labkit.train.data.feeds import takes_rows
from labkit.train.data.known_data import classes_of
from labkit.train.data.labels import task_of
from labkit.train.data.ordered import numbered_batches
from labkit.train.metrics.basic import is_one_hot
from labkit.train.row_losses import row_losses
from labkit.train.step.loss_cells import WithLossCell, as_given

_OWNER = "Model: 'class_weight'"


@dataclasses.dataclass(frozen=True)
class ClassWeights:
    """A batch's loss is the mean of its rows' losses, each times its weight, as in Keras."""

    values: tuple[float, ...]  # By the class's number. Later classes have 1.
    described: str

    def loss(self, loss_fn: Any, outputs: Any, label: Tensor) -> Tensor:
        flat = to_torch(label).reshape(len(label), -1)
        classes = flat.argmax(1) if flat.shape[1] > 1 else flat[:, 0].long()
        counts = classes != task_of(as_given(loss_fn)).ignored
        weights = self._table[classes.clamp(0, len(self.values))] * counts
        losses = row_losses(loss_fn, outputs, label, len(flat)).where(counts, 0) * weights
        reduction = getattr(as_given(loss_fn), "reduction", "mean")
        if reduction == "none":
            return wrap(losses)
        return wrap(losses.sum() if reduction == "sum" else losses.sum() / counts.sum())

    @functools.cached_property
    def _table(self) -> torch.Tensor:
        return sent(torch.tensor([*self.values, 1.0]), compute_device())


def read_class_weights(
    given: Any, step: Cell, data: Any, batch_size: int | None
) -> ClassWeights | None:
    if given is None:
        return None
    _check_can_weigh(step)
    if isinstance(given, ClassWeights):
        return given
    if not isinstance(given, Mapping):
        expected = "'balanced', or a dict of weights by class"
        if not isinstance(given, str) or given != "balanced":
            raise ValueError(checks.complaint("Model", "class_weight", expected, given))
    counts = _counts_in(data, step, batch_size if takes_rows(data) else None)
    if isinstance(given, str):
        weights = {n: counts.total() / len(counts) / count for n, count in counts.items()}
    else:
        names = classes_of(data)
        weights = {
            _number_of(name, names, list(counts)): checks.number(
                "Model", "class_weight", each, minimum=0
            )
            for name, each in given.items()
        }
    values = tuple(float(weights.get(number, 1)) for number in range(max(counts) + 1))
    return ClassWeights(values, given if isinstance(given, str) else str(dict(given)))


def apply_class_weights(weights: ClassWeights | None, step: Cell) -> None:
    if isinstance(cell := getattr(step, "network", None), WithLossCell):
        vars(cell).pop("_class_weights", None)
        vars(cell).update({} if weights is None else {"_class_weights": weights})


def _check_can_weigh(step: Cell) -> None:
    cell = getattr(step, "network", None)
    if getattr(type(cell), "construct", None) is not WithLossCell.construct:
        raise ValueError(f"{_OWNER} needs a Model with a 'loss_fn' and an 'optimizer'.")
    if vars(step).get("_private") is not None:
        raise ValueError(f"{_OWNER} cannot be used in private training.")
    loss_fn = as_given(vars(cell)["_loss_fn"])
    if task_of(loss_fn).classifies is False:
        raise ValueError(f"{_OWNER} needs a loss of classes, but this one is of quantities.")
    own = getattr(loss_fn, "keywords", {}).get("weight", getattr(loss_fn, "weight", None))
    if getattr(own, "ndim", 0):
        raise ValueError(f"{_OWNER} cannot be used with a loss that has a 'weight' of its own.")


def _counts_in(data: Any, step: Cell, batch_size: int | None) -> collections.Counter[int]:
    counts: collections.Counter[int] = collections.Counter()
    for columns, _ in numbered_batches("Model", data, Receiver(step), batch_size):
        labels = to_torch(columns[-1]).cpu().double().numpy().reshape(len(columns[-1]), -1)
        labels = labels.argmax(1) if labels.shape[1] > 1 and is_one_hot(labels) else labels
        if labels.size != len(labels) or (labels != np.floor(labels)).any():
            raise ValueError(f"{_OWNER} needs one class for each row, as a number or one-hot.")
        counts.update(labels[labels >= 0].astype(int).tolist())
    return counts


def _number_of(name: Any, names: Mapping[str, int], present: Sequence[int]) -> int:
    number = names.get(str(name), name)
    if number not in (*present, *names.values()):
        known = checks.describe(list(names) or sorted(present))
        raise ValueError(f"{_OWNER} names the class {name!r}, but the classes are {known}.")
    return int(number)
