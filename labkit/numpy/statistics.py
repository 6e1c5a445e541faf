"""Covariances and histograms. Counts are float32, as in MindSpore."""

import math
from typing import Any

import torch

from labkit.core.tensor import Tensor
from labkit.kernels import selection
from labkit.kernels.arithmetic import inexact
from labkit.numpy.arguments import Array, Type, as_array, common
from labkit.ops.base import function
from labkit.ops.inputs import Integers
from labkit.runtime import checks
from labkit.runtime.devices import widest_float


@function
def cov(
    m: Array,
    y: Array | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array | None = None,
    aweights: Array | None = None,
    dtype: Type | None = None,
) -> torch.Tensor:
    """Return the covariances of variables, which are rows unless `rowvar` is False."""
    correction = int(not bias) if ddof is None else ddof
    table = _variables(m, y, rowvar)
    fweights = None if fweights is None else fweights.long()
    aweights = None if aweights is None else aweights.to(table.dtype)
    return table.cov(correction=correction, fweights=fweights, aweights=aweights).to(dtype)


@function
def corrcoef(
    x: Array, y: Array | None = None, rowvar: bool = True, dtype: Type | None = None
) -> torch.Tensor:
    """Return Pearson's correlations of variables, which are rows unless `rowvar` is False."""
    return _variables(x, y, rowvar).corrcoef().to(dtype)


@function
def bincount(
    x: Integers, weights: Array | None = None, minlength: int = 0, length: int | None = None
) -> torch.Tensor:
    """Count each value from 0 up, or add up its weights. `length` fixes the number of bins."""
    if x.dim() != 1:
        raise ValueError(checks.complaint("bincount", "x", "a vector", x))
    checks.integer("bincount", "minlength", minlength, 0)
    if length is None:
        length = max(int(x.max()) + 1 if len(x) else 0, minlength)
    return _counts("bincount", x[:, None], (length,), weights)


@function
def histogram_bin_edges(
    a: Array, bins: Any = 10, range: Any = None, weights: Array | None = None
) -> torch.Tensor:
    """Return the edges that `histogram` would use. They do not depend on the weights."""
    return _edges(a, bins, range)


def histogram(
    a: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool = False
) -> tuple[Tensor, Tensor]:
    """Return (counts, edges). The last bin includes its upper edge."""
    weights = None if weights is None else as_array(weights).reshape(-1)
    counts, (edges,) = histogramdd(as_array(a).reshape(-1, 1), [bins], [range], weights, density)
    return counts, edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool = False
) -> tuple[Tensor, ...]:
    """Return (counts, edges of x, edges of y)."""
    is_shared = not checks.is_int(bins) and len(bins) != 2
    counts, edges = histogramdd((x, y), [bins] * 2 if is_shared else bins, range, weights, density)
    return counts, *edges


@function
def histogramdd(
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    weights: Array | None = None,
    density: bool = False,
) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """Return (counts, edges) of points: the rows of a matrix, or a sequence of coordinates."""
    is_matrix = isinstance(sample, torch.Tensor)
    columns = common(*(sample.reshape(len(sample), -1).T if is_matrix else sample))
    bins = [bins] * len(columns) if isinstance(bins, int) else bins
    spans = [None] * len(columns) if range is None else range
    edges = [_edges(*each) for each in zip(columns, bins, spans, strict=True)]
    places = [
        torch.bucketize(x.to(own.dtype).contiguous(), own, right=True) - 1 - (x == own[-1]).long()
        for x, own in zip(columns, edges, strict=True)
    ]
    counts = _counts("histogram", torch.stack(places, 1), [len(own) - 1 for own in edges], weights)
    if density:
        widths = torch.meshgrid([own.diff() for own in edges], indexing="ij")
        counts = counts / counts.sum() / math.prod(widths)
    return counts, edges


def _variables(x: torch.Tensor, y: torch.Tensor | None, rowvar: bool) -> torch.Tensor:
    tables = [torch.atleast_2d(each) for each in common(*([x] if y is None else [x, y]))]
    return inexact(torch.cat([each if rowvar or len(each) == 1 else each.T for each in tables]))


def _counts(owner: str, places: torch.Tensor, shape: Any, weights: torch.Tensor | None) -> Any:
    amounts = torch.ones(len(places), device=places.device) if weights is None else inexact(weights)
    return selection.scatter_nd(
        owner, amounts.new_zeros(shape), places, amounts, "add", may_be_outside=True
    )


def _edges(x: torch.Tensor, bins: Any, span: Any) -> torch.Tensor:
    checks.unsupported("histogram", bins=bins if isinstance(bins, str) else None)
    if not isinstance(bins, int) and (given := as_array(bins)).dim():
        if given.dim() != 1 or (given.diff() < 0).any():
            raise ValueError(checks.complaint("histogram", "bins", "a vector that rises", bins))
        return inexact(given).contiguous()
    low, high = map(float, span if span is not None else x.aminmax() if x.numel() else (0, 1))
    if low > high:
        raise ValueError(checks.complaint("histogram", "range", "(lower, upper)", span))
    low, high = (low - 0.5, high + 0.5) if low == high else (low, high)
    count = checks.integer("histogram", "bins", int(bins), 1)
    edges = torch.linspace(low, high, count + 1, dtype=widest_float(x.device), device=x.device)
    return edges.to(inexact(x).dtype)
