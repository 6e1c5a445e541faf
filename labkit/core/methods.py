"""The operators and NumPy-style methods of `Tensor`, each bound to its kernel."""

from types import FunctionType

import torch

from labkit.core.binding import Wrapper, binary, conversion, method, named, unary, with_reflection
from labkit.kernels import arithmetic, arranging, norms, reductions


class Methods(Wrapper):
    __slots__ = ()

    __add__, __radd__ = with_reflection("+", torch.add)
    __sub__, __rsub__ = with_reflection("-", torch.sub)
    __mul__, __rmul__ = with_reflection("*", torch.mul)
    __truediv__, __rtruediv__ = with_reflection("/", arithmetic.divide)
    __floordiv__, __rfloordiv__ = with_reflection("//", arithmetic.floor_divide)
    __mod__, __rmod__ = with_reflection("%", torch.remainder)
    __pow__, __rpow__ = with_reflection("**", torch.pow)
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
    __pos__ = unary(torch.positive)
    __invert__ = logical_not = unary(torch.logical_not)  # Of integers too, as in MindSpore.
    __neg__ = neg = unary(torch.neg)
    __abs__ = abs = unary(torch.abs)
    __round__ = round = method(arithmetic.round_to)

    mul = named(__mul__)
    pow = named(__pow__)
    matmul = named(__matmul__)
    equal = eq = named(__eq__)
    not_equal = ne = named(__ne__)
    less = lt = named(__lt__)
    less_equal = le = named(__le__)
    greater = gt = named(__gt__)
    greater_equal = ge = named(__ge__)
    maximum = named(binary("maximum", arithmetic.paired(torch.maximum)))
    minimum = named(binary("minimum", arithmetic.paired(torch.minimum)))
    logical_and = named(binary("logical_and", torch.logical_and))
    logical_or = named(binary("logical_or", torch.logical_or))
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
    sign = unary(torch.sign)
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
    nonzero = unary(torch.nonzero)
    ravel = unary(torch.flatten)

    sum = method(reductions.total)
    prod = method(reductions.product)
    mean = method(reductions.mean)
    # With `dim`, MindSpore's documentation and its results disagree on the divisor.
    var = method(reductions.variance, takes_dim=False)
    std = method(reductions.deviation, takes_dim=False)
    norm = method(norms.norm)
    max = method(reductions.maximum)
    min = method(reductions.minimum)
    ptp = method(reductions.peak_to_peak)
    argmax = method(reductions.argmax)
    argmin = method(reductions.argmin)
    all = method(reductions.all_true)
    any = method(reductions.any_true)
    cumsum = method(reductions.running_total)
    cumprod = method(reductions.running_product)
    trace = method(reductions.trace)
    sort = method(reductions.sort)
    argsort = method(reductions.argsort)
    topk = method(reductions.top_k)
    searchsorted = method(reductions.search_sorted)

    reshape = view = method(arranging.reshape)
    flatten = method(arranging.flatten)
    transpose = method(arranging.transpose)
    permute = method(arranging.permute)
    swapaxes = method(arranging.swap_axes)
    squeeze = method(arranging.squeeze)
    expand_dims = unsqueeze = method(arranging.expand_dims)
    broadcast_to = method(arranging.broadcast_to)
    expand_as = method(arranging.expand_as)
    tile = method(arranging.tile)
    repeat = method(arranging.repeat)
    resize = method(arranging.resize)
    flip = method(arranging.flip)
    diagonal = method(arranging.diagonal)
    narrow = method(arranging.narrow)
    split = method(arranging.split)
    chunk = method(arranging.chunk)
    unbind = method(arranging.unbind)
    gather = method(arranging.gather)
    take = method(arranging.take)
    choose = method(arranging.choose)
    fill = method(arranging.fill)
    itemset = method(arranging.with_item)
    tril = method(arranging.lower_triangle)
    triu = method(arranging.upper_triangle)

    bool = conversion(torch.bool)
    int = conversion(torch.int32)
    long = conversion(torch.int64)
    half = conversion(torch.float16)
    float = conversion(torch.float32)


# So that `help` shows a method's own name, not its kernel's.
for _name, _member in reversed(list(vars(Methods).items())):
    if isinstance(_member, FunctionType):
        _member.__name__, _member.__qualname__ = _name, f"Tensor.{_name}"
