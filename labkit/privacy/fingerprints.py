"""Telling whether two models, or two functions, are set up alike, down to their code."""

import functools
import hashlib
import sys
import types
from collections.abc import Iterator
from typing import Any

import torch

from labkit.core.bridge import TorchCell
from labkit.core.cell import Cell
from labkit.train.capture.bytecode import reads_of
from labkit.train.hyperparameters import Hyperparameters, Values, is_schedule, shortened
from labkit.train.model import Model

_PLAIN = (bool, int, float, str, types.NoneType)
_NO_SETTINGS = ("phase", "parallel_mode")


def traits_of(model: Model | torch.nn.Module) -> Values:
    """Return what a model was before it trained, but for its weights' values and its schedules."""
    if isinstance(model, Model):
        step, first = model.train_network, model._course.first
    else:
        step, first = model if isinstance(model, Cell) else TorchCell(model), {}
    values = first or Hyperparameters(step).read()
    # A torch scheduler has changed the rate as soon as it is made.
    values = {
        name: values.get(name.replace("].lr", "].initial_lr"), each)
        for name, each in values.items()
    }
    traits = {name: each for name, each in values.items() if not is_schedule(name)}
    for path, module in torch.nn.Module.named_modules(step._module_that_runs):
        prefix = shortened(f"{path}.") if path else "step."
        if not is_schedule(prefix):
            traits |= {prefix + name: each for name, each in _traits_of_part(module)}
    if isinstance(model, Model):
        summary = model._course.settings or model._settings()
        traits |= {name: summary.get(name) for name in ("optimizer", "precision", "grad_clip")}
    return traits


def digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def digest_of_code(value: Any) -> str:
    """Cover the user's code that it leads to, and the plain values that this names."""
    return digest(list(_facts_of(value, set())))


def _traits_of_part(module: torch.nn.Module) -> Iterator[tuple[str, Any]]:
    kind = type(module)
    yield "class", kind.__name__ + f" (code {digest_of_code(kind)})" * _is_users(kind)
    for name, value in vars(module).items():
        if isinstance(value, str) and not (name.startswith("_") or name in _NO_SETTINGS):
            yield name, value
        elif isinstance(value, types.FunctionType | functools.partial) and name != "step":
            yield name, f"a function (code {digest_of_code(value)})"
    if not getattr(module, "_is_exact", False):
        yield from (
            (f"{n}.shape", tuple(w.shape)) for n, w in module._parameters.items() if w is not None
        )
    if hasattr(module, "reduction"):  # A loss's class weights.
        yield from ((n, each.tolist()) for n, each in module._buffers.items() if each is not None)


def _facts_of(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, _PLAIN):
        yield value
    elif isinstance(value, tuple):  # Not lists, which tend to be logs.
        for item in value:
            yield from _facts_of(item, seen)
    elif isinstance(value, dict) and id(value) not in seen:
        seen.add(id(value))
        yield from _facts_of(tuple(value.items()), seen)
    elif isinstance(value, functools.partial):
        yield from _facts_of((value.func, value.args, value.keywords), seen)
    elif isinstance(value, types.MethodType | staticmethod | classmethod):
        yield from _facts_of(value.__func__, seen)
    elif isinstance(value, property):
        yield from _facts_of(value.fget, seen)
    elif not isinstance(value, type | types.FunctionType):
        yield getattr(value, "__name__", None) if callable(value) else None
    elif not _is_users(value):
        yield value.__qualname__
    elif id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, type):
            # What `__init__` does shows in the object, and its globals may since have changed.
            members = (vars(each) for each in value.__mro__ if _is_users(each))
            named = [
                item for each in members for item in each.items() if not item[0].startswith("__")
            ]
            yield from _facts_of(tuple(item for item in named if item[0] != "_abc_impl"), seen)
        else:
            yield from _facts_of_function(value, seen)


def _facts_of_function(function: types.FunctionType, seen: set[int]) -> Iterator[Any]:
    code = function.__code__
    yield from _instructions_in(code, function.__doc__)
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    reads = reads_of(code)
    named = [
        function.__globals__.get(name) for name, *_ in reads.globals if name not in reads.written
    ]
    named += [cell.cell_contents for name, cell in cells.items() if name not in reads.written]
    if reads.assigns_items:  # Such a dict is more likely a tally than a configuration.
        named = [each for each in named if not isinstance(each, dict)]
    yield from _facts_of((function.__defaults__, function.__kwdefaults__, *named), seen)


def _instructions_in(code: types.CodeType, docstring: str | None) -> Iterator[Any]:
    """Comments, layout and the place in a file or notebook make no difference."""
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions_in(constant, None)
        elif constant is not docstring:
            yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _is_users(code: Any) -> bool:
    package = str(code.__module__).partition(".")[0]
    libraries = ("labkit", "torch", "numpy", "sklearn", *sys.stdlib_module_names)
    return package == "__main__" or package not in libraries
