"""Making the functions of `mint` from functions on torch tensors."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch

from labkit.compat.served.generators import Generator
from labkit.core.bindings import operand
from labkit.core.scope import scope
from labkit.core.signatures import for_users
from labkit.core.tensor import Tensor
from labkit.core.torch_calls import autocast
from labkit.ops.base import Binding
from labkit.runtime.dtypes import DType

Function = Callable[..., Any]
# For a function with several forms, whose arguments go to torch as they are.
OVERLOADED = "*args, **kwargs"
_signature = functools.cache(inspect.signature)


def served(name: str, kernel: Function, parameters: str | None = None) -> Function:
    """Return the public function. `parameters` are MindSpore's, for a kernel that is torch's own.

    Arguments reach the kernel by position where they can, since the two may name them otherwise.
    """

    def on_torch_tensors(*args: Any, **kwargs: Any) -> Any:
        return kernel(*map(_for_torch, args), **{k: _for_torch(v) for k, v in kwargs.items()})

    binding = Binding(on_torch_tensors)

    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            try:
                bound = _signature(call).bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{name}: {error}.") from None
            args, kwargs = bound.args, bound.kwargs
        return binding.call(name, (), args, kwargs)

    if parameters is None:
        vars(call)["__signature__"] = for_users(inspect.signature(kernel))
    else:
        vars(call)["__text_signature__"] = f"({parameters})"
    return _named(call, name, f"`{name}`, with the meaning that it has in torch.")


def from_table(
    table: Mapping[str, str], home: Any, adapt: Callable[[Function], Function] = lambda f: f
) -> dict[str, Function]:
    """Make a function for each name in the keys, from the one of that name in a torch module."""
    return {
        name: served(name, adapt(getattr(home, name)), parameters)
        for names, parameters in table.items()
        for name in names.split()
    }


def from_kernels(*kernels: Function) -> dict[str, Function]:
    """Make a function of each kernel, with its name and its parameters."""
    return {each.__name__: served(each.__name__, each) for each in kernels}


def publish(module: dict[str, Any], *tables: Mapping[str, Any]) -> list[str]:
    """Put functions or classes into a module's globals, where pickle finds them; list them."""
    members = {name: each for table in tables for name, each in table.items()}
    for each in members.values():
        each.__module__ = module["__name__"]
    module.update(members)
    return list(members)


def taking_numbers(kernel: Function) -> Function:
    """Let either of the first two arguments be a number."""

    def call(first: Any, second: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(first, torch.Tensor) != isinstance(second, torch.Tensor):
            like = first if isinstance(first, torch.Tensor) else second
            dtype = torch.result_type(first, second)
            first, second = (
                each if each is like else like.new_full((), each, dtype=dtype)
                for each in (first, second)
            )
        return kernel(first, second, *args, **kwargs)

    return call


def as_product(kernel: Function) -> Function:
    """Follow the level of mixed precision, at which products may be narrower than the rest."""

    @functools.wraps(kernel)
    def call(*args: Any, **kwargs: Any) -> Any:
        if (precision := scope.precision) is None:
            return kernel(*args, **kwargs)
        with autocast(precision):
            result = kernel(*args, **kwargs)
        return result.to(precision.dtype) if result.dtype is precision.products else result

    return call


def with_inplace(function: Function) -> Function:
    """Add the last parameter `inplace`, with which the result is assigned to the input."""
    signature = inspect.signature(function)
    place = len(signature.parameters)

    def call(input: Tensor, *args: Any, inplace: bool = False, **kwargs: Any) -> Tensor:
        if len(args) == place:
            inplace, args = args[-1], args[:-1]
        result = function(input, *args, **kwargs)
        return _assigned(input, result) if inplace else result

    flag = inspect.Parameter("inplace", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=False)
    parameters = [*signature.parameters.values(), flag]
    vars(call)["__signature__"] = signature.replace(parameters=parameters)
    return _named(call, function.__name__, function.__doc__)


def in_place(function: Function) -> Function:
    """Return the form that ends in an underscore."""

    def call(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return _assigned(input, function(input, *args, **kwargs))

    vars(call)["__signature__"] = inspect.signature(function)
    name = function.__name__
    return _named(call, f"{name}_", f"Do `{name}` in place.")


def _assigned(target: Tensor, result: Tensor) -> Tensor:
    target[...] = result
    return target


def _named(function: Function, name: str, doc: str | None) -> Function:
    function.__doc__ = doc
    function.__name__ = function.__qualname__ = name
    return function


def _for_torch(value: Any) -> Any:
    if isinstance(value, DType):
        return value.torch
    return value.source if isinstance(value, Generator) else operand(value)
