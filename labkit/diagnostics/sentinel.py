"""A cheap look at every step's gradients, which tells when to look at all of them."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.tensor import to_torch
from labkit.diagnostics import measures
from labkit.runtime.devices import Readout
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

    def is_calm(self, gradients: Sequence[Any], known: list[float] | None) -> bool:
        """Count an update, and tell whether it can do without a full look."""
        self._updates += 1
        if self._updates <= _FULL_AT_FIRST or not self._updates % _FULL_INTERVAL:
            return False
        if self._position >= len(gradients) or gradients[self._position] is None:
            return False
        watched = to_torch(gradients[self._position])
        if watched.is_sparse:
            return False
        norm = known[self._position] if known else torch.linalg.vector_norm(watched).item()
        return norm <= self._limit

    def choose(self, gradients: Gradients, norms: list[float], depths: list[float]) -> None:
        """After a full look, take the smallest live gradient of the layer that runs first."""
        live = [
            (depths[position], gradient.numel(), position)
            for position, gradient in enumerate(gradients)
            if gradient is not None and 0 < norms[position] < math.inf
        ]
        self._position = min(live)[2] if live else 0
        self._limit = _JUMP * norms[self._position] if live else -1.0


def quick_norms(gradients: Gradients) -> list[torch.Tensor | float]:
    """Return each one's norm, on its device. The squares may have overflowed."""
    given = [
        measures.readable(each) if each.is_sparse or each.requires_grad else each
        for each in gradients
        if each is not None
    ]
    found = iter(foreach_norm(given) if given else ())
    return [0.0 if each is None else next(found) for each in gradients]


def norms_of(gradients: Gradients, known: list[float] | None = None) -> list[float]:
    """Return each one's norm, which is finite if its elements are. `known` are the quick ones."""
    found = known or Readout(quick_norms(gradients)).numbers()
    if math.isfinite(sum(found)):
        return found
    return [0.0 if each is None else measures.norm([measures.readable(each)]) for each in gradients]
