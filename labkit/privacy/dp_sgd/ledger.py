"""The private steps that have been taken, and the ε that Opacus's accountants give them."""

import collections
import contextlib
import functools
import logging
import math
import secrets
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

FORMAT = 1  # Of the entry that only the checkpoints of private runs have.
# Beyond these the tighter accountant takes many seconds.
_LARGEST_TIGHT_EPSILON, _MOST_TIGHT_KINDS = 100, 8
# By which its bound may be too high. At a fixed slack, its time and memory would grow with ε.
_LEAST_SLACK, _SHARE_OF_SLACK = 0.01, 0.002
_LEAST_NOISE, _MOST_NOISE = 0.05, 1e4


class Kind(NamedTuple):
    """What decides the cost of a step."""

    noise: float
    rate: float  # The chance that a row takes part.


Steps = Mapping[Kind, int]


class Ledger:
    """It only grows. Each ledger counts under its own name, so joining two counts no step twice."""

    def __init__(self) -> None:
        self._name = secrets.token_hex(8)
        self._counts: collections.Counter[tuple[str, Kind]] = collections.Counter()

    def __getstate__(self) -> dict[str, Any]:
        """The steps of a copy are further steps."""
        return vars(self) | {"_name": secrets.token_hex(8)}

    def __len__(self) -> int:
        return self._counts.total()

    @property
    def steps(self) -> collections.Counter[Kind]:
        steps: collections.Counter[Kind] = collections.Counter()
        for (_, kind), count in self._counts.items():
            steps[kind] += count
        return steps

    def add(self, kind: Kind) -> None:
        self._counts[self._name, kind] += 1

    def entries(self) -> list[list[Any]]:
        return [[name, *kind, count] for (name, kind), count in self._counts.items()]

    def take_in(self, entries: list[list[Any]]) -> None:
        self._counts |= collections.Counter(
            {(name, Kind(noise, rate)): count for name, noise, rate, count in entries}
        )


def epsilon_of(steps: Steps, delta: float) -> float:
    """Return the lower of two upper bounds: that by Rényi divergences, and the numerical one."""
    return _epsilon_of(tuple(sorted((*kind, n) for kind, n in steps.items() if n)), delta)


@functools.lru_cache(1024)
def _epsilon_of(history: tuple[tuple[float, float, int], ...], delta: float) -> float:
    if not history:
        return 0.0
    with accountants() as opacus:
        loose, tight = opacus.RDPAccountant(), opacus.PRVAccountant()
        loose.history = tight.history = list(history)
        bound = float(loose.get_epsilon(delta))
        if bound <= _LARGEST_TIGHT_EPSILON and len(history) <= _MOST_TIGHT_KINDS:
            slack = max(_LEAST_SLACK, _SHARE_OF_SLACK * bound)
            with contextlib.suppress(RuntimeError, ValueError):  # Its numerics have limits.
                bound = min(bound, float(tight.get_epsilon(delta, eps_error=slack)))
    return max(bound, 0.0)


def noise_for(epsilon: float, delta: float, rate: float, steps: int) -> float:
    """Return about the least noise with which so many steps stay within the budget."""

    def excess(log_noise: float) -> float:
        spent = epsilon_of({Kind(math.exp(log_noise), rate): steps}, delta)
        return math.log(max(spent, 1e-9) / epsilon)

    low = high = 0.0
    while excess(high) > 0:
        low, high = high, high + 1
        if high > math.log(_MOST_NOISE):
            raise ValueError(
                f"DifferentialPrivacy: no noise is enough for ε = {epsilon:g} over {steps:,} "
                "steps. Allow a larger 'epsilon' or 'delta'."
            )
    while excess(low) <= 0:
        low, high = low - 0.25, low
        if low < math.log(_LEAST_NOISE):
            return math.exp(high)
    found = optimize.brentq(excess, low, high, xtol=5e-4)
    while excess(found) > 0:
        found += 5e-4
    return math.exp(found)


@contextlib.contextmanager
def accountants() -> Iterator[Any]:
    """Yield Opacus's module. Its warnings say only that a bound could be a little tighter."""
    # Importing Opacus sets up the root logger, unless that has a handler.
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        import opacus.accountants
    finally:
        logging.root.removeHandler(placeholder)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield opacus.accountants
