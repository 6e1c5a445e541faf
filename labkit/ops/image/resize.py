"""Resizing batches of images and volumes."""

import math
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F

from labkit.core.signatures import show_for_users
from labkit.core.tensor import Tensor
from labkit.kernels import interpolation
from labkit.kernels.precision import in_float32
from labkit.ops.base import Binding, Operator
from labkit.ops.forms import inputs_also_spelled
from labkit.ops.inputs import Floats, IntOrInts, Ints, Reals
from labkit.ops.nn.geometry import is_channels_last
from labkit.ops.requirements import require_rank, require_shape
from labkit.runtime import checks
from labkit.runtime.settings import is_classic

_Mode = Literal["nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area"]
_Grid = Literal["align_corners", "half_pixel", "asymmetric"]


def _check_grid(resize: Any) -> None:
    if resize.align_corners and resize.half_pixel_centers:
        raise ValueError(f"{resize.name}: give 'align_corners' or 'half_pixel_centers', not both.")


def _arguments(resize: Any, x: torch.Tensor, size: Any) -> tuple[Any, ...]:
    require_shape(resize.name, "x", x, "N", "C", "H", "W")
    size = checks.int_tuple(resize.name, "size", size, 2, 1)
    return x, size, resize.align_corners, resize.half_pixel_centers


class _ToFixedSize(Operator):
    size: Ints
    align_corners: bool = False
    half_pixel_centers: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._size = checks.int_tuple(self.name, "size", tuple(map(int, self.size)), 2, 1)
        _check_grid(self)


class ResizeBilinear(_ToFixedSize):
    """Resize a batch of images. Output pixel i is read at `i·in/out`, with no half-pixel shift.

    >>> print(ResizeBilinear((1, 4))(Tensor([[[[0.0, 1.0]]]])))
    [[[[0.  0.5 1.  1. ]]]]
    """

    def compute(self, x: Floats) -> torch.Tensor:
        return interpolation.bilinear(*_arguments(self, x, self._size))


class ResizeNearestNeighbor(_ToFixedSize):
    """Resize a batch of images by repeating and dropping pixels."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return interpolation.nearest(*_arguments(self, x, self._size))


class _ToGivenSize(Operator):
    align_corners: bool = False
    half_pixel_centers: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_grid(self)


class ResizeBilinearV2(_ToGivenSize):
    """`ResizeBilinear`, with the size as an input."""

    @inputs_also_spelled(image="x")
    def compute(self, x: Floats, size: Ints) -> torch.Tensor:
        return interpolation.bilinear(*_arguments(self, x, size))


class ResizeNearestNeighborV2(_ToGivenSize):
    """`ResizeNearestNeighbor`, with the size as an input.

    `data_format` defaults to "NHWC" in the classic profile, and to "NCHW" in the current one.
    """

    data_format: str | None = None

    @inputs_also_spelled(image="x")
    def compute(self, x: torch.Tensor, size: Ints) -> torch.Tensor:
        layout = self.data_format or ("NHWC" if is_classic() else "NCHW")
        channels = -1 if is_channels_last(self.name, layout) else 1
        images = x.movedim(channels, 1)
        return interpolation.nearest(*_arguments(self, images, size)).movedim(1, channels)


class ResizeBicubic(_ToGivenSize):
    """`ResizeBilinearV2` with a cubic kernel: a = −0.75, or −0.5 with `half_pixel_centers`."""

    @inputs_also_spelled(image="images")
    def compute(self, images: Floats, size: Ints) -> torch.Tensor:
        return in_float32(interpolation.bicubic, *_arguments(self, images, size))


class ResizeLinear1D(Operator):
    """Resize (N, C, L) sequences linearly, to a size of one item."""

    coordinate_transformation_mode: Literal["align_corners", "half_pixel"] = "align_corners"

    def compute(self, x: Floats, size: Ints) -> torch.Tensor:
        extent = checks.int_tuple(self.name, "size", size, 1, 1)
        return _resized(x, extent, "linear", self.coordinate_transformation_mode)


def interpolate(input: Tensor, *arguments: Any, **named: Any) -> Tensor:
    """Resize the axes after (N, C) to a size or by a factor.

    It takes `size, scale_factor, mode="nearest", align_corners, recompute_scale_factor`; or, as in
    MindSpore 1.x, `roi, scales, sizes, coordinate_transformation_mode="align_corners",
    mode="linear"`, where `scales` has a factor for N and C too.
    """
    is_old = not _OLD_KEYWORDS.isdisjoint(named) or (
        len(arguments) > 2 and not isinstance(arguments[2], str)
    )
    return (_OLD if is_old else _NEW).call("interpolate", (), (input, *arguments), named)


def _interpolate_1x(
    input: Reals,
    roi: Any = None,
    scales: Any = None,
    sizes: Ints | None = None,
    coordinate_transformation_mode: _Grid = "align_corners",
    mode: _Mode = "linear",
) -> torch.Tensor:
    checks.unsupported("interpolate", roi=roi)
    if scales is not None and tuple(scales[:2]) != (1, 1):
        raise ValueError(checks.complaint("interpolate", "scales", "1 for N and C", scales))
    extent = _new_extent(input, sizes, None if scales is None else scales[2:])
    return _resized(input, extent, mode, coordinate_transformation_mode)


def _interpolate(
    input: Reals,
    size: IntOrInts | None = None,
    scale_factor: Any = None,
    mode: _Mode = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> torch.Tensor:
    extent = _new_extent(input, size, scale_factor)
    if size is not None and recompute_scale_factor:
        raise ValueError("interpolate: 'recompute_scale_factor' needs 'scale_factor', not 'size'.")
    if mode in ("nearest", "nearest-exact", "area"):
        if align_corners is not None:
            raise ValueError(f"interpolate: 'align_corners' has no meaning for the mode {mode!r}.")
        grid = "half_pixel" if mode == "nearest-exact" else "asymmetric"
    else:
        grid = "align_corners" if align_corners else "half_pixel"
    if size is None and not recompute_scale_factor and mode != "bicubic":
        # The factor itself places the samples, not the ratio of the rounded sizes.
        return F.interpolate(input, None, scale_factor, mode, align_corners)
    return _resized(input, extent, mode, grid)


_OLD, _NEW = Binding(_interpolate_1x), Binding(_interpolate)
_OLD_KEYWORDS = frozenset({"roi", "scales", "sizes", "coordinate_transformation_mode"})
show_for_users(interpolate, _interpolate)  # Programs look for "size" there, to tell the release.
upsample = interpolate


def _new_extent(x: torch.Tensor, size: Any, factor: Any) -> tuple[int, ...]:
    owner, extent = "interpolate", x.shape[2:]
    require_rank(owner, "input", x, 3, 4, 5)
    if (size is None) == (factor is None):
        raise ValueError(f"{owner}: give either a size or a scale factor.")
    if size is None:
        factors = factor if isinstance(factor, tuple | list) else (factor,) * len(extent)
        if len(factors) != len(extent):
            expected = f"one number, or {len(extent)} of them"
            raise ValueError(checks.complaint(owner, "scale_factor", expected, factor))
        factors = [checks.number(owner, "scale_factor", each, above=0) for each in factors]
        size = [math.floor(old * each) for old, each in zip(extent, factors, strict=True)]
    return checks.int_tuple(owner, "size", size, len(extent), 1)


def _resized(x: torch.Tensor, extent: tuple[int, ...], mode: str, grid: str) -> torch.Tensor:
    arguments = x, extent, grid == "align_corners", grid == "half_pixel"
    if mode.startswith("nearest"):
        return interpolation.nearest(*arguments)
    if mode == "area":
        return F.interpolate(x, extent, mode="area")
    require_rank("interpolate", "input", x, {"linear": 3, "trilinear": 5}.get(mode, 4))
    return in_float32(
        interpolation.bicubic if mode == "bicubic" else interpolation.bilinear, *arguments
    )


def _three_factors(owner: str, name: str, value: Any) -> tuple[float, ...]:
    if not isinstance(value, tuple | list):
        raise TypeError(checks.complaint(owner, name, "a tuple of floats", value))
    return tuple(checks.number(owner, name, each, above=0) for each in value)


_Factors = Annotated[tuple[float, ...], _three_factors]


class _Upsampling(Operator):
    output_size: Ints | None = None
    scales: _Factors | None = None

    def _resized(self, x: torch.Tensor, size: Any, scales: Any, *options: Any) -> torch.Tensor:
        require_rank(self.name, "x", x, 5)
        given = [each for each in (size, self.output_size, scales, self.scales) if each]
        if len(given) != 1 or len(given[0]) != 3:
            raise ValueError(f"{self.name}: give 'output_size' or 'scales', as three numbers.")
        return F.interpolate(
            x, size or self.output_size or None, scales or self.scales or None, *options
        )


class UpsampleNearest3D(_Upsampling):
    """Resize (N, C, D, H, W) by repeating values. The size or scales can come with the call."""

    def compute(
        self, x: Reals, output_size: Ints | None = None, scales: _Factors | None = None
    ) -> torch.Tensor:
        return self._resized(x, output_size, scales, "nearest")


class UpsampleTrilinear3D(_Upsampling):
    """Resize (N, C, D, H, W) linearly. The size or scales can come with the call."""

    align_corners: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.output_size, bool):  # Since MindSpore 2.1, it is the only setting.
            self.output_size, self.align_corners = None, self.output_size
        super().__post_init__()

    def compute(
        self, x: Floats, output_size: Ints | None = None, scales: _Factors | None = None
    ) -> torch.Tensor:
        return self._resized(x, output_size, scales, "trilinear", self.align_corners)
