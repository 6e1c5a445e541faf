"""A set of names that several of MindSpore's modules share, and where labkit has them."""

import dataclasses
import functools
import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NoReturn


@dataclasses.dataclass(frozen=True, eq=False)
class Area:
    """The names of some modules of labkit. Of two alike, the one from the earlier module counts.

    Args:
        sources: Modules under `labkit`.
        aliases: MindSpore's other spellings, each with the name that it stands for.
        left_out: Names that can be imported and not used, each with the reason.
    """

    sources: tuple[str, ...] = ()
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)
    left_out: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def __add__(self, other: "Area") -> "Area":
        return Area(
            self.sources + other.sources,
            {**other.aliases, **self.aliases},
            {**other.left_out, **self.left_out},
        )

    def names(self) -> set[str]:
        return {*self._homes, *self.aliases, *self.left_out}

    def get(self, name: str) -> Any:
        if name in self._homes:
            return getattr(self._homes[name], name)
        if name in self.aliases:
            return self.get(self.aliases[name])
        return _placeholder(name, self.left_out[name])

    @functools.cached_property
    def _homes(self) -> dict[str, ModuleType]:
        modules = [importlib.import_module(f"labkit.{each}".rstrip(".")) for each in self.sources]
        return {name: module for module in reversed(modules) for name in _offered_by(module)}


class _NoSuchMember(NotImplementedError, AttributeError):
    """`hasattr`, `help` and editors look into every class, and expect the second."""


class LeftOut(type):
    """The type of a class that may be imported and subclassed, and raises when it is used."""

    complaint: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(cls.complaint)

    def __getattr__(cls, name: str) -> NoReturn:
        raise _NoSuchMember(cls.complaint)


@functools.cache
def _placeholder(name: str, reason: str) -> LeftOut:
    complaint = f"labkit cannot run {name}: it has no {reason}."
    return LeftOut(name, (), {"complaint": complaint, "__doc__": complaint})


def _offered_by(module: ModuleType) -> list[str]:
    if hasattr(module, "__all__"):
        return module.__all__
    return [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    ]
