"""The cells of `mint.nn` that have no weights. Each keeps its settings, and calls a function."""

import inspect
from collections.abc import Callable
from typing import Any

from labkit.compat.served.mint import binding, functional
from labkit.core.tensor import Tensor
from labkit.kernels.losses import REDUCTIONS
from labkit.layers.base import Layer
from labkit.layers.losses import LossBase
from labkit.runtime import checks, strictness

F: Any = functional

# A cell's settings are its function's parameters, from the first one that is no input.
_FUNCTIONS = """
    AdaptiveAvgPool1d=adaptive_avg_pool1d AdaptiveAvgPool2d=adaptive_avg_pool2d
    AdaptiveAvgPool3d=adaptive_avg_pool3d AdaptiveMaxPool1d=adaptive_max_pool1d
    AdaptiveMaxPool2d=adaptive_max_pool2d AvgPool1d=avg_pool1d AvgPool2d=avg_pool2d
    AvgPool3d=avg_pool3d ELU=elu Fold=fold GLU=glu Hardshrink=hardshrink Hardsigmoid=hardsigmoid
    Hardswish=hardswish Hardtanh=hardtanh LogSigmoid=logsigmoid Mish=mish
    PixelShuffle=pixel_shuffle ReLU=relu ReLU6=relu6 SELU=selu SiLU=silu Sigmoid=sigmoid
    Softshrink=softshrink Tanh=tanh Threshold=threshold Unfold=unfold
    Upsample=interpolate"""
_LOSSES = """
    BCELoss=binary_cross_entropy BCEWithLogitsLoss=binary_cross_entropy_with_logits
    CosineEmbeddingLoss=cosine_embedding_loss CrossEntropyLoss=cross_entropy KLDivLoss=kl_div
    L1Loss=l1_loss MSELoss=mse_loss NLLLoss=nll_loss SmoothL1Loss=smooth_l1_loss
    SoftMarginLoss=soft_margin_loss"""
_INPUTS = {"input", "input1", "input2", "target"}
_PADS = {"Reflection": "reflect", "Replication": "replicate", "Zero": "constant"}


def _flatten(input: Tensor, start_dim: int = 1, end_dim: int = -1) -> Tensor:
    return F.flatten(input, start_dim, end_dim)


def _gelu(input: Tensor, approximate: str = "none") -> Tensor:
    return F.gelu(input, approximate=approximate)


def _softmax(input: Tensor, dim: int | None = None) -> Tensor:
    return F.softmax(input, dim)


def _log_softmax(input: Tensor, dim: int | None = None) -> Tensor:
    return F.log_softmax(input, dim)


def _max_pool(
    input: Tensor,
    kernel_size: Any = 1,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Any:
    return F.max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def _bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    return F.interpolate(input, size, scale_factor, "bilinear", True)


def _nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    return F.interpolate(input, size, scale_factor, "nearest")


def _checked(owner: str, name: str, value: Any) -> Any:
    """The other settings are checked by the function, as in MindSpore."""
    if name == "reduction":
        extra = ("batchmean",) if owner == "KLDivLoss" else ()
        checks.one_of(owner, name, value, (*REDUCTIONS, *extra))
    elif name == "lambd":
        checks.number(owner, name, value)
    return value


def _cell(name: str, function: Callable[..., Any], base: type[Any] = Layer) -> type:
    parameters = inspect.signature(function).parameters.values()
    inputs = [each for each in parameters if each.name in _INPUTS]
    settings = inspect.Signature([each for each in parameters if each not in inputs])
    names = tuple(settings.parameters)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        base.__init__(self)
        try:
            bound = settings.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{name}: {error}.") from None
        bound.apply_defaults()
        for key, value in bound.arguments.items():
            setattr(self, key, _checked(name, key, value))
        if name == "MaxPool2d" and self.stride is None:
            self.stride = self.kernel_size

    def construct(self: Any, *tensors: Any, **named: Any) -> Any:
        if named or len(tensors) != len(inputs):
            tensors = inspect.Signature(inputs).bind(*tensors, **named).args
        return function(*tensors, *(getattr(self, key) for key in names))

    owner = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    vars(__init__)["__signature__"] = inspect.Signature([owner, *settings.parameters.values()])
    vars(construct)["__signature__"] = inspect.Signature([owner, *inputs])
    doc = f"`{name}`, with the meaning that it has in torch."
    return type(name, (base,), {"__init__": __init__, "construct": construct, "__doc__": doc})


def _cells(pairs: str, base: type[Any]) -> dict[str, type]:
    split = (pair.split("=") for pair in pairs.split())
    return {name: _cell(name, getattr(F, function), base) for name, function in split}


class _Pad(Layer):
    """Pads the last axes. `padding` is an int, or a pair for each axis from the last one on."""

    _axes: int
    _mode = "constant"
    value: float | None = None

    def __init__(self, padding: Any) -> None:
        super().__init__()
        count = 2 * self._axes
        sizes = tuple(padding) if isinstance(padding, tuple | list) else (padding,) * count
        if len(sizes) != count or not all(map(checks.is_int, sizes)):
            expected = f"an int or a tuple of {count} ints"
            raise ValueError(checks.complaint(self._kind, "padding", expected, padding))
        is_fit = self._mode == "constant" or not checks.is_int(padding) or padding > 0
        strictness.insist(is_fit, self._kind, "padding", "above 0", padding, ValueError)
        self.padding = sizes

    def construct(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode, self.value)


class _ConstantPad(_Pad):
    def __init__(self, padding: Any, value: float) -> None:
        super().__init__(padding)
        self.value = value


def _pads(family: str, base: type, mode: str) -> dict[str, type]:
    names = {f"{family}Pad{axes}d": axes for axes in (1, 2, 3)}
    return {
        name: type(name, (base,), {"_axes": axes, "_mode": mode, "__doc__": _Pad.__doc__})
        for name, axes in names.items()
    }


class Identity(Layer):
    """Returns its input. It stands in for any other cell, so it takes any arguments."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def construct(self, input: Any) -> Any:
        return input


class _Dropout(Layer):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.p = checks.number(self._kind, "p", p, minimum=0, maximum=1)
        self.inplace = inplace


class Dropout(_Dropout):
    """While training, zeroes each element with the probability `p`, and scales up the others."""

    def construct(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """`Dropout` of whole channels."""

    def construct(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.inplace)


class MaxUnpool2d(Layer):
    """Puts the maxima of a pooling back in their places, among zeros."""

    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding

    def construct(self, input: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return F.max_unpool2d(input, indices, *window, output_size)


_OTHERS: dict[str, Callable[..., Any]] = {
    "Flatten": _flatten,
    "GELU": _gelu,
    "LogSoftmax": _log_softmax,
    "MaxPool2d": _max_pool,
    "Softmax": _softmax,
    "UpsamplingBilinear2d": _bilinear,
    "UpsamplingNearest2d": _nearest,
}

__all__ = binding.publish(
    globals(),
    _cells(_FUNCTIONS, Layer),
    _cells(_LOSSES, LossBase),
    {name: _cell(name, function) for name, function in _OTHERS.items()},
    *(_pads(family, _Pad, mode) for family, mode in _PADS.items()),
    _pads("Constant", _ConstantPad, "constant"),
    {each.__name__: each for each in (Identity, Dropout, Dropout2d, MaxUnpool2d)},
)
