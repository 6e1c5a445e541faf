"""Giving a network its integer, byte and bool features as floats, where it needs them so."""

import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from labkit.core.cell import Cell
from labkit.core.tensor import Tensor, wrap
from labkit.runtime.settings import is_served

_BYTES = (torch.uint8, torch.int8)
_WRAPPING = ("add", "radd", "sub", "rsub", "mul", "rmul", "neg", "pow", "square")
_MOST_CASTS = 4  # Each choice among them may be tried.

# For each network, and the types of its inputs: which of them it needs as floats.
_casts: weakref.WeakKeyDictionary[Cell, dict[tuple[Any, ...], tuple[int, ...]]]
_casts = weakref.WeakKeyDictionary()


def call_network(network: Cell, inputs: Sequence[Any]) -> Any:
    """Call a network, with integer or bool features as floats if it takes them in no other way.

    Only a failure tells features from ids and masks, which must stay as they are.
    """
    if (known := _casts.get(network)) and (chosen := known.get(_types_of(inputs))):
        return network(*_as_floats(network, inputs, chosen))
    has_bytes = any(type(x) is Tensor and x._data.dtype in _BYTES for x in inputs)
    is_tried = not has_bytes or _types_of(inputs) in (known or ()) or is_served()
    try:
        return network(*inputs) if is_tried else _first_call_with_bytes(network, inputs)
    except torch.OutOfMemoryError:
        raise
    except (TypeError, RuntimeError, ValueError):
        types, own = _types_of(inputs), _float_type_of(network)
        others = [at for at, dtype in enumerate(types) if own and dtype not in (None, own)]
        for count in range(len(others) if len(others) <= _MOST_CASTS else 0):
            for chosen in itertools.combinations(others, count + 1):
                try:
                    output = network(*_as_floats(network, inputs, chosen))
                except (TypeError, RuntimeError, ValueError, IndexError):
                    continue
                _casts.setdefault(network, {})[types] = chosen
                return output
        raise


class _WrapsRoundError(Exception):
    pass


class _ByteArithmetic(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        is_arithmetic = getattr(func, "__name__", "").strip("_") in _WRAPPING
        if is_arithmetic and isinstance(result, torch.Tensor) and result.dtype in _BYTES:
            raise _WrapsRoundError
        return result


def _first_call_with_bytes(network: Cell, inputs: Sequence[Any]) -> Any:
    """`x - 128` fails on no byte, but wraps round. A network that only converts them gets bytes."""
    types = _types_of(inputs)
    chosen: tuple[int, ...] = ()
    try:
        with _ByteArithmetic():
            output = network(*inputs)
    except _WrapsRoundError:
        chosen = tuple(at for at, dtype in enumerate(types) if dtype in _BYTES)
        try:
            output = network(*_as_floats(network, inputs, chosen))
        except (TypeError, RuntimeError, IndexError):  # They are a mask, or ids.
            output, chosen = network(*inputs), ()
    _casts.setdefault(network, {})[types] = chosen
    return output


def _types_of(inputs: Sequence[Any]) -> tuple[torch.dtype | None, ...]:
    return tuple(each._data.dtype if type(each) is Tensor else None for each in inputs)


def _float_type_of(network: Cell) -> torch.dtype | None:
    weights = torch.nn.Module.parameters(network)
    return next((each.dtype for each in weights if each.is_floating_point()), None)


def _as_floats(network: Cell, inputs: Sequence[Any], chosen: Sequence[int]) -> list[Any]:
    dtype = _float_type_of(network) or torch.float32
    return [wrap(x._data.to(dtype)) if at in chosen else x for at, x in enumerate(inputs)]
