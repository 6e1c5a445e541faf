"""Whole Jacobians, their products with vectors, and mapping a function over an axis."""

from collections.abc import Callable
from typing import Any

import torch

from labkit.core.tensor import Tensor, unwrap_all, wrap_all
from labkit.runtime import checks

Positions = int | tuple[int, ...]


def vjp(fn: Callable[..., Any], *inputs: Tensor, has_aux: bool = False) -> tuple[Any, ...]:
    """Return (the output, a function from its gradient to a tuple of the inputs' gradients).

    >>> _, backward = vjp(lambda x: x * x, Tensor([1.0, 3.0]))
    >>> print(*backward(Tensor([1.0, 10.0])))
    [ 2. 60.]
    """
    on_torch = _on_torch("vjp", fn, has_aux)
    output, backward, *rest = torch.func.vjp(on_torch, *unwrap_all(inputs), has_aux=has_aux)

    def gradients(*sens: Any) -> Any:
        return wrap_all(backward(unwrap_all(sens[0] if len(sens) == 1 else sens)))

    return wrap_all(output), gradients, *wrap_all(rest)


def jvp(fn: Callable[..., Any], inputs: Any, v: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return (the output, its change for the change `v` of the inputs)."""
    points, changes = (
        unwrap_all(tuple(each) if isinstance(each, tuple | list) else (each,))
        for each in (inputs, v)
    )
    return wrap_all(torch.func.jvp(_on_torch("jvp", fn, has_aux), points, changes, has_aux=has_aux))


def jacrev(fn: Callable[..., Any], grad_position: Positions = 0, has_aux: bool = False) -> Any:
    """Turn a function into the one that gives its Jacobian, a row at a time."""
    on_torch = _on_torch("jacrev", fn, has_aux)
    return _on_labkit(torch.func.jacrev(on_torch, grad_position, has_aux=has_aux))


def jacfwd(fn: Callable[..., Any], grad_position: Positions = 0, has_aux: bool = False) -> Any:
    """Turn a function into the one that gives its Jacobian, a column at a time."""
    return _on_labkit(torch.func.jacfwd(_on_torch("jacfwd", fn, has_aux), grad_position, has_aux))


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Turn a function of one sample into one of a batch. An axis of None is an input to share."""
    ins, outs = (tuple(each) if isinstance(each, list) else each for each in (in_axes, out_axes))
    return _on_labkit(torch.func.vmap(_on_torch("vmap", fn, False), ins, outs, "different"))


def _on_torch(owner: str, fn: Callable[..., Any], has_aux: bool) -> Callable[..., Any]:
    checks.function(owner, "fn", fn, "a function or a Cell")
    checks.boolean(owner, "has_aux", has_aux)

    def call(*inputs: Any) -> Any:
        output = unwrap_all(fn(*wrap_all(inputs)))
        if not has_aux:
            return output
        if not isinstance(output, tuple | list) or len(output) < 2:
            raise ValueError(f"{owner}: with has_aux=True, 'fn' must return two outputs or more.")
        return output[0], output[1] if len(output) == 2 else tuple(output[1:])

    return call


def _on_labkit(transformed: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *inputs: wrap_all(transformed(*unwrap_all(inputs)))
