"""The part of `mint` that runs on MindSpore's CPU. tests/compat/test_mint.py has the rest."""

import numpy as np

from tests.parity.expressions import CURRENT, Expressions
from tests.parity.table import Table, normal

CASES = Table(is_served=True)
compare = Expressions(
    CASES,
    e=lambda random: np.float32([np.nan, np.inf, -np.inf, 0, -1.5]),
    g=lambda random: np.int64([[2, 0, 1, 0]]),  # Rows of m, one for each column.
    w=lambda random: normal(random, 4, 3, 3, 3),  # A convolution's weight for x.
)

compare.gradients(
    CURRENT,
    """
    mint.abs(m)  mint.arctanh(u)  mint.atanh(u)  mint.cos(m)  mint.cosh(m)  mint.erf(m)
    mint.erfc(m)  mint.erfinv(u)  mint.exp(m)  mint.expm1(m)  mint.log(p)  mint.log1p(p)
    mint.neg(m)  mint.negative(m)  mint.reciprocal(p)  mint.rsqrt(p)  mint.sigmoid(m)  mint.sin(m)
    mint.sinc(m)  mint.sinh(m)  mint.sqrt(p)  mint.square(m)  mint.tan(u)  mint.tanh(m)
    mint.add(m, v, alpha=2)  mint.sub(m, v, alpha=0.5)  mint.mul(m, v)  mint.div(m, p)
    mint.divide(m, 2)  mint.pow(p, v)  mint.pow(2, m)  mint.maximum(m, v)  mint.minimum(m, v)
    mint.xlogy(m, p)  mint.remainder(m, p)  mint.fmod(m, p)  mint.lerp(m, n, 0.3)
    mint.clamp(m, -0.5, 0.5)  mint.clip(m, max=0.2)  mint.where(b, m, n)  mint.where(b, m, 0.0)
    mint.matmul(c, s)  mint.bmm(c, c.swapaxes(1, 2))  mint.cross(m, n)  mint.cdist(m, n)
    mint.sum(x)  mint.sum(x, (1, 2), True)  mint.mean(x)  mint.mean(x, dim=1, keepdim=True)
    mint.prod(m)  mint.prod(m, 1)  mint.amax(x, (1, 2))  mint.amin(x, 1, True)  mint.max(m)
    mint.max(m, 1)  mint.max(m, n)  mint.min(m, dim=0, keepdim=True)  mint.nansum(m, 1)
    mint.cumprod(p, 0)  mint.diff(m, 2)  mint.softmax(m, 0)  mint.cat([m, n], 1)
    mint.concat((m, n))  mint.hstack([m, n])  mint.dstack([m, n])  mint.chunk(m, 3, 1)
    mint.split(m, 3, 1)  mint.split(m, [1, 2])  mint.reshape(m, (2, -1))  mint.flatten(x, 1, 2)
    mint.ravel(m)  mint.squeeze(y, 1)  mint.unsqueeze(m, -1)  mint.permute(c, (2, 0, 1))
    mint.transpose(c, 0, 2)  mint.swapaxes(c, 0, 1)  mint.t(m)  mint.flip(m, (0,))
    mint.tile(m, (2, 1))  mint.broadcast_to(v, (2, 4))  mint.narrow(m, 1, 1, 2)  mint.triu(m)
    mint.masked_select(m, b)  mint.meshgrid(v, m[0], indexing='xy')  mint.gather(m, 0, g)
    mint.scatter(m, 0, g, n[:1])  mint.scatter(m, 0, g, 2.0)
    mint.special.erfc(m)  mint.special.expm1(m)  mint.special.log1p(p)  mint.special.sinc(m)
    F.relu(m)  F.silu(m)  F.glu(m)  F.hardshrink(m)  F.softshrink(m, 0.2)  F.hardsigmoid(m * 3)
    F.hardswish(m * 3)  F.prelu(m, v)  F.softmax(m, 1)  F.linear(c, s, v)  F.dropout(m, 0.5, False)
    F.adaptive_max_pool2d(x, 2)  F.pixel_shuffle(x.swapaxes(1, 2), 2)  F.pad(c, (2, 1), 'circular')
    F.interpolate(x, (6, 7))  F.grid_sample(x, x[..., :2], align_corners=False)
    F.group_norm(x.swapaxes(1, 2), 2, v, v)  F.smooth_l1_loss(m, n, beta=0.5)
    F.binary_cross_entropy(u, b.float())
    F.binary_cross_entropy_with_logits(m, b.float(), pos_weight=j.float())
    F.nll_loss(m, g[0, :3], ignore_index=1)  mint.nn.ReLU()(m)  mint.nn.SiLU()(m)  mint.nn.GLU(0)(s)
    mint.nn.Tanh()(m)  mint.nn.Sigmoid()(m)  mint.nn.Hardshrink(0.2)(m)  mint.nn.Softshrink()(m)
    mint.nn.Hardsigmoid()(m)  mint.nn.Hardswish()(m)  mint.nn.Softmax(0)(m)
    mint.nn.PReLU(4, 0.1)(m)  mint.nn.Identity(3)(m)  mint.nn.Flatten()(x)
    mint.nn.AdaptiveMaxPool2d(2, True)(x)  mint.nn.PixelShuffle(2)(x.swapaxes(1, 2))
    mint.nn.GroupNorm(1, 3)(x)  mint.nn.SmoothL1Loss(beta=0.5)(m, n)
    mint.nn.BCELoss()(u, b.float())
    mint.nn.BCEWithLogitsLoss(pos_weight=j.float())(m, b.float())
    mint.nn.NLLLoss(j.float())(m, g[0, :3])
    """,
)
compare.values(
    CURRENT,
    """
    mint.cummax(m, 1)  mint.unbind(m, 1)  mint.select(m, 1, 2)  mint.ceil(m)  mint.floor(m)
    mint.trunc(m)  mint.fix(m)  mint.sign(i)  mint.floor_divide(i, j)  mint.div(i, j)
    mint.div(i, j, rounding_mode='trunc')  mint.remainder(i, 3)  mint.fmod(i, 3)  mint.gcd(i, j)
    mint.add(i, 0.5)  mint.mul(b, 2)  mint.sub(h, m)  mint.sqrt(j)  mint.float_power(p, 2)
    mint.sum(b)  mint.sum(i, 1)  mint.sum(i, dtype=ms.float32)  mint.prod(j)
    mint.mean(i, dtype=ms.float32)  mint.eq(i, j)  mint.ne(i, 2)  mint.not_equal(i, j)
    mint.gt(m, 0)  mint.ge(m, n)  mint.greater(m, v)  mint.greater_equal(i, 1)  mint.lt(m, n)
    mint.le(i, j)  mint.less(m, 0.5)  mint.less_equal(m, v)  mint.allclose(m, n, 10.0, 10.0)
    mint.isclose(m, n, atol=1.0)  mint.logical_and(b, b[0])  mint.logical_or(b, b[0])
    mint.logical_xor(b, b[0])  mint.logical_not(b)  mint.bitwise_and(i, j)  mint.all(b)
    mint.all(b, 1, True)  mint.any(b)  mint.any(b, 0)  mint.isfinite(e)  mint.isinf(e)
    mint.isnan(e)  mint.nan_to_num(e, 1.0, 2.0, 3.0)  mint.nonzero(b)
    mint.unique_consecutive(j, return_inverse=True)
    mint.searchsorted(mint.abs(v).cumsum(0), p, right=True)  mint.max(i, 1)
    mint.real(mint.polar(p, m))  mint.imag(mint.polar(p, m))  mint.eye(2, 3)  mint.zeros((2, 3))
    mint.ones((2,), dtype=ms.int32)  F.softplus(m, 2, 1)
    F.softmax(c), F.softmax(x), F.softmax(v)  mint.squeeze(y, ())  mint.reshape(m, T([2, 6]))
    """,
)
compare.refusals(
    CURRENT,
    """
    mint.nn.Linear(None, 3)  mint.nn.Linear(0, 3)  mint.nn.Linear(2, 3, bias=1)
    mint.nn.Conv2d(3, 4, 3, groups=2)  mint.nn.Conv2d(3, 4, 3, 2, 'same')  mint.nn.Conv2d(3, 4, 0)
    mint.nn.Conv2d(3, 4, 3, padding_mode='edge')  mint.nn.GroupNorm(2, 3)  mint.nn.LayerNorm(())
    mint.nn.Embedding(3, 2, sparse=True)  mint.nn.Embedding(3, 2, 3)  mint.nn.LayerNorm(2.0)
    mint.nn.Embedding(3, 2, _weight=m)  mint.sum(m, axis=1)  mint.nn.L1Loss('all')
    mint.nn.ZeroPad2d(1.0)  mint.nn.ReflectionPad1d(0)  mint.nn.Embedding(3, 2, max_norm=1)
    mint.nn.Hardshrink('1')  mint.optim.Adam([P(v)], lr=1)
    """,
)


def parameters(name, arguments, options, ms, random):
    found = list(getattr(ms.mint.nn, name)(*arguments, **options).get_parameters())
    return [f"{each.name} {each.shape} {each.dtype} {each.requires_grad}" for each in found] + [0]


for name, arguments, options in [
    ("Linear", (3, 4), {}),
    ("Conv1d", (4, 6, 3), {"groups": 2}),
    ("Conv2d", (4, 6, (3, 2)), {"bias": False}),
    ("Conv3d", (4, 6, 2), {}),
    ("ConvTranspose2d", (4, 6, 3), {"groups": 2}),
    ("BatchNorm1d", (3,), {"affine": False}),
    ("BatchNorm2d", (3,), {}),
    ("BatchNorm3d", (3,), {"track_running_stats": False}),
    ("GroupNorm", (2, 4), {"affine": False}),
    ("LayerNorm", ((2, 4),), {"bias": False}),
    ("Embedding", (5, 2), {"_freeze": True}),
    ("PReLU", (3,), {}),
]:
    CASES.add("parameters", name, parameters, *arguments, **options)
