"""Operators that networks are built from: activations, dropout, resizing and a loss."""

import torch
import torch.nn.functional as F

from labkit.core.tensor import Tensor, wrap
from labkit.kernels import losses, resizing
from labkit.kernels.reductions import Axes, Pair, as_axes
from labkit.ops.base import Operator
from labkit.ops.inputs import Tensors
from labkit.runtime import checks
from labkit.runtime.dtypes import as_dtype


class GeLU(Operator):
    """x·Φ(x) in its tanh approximation. The function `gelu` is exact by default."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return F.gelu(x, approximate="tanh")


class FastGeLU(Operator):
    """x·sigmoid(1.702x)."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return x * torch.sigmoid(1.702 * x)


class Softplus(Operator):
    """log(1 + eˣ)."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return F.softplus(x)


class AddN(Operator):
    """Add a sequence of tensors of one shape."""

    def compute(self, tensors: Tensors) -> torch.Tensor:
        first, *rest = tensors
        if any(each.shape != first.shape for each in rest):
            shapes = [tuple(each.shape) for each in tensors]
            raise ValueError(f"{self.name}: the tensors must have one shape, but got {shapes}.")
        return sum(rest, first)


class L2Normalize(Operator):
    """x / √max(Σx², epsilon), by default along axis **0**."""

    axis: Axes = 0
    epsilon: float = 1e-4

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        if not x.is_floating_point():
            raise TypeError(f"{self.name}: 'x' must be floating-point, but is {as_dtype(x.dtype)}.")
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        squares = wide.square().sum(as_axes(self.axis), keepdim=True)
        return (wide * squares.clamp_min(self.epsilon).rsqrt()).to(x.dtype)


class Dropout(Operator):
    """Return (output, mask), **keeping** each element with `keep_prob`, whether training or not."""

    keep_prob: float = 0.5
    Seed0: int = 0
    Seed1: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number(self.name, "keep_prob", self.keep_prob, above=0, maximum=1)
        checks.unsupported(self.name, Seed0=self.Seed0 or None, Seed1=self.Seed1 or None)

    def compute(self, x: torch.Tensor) -> Pair:
        output, mask = torch.native_dropout(x, 1 - self.keep_prob, True)
        return output, mask.to(x.dtype)


class _Resize(Operator):
    size: tuple[int, int]
    align_corners: bool = False
    half_pixel_centers: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.size, tuple | list):
            raise TypeError(checks.complaint(self.name, "size", "(height, width)", self.size))
        checks.int_tuple(self.name, "size", self.size, 2, 1)
        if self.align_corners and self.half_pixel_centers:
            raise ValueError(
                f"{self.name}: give 'align_corners' or 'half_pixel_centers', not both."
            )

    def _arguments(self, x: torch.Tensor) -> tuple[torch.Tensor, tuple[int, ...], bool, bool]:
        if x.dim() != 4:
            raise ValueError(checks.complaint(self.name, "x", "of shape (N, C, H, W)", x))
        return x, self.size, self.align_corners, self.half_pixel_centers


class ResizeBilinear(_Resize):
    """Resize a batch of images. Output pixel i is read at `i·in/out`, with no half-pixel shift.

    >>> print(ResizeBilinear((1, 4))(Tensor([[[[0.0, 1.0]]]])))
    [[[[0.  0.5 1.  1. ]]]]
    """

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return resizing.bilinear(*self._arguments(x))


class ResizeNearestNeighbor(_Resize):
    """Resize a batch of images by repeating and dropping pixels."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return resizing.nearest(*self._arguments(x))


class SoftmaxCrossEntropyWithLogits(Operator):
    """Return (a loss for each row, its gradient `softmax − labels`) of (logits, dense labels)."""

    def compute(self, logits: torch.Tensor, labels: torch.Tensor) -> Pair:
        if logits.dim() != 2 or logits.shape != labels.shape:
            raise ValueError(
                f"{self.name}: logits and labels must have one shape (N, C), but got "
                f"{tuple(logits.shape)} and {tuple(labels.shape)}."
            )
        labels = labels.to(logits.dtype)
        gradient = (logits.softmax(1) - labels).detach()
        return losses.dense_softmax_cross_entropy(logits, labels), gradient


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x·Φ(x); with `approximate="tanh"`, as `GeLU`."""
    form = checks.one_of("gelu", "approximate", approximate, ("none", "tanh"))
    return wrap(F.gelu(checks.instance("gelu", "input", input, Tensor)._data, approximate=form))


def dropout(input: Tensor, p: float = 0.5, training: bool = True, seed: None = None) -> Tensor:
    """**Drop** each element with probability `p`, and scale the others up to keep the mean."""
    checks.unsupported("dropout", seed=seed)
    checks.number("dropout", "p", p, minimum=0, maximum=1)
    data = checks.instance("dropout", "input", input, Tensor)._data
    return wrap(torch.dropout(data, p, checks.boolean("dropout", "training", training)))
