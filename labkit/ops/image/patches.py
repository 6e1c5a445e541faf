"""Taking windows out of images and volumes, and putting them back."""

from typing import Any

import torch
import torch.nn.functional as F

from labkit.kernels.windows import Window, contents, patches
from labkit.ops.base import Operator, function
from labkit.ops.forms import calls
from labkit.ops.inputs import Floats, Inexact, IntOrInts, Ints, Numbers
from labkit.ops.nn import geometry
from labkit.ops.requirements import choice, require_one_type, require_rank, require_shape
from labkit.runtime import checks


class ExtractImagePatches(Operator):
    """Turn (N, C, H, W) into (N, rows·columns·C, H_out, W_out).

    `ksizes`, `strides` and `rates` (the dilation) are each (1, 1, rows, columns).
    """

    ksizes: Ints
    strides: Ints
    rates: Ints
    padding: str = "valid"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("ksizes", "strides", "rates"):
            if len(value := getattr(self, name)) != 4:
                raise ValueError(checks.complaint(self.name, name, "(1, 1, rows, columns)", value))
        mode = choice(self.name, "padding", self.padding, ("valid", "same"))
        self._window = geometry.window(self.name, 2, self.ksizes, self.strides, mode, 0, self.rates)

    def compute(self, input_x: Numbers) -> torch.Tensor:
        return patches(_fitting(self.name, input_x, self._window), self._window)


class ExtractVolumePatches(Operator):
    """Turn (N, C, D, H, W) into (N, kD·kH·kW·C, D_out, H_out, W_out)."""

    kernel_size: IntOrInts
    strides: IntOrInts
    padding: str

    def __post_init__(self) -> None:
        super().__post_init__()
        mode = choice(self.name, "padding", self.padding, ("valid", "same"))
        self._window = geometry.window(self.name, 3, self.kernel_size, self.strides, mode)
        self.kernel_size, self.strides = geometry.in_full(self._window.size, self._window.stride)

    def compute(self, input_x: Numbers) -> torch.Tensor:
        return patches(_fitting(self.name, input_x, self._window), self._window)


class Im2Col(Operator):
    """Return the windows of (N, C, H, W) images as (N, C, kH·kW, windows)."""

    ksizes: IntOrInts
    strides: IntOrInts = 1
    dilations: IntOrInts = 1
    pads: IntOrInts = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        settings = self.ksizes, self.strides, "pad", self.pads, self.dilations
        self._window = geometry.window(self.name, 2, *settings)
        self.ksizes, self.strides = self._window.size, self._window.stride
        self.dilations = self._window.dilation
        self.pads = (self.pads,) * 2 if isinstance(self.pads, int) else tuple(self.pads)

    def compute(self, x: Numbers) -> torch.Tensor:
        return contents(_fitting(self.name, x, self._window), self._window).flatten(3)


@function
def col2im(
    input_x: Inexact,
    output_size: Ints,
    kernel_size: IntOrInts,
    dilation: IntOrInts,
    padding_value: IntOrInts,
    stride: IntOrInts,
) -> torch.Tensor:
    """Add the windows that `Im2Col` gives back into images of `output_size`."""
    require_rank("col2im", "input_x", input_x, 4)
    size, *rest = _geometry("col2im", kernel_size, dilation, padding_value, stride)
    require_shape("col2im", "input_x", input_x, "N", "C", size[0] * size[1], "L")
    return F.fold(input_x.flatten(1, 2), output_size, size, *rest)


class Col2Im(Operator):
    """Add the windows that `Im2Col` gives back into images, by (x, output size)."""

    kernel_size: IntOrInts
    dilation: IntOrInts = 1
    padding: IntOrInts = 0
    stride: IntOrInts = 1
    compute = calls(col2im, "kernel_size", "dilation", "stride", padding_value="padding")

    def __post_init__(self) -> None:
        super().__post_init__()
        _geometry(self.name, self.kernel_size, self.dilation, self.padding, self.stride)


@function
def unfold(
    input: Inexact,
    kernel_size: IntOrInts,
    dilation: IntOrInts = 1,
    padding: IntOrInts = 0,
    stride: IntOrInts = 1,
) -> torch.Tensor:
    """Return the windows of (N, C, H, W) images as columns: (N, C·kH·kW, windows)."""
    require_rank("unfold", "input", input, 4)
    return F.unfold(input, *_geometry("unfold", kernel_size, dilation, padding, stride))


@function
def fold(
    input: Inexact,
    output_size: IntOrInts,
    kernel_size: IntOrInts,
    dilation: IntOrInts = 1,
    padding: IntOrInts = 0,
    stride: IntOrInts = 1,
) -> torch.Tensor:
    """Add the columns that `unfold` gives back into images."""
    require_rank("fold", "input", input, 3)
    size: Any = geometry.sizes("fold", "output_size", output_size, 2)
    return F.fold(input, size, *_geometry("fold", kernel_size, dilation, padding, stride))


@function
def deformable_conv2d(
    x: Floats,
    weight: Floats,
    offsets: Floats,
    kernel_size: Ints,
    strides: Ints,
    padding: Ints,
    bias: Floats | None = None,
    dilations: Ints = (1, 1, 1, 1),
    groups: int = 1,
    deformable_groups: int = 1,
    modulated: bool = True,
) -> torch.Tensor:
    """Convolve with taps that are moved and weighted anew at each place.

    The channels of `offsets` are (x, y or weight; deformable group; kernel row; kernel column).
    """
    owner = "deformable_conv2d"
    checks.one_of(owner, "modulated", modulated, (True,))
    require_rank(owner, "x", x, 4)
    require_one_type(owner, x=x, weight=weight, offsets=offsets)
    window = geometry.window(owner, 2, kernel_size, strides, "pad", padding, dilations)
    batch, channels, height, width = x.shape
    for name, count in {"groups": groups, "deformable_groups": deformable_groups}.items():
        if channels % checks.integer(owner, name, count, 1):
            raise ValueError(checks.complaint(owner, name, f"a divisor of {channels}", count))
    require_shape(owner, "weight", weight, "C_out", channels // groups, *window.size)
    extent, taps = window.output_extent((height, width)), window.size[0] * window.size[1]
    require_shape(owner, "offsets", offsets, batch, 3 * deformable_groups * taps, *extent)

    wide = torch.promote_types(x.dtype, torch.float32)
    (top, bottom), (left, right) = window.margins((height, width))
    rows = torch.arange(-top, height + bottom, device=x.device)
    columns = torch.arange(-left, width + right, device=x.device)
    places = torch.stack(torch.meshgrid(rows, columns, indexing="ij"))[None]
    unpadded = Window(window.size, window.stride, window.dilation, ((0, 0), (0, 0)))
    rows, columns = contents(_fitting(owner, places, unpadded), unpadded)[0].flatten(2)
    across, down, mask = offsets.to(wide).reshape(batch, 3, deformable_groups, taps, -1).unbind(1)
    grid = torch.stack([(columns + across + 0.5) / width, (rows + down + 0.5) / height], -1)
    planes = x.to(wide).reshape(batch * deformable_groups, -1, height, width)
    sampled = F.grid_sample(planes, grid.flatten(0, 1) * 2 - 1, align_corners=False)
    weighted = (sampled * mask.flatten(0, 1)[:, None]).to(x.dtype).reshape(batch, -1, *extent)
    return torch.conv2d(weighted, weight.flatten(1)[..., None, None], bias, groups=groups)


def _geometry(owner: str, size: Any, dilation: Any, padding: Any, stride: Any) -> tuple[Any, ...]:
    window = geometry.window(owner, 2, size, stride, dilation=dilation)
    sides = geometry.sizes(owner, "padding", padding, 2, 0)
    return window.size, window.dilation, sides, window.stride


def _fitting(owner: str, x: torch.Tensor, window: Window) -> torch.Tensor:
    require_rank(owner, "x", x, len(window.size) + 2)
    if not window.fits(x.shape[2:]):
        raise ValueError(checks.complaint(owner, "x", f"large enough for {window.reach}", x))
    return x
