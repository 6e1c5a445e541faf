"""Several things to compare, given one by one, in a list, or in a dict by name."""

from collections.abc import Iterable, Mapping, ValuesView
from typing import Any


def named(arguments: Iterable[Any]) -> list[tuple[str | None, Any]]:
    """Return each thing with its name, or with None."""
    pairs: list[tuple[str | None, Any]] = []
    for given in arguments:
        if isinstance(given, Mapping):
            pairs += [(str(name), each) for name, each in given.items()]
        elif isinstance(given, list | tuple | ValuesView):
            pairs += [(None, each) for each in given]
        else:
            pairs.append((None, given))
    return pairs
