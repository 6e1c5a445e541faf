"""The groups of rows that an audit treats apart: classes, or ranges of a number."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from labkit.runtime.dtypes import Array

_RANGES = 5


@dataclasses.dataclass(frozen=True)
class Groups:
    numbers: Array  # Of each row's group.
    names: Sequence[str]
    noun: str = "class"

    @classmethod
    def by_range(cls, values: Array, noun: str) -> "Groups":
        """Cut the rows into about five groups of one size."""
        cuts = np.quantile(values, np.arange(1, _RANGES) / _RANGES, method="lower")
        _, numbers = np.unique(np.searchsorted(cuts, values), return_inverse=True)
        parts = (values[numbers == number] for number in range(numbers.max() + 1))
        ends = (dict.fromkeys((f"{each.min():.4g}", f"{each.max():.4g}")) for each in parts)
        return cls(numbers, [" to ".join(each) for each in ends], noun)

    def at(self, positions: Array) -> "Groups":
        return dataclasses.replace(self, numbers=self.numbers[positions])
