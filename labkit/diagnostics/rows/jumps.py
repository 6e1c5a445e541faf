"""Looking at the batch of a step whose loss has jumped, while that batch is still at hand."""

import collections
import math
from collections.abc import Sequence

import numpy as np
import torch

from labkit.diagnostics.facts import Jump
from labkit.diagnostics.rows.batches import Rows
from labkit.runtime.devices import Readout
from labkit.runtime.dtypes import Array

_JUMP, _ODD, _MOST_JUMPS = 3, 8, 16
_FIRST_STEPS, _SMALL_BYTES = 3, 2**22


class JumpWatch:
    def __init__(self, jumps: dict[int, Jump]) -> None:
        self._jumps, self._losses = jumps, dict[int, float]()
        self._level = self._first = math.nan
        self._earlier: collections.deque[Sequence[Rows]] = collections.deque(maxlen=1)
        self._count = 0
        self._unsent: list[tuple[int, torch.Tensor, Sequence[Rows]]] = []
        self._sent, self._readout = self._unsent[:], Readout([])

    def see_later(self, step: int, loss: torch.Tensor, batches: Sequence[Rows]) -> bool:
        """For a loss on a GPU. Tell whether an earlier one, which has now arrived, had jumped."""
        self._unsent.append((step, loss, batches))
        return len(self._unsent) >= (self._earlier.maxlen or 1) and self._move_on()

    def catch_up(self) -> None:
        while self._unsent or self._sent:
            self._move_on()

    def _move_on(self) -> bool:
        arrived = list(zip(self._sent, self._readout.numbers(), strict=True))
        self._sent, self._unsent = self._unsent, []
        self._readout = Readout([loss for _, loss, _ in self._sent])
        return any([self.see(step, loss, batches) for (step, _, batches), loss in arrived])  # noqa: C419

    def see(self, step: int, loss: float, batches: Sequence[Rows]) -> bool:
        """Tell whether the loss has jumped."""
        if not math.isfinite(loss):
            return False
        self._count += 1
        if self._count <= _FIRST_STEPS and not self._first <= loss:  # The very first may be one.
            self._level = self._first = loss
            sizes = [each.nbytes for part in batches for each in part.inputs]
            self._earlier = collections.deque(maxlen=8 if sum(sizes) < _SMALL_BYTES else 2)
        has_jumped = loss > max(_JUMP * self._level, self._first / 2) > 0
        if not has_jumped:
            self._earlier.append(batches)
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
        earlier, examined = [part for step in self._earlier for part in step], []
        for what in ("inputs", "targets"):
            sizes, before = _sizes(batches, what), _sizes(earlier, what)
            if len(sizes) != rows or not len(before):
                continue
            examined.append(what)
            usual, high = np.percentile(before, [75, 95])
            # The longer the tail of the usual rows, the further out an odd one must lie.
            if usual and (is_odd := sizes > max(_ODD * usual, high * (high / usual) ** 4)).any():
                return Jump(rows, ids, np.flatnonzero(is_odd), what, sizes.max(), usual)
        return Jump(rows, ids, np.empty(0, int), " or ".join(examined), math.nan, math.nan)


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
