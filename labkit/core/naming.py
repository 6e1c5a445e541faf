"""The two names of a parameter: labkit's, and MindSpore's.

They are mostly the same. MindSpore's may leave out a part of the attribute path, so they can
collide. A served program gets MindSpore's, any other labkit's, and a checkpoint may have either.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from labkit.runtime.settings import is_served

if TYPE_CHECKING:
    from labkit.core.cell import Cell
    from labkit.core.parameter import Parameter


class Names(NamedTuple):
    labkit: str
    mindspore: str

    def after(self, prefix: str) -> "Names":
        return Names(prefix + self.labkit, prefix + self.mindspore)


def give(parameter: "Parameter", names: Names) -> None:
    parameter.name = names.mindspore if is_served() else names.labkit
    vars(parameter)["_names"] = names


def name_all(root: "Cell", prefixes: Names, recurse: bool = True) -> None:
    """Name each parameter by its path."""
    paths = {id(each._leaf): path for path, each in root.parameters_and_names(expand=recurse)}
    for leaf, (theirs, parameter) in mindspores_paths(root, recurse).items():
        ours = prefixes.labkit + paths[leaf] if leaf in paths else names_of(parameter).labkit
        give(parameter, Names(ours, prefixes.mindspore + theirs))


def mindspores_paths(root: "Cell", recurse: bool = True) -> dict[int, tuple[str, "Parameter"]]:
    """Return (path, parameter) by its tensor's id. There, a cell also owns its tuples' members."""
    found: dict[int, tuple[str, Parameter]] = {}
    for place, cell in root.cells_and_names() if recurse else [("", root)]:
        for key, parameter in (*cell._listed, *cell._params.items()):
            found.setdefault(id(parameter._leaf), (f"{place}.{key}" if place else key, parameter))
    return found


def names_of(parameter: "Parameter") -> Names:
    names = vars(parameter).get("_names", ())
    # A name that has been assigned since stands for both.
    return names if parameter.name in names else Names(parameter.name, parameter.name)


def name_after(weights: Sequence["Parameter"], states: Sequence["Parameter"], prefix: str) -> None:
    """Name each weight's state. Weights of separate networks may share a name, but states not."""
    spellings = map(_distinct, zip(*map(names_of, weights), strict=True))
    for state, *names in zip(states, *spellings, strict=True):
        give(state, Names(*names).after(prefix))


def _distinct(names: Iterable[str]) -> list[str]:
    counts: Counter[str] = Counter()
    distinct = []
    for name in names:
        distinct.append(f"{name}_{counts[name]}" if counts[name] else name)
        counts[name] += 1
    return distinct
