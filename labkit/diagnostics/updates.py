"""Measuring a sampled update as a whole, from the backward pass to the change of the weights."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch

from labkit.diagnostics import measures
from labkit.diagnostics.facts import Update
from labkit.diagnostics.layers import LayerMap

_MOST_COMPARED = 4096  # Elements of each gradient, with those of the last sample.


class Arrivals:
    """Notes what backward passes give each weight, before anything scales, clips or clears it."""

    def __init__(self, layers: LayerMap) -> None:
        self.reached: set[int] = set()  # The layers, if only with zeros.
        self._squares: dict[int, torch.Tensor] = {}  # By the weight's id.
        self._handles = [
            weight.register_hook(self._hook_for(position, id(weight)))
            for position, layer in enumerate(layers.layers)
            for weight in layer.weights.values()
            if weight.requires_grad
        ]

    def norm(self, ids: Iterable[int]) -> float:
        return math.sqrt(sum(self._squares[each].item() for each in ids if each in self._squares))

    def remove(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def _hook_for(self, position: int, key: int) -> Callable[[torch.Tensor | None], None]:
        def note(gradient: torch.Tensor | None) -> None:
            if gradient is not None:
                self.reached.add(position)
                square = torch.linalg.vector_norm(measures.readable(gradient)).square()
                self._squares[key] = self._squares.get(key, 0) + square

        return torch.utils.hooks.unserializable_hook(note)


class UpdateMeter:
    """It lasts for a run, since it compares each sample's gradient with the last one's."""

    def __init__(self) -> None:
        self._earlier: dict[int, torch.Tensor] = {}

    def measure(
        self,
        step: int,
        changes: Sequence[tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]],
        computed: float,
    ) -> Update:
        """`changes` has each weight, its values before the update, and its gradient."""
        matrices = [each for each in changes if each[0].dim() > 1] or changes
        if not matrices:
            return Update(step)
        figures = []
        for weight, before, _ in matrices:
            change = measures.readable(weight) - before
            size = change.norm()  # Before the product, which is made in place to save memory.
            figures.append(torch.stack([before.norm(), size, change.mul_(before).sum()]).cpu())
        sizes, moved, along = torch.stack(figures).double().numpy().T
        # Default weights give each unit's own a norm of about 0.6.
        smallest = [0.25 * math.sqrt(len(torch.atleast_1d(each))) for each, _, _ in matrices]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios, shrinking = (moved / sizes)[sizes > 0], -along / (moved * sizes)
            boldness = moved / np.maximum(sizes, smallest)
        gradients = {id(w): g for w, _, g in changes if g is not None and g.numel()}
        return Update(
            step,
            _lower_median(ratios),
            _lower_median(boldness),
            ratios.max() if len(ratios) else math.nan,
            _lower_median(shrinking[np.isfinite(shrinking)]),
            sizes,
            measures.norm(list(gradients.values())),
            max((each.norm(math.inf).item() for each in gradients.values()), default=0.0),
            computed,
            self._agreement(gradients),
        )

    def _agreement(self, gradients: dict[int, torch.Tensor]) -> float:
        now = {
            key: each.flatten()[:: each.numel() // _MOST_COMPARED * 2 + 1].cpu().double()
            for key, each in gradients.items()
        }
        earlier, self._earlier = self._earlier, now
        shared = [key for key in now if key in earlier and now[key].shape == earlier[key].shape]
        if not shared:
            return math.nan
        one, other = (torch.cat([each[key] for key in shared]) for each in (now, earlier))
        return (one @ other / (one.norm() * other.norm())).item()


def _lower_median(values: np.ndarray) -> float:
    """Matrices that start at zero, as half of LoRA's do, change by many times their size."""
    return float(np.sort(values)[(len(values) - 1) // 2]) if len(values) else math.nan
