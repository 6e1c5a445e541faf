"""NumPy's functions on labkit tensors, with gradients."""

# Packed, since a line for each name would fill dozens of screens.
# ruff: noqa: I001, RUF022
# fmt: off
from labkit.numpy.shapes import (
    append, apply_along_axis, apply_over_axes, array_split, array_str, atleast_1d, atleast_2d,
    atleast_3d, broadcast_arrays, broadcast_to, column_stack, concatenate, diag, diagflat, diagonal,
    dsplit, dstack, expand_dims, flip, fliplr, flipud, hsplit, hstack, moveaxis, ravel, repeat,
    reshape, roll, rollaxis, rot90, size, split, squeeze, stack, swapaxes, tile, transpose, tril,
    triu, vsplit, vstack,
)
from labkit.numpy.constants import (
    bool_, e, float16, float32, float64, float_, inf, int16, int32, int64, int8, int_, nan, newaxis,
    pi, promote_types, result_type, uint, uint16, uint32, uint64, uint8,
)
from labkit.numpy.creation import (
    arange, array, asarray, asfarray, bartlett, blackman, copy, empty, empty_like, eye, full,
    full_like, geomspace, hamming, hanning, identity, linspace, logspace, ones, ones_like, rand,
    randint, randn, tri, zeros, zeros_like,
)
from labkit.numpy.grids import (
    diag_indices, indices, ix_, meshgrid, mgrid, ogrid, ravel_multi_index, tril_indices,
    tril_indices_from, triu_indices, triu_indices_from, unravel_index,
)
from labkit.numpy.padding import pad
from labkit.numpy.selection import (
    argwhere, array_equal, array_equiv, choose, digitize, in1d, intersect1d, isclose, isin,
    isscalar, piecewise, searchsorted, select, setdiff1d, take, take_along_axis, unique, where,
)
from labkit.numpy.products import (
    convolve, correlate, cross, dot, inner, kron, matmul, matrix_power, multi_dot, outer, tensordot,
)
from labkit.numpy.reductions import (
    amax, amin, argmax, argmin, average, count_nonzero, cumprod, cumsum, max, mean, min, nancumsum,
    nanmax, nanmean, nanmin, nanstd, nansum, nanvar, norm, ptp, sometrue, std, sum, trace, var,
)
from labkit.numpy.series import (
    diff, ediff1d, gradient, interp, polyadd, polyder, polyint, polymul, polysub, polyval, trapz,
    unwrap, vander,
)
from labkit.numpy.statistics import (
    bincount, corrcoef, cov, histogram, histogram2d, histogram_bin_edges, histogramdd,
)
from labkit.numpy.ufuncs import (
    abs, absolute, add, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh, around,
    bitwise_and, bitwise_not, bitwise_or, bitwise_xor, cbrt, ceil, clip, copysign, cos, cosh,
    deg2rad, divide, divmod, equal, exp, exp2, expm1, fabs, fix, float_power, floor, floor_divide,
    fmod, gcd, greater, greater_equal, heaviside, hypot, invert, isfinite, isinf, isnan, isneginf,
    isposinf, lcm, less, less_equal, log, log10, log1p, log2, logaddexp, logaddexp2, logical_and,
    logical_not, logical_or, logical_xor, maximum, minimum, mod, multiply, negative, not_equal,
    positive, power, rad2deg, radians, reciprocal, remainder, rint, round, sign, signbit, sin, sinh,
    sqrt, square, subtract, tan, tanh, true_divide, trunc,
)

__all__ = [
    "abs", "absolute", "add", "amax", "amin", "append", "apply_along_axis", "apply_over_axes",
    "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax",
    "argmin", "argwhere", "around", "array", "array_equal", "array_equiv", "array_split",
    "array_str", "asarray", "asfarray", "atleast_1d", "atleast_2d", "atleast_3d", "average",
    "bartlett", "bincount", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "blackman",
    "bool_", "broadcast_arrays", "broadcast_to", "cbrt", "ceil", "choose", "clip", "column_stack",
    "concatenate", "convolve", "copy", "copysign", "corrcoef", "correlate", "cos", "cosh",
    "count_nonzero", "cov", "cross", "cumprod", "cumsum", "deg2rad", "diag", "diag_indices",
    "diagflat", "diagonal", "diff", "digitize", "divide", "divmod", "dot", "dsplit", "dstack", "e",
    "ediff1d", "empty", "empty_like", "equal", "exp", "exp2", "expand_dims", "expm1", "eye", "fabs",
    "fix", "flip", "fliplr", "flipud", "float16", "float32", "float64", "float_", "float_power",
    "floor", "floor_divide", "fmod", "full", "full_like", "gcd", "geomspace", "gradient", "greater",
    "greater_equal", "hamming", "hanning", "heaviside", "histogram", "histogram2d",
    "histogram_bin_edges", "histogramdd", "hsplit", "hstack", "hypot", "identity", "in1d",
    "indices", "inf", "inner", "int16", "int32", "int64", "int8", "int_", "interp", "intersect1d",
    "invert", "isclose", "isfinite", "isin", "isinf", "isnan", "isneginf", "isposinf", "isscalar",
    "ix_", "kron", "lcm", "less", "less_equal", "linspace", "log", "log10", "log1p", "log2",
    "logaddexp", "logaddexp2", "logical_and", "logical_not", "logical_or", "logical_xor",
    "logspace", "matmul", "matrix_power", "max", "maximum", "mean", "meshgrid", "mgrid", "min",
    "minimum", "mod", "moveaxis", "multi_dot", "multiply", "nan", "nancumsum", "nanmax", "nanmean",
    "nanmin", "nanstd", "nansum", "nanvar", "negative", "newaxis", "norm", "not_equal", "ogrid",
    "ones", "ones_like", "outer", "pad", "pi", "piecewise", "polyadd", "polyder", "polyint",
    "polymul", "polysub", "polyval", "positive", "power", "promote_types", "ptp", "rad2deg",
    "radians", "rand", "randint", "randn", "ravel", "ravel_multi_index", "reciprocal", "remainder",
    "repeat", "reshape", "result_type", "rint", "roll", "rollaxis", "rot90", "round",
    "searchsorted", "select", "setdiff1d", "sign", "signbit", "sin", "sinh", "size", "sometrue",
    "split", "sqrt", "square", "squeeze", "stack", "std", "subtract", "sum", "swapaxes", "take",
    "take_along_axis", "tan", "tanh", "tensordot", "tile", "trace", "transpose", "trapz", "tri",
    "tril", "tril_indices", "tril_indices_from", "triu", "triu_indices", "triu_indices_from",
    "true_divide", "trunc", "uint", "uint16", "uint32", "uint64", "uint8", "unique",
    "unravel_index", "unwrap", "vander", "var", "vsplit", "vstack", "where", "zeros", "zeros_like",
]
