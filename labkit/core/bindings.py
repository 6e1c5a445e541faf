"""Making methods and operators of `Tensor` from plain functions on torch tensors."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch

from labkit.core.conversion import copy_to_device
from labkit.core.diagnosis import explain_axis, explain_shapes
from labkit.core.scope import scope
from labkit.core.signatures import plain_signature, show_for_users
from labkit.kernels import arithmetic
from labkit.runtime.dtypes import as_dtype
from labkit.runtime.settings import is_served

if TYPE_CHECKING:
    from labkit.core.tensor import Tensor

Operator = Callable[["Wrapper", Any], "Tensor"]

# MindSpore's releases and methods spell these in several ways. Each is accepted everywhere.
_SPELLINGS = {
    "axis": ("dim", "dims"),
    "keepdims": ("keep_dims", "keepdim"),
    "dim": ("axis",),
    "keepdim": ("keepdims", "keep_dims"),
    "min": ("xmin",),
    "max": ("xmax",),
    "other": ("x", "x2"),
    "tensor": ("source",),
    "indices": ("index",),
    "reps": ("dims",),
    "split_size_or_sections": ("split_size",),
}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_NOT_FOR_BOOLS = (torch.sub, arithmetic.floor_divide)
_SCALINGS = (torch.mul, arithmetic.divide)
_FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})


class Wrapper:
    """What this module needs of `Tensor`, which builds on it."""

    __slots__ = ("_cut_from", "_data", "_passes_for_a_pair")
    _data: torch.Tensor
    _passes_for_a_pair: bool  # Set only on what `x.max(1)` gives.
    _cut_from: tuple["Tensor", tuple[Any, ...]]  # Set only on what basic indexing gives.
    _wrap: ClassVar[Callable[[torch.Tensor], "Tensor"]]

    @property
    def _whole(self) -> "tuple[Tensor, tuple[Any, ...]] | None":
        """The tensor that this is a piece of, and the index. A write to a piece goes there too."""
        return getattr(self, "_cut_from", None)

    @property
    def _stored(self) -> torch.Tensor:
        """The values in their own type. A Parameter's `_data` has that of the running cell."""
        return self._data

    def _refuse_as_a_pair(self) -> None:
        if getattr(self, "_passes_for_a_pair", False):
            raise TypeError(
                "max and min with a bare axis give only the values, so their result cannot be "
                "unpacked or picked from. Write dim=... for (values, indices), or axis=... for "
                "the values."
            )

    def _derived(self, data: torch.Tensor) -> "Tensor":
        """Wrap a result that may be a view of this tensor."""
        return Wrapper._wrap(data)


def operand(value: Any) -> Any:
    """Return an argument as kernels take it: tensors and arrays become torch tensors."""
    if isinstance(value, Wrapper):
        return value._data
    if isinstance(value, np.ndarray):
        return copy_to_device(value)
    if isinstance(value, np.generic):
        return value.item()
    if type(value) in (list, tuple):
        return type(value)(map(operand, value))
    # MindSpore compiles a range to a tuple.
    return tuple(value) if type(value) is range else value


def method(kernel: Callable[..., Any], shown: str = "") -> Callable[..., Any]:
    """Return a method that calls `kernel(x, ...)`, and has its signature and docstring.

    `shown` lists other names for the first parameters after `x`, which the signature then has.
    """
    names = inspect.signature(kernel).parameters
    renamed = {
        spelling: name
        for name in names.keys() & _SPELLINGS.keys()
        for spelling in _SPELLINGS[name]
        if spelling not in names or spelling == "x"
    } | dict(zip(shown.split(), list(names)[1:], strict=False))

    @functools.wraps(kernel)
    def bound(self: Wrapper, *args: Any, **kwargs: Any) -> Any:
        options = {renamed.get(key, key): operand(value) for key, value in kwargs.items()}
        if len(options) != len(kwargs):
            raise TypeError(f"Two of {sorted(kwargs)} are spellings of one argument.")
        try:
            result = kernel(self._data, *map(operand, args), **options)
        except IndexError as error:
            explain_axis(self._data, error)
            raise
        wrap = self._derived
        return tuple(map(wrap, result)) if isinstance(result, tuple) else wrap(result)

    show_for_users(bound, kernel, f"self {shown}" if shown else "")
    return bound


def extreme(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Return `max` or `min`. `x.max(1)` is NumPy's, and who expects torch's pair must be told."""
    plain = method(kernel)

    @functools.wraps(plain)
    def bound(self: Wrapper, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not {"axis", "dim"} & kwargs.keys():
            # As in MindSpore 2.10, a keyword that only NumPy's form or only torch's has decides.
            if "keepdim" in kwargs:
                return plain(self, dim=args[0], **kwargs)
            if kwargs:
                return plain(self, axis=args[0], **kwargs)
        result = plain(self, *args, **kwargs)
        if args and isinstance(args[0], int) and isinstance(result, Wrapper) and not is_served():
            result._passes_for_a_pair = True
        return result

    return bound


def unary(function: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[Wrapper], "Tensor"]:
    def apply(self: Wrapper) -> "Tensor":
        return self._derived(function(self._data))

    apply.__doc__ = _account_of(function)
    return apply


def conversion(dtype: torch.dtype) -> Callable[[Wrapper], "Tensor"]:
    def convert(self: Wrapper) -> "Tensor":
        return self._derived(self._stored.to(dtype))

    convert.__doc__ = f"Convert to {as_dtype(dtype)}."
    return convert


def _account_of(kernel: Callable[..., Any]) -> str | None:
    return f"As `torch.{kernel.__name__}`." if inspect.isbuiltin(kernel) else kernel.__doc__


def binary(symbol: str, function: Callable[..., torch.Tensor], reflected: bool = False) -> Operator:
    """Return an operator with MindSpore's promotion. It gives NotImplemented for strange types."""

    def general(mine: torch.Tensor, other: Any) -> "Tensor":
        if isinstance(other, np.ndarray):
            other = copy_to_device(other)
        elif isinstance(other, list | tuple):  # Its numbers count as little as a single one.
            other = copy_to_device(other)
            if symbol not in _COMPARISONS and torch.can_cast(other.dtype, mine.dtype):
                other = other.to(mine.dtype)
        elif isinstance(other, int | float | complex | np.generic | torch.SymInt | torch.SymFloat):
            mine, other = _beside_a_number(symbol, mine, operand(other))
        elif hasattr(other, "iloc"):  # Going by position would ignore its index.
            raise TypeError(
                f"'{symbol}' cannot join a Tensor and a pandas {type(other).__name__}. Convert the "
                "tensor with asnumpy(), and give the two one shape."
            )
        elif not isinstance(other, torch.Tensor):
            return NotImplemented
        left, right = (other, mine) if reflected else (mine, other)
        try:
            return Wrapper._wrap(_combine(symbol, function, left, right, mine.dtype))
        except RuntimeError as error:
            explain_shapes(symbol, left, right, error)
            raise

    def operator(self: Wrapper, other: Any) -> "Tensor":
        mine, kind = self._data, type(other)
        if kind is float or kind is int:
            is_usual = mine.dtype in _FLOATS
        elif isinstance(other, Wrapper):
            other, dtype = other._data, mine.dtype
            is_usual = other.dtype is dtype and dtype not in arithmetic.WIDE_UNSIGNED
        else:
            is_usual = False
        if is_usual and is_elementwise:
            try:
                return Wrapper._wrap(function(other, mine) if reflected else function(mine, other))
            except RuntimeError:
                pass  # The general way fails too, and says why.
        return general(mine, other)

    is_elementwise = symbol != "@"
    operator.__doc__ = f"`self {symbol} other`."
    return operator


def with_reflection(
    symbol: str, function: Callable[..., torch.Tensor]
) -> tuple[Operator, Operator]:
    return binary(symbol, function), binary(symbol, function, reflected=True)


def named(operator: Operator, name: str = "other") -> Callable[..., "Tensor"]:
    """Return an operator as a method such as `mul`, which must raise for a strange operand."""

    def checked(self: Wrapper, other: Any = None, **keywords: Any) -> "Tensor":
        if keywords:
            if other is not None or keywords.keys() != {name}:
                raise TypeError(f"Expected only the argument '{name}', but got {sorted(keywords)}.")
            other = keywords[name]
        result = operator(self, other)
        if result is NotImplemented:
            raise TypeError(f"Expected a number or a tensor, but got {type(other).__name__}.")
        return result

    checked.__doc__ = operator.__doc__
    vars(checked)["__signature__"] = plain_signature("self", name)
    return checked


def pairwise(
    symbol: str, kernel: Callable[..., torch.Tensor], name: str = "other"
) -> Callable[..., "Tensor"]:
    """Return a method such as `atan2`, for a kernel that needs two tensors of one type."""
    made = named(binary(symbol, arithmetic.paired(kernel)), name)
    made.__doc__ = _account_of(kernel)
    return made


def _beside_a_number(symbol: str, mine: torch.Tensor, number: Any) -> tuple[torch.Tensor, Any]:
    if symbol in _COMPARISONS:
        return arithmetic.comparable(mine, number), number
    if isinstance(number, bool) and mine.dtype is not torch.bool:  # torch refuses `x - True`.
        number = int(number)
    if mine.dtype in arithmetic.WIDE_UNSIGNED:
        raise TypeError(
            f"A {as_dtype(mine.dtype)} tensor and a number have no common type. "
            "Convert the tensor with astype()."
        )
    if mine.dtype is torch.bool:  # torch refuses `1 - mask`.
        mine = mine.to(torch.result_type(mine, number))
    return mine, number


def _combine(
    symbol: str, function: Callable[..., torch.Tensor], left: Any, right: Any, dtype: torch.dtype
) -> torch.Tensor:
    if isinstance(left, torch.Tensor) and isinstance(right, torch.Tensor):
        is_mixed = left.dtype is not right.dtype
        if symbol == "@" and (precision := scope.precision) is not None:
            is_inexact = left.is_floating_point() and right.is_floating_point()
            if is_inexact and (is_mixed or precision.products is not precision.dtype):
                half = precision.products
                return function(left.to(half), right.to(half)).to(precision.dtype)
        if is_mixed:
            left, right = arithmetic.promote(left, right, inspect.unwrap(function) in _SCALINGS)
            if symbol == "@" and left.dtype is not right.dtype:
                kinds = f"{as_dtype(left.dtype)} and {as_dtype(right.dtype)}"
                raise TypeError(f"'@' needs tensors of one type, but got {kinds}.")
    if function in _NOT_FOR_BOOLS and dtype is torch.result_type(left, right) is torch.bool:
        whole = (int(each) if isinstance(each, bool) else each.char() for each in (left, right))
        return function(*whole).bool()
    if dtype not in arithmetic.WIDE_UNSIGNED:
        return function(left, right)
    result = function(arithmetic.signed(left), arithmetic.signed(right))
    return result.to(dtype) if result.dtype is torch.int64 else result
