"""Making sure that joining rows into a batch leaves each as it would be alone.

Otherwise one row could change the others' gradients, and no clip would bound that. A batch may
only reorder its rows, and pad them in a way that the network ignores.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from labkit.core.state import left_as_found
from labkit.privacy.dp_sgd.objective import (
    Columns,
    Objective,
    Weights,
    gradients_of,
    recorded,
    single_rows,
    tensors_of,
)
from labkit.privacy.dp_sgd.trial import OWNER, check_rows_come_first, unwatched
from labkit.runtime.dtypes import Array
from labkit.runtime.seeds import generators_restored

_MOST_PADDED, _LEAST_PADDED = 5, 3  # So many rows are tried.


class Drawn(NamedTuple):
    """A batch. One whose rows are only stacked needs nothing but its columns."""

    columns: Columns
    padding: Array = np.zeros(0, int)  # The values that each row has gained from others' lengths.
    joined: Callable[[Sequence[int]], Columns] | None = None  # Makes a batch of some of the rows.


def padding_of(batch: Columns, alone: Sequence[Columns]) -> Array:
    """Return what a `collate_fn` has added to each row. Raise if it has done more than that."""
    check_rows_come_first(batch, len(alone))
    padding = np.zeros(len(alone), int)
    pairs = list(zip(tensors_of(batch), zip(*map(tensors_of, alone), strict=True), strict=True))
    for column, rows in pairs:
        padding += column[0].numel() - np.array([each.numel() for each in rows])
    if all({x.shape[1:] for x in rows} == {c.shape[1:]} for c, rows in pairs) and all(
        torch.equal(column, torch.cat(rows)) for column, rows in pairs
    ):
        return padding
    marks = sum(_marks(*pair) * math.sqrt(number) for number, pair in enumerate(pairs, 1))
    if torch.as_tensor(marks).sort().values.diff(dim=0).abs().max() > 1e-6:
        raise ValueError(
            f"{OWNER} needs rows that do not affect each other, but the collate_fn gives a row "
            "other values in a batch than alone. It may only stack, sort, and pad with a constant. "
            "Move random augmentation into the dataset's __getitem__. Mixup and statistics of the "
            "batch cannot train privately."
        )
    return padding


def _marks(column: torch.Tensor, rows: Sequence[torch.Tensor]) -> torch.Tensor:
    """Return a number for each row in the batch, and for each alone. Padding adds nothing to it."""
    together = column.cpu().double().nan_to_num(0, 0, 0).reshape(len(rows), -1)
    apart = torch.cat([each.flatten() for each in rows]).cpu().double().nan_to_num(0, 0, 0)
    added = together.numel() - apart.numel()
    fill = (together.sum() - apart.sum()) / added if added else 0
    together, apart = ((x - fill) * (x - fill + math.pi) for x in (together, apart))
    owners = torch.repeat_interleave(torch.tensor([each.numel() for each in rows]))
    marks = torch.stack([together.sum(1), apart.new_zeros(len(rows)).index_add_(0, owners, apart)])
    return marks / together.abs().sum(1).max().clamp_min(1e-6)


def check_padding_is_ignored(objective: Objective, drawn: Drawn, weights: Weights) -> None:
    """Gradients show it where losses do not: at first, those are about equal for any input."""
    assert drawn.joined is not None
    order = np.argsort(drawn.padding).tolist()
    rows = sorted({*order[:_LEAST_PADDED], *order[-_MOST_PADDED:]})
    refusal = ValueError(
        f"{OWNER} needs rows that do not affect each other, but a row's gradient changes with its "
        "padding, and so with the longest row of its batch. Pad all rows to one fixed length, or "
        "make the network and the loss ignore padding, with a mask or by packing."
    )
    # cuDNN has no recurrent gradients out of training mode.
    without_cudnn = torch.backends.cudnn.flags(enabled=False)
    with unwatched(), left_as_found(objective.network), without_cudnn:
        objective.network.set_train(False)
        padded = _summed_gradients(objective, single_rows(drawn.joined(rows)), weights)
        try:
            alone = _summed_gradients(objective, (drawn.joined([n]) for n in rows), weights)
        except RuntimeError as error:  # As when a row is shorter than a kernel.
            raise refusal from error
    sizes = torch.stack([each.norm() for each in alone])
    gaps = torch.stack([(one - other).norm() for one, other in zip(padded, alone, strict=True)])
    # Each weight by itself, since the last bias often dwarfs the rest.
    of_each, of_all = (1e-2, 1e-6) if objective._level is None else (1e-1, 1e-3)
    if (gaps > of_each * sizes + of_all * sizes.norm()).any():
        raise refusal


def _summed_gradients(
    objective: Objective, rows: Iterable[Columns], weights: Weights
) -> list[torch.Tensor]:
    leaves = list(weights.values())
    sums = [torch.zeros_like(each, dtype=torch.float32) for each in leaves]
    for row in rows:
        with generators_restored(), recorded(lambda row=row: objective(*row).sum()) as loss:  # type: ignore[misc]
            for total, each in zip(sums, gradients_of(loss, leaves), strict=True):
                if each is not None:
                    total += each.to_dense().nan_to_num()
    return sums
