"""Sums of products in half precision."""

from collections.abc import Callable
from typing import Any

import torch


def with_wide_sums(
    kernel: Callable[..., torch.Tensor], x: torch.Tensor, *rest: Any
) -> torch.Tensor:
    """Call a kernel such as a convolution or a matrix product, on tensors of one type.

    Half-precision hardware multiplies 16-bit operands, sums in float32 and rounds once. On a CPU
    without it, torch does that ten times slower than the float32 kernel does; so that one is used.
    Results and gradients are rounded to 16 bits all the same, and overflow alike.
    """
    if not (x.is_cpu and x.dtype in _EMULATED):
        return kernel(x, *rest)
    wide = (each.float() if getattr(each, "dtype", None) is x.dtype else each for each in rest)
    return kernel(x.float(), *wide).to(x.dtype)


def _emulated_types() -> set[torch.dtype]:
    if not torch.backends.mkldnn.is_available():
        return {torch.float16, torch.bfloat16}
    is_native = {
        torch.float16: torch.ops.mkldnn._is_mkldnn_fp16_supported(),
        torch.bfloat16: torch.ops.mkldnn._is_mkldnn_bf16_supported(),
    }
    return {dtype for dtype, native in is_native.items() if not native}


_EMULATED = _emulated_types()
