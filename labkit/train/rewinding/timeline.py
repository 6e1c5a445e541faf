"""The snapshots that a model keeps, and the calls of `fit` that they belong to."""

import bisect
import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.runs.run import Run
from labkit.runtime import checks
from labkit.runtime.seeds import Seeding
from labkit.train.rewinding.held import Held, has_changed, held_in

if TYPE_CHECKING:
    from labkit.train.fit import Fit

MOST_SNAPSHOTS, _MOST_LEGS = 100, 25
_OLDEST_GAPS = 4  # How many times as wide as the newest.


class RewindError(ValueError):
    """A step cannot be reached exactly. `steps` lists those that a snapshot holds."""

    steps: tuple[int, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class Snapshot:
    step: int  # As the history counts.
    state: dict[str, Any]
    size: int  # In bytes.


@dataclasses.dataclass(eq=False)
class Leg:
    """One run, from its first snapshot to the `last` step that it took whole."""

    fit: "Fit"
    run: Run
    last: int
    snapshots: list[Snapshot] = dataclasses.field(default_factory=list)

    @property
    def first(self) -> int:
        return self.snapshots[0].step

    def add(self, snapshot: Snapshot) -> None:
        if all(each.step != snapshot.step for each in self.snapshots):
            bisect.insort(self.snapshots, snapshot, key=lambda each: each.step)

    def around(self, step: int) -> tuple[Snapshot, Snapshot | None]:
        """Return the latest snapshot up to the step, and the first after it."""
        at = bisect.bisect(self.snapshots, step, key=lambda each: each.step)
        return self.snapshots[at - 1], next(iter(self.snapshots[at:]), None)

    def end_at(self, step: int) -> None:
        self.last = min(self.last, step)
        self.snapshots = [each for each in self.snapshots if each.step <= step]

    def multiplier_after(self, step: int) -> float:
        return [1.0, *(value for at, value in self.run._factors().items() if at <= step)][-1]


@dataclasses.dataclass(frozen=True)
class Rewound:
    """Where a model stands between `rewind` and its next training."""

    leg: Leg
    snapshot: Snapshot
    seeding: Seeding


class Timeline:
    def __init__(self) -> None:
        self.legs: list[Leg] = []
        self.rewound: Rewound | None = None
        self.is_wanted = True
        self._as_left: list[Held] = []
        self.why_empty = "this model has not trained yet"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a model takes neither the snapshots nor the data along."""
        why = "a copy of a model has no snapshots until it trains"
        return Timeline, (), {"is_wanted": self.is_wanted, "why_empty": why}

    def clear(self, why: str) -> None:
        self.legs, self.why_empty, self._as_left = [], why, []

    def note_left(self, users_objects: Any) -> None:
        """A run or a rewind is over. What changes these objects from now on is another's work."""
        self._as_left = list(held_in(users_objects))

    def release_changed(self) -> None:
        """A rewind must not undo that work, such as another model's entries in a shared dict."""
        changed = {id(each.holder) for each in self._as_left if has_changed(each)}
        states = [each.state for leg in self.legs for each in leg.snapshots]
        states += [] if self.rewound is None else [self.rewound.snapshot.state]
        for each in held_in(states) if changed else ():
            each.is_released |= id(each.holder) in changed
        self._as_left = []

    def go_on(self) -> None:
        """Training begins, so the steps that a rewind has left behind are given up."""
        self.release_changed()
        rewound, self.rewound = self.rewound, None
        if rewound is not None:
            rewound.leg.run._is_rewound = False
            del self.legs[self.legs.index(rewound.leg) + 1 :]
            rewound.leg.add(rewound.snapshot)
            rewound.leg.end_at(rewound.snapshot.step)

    def add(self, leg: Leg) -> None:
        """Runs on other data are given up, since they would keep that data in memory."""
        is_joined = self.legs and self.legs[-1].last <= leg.first and leg.run._inherited is not None
        if not (is_joined and _is_the_same(self.legs[-1].fit.train_dataset, leg.fit.train_dataset)):
            self.legs = []
        self.legs.append(leg)

    def leg_of(self, step: int) -> Leg:
        if not self.legs:
            raise RewindError(f"Model.rewind: {self.why_empty}.")
        checks.integer("Model.rewind", "step", step)
        for leg in self.legs:  # The earliest, since the next begins with the user's changes.
            if leg.first <= step <= leg.last:
                return leg
        first, last = self.legs[0].first, self.legs[-1].last
        why = "It is no step that was taken whole."
        if 0 <= step < first:
            why = (
                "Earlier runs are out of reach: they had other data, or another process took them, "
                "or their snapshots have made room for newer ones."
            )
        raise RewindError(
            f"Model.rewind: step {step:,} is not among those that can be reached, {first:,} to "
            f"{last:,}. {why}"
        )

    def make_room(self, size: int, budget: int) -> bool:
        """Give snapshots up until one more of this size fits. Tell whether it does."""
        while True:
            sizes = [each.size for leg in self.legs for each in leg.snapshots]
            if len(sizes) < MOST_SNAPSHOTS and sum(sizes) + size <= budget:
                return True
            # Each leg needs its two ends. Many short ones must not crowd out the rest.
            if len(self.legs) <= _MOST_LEGS and self._thin():
                continue
            if len(self.legs) < 2:
                return False
            del self.legs[0]

    def _thin(self) -> bool:
        """Give up the snapshot that leaves the smallest gap for its age."""
        now, best = self.legs[-1].last, None
        patience = (now - self.legs[0].first) / (_OLDEST_GAPS - 1) + 1
        for leg in self.legs:
            steps = np.array([each.step for each in leg.snapshots] + [now] * (leg is self.legs[-1]))
            if len(steps) > 2:
                costs = (steps[2:] - steps[:-2]) / (now - steps[1:-1] + patience)
                if best is None or costs.min() < best[0]:
                    best = costs.min(), leg, int(costs.argmin()) + 1
        if best is not None:
            del best[1].snapshots[best[2]]
        return best is not None


def _is_the_same(data: Any, other: Any) -> bool:
    """Programs write `(x, y)` anew for each call."""
    if isinstance(data, tuple | list) and isinstance(other, tuple | list):
        return list(map(id, data)) == list(map(id, other))
    return data is other
