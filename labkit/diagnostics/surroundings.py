"""What a loop of the user's does not show, found among the program's live objects.

A search takes about a tenth of a second, so each is made once at most, and only on suspicion.
"""

import gc
from collections.abc import Iterable

import torch
from torch.utils import data

_LARGEST_BATCH, _TIMES_LARGER = 128, 8  # More rows may be a training set, cut from a larger one.
_SMALLEST_BATCH, _NO_GRID, _IMAGE = 8, 4, 64  # The last two count the values in a row.


def rows_around(batch: torch.Tensor) -> int | None:
    """Return the rows of a DataLoader or a tensor that evidently holds this batch and more."""
    rows, table = len(batch), batch.detach().reshape(len(batch), -1)
    if rows < _SMALLEST_BATCH:
        return None
    for each in gc.get_objects():
        if issubclass(type(each), data.DataLoader) and each.batch_size == rows:
            size = len(each.dataset) if hasattr(each.dataset, "__len__") else 0
            first = each.dataset.tensors[0] if type(each.dataset) is data.TensorDataset else None
            # Images are often scaled on their way, so those go by their size alone.
            is_other = first is not None and not (
                first[0].numel() == table.shape[1] >= _IMAGE or _holds(first, table)
            )
            if size >= 2 * rows and not is_other:
                return size
        elif type(each) is torch.Tensor and rows <= _LARGEST_BATCH and table.shape[1] >= _NO_GRID:
            is_plain = each.layout is torch.strided and not (each.is_nested or each.is_meta)
            if (
                is_plain
                and each.dim()
                and len(each) >= _TIMES_LARGER * rows
                and _holds(each, table)
            ):
                return len(each)
    return None


def _holds(whole: torch.Tensor, table: torch.Tensor) -> bool:
    if whole[0].numel() != table.shape[1] or whole.is_complex():
        return False
    rows = whole.detach().reshape(len(whole), -1)
    return all((rows == each.to(rows.device)).all(1).any() for each in table[:_SMALLEST_BATCH])


def has_a_broken_loss(outputs: Iterable[torch.Tensor]) -> bool:
    """Tell whether the program holds a number that is made of these outputs, and is not finite.

    A loop that stops at such a loss before it logs it shows it in no other way.
    """
    sources = {each.grad_fn for each in outputs} - {None}
    for each in gc.get_objects() if sources else ():
        if type(each) is torch.Tensor and each.grad_fn is not None and not each.dim():
            nodes, seen = {each.grad_fn} if not each.isfinite() else set(), set()
            while nodes and not nodes & sources:
                seen |= nodes
                nodes = {
                    below for node in nodes for below, _ in node.next_functions if below
                } - seen
            if nodes:
                return True
    return False
