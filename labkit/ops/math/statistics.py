"""Medians, quantiles, histograms and differences."""

from typing import Any, Literal

import torch

from labkit.kernels import statistics
from labkit.kernels.bounds import checked
from labkit.kernels.reductions import Pair
from labkit.ops.base import Operator, function
from labkit.ops.inputs import Floats, Reals
from labkit.ops.settings import Positive, StrictFloat
from labkit.runtime import checks
from labkit.runtime.devices import widened


class Median(Operator):
    """Return (the lower median, its position). The median of all elements has position 0."""

    global_median: bool = False
    axis: int = 0
    keep_dims: bool = False
    ignore_nan: bool = False

    def compute(self, x: Reals) -> Pair:
        find = statistics.nanmedian if self.ignore_nan else statistics.median
        if not self.global_median:
            return find(x, self.axis, self.keep_dims)
        if self.axis or self.keep_dims:
            raise ValueError("Median: 'global_median' excludes 'axis' and 'keep_dims'.")
        value, index = find(x.flatten())
        return statistics.shared_among_equals(x.flatten(), value), torch.zeros_like(index)


class Quantile(Operator):
    """Return quantiles, interpolating linearly."""

    dim: int | None = None
    keep_dims: bool = False
    ignore_nan: bool = False

    def compute(self, input: Floats, q: Any) -> torch.Tensor:
        find = statistics.nanquantile if self.ignore_nan else statistics.quantile
        return find(input, q, self.dim, self.keep_dims)


class Histogram(Operator):
    """Count the values in equal bins from `min` to `max`; if both are 0, over all values."""

    bins: Positive = 100
    min: StrictFloat = 0.0
    max: StrictFloat = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number(self.name, "max", self.max, minimum=self.min)

    def compute(self, x: Reals) -> torch.Tensor:
        return statistics.histc(x, self.bins, self.min, self.max)


class HistogramFixedWidth(Operator):
    """Count the values in equal bins over a range. Those outside it go to the outer bins."""

    nbins: int
    dtype: Literal["int32"] = "int32"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer(self.name, "nbins", self.nbins, minimum=1)

    def compute(self, x: Reals, range: Reals) -> torch.Tensor:
        if range.shape != (2,):
            raise ValueError(checks.complaint(self.name, "range", "of shape (2,)", range))
        low, high = widened(range)
        shares = (x.flatten() - low.reshape(1)) * self.nbins / (high - low)
        places = checked(self.name, x, shares.clamp(0, self.nbins - 1).long(), self.nbins)
        ones = torch.ones_like(places, dtype=torch.int32)
        return ones.new_zeros(self.nbins).index_add(0, places, ones)


median = function(statistics.median)
nanmedian = function(statistics.nanmedian)
quantile = function(statistics.quantile)
nanquantile = function(statistics.nanquantile)
histc = function(statistics.histc)
bincount = function(statistics.bincount)
diff = function(statistics.diff)
cov = function(statistics.cov)


@function
def trapz(y: Reals, x: Reals | None = None, *, dx: float = 1.0, dim: int = -1) -> torch.Tensor:
    """Integrate by the trapezoid rule, over the points `x` or steps of `dx`."""
    return torch.trapezoid(y, dx=dx, dim=dim) if x is None else torch.trapezoid(y, x, dim=dim)
