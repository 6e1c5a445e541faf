"""The short list of what a replayed step may use. Whatever is not on it keeps a step eager."""

import abc
import argparse
import builtins
import collections
import functools
import inspect
import math
import operator
import sys
import types
import typing
from typing import Any

import numpy as np
import torch

from labkit.ops.summaries import Print
from labkit.train.settings.fingerprints import is_in_the_project

# These match a value's own type, never a base of it: a subclass can hold more state.
CONSTANTS = frozenset(
    {
        *(bool, int, float, complex, str, bytes, range, types.NoneType, types.EllipsisType),
        *(types.NotImplementedType, np.ufunc, torch.dtype, torch.device, torch.memory_format),
        torch.Size,
        *(np.dtype(code).type for code in "?bhilqBHILQefd"),
    }
)
CONTAINERS = frozenset({tuple, frozenset, list, set, dict, collections.OrderedDict})
TENSORS = frozenset({torch.Tensor, torch.nn.Parameter})
# The bases of users' own classes that keep all of an object's state in its `__dict__`.
PLAIN_BASES: frozenset[Any] = frozenset(
    {object, abc.ABC, typing.Generic, types.SimpleNamespace, *argparse.Namespace.__mro__}
)

# Their code computes from its arguments, its object's attributes and the settings alone.
_PURE_MODULES = (
    *("torch.nn.modules.", "torch.nn.functional.", "torch.autograd.function."),
    *(f"labkit.{name}." for name in ("core", "kernels", "ops", "layers", "numpy", "optim")),
    *(f"labkit.{name}." for name in ("models", "quant", "compat.served", "hapi.losses")),
    *(f"labkit.runtime.{name}." for name in ("checks", "dtypes", "settings")),
    *(f"labkit.train.step.{name}." for name in ("train_step", "scaled_step", "loss_cells")),
    *(
        f"labkit.train.step.{name}."
        for name in ("levels", "gradient_cells", "transforms", "accumulation")
    ),
    "labkit.train.distributed.cells.",
)
_PURE_FUNCTIONS: dict[types.ModuleType, str] = {
    builtins: """abs all any bool callable dict divmod enumerate filter float hasattr int
        hash isinstance len list map max min pow range reversed round set slice sorted str sum super
        tuple type zip""",
    functools: "partial reduce",
    math: " ".join(name for name in dir(math) if not name.startswith("_")),
    operator: "add sub mul truediv floordiv neg pow matmul getitem lt le eq ne ge gt",
    np: "arange array asarray dtype eye full linspace ndarray ones prod zeros",
    torch: """arange as_tensor enable_grad eye finfo full is_tensor linspace no_grad ones rand
        randint randn randperm tensor zeros Tensor""",
}
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def is_library_code(module_name: Any) -> bool:
    return f"{module_name}.".startswith(_PURE_MODULES)


def is_library_class(kind: type) -> bool:
    return is_library_code(kind.__module__) and kind is not Print


def trusted_bases(kind: type) -> set[type]:
    """Return the library's classes among a class's bases, with their own bases."""
    theirs = (each for each in kind.__mro__ if is_library_class(each))
    return {*PLAIN_BASES, *(base for each in theirs for base in each.__mro__)}


def is_plain(kind: type) -> bool:
    """Tell a class that is the library's or written in Python, so that its state can be seen."""
    trusted = trusted_bases(kind)
    return kind is not Print and all(
        each in trusted or _is_written_in_python(each) for each in kind.__mro__
    )


def is_patched_in(member: Any) -> bool:
    """Tell a function that a program has put into one of the library's classes."""
    if not isinstance(member, types.FunctionType):
        return False
    # Unlike `__module__`, this is not copied to a wrapper.
    package = str(member.__globals__.get("__name__", "labkit")).partition(".")[0]
    return package not in ("labkit", "torch", *sys.stdlib_module_names) or package == "__main__"


def is_added_by_a_package(name: str, member: Any) -> bool:
    """Tell a public method that runs only if named, as transformers adds to every torch module."""
    is_public = is_patched_in(member) and not name.startswith("_")
    return is_public and not is_in_the_project(member.__globals__["__name__"])


def is_pure(value: Any) -> bool:
    """Tell a function or class that has no state, and reads none but its arguments."""
    if isinstance(value, type) and issubclass(value, Exception):
        return value.__module__ in ("builtins", "dataclasses")
    is_type = isinstance(value, np.dtype) or (isinstance(value, type) and value in CONSTANTS)
    return is_type or id(value) in _pure_ids()


def _is_written_in_python(kind: type) -> bool:
    return (
        (type(kind) in (type, abc.ABCMeta) or is_library_class(type(kind)))
        and kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
        and not inspect.isbuiltin(vars(kind).get("__new__"))
    )


@functools.cache
def _pure_ids() -> frozenset[int]:
    pure = [getattr(m, name) for m, names in _PURE_FUNCTIONS.items() for name in names.split()]
    for holder, functions in torch.overrides.get_overridable_functions().items():
        pure += functions if inspect.ismodule(holder) else []
    return frozenset(map(id, pure))
