"""Copies of what yields learning rates, so that reading them advances nothing."""

import copy
import inspect
import types
from collections.abc import Iterator
from typing import Any

import torch

from labkit.core.tensor import Tensor


def clone_iterator(iterator: Iterator[Any]) -> Iterator[Any]:
    """Return an iterator of the same items. Python cannot copy a generator, so one is made anew."""
    if not isinstance(iterator, types.GeneratorType):
        return copy.deepcopy(iterator)
    if inspect.getgeneratorstate(iterator) != inspect.GEN_CREATED:
        raise TypeError("it is a generator that has already begun")
    code, frame = iterator.gi_code, iterator.gi_frame
    assert frame is not None
    given = {name: clone_holder(value) for name, value in frame.f_locals.items()}
    closure = tuple(types.CellType(given[name]) for name in code.co_freevars)
    function = types.FunctionType(code, frame.f_globals, closure=closure)
    names = inspect.getargs(code)
    args = [given[name] for name in names.args[: code.co_argcount]]
    kwargs = {name: given[name] for name in names.args[code.co_argcount :]}
    return function(
        *args, *given.get(names.varargs or "", ()), **kwargs, **given.get(names.varkw or "", {})
    )


def clone_scheduler(scheduler: torch.optim.lr_scheduler.LRScheduler) -> Any:
    """Copy a torch scheduler with its optimizer's groups, but not their weights or state."""
    optimizer = scheduler.optimizer
    shared: dict[int, Any] = {id(optimizer.state): {}}
    shared |= {id(weight): weight for group in optimizer.param_groups for weight in group["params"]}
    return copy.deepcopy(scheduler, shared)


def clone_holder(value: Any) -> Any:
    """Copy a container or a plain object, or a method's object, one level deep."""
    if isinstance(value, Iterator):
        return clone_iterator(value)
    if isinstance(value, types.MethodType):
        return types.MethodType(value.__func__, clone_holder(value.__self__))
    is_shared = isinstance(value, types.ModuleType | torch.nn.Module | torch.Tensor | Tensor)
    is_holder = isinstance(value, list | dict | set) or hasattr(value, "__dict__")
    return copy.copy(value) if is_holder and not is_shared else value
