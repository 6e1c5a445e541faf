"""Choosing a profile from a program's clues."""

import dataclasses
from collections.abc import Sequence

from labkit.compat.evidence import Clue, Kind

# Pairs of (for classic, for current), from the strongest down. A wrong meaning is a wrong result.
_RANKS = (
    (Kind.OLD_MEANING, Kind.NEW_MEANING),
    (Kind.REMOVED, Kind.ADDED),
    (Kind.DEPRECATED, None),
)
_LATER_THAN_1_X = (Kind.NEW_MEANING, Kind.ADDED, Kind.OF_2_X)


@dataclasses.dataclass(frozen=True)
class Choice:
    """`reason` is None if the user has named the profile."""

    profile: str
    default_init: str
    reason: str | None = dataclasses.field(default=None, compare=False)

    @classmethod
    def named(cls, profile: str) -> "Choice":
        return cls(profile, "normal" if profile == "classic" else "fan_in")

    def __str__(self) -> str:
        if self.profile == "current":
            return "the current profile (MindSpore 2.10)"
        weights = "" if self.default_init == "normal" else " with the default weights of 2.10"
        return f"the classic profile (MindSpore 1.x and 2.0){weights}"

    def account(self, way_to_override: str) -> str:
        return f"labkit chose {self}, because {self.reason}. {way_to_override} overrides this."


def choose(clues: Sequence[Clue]) -> Choice:
    """Let the strongest kind of clue that is there decide, by the number of different ones."""
    later = [clue for clue in clues if clue.kind in _LATER_THAN_1_X]
    for kinds in _RANKS:
        old, new = ([clue for clue in clues if clue.kind is kind] for kind in kinds)
        if not (old or new):
            continue
        is_classic = len({clue.what for clue in old}) > len({clue.what for clue in new})
        winners, losers = (old, new) if is_classic else (new, old)
        reason = str(winners[0])
        if losers and kinds is _RANKS[0]:
            reason += f"; but {losers[0]}, and that line will compute something else"
        elif is_classic and later:
            reason += f", and {later[0]}"
        # Between the profiles lie releases with old names and new weights. The old weights hardly
        # learn, so they are only for a program that 2.10 could not run, and that has no 2.x in it.
        is_old = is_classic and not later and any(clue.kind is Kind.REMOVED for clue in clues)
        return Choice(
            "classic" if is_classic else "current", "normal" if is_old else "fan_in", reason
        )
    return Choice(
        "current", "fan_in", str(later[0]) if later else "no name points to an older release"
    )
