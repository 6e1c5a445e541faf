"""Arithmetic, comparisons and conversions."""

from typing import Any

import torch

from labkit.exporting.graph_builder import Builder, CannotHold, Ref, Translation, numpy_type
from labkit.exporting.recording import Value
from labkit.exporting.translations.table import translates
from labkit.formats.mindir import TYPE_IDS


def _elementwise(operator: str) -> Translation:
    return lambda b, *operands: b.op(operator, *map(b.typed, operands))


def _comparison(operator: str) -> Translation:
    def translate(b: Builder, x: Value, y: Any) -> Ref:
        dtype = torch.result_type(*(_stand_in(each) for each in (x, y)))
        return b.op(operator, b.typed(x, dtype), b.typed(y, dtype))

    return translate


def _stand_in(operand: Any) -> Any:
    if not isinstance(operand, Value):
        return operand
    return torch.empty(operand.shape, dtype=operand.dtype, device="meta")


for _form, _pairs in (
    (
        _elementwise,
        """relu=ReLU sigmoid=Sigmoid tanh=Tanh hardswish=HSwish hardsigmoid=HSigmoid silu=SiLU
        exp=Exp log=Log sqrt=Sqrt rsqrt=Rsqrt neg=Neg abs=Abs erf=Erf sin=Sin cos=Cos floor=Floor
        sign=Sign reciprocal=Reciprocal mul=Mul pow=Pow maximum=Maximum minimum=Minimum
        clamp_min=Maximum clamp_max=Minimum logical_not=LogicalNot logical_and=LogicalAnd
        logical_or=LogicalOr expm1=Expm1 log1p=Log1p floor_divide=FloorDiv""",
    ),
    (_comparison, "eq=Equal ne=NotEqual lt=Less le=LessEqual gt=Greater ge=GreaterEqual"),
):
    for _name, _operator in (pair.split("=") for pair in _pairs.split()):
        translates(_name)(_form(_operator))


@translates("add")
def _add(b: Builder, x: Any, y: Any, alpha: float = 1) -> Ref:
    operator = "LogicalOr" if b.result.dtype is torch.bool else "Add"
    return b.op(operator, b.typed(x), b.scaled(y, alpha))


@translates("sub")
def _sub(b: Builder, x: Any, y: Any, alpha: float = 1) -> Ref:
    return b.op("Sub", b.typed(x), b.scaled(y, alpha))


@translates("rsub")
def _rsub(b: Builder, x: Any, y: Any, alpha: float = 1) -> Ref:
    return _sub(b, y, x, alpha)


@translates("div")
def _div(b: Builder, x: Any, y: Any, rounding_mode: str | None = None) -> Ref:
    if rounding_mode == "trunc":
        raise CannotHold("with truncation")
    return b.op("FloorDiv" if rounding_mode else "RealDiv", b.typed(x), b.typed(y))


@translates("round")
def _round(b: Builder, x: Value, decimals: int = 0) -> Ref:
    return b.op("Round", x, decimals)


def _on_bools(operator: str) -> Translation:
    def translate(b: Builder, *operands: Any) -> Ref:
        if b.result.dtype is not torch.bool:
            raise CannotHold("on integers")
        return b.op(operator, *map(b.typed, operands))

    return translate


for _name in ("not", "and", "or"):
    translates(f"bitwise_{_name}")(_on_bools(f"Logical{_name.title()}"))


@translates("clamp")
def _clamp(b: Builder, x: Value, low: Any = None, high: Any = None) -> Ref:
    if (low, high) == (0, 6) and x.dtype.is_floating_point:
        return b.op("ReLU6", x)
    y = b.typed(x) if low is None else b.op("Maximum", b.typed(x), b.typed(low))
    return y if high is None else b.op("Minimum", y, b.typed(high))


@translates("hardtanh")
def _hardtanh(b: Builder, x: Value, low: float = -1, high: float = 1) -> Ref:
    return _clamp(b, x, low, high)


@translates("leaky_relu")
def _leaky_relu(b: Builder, x: Value, slope: float = 0.01) -> Ref:
    return b.op("Maximum" if slope <= 1 else "Minimum", x, b.scaled(x, slope))


@translates("where")
def _where(b: Builder, condition: Value, x: Any, y: Any) -> Ref:
    return b.op("Select", b.typed(condition, torch.bool), b.typed(x), b.typed(y))


@translates("masked_fill")
def _masked_fill(b: Builder, x: Value, mask: Value, fill: Any) -> Ref:
    return _where(b, mask, fill, x)


@translates("_to_copy", "clone", "detach", "alias", "lift_fresh")
def _converted(b: Builder, x: Value, **layout: Any) -> Ref:
    return b.typed(x)


@translates("full_like", "fill")
def _filled(b: Builder, x: Value, fill: Any, **layout: Any) -> Ref:
    return _add(b, _zeros(b, x), fill)


@translates("zeros_like", "empty_like", "zero")
def _zeros(b: Builder, x: Value, **layout: Any) -> Ref:
    return b.op("ZerosLike", b.typed(x))


@translates("ones_like")
def _ones(b: Builder, x: Value, **layout: Any) -> Ref:
    return _filled(b, x, 1)


@translates("bernoulli_")
def _bernoulli(b: Builder, x: Value, chance: Any = 0.5, generator: Any = None) -> Ref:
    draws = b.op("UniformReal", x.shape, seed=0, seed2=0)
    is_one = b.op("Less", draws, b.typed(chance, torch.float32))
    return b.op("Cast", is_one, TYPE_IDS[numpy_type(x.dtype)])
