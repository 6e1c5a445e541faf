"""Resizing, of a whole image or of a random part."""

import enum
import math
from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.dataset.transform import Columns
from labkit.dataset.vision import arguments
from labkit.dataset.vision.arguments import Size
from labkit.dataset.vision.base import OneByOne, plain_opencv
from labkit.dataset.vision.conversions import Decode
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from PIL.Image import Image


class Inter(enum.IntEnum):
    """Ways to interpolate.

    On arrays they are OpenCV's, without antialiasing, but for Pillow's Lanczos (ANTIALIAS) and
    bicubic (PILCUBIC) filters. On Pillow's images they are Pillow's, but for AREA.
    """

    NEAREST = 0
    ANTIALIAS = 1
    BILINEAR = 2
    LINEAR = 2
    BICUBIC = 3
    CUBIC = 3
    AREA = 4
    PILCUBIC = 5

    def __str__(self) -> str:
        return f"Inter.{self.name}"


# The libraries' own numbers, written out so that neither is loaded before it is needed.
OPENCV_METHODS = {Inter.NEAREST: 0, Inter.BILINEAR: 1, Inter.BICUBIC: 2, Inter.AREA: 3}
PILLOW_METHODS: dict[Inter, Any] = {
    Inter.NEAREST: 0,
    Inter.ANTIALIAS: 1,
    Inter.BILINEAR: 2,
    Inter.BICUBIC: 3,
}


class _Resizing(OneByOne):
    interpolation: Inter

    def _set_interpolation(self, interpolation: Inter) -> None:
        self.interpolation = checks.instance(
            type(self).__name__, "interpolation", interpolation, Inter, "a member of vision.Inter"
        )
        if interpolation not in OPENCV_METHODS:
            self._dtypes = ("uint8", "float32")

    def _resized(self, image: Array, height: int, width: int) -> Array:
        import cv2

        if self.interpolation in OPENCV_METHODS:
            method = OPENCV_METHODS[self.interpolation]
            return cv2.resize(image, (width, height), interpolation=method)
        import PIL.Image

        method = PILLOW_METHODS.get(self.interpolation, PILLOW_METHODS[Inter.BICUBIC])
        is_rgb = image.dtype == np.uint8 and image.shape[2] == 3
        planes = [image] if is_rgb else image.transpose(2, 0, 1)
        resized = (PIL.Image.fromarray(plane).resize((width, height), method) for plane in planes)
        return np.dstack(list(map(np.asarray, resized)))

    def _apply_to_pillow(self, image: "Image", chance: Array) -> Any:
        if self.interpolation in PILLOW_METHODS:
            return super()._apply_to_pillow(image, chance)
        return self._apply_to_row(np.asarray(image), chance)


class Resize(_Resizing):
    """Resize to (height, width), or so that the shorter side is `size`. The dtype is kept.

    >>> Resize((32, 32))(np.zeros((28, 28, 1), np.uint8)).shape
    (32, 32, 1)
    """

    def __init__(self, size: Size, interpolation: Inter = Inter.LINEAR) -> None:
        pair = arguments.size_pair("Resize", size)
        self.size = pair[0] if checks.is_int(size) else pair
        self._set_interpolation(interpolation)

    def _apply(self, rows: Array, chance: Array) -> Any:
        if self.interpolation not in OPENCV_METHODS:
            return super()._apply(rows, chance)
        import cv2

        # Straight into the result: for small images, anything more would double the time.
        images = np.ascontiguousarray(self._as_images(rows))
        method = OPENCV_METHODS[self.interpolation]
        height, width = self._output_size(*images.shape[1:3])
        resized = np.empty((len(images), height, width, images.shape[3]), images.dtype)
        with plain_opencv():
            for image, output in zip(images, resized, strict=True):
                cv2.resize(image, (width, height), output, 0, 0, method)
        return self._as_rows(resized, rows)

    def _on_array(self, image: Array, random: Random) -> Array:
        return self._resized(image, *self._output_size(*image.shape[:2]))

    def _on_pillow(self, image: "Image", random: Random) -> "Image":
        if isinstance(self.size, int):
            # In MindSpore's order of operations, which now and then rounds to a pixel less.
            aspect = image.width / image.height
            longer = int(self.size / aspect if aspect < 1 else self.size * aspect)
            height, width = (longer, self.size) if aspect < 1 else (self.size, longer)
            if min(image.size) == self.size:
                return image
        else:
            height, width = self.size
        return image.resize((width, height), PILLOW_METHODS[self.interpolation])

    def _output_size(self, height: int, width: int) -> tuple[int, int]:
        if not isinstance(self.size, int):
            return self.size
        # In float32, like MindSpore, which now and then rounds to a pixel less.
        aspect = np.float32(max(height, width) / min(height, width))
        longer = int(aspect * np.float32(self.size))
        return (self.size, longer) if height < width else (longer, self.size)


class RandomResizedCrop(_Resizing):
    """Crop a random part, and resize it to (height, width) or a square.

    The part's share of the area is uniform in `scale`, and its width over its height is
    log-uniform in `ratio`. If none of `max_attempts` parts fits, it is the largest central one
    with an allowed ratio.
    """

    _is_random = True
    _takes_many_columns = True

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Inter = Inter.BILINEAR,
        max_attempts: int = 10,
    ) -> None:
        owner = type(self).__name__
        self.size = arguments.size_pair(owner, size)
        self.scale = arguments.span(owner, "scale", scale, minimum=0)
        checks.number(owner, "scale", self.scale[1], above=0)
        self.ratio = arguments.span(owner, "ratio", ratio, above=0)
        self._set_interpolation(interpolation)
        self.max_attempts = checks.integer(owner, "max_attempts", max_attempts, 1)

    def _on_array(self, image: Array, random: Random) -> Array:
        top, left, height, width = self._part(len(image), image.shape[1], random, is_pillow=False)
        return self._resized(image[top : top + height, left : left + width], *self.size)

    def _on_pillow(self, image: "Image", random: Random) -> "Image":
        top, left, height, width = self._part(image.height, image.width, random, is_pillow=True)
        part = image.crop((left, top, left + width, top + height))
        return part.resize(self.size[::-1], PILLOW_METHODS[self.interpolation])

    def _part(self, rows: int, columns: int, random: Random, *, is_pillow: bool) -> Sequence[int]:
        """Return (top, left, height, width)."""

        def whole(length: float) -> int:
            # MindSpore rounds halves to even for Pillow's images, and up for arrays.
            return round(length) if is_pillow else math.floor(length + 0.5)

        for _ in range(self.max_attempts):
            area = rows * columns * random.uniform(*self.scale)
            aspect = math.exp(random.uniform(*map(math.log, self.ratio)))
            width = max(1, whole(math.sqrt(area * aspect)))
            height = max(1, whole(width / aspect))
            if height <= rows and width <= columns:
                top, left = random.randint(0, rows - height), random.randint(0, columns - width)
                return top, left, height, width
        height = max(1, min(rows, whole(columns / self.ratio[0])))
        width = max(1, min(columns, whole(rows * self.ratio[1])))
        return whole((rows - height) / 2), whole((columns - width) / 2), height, width


class RandomCropDecodeResize(RandomResizedCrop):
    """`Decode`, then `RandomResizedCrop`."""

    _decodes = True
    _needs_channels_last = False

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        decoded = tuple(Decode()._on_columns((column,), chance)[0] for column in columns)
        return super()._on_columns(decoded, chance)
