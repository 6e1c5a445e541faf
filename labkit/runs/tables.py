"""Tables that have a row for each run."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Rows = Sequence[Mapping[str, Any]]


def table_of(
    facts: Rows, settings: Rows, results: Rows, names: Sequence[str] = ()
) -> "pd.DataFrame":
    """Put the three side by side. A setting that is named like another column is marked."""
    import pandas as pd

    index = pd.RangeIndex(len(settings))
    first = pd.DataFrame(list(facts), index, list(names) or None)
    middle, last = pd.DataFrame(list(settings), index), pd.DataFrame(list(results), index)
    middle = middle.rename(columns={name: f"{name} (setting)" for name in (*first, *last)})
    return pd.concat([first, middle, last], axis=1)


def differing(settings: Rows) -> list[str]:
    """Return the names of the settings that are not the same in all."""
    names = dict.fromkeys(name for each in settings for name in each)
    return [name for name in names if len({repr(each.get(name)) for each in settings}) > 1]
