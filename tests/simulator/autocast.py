"""`torch.autocast` on the device, for the usual operators of CUDA's two lists."""

import torch
from torch.utils._pytree import tree_map_only

from tests.simulator.memory import NAME

_IN_HALF = """
    addmm baddbmm bmm conv1d conv2d conv3d conv_transpose2d.input einsum gru_cell linear lstm_cell
    matmul mm mv prelu scaled_dot_product_attention
"""
_IN_SINGLE = """
    binary_cross_entropy_with_logits exp group_norm l1_loss layer_norm log log_softmax.int mse_loss
    nll_loss pow.Tensor_Scalar rsqrt smooth_l1_loss softmax.int softplus
"""
_KEY = "AutocastPrivateUse1"
_every, _aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")


def register():
    _every.fallback(torch.library.fallthrough_kernel, _KEY)
    for names, is_half in ((_IN_HALF, True), (_IN_SINGLE, False)):
        for name in names.split():
            _aten.impl(name, _casting(name, is_half), _KEY)


def _casting(name, is_half):
    packet, _, overload = name.partition(".")
    operator = getattr(getattr(torch.ops.aten, packet), overload or "default")

    def kernel(*args, **kwargs):
        dtype = torch.get_autocast_dtype(NAME) if is_half else torch.float32

        def cast(x):
            is_eligible = x.is_floating_point() and x.dtype is not torch.float64 and not x.is_cpu
            return x.to(dtype) if is_eligible else x

        with torch.autocast(NAME, enabled=False), torch._C.DisableTorchFunction():
            args, kwargs = tree_map_only(torch.Tensor, cast, (args, kwargs))
            return operator(*args, **kwargs)

    return kernel
