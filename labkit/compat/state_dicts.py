"""A cell's `state_dict` and buffers as MindSpore 2 has them: torch's methods, with its tensors.

Such a buffer is a plain attribute that the cell knows of. Torch's own calls get torch's methods.
"""

import collections
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch

from labkit.core import naming
from labkit.core.cell import Cell, join_path
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, to_torch
from labkit.runtime import checks
from labkit.train.checkpoints.parameters import assign

_BUFFERS = "_buffers_by_name"  # Whether each is persistent.


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def register_buffer(cell: Cell, name: str, tensor: Any, persistent: bool = True) -> None:
    if isinstance(tensor, torch.Tensor):
        torch.nn.Module.register_buffer(cell, name, tensor, persistent)
        return
    cell._check_member_name("name", checks.instance("register_buffer", "name", name, str))
    if isinstance(tensor, Parameter) or not isinstance(tensor, Tensor | None):
        raise TypeError(checks.complaint("register_buffer", "tensor", "a Tensor or None", tensor))
    known = vars(cell).setdefault(_BUFFERS, {})
    if name not in known and (name in vars(cell) or hasattr(type(cell), name)):
        raise KeyError(checks.complaint("register_buffer", "name", "no attribute's name", name))
    known[name], vars(cell)[name] = persistent, tensor


def named_buffers(
    cell: Cell, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, Any]]:
    seen: set[int] = set()
    for path, part in cell.cells_and_names(None, prefix) if recurse else [(prefix, cell)]:
        for name, tensor in _held_by(part).items():
            if not (remove_duplicate and id(tensor) in seen):
                seen.add(id(tensor))
                yield join_path(path, name), tensor


def get_buffer(cell: Cell, target: str) -> Any:
    found = dict(named_buffers(cell, remove_duplicate=False)).get(target)
    return torch.nn.Module.get_buffer(cell, target) if found is None else found


def state_dict(cell: Cell, *args: Any, **kwargs: Any) -> Any:
    if args or "destination" in kwargs:
        return torch.nn.Module.state_dict(cell, *args, **kwargs)
    return _state_of(cell, **kwargs)


def load_state_dict(cell: Cell, state_dict: Any, strict: bool = True) -> IncompatibleKeys:
    checks.instance("load_state_dict", "state_dict", state_dict, Mapping, "a dict")  # type: ignore[type-abstract]
    own = _state_of(cell)
    keys = IncompatibleKeys(
        [key for key in own if key not in state_dict], [key for key in state_dict if key not in own]
    )
    if strict and any(keys):
        raise RuntimeError(
            f"load_state_dict: nothing was loaded. It lacks {checks.describe(keys.missing_keys)}, "
            f"and the network lacks {checks.describe(keys.unexpected_keys)}."
        )
    given = {key: to_torch(state_dict[key]).detach() for key in own if key in state_dict}
    buffers = [key for key in given if not isinstance(own[key], Parameter)]
    if misfits := [key for key in buffers if own[key].shape != given[key].shape]:
        raise RuntimeError(
            f"load_state_dict: nothing was loaded, as {checks.describe(misfits)} differ in shape."
        )
    changes = [(own[key], value, key) for key, value in given.items() if key not in buffers]
    assign("load_state_dict", changes, is_strict=False)
    for key in buffers:
        own[key][...] = given[key]
    return keys


def _state_of(cell: Cell, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
    """It holds the parameters themselves, whatever `keep_vars` says, as in MindSpore."""
    paths = naming.mindspores_paths(cell).values()
    state: dict[str, Any] = {path: each for path, each in paths if not each._is_only_for_runs}
    for place, part in cell.cells_and_names():
        kept = (pair for pair in _held_by(part).items() if vars(part)[_BUFFERS][pair[0]])
        state.update((join_path(place, name), tensor) for name, tensor in kept)
    return collections.OrderedDict((prefix + key, value) for key, value in state.items())


def _held_by(cell: Cell) -> dict[str, Any]:
    members = vars(cell)
    return {n: members[n] for n in members.get(_BUFFERS, ()) if members.get(n) is not None}


METHODS = {
    each.__name__: each
    for each in (register_buffer, named_buffers, get_buffer, state_dict, load_state_dict)
}
