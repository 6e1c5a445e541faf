"""The operators and NumPy-style methods of `Tensor`, each bound to its kernel."""

from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

import torch

from labkit.core import products
from labkit.core.bindings import (
    Wrapper,
    binary,
    conversion,
    extreme,
    method,
    named,
    pairwise,
    unary,
    with_reflection,
)
from labkit.kernels import (
    arithmetic,
    arrangement,
    linear_algebra,
    method_forms,
    norms,
    overloads,
    random_draws,
    reductions,
    selection,
    special,
    statistics,
)
from labkit.runtime import checks

if TYPE_CHECKING:
    from labkit.core.tensor import Tensor


def _scaled(other: Any, alpha: Any, beside: Wrapper) -> Any:
    """Return other·alpha. Integers first take the type of the floats that they stand beside."""
    if alpha == 1:
        return other
    if isinstance(other, Wrapper) and not other._data.is_floating_point():
        other = other._derived(other._data.to(torch.result_type(other._data, beside._data)))
    return other * alpha


class Methods(Wrapper):
    __slots__ = ()

    __add__, __radd__ = with_reflection("+", torch.add)
    __sub__, __rsub__ = with_reflection("-", torch.sub)
    __mul__, __rmul__ = with_reflection("*", torch.mul)
    __truediv__, __rtruediv__ = with_reflection("/", arithmetic.divide)
    __floordiv__, __rfloordiv__ = with_reflection("//", arithmetic.floor_divide)
    __mod__, __rmod__ = with_reflection("%", torch.remainder)
    __pow__, __rpow__ = with_reflection("**", arithmetic.power)
    __matmul__, __rmatmul__ = with_reflection("@", arithmetic.matmul)
    __and__, __rand__ = with_reflection("&", torch.bitwise_and)
    __or__, __ror__ = with_reflection("|", torch.bitwise_or)
    __xor__, __rxor__ = with_reflection("^", torch.bitwise_xor)
    __eq__ = binary("==", torch.eq)  # type: ignore[assignment]
    __ne__ = binary("!=", torch.ne)  # type: ignore[assignment]
    __lt__ = binary("<", torch.lt)
    __le__ = binary("<=", torch.le)
    __gt__ = binary(">", torch.gt)
    __ge__ = binary(">=", torch.ge)
    __hash__ = object.__hash__
    __pos__ = positive = unary(torch.positive)
    __invert__ = logical_not = unary(torch.logical_not)  # Of integers too, as in MindSpore.
    __neg__ = neg = negative = unary(torch.neg)
    __abs__ = abs = absolute = unary(arithmetic.absolute)
    __round__ = round = method(arithmetic.round_to)

    def add(self, other: Any, *, alpha: Any = 1) -> "Tensor":
        return self + _scaled(other, alpha, self)

    def sub(self, other: Any = None, *, alpha: Any = 1, y: Any = None) -> "Tensor":
        if (other is None) == (y is None):
            raise TypeError("sub takes one operand, as 'other' or as 'y'.")
        return self - _scaled(y if other is None else other, alpha, self)

    def div(self, other: Any, *, rounding_mode: str | None = None) -> "Tensor":
        if rounding_mode is None:
            return self / other
        checks.one_of("div", "rounding_mode", rounding_mode, ("floor", "trunc"))
        return named(binary("/", partial(torch.div, rounding_mode=rounding_mode)))(self, other)

    subtract, divide = sub, div
    mul = named(__mul__)
    multiply = named(__mul__, "value")
    true_divide = named(__truediv__)
    floor_divide = named(__floordiv__)
    remainder = named(__mod__, "divisor")
    bitwise_and = named(__and__)
    bitwise_or = named(__or__)
    bitwise_xor = named(__xor__)
    pow = named(__pow__, "exponent")
    matmul = named(__matmul__, "tensor2")
    equal = eq = named(__eq__)
    not_equal = ne = named(__ne__)
    less = lt = named(__lt__)
    less_equal = le = named(__le__)
    greater = gt = named(__gt__)
    greater_equal = ge = named(__ge__)
    maximum = pairwise("maximum", torch.maximum)
    minimum = pairwise("minimum", torch.minimum)
    fmax = pairwise("fmax", torch.fmax)
    fmin = pairwise("fmin", torch.fmin)
    fmod = pairwise("fmod", torch.fmod)
    logical_and = pairwise("logical_and", torch.logical_and)
    logical_or = pairwise("logical_or", torch.logical_or)
    logical_xor = pairwise("logical_xor", torch.logical_xor)
    bitwise_left_shift = pairwise("bitwise_left_shift", torch.bitwise_left_shift)
    bitwise_right_shift = pairwise("bitwise_right_shift", torch.bitwise_right_shift)
    gcd = pairwise("gcd", torch.gcd)
    lcm = pairwise("lcm", torch.lcm)
    hypot = pairwise("hypot", torch.hypot)
    copysign = pairwise("copysign", torch.copysign)
    nextafter = pairwise("nextafter", torch.nextafter)
    ldexp = pairwise("ldexp", torch.ldexp)
    float_power = pairwise("float_power", torch.float_power)
    logaddexp = pairwise("logaddexp", torch.logaddexp)
    logaddexp2 = pairwise("logaddexp2", torch.logaddexp2)
    xlogy = pairwise("xlogy", torch.xlogy)
    igamma = pairwise("igamma", torch.igamma)
    igammac = pairwise("igammac", torch.igammac)
    atan2 = arctan2 = pairwise("atan2", torch.atan2)
    xdivy = pairwise("xdivy", arithmetic.xdivy, "y")
    heaviside = pairwise("heaviside", arithmetic.heaviside, "values")
    addcmul = method(arithmetic.addcmul)
    addcdiv = method(arithmetic.addcdiv)
    lerp = method(arithmetic.lerp)
    isclose = method(arithmetic.isclose)
    approximate_equal = method(arithmetic.approximate_equal, "other")
    nan_to_num = method(arithmetic.nan_to_num)
    logit = method(special.logit)
    mvlgamma = method(special.mvlgamma)
    softmax = method(method_forms.softmax)
    clip = clamp = method(arithmetic.clip)
    where = method(arithmetic.where)
    masked_fill = method(arithmetic.masked_fill)

    copy = clone = unary(torch.clone)
    exp = unary(torch.exp)
    expm1 = unary(torch.expm1)
    log = unary(torch.log)
    log1p = unary(torch.log1p)
    sqrt = unary(torch.sqrt)
    rsqrt = unary(torch.rsqrt)
    square = unary(torch.square)
    reciprocal = unary(torch.reciprocal)
    inv = unary(arithmetic.inverse)
    sign = sgn = unary(torch.sgn)
    floor = unary(torch.floor)
    ceil = unary(torch.ceil)
    sin = unary(torch.sin)
    cos = unary(torch.cos)
    tanh = unary(torch.tanh)
    sigmoid = unary(torch.sigmoid)
    erf = unary(torch.erf)
    isnan = unary(torch.isnan)
    isinf = unary(torch.isinf)
    isfinite = unary(torch.isfinite)
    isposinf = unary(torch.isposinf)
    isneginf = unary(torch.isneginf)
    isreal = unary(torch.isreal)
    signbit = unary(torch.signbit)
    log2 = unary(torch.log2)
    log10 = unary(torch.log10)
    trunc = unary(torch.trunc)
    frac = unary(torch.frac)
    tan = unary(torch.tan)
    sinh = unary(torch.sinh)
    cosh = unary(torch.cosh)
    sinc = unary(torch.sinc)
    deg2rad = unary(torch.deg2rad)
    rad2deg = unary(torch.rad2deg)
    erfc = unary(torch.erfc)
    erfinv = unary(torch.erfinv)
    lgamma = unary(torch.lgamma)
    digamma = unary(torch.digamma)
    i0 = unary(torch.i0)
    real = unary(torch.real)
    angle = unary(torch.angle)
    asin = arcsin = unary(torch.asin)
    acos = arccos = unary(torch.acos)
    atan = arctan = unary(torch.atan)
    asinh = arcsinh = unary(torch.asinh)
    acosh = arccosh = unary(torch.acosh)
    atanh = arctanh = unary(torch.atanh)
    imag = unary(arithmetic.imaginary_part)
    conj = unary(torch.conj_physical)
    invert = bitwise_not = unary(torch.bitwise_not)
    nonzero = method(method_forms.nonzero)
    argwhere = unary(lambda x: method_forms.nonzero(x))
    unique = method(method_forms.unique)
    unique_consecutive = method(method_forms.unique_consecutive)
    hardshrink = method(method_forms.hardshrink)
    contiguous = unary(torch.Tensor.contiguous)
    detach = unary(torch.detach)
    ravel = unary(torch.flatten)

    sum = method(reductions.total)
    prod = method(reductions.product)
    mean = method(reductions.mean)
    var = method(overloads.spread(reductions.variance))
    std = method(overloads.spread(reductions.deviation))
    norm = method(norms.norm)
    max = extreme(reductions.maximum)
    min = extreme(reductions.minimum)
    ptp = method(reductions.peak_to_peak)
    argmax = method(reductions.argmax)
    argmin = method(reductions.argmin)
    all = method(reductions.all_true)
    any = method(reductions.any_true)
    cumsum = method(reductions.running_total)
    cumprod = method(reductions.running_product, "dim")
    trace = method(reductions.trace)
    sort = method(reductions.sort)
    argsort = method(reductions.argsort)
    topk = method(reductions.top_k)
    searchsorted = method(reductions.search_sorted)
    amax = method(reductions.amax)
    amin = method(reductions.amin)
    aminmax = method(reductions.aminmax)
    logsumexp = method(reductions.logsumexp)
    nansum = method(reductions.nansum)
    nanmean = method(reductions.nanmean)
    count_nonzero = method(reductions.count_nonzero)
    cummax = method(reductions.cummax)
    cummin = method(reductions.cummin)
    logcumsumexp = method(reductions.logcumsumexp)
    argmax_with_value = method(method_forms.argmax_with_value, "axis keep_dims")
    argmin_with_value = method(method_forms.argmin_with_value, "axis keep_dims")
    top_k = method(method_forms.top_k)
    median = method(statistics.median)
    nanmedian = method(statistics.nanmedian)
    kthvalue = method(statistics.kthvalue)
    quantile = method(statistics.quantile)
    nanquantile = method(statistics.nanquantile)
    msort = method(statistics.msort)
    histc = method(statistics.histc)
    bincount = method(statistics.bincount)
    diff = method(statistics.diff)
    cov = method(statistics.cov)
    renorm = method(norms.renorm)

    mm = method(products.mm)
    bmm = method(products.bmm)
    dot = method(products.dot)
    inner = method(products.inner)
    addmm = method(products.addmm)
    addmv = method(products.addmv)
    addr = method(products.addr)
    addbmm = method(products.addbmm)
    baddbmm = method(products.baddbmm)
    outer = ger = method(products.outer)
    det = matrix_determinant = method(linear_algebra.det)
    slogdet = log_matrix_determinant = method(linear_algebra.slogdet)
    inverse = method(linear_algebra.inverse)
    logdet = method(linear_algebra.logdet)
    matrix_power = method(linear_algebra.matrix_power)
    cholesky = method(linear_algebra.cholesky)
    cholesky_inverse = method(linear_algebra.cholesky_inverse)
    cholesky_solve = method(linear_algebra.cholesky_solve)
    svd = method(linear_algebra.svd)
    eigvals = unary(torch.linalg.eigvals)
    cross = method(linear_algebra.cross)

    bernoulli = method(overloads.bernoulli)
    uniform = method(random_draws.uniform_like)
    log_normal = method(random_draws.log_normal_like)
    cauchy = method(random_draws.cauchy_like)
    multinomial = method(method_forms.multinomial)

    reshape = method(overloads.reshape)
    view = method(overloads.view)
    flatten = method(arrangement.flatten)
    transpose = method(overloads.transpose)
    permute = method(overloads.permute)
    swapaxes = method(arrangement.swap_axes)
    swapdims = method(arrangement.swap_axes, "dim0 dim1")
    squeeze = method(arrangement.squeeze)
    expand_dims = unsqueeze = method(arrangement.expand_dims)
    broadcast_to = method(arrangement.broadcast_to)
    expand_as = method(arrangement.expand_as)
    tile = method(overloads.tile)
    repeat = method(arrangement.repeat)
    resize = method(arrangement.resize)
    flip = method(arrangement.flip, "dims")
    reverse = method(arrangement.flip)
    diagonal = method(arrangement.diagonal)
    narrow = method(arrangement.narrow)
    split = method(arrangement.split)
    chunk = method(arrangement.chunk)
    unbind = method(arrangement.unbind)
    gather = method(overloads.gather)
    take = method(arrangement.take)
    choose = method(arrangement.choose)
    fill = method(arrangement.fill)
    itemset = method(arrangement.with_item)
    tril = method(arrangement.lower_triangle)
    triu = method(arrangement.upper_triangle)
    t = unary(torch.t)
    fliplr = unary(torch.fliplr)
    flipud = unary(torch.flipud)
    adjoint = unary(lambda x: x.adjoint().resolve_conj())
    reshape_as = view_as = method(method_forms.reshape_as)
    moveaxis = movedim = method(method_forms.move_axis)
    expand = method(method_forms.expand)
    repeat_interleave = method(method_forms.repeat_interleave)
    roll = method(method_forms.roll)
    rot90 = method(method_forms.rot90, "k dims")
    tensor_split = method(method_forms.tensor_split)
    vsplit = method(method_forms.splitting(0))
    hsplit = method(method_forms.splitting(1))
    dsplit = method(method_forms.splitting(2))
    diag = method(method_forms.diag)
    diagflat = method(method_forms.diagflat)
    sum_to_size = method(method_forms.sum_to_size)
    new_zeros = method(method_forms.new_zeros)
    new_ones = method(method_forms.new_ones)
    new_empty = method(method_forms.new_empty)
    new_full = method(method_forms.new_full)

    gather_elements = method(selection.gather_elements, "dim")
    gather_nd = method(selection.gather_nd)
    select = method(overloads.select)
    index_select = method(method_forms.index_select)
    masked_select = method(method_forms.masked_select)
    masked_scatter = method(method_forms.masked_scatter)
    index_fill = method(method_forms.index_fill)
    index_put = method(method_forms.index_put)
    select_scatter = method(method_forms.select_scatter)
    slice_scatter = method(method_forms.slice_scatter)
    diagonal_scatter = method(method_forms.diagonal_scatter)
    fill_diagonal = method(method_forms.fill_diagonal)
    scatter = method(overloads.scatter)
    scatter_add = method(overloads.scatter_add)
    scatter_sub = method(method_forms.scatter_by("sub"))
    scatter_mul = method(method_forms.scatter_by("mul"))
    scatter_div = method(method_forms.scatter_by("div"))
    scatter_min = method(method_forms.scatter_by("min"))
    scatter_max = method(method_forms.scatter_by("max"))
    unsorted_segment_min = method(method_forms.segments_by("min"))
    unsorted_segment_max = method(method_forms.segments_by("max"))
    unsorted_segment_prod = method(method_forms.segments_by("mul"))

    bool = conversion(torch.bool)
    byte = conversion(torch.uint8)
    short = conversion(torch.int16)
    double = conversion(torch.float64)
    bfloat16 = conversion(torch.bfloat16)
    int = conversion(torch.int32)
    long = conversion(torch.int64)
    half = conversion(torch.float16)
    float = conversion(torch.float32)


# So that `help` shows a method's own name, not its kernel's.
for _name, _member in reversed(list(vars(Methods).items())):
    if isinstance(_member, FunctionType):
        _member.__name__, _member.__qualname__ = _name, f"Tensor.{_name}"
