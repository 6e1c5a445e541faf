"""Convolution, BatchNorm, pooling and resizing."""

import math
from typing import Any

import numpy as np
import torch

from labkit.exporting.graph_builder import NCHW, Builder, CannotHold, Ref
from labkit.exporting.recording import Value, aten
from labkit.exporting.translations.shapes import pad
from labkit.exporting.translations.table import translates

_VALID = 2  # As an operator's input.


def _window(
    weight: Value, stride: list[int], padding: list[int], dilation: list[int], groups: int
) -> dict[str, Any]:
    """Return the attributes that a convolution shares with its gradients."""
    if len(weight.shape) != 4:
        raise CannotHold(f"over {len(weight.shape) - 2} axes")
    margins = (padding[0], padding[0], padding[-1], padding[-1])
    return {
        "kernel_size": weight.shape[2:],
        "out_channel": weight.shape[0],
        "mode": 1,
        "pad_mode": "pad",
        "pad": margins,
        "pad_list": margins,
        "stride": (1, 1, stride[0], stride[-1]),
        "dilation": (1, 1, dilation[0], dilation[-1]),
        "group": groups,
        "groups": groups,
        "format": "NCHW",
    }


@translates("convolution")
def _convolution(b: Builder, x: Value, weight: Value, bias: Value | None, *settings: Any) -> Ref:
    stride, padding, dilation, is_transposed, _, groups = settings
    window = _window(weight, stride, padding, dilation, groups)
    if is_transposed:
        shape = b.op("MakeTuple", b.item(b.op("Shape", x), 0), *b.result.shape[1:])
        y = b.op("Conv2DBackpropInput", x, weight, shape, **window)
    else:
        y = b.op("Conv2D", x, weight, **window)
    return y if bias is None else b.op("BiasAdd", y, bias, NCHW)


@translates("convolution_backward")
def _convolution_backward(b: Builder, dy: Value, x: Value, weight: Value, *settings: Any) -> Any:
    _, stride, padding, dilation, is_transposed, extra, groups, _ = settings
    window = _window(weight, stride, padding, dilation, groups)
    if not is_transposed:
        dx, pair = b.op("Conv2DBackpropInput", dy, weight, x.shape, **window), (dy, x)
    elif extra[0] < stride[0] and extra[-1] < stride[-1]:
        dx, pair = b.op("Conv2D", dy, weight, **window), (x, dy)
    else:
        raise CannotHold("with output padding as large as its stride")
    dweight = b.op("Conv2DBackpropFilter", *pair, weight.shape, **window)
    return dx, dweight, b.op("ReduceSum", dy, (0, 2, 3), False, False)


@translates("native_batch_norm")
def _batch_norm(b: Builder, x: Value, *rest: Any) -> Ref:
    """With training off: the other case has been expanded."""
    gamma, beta, mean, variance, _, momentum, eps = rest
    channels = x.shape[1]
    gamma = b.typed(np.ones(channels), mean.dtype) if gamma is None else gamma
    beta = b.typed(np.zeros(channels), mean.dtype) if beta is None else beta
    is_plain = len(x.shape) in (2, 4)
    images = (
        x if is_plain else b.op("Reshape", x, (x.shape[0], channels, 1, math.prod(x.shape[2:])))
    )
    settings = False, float(eps), float(momentum), NCHW
    y = b.item(b.op("BatchNorm", images, gamma, beta, mean, variance, *settings), 0)
    return y if is_plain else b.op("Reshape", y, x.shape)


def _pooling(
    x: Value, y: Value, size: list[int], stride: Any, padding: Any, dilation: Any = (1,)
) -> tuple[list[int], tuple[int, int], tuple[int, int]]:
    """Return padding as `pad` takes it, with what `ceil_mode` adds; the size; and the stride."""
    if len(x.shape) != 4 or set(dilation) != {1}:
        raise CannotHold("with dilation, or on other than a batch of images")
    sizes, strides = (size[0], size[-1]), ((stride or size)[0], (stride or size)[-1])
    margins = []
    for axis in (-1, 0):
        reach = (y.shape[2:][axis] - 1) * strides[axis] + sizes[axis]
        margins += [padding[axis], max(reach - x.shape[2:][axis] - padding[axis], 0)]
    return margins, sizes, strides


def _max_pooled(b: Builder, x: Value, y: Value, *geometry: Any) -> tuple[Any, ...]:
    margins, size, stride = _pooling(x, y, *geometry)
    padded = pad(b, x, margins, -math.inf)
    window = {"kernel_size": (1, 1, *size), "strides": (1, 1, *stride)}
    attributes = {**window, "pad_mode": "VALID", "format": "NCHW"}
    return b.op("MaxPool", padded, **attributes), padded, margins, attributes


@translates("max_pool2d_with_indices")
def _max_pool(
    b: Builder,
    x: Value,
    size: list[int],
    stride: Any = (),
    padding: Any = (0,),
    dilation: Any = (1,),
    ceil_mode: bool = False,
) -> Ref:
    return _max_pooled(b, x, b.result, size, stride, padding, dilation)[0]


@translates("max_pool2d_with_indices_backward")
def _max_pool_backward(b: Builder, dy: Value, x: Value, *settings: Any) -> Ref:
    y, padded, (left, _, top, _), attributes = _max_pooled(b, x, dy, *settings[:4])
    dx = b.op("MaxPoolGrad", padded, y, dy, **attributes)
    return dx if padded is x else b.op("Slice", dx, (0, 0, top, left), x.shape)


@translates("avg_pool2d")
def _average_pool(
    b: Builder,
    x: Value,
    size: list[int],
    stride: Any = (),
    padding: Any = (0,),
    ceil_mode: bool = False,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Ref:
    """Average over zero padding, and then correct each place by what torch divides there."""
    margins, sizes, strides = _pooling(x, b.result, size, stride, padding)
    y = b.op("AvgPool", pad(b, x, margins), sizes, strides, _VALID, NCHW)
    return _corrected(b, y, x, sizes, strides, padding, ceil_mode, count_padding, divisor)


@translates("avg_pool2d_backward")
def _average_pool_backward(b: Builder, dy: Value, x: Value, *settings: Any) -> Ref:
    margins, sizes, strides = _pooling(x, dy, *settings[:3])
    padded, window = pad(b, x, margins), (sizes, strides, _VALID, NCHW)
    shares = _corrected(b, b.ref(dy), x, sizes, strides, *settings[2:])
    dx = b.op("AvgPoolGrad", padded, b.op("AvgPool", padded, *window), shares, *window)
    return dx if padded is x else b.op("Slice", dx, (0, 0, margins[2], margins[0]), x.shape)


def _corrected(b: Builder, y: Ref, x: Value, *settings: Any) -> Ref:
    sizes, strides, padding, ceil_mode, count_padding, divisor = settings
    if not (any(padding) or ceil_mode or divisor):
        return y
    ones, geometry = torch.ones(1, 1, *x.shape[2:]), (sizes, strides, padding, ceil_mode)
    wanted = aten.avg_pool2d(ones, *geometry, count_padding, divisor)
    factors = wanted / aten.avg_pool2d(ones, *geometry, True, math.prod(sizes))
    return b.op("Mul", y, b.typed(factors.numpy()))


@translates("_adaptive_avg_pool2d")
def _adaptive_average_pool(b: Builder, x: Value, extent: list[int]) -> Ref:
    """Each axis is multiplied by the matrix that pools it. BatchMatMul would not broadcast one."""
    (height, width), (rows, columns) = x.shape[-2:], extent
    y = b.ref(x)
    for old, new, other in ((width, columns, height), (height, rows, columns)):
        matrix = b.typed(torch.adaptive_avg_pool1d(torch.eye(old), new).numpy())
        y = b.op("MatMul", b.op("Reshape", y, (-1, old)), matrix, False, False)
        y = b.op("Transpose", b.op("Reshape", y, (-1, other, new)), (0, 2, 1))
    return b.op("Reshape", y, b.result.shape)


@translates("upsample_nearest2d")
def _nearest(b: Builder, x: Value, extent: list[int], *scales: float | None) -> Ref:
    _check_scales(x, extent, scales)
    return b.op("ResizeNearestNeighbor", x, extent, False, False)


@translates("upsample_bilinear2d")
def _bilinear(b: Builder, x: Value, extent: list[int], corners: bool, *scales: Any) -> Ref:
    _check_scales(x, extent, scales)
    return b.op("ResizeBilinearV2", x, extent, corners, not corners)


def _check_scales(x: Value, extent: list[int], scales: tuple[float | None, ...]) -> None:
    for old, new, scale in zip(x.shape[2:], extent, scales, strict=False):
        if scale and old * scale != new:
            raise CannotHold("with a scale that gives no whole size")
