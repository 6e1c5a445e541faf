"""Comparisons, logic and operations on bits."""

import torch

from labkit.core.tensor import Tensor
from labkit.kernels import arithmetic
from labkit.ops.base import Operator, function
from labkit.ops.elementwise import Binary, Kernel, Unary, binary, unary
from labkit.ops.forms import also_spelled
from labkit.ops.inputs import ANYTHING, BITS, INTEGERS, REALS, Floats, Integers, Reals
from labkit.ops.settings import StrictFloat
from labkit.runtime import checks
from labkit.runtime.dtypes import as_dtype
from labkit.runtime.settings import is_classic


def _on_bools(owner: str, kernel: Kernel) -> Kernel:
    """The classic operator classes refuse numbers, which the functions take as truth values."""

    def checked(x: torch.Tensor, *rest: torch.Tensor) -> torch.Tensor:
        if x.dtype is not torch.bool and is_classic():
            raise TypeError(f"{owner} needs Bool tensors, but got {as_dtype(x.dtype)}.")
        return kernel(x, *rest)

    return checked


class Equal(Binary, kernel=torch.eq, symbol="=="):
    """x == y, for each element."""


class NotEqual(Binary, kernel=torch.ne, symbol="!="):
    """x != y, for each element."""


class Less(Binary, kernel=torch.lt, symbol="<"):
    """x < y."""


class LessEqual(Binary, kernel=torch.le, symbol="<="):
    """x ≤ y."""


class Greater(Binary, kernel=torch.gt, symbol=">"):
    """x > y."""


class GreaterEqual(Binary, kernel=torch.ge, symbol=">="):
    """x ≥ y."""


class IsNan(Unary, kernel=torch.isnan):
    """Tell which elements are NaN."""


class IsInf(Unary, kernel=torch.isinf):
    """Tell which elements are infinite."""


class IsFinite(Unary, kernel=torch.isfinite):
    """Tell which elements are neither infinite nor NaN."""


class LogicalAnd(Binary, kernel=_on_bools("LogicalAnd", torch.logical_and)):
    """x and y."""


class LogicalOr(Binary, kernel=_on_bools("LogicalOr", torch.logical_or)):
    """x or y."""


class LogicalXor(Binary, kernel=_on_bools("LogicalXor", torch.logical_xor)):
    """x or y, but not both."""


class LogicalNot(Unary, kernel=_on_bools("LogicalNot", torch.logical_not)):
    """not x."""


class BitwiseAnd(Binary, kernel=torch.bitwise_and, takes=BITS):
    """x & y."""


class BitwiseOr(Binary, kernel=torch.bitwise_or, takes=BITS):
    """x | y."""


class BitwiseXor(Binary, kernel=torch.bitwise_xor, takes=BITS):
    """x ^ y."""


class Invert(Unary, kernel=torch.bitwise_not, takes=BITS):
    """Flip every bit."""


class LeftShift(Binary, kernel=torch.bitwise_left_shift, takes=INTEGERS):
    """x << y."""

    _inputs = "x1 x2"


class RightShift(Binary, kernel=torch.bitwise_right_shift, takes=INTEGERS):
    """x >> y."""

    _inputs = "input_x input_y"


class PopulationCount(Operator):
    """Count each element's bits that are set, as uint8."""

    def compute(self, x: Integers) -> torch.Tensor:
        octets = x.reshape(-1, 1).contiguous().view(torch.uint8)
        places = torch.arange(8, dtype=torch.uint8, device=x.device)
        return (octets[..., None] >> places & 1).sum((1, 2), dtype=torch.uint8).reshape(x.shape)


class EqualCount(Operator):
    """Count the places where two tensors agree. The result has shape (1,) and their type."""

    def compute(self, x: Reals, y: Reals) -> torch.Tensor:
        if x.dtype is not y.dtype:
            kinds = f"{as_dtype(x.dtype)} and {as_dtype(y.dtype)}"
            raise TypeError(f"EqualCount needs tensors of one type, but got {kinds}.")
        if x.shape != y.shape:
            raise ValueError(checks.complaint(self.name, "y", f"of shape {tuple(x.shape)}", y))
        return (x == y).sum().to(x.dtype).reshape(1)


class ApproximateEqual(Operator):
    """Tell where |x − y| < tolerance."""

    tolerance: StrictFloat = 1e-5

    def compute(self, x: Floats, y: Floats) -> torch.Tensor:
        return arithmetic.approximate_equal(x, y, self.tolerance)


class IsClose(Operator):
    """Tell where |x − y| ≤ atol + rtol · |y|. By default NaN equals NaN in the classic profile."""

    rtol: float = 1e-5
    atol: float = 1e-8
    equal_nan: bool | None = None

    def compute(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        equal_nan = is_classic() if self.equal_nan is None else self.equal_nan
        return arithmetic.isclose(x, y, self.rtol, self.atol, equal_nan)


equal = eq = Equal.as_function("equal")
not_equal = ne = NotEqual.as_function("not_equal")
less = lt = Less.as_function("less")
less_equal = le = LessEqual.as_function("less_equal")
greater = gt = Greater.as_function("greater")
greater_equal = ge = GreaterEqual.as_function("greater_equal")
isnan = IsNan.as_function("isnan")
isinf = IsInf.as_function("isinf")
isfinite = IsFinite.as_function("isfinite")
bitwise_and = BitwiseAnd.as_function("bitwise_and")
bitwise_or = BitwiseOr.as_function("bitwise_or")
bitwise_xor = BitwiseXor.as_function("bitwise_xor")
invert = Invert.as_function("invert", "x")
bitwise_left_shift = LeftShift.as_function("bitwise_left_shift", "input other")
bitwise_right_shift = RightShift.as_function("bitwise_right_shift", "input other")
logical_and = binary("logical_and", torch.logical_and, "x and y.", ANYTHING)
logical_or = binary("logical_or", torch.logical_or, "x or y.", ANYTHING)
logical_xor = binary("logical_xor", torch.logical_xor, "x or y, but not both.", ANYTHING)
logical_not = unary("logical_not", torch.logical_not, "not x.", ANYTHING)
isposinf = unary("isposinf", torch.isposinf, "Tell which elements are +inf.", REALS)
isneginf = unary("isneginf", torch.isneginf, "Tell which elements are −inf.", REALS)
signbit = unary("signbit", torch.signbit, "Tell which elements have their sign bit set.", REALS)
isclose = also_spelled(x1="input", x2="other")(function(arithmetic.isclose))
approximate_equal = function(arithmetic.approximate_equal)


def population_count(input_x: Tensor) -> Tensor:
    """Count each element's bits that are set, as uint8."""
    return PopulationCount()(input_x)
