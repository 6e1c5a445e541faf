"""Reductions and matrix products."""

from typing import Any

import numpy as np

from labkit.exporting.graph_builder import NCHW, Builder, Ref, Translation
from labkit.exporting.recording import Value, aten
from labkit.exporting.translations.table import translates
from labkit.formats.mindir import TYPE_IDS


def _reduction(operator: str, *more: Any) -> Translation:
    def translate(b: Builder, x: Value, dim: Any = None, keepdim: bool = False, **_: Any) -> Any:
        if not x.shape:
            return b.typed(x)
        axes = [dim] if isinstance(dim, int) else dim or list(range(len(x.shape)))
        return b.op(operator, b.typed(x), axes, keepdim, *more)

    return translate


translates("sum")(_reduction("ReduceSum", False))
translates("mean")(_reduction("ReduceMean"))
translates("amax")(_reduction("ReduceMax"))
translates("amin")(_reduction("ReduceMin"))
translates("any")(_reduction("ReduceAny"))
translates("all")(_reduction("ReduceAll"))


@translates("argmax")
def _argmax(b: Builder, x: Value, dim: int | None = None, keepdim: bool = False) -> Ref:
    rows = b.op("Reshape", x, (-1,)) if dim is None else x
    y = b.op("Argmax", rows, dim or 0, TYPE_IDS[np.dtype(np.int64)])
    return b.op("Reshape", y, b.result.shape) if keepdim else y


@translates("_softmax")
def _softmax(b: Builder, x: Value, dim: int, half_to_float: bool) -> Ref:
    return b.op("Softmax", b.typed(x), (dim,))


@translates("_log_softmax")
def _log_softmax(b: Builder, x: Value, dim: int, half_to_float: bool) -> Ref:
    return b.op("LogSoftmax", b.typed(x), dim)


@translates("mm", "bmm")
def _product(b: Builder, x: Value, y: Value) -> Ref:
    """A transposed matrix is given as it is stored, with a flag."""
    flags = [bool(each.call and each.call.kernel is aten.t.default) for each in (x, y)]
    x, y = (e.call.args[0] if e.call and flag else e for e, flag in zip((x, y), flags, strict=True))
    return b.op("MatMul" if len(x.shape) == 2 else "BatchMatMul", x, y, *flags)


@translates("addmm")
def _addmm(b: Builder, bias: Value, x: Value, y: Value, beta: float = 1, alpha: float = 1) -> Ref:
    product = b.scaled(_product(b, x, y), alpha)
    if beta == 1 and bias.shape == b.result.shape[1:]:
        return b.op("BiasAdd", product, bias, NCHW)
    return b.op("Add", product, b.scaled(bias, beta))
