"""Transforms that map each of the 256 levels of a uint8 image to another."""

import warnings
from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.dataset.arguments import insist_on
from labkit.dataset.draws import branch, integers
from labkit.dataset.vision import arguments
from labkit.dataset.vision.base import OneByOne, Stacked
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import is_served

if TYPE_CHECKING:
    from PIL.Image import Image


class AutoContrast(OneByOne):
    """Stretch each channel to the range 0 to 255.

    The darkest and the lightest `cutoff` percent of pixels, and the levels in `ignore`, do not
    count towards its range.
    """

    _dtypes = ("uint8",)

    def __init__(self, cutoff: float = 0.0, ignore: int | Sequence[int] | None = None) -> None:
        self.cutoff = checks.number("AutoContrast", "cutoff", cutoff, minimum=0, below=50)
        levels = ignore if isinstance(ignore, tuple | list) else [] if ignore is None else [ignore]
        self.ignore = [checks.integer("AutoContrast", "ignore", each, 0, 255) for each in levels]

    def _on_array(self, image: Array, random: Random) -> Array:
        import cv2

        if self.cutoff % 1 and is_served():
            warnings.warn(
                f"On arrays, {self} drops the fraction of 'cutoff', as in MindSpore. Give a whole "
                "number, or apply ToPIL first.",
                stacklevel=1,
            )
        tables = [self._table(image[..., channel]) for channel in range(image.shape[2])]
        return cv2.LUT(image, np.dstack(tables))

    def _table(self, plane: Array) -> Array:
        counts = np.bincount(plane.ravel(), minlength=256)
        counts[self.ignore] = 0
        up_to = counts.cumsum()
        cut = int((int(self.cutoff) if is_served() else self.cutoff) / 100 * up_to[-1])
        darkest, lightest = np.searchsorted(up_to, [cut + 1, up_to[-1] - cut]).tolist()
        levels = np.arange(256, dtype=np.float32)
        if darkest < lightest:
            scale = np.float32(255 / (lightest - darkest))
            levels = (levels * scale - np.float32(darkest) * scale).clip(0, 255)
        return levels.astype(np.uint8)

    def _on_pillow(self, image: "Image", random: Random) -> "Image":
        from PIL import ImageOps

        return ImageOps.autocontrast(image, self.cutoff, self.ignore)


class Equalize(OneByOne):
    """Flatten the histogram of each channel."""

    _dtypes = ("uint8",)

    def _on_array(self, image: Array, random: Random) -> Array:
        import cv2

        return cv2.merge([cv2.equalizeHist(plane) for plane in cv2.split(image)])

    def _on_pillow(self, image: "Image", random: Random) -> "Image":
        from PIL import ImageOps

        return ImageOps.equalize(image)


class _Levels(Stacked):
    _dtypes = ("uint8",)
    _needs_channels_last = False

    def _apply_to_pillow(self, image: "Image", chance: Array) -> Any:
        return self._apply_to_row(np.asarray(image), chance)


class Invert(_Levels):
    """255 − x."""

    def _on_images(self, images: Array, chance: Array) -> Array:
        return ~images

    def _apply_to_pillow(self, image: "Image", chance: Array) -> "Image":
        from PIL import ImageOps

        return ImageOps.invert(image)


class Posterize(_Levels):
    """Keep the highest `bits` of each value, from 0 to 8."""

    def __init__(self, bits: int) -> None:
        self.bits = checks.integer("Posterize", "bits", bits, 0, 8)

    def _on_images(self, images: Array, chance: Array) -> Array:
        return images & np.uint8(256 - (256 >> self.bits))


class Solarize(_Levels):
    """Invert the values from `threshold` up, or within a pair (least, most)."""

    def __init__(self, threshold: float | Sequence[float]) -> None:
        pair = threshold if isinstance(threshold, tuple | list) else (threshold, threshold)
        self.threshold = arguments.span("Solarize", "threshold", pair, minimum=0, maximum=255)

    def _on_images(self, images: Array, chance: Array) -> Array:
        least, most = self.threshold
        is_inside = (images >= least) & (images <= (255 if least == most else most))
        return np.where(is_inside, ~images, images)


class RandomPosterize(_Levels):
    """Keep the highest `bits` of each value: a number from 1 to 8, or a range to draw it from.

    >>> RandomPosterize(2)(np.array([[63, 64, 255]], np.uint8))
    array([[  0,  64, 192]], dtype=uint8)
    """

    _is_random = True

    def __init__(self, bits: int | Sequence[int] = (8, 8)) -> None:
        pair = bits if isinstance(bits, tuple | list) else (bits, bits)
        self.bits = arguments.int_span("RandomPosterize", "bits", pair, 1, 8)

    def _on_images(self, images: Array, chance: Array) -> Array:
        return images & _for_each_image(256 - (256 >> integers(chance, *self.bits)))


class RandomSolarize(_Levels):
    """Invert the values between two levels, each drawn uniformly from `threshold`.

    If the two are the same, all values from that level up are inverted.
    """

    _is_random = True

    def __init__(self, threshold: Sequence[int] = (0, 255)) -> None:
        insist_on(tuple, "RandomSolarize", threshold=threshold)
        arguments.check_length("RandomSolarize", "threshold", threshold, 2)
        self.threshold = arguments.int_span("RandomSolarize", "threshold", threshold, 0, 255)

    def _on_images(self, images: Array, chance: Array) -> Array:
        ends = [integers(branch(chance, end), *self.threshold) for end in range(2)]
        least, most = np.sort(ends, axis=0)
        most[least == most] = 255
        is_inside = (images >= _for_each_image(least)) & (images <= _for_each_image(most))
        return images ^ (is_inside * np.uint8(255))


def _for_each_image(levels: Array) -> Array:
    return levels.astype(np.uint8).reshape(-1, 1, 1, 1)
