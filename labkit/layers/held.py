"""What MindSpore's layers hold beside their weights, and programs read: operators and aliases.

A layer looks here for an attribute that it lacks. The operators compute what MindSpore's do, but
the layer itself does not call them.
"""

from collections.abc import Callable
from typing import Any

from labkit import ops
from labkit.core.tensor import Tensor

Makers = dict[str, Callable[[Any], Any]]


def _plain(names: str) -> Makers:
    """Operators without settings, as `attribute=Class`."""
    pairs = (pair.split("=") for pair in names.split())
    return {name: lambda layer, kind=kind: getattr(ops, kind)() for name, kind in pairs}  # type: ignore[misc]


def _initializers(names: str) -> Makers:
    return {name: lambda layer, name=name: vars(layer)["_given"][name] for name in names.split()}  # type: ignore[misc]


def _window(layer: Any) -> dict[str, Any]:
    """A convolution's geometry, in which a sequence is an image of one row."""
    window, row = layer._window, (1,) * (layer._spatial_axes == 1)
    margins = ((0, 0),) * len(row) + layer._read_padding(vars(layer)["padding"])
    return {
        "kernel_size": row + window.size,
        "stride": row + window.stride,
        "dilation": row + window.dilation,
        "pad_mode": layer._mode,
        "pad": sum(margins, ()),
        "group": layer.group,
    }


def _pool(kind: Any) -> Callable[[Any], Any]:
    def make(layer: Any) -> Any:
        options = layer.ceil_mode, vars(layer).get("divisor_override")
        if layer._mode == "pad" or any(options):  # MindSpore then pools in three dimensions.
            raise KeyError(kind)
        row = (1,) * (layer._spatial_axes == 1)
        return kind(
            row + layer._window.size, row + layer._window.stride, layer._mode, _format(layer)
        )

    return make


def _format(layer: Any) -> str:
    return "NHWC" if layer._channels_last else "NCHW"


def _batch_norm(is_training: bool) -> Callable[[Any], Any]:
    return lambda layer: ops.BatchNorm(is_training, layer.eps, layer._batch_share, _format(layer))


_SHAPES = _plain("shape=Shape reshape=Reshape")
_ROW = _plain("shape=Shape expand=ExpandDims") | {"squeeze": lambda _: ops.Squeeze(2)}

_HELD: dict[str, Makers] = {
    "ReLU": _plain("relu=ReLU"),
    "ReLU6": _plain("relu6=ReLU6"),
    "PReLU": _plain("prelu=PReLU"),
    "SeLU": _plain("selu=SeLU"),
    "GELU": _plain("gelu=GeLU"),
    "FastGelu": _plain("fast_gelu=FastGeLU"),
    "Mish": _plain("mish=Mish"),
    "HSwish": _plain("hswish=HSwish"),
    "HSigmoid": _plain("hsigmoid=HSigmoid"),
    "Sigmoid": _plain("sigmoid=Sigmoid"),
    "Tanh": _plain("tanh=Tanh"),
    "Softsign": _plain("softsign=Softsign"),
    "ELU": {"elu": lambda layer: ops.Elu(layer.alpha)},
    "CELU": {"celu": lambda layer: ops.CeLU(layer.alpha)},
    "HShrink": {"hshrink": lambda layer: ops.HShrink(layer.lambd)},
    "SoftShrink": {"softshrink": lambda layer: ops.SoftShrink(layer.lambd)},
    "Softmax": {"softmax": lambda layer: ops.Softmax(layer.axis)},
    "Softmax2d": {"softmax": lambda layer: ops.Softmax(-3)},
    "LogSoftmax": {"log_softmax": lambda layer: ops.LogSoftmax(layer.axis)},
    "GLU": {"dim": lambda layer: layer.axis},
    "Dense": _plain("bias_add=BiasAdd reshape=Reshape shape_op=Shape")
    | {"matmul": lambda _: ops.MatMul(transpose_b=True)},
    "BiDense": _plain("bias_add=BiasAdd matmul=MatMul"),
    "_Convolution": _plain("bias_add=BiasAdd shape=Shape expand_dims=ExpandDims")
    | _initializers("weight_init bias_init")
    | {"squeeze": lambda _: ops.Squeeze(2), "format": _format},
    "Conv1d": {"conv2d": lambda layer: ops.Conv2D(layer.out_channels, **_window(layer))},
    "Conv2d": {
        "conv2d": lambda layer: ops.Conv2D(
            layer.out_channels, **_window(layer), data_format=_format(layer)
        )
    },
    "Conv3d": {"conv3d": lambda layer: ops.Conv3D(layer.out_channels, **_window(layer))},
    "_Transposed": {
        "conv2d_transpose": lambda layer: ops.Conv2DTranspose(layer.in_channels, **_window(layer)),
        "is_valid": lambda layer: layer._mode == "valid",
        "is_same": lambda layer: layer._mode == "same",
        "is_pad": lambda layer: layer._mode == "pad",
    },
    "Conv2dTranspose": {
        f"padding_{side}": lambda layer, at=at: _window(layer)["pad"][at]
        for at, side in enumerate(("top", "bottom", "left", "right"))
    },
    "Conv3dTranspose": {
        "conv3d_transpose": lambda layer: ops.Conv3DTranspose(
            layer.in_channels,
            layer.out_channels,
            **_window(layer),
            output_padding=layer._output_padding,
        )
    },
    "_Pool": {"format": _format},
    "_MaxPool": {"use_pad": lambda layer: layer._mode == "pad"},
    "MaxPool1d": {"max_pool": _pool(ops.MaxPool)} | _ROW,
    "MaxPool2d": {"max_pool": _pool(ops.MaxPool)},
    "AvgPool1d": {"avg_pool": _pool(ops.AvgPool)} | _ROW,
    "AvgPool2d": {"avg_pool": _pool(ops.AvgPool)},
    "AdaptiveAvgPool2d": {
        "adaptive_avgpool2d": lambda layer: ops.AdaptiveAvgPool2D(layer.output_size)
    },
    "AdaptiveAvgPool3d": {
        "adaptive_avg_pool3d": lambda layer: ops.AdaptiveAvgPool3D(layer.output_size)
    },
    "_BatchNorm": _SHAPES
    | _plain("square=Square sqrt=Sqrt")
    | _initializers("gamma_init beta_init moving_mean_init moving_var_init")
    | {
        "format": _format,
        "reduce_mean": lambda _: ops.ReduceMean(True),
        "bn_train": _batch_norm(True),
        "bn_infer": _batch_norm(False),
    },
    "BatchNorm3d": _SHAPES,
    "GroupNorm": _SHAPES
    | _plain("square=Square sqrt=Sqrt")
    | {"reduce_mean": lambda _: ops.ReduceMean(True), "reduce_sum": lambda _: ops.ReduceSum(True)},
    "LayerNorm": {
        "layer_norm": lambda layer: ops.LayerNorm(
            layer.begin_norm_axis, layer.begin_params_axis, layer.epsilon
        )
    },
    "Dropout": {"dropout": lambda layer: ops.Dropout(layer.keep_prob)},
    "Dropout1d": {"prob": lambda layer: layer.p},
    "_ChannelDropout": {"keep_prob": lambda layer: 1 - layer.p},
    "Dropout2d": {"dropout2d": lambda layer: ops.Dropout2D(1 - layer.p)},
    "Dropout3d": {"dropout3d": lambda layer: ops.Dropout3D(1 - layer.p)},
    "_Table": _plain("gather=Gather reshape=Reshape"),
    "Embedding": _plain("expand=ExpandDims reshape_flat=Reshape get_shp=Shape one_hot=OneHot")
    | {"dtype": lambda layer: layer.embedding_table.dtype},
    "EmbeddingLookup": _plain("gatherv2=Gather embeddinglookup=EmbeddingLookup shape=Shape"),
    "OneHot": {"onehot": lambda layer: ops.OneHot(layer.axis)},
    "Pad": {
        "pad": lambda layer: (
            ops.Pad(layer.paddings) if layer.mode == "CONSTANT" else ops.MirrorPad(layer.mode)
        )
    },
    "Unflatten": _SHAPES,
    "ChannelShuffle": _SHAPES | _plain("transpose=Transpose"),
    "MultiheadAttention": {"dtype": lambda layer: layer.out_proj.weight.dtype},
    "_Block": {
        "d_model": lambda layer: layer.self_attn.embed_dim,
        "nhead": lambda layer: layer.self_attn.num_heads,
        "batch_first": lambda layer: layer.self_attn.batch_first,
        "dtype": lambda layer: layer.self_attn.dtype,
        "dim_feedforward": lambda layer: getattr(layer, layer._dense_names[0]).out_channels,
        "dropout_num": lambda layer: layer.self_attn.dropout,
        "layernorm_eps": lambda layer: layer.norm1.epsilon,
    },
    "SoftmaxCrossEntropyWithLogits": _plain(
        """softmax_cross_entropy=SoftmaxCrossEntropyWithLogits one_hot=OneHot
        sparse_softmax_cross_entropy=SparseSoftmaxCrossEntropyWithLogits"""
    )
    | {"on_value": lambda _: Tensor(1.0), "off_value": lambda _: Tensor(0.0)},
    "SmoothL1Loss": {"smooth_l1_loss": lambda layer: ops.SmoothL1Loss(layer.beta, layer.reduction)},
    "MAELoss": _plain("abs=Abs"),
    "DiceLoss": _plain("reshape=Reshape"),
}


def held_by(layer: Any, name: str) -> Any:
    """Return the attribute, or raise KeyError. An operator is kept, so that it can be set up."""
    for kind in type(layer).__mro__:
        makers = _HELD.get(kind.__name__, {})
        if name in makers and kind.__module__.startswith("labkit.layers."):
            found = makers[name](layer)
            if isinstance(found, ops.Primitive):
                vars(layer)[name] = found
            return found
    raise KeyError(name)
