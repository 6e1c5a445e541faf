"""Noticing a DataFrame whose columns are not those that a model was trained on."""

from collections.abc import Sequence
from typing import Any

from labkit.runtime import checks


class KnownColumns:
    """A network sees only positions, so columns in another order would go unnoticed."""

    def __init__(self) -> None:
        self._by_position: dict[int, list[Any]] = {}

    def learn(self, name: str, inputs: Sequence[Any]) -> None:
        self.check(name, inputs)
        self._by_position |= _columns_of(inputs)

    def check(self, name: str, inputs: Sequence[Any]) -> None:
        for position, given in _columns_of(inputs).items():
            known = self._by_position.get(position, given)
            if given == known:
                continue
            if strange := [each for each in (*given, *known) if (each in given) != (each in known)]:
                fault = f"only one of the two has {checks.describe(strange)}"
            else:
                fault = f"they must be in the order {known}"
            raise ValueError(
                f"Model: the columns of '{name}' are not those of the DataFrame that it was "
                f"trained on: {fault}. If that is meant, pass frame.to_numpy()."
            )


def _columns_of(inputs: Sequence[Any]) -> dict[int, list[Any]]:
    return {at: list(each.columns) for at, each in enumerate(inputs) if hasattr(each, "columns")}
