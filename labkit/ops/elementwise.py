"""Base classes of elementwise operators without settings, whose usual call does almost nothing.

A subclass names its kernel and the element types that it takes:

    class Exp(Unary, kernel=torch.exp, takes=INEXACT): ...
    exp = Exp.as_function("exp")
"""

from collections.abc import Callable
from typing import Any, ClassVar

import torch

from labkit.core import bindings
from labkit.core.bindings import operand
from labkit.core.signatures import plain_signature
from labkit.core.tensor import Tensor, wrap
from labkit.kernels.arithmetic import WIDE_UNSIGNED, as_tensor, signed
from labkit.ops.base import Operator, explain
from labkit.ops.inputs import ANYTHING, NUMBERS, OfType
from labkit.runtime import checks

Kernel = Callable[..., torch.Tensor]
Names = list[str]
_NUMBERS = (float, int)
_POSITIONS = {"input": 0, "x": 0, "input_x": 0, "other": 1, "y": 1, "exponent": 1}


class _Elementwise(Operator):
    _inputs: ClassVar[str]
    _make: ClassVar[Callable[[str, Names], Callable[..., Tensor]]]

    @classmethod
    def as_function(cls, name: str, inputs: str = "") -> Callable[..., Tensor]:
        """Return the function that does the same. `inputs` lists its parameters' names."""
        made = cls._call(name, inputs)
        made.__name__ = made.__qualname__ = name
        made.__doc__, made.__module__ = cls.__doc__, cls.__module__
        return made

    @classmethod
    def _call(cls, owner: str, inputs: str) -> Callable[..., Tensor]:
        names = (inputs or cls._inputs).split()
        call = cls._make(owner, names)
        vars(call)["__signature__"] = plain_signature(*names)
        return call

    @classmethod
    def _define(cls, make: Callable[[str, Names], Callable[..., Tensor]]) -> None:
        cls._make = make
        call = cls._call(cls.__name__, "")
        cls.__call__ = cls.compute = staticmethod(call)  # type: ignore[method-assign]


class Unary(_Elementwise):
    """An operator on one tensor."""

    _inputs = "input"

    def __init_subclass__(cls, kernel: Kernel | None = None, takes: OfType = ANYTHING) -> None:
        super().__init_subclass__()
        if kernel is not None:
            cls._define(lambda owner, names: _unary(owner, names, kernel, takes))


class Binary(_Elementwise):
    """An operator on two tensors, or a tensor and a number, which broadcasts and promotes.

    `symbol` is the Python operator that it equals, if any. The kernel of such an operator must
    take a number as its second operand; any other is given two tensors of one type.
    """

    _inputs = "input other"

    def __init_subclass__(
        cls, kernel: Kernel | None = None, takes: OfType = ANYTHING, symbol: str = ""
    ) -> None:
        super().__init_subclass__()
        if kernel is not None:
            cls._define(lambda owner, names: _binary(owner, names, kernel, takes, symbol))


def unary(
    name: str, kernel: Kernel, doc: str, takes: OfType = NUMBERS, inputs: str = ""
) -> Callable[..., Tensor]:
    """Make a function for which MindSpore has no operator class."""

    class Function(Unary, kernel=kernel, takes=takes):
        __doc__ = doc

    return Function.as_function(name, inputs)


def binary(
    name: str, kernel: Kernel, doc: str, takes: OfType = NUMBERS, inputs: str = ""
) -> Callable[..., Tensor]:
    """As `unary`, for two operands."""

    class Function(Binary, kernel=kernel, takes=takes):
        __doc__ = doc

    return Function.as_function(name, inputs)


def _unary(owner: str, names: Names, kernel: Kernel, takes: OfType) -> Callable[..., Tensor]:
    usual = takes.dtypes.difference(WIDE_UNSIGNED)

    def call(*inputs: Any, **named: Any) -> Tensor:
        if named or len(inputs) != 1:
            inputs = _in_order(owner, names, inputs, named)
        x = inputs[0]
        try:
            if type(x) is Tensor and (data := x._data).dtype in usual:
                result = object.__new__(Tensor)
                result._data = kernel(data)
                return result
            data = takes(owner, "x", x)
            found = kernel(signed(data))
        except RuntimeError as error:
            explain(owner, [data], error)
        if data.dtype in WIDE_UNSIGNED and found.dtype is torch.int64:
            found = found.to(data.dtype)
        return x._derived(found) if isinstance(x, Tensor) else wrap(found)

    return call


def _binary(
    owner: str, names: Names, kernel: Kernel, takes: OfType, symbol: str
) -> Callable[..., Tensor]:
    usual = takes.dtypes.difference(WIDE_UNSIGNED)
    beside_numbers = {dtype for dtype in usual if dtype.is_floating_point}
    general = _promoting(owner, kernel, takes, symbol)

    def call(*inputs: Any, **named: Any) -> Tensor:
        x, y = inputs if len(inputs) == 2 and not named else _in_order(owner, names, inputs, named)
        left: Any
        try:
            if isinstance(x, Tensor):
                left, right = x._data, y
                if isinstance(y, Tensor):
                    right = y._data
                    if left.dtype is not right.dtype or left.dtype not in usual:
                        left = None
                elif type(y) not in _NUMBERS or left.dtype not in beside_numbers:
                    left = None
                elif not symbol:
                    right = left.new_full((), y)
            elif (
                type(x) in _NUMBERS
                and isinstance(y, Tensor)
                and (right := y._data).dtype in beside_numbers
            ):
                left = right.new_full((), x)
            else:
                left = None
            if left is not None:
                result = object.__new__(Tensor)
                result._data = kernel(left, right)
                return result
        except RuntimeError:
            pass  # The general way widens a number that overflows, or says what is wrong.
        return general(x, y)

    return call


def _promoting(owner: str, kernel: Kernel, takes: OfType, symbol: str) -> Callable[..., Tensor]:
    def on_one_type(left: Any, right: Any) -> torch.Tensor:
        dtype = torch.result_type(left, right)
        device = (left if isinstance(left, torch.Tensor) else right).device
        if not (symbol and isinstance(left, torch.Tensor)):
            left, right = (as_tensor(each, dtype, device) for each in (left, right))
        takes(owner, "x", left if left.dtype is dtype else left.new_empty(0, dtype=dtype))
        return kernel(left, right)

    vars(on_one_type)["__wrapped__"] = kernel  # The rule of promotion goes by it.
    forward = bindings.binary(symbol or owner, on_one_type)
    reflected = bindings.binary(symbol or owner, on_one_type, reflected=True)

    def call(x: Any, y: Any) -> Tensor:
        left, right = operand(x), operand(y)
        for name, value in (("x", left), ("y", right)):
            if not isinstance(value, torch.Tensor | int | float | complex):
                raise TypeError(checks.complaint(owner, name, "a Tensor or a number", value))
        try:
            if isinstance(left, torch.Tensor):
                return forward(wrap(left), right)
            return reflected(
                wrap(right) if isinstance(right, torch.Tensor) else Tensor(right), left
            )
        except RuntimeError as error:
            explain(owner, [left, right], error)

    return call


def _in_order(
    owner: str, names: Names, inputs: tuple[Any, ...], named: dict[str, Any]
) -> tuple[Any, ...]:
    count, positions = len(names), _POSITIONS | {name: place for place, name in enumerate(names)}
    for key in named:
        if not len(inputs) <= positions.get(key, count) < count:
            raise TypeError(f"{owner} got an unexpected keyword argument {key!r}.")
    if len(inputs) + len(named) != count:
        raise TypeError(f"{owner} takes {count} input(s), but got {len(inputs) + len(named)}.")
    return (*inputs, *(named[key] for key in sorted(named, key=positions.__getitem__)))
