"""What a program reads from a layer: its arguments, and the operators that it holds."""

from tests.parity.expressions import BOTH, CURRENT, Expressions
from tests.parity.table import Table

CASES = Table(is_served=True)
expressions = Expressions(CASES)


def attributes_case(layer, names, options, ms, random):
    built = eval(layer, {"nn": ms.nn})
    return [repr(getattr(built, name)) for name in names]


def attributes(layer, names, profiles=BOTH):
    CASES.add("attributes", layer, attributes_case, *names.split(), profiles=profiles)


WINDOW = "kernel_size stride pad_mode"
for pool in ("MaxPool", "AvgPool"):
    attributes(f"nn.{pool}2d(3, 2)", f"{WINDOW} format")
    attributes(f"nn.{pool}2d((3, 3), (2, 1), 'same')", WINDOW)
    attributes(f"nn.{pool}3d(3, 2)", WINDOW)
    attributes(f"nn.{pool}1d(3, 2)", WINDOW)
    attributes(f"nn.{pool}1d(3, 2, 'pad', 1)", WINDOW)
attributes("nn.MaxPool1d(3, 2, 'pad', 1)", "padding")
attributes("nn.MaxPool2d(3, 2, 'pad', (1, 0))", "padding")
attributes("nn.MaxUnpool2d(3)", "stride", CURRENT)
attributes("nn.LPPool2d(2, 3)", "kernel_size stride")
attributes("nn.MaxUnpool2d(3, (2, 2))", "kernel_size stride padding")
for kind in ("Conv1d", "Conv2d", "Conv1dTranspose", "Conv2dTranspose", "Conv3d"):
    attributes(
        f"nn.{kind}(2, 4, 3, 2, 'pad', 1, weight_init='ones', bias_init='zeros')",
        f"{WINDOW} padding dilation weight_init bias_init",
    )
attributes(
    "nn.Conv2dTranspose(2, 2, 3, 2, 'pad', (1, 0, 2, 1))",
    "output_padding is_pad is_same padding_top padding_bottom padding_left padding_right",
)
attributes("nn.BatchNorm2d(2, momentum=0.75)", "momentum format gamma_init moving_var_init")
attributes("nn.GELU(False)", "approximate")
attributes("nn.GELU()", "approximate")
attributes("nn.GLU(1)", "dim")
attributes("nn.Dropout2d(0.25)", "keep_prob")
attributes(
    "nn.TransformerEncoderLayer(4, 2, 8, 0.25)",
    "d_model nhead dim_feedforward dropout_num layernorm_eps batch_first",
    CURRENT,
)

expressions.values(
    CURRENT,
    """
    nn.Softmax(0).softmax(m)  nn.LogSoftmax(0).log_softmax(m)  nn.Softmax2d().softmax(x)
    nn.ReLU().relu(m)  nn.ReLU6().relu6(m * 9)  nn.Sigmoid().sigmoid(m)  nn.Tanh().tanh(m)
    nn.HSwish().hswish(m)  nn.HSigmoid().hsigmoid(m)  nn.Mish().mish(m)  nn.SeLU().selu(m)
    nn.ELU().elu(m)  nn.CELU(2.0).celu(m)  nn.Softsign().softsign(m)  nn.PReLU().prelu(m, v)
    nn.HShrink(0.7).hshrink(m)  nn.SoftShrink(0.7).softshrink(m)  nn.FastGelu().fast_gelu(m)
    nn.Dense(4, 3).matmul(m, n)  nn.Dense(4, 4, has_bias=True).bias_add(m, v)
    nn.Conv2d(3, 2, (4, 5), 2).conv2d(x, x)
    nn.Conv2d(3, 2, (4, 5), 1, 'pad', (1, 0, 2, 1)).conv2d(x, x)
    nn.Conv1d(3, 2, 4, 2, 'pad', 2).conv2d(c[:, :, None], c[:, :, None])
    nn.Conv3d(2, 1, (3, 4, 5), 2).conv3d(x[None], x[None])
    nn.Conv2dTranspose(3, 2, 2, 2).conv2d_transpose(x, c.reshape(3, 2, 2, 2), (2, 2, 8, 10))
    nn.MaxPool2d(3, 2, 'same').max_pool(x)  nn.AvgPool2d(2).avg_pool(x)  nn.MaxPool1d(2).max_pool(x)
    nn.AdaptiveAvgPool2d((2, 1)).adaptive_avgpool2d(x)  nn.Pad(((1, 0), (0, 2))).pad(m)
    nn.BatchNorm1d(4, 0.5).bn_infer(m, v, v, v, p[0])[0]  nn.LayerNorm([4]).layer_norm(m, v, v)[0]
    nn.Dropout(1.0).dropout(m)[0]
    nn.Embedding(3, 4).gather(m, k, 0)  nn.OneHot(0).onehot(k, 3, T(1.0), T(0.0))
    nn.SmoothL1Loss(0.5).smooth_l1_loss(m, n)  nn.NLLLoss(v).weight.astype(ms.float32)
    nn.SoftmaxCrossEntropyWithLogits().softmax_cross_entropy(m, u)
    """,
)
