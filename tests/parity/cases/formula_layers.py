"""Layers for images, matrices and formulas, blocks, gradient cells and fixed initializers."""

import numpy as np

from tests.parity.cases.layers import add_layer
from tests.parity.expressions import BOTH, CLASSIC, Expressions
from tests.parity.table import Table, normal

CASES = Table()
compare = Expressions(
    CASES,
    f=lambda random: random.uniform(0, 1, (2, 2, 12, 14)).astype(np.float32),
    g=lambda random: random.uniform(0, 1, (2, 2, 12, 14)).astype(np.float32),
    w=lambda random: normal(random, 2, 4, 4),
)

compare.gradients(
    CLASSIC,
    """
    nn.MatMul()(c, s)  nn.MatMul(True, True)(c, n.T)  nn.MatMul(True, False)(v, w)
    nn.MatMul()(v, v)  nn.Norm()(x)  nn.Norm((1, -1), True)(x)  nn.Norm(-2)(c)
    nn.ReduceLogSumExp(1)(c)
    nn.ReduceLogSumExp((0, -1), True)(c)  nn.Moments((0, 2))(c)  nn.Moments(-1, True)(c)
    nn.CentralCrop(0.5)(f)  nn.CentralCrop(0.3)(c)
    nn.SSIM()(f, g)  nn.SSIM(2, 4, 0.7, 0.1, 0.2)(f, g)  nn.PSNR(2.0)(f, g)  nn.ImageGradients()(x)
    nn.MSSSIM(1.0, (0.3, 0.7), 3)(f, f + 0.3 * g)  nn.Tril()(c, 1)  nn.Triu()(c, -1)
    """,
)
compare.values(
    CLASSIC,
    """
    nn.Range(5)()  nn.Range(1, 8, 2)()  nn.Range(3.0, 0, -0.5)()  nn.Tril()(i)  nn.Moments()(h)
    nn.ImageGradients()(i.reshape(1, 3, 1, 4))  nn.CentralCrop(1.0)(c)
    nn.ResizeBilinear()(x, (7, 3))  nn.ResizeBilinear()(x, scale_factor=2, align_corners=True)
    nn.ResizeBilinear(True)(x, [5, 8])
    """,
)
compare.gradients(
    BOTH,
    """
    nn.L1Regularizer(0.5)(m)  nn.ChannelShuffle(2)(x.reshape(1, 6, 4, 5))
    nn.BiDense(4, 4, 2, T(np.arange(32.0).reshape(2, 4, 4) / 9, ms.float32), 'ones')(m, n)
    nn.TimeDistributed(nn.Dense(5, 2, 'ones', 'ones'), 1)(x)
    nn.TimeDistributed(nn.Tanh(), -1, 0)(x)
    nn.TimeDistributed(nn.Dense(5, 2, 'ones', 'ones'), 1, 0)(x)
    nn.TimeDistributed(nn.Tanh(), 0, 2)(x)  nn.TimeDistributed(nn.Tanh(), 1, 3)(x)
    """,
)
compare.values(
    BOTH,
    """
    nn.WithGradCell(nn.Dense(4, 4, 'ones', 'ones'), nn.MSELoss())(m, n)
    nn.WithGradCell(nn.Dense(4, 4, 'ones', 'ones'), sens=n)(m)
    nn.ForwardValueAndGrad(nn.Tanh(), get_all=True, sens_param=True)(m, n)
    nn.ForwardValueAndGrad(*(lambda d: (d, (d.weight,)))(nn.Dense(4, 2, 1, 1)), True, True)(m)
    (lambda q: (nn.ParameterUpdate(q)(n), q))(P(m, 'q'))
    nn.Dense(3, 2, 'identity').weight.value()
    nn.Conv2d(3, 4, (3, 2), weight_init='dirac').weight.value()
    """,
)
compare.refusals(
    CLASSIC,
    """
    nn.MatMul(1)  nn.MatMul()(m, n)  nn.Norm(keep_dims=1)  nn.Range(1, 5, 0)  nn.SSIM(True)
    nn.SSIM(-1)  nn.SSIM(filter_size=1.1)  nn.SSIM(filter_sigma=0.0)  nn.SSIM()(f, g[:1])
    nn.SSIM()(f, g.astype(ms.float16))  nn.SSIM()(x, x)  nn.PSNR()(c, c)  nn.CentralCrop(1)
    nn.CentralCrop(1.5)  nn.CentralCrop(0.5)(m)  nn.ResizeBilinear()(x)  nn.ResizeBilinear()(x, 3)
    nn.ResizeBilinear()(x, (2, 2), 2)  nn.ResizeBilinear()(x, scale_factor=1.5)  nn.L1Regularizer(0)
    nn.ChannelShuffle(2)(c)  nn.TimeDistributed(nn.Tanh(), 1)(m)  nn.ParameterUpdate(m)
    nn.DenseBnAct(2, 2, activation=3)  nn.Conv2dBnAct(2, 2, 1, has_bn=1)
    """,
)

add_layer(
    CASES, (2, 3, 5, 5), "Conv2dBnAct", 3, 4, 3, 2, has_bn=True, activation="leakyrelu", alpha=0.1
)
add_layer(CASES, (2, 4, 5, 5), "Conv2dBnAct", 4, 4, 3, pad_mode="pad", padding=1, has_bias=True)
add_layer(CASES, (5, 3), "DenseBnAct", 3, 4, has_bn=True, momentum=0.7, activation="tanh")
