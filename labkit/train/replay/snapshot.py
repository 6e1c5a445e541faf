"""Python containers and attributes as they were at one moment."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

_MISSING = object()


class _Place(NamedTuple):
    get: Callable[[], Any]
    put: Callable[[Any], None]
    where: str


class Snapshot:
    """Add what to watch, call `take`, and then ask for a `change` before each step."""

    def __init__(self) -> None:
        self._by_id: dict[int, tuple[Any, str]] = {}
        self._places: list[_Place] = []

    def add_container(self, container: Any, where: str) -> None:
        """Watch a list, a set or a dict, or a class through its dict."""
        self._by_id.setdefault(id(container), (container, where))

    def add_entry(self, table: dict[str, Any], key: str, where: str) -> None:
        get = functools.partial(table.get, key, _MISSING)
        self._places.append(_Place(get, functools.partial(table.__setitem__, key), where))

    def add_attribute(self, holder: Any, name: str, where: str) -> None:
        get = functools.partial(getattr, holder, name, _MISSING)
        self._places.append(_Place(get, functools.partial(setattr, holder, name), where))

    def take(self) -> None:
        self._containers = list(self._by_id.values())
        views = [(view, where) for each, where in self._containers for view in _views_of(each)]
        self._views, self._view_labels = [view for view, _ in views], [where for _, where in views]
        self._lengths = list(map(len, self._views))
        self._getters = [place.get for place in self._places]
        self._objects = self._objects_now()
        self._labels = [where for view, where in views for _ in view]
        self._labels += [place.where for place in self._places]
        self._copies = [_entries_of(each).copy() for each, _ in self._containers]

    def change(self) -> str:
        """Return the name of something that has changed, or nothing."""
        if (lengths := list(map(len, self._views))) != self._lengths:
            triples = zip(self._view_labels, lengths, self._lengths, strict=True)
            return next(where for where, now, then in triples if now != then)
        now, then = self._objects_now(), self._objects
        if all(map(operator.is_, now, then)):
            return ""
        changes = zip(self._labels, now, then, strict=True)
        return next((where for where, one, other in changes if not _is_same(one, other)), "")

    def restore(self) -> None:
        """Undo what a call that was broken off has left half done."""
        for (container, _), copy in zip(self._containers, self._copies, strict=True):
            if isinstance(container, type):
                for name, value in copy.items():
                    if vars(container).get(name, _MISSING) is not value:
                        setattr(container, name, value)
            else:
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(copy)
        earlier = self._objects[len(self._objects) - len(self._places) :]
        for place, value in zip(self._places, earlier, strict=True):
            if place.get() is not value and value is not _MISSING:
                place.put(value)

    def _objects_now(self) -> list[Any]:
        return [*itertools.chain.from_iterable(self._views), *map(operator.call, self._getters)]


def _entries_of(container: Any) -> Any:
    return vars(container) if isinstance(container, type) else container


def _views_of(container: Any) -> list[Any]:
    entries = _entries_of(container)
    return [entries] if isinstance(entries, list | set) else [entries.keys(), entries.values()]


def _is_same(one: Any, other: Any) -> bool:
    is_value = type(one) is type(other) and type(one) in (int, float, str)
    return one is other or (is_value and repr(one) == repr(other))  # 0.0 is not -0.0.
