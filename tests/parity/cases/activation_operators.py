"""Activations, biases and normalisation, as operators."""

from tests.parity.expressions import BOTH, CLASSIC, CURRENT, Expressions
from tests.parity.table import Table

CASES = Table()
compare = Expressions(CASES)

compare.gradients(
    BOTH,
    """
    ops.ReLU()(m)  ops.relu(h - 1)  ops.ReLU6()(m * 6)  ops.relu6(m * 0 + 6)  ops.Sigmoid()(m)
    ops.sigmoid(m)  ops.Tanh()(m)  ops.tanh(m)  ops.Softsign()(m)  ops.softsign(m)
    ops.HSwish()(m * 3)  ops.hardswish(m * 3)  ops.HSigmoid()(m * 3)
    ops.hardsigmoid(m * 3)  ops.Mish()(m)  ops.mish(m)  ops.Elu()(m)  ops.elu(m)  ops.CeLU(2.0)(m)
    ops.celu(m, 0.5)  ops.HShrink(0.7)(m)  ops.hardshrink(m)  ops.SoftShrink(0.7)(m)
    ops.softshrink(m)  ops.leaky_relu(m)  ops.leaky_relu(m, 0.05)  ops.silu(m)  ops.logsigmoid(m)
    ops.hardtanh(m, -0.5, 0.7)  ops.threshold(m, 0.2, 5.0)  ops.tanhshrink(m)  ops.glu(c)
    ops.Softmax()(x)  ops.Softmax((1,))(x)  ops.softmax(x, -2)  ops.softmin(m, 0)
    ops.LogSoftmax(1)(x)  ops.log_softmax(m)
    ops.BiasAdd()(m, v)  ops.BiasAdd()(x, v[:3])  ops.bias_add(c, v[:3])  ops.dense(c, s, v)
    ops.LayerNorm(1, 1)(m, v, v * 2)
    ops.LayerNorm()(c, m, n)  ops.LRN(1, 2.0, 0.3, 0.75)(x)  ops.lrn(x, 1)
    ops.BatchNorm()(m, v, v * 2, T(np.float32([1, 2, 3, 4])), T(np.float32([4, 3, 2, 1])))[0]
    """,
)
compare.gradients(
    CURRENT,
    """
    ops.fast_gelu(m)  ops.softplus(m * 3, 2, 4)  ops.PReLU()(x, v[:3])  ops.prelu(m, v[:1])
    ops.LayerNorm(-1, -1, 0.1)(c, v, v * 2)
    ops.GLU(0)(s)  ops.Dense()(m, s, None)  ops.bidense(m, n, s * c[0, :, :, None], v[:3])
    ops.group_norm(x.reshape(2, 4, 15), 2, v, v * 2)
    """,
)
compare.values(
    BOTH,
    """
    ops.SeLU()(m)  ops.selu(m)
    ops.ReLU()(i)  ops.HSwish()(i)  ops.HSigmoid()(i)  ops.hardtanh(i)  ops.BiasAdd()(i, j)
    ops.Sigmoid()(h)  ops.Softmax()(h)  ops.softmax(h, dtype=ms.float32)  ops.rrelu(p)
    ops.BatchNorm(True, 0.1)(x, *[P(v[:3] + shift, str(shift)) for shift in range(4)])[::3]
    ops.batch_norm(x, v[:3], p[:, 0], m[:, 0], n[:, 0], eps=0.1)
    ops.Dropout(1.0)(m)  ops.Dropout2D(1.0)(x)  ops.Dropout3D(1.0)(x[None])  ops.dropout1d(c, 0.0)
    ops.dropout2d(x, 0.5, False)  ops.dropout3d(x[None], 0.0)
    """,
)
compare.refusals(
    BOTH,
    """
    ops.ReLU()([1.0])  ops.Softmax(2)(m)  ops.Softmax('1')  ops.LRN(1, 1)  ops.LRN(norm_region='A')
    ops.BiasAdd()(v, v)  ops.BiasAdd('CHW')
    ops.Dropout2D(1.5)  ops.Dropout2D()(m)  ops.gumbel_softmax(m, 0.0)
    """,
)
compare.refusals(CLASSIC, "ops.Elu(2.0)  ops.CeLU(0.0)  ops.SoftShrink(-1.0)")
compare.refusals(CLASSIC, "ops.BatchNorm(1)  ops.BatchNorm(momentum=2.0)")
compare.refusals(CURRENT, "ops.ReLU6()(i)  ops.GeLU()(i)  ops.Softplus()(b)")
