"""Gradients of integer tensors, which MindSpore has and torch lacks.

Each integer that depends on a tracked input carries a *shadow*: the same values as float64, on
torch's record. Results come from the integers, and gradients from the shadows.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from labkit.core.scope import scope
from labkit.kernels.tracing import tensors_in
from labkit.runtime.devices import widened
from labkit.runtime.torch_internals import pytree

_SHADOW = "_labkit_shadow"
_CASTS = ("to", "type", "type_as", "long", "int", "short")
_STEPS = ("floor_divide", "__floordiv__", "__rfloordiv__")  # Torch has no derivative for these.


def is_integer(tensor: torch.Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex())


def shadow_or_self(tensor: torch.Tensor) -> torch.Tensor:
    return vars(tensor).get(_SHADOW, tensor)


def with_shadow(tensor: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    """Return the values of `tensor`, whose gradient goes to `source`."""
    if not source.requires_grad:
        return tensor
    nothing = source - source.detach()
    if not is_integer(tensor):
        return tensor + nothing.to(tensor.dtype)
    vars(tensor)[_SHADOW] = widened(tensor.detach()) + nothing
    return tensor


@contextlib.contextmanager
def shadows_followed() -> Iterator[None]:
    if scope.follows_integers:
        yield
        return
    scope.follows_integers = True
    try:
        with _Following():
            yield
    finally:
        scope.follows_integers = False


class _Following(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        result = func(*args, **kwargs)
        given = tensors_in((args, kwargs))
        if (
            not any(_SHADOW in vars(each) for each in given)
            or not tensors_in(result)
            or any(result is each for each in given)  # It has written in place, or done nothing.
            or name in _STEPS
        ):
            return result
        if name in _CASTS:
            return with_shadow(result, shadow_or_self(args[0]))
        # An index must stay an integer, so failing all operands, the first alone is followed.
        for count in (len(args), 1):
            operands = pytree.tree_map_only(torch.Tensor, _stand_in, args[:count])
            rest, options = pytree.tree_map_only(torch.Tensor, torch.detach, (args[count:], kwargs))
            options.pop("dtype", None)
            with contextlib.suppress(RuntimeError, TypeError, IndexError, ValueError):
                return _joined(result, func(*operands, *rest, **options))
        return result


def _stand_in(tensor: torch.Tensor) -> torch.Tensor:
    """The real call has recorded the floats' gradients already."""
    return widened(tensor.detach()) if tensor.is_floating_point() else shadow_or_self(tensor)


def _joined(result: Any, shadows: Any) -> Any:
    def join(real: Any, shadow: Any) -> Any:
        is_pair = isinstance(real, torch.Tensor) and real.shape == shadow.shape
        return with_shadow(real, shadow) if is_pair else real

    return pytree.tree_map(join, result, shadows)
