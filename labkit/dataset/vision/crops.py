"""Cropping and padding."""

import enum
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.dataset.draws import branch, integers
from labkit.dataset.vision import arguments
from labkit.dataset.vision.arguments import Fill, Size
from labkit.dataset.vision.base import Stacked
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from PIL.Image import Image


class Border(enum.StrEnum):
    """What padding holds. For a row `abc`, the left side is shown."""

    CONSTANT = "constant"
    EDGE = "edge"  # aa|abc
    REFLECT = "reflect"  # cb|abc
    SYMMETRIC = "symmetric"  # ba|abc

    def __str__(self) -> str:
        return f"Border.{self.name}"


class Pad(Stacked):
    """Add a margin: one size, (left and right, top and bottom), or (left, top, right, bottom).

    >>> Pad((1, 0), fill_value=9)(np.array([[1, 2]], np.uint8))
    array([[9, 1, 2, 9]], dtype=uint8)
    """

    def __init__(
        self, padding: Size, fill_value: Fill = 0, padding_mode: Border = Border.CONSTANT
    ) -> None:
        self.padding = _margins("Pad", padding)
        self.fill_value = arguments.fill_colour("Pad", fill_value)
        self.padding_mode = _border("Pad", padding_mode)

    def _on_images(self, images: Array, chance: Array) -> Array:
        return _padded(images, self.padding, self.fill_value, self.padding_mode)


class Crop(Stacked):
    """Keep `size`, which is (height, width) or one side of a square, from (top, left)."""

    def __init__(self, coordinates: Sequence[int], size: Size) -> None:
        arguments.sequence("Crop", "coordinates", coordinates, [2], "a pair (top, left)")
        self.coordinates = checks.int_tuple("Crop", "coordinates", coordinates, 2, 0)
        self.size = arguments.size_pair("Crop", size)

    def _on_images(self, images: Array, chance: Array) -> Array:
        (top, left), (height, width) = self.coordinates, self.size
        if top + height > images.shape[1] or left + width > images.shape[2]:
            raise self._wrong_shape(f"an image of at least {top + height} × {left + width}", images)
        return images[:, top : top + height, left : left + width].copy()

    def _apply_to_pillow(self, image: "Image", chance: Array) -> Any:
        return self._apply_to_row(np.asarray(image), chance)


class CenterCrop(Stacked):
    """Keep the middle (height, width), or square. A smaller image is padded with zeros.

    >>> CenterCrop((1, 2))(np.arange(12).reshape(3, 4))
    array([[5, 6]])
    """

    def __init__(self, size: Size) -> None:
        self.size = arguments.size_pair("CenterCrop", size)

    def _on_images(self, images: Array, chance: Array) -> Array:
        height, width = self.size
        top, left = (images.shape[1] - height) // 2, (images.shape[2] - width) // 2
        kept = images[:, max(top, 0) : top + height, max(left, 0) : left + width]
        before = max(-left, 0), max(-top, 0)
        after = width - kept.shape[2] - before[0], height - kept.shape[1] - before[1]
        return _padded(kept, (*before, *after), (0, 0, 0), Border.CONSTANT)

    def _apply_to_pillow(self, image: "Image", chance: Array) -> "Image":
        height, width = self.size
        top, left = round((image.height - height) / 2), round((image.width - width) / 2)
        return image.crop((left, top, left + width, top + height))


class RandomCrop(Stacked):
    """Pad as `Pad` does, then keep (height, width), or a square, at a uniformly random place.

    With `pad_if_needed`, a side that is too short gets what it lacks at both ends.
    """

    _is_random = True
    _takes_many_columns = True

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill_value: Fill = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        self.size = arguments.size_pair("RandomCrop", size)
        self.padding = _margins("RandomCrop", 0 if padding is None else padding)
        self.pad_if_needed = checks.boolean("RandomCrop", "pad_if_needed", pad_if_needed)
        self.fill_value = arguments.fill_colour("RandomCrop", fill_value)
        self.padding_mode = _border("RandomCrop", padding_mode)

    def _on_images(self, images: Array, chance: Array) -> Array:
        height, width = self.size
        if any(self.padding):
            images = _padded(images, self.padding, self.fill_value, self.padding_mode)
        lacking = max(width - images.shape[2], 0), max(height - images.shape[1], 0)
        if any(lacking):
            if not self.pad_if_needed:
                advice = " Resize it first, or pass pad_if_needed=True."
                raise self._wrong_shape(f"an image of at least {height} × {width}", images, advice)
            images = _padded(images, lacking * 2, self.fill_value, self.padding_mode)
        tops, lefts = self._corners(images.shape[1], images.shape[2], chance)
        cropped = np.empty((len(images), height, width, images.shape[3]), images.dtype)
        for index, (top, left) in enumerate(zip(tops, lefts, strict=True)):
            cropped[index] = images[index, top : top + height, left : left + width]
        return cropped

    def _corners(self, height: int, width: int, chance: Array) -> tuple[list[int], list[int]]:
        """Return the top and the left of each crop, within padded images of this size."""
        tops = integers(chance, 0, height - self.size[0])
        return tops.tolist(), integers(branch(chance, 0), 0, width - self.size[1]).tolist()


def _padded(images: Array, margins: Sequence[int], colour: tuple[int, ...], mode: Border) -> Array:
    left, top, right, bottom = margins
    if mode is not Border.CONSTANT:
        numpy_mode: Any = mode.value
        return np.pad(images, ((0, 0), (top, bottom), (left, right), (0, 0)), numpy_mode)
    count, height, width, channels = images.shape
    padded = np.empty((count, top + height + bottom, left + width + right, channels), images.dtype)
    if any(margins):
        # A whole line at a time, since NumPy is slow to repeat a single pixel.
        padded[:] = np.tile(arguments.fill_levels(colour, channels), (padded.shape[2], 1))
    padded[:, top : top + height, left : left + width] = images
    return padded


def _margins(owner: str, padding: Size) -> tuple[int, ...]:
    """Return (left, top, right, bottom)."""
    if isinstance(padding, tuple | list):
        if len(padding) not in (2, 4):
            raise ValueError(checks.complaint(owner, "padding", "an int, or 2 or 4 ints", padding))
        padding = list(padding) * (4 // len(padding))
    return checks.int_tuple(owner, "padding", padding, 4, 0)


def _border(owner: str, mode: Border) -> Border:
    return checks.instance(owner, "padding_mode", mode, Border, "a member of vision.Border")
