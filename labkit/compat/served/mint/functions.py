"""The functions of `mint` itself. A table's keys are names, and its values their parameters."""

import torch

from labkit.compat.served.mint import binding, creation, indexing, math_kernels
from labkit.compat.served.mint.binding import OVERLOADED, from_kernels, from_table

_AS_IN_TORCH = {
    """abs acos acosh arccos arccosh arcsinh arctan arctanh asin asinh atan atanh bitwise_not ceil
    clone cos cosh erf erfc erfinv exp exp2 expm1 fix floor frac imag inverse isfinite isinf
    isneginf log log10 log1p log2 logical_not neg negative ravel real reciprocal rsqrt sigmoid sign
    sin sinc sinh sqrt square t tan tanh trace trunc""": "input",
    "arcsin": "x",
    "isnan": "tensor",
    "dot vdot equal gcd mul floor_divide": "input, other",
    "add sub": "input, other, *, alpha=1",
    "div divide": "input, other, *, rounding_mode=None",
    "pow float_power": "input, exponent",
    "addcdiv addcmul": "input, tensor1, tensor2, *, value=1",
    "allclose isclose": "input, other, rtol=1e-05, atol=1e-08, equal_nan=False",
    "clamp clip": "input, min=None, max=None",
    "lerp": "input, end, weight",
    "nan_to_num": "input, nan=None, posinf=None, neginf=None",
    "polar": "abs, angle",
    "round": "input, *, decimals=0",
    "outer": "input, vec2",
    "cdist": "x1, x2, p=2.0, compute_mode='use_mm_for_euclid_dist_if_necessary'",
    "conv_tbc": "input, weight, bias, pad=0",
    # Reductions and orders.
    "all any argmax argmin": "input, dim=None, keepdim=False",
    "amax amin": "input, dim=(), keepdim=False",
    "mean nansum sum": "input, dim=None, keepdim=False, *, dtype=None",
    "std std_mean var var_mean": "input, dim=None, *, correction=1, keepdim=False",
    "norm": "input, p='fro', dim=None, keepdim=False, *, dtype=None",
    "logsumexp": "input, dim, keepdim=False",
    "count_nonzero": "input, dim=None",
    "cummax cummin": "input, dim",
    "diff": "input, n=1, dim=-1, prepend=None, append=None",
    "bincount": "input, weights=None, minlength=0",
    "kthvalue": "input, k, dim=-1, keepdim=False",
    "topk": "input, k, dim=-1, largest=True, sorted=True",
    "sort": "input, *, dim=-1, descending=False, stable=False",
    "searchsorted": """sorted_sequence, values, *, out_int32=False, right=False, side=None,
        sorter=None""",
    "unique": "input, sorted=True, return_inverse=False, return_counts=False, dim=None",
    "max min": OVERLOADED,
    # Shapes and parts.
    "broadcast_to": "input, shape",
    "cat concat stack": "tensors, dim=0",
    "dstack hstack": "tensors",
    "chunk": "input, chunks, dim=0",
    "split": "tensor, split_size_or_sections, dim=0",
    "unbind": "input, dim=0",
    "diag tril triu": "input, diagonal=0",
    "flatten": "input, start_dim=0, end_dim=-1",
    "flip permute tile": "input, dims",
    "masked_select": "input, mask",
    "narrow": "input, dim, start, length",
    "nonzero": "input, *, as_tuple=False",
    "select": "input, dim, index",
    "unsqueeze": "input, dim",
    "swapaxes": "input, axis0, axis1",
    "transpose": "input, dim0, dim1",
    "ones_like zeros_like": "input, *, dtype=None",
    "where": OVERLOADED,
}
_WITH_NUMBERS = {
    """arctan2 atan2 bitwise_and bitwise_or bitwise_xor eq fmod ge greater greater_equal gt le less
    less_equal logaddexp logaddexp2 logical_and logical_or logical_xor lt maximum minimum ne
    not_equal remainder xlogy""": "input, other",
}
_PRODUCTS = {
    "matmul": "input, other",
    "bmm mm": "input, mat2",
    "mv": "input, vec",
    "addbmm baddbmm": "input, batch1, batch2, *, beta=1, alpha=1",
    "addmm": "input, mat1, mat2, *, beta=1, alpha=1",
    "addmv": "input, mat, vec, *, beta=1, alpha=1",
    "einsum": "equation, *operands",
}


__all__ = binding.publish(
    globals(),
    from_table(_AS_IN_TORCH, torch),
    from_table(_WITH_NUMBERS, torch, binding.taking_numbers),
    from_table(_PRODUCTS, torch, binding.as_product),
    from_kernels(*math_kernels.KERNELS, *creation.KERNELS, *indexing.KERNELS),
    {"addr_": binding.in_place(binding.served("addr", math_kernels.addr))},
)
