"""Which number each class has, in datasets that must agree on that."""

from collections.abc import Iterable
from typing import Any

from labkit.dataset.map_stage import Map
from labkit.dataset.plan import Plan
from labkit.runtime.pitfalls import refuse

Classes = dict[str, Any]


def may_be_renumbered(plan: Plan) -> bool:
    maps = (each for each in plan.walk() if isinstance(each, Map))
    return any("label" in each.inputs and each._has_user_code for each in maps)


def joined(numberings: Iterable[Classes]) -> Classes:
    """Return the classes of datasets whose rows are put together."""
    known: Classes = {}
    for given in numberings:
        names = {name.casefold() for name in known}
        for name, number in given.items():
            is_new = name.casefold() not in names
            if number in known.values() if is_new else number != known.get(name, number):
                all_names = sorted(known.keys() | given.keys())
                refuse(
                    f"concat: the class {name!r} has the number {number} in one dataset, but "
                    "another numbers its classes otherwise. Classes are numbered by the folders "
                    "that are there. Give each dataset its part of class_indexing="
                    f"{ {each: at for at, each in enumerate(all_names)} }."
                )
                return {}
        known |= given
    return known
