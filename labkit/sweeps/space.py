"""The settings that a sweep may try, as Optuna's distributions."""

import itertools
import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from optuna import distributions

from labkit.analysis.standings import Axis
from labkit.runs.values import plain
from labkit.runtime import checks

Params = dict[str, Any]  # As Optuna stores them, with a label for each choice.

_OWNER = "sweep"
_FORMS = 'a list of choices, or a range such as (0.0, 0.5) or (1e-4, 1e-1, "log")'


class Space:
    def __init__(self, space: Any) -> None:
        if not isinstance(space, Mapping) or not space:
            kind = ValueError if isinstance(space, Mapping) else TypeError
            raise kind(checks.complaint(_OWNER, "space", "a dict with at least one setting", space))
        self.choices: dict[str, dict[Any, Any]] = {}  # Each by its label.
        self.distributions: dict[str, Any] = {}
        for name, given in space.items():
            checks.instance(_OWNER, "each name in 'space'", name, str)
            if isinstance(given, tuple):
                self.distributions[name] = _range(name, given)
            else:
                self.choices[name] = _labelled(name, given)
                self.distributions[name] = distributions.CategoricalDistribution(
                    [*self.choices[name]]
                )

    @property
    def is_grid(self) -> bool:
        return len(self.choices) == len(self.distributions)

    @property
    def size(self) -> float:
        """How many different settings there are."""
        return math.prod(map(_count, self.distributions.values()))

    def grid(self) -> Iterator[Params]:
        for labels in itertools.product(*self.choices.values()):
            yield dict(zip(self.choices, labels, strict=True))

    def axes(self) -> list[Axis]:
        """Return those of the settings that vary."""
        return [
            Axis(name, list(self.choices[name]))
            if name in self.choices
            else Axis(name, (), each.low, each.high, each.log)
            for name, each in self.distributions.items()
            if not each.single()
        ]

    def settings_of(self, params: Params) -> dict[str, Any]:
        """Return the user's own objects."""
        return {
            name: self.choices[name][params[name]] if name in self.choices else params[name]
            for name in self.distributions
        }


def _range(name: str, given: tuple[Any, ...]) -> Any:
    ends, is_log = given[:2], len(given) == 3 and isinstance(given[2], str) and given[2] == "log"
    are_numbers = all(
        isinstance(each, numbers.Real) and not isinstance(each, bool) for each in ends
    )
    if len(given) != 2 + is_log or not are_numbers:
        raise ValueError(checks.complaint(_OWNER, name, _FORMS, given))
    low, high = ends
    if not (0 if is_log else -math.inf) < low < high < math.inf:
        expected = "a range from a lower number to a higher one" + ", above 0" * is_log
        raise ValueError(checks.complaint(_OWNER, name, expected, given))
    if checks.is_int(low) and checks.is_int(high):
        return distributions.IntDistribution(int(low), int(high), is_log)
    return distributions.FloatDistribution(float(low), float(high), is_log)


def _labelled(name: str, given: Any) -> dict[Any, Any]:
    """Optuna stores only numbers and texts, so a class or a tuple goes by its name."""
    if not isinstance(given, list | range | np.ndarray):
        hint = f" To keep it fixed, write [{checks.describe(given)}]."
        raise TypeError(checks.complaint(_OWNER, name, _FORMS, given) + hint)
    if not len(given):
        raise ValueError(checks.complaint(_OWNER, name, "a list of at least one choice", given))
    choices: dict[Any, Any] = {}
    for number, each in enumerate(given.tolist() if isinstance(given, np.ndarray) else given, 1):
        label = plain(each)
        is_itself = each is None or isinstance(each, numbers.Real | str)
        if not is_itself or label != label:
            label = str(label)
        if label in choices and is_itself and type(each) is type(choices[label]):
            raise ValueError(f"{_OWNER}: '{name}' lists {checks.describe(each)} twice.")
        choices[f"{label} #{number}" if label in choices else label] = each
    return choices


def _count(distribution: Any) -> float:
    if isinstance(distribution, distributions.CategoricalDistribution):
        return len(distribution.choices)
    is_whole = isinstance(distribution, distributions.IntDistribution)
    return distribution.high - distribution.low + 1 if is_whole else math.inf
