"""Remembering what users' objects hold, and putting it back in place, since others may have it."""

import collections
import copy
import dataclasses
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from labkit.core.parameter import Parameter
from labkit.core.shared_methods import all_buffers
from labkit.core.state import Copier
from labkit.core.tensor import Tensor, to_torch
from labkit.formats.checkpoints.contents import bytes_of
from labkit.runtime.torch_internals import pytree
from labkit.train.settings.fingerprints import is_in_the_project

SCALARS = frozenset({bool, int, float, str, type(None), np.float32, np.float64, np.int64, np.bool_})
_CONTAINERS = frozenset(
    {list, set, dict, collections.deque, collections.defaultdict, collections.OrderedDict}
)
_ARRAYS = Tensor, torch.Tensor, np.ndarray
_DEEPEST, _SMALL_ARRAY, _MOST_WEIGHTS = 5, 16_384, 2000
_UNKNOWN: Any = object()

# For each kind that has a state of its own: how to get it, and how to set it.
_STATEFUL: dict[type, Any] = {
    random.Random: (random.Random.getstate, random.Random.setstate),
    np.random.RandomState: (np.random.RandomState.get_state, np.random.RandomState.set_state),
    np.random.Generator: (
        lambda each: each.bit_generator.state,
        lambda each, state: setattr(each.bit_generator, "state", state),
    ),
    torch.Generator: (torch.Generator.get_state, torch.Generator.set_state),
    torch.optim.Optimizer: (
        lambda each: each.state_dict(),
        lambda each, state: each.load_state_dict(copy.deepcopy(state)),
    ),
}


@dataclasses.dataclass(eq=False)
class Held:
    holder: Any
    content: Any
    is_released: bool = False  # Others have changed the holder since, so it is theirs now.


class Freezer:
    """Objects that it does not know, such as open files, are left out: a new run makes them anew.

    Args:
        parts: What a snapshot has anyway: the step's modules and optimizers.
    """

    def __init__(self, parts: list[Any], weights: list[torch.Tensor], copier: Copier) -> None:
        self._known = {*map(id, parts), *map(id, weights)}
        self._shapes, self._copier = {tuple(each.shape) for each in weights}, copier

    def members(self, members: dict[str, Any], depth: int = 0) -> dict[str, Any]:
        found = {name: self._frozen(each, depth) for name, each in members.items()}
        return {name: each for name, each in found.items() if each is not _UNKNOWN}

    def _frozen(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind in SCALARS:
            return value
        if depth == _DEEPEST or id(value._leaf if kind is Parameter else value) in self._known:
            return _UNKNOWN
        if kind in _CONTAINERS or isinstance(value, tuple):
            return Held(value, self._items(value, depth + 1))
        if isinstance(value, _ARRAYS):
            return self._array(value)
        if isinstance(value, torch.nn.Module):
            tensors = *torch.nn.Module.parameters(value), *all_buffers(value)
            return Held(
                value, [self._array(each) for each in tensors if id(each) not in self._known]
            )
        if (pair := _accessors_of(value)) is not None:
            copied = lambda each: self._copier([each])[0]  # noqa: E731
            return Held(value, pytree.tree_map_only(torch.Tensor, copied, pair[0](value)))
        is_own = all(is_in_the_project(each.__module__) for each in kind.__mro__[:-1])
        if is_own and kind is not object and hasattr(value, "__dict__"):
            return Held(value, self.members(vars(value), depth + 1))
        return _UNKNOWN

    def _items(self, container: Any, depth: int) -> Any:
        items = container.values() if isinstance(container, dict) else container
        # So long a list is a log, whose entries do not change.
        if len(container) <= _MOST_WEIGHTS and not SCALARS.issuperset(map(type, items)):
            found = ((each, self._frozen(each, depth)) for each in items)
            items = [each if frozen is _UNKNOWN else frozen for each, frozen in found]
        return dict(zip(container, items, strict=True)) if isinstance(container, dict) else [*items]

    def _array(self, value: Any) -> Any:
        """An average of the weights is changed in place. Other large arrays are data."""
        shape = tuple(value.shape)
        if shape not in self._shapes and np.prod(shape) > _SMALL_ARRAY:
            return value
        is_numpys = isinstance(value, np.ndarray)
        return Held(value, value.copy() if is_numpys else self._copier([_data_of(value)])[0])


def thawed(frozen: Any) -> Any:
    if not isinstance(frozen, Held):
        return frozen
    holder, content = frozen.holder, frozen.content
    if type(holder) in _CONTAINERS:
        holder = copy.copy(holder) if frozen.is_released else holder
        holder.clear()
        if isinstance(holder, dict):
            holder.update({key: thawed(each) for key, each in content.items()})
        else:
            (holder.update if isinstance(holder, set) else holder.extend)(map(thawed, content))
    elif isinstance(holder, _ARRAYS):
        return _with_values(copy.deepcopy(_bare(holder)) if frozen.is_released else holder, content)
    elif isinstance(holder, tuple | torch.nn.Module):
        for each in content:
            thawed(each)
    elif not frozen.is_released and (pair := _accessors_of(holder)) is not None:
        pair[1](holder, content)
    elif not frozen.is_released:
        vars(holder).update({name: thawed(each) for name, each in content.items()})
    return holder


def held_in(state: Any) -> Iterator[Held]:
    if isinstance(state, Held):
        yield state
        state = state.content
    if isinstance(state, dict | list | tuple):
        items = state.values() if isinstance(state, dict) else state
        for each in () if SCALARS.issuperset(map(type, items)) else items:
            yield from held_in(each)


def has_changed(frozen: Held) -> bool:
    """Tell whether the holder itself is no longer as it was; what it holds is not looked into."""
    holder, content = frozen.holder, frozen.content
    if isinstance(holder, tuple | torch.nn.Module):
        return False
    if isinstance(holder, _ARRAYS):
        return not are_same(holder if isinstance(holder, np.ndarray) else _data_of(holder), content)
    if (pair := _accessors_of(holder)) is not None:
        return not are_same(pair[0](holder), content)
    now = holder if type(holder) in _CONTAINERS else {n: vars(holder).get(n) for n in content}
    if len(now) != len(content) or (isinstance(now, dict) and list(now) != list(content)):
        return True
    pairs = zip(
        *(each.values() if isinstance(each, dict) else each for each in (now, content)), strict=True
    )
    return any(
        one is not (other.holder if isinstance(other, Held) else other) for one, other in pairs
    )


def are_same(one: Any, other: Any) -> bool:
    """Compare two states bit for bit."""
    if one is other:
        return True
    if isinstance(one, Tensor | torch.Tensor) and isinstance(other, Tensor | torch.Tensor):
        first, second = (np.asarray(bytes_of(_data_of(each).to_dense())) for each in (one, other))
        return np.array_equal(first, second)
    if type(one) is not type(other):
        return False
    if isinstance(one, Held):
        return are_same(one.content, other.content)
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(are_same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(are_same, one, other))
    if isinstance(one, np.ndarray):
        return one.shape == other.shape and one.tobytes() == other.tobytes()
    return type(one) in SCALARS and repr(one) == repr(other)


def arrays_in(state: Any, found: dict[int, int]) -> dict[int, int]:
    """Add the bytes of each array, and of each copied list, by its id."""
    if isinstance(state, Held):
        arrays_in(state.content, found)
    elif isinstance(state, dict | list | tuple):
        items = state.values() if isinstance(state, dict) else state
        found[id(state)] = 8 * len(state)
        for each in () if SCALARS.issuperset(map(type, items)) else items:
            arrays_in(each, found)
    elif isinstance(state, Tensor | torch.Tensor):
        found[id(state)] = to_torch(state).numel() * to_torch(state).element_size()
    elif isinstance(state, np.ndarray):
        found[id(state)] = state.nbytes
    return found


def _accessors_of(value: Any) -> Any:
    if type(value) is random.SystemRandom:
        return None
    return next((_STATEFUL[each] for each in type(value).__mro__ if each in _STATEFUL), None)


def _data_of(tensor: Tensor | torch.Tensor) -> torch.Tensor:
    return (tensor._stored if isinstance(tensor, Tensor) else tensor).detach()


def _bare(array: Any) -> Any:
    return array.detach() if isinstance(array, torch.Tensor) else array


def _with_values(array: Any, values: Any) -> Any:
    if isinstance(array, np.ndarray):
        if not are_same(array, values):  # One that is read-only has not changed.
            array[...] = values
    elif not are_same(array, values):
        if isinstance(array, Parameter):
            array.set_data(values)
        elif isinstance(array, Tensor):  # Its memory may be another's too.
            array._data = values.to(array._data.device, copy=True)
        else:
            array.data = values.to(array.device, copy=True)
    return array
