"""A dense layer's product, by oneDNN on processors where that is quicker than torch's choice.

The choice depends on the processor and on shapes alone, so a resumed or watched run makes the same
one. To whoever watches torch's functions, it looks like `F.linear`.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import handle_torch_function, has_torch_function_unary

from labkit.kernels.tracing import is_possible_to_read
from labkit.runtime.settings import settings
from labkit.runtime.torch_internals import is_in_a_transform, is_in_forward_mode, onednn_linear

_PROCESSOR = torch.cpu.get_capabilities()
# On AMD's processors MKL, which torch multiplies with, leaves AVX-512 unused.
IS_MKL_SLOW = (
    str(_PROCESSOR.get("cpu_name")).startswith("AMD")
    and _PROCESSOR.get("avx512_f", False)
    and torch.backends.mkldnn.is_available()
)
# Below these, the detour through Python costs more than it saves. See `benchmarks.dense`.
_LEAST_MULTIPLICATIONS, _LEAST_WIDTH = 8_000_000, 32


def linear_for(x: torch.Tensor, weight: torch.Tensor) -> Callable[..., torch.Tensor]:
    """Return what to call as `F.linear`. Compilers, exporters and transforms get torch's own."""
    if not IS_MKL_SLOW or torch.compiler.is_compiling() or weight.dim() != 2:
        return F.linear
    (outputs, inputs), values = weight.shape, x.numel()
    if type(values) is not int or values * outputs < _LEAST_MULTIPLICATIONS:
        return F.linear
    is_fit = (
        x.is_cpu
        and weight.is_cpu
        and x.dtype is weight.dtype is torch.float32
        and type(x) is torch.Tensor
        and x.layout is weight.layout is torch.strided
        and x.shape[-1] == inputs
        and min(values // inputs, inputs, outputs) >= _LEAST_WIDTH
        and is_possible_to_read(x)
        and not (is_in_a_transform() or torch.is_autocast_enabled("cpu"))
        and settings.jit_level != "O2"
    )
    return linear if is_fit else F.linear


@functools.wraps(F.linear)
def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    if has_torch_function_unary(x):
        return handle_torch_function(linear, (x,), x, weight, bias)
    is_odd = bias is not None and (bias.shape != weight.shape[:1] or bias.dtype is not x.dtype)
    if is_odd or is_in_forward_mode():
        return F.linear(x, weight, bias)
    return _Linear.apply(x, weight, bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, bias: Any) -> torch.Tensor:
        ctx.save_for_backward(x, weight)
        output = onednn_linear(x, weight, None if bias is None else bias.contiguous())
        return output.detach() if x.dim() > 2 else output  # A view from here cannot be written to.

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        (x, weight), needs = ctx.saved_tensors, ctx.needs_input_grad
        is_plain = not (torch.is_grad_enabled() or is_in_a_transform())
        product, rows = onednn_linear if is_plain else F.linear, gradient.flatten(0, -2)
        return (
            product(gradient, weight.T, None) if needs[0] else None,
            product(rows.T, x.flatten(0, -2).contiguous().T, None) if needs[1] else None,
            rows.sum(0) if needs[2] else None,
        )
