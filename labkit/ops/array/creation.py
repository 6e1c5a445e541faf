"""Making tensors: of one value, of evenly spaced values, grids and one-hot codes."""

import math
import warnings
from typing import Annotated, Any

import torch

from labkit.kernels.arithmetic import is_integer, overflowed, signed
from labkit.kernels.selection import checked_rows
from labkit.ops.base import Operator, function
from labkit.ops.forms import also_spelled, calls
from labkit.ops.inputs import ElementType, Floats, Integers, IntOrInts, Reals, Tensors, reader_for
from labkit.ops.settings import Count, words
from labkit.runtime import checks, strictness
from labkit.runtime.devices import placed, sent, widened, widest_float
from labkit.runtime.dtypes import as_dtype
from labkit.runtime.settings import compute_device, is_classic, is_served

_read_number = reader_for(float)


@also_spelled(shape="size", type="dtype")
@function
def zeros(size: IntOrInts, dtype: ElementType | None = None) -> torch.Tensor:
    """Make zeros, by default in float32."""
    return _filled("zeros", size, 0, dtype or torch.float32)


@also_spelled(size="shape", type="dtype")
@function
def ones(shape: IntOrInts, dtype: ElementType | None = None) -> torch.Tensor:
    """Make ones, by default in float32."""
    return _filled("ones", shape, 1, dtype or torch.float32)


@function
def full(size: IntOrInts, fill_value: Any, *, dtype: ElementType | None = None) -> torch.Tensor:
    """Make a tensor full of one value, by default of that value's type."""
    if dtype is None and is_served():
        dtype = torch.int64
        if isinstance(fill_value, float) and not fill_value.is_integer():
            message = f"full: without 'dtype' the result is Int64, which cannot hold {fill_value}."
            warnings.warn(message, stacklevel=4)
    return _filled("full", size, fill_value, dtype)


@also_spelled(dtype="type", dims="shape", x="value")
@function
def fill(type: ElementType, shape: IntOrInts, value: Any) -> torch.Tensor:
    """Make a tensor full of one value."""
    checks.instance("fill", "shape", shape, tuple)
    return _filled("fill", shape, value, type)


@function
def zeros_like(input: torch.Tensor, *, dtype: ElementType | None = None) -> torch.Tensor:
    """Return zeros of a tensor's shape and type."""
    return torch.zeros_like(input, dtype=dtype)


@function
def ones_like(input: torch.Tensor, *, dtype: ElementType | None = None) -> torch.Tensor:
    """Return ones of a tensor's shape and type."""
    return torch.ones_like(input, dtype=dtype)


@function
def full_like(
    input: torch.Tensor, fill_value: Any, *, dtype: ElementType | None = None
) -> torch.Tensor:
    """Return one value in a tensor's shape and type."""
    return _filled("full_like", tuple(input.shape), fill_value, dtype or input.dtype)


@also_spelled(t="dtype")
@function
def eye(n: int, m: int | None = None, dtype: ElementType | None = None) -> torch.Tensor:
    """Make a matrix with ones on its diagonal, by default square and in float32."""
    rows = checks.integer("eye", "n", n, 0)
    columns = rows if m is None else checks.integer("eye", "m", m, 0)
    return torch.eye(rows, columns, dtype=torch.bool, device=compute_device()).to(
        dtype or torch.float32
    )


@function
def arange(
    start: Any = 0, end: Any = None, step: Any = 1, *, dtype: ElementType | None = None
) -> torch.Tensor:
    """Count from `start` up to, but without, `end`: in int64, or in float32 if any is a float."""
    start, end = (0, start) if end is None else (start, end)
    return _counted("arange", start, end, step, dtype)


@also_spelled(limit="end", delta="step")
@function
def range(start: Any, end: Any, step: Any, maxlen: int = 1_000_000) -> torch.Tensor:
    """`arange` in the type of its tensors. More than `maxlen` values are an error."""
    types = {each.dtype for each in (start, end, step) if isinstance(each, torch.Tensor)}
    if len({dtype.is_floating_point for dtype in types}) > 1:
        raise TypeError("range: 'start', 'end' and 'step' must be of one type.")
    dtype = max(types, key=lambda each: each.itemsize, default=None)
    return _counted("range", start, end, step, dtype, maxlen)


@also_spelled(stop="end", num="steps")
@function
def linspace(start: Any, end: Any, steps: int) -> torch.Tensor:
    """Space values evenly, both ends included. Ends with axes give the values a last axis."""
    checks.integer("linspace", "steps", steps, 1)
    low, high = (placed(each, compute_device()) for each in (start, end))
    dtype = low.dtype if low.is_floating_point() else torch.float32
    fractions = torch.linspace(0, 1, steps, dtype=widest_float(low.device), device=low.device)
    low, high = widened(low.detach()).unsqueeze(-1), widened(high.detach()).unsqueeze(-1)
    return low.lerp(high, fractions).to(dtype)


@function
def logspace(
    start: float, end: float, steps: int, base: float = 10, *, dtype: ElementType | None = None
) -> torch.Tensor:
    """Return `base` to the power of evenly spaced values."""
    found = sent(
        torch.logspace(start, end, steps, base, dtype=torch.float64, device="cpu"), compute_device()
    )
    return found.to(dtype or torch.float32)


@function
def meshgrid(*inputs: torch.Tensor, indexing: str = "xy") -> tuple[torch.Tensor, ...]:
    """Spread vectors over a grid. "xy" swaps the first two axes, and "ij" does not."""
    return torch.meshgrid(
        *inputs, indexing=checks.one_of("meshgrid", "indexing", indexing, ("xy", "ij"))
    )


@function
def one_hot(
    indices: Integers, depth: int, on_value: Any = 1, off_value: Any = 0, axis: int = -1
) -> torch.Tensor:
    """Encode classes along a new axis. A negative index is all off."""
    checks.integer("one_hot", "axis", axis, -1, indices.dim())
    for name, value in (("on_value", on_value), ("off_value", off_value)):
        if isinstance(value, torch.Tensor) and value.numel() != 1:
            raise ValueError(checks.complaint("one_hot", name, "one number", value))
    classes = torch.arange(checks.integer("one_hot", "depth", depth, 0), device=indices.device)
    ids = indices.long()
    rows = torch.where(ids.unsqueeze(-1) == classes, on_value, off_value)
    return checked_rows("one_hot", rows, ids, depth).movedim(-1, axis)


@function
def sequence_mask(lengths: Integers, maxlen: int | None = None) -> torch.Tensor:
    """Return, along a new last axis, whether each position lies within the length."""
    lengths = signed(lengths)
    longest = int(lengths.max()) if maxlen is None else maxlen
    checks.integer("sequence_mask", "maxlen", longest, 0 if maxlen is None else 1)
    return torch.arange(longest, device=lengths.device) < lengths.unsqueeze(-1)


@function
def vander(x: Reals, N: int | None = None) -> torch.Tensor:
    """Return the powers N − 1 down to 0 of a vector as columns; by default a square matrix."""
    if x.dim() != 1:
        raise ValueError(checks.complaint("vander", "x", "a vector", x))
    count = len(x) if N is None else checks.integer("vander", "N", N, 1)
    powers = x[:, None] ** torch.arange(count - 1, -1, -1, device=x.device)
    return powers if is_integer(x.dtype) else powers.to(x.dtype)


class Zeros(Operator):
    """Make zeros of (shape, type)."""

    compute = calls(zeros)


class Ones(Operator):
    """Make ones of (shape, type)."""

    compute = calls(ones)


class Fill(Operator):
    """Make a tensor of (type, shape, value).

    >>> from labkit import float32
    >>> print(Fill()(float32, (2,), 3))
    [3. 3.]
    """

    compute = calls(fill)


class FillV2(Operator):
    """Make a tensor of (shape, value), in the value's type."""

    def compute(self, shape: IntOrInts, value: Any) -> torch.Tensor:
        return _filled(self.name, shape, value, None)


class ZerosLike(Operator):
    """Return zeros of a tensor's shape and type."""

    compute = calls(zeros_like)


class OnesLike(Operator):
    """Return ones of a tensor's shape and type."""

    compute = calls(ones_like)


class Eps(Operator):
    """Return the type's epsilon in a tensor's shape; in the classic profile 2⁻¹⁴ or 2⁻¹⁶."""

    def compute(self, x: Floats) -> torch.Tensor:
        classic = {torch.float16: 2.0**-14, torch.float32: 2.0**-16} if is_classic() else {}
        return torch.full_like(x, classic.get(x.dtype, torch.finfo(x.dtype).eps))


def eps(x: Any) -> Any:
    """`Eps` as a function."""
    return Eps()(x)


class Eye(Operator):
    """Make a matrix of (rows, columns, type) with ones on its diagonal."""

    compute = calls(eye)


class Range(Operator):
    """Count by (start, limit, step), which are tensors of one type."""

    maxlen: int = 1_000_000
    compute = calls(range, "maxlen")

    def __post_init__(self) -> None:
        checks.integer(self.name, "maxlen", self.maxlen, 1)


class LinSpace(Operator):
    """Space values evenly by (start, stop, how many), both ends included."""

    compute = calls(linspace)


class Meshgrid(Operator):
    """Spread a tuple of vectors over a grid."""

    indexing: Annotated[str, words("xy", "ij")] = "xy"

    def compute(self, inputs: Tensors) -> tuple[torch.Tensor, ...]:
        return torch.meshgrid(*inputs, indexing=self.indexing)


class OneHot(Operator):
    """Encode (indices, depth, on value, off value) along a new axis."""

    axis: int = -1
    compute = calls(one_hot, "axis")


class LogSpace(Operator):
    """Return `base` to the power of `steps` evenly spaced values, by (start, end)."""

    steps: Count = 10
    base: Count = 10
    dtype: ElementType | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        strictness.insist(
            self.dtype is None or as_dtype(self.dtype).torch.is_floating_point,
            self.name,
            "dtype",
            "a floating-point type",
            self.dtype,
            TypeError,
        )

    def __call__(self, start: Any, end: Any) -> Any:
        return logspace(start, end, self.steps, self.base, dtype=self.dtype)


def _filled(
    owner: str, shape: int | tuple[int, ...], value: Any, dtype: torch.dtype | None
) -> torch.Tensor:
    shape = (shape,) if isinstance(shape, int) else shape
    if any(size < 0 for size in shape):
        raise ValueError(checks.complaint(owner, "shape", "sizes of 0 or more", shape))
    if isinstance(value, torch.Tensor):
        if value.numel() != 1:
            raise ValueError(checks.complaint(owner, "value", "one number", value))
        return value.reshape(()).to(dtype).expand(shape).clone()
    if not isinstance(value, int | float | complex):
        raise TypeError(checks.complaint(owner, "value", "a number", value))
    value = value if dtype is None else overflowed(value, dtype)
    return torch.full(shape, value, dtype=dtype, device=compute_device())


def _counted(
    owner: str, start: Any, end: Any, step: Any, dtype: torch.dtype | None, most: float = math.inf
) -> torch.Tensor:
    named = {"start": start, "end": end, "step": step}
    start, end, step = bounds = [_read_number(owner, *item) for item in named.items()]
    if step == 0 or (end - start) * step < 0:
        raise ValueError(f"{owner}: steps of {step} do not lead from {start} to {end}.")
    is_whole = all(isinstance(each, int | torch.SymInt) for each in bounds)
    dtype = dtype or (torch.int64 if is_whole else torch.float32)
    if is_whole and most == math.inf:
        return torch.arange(start, end, step, device=compute_device()).to(dtype)
    steps = (end - start) / step
    if not is_integer(dtype) and most < math.inf:
        # Its bounds were rounded to that type.
        steps = torch.tensor(steps, dtype=dtype, device="cpu").item()
    if steps > most:
        raise ValueError(f"{owner}: {math.ceil(steps)} values are more than 'maxlen', {most}.")
    wide = torch.int64 if is_whole else widest_float(compute_device())
    counts = torch.arange(math.ceil(steps), dtype=wide, device=compute_device())
    return (start + step * counts).to(dtype)
