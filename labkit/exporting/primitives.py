"""The nodes of a MINDIR graph, as calls of labkit's operators."""

import dataclasses
import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from labkit import ops
from labkit.core.tensor import Tensor
from labkit.formats.mindir import TYPE_IDS, Node, Token
from labkit.ops import summaries
from labkit.ops.autodiff import backward
from labkit.ops.base import Operator
from labkit.runtime.dtypes import as_dtype

_TYPES = {number: as_dtype(dtype) for dtype, number in TYPE_IDS.items()}
# Settings that files give as numbers.
_NAMED: dict[str, Any] = {
    "data_format": {0: "NCHW", 1: "NHWC"},
    "pad_mode": {0: "pad", 1: "same", 2: "valid"},
    "output_type": _TYPES,
}


def _cast(x: Tensor, dtype: Any) -> Tensor:
    return x.astype(_TYPES[dtype] if isinstance(dtype, int) else dtype, copy=False)


def _sum(x: Tensor, axes: Any, keep_dims: bool, dtype: Any) -> Tensor:
    return (x if dtype is None else _cast(x, dtype)).sum(axes or None, keepdims=keep_dims)


# Those that are no operator class of labkit's, or take other inputs than it does.
_SPECIAL: dict[str, Callable[..., Any]] = {
    "MakeTuple": lambda *items: items,
    "make_list": lambda *items: items,
    "TupleGetItem": operator.getitem,
    "list_getitem": operator.getitem,
    "UpdateState": lambda *_: Token.MEMORY,
    "Depend": lambda value, *_: value,
    "Load": lambda weight: weight,
    "TensorMove": Tensor,
    "Shape": lambda x: x.shape,
    "Cast": _cast,
    "Muls": operator.mul,
    "Divs": operator.truediv,
    "AddScalar": lambda x, y, alpha: x + y * alpha,
    "SubScalar": lambda x, y, alpha: x - y * alpha,
    "MatMulExt": operator.matmul,
    "SumExt": _sum,
    "ClampScalar": ops.clamp,
    "Round": lambda x, decimals=0: ops.round(x, decimals=decimals),
    "SiLU": ops.silu,
    "Select": ops.where,
    "ZerosLike": ops.zeros_like,
}


def function_for(node: Node) -> Callable[..., Any] | None:
    """Return what computes a node from its inputs, or None if labkit lacks the operator."""
    if node.operator in _SPECIAL:
        return _SPECIAL[node.operator]
    kind: Any = getattr(ops, node.operator, None) or getattr(backward, node.operator, None)
    if not (isinstance(kind, type) and issubclass(kind, Operator)):
        return None
    if kind.__module__ == summaries.__name__:  # A file must not print, or write to others.
        return None
    fields = [field.name for field in dataclasses.fields(kind)]
    if not node.has_settings_as_inputs:
        attributes = {"data_format": node.attributes.get("format", "NCHW"), **node.attributes}
        if attributes.get("pad_mode") in ("pad", 0):  # Then the two say the same.
            attributes.pop("pad_list", None)
        return _made(kind, {name: attributes[name] for name in fields if name in attributes})
    if not fields:
        return kind()
    # The settings follow the inputs, in the order of the class's arguments.
    count = len(inspect.signature(kind.compute).parameters) - 1

    def run(*inputs: Any) -> Any:
        if len(inputs) != count + len(fields):
            raise NotImplementedError(f"labkit's {node.operator} takes other inputs than these.")
        return _made(kind, dict(zip(fields, inputs[count:], strict=True)))(*inputs[:count])

    return run


def _made(kind: Any, settings: dict[str, Any]) -> Any:
    for name, value in settings.items():
        if name in _NAMED and isinstance(value, int):
            settings[name] = _NAMED[name].get(value, value)
        elif isinstance(value, np.dtype):
            settings[name] = as_dtype(value)
    return kind(**settings)
