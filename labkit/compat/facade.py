"""The modules that stand for MindSpore's, and the finder that makes them."""

import builtins
import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from labkit.compat.paths import AREAS, ROOTS, children_of
from labkit.runtime import checks
from labkit.runtime.settings import is_classic

_MAIN_MODULES = [f"mindspore{each}" for each in ("", ".nn", ".ops", ".dataset", ".numpy")]
# Those whose own functions have the names of Python's, such as `max`, `range` and `zip`.
_HIDING_BUILTINS = [
    f"mindspore.{each}"
    for each in ("ops", "ops.F", "ops.function", "ops.functional", "numpy", "dataset")
]


class Facade(ModuleType):
    """A module that looks its names up in labkit when they are first used."""

    def __getattr__(self, name: str) -> Any:
        path = self.__name__
        if f"{path}.{name}" in AREAS:
            return importlib.import_module(f"{path}.{name}")
        if name == "__all__":
            return [each for each in AREAS[path].names() if _comes_with_a_star(path, each)]
        if (path, name) == ("mindspore", "__version__"):
            return "2.0.0" if is_classic() else "2.10.0"
        if name.startswith("__"):
            raise AttributeError(f"module {path!r} has no attribute {name!r}")
        if name not in AREAS[path].names():
            raise AttributeError(lack(path, name), name=None)
        value = vars(self)[name] = AREAS[path].get(name)
        return value

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *AREAS[self.__name__].names(), *children_of(self.__name__)})

    def __repr__(self) -> str:
        return f"<module {self.__name__!r}, served by labkit>"


class Finder:
    """Finds and loads every facade. Each is a package, so that any name under it comes here."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in AREAS:
            return ModuleSpec(name, cls, origin="labkit", is_package=True)  # type: ignore[arg-type]
        parent, _, last = name.rpartition(".")
        if name.partition(".")[0] not in ROOTS:
            return None
        if last in AREAS[parent].names():
            raise ModuleNotFoundError(f"{name} is no module. Write: from {parent} import {last}")
        # With its `name` set, `from ... import` would replace the message by its own.
        raise ModuleNotFoundError(lack(parent, last))

    @staticmethod
    def create_module(spec: ModuleSpec) -> Facade:
        return Facade(spec.name, f"{spec.name}, served by labkit.")

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """There is nothing to run: names are looked up as they are used."""


def _comes_with_a_star(path: str, name: str) -> bool:
    """A module serves more than MindSpore's, and that must not replace a program's `config`."""
    if name.startswith("_") or (hasattr(builtins, name) and path not in _HIDING_BUILTINS):
        return False
    return path == "mindspore" or not isinstance(AREAS[path].get(name), ModuleType)


def lack(path: str, name: str) -> str:
    """Say that a name is missing, and offer the nearest one: here, or else the same elsewhere."""
    known = [*AREAS[path].names(), *children_of(path)]
    homes = (other for other in _MAIN_MODULES if name in AREAS[other].names())
    elsewhere = next((f" Did you mean '{home}.{name}'?" for home in homes), "")
    hint = checks.suggestion(name, known, 0.85) or elsewhere or checks.suggestion(name, known, 0.7)
    return f"labkit lacks {path}.{name}.{hint}"
