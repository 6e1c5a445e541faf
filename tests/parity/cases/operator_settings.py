"""What programs read back from operators and signatures, and which settings are refused."""

import inspect

from tests.parity.expressions import CURRENT, Expressions
from tests.parity.table import Table

CASES = Table()
compare = Expressions(CASES)


def attributes(text, names, options, ms, random):
    operator = eval(text, vars(ms.ops))
    return [repr(getattr(operator, name)) for name in names]


def parameters(path, arguments, options, ms, random):
    owner, name = path.split(".")
    return [" ".join(inspect.signature(getattr(getattr(ms, owner), name)).parameters)]


for text, names in {
    "AvgPool(2, (1, 2))": "kernel_size strides",
    "MaxPool(3, 2, 'same')": "kernel_size strides pad_mode format",
    "MaxPoolWithArgmax((2, 3))": "pad_mode format",
    "MaxPoolWithArgmaxV2(3, pads=1)": "kernel_size strides pads dilation",
    "MaxPool3D(2, 1, 'pad', 1)": "kernel_size strides pad_list",
    "AvgPool3D(2, (1, 2, 1))": "kernel_size strides pad_mode pad_list format",
    "MaxPool3DWithArgmax(2, 1, 1)": "ksize strides pads dilation",
    "MaxUnpool2D(2, 1)": "ksize strides pads",
    "Conv2D(4, 3, 1, 'pad', 1, 2, group=2)": "kernel_size pad padding stride groups format",
    "Conv2DTranspose(4, (3, 1), stride=(1, 2))": "kernel_size pad pad_mode stride dilation",
    "Conv3D(4, 3, stride=2)": "kernel_size pad stride strides dilations groups",
    "Im2Col(3)": "ksizes strides dilations pads",
    "Softmax()": "axis",
    "Squeeze(2)": "axis",
    "ReduceStd(1)": "axis",
    "Roll(1, 0)": "shifts dims",
    "UniqueConsecutive(True)": "return_inverse dim",
    "LSTM(3, 2, 1, True, True, 0.0)": "num_directions",
}.items():
    CASES.add("attributes", text, attributes, *names.split())

FUNCTIONS = """
    interpolate upsample arcsin argmax argmin argsort argwhere bessel_i0 combinations copysign
    count_nonzero deg2rad dstack dtype expand fast_gelu flip float_power floor_div floor_mod frac
    gather_d heaviside inv invert ldexp logsumexp mish mixed_precision_cast numel polar pow relu6
    select selu softsign sqrt swapdims tile transpose truncate_div unbind unique_consecutive
    unsorted_segment_sum unsqueeze where xdivy embedding swiglu take rfftn slice_scatter
"""
METHODS = """
    approximate_equal argmax_with_value argwhere cumprod flip gather_elements heaviside multiply
    normal_ random_ rot90 swapdims uniform_ xdivy
"""
for name in FUNCTIONS.split():
    CASES.add("parameters", f"ops.{name}", parameters)
for name in METHODS.split():
    CASES.add("parameters", f"Tensor.{name}", lambda *given: [parameters(*given)[0].split()[1:]])

compare.refusals(
    CURRENT,
    """
    ops.LARSUpdate(1)  ops.Dropout2D(1)  ops.Dropout3D(7)  ops.SparseApplyFtrl(1, 0.0, 0.0, -0.5)
    ops.LSTM(3, 2, 1, True, False, 0)  ops.LSTM(3, 2, 1, True, False, 0.0, -1)  ops.Pdist(-1.5)
    ops.SparseApplyRMSProp(1.5, 0.1, 0.1)  ops.BoundingBoxEncode((0, 0, 0, 0))  ops.Histogram(0)
    ops.BoundingBoxDecode([4, 4])  ops.Histogram(4, 1.0, -1.0)  ops.Renorm(1.0, 0, 1.0)
    ops.MaxPool([2, 2])  ops.MaxPool((2,))  ops.MaxPool((1.5, 1.5))  ops.MaxPool(None)
    ops.MaxPool(data_format=None)  ops.MaxPool(data_format='nchw')  ops.MaxPoolWithArgmaxV2(0)
    ops.MaxPoolWithArgmaxV2(2, argmax_type=ms.float16)  ops.MaxPool3DWithArgmax(2, 1, -1)
    ops.MaxUnpool2D(0)  ops.MaxUnpool2D(2, data_format='x')  ops.AdaptiveAvgPool2D([1, 1])
    ops.Conv2D(4, [3, 3])  ops.Conv2D(4, None)  ops.Conv2D(4, 3, pad_mode='VALID')
    ops.Conv2D(4, 3, stride=(1,))  ops.Conv3D(4, 3, group=3)  ops.Col2Im(0)  ops.Softmax([-1])
    ops.Pad([(1, 1)])  ops.MirrorPad(1)  ops.Meshgrid(1)  ops.KLDivLoss(None)  ops.Mvlgamma(0)
    ops.Padding(0)  ops.LogSpace(-1)  ops.L2Normalize((0, 1))  ops.ReduceStd(1.5)
    ops.Bucketize(None)  ops.TensorScatterElements(0, 1)  ops.TruncatedNormal(ms.int8)  P(True)
    """,
)
