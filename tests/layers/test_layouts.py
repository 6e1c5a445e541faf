"""Storing channels last changes no result."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from labkit import Tensor, grad, ops

PAIRS = {
    "conv2d": (lambda x, w: ops.conv2d(x, w, stride=2), F.conv2d),
    "transposed": (lambda x, w: ops.conv_transpose2d(x, w, stride=2), F.conv_transpose2d),
    # oneDNN's fault needs a size that the stride divides.
    "transposed to an even size": (
        partial(ops.conv_transpose2d, stride=2, output_padding=1),
        partial(F.conv_transpose2d, output_padding=1),
    ),
}


@pytest.mark.parametrize("channels", [1, 4, 12, 16, 24])
@pytest.mark.parametrize(("ours", "torchs"), PAIRS.values(), ids=PAIRS)
def test_gradients_of_a_strided_pointwise_convolution(ours, torchs, channels):
    weight = torch.randn(3, channels, 1, 1, requires_grad=True)
    x = torch.randn(8, channels if torchs is F.conv2d else 3, 64, 64)
    x = x.to(memory_format=torch.channels_last).requires_grad_()
    exact = torchs(x.double().contiguous(), weight.double(), stride=2)
    seed = torch.randn_like(exact)
    expected = torch.autograd.grad(exact, (x, weight), seed)
    weighted = grad(lambda *inputs: (ours(*inputs) * Tensor(seed.float())).sum(), (0, 1))
    for found, wanted in zip(weighted(Tensor(x), Tensor(weight)), expected, strict=True):
        np.testing.assert_allclose(found.asnumpy(), wanted, rtol=1e-3, atol=1e-2)
