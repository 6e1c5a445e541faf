"""What a loop of the user's does not show, found among the program's live objects.

A search takes about a tenth of a second, so each is made once at most, and only on suspicion.
"""

import gc
from collections.abc import Iterable

import torch

_LARGEST_BATCH, _TIMES_LARGER = 128, 8  # More rows may be a training set, cut from a larger one.


def rows_around(batch: torch.Tensor) -> int | None:
    """Return the rows of a DataLoader or a tensor that evidently holds this batch and more."""
    rows, first = len(batch), batch[0].detach().flatten().cpu()
    for each in gc.get_objects():
        if issubclass(type(each), torch.utils.data.DataLoader):
            size = len(each.dataset) if hasattr(each.dataset, "__len__") else 0
            if each.batch_size == rows and size >= 2 * rows:
                return size
        elif type(each) is torch.Tensor and rows <= _LARGEST_BATCH:
            is_plain = each.layout is torch.strided and not (each.is_nested or each.is_meta)
            is_alike = is_plain and each.dim() and each.dtype is batch.dtype
            if is_alike and len(each) >= _TIMES_LARGER * rows and each[0].numel() == len(first):
                table = each.detach().reshape(len(each), -1)
                if (table == first.to(table.device)).all(1).any():
                    return len(each)
    return None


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
