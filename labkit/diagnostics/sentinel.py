"""A cheap look at every step's gradients, which tells when to look at all of them."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.tensor import to_torch
from labkit.diagnostics import measures
from labkit.runtime.torch_internals import foreach_norm

Gradients = Sequence[torch.Tensor | None]

_FULL_AT_FIRST = 20
_FULL_INTERVAL = 11  # A prime, so that layers that take turns are all seen.
_JUMP = 10


class Sentinel:
    """Watches one small gradient near the input. What goes wrong later in a network reaches it."""

    def __init__(self) -> None:
        self._updates = 0
        self._position = 0
        self._limit = 0.0

    def is_calm(self, gradients: Sequence[Any]) -> bool:
        """Count an update, and tell whether it can do without a full look."""
        self._updates += 1
        if self._updates <= _FULL_AT_FIRST or not self._updates % _FULL_INTERVAL:
            return False
        if self._position >= len(gradients) or gradients[self._position] is None:
            return False
        watched = to_torch(gradients[self._position])
        return not watched.is_sparse and torch.linalg.vector_norm(watched).item() <= self._limit

    def choose(self, gradients: Gradients, norms: list[float], depths: list[float]) -> None:
        """After a full look, take the smallest live gradient of the layer that runs first."""
        live = [
            (depths[position], gradient.numel(), position)
            for position, gradient in enumerate(gradients)
            if gradient is not None and 0 < norms[position] < math.inf
        ]
        self._position = min(live)[2] if live else 0
        self._limit = _JUMP * norms[self._position] if live else -1.0


def norms_of(gradients: Gradients) -> list[float]:
    """Return each one's norm, read back together. It is finite if the elements are."""
    given = [
        measures.readable(each) if each.is_sparse or each.requires_grad else each
        for each in gradients
        if each is not None
    ]
    found = torch.stack(foreach_norm(given)).tolist() if given else []
    if not math.isfinite(sum(found)):  # Perhaps only the squares have overflowed.
        found = [measures.norm([measures.readable(each)]) for each in given]
    remaining = iter(found)
    return [0.0 if each is None else next(remaining) for each in gradients]
