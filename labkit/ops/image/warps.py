"""Sampling images at the places that a grid or a box gives."""

import torch
import torch.nn.functional as F

from labkit.kernels import regions
from labkit.kernels.precision import in_float32
from labkit.ops.base import Operator, function
from labkit.ops.inputs import Floats, Integers, Ints, Reals
from labkit.ops.requirements import choice, require_rank, require_shape
from labkit.ops.settings import StrictFloat
from labkit.runtime import checks


class GridSampler2D(Operator):
    """Sample (N, C, H, W) images at an (N, rows, columns, 2) grid of (x, y), each from −1 to 1."""

    interpolation_mode: str = "bilinear"
    padding_mode: str = "zeros"
    align_corners: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        modes, paddings = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
        self._options = (
            choice(self.name, "interpolation_mode", self.interpolation_mode, modes),
            choice(self.name, "padding_mode", self.padding_mode, paddings),
            self.align_corners,
        )

    def compute(self, input_x: Floats, grid: Floats) -> torch.Tensor:
        require_rank(self.name, "input_x", input_x, 4)
        return in_float32(F.grid_sample, input_x, grid, *self._options)


class GridSampler3D(GridSampler2D):
    """`GridSampler2D` for (N, C, D, H, W) volumes, at (x, y, z)."""

    def compute(self, input_x: Floats, grid: Floats) -> torch.Tensor:
        require_rank(self.name, "input_x", input_x, 5)
        return in_float32(F.grid_sample, input_x, grid, *self._options)


class AffineGrid(Operator):
    """Return the grid for `GridSampler2D` of (N, 2, 3) matrices, or for 3D of (N, 3, 4) ones."""

    align_corners: bool = False

    def compute(self, theta: Floats, output_size: Ints) -> torch.Tensor:
        return F.affine_grid(theta, list(output_size), self.align_corners)


@function
def grid_sample(
    input: Floats,
    grid: Floats,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = False,
) -> torch.Tensor:
    """`GridSampler2D` or `GridSampler3D`, by the input's rank."""
    kind = GridSampler3D if input.dim() == 5 else GridSampler2D
    return kind(mode, padding_mode, bool(align_corners)).compute(input, grid)


@function
def affine_grid(theta: Floats, size: Ints, align_corners: bool = False) -> torch.Tensor:
    """`AffineGrid` as a function. `size` is (N, C, H, W) or (N, C, D, H, W)."""
    return F.affine_grid(theta, list(size), align_corners)


class CropAndResize(Operator):
    """Resize boxes of (N, H, W, C) images, to float32. A box is (y0, x0, y1, x1), from 0 to 1.

    `"bilinear_v2"` cuts out whole pixels first, and repeats the edge rather than extrapolate.
    """

    method: str = "bilinear"
    extrapolation_value: StrictFloat = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.one_of(self.name, "method", self.method, ("bilinear", "nearest", "bilinear_v2"))

    def compute(
        self, x: Reals, boxes: Floats, box_index: Integers, crop_size: Ints
    ) -> torch.Tensor:
        require_shape(self.name, "x", x, "N", "H", "W", "C")
        require_shape(self.name, "boxes", boxes, "B", 4)
        require_shape(self.name, "box_index", box_index, len(boxes))
        size = checks.int_tuple(self.name, "crop_size", crop_size, 2, 1)
        options = size, self.method, self.extrapolation_value
        return regions.crop_and_resize(x.float(), boxes.float(), box_index, *options)


@function
def crop_and_resize(
    image: Reals,
    boxes: Floats,
    box_indices: Integers,
    crop_size: Ints,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> torch.Tensor:
    """`CropAndResize` as a function."""
    return CropAndResize(method, extrapolation_value).compute(image, boxes, box_indices, crop_size)
