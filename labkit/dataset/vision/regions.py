"""Taking, filling and framing set parts of an image."""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.arguments import as_flag, insist_on, is_left_out
from labkit.dataset.transform import Columns, Operator, gathered_columns, is_pillow
from labkit.dataset.vision import arguments
from labkit.dataset.vision.arguments import Fill, Size
from labkit.dataset.vision.base import ArraysOnly
from labkit.dataset.vision.crops import Border, CenterCrop, Crop, Pad
from labkit.dataset.vision.flips import HorizontalFlip, VerticalFlip
from labkit.dataset.vision.resize import Inter, Resize
from labkit.runtime import checks
from labkit.runtime.dtypes import Array


class FiveCrop(Operator):
    """Give five images: top left, top right, bottom left, bottom right and centre."""

    _needs_channels_last = True

    def __init__(self, size: Size) -> None:
        self.size = arguments.size_pair(type(self).__name__, size)

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        self._expect_columns(1, columns)
        rows = [self._crops(image) for image in blocks.rows_of(columns[0])]
        return gathered_columns(rows)

    def _crops(self, image: Any) -> list[Any]:
        height, width = self.size
        pixels = np.asarray(image)
        self._expect_channels_last(pixels.shape)
        if pixels.ndim not in (2, 3) or len(pixels) < height or pixels.shape[1] < width:
            raise self._wrong_shape(f"an image of at least {height} × {width}", pixels[None])
        corners = [
            image.crop((left, top, left + width, top + height))
            if is_pillow(image)
            else pixels[top : top + height, left : left + width].copy()
            for top in (0, len(pixels) - height)
            for left in (0, pixels.shape[1] - width)
        ]
        return [*corners, CenterCrop(self.size)(image)]


class TenCrop(FiveCrop):
    """Give the `FiveCrop` of an image, and that of its mirror image."""

    def __init__(self, size: Size, use_vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.use_vertical_flip = as_flag("TenCrop", "use_vertical_flip", use_vertical_flip)

    def _crops(self, image: Any) -> list[Any]:
        flip = VerticalFlip() if self.use_vertical_flip else HorizontalFlip()
        return super()._crops(image) + super()._crops(flip(image))


class ResizedCrop(ArraysOnly):
    """`Crop`, then `Resize` to (height, width) or a square."""

    def __init__(
        self,
        top: int,
        left: int,
        height: int,
        width: int,
        size: Size,
        interpolation: Inter = Inter.BILINEAR,
    ) -> None:
        self.crop, self.resize = (
            Crop((top, left), (height, width)),
            Resize(arguments.size_pair("ResizedCrop", size), interpolation),
        )

    def _on_array(self, image: Array, random: Random) -> Array:
        return self.resize(self.crop(image))


class PadToSize(ArraysOnly):
    """Pad to (height, width), with the image at `offset`, which is (top, left), or centred."""

    def __init__(
        self,
        size: Size,
        offset: Size | None = None,
        fill_value: Fill = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        arguments.check_length("PadToSize", "size", size, 2)
        self.size = arguments.size_pair("PadToSize", size)
        self.offset = (
            None if is_left_out(offset) else checks.int_tuple("PadToSize", "offset", offset, 2, 0)
        )
        self.fill_value = arguments.fill_colour("PadToSize", fill_value)
        self.padding_mode = checks.instance("PadToSize", "padding_mode", padding_mode, Border)

    def _on_array(self, image: Array, random: Random) -> Array:
        down, across = np.subtract(self.size, image.shape[:2]).tolist()
        top, left = self.offset or (down // 2, across // 2)
        if min(margins := (left, top, across - left, down - top)) < 0:
            raise self._wrong_shape(f"an image that fits {self.size} at its offset", image[None])
        return Pad(margins, self.fill_value, self.padding_mode)(image)


class Erase(ArraysOnly):
    """Fill a rectangle of an (H, W, 3) image with a level or a colour."""

    _channels = (3,)

    def __init__(
        self,
        top: int,
        left: int,
        height: int,
        width: int,
        value: float | Sequence[float] = 0,
        inplace: bool = False,
    ) -> None:
        self.top = checks.integer("Erase", "top", top, 0)
        self.left = checks.integer("Erase", "left", left, 0)
        self.height = checks.integer("Erase", "height", height, 1)
        self.width = checks.integer("Erase", "width", width, 1)
        insist_on(tuple, "Erase", value=value)
        colour = value if isinstance(value, tuple | list) else [value] * 3
        self.value = tuple(
            checks.number("Erase", "value", level, minimum=0, maximum=255)
            for level in arguments.sequence("Erase", "value", colour, [3], "one or three levels")
        )
        self.inplace = self._overwrites_argument = checks.boolean("Erase", "inplace", inplace)

    def _on_array(self, image: Array, random: Random) -> Array:
        erased = image.copy()
        erased[self.top : self.top + self.height, self.left : self.left + self.width] = self.value
        return erased
