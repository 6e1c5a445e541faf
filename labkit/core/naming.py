"""The two names of a parameter: labkit's, and MindSpore's.

They are mostly the same. MindSpore's may leave out a part of the attribute path, so they can
collide. A served program gets MindSpore's, any other labkit's, and a checkpoint may have either.
"""

from typing import TYPE_CHECKING, NamedTuple

from labkit.runtime.settings import is_served

if TYPE_CHECKING:
    from labkit.core.parameter import Parameter


class Names(NamedTuple):
    labkit: str
    mindspore: str

    def after(self, prefix: str) -> "Names":
        return Names(prefix + self.labkit, prefix + self.mindspore)


def give(parameter: "Parameter", names: Names) -> None:
    parameter.name = names.mindspore if is_served() else names.labkit
    vars(parameter)["_names"] = names


def names_of(parameter: "Parameter") -> Names:
    names = vars(parameter).get("_names", ())
    # A name that has been assigned since stands for both.
    return names if parameter.name in names else Names(parameter.name, parameter.name)
