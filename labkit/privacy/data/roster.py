"""Who is audited: the members, and then the non-members."""

import functools
from collections.abc import Mapping

import numpy as np

from labkit.runtime.dtypes import Array

_MOST_NAMED_ROWS = 5


class Roster:
    """`differences` says how the sets differ beyond membership, and `doubts` what else is amiss.

    Args:
        numbers: For each set, by its name, where its rows stand in their source.
    """

    digests: Array  # By which a row is known again.

    def __init__(self, owner: str, numbers: Mapping[str, Array]) -> None:
        self.owner, self.names = owner, tuple(numbers)
        members, others = numbers.values()
        self.numbers, self.member_count = np.concatenate([members, others]), len(members)
        self.is_member = np.arange(len(self)) < self.member_count
        self.differences: list[str] = []
        self.doubts: list[str] = []

    def __len__(self) -> int:
        return len(self.numbers)

    def describe(self, positions: Array) -> str:
        """Name rows as the user knows them."""
        parts = []
        for name, is_member in zip(self.names, (True, False), strict=True):
            numbers = self.numbers[positions[self.is_member[positions] == is_member]].tolist()
            listed = ", ".join(map(str, numbers[:_MOST_NAMED_ROWS]))
            more = len(numbers) - _MOST_NAMED_ROWS
            rest = f" and {more:,} more" if more > 0 else ""
            if numbers:
                parts.append(f"row{'s' * (len(numbers) > 1)} {listed}{rest} of '{name}'")
        return ", and ".join(parts)

    def in_both_sets(self) -> Array:
        """Return the positions of rows whose inputs and label occur in the other set too."""
        return self._in_both_sets(self.digests)

    @functools.cached_property
    def distinct(self) -> tuple[Array, Array]:
        """The first copy of each row within its set, and for each row, which that is."""
        first_copy = np.empty(len(self), int)
        for side in (np.flatnonzero(self.is_member), np.flatnonzero(~self.is_member)):
            _, firsts, which = np.unique(self.digests[side], True, True)
            first_copy[side] = side[firsts][which]
        positions = np.flatnonzero(first_copy == np.arange(len(self)))
        return positions, np.searchsorted(positions, first_copy)

    def _in_both_sets(self, digests: Array) -> Array:
        shared = np.intersect1d(digests[self.is_member], digests[~self.is_member])
        return np.flatnonzero(np.isin(digests, shared))
