"""Looking at the batch of a step whose loss has jumped, while that batch is still at hand."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from labkit.diagnostics.batches import Rows
from labkit.diagnostics.facts import Jump
from labkit.runtime.dtypes import Array

_JUMP, _ODD, _MOST_JUMPS = 3, 8, 16


class JumpWatch:
    def __init__(self, jumps: dict[int, Jump]) -> None:
        self._jumps, self._losses = jumps, dict[int, float]()
        self._level = self._first = math.nan
        self._earlier: Sequence[Rows] = ()

    def see(self, step: int, loss: float, batches: Sequence[Rows]) -> bool:
        """Tell whether the loss has jumped."""
        if not math.isfinite(loss):
            return False
        if math.isnan(self._first):
            self._level = self._first = loss
        has_jumped = loss > max(_JUMP * self._level, self._first / 2) > 0
        if not has_jumped:
            self._earlier = batches
        elif batches and (len(self._losses) < _MOST_JUMPS or loss > min(self._losses.values())):
            if len(self._losses) == _MOST_JUMPS:
                least = min(self._losses, key=self._losses.__getitem__)
                del self._losses[least], self._jumps[least]
            self._losses[step], self._jumps[step] = loss, self._examined(batches)
        self._level += 0.1 * (min(loss, _JUMP * abs(self._level) or loss) - self._level)
        return has_jumped

    def _examined(self, batches: Sequence[Rows]) -> Jump:
        rows = sum(len(torch.atleast_1d(each.inputs[0])) for each in batches if each.inputs)
        found = [each.find_ids() for each in batches if each.find_ids is not None]
        known = [each for each in found if each is not None]
        ids = np.concatenate(known) if known and sum(map(len, known)) == rows else None
        for what in ("inputs", "targets"):
            sizes, before = (_sizes(each, what) for each in (batches, self._earlier))
            if len(sizes) == rows and len(before):
                usual = float(np.percentile(before, 75))
                if usual and (is_odd := sizes > max(_ODD * usual, 2 * before.max())).any():
                    return Jump(rows, ids, np.flatnonzero(is_odd), what, sizes.max(), usual)
        return Jump(rows, ids, np.empty(0, int), "", math.nan, math.nan)


def _sizes(batches: Sequence[Rows], what: str) -> Array:
    """Return each row's largest value."""
    found = []
    for batch in batches:
        given = batch.inputs if what == "inputs" else [batch.label]
        tables = [
            e for e in given if e is not None and e.is_floating_point() and e.dim() and e.numel()
        ]
        peaks = [
            e.detach().reshape(len(e), -1).abs().amax(1) for e in tables if len(e) == len(tables[0])
        ]
        found += [torch.stack(peaks).amax(0).float().numpy(force=True)] if peaks else []
    return np.concatenate(found) if found else np.empty(0)
