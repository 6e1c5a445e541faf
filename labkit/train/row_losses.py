"""A loss for each row of a batch, from a loss function that reduces them."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.tensor import to_torch, unwrap_all, wrap
from labkit.layers import losses
from labkit.train.data.labels import fitted
from labkit.train.step.loss_cells import as_given
from labkit.train.step.outputs import loss_in

Unreduced = Callable[[torch.Tensor, torch.Tensor], torch.Tensor | None]


def row_losses(loss_fn: Any, outputs: Any, label: Any, rows: int) -> torch.Tensor:
    """Return the loss that each row would have as a batch of its own. `loss_fn` is a wrapper's."""
    label = fitted(as_given(loss_fn), outputs, label)
    if hasattr(outputs, "_data") and (at_once := unreduced(loss_fn)) is not None:
        found = at_once(outputs._data, to_torch(label))
        if found is not None:
            return found
    each_row = (loss_fn(*_row_of((outputs, label), row, rows)) for row in range(rows))
    return torch.stack([to_torch(loss_in(each)).float().mean() for each in each_row])


def unreduced(loss_fn: Any) -> Unreduced | None:
    """Return a quick way to all rows' losses, for one of labkit's or torch's own losses."""
    given = as_given(loss_fn)
    module = getattr(given, "__module__", "")
    if given in (torch.nn.functional.cross_entropy, torch.nn.functional.nll_loss):
        return _by_row(functools.partial(given, reduction="none"), False)
    is_known = isinstance(given, torch.nn.Module) and module.startswith(("labkit.", "torch."))
    mode = getattr(given, "reduction", None)
    if not is_known or mode not in ("mean", "sum", "none") or isinstance(given, losses.RMSELoss):
        return None
    twin = copy.copy(given)
    vars(twin)["reduction"] = "none"
    if mode == "mean" and hasattr(given, "ignore_index") and given.weight is not None:
        return _without_class_weight(twin)
    return _by_row(twin, mode == "sum")


def _without_class_weight(loss: Any) -> Unreduced:
    """A mean divides by the rows' weights, so for one row its weight cancels."""
    weighted = _by_row(loss, False)

    def apply(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor | None:
        if labels.is_floating_point() or (found := weighted(outputs, labels)) is None:
            return None
        weight = to_torch(loss.weight)
        return found / weight[labels.long().clamp(0, len(weight) - 1)]

    return apply


def _by_row(loss: Any, is_sum: bool) -> Unreduced:
    def apply(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor | None:
        if not labels.is_floating_point():
            if labels.dim() > 1:  # A mean over several labels leaves out the ignored ones.
                return None
            labels = labels.long()
        outputs = outputs.float() if outputs.element_size() < 4 else outputs
        if isinstance(loss, Cell):
            found = loss(wrap(outputs), wrap(labels))._data
        else:
            found = loss(outputs, labels)
        if found.shape[:1] != outputs.shape[:1]:
            return None
        table = found.reshape(len(found), -1)
        return table.sum(1) if is_sum else table.mean(1)

    return apply


def _row_of(nest: Any, row: int, rows: int) -> Any:
    return unwrap_all(nest, lambda t: wrap(t[row : row + 1] if t.shape[:1] == (rows,) else t))
