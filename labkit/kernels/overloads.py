"""Kernels for the methods of `Tensor` that have two forms: MindSpore's first one, and torch's."""

from collections.abc import Callable
from typing import Any

import torch

from labkit.kernels import arrangement, method_forms, random_draws, reductions, selection
from labkit.kernels.arithmetic import as_tensor, overflowed
from labkit.runtime import checks
from labkit.runtime.dtypes import DType
from labkit.runtime.settings import is_classic


def gather(x: torch.Tensor, *positional: Any, **named: Any) -> torch.Tensor:
    """Pick slices by (input_indices, axis, batch_dims=0), or single elements by (dim, index)."""
    if "index" in named or (len(positional) == 2 and _is_axis_then_index(*positional)):
        return selection.gather_elements(x, *positional, **_with_axis(named))
    return arrangement.gather(x, *positional, **_with_axis(named))


def select(x: torch.Tensor, *positional: Any, **named: Any) -> torch.Tensor:
    """As `where`, by (condition, y). Given two ints (dim, index), return that slice instead."""
    if "index" in named or (positional and checks.is_int(positional[0])):
        return _slice_at(x, *positional, **_with_axis(named))
    return _where(x, *positional, **named)


def scatter(
    x: torch.Tensor,
    axis: int,
    index: torch.Tensor,
    src: Any = None,
    *,
    value: Any = None,
    reduce: str | None = None,
) -> torch.Tensor:
    """Return a copy with single elements overwritten. `reduce` can "add" or "multiply" instead."""
    if (src is None) == (value is None):
        raise TypeError("scatter: give either 'src' or 'value'.")
    src = overflowed(value if src is None else src, x.dtype)
    places = selection.places_to_write("scatter", x, axis, index)
    if reduce is None:
        return x.scatter(axis, places, src)
    how = checks.one_of("scatter", "reduce", reduce, ("add", "multiply"))
    src = (
        src if isinstance(src, torch.Tensor) else as_tensor(src, x.dtype, x.device).expand_as(index)
    )
    return x.scatter_reduce(axis, places, src, "sum" if how == "add" else "prod")


def scatter_add(x: torch.Tensor, *positional: Any, **named: Any) -> torch.Tensor:
    """Return a copy with additions: by (indices, updates), or as in torch by (dim, index, src)."""
    if len(positional) + len(named) == 3:
        return add_elements(x, *positional, **named)
    return method_forms.scatter_by("add")(x, *positional, **named)


def add_elements(x: torch.Tensor, dim: int, index: torch.Tensor, src: torch.Tensor) -> torch.Tensor:
    """Return a copy with additions to single elements along an axis."""
    return x.scatter_add(dim, selection.places_to_write("scatter_add", x, dim, index), src)


def reshape(x: torch.Tensor, *sizes: Any, shape: Any = None) -> torch.Tensor:
    """Give the elements another shape, in which one size may be −1."""
    return arrangement.reshape(x, *_bare_or_named("reshape", sizes, shape))


def view(x: torch.Tensor, *shape: Any, dtype: DType | None = None) -> torch.Tensor:
    """`reshape`. Given a type instead of a shape, read the same bytes as that type."""
    given = _bare_or_named("view", shape, dtype)
    if len(given) == 1 and isinstance(given[0], DType):
        return x.contiguous().view(given[0].torch)
    return arrangement.reshape(x, *given)


def transpose(
    x: torch.Tensor, *axes: Any, dim0: int | None = None, dim1: int | None = None
) -> torch.Tensor:
    """Permute the axes; by default reverse them. Two bare axes are swapped."""
    if dim0 is None and dim1 is None:
        return arrangement.transpose(x, *axes)
    return arrangement.swap_axes(x, *axes, *(each for each in (dim0, dim1) if each is not None))


def permute(x: torch.Tensor, *axes: Any, axis: Any = None) -> torch.Tensor:
    """Put the axes in the given order."""
    return arrangement.permute(x, *_bare_or_named("permute", axes, axis))


def tile(x: torch.Tensor, *counts: Any, reps: Any = None) -> torch.Tensor:
    """Repeat the whole tensor so many times along each axis."""
    return arrangement.tile(x, *_bare_or_named("tile", counts, reps))


def spread(kernel: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def measure(
        x: torch.Tensor,
        axis: reductions.Axes = None,
        ddof: int | None = None,
        keepdims: bool = False,
        *,
        dim: reductions.Axes | checks.Default = checks.Default.UNCHANGED,
        correction: int | None = None,
    ) -> torch.Tensor:
        """The divisor is n − `ddof`, by default n. With `dim` it is n − `correction`, or n − 1."""
        if ddof is not None and correction is not None:
            raise TypeError("'ddof' and 'correction' are spellings of one argument.")
        ddof = correction if ddof is None else ddof
        if isinstance(dim, checks.Default):
            return kernel(x, axis, ddof or 0, keepdims)
        if axis is not None:
            raise TypeError("'axis' and 'dim' are spellings of one argument.")
        return kernel(x, dim, 1 if ddof is None else ddof, keepdims)

    return measure


def bernoulli(
    x: torch.Tensor, p: Any = None, seed: int | None = None, *, generator: Any = None
) -> torch.Tensor:
    """Draw 1 with probability `p`, else 0.

    Without `p`, this tensor holds the probabilities. **In the classic profile they are then 0.5.**
    """
    if p is None:
        p = 0.5 if is_classic() else x.detach().float()
    if generator is not None and seed is not None:
        raise TypeError("bernoulli: give either 'seed' or 'generator'.")
    seeded = random_draws.generator_for("bernoulli", None if seed == -1 else seed)
    return random_draws.bernoulli(x, p, seeded or random_draws.source_of(generator))


def _is_axis_then_index(first: Any, second: Any) -> bool:
    return checks.is_int(first) and isinstance(second, torch.Tensor)


def _with_axis(named: dict[str, Any]) -> dict[str, Any]:
    if "dim" in named and "axis" in named:
        raise TypeError("'axis' and 'dim' are spellings of one argument.")
    return {"axis" if key == "dim" else key: value for key, value in named.items()}


def _bare_or_named(owner: str, bare: tuple[Any, ...], named: Any) -> tuple[Any, ...]:
    if bare and named is not None:
        raise TypeError(f"{owner} got its argument both by position and by name.")
    return bare if named is None else (named,)


def _slice_at(x: torch.Tensor, axis: int, index: int) -> torch.Tensor:
    return x.select(axis, index)


def _where(x: torch.Tensor, condition: torch.Tensor, y: Any) -> torch.Tensor:
    return torch.where(condition, x, y)
