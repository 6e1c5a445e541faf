"""What the recorder keeps of sampled steps, in bounded memory."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from labkit.diagnostics.measures import BINS
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    import pandas as pd

FIGURES = (
    "grad_norm",
    "weight_norm",
    "update_ratio",
    "activation_mean",
    "activation_std",
    "dead_share",
)
COUNTS = ("non_finite_gradients", "non_finite_weights", "non_finite_activations")
COLUMNS = FIGURES + COUNTS
HISTOGRAMS = ("gradients", "weights", "activations")


@dataclasses.dataclass(eq=False)
class Sample:
    """One step. Each array has a row for each layer, with NaN where a figure does not apply."""

    step: int
    values: Array  # A column for each of COLUMNS.
    shares: Array  # For each of HISTOGRAMS, the share of the values in each bin.
    ranges: Array  # For each of HISTOGRAMS, where the first bin begins and the last one ends.

    @classmethod
    def blank(cls, step: int, layers: int) -> "Sample":
        values = np.full((layers, len(COLUMNS)), np.nan)
        values[:, len(FIGURES) :] = 0
        shape = layers, len(HISTOGRAMS)
        return cls(step, values, np.zeros((*shape, BINS), np.float16), np.full((*shape, 2), np.nan))

    def __getitem__(self, column: str) -> Array:
        return self.values[:, COLUMNS.index(column)]

    @property
    def is_broken(self) -> bool:
        return bool(self["non_finite_gradients"].any() or self["non_finite_weights"].any())


class SampleStore:
    """When it is full it drops every second sample, and keeps half as many from then on."""

    def __init__(self, paths: list[str], kinds: list[str], capacity: int) -> None:
        self.paths, self.kinds = paths, kinds
        self.order = list(range(len(paths)))  # In which the layers run.
        self.samples: list[Sample] = []
        self.added = 0
        self.frozen = set(self.order)  # In every sample.
        self.pinned: set[int] = set()  # The steps that findings name.
        self._capacity = capacity
        self._stride = 1

    def add(self, sample: Sample, is_pinned: bool = False) -> None:
        # The last one may have been kept only for being the latest.
        if (self.added - 1) % self._stride and self.samples[-1].step not in self.pinned:
            self.samples.pop()
        if len(self.samples) >= self._capacity:
            self.samples, self._stride = self.thinned(2), 2 * self._stride
        self.pinned |= {sample.step} if is_pinned else set()
        self.samples.append(sample)
        self.added += 1

    def thinned(self, stride: int) -> list[Sample]:
        kept = enumerate(self.samples)
        return [each for at, each in kept if not at % stride or each.step in self.pinned]

    def put_in_order(self, ran: list[int]) -> None:
        """List the layers as they ran. One that did not follows the layer defined before it."""
        rank, latest = {position: place for place, position in enumerate(ran)}, -1
        keys = [(latest := rank.get(i, latest), i not in rank) for i in range(len(self.paths))]
        self.order = sorted(self.order, key=lambda position: (*keys[position], position))

    def position_of(self, path: str) -> int | None:
        """Return the layer that stands for a finding's: itself, or else the first within it."""
        if path in self.paths:
            return self.paths.index(path)
        return next((at for at in self.order if self.paths[at].startswith(f"{path}.")), None)

    def nearest(self, step: float) -> Sample:
        return min(self.samples, key=lambda sample: abs(sample.step - step))

    def table(self, samples: list[Sample] | None = None) -> Array:
        """Return the values as (step, layer in running order, column)."""
        chosen = self.samples if samples is None else samples
        shape = len(chosen), len(self.paths), len(COLUMNS)
        return np.array([sample.values for sample in chosen]).reshape(shape)[:, self.order]

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        steps = np.array([sample.step for sample in self.samples], np.int64)
        frame = pd.DataFrame(self.table().reshape(-1, len(COLUMNS)), columns=list(COLUMNS))
        frame.insert(0, "step", steps.repeat(len(self.paths)))
        frame.insert(1, "layer", [self.paths[i] for i in self.order] * len(steps))
        frame.insert(2, "type", [self.kinds[i] for i in self.order] * len(steps))
        return frame.astype(dict.fromkeys(COUNTS, np.int64))
