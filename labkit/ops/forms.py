"""Giving one operator its other forms: a class beside its function, and older keywords."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from labkit.ops import base

Function = Callable[..., Any]
Kind = TypeVar("Kind", bound=type)


def published(kernel: Function, name: str, doc: str | None = None) -> Function:
    """Make a public function of a kernel that a factory has built."""
    kernel.__name__ = kernel.__qualname__ = name
    kernel.__doc__ = doc or kernel.__doc__
    return base.function(kernel)


def alias(function: Function, shown: str) -> Function:
    """Return a public function again, with other names for its first parameters."""
    return base.function(inspect.unwrap(function), shown)


def inputs_also_spelled(**spellings: str) -> Callable[[Function], Function]:
    """Let an operator's `compute` take the keywords of MindSpore, each as `theirs="ours"`."""

    def decorate(compute: Function) -> Function:
        vars(compute)["spellings"] = spellings
        return compute

    return decorate


def calls(function: Function, *settings: str, **renamed: str) -> Function:
    """Return a `compute` that runs a public function's kernel, with the operator's settings.

    `renamed` gives the setting for each argument that goes by another name.
    """
    kernel = inspect.unwrap(function)
    fields = {**{name: name for name in settings}, **renamed}

    def compute(self: Any, *inputs: Any, **named: Any) -> Any:
        for argument, field in fields.items():
            named[argument] = getattr(self, field)
        return kernel(*inputs, **named)

    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    rest = inspect.signature(kernel).parameters.values()
    signature = inspect.Signature([own, *(each for each in rest if each.name not in fields)])
    compute.__signature__ = signature  # type: ignore[attr-defined]
    return inputs_also_spelled(**getattr(function, "spellings", {}))(compute)


def also_spelled(**spellings: str) -> Callable[[Function], Function]:
    """Let a function take the keywords of other releases, each given as `theirs="ours"`."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def renaming(*inputs: Any, **named: Any) -> Any:
            ours = {spellings.get(key, key): value for key, value in named.items()}
            if len(ours) != len(named):
                raise TypeError(f"Two of {sorted(named)} are spellings of one argument.")
            return function(*inputs, **ours)

        renaming.__wrapped__ = inspect.unwrap(function)
        return inputs_also_spelled(**spellings)(renaming)

    return decorate


def settings_also_spelled(**spellings: str) -> Callable[[Kind], Kind]:
    """`also_spelled`, for the settings of an operator class."""

    def decorate(kind: Any) -> Any:
        kind.__init__ = also_spelled(**spellings)(kind.__init__)
        return kind

    return decorate
