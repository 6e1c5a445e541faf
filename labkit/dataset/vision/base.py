"""What image transforms share: the axes of a stack of images, and the way to and from Pillow."""

import abc
import contextlib
from collections.abc import Iterator
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.transform import Columns, Transform, Values, gathered, is_pillow
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from PIL.Image import Image

OPENCV_DTYPES = ("uint8", "uint16", "int16", "float32", "float64")
_NO_RANDOM = Random(0)


class ImageTransform(Transform):
    """A transform of images. Axes before the last three, as in a video, are kept."""

    _needs_channels_last = True
    _dtypes: tuple[str, ...] | None = None  # None admits all numbers.
    _channels: tuple[int, ...] | None = None
    # Whether it takes several columns, such as an image and its mask, and treats them alike.
    _takes_many_columns = False

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        if len(columns) < 2 or not self._takes_many_columns:
            return super()._on_columns(columns, chance)
        results = tuple(self._on_column(column, chance) for column in columns)
        for row in zip(*map(blocks.rows_of, columns), strict=True):
            sizes = list(map(_height_and_width, row))
            if len(set(sizes)) > 1:
                raise ValueError(
                    f"{type(self).__name__}: to be treated alike, the columns of a row need one "
                    f"height and width, but have {sizes}. Resize them first."
                )
        return results

    def _as_images(self, rows: Array) -> Array:
        """Check the rows, and return them with the axes (N, H, W, C)."""
        if rows.ndim < 3 or not rows.size:
            is_encoded = rows.dtype.kind == "S" or (rows.dtype == np.uint8 and rows.ndim == 2)
            advice = " If these are a file's bytes, apply Decode first." if is_encoded else ""
            raise self._wrong_shape("an image of shape (H, W) or (H, W, C)", rows, advice)
        images = rows[..., None] if rows.ndim == 3 else rows.reshape(-1, *rows.shape[-3:])
        if self._channels and images.shape[3] not in self._channels:
            counts = " or ".join(map(str, self._channels))
            raise self._wrong_shape(f"an image of shape (H, W, C), where C is {counts}", rows)
        if rows.dtype.kind not in "biuf" or (self._dtypes and rows.dtype not in self._dtypes):
            expected = " or ".join(self._dtypes or ["numbers"])
            raise TypeError(
                f"{type(self).__name__}: expected {expected}, but got {rows.dtype}. Apply it "
                "before the step that changes the dtype, or after a TypeCast."
            )
        return images

    def _as_rows(self, images: Array, rows: Array) -> Array:
        if rows.ndim == 3:
            return images[..., 0]
        return images.reshape(*rows.shape[:-3], *images.shape[1:])

    def _through_array(self, image: "Image", chance: Array) -> "Image":
        """Transform a Pillow image as an array, and return it in its own mode."""
        import PIL.Image

        pixels = self._apply_to_row(np.asarray(image), chance)
        if image.mode == "1":
            return PIL.Image.fromarray(pixels)
        result = PIL.Image.frombytes(image.mode, pixels.shape[1::-1], pixels.tobytes())
        if palette := image.getpalette():
            result.putpalette(palette)
        return result


class Stacked(ImageTransform):
    """An image transform that NumPy does for a whole stack at once."""

    @abc.abstractmethod
    def _on_images(self, images: Array, chance: Array) -> Array:
        """Return new images, with the axes (N, H, W, C) like these."""

    def _apply(self, rows: Array, chance: Array) -> Array:
        images = self._as_images(rows)
        results = self._on_images(images, chance.repeat(len(images) // len(rows)))
        return self._as_rows(results, rows)

    def _apply_to_pillow(self, image: "Image", chance: Array) -> Any:
        return self._through_array(image, chance)


class OneByOne(ImageTransform):
    """An image transform that OpenCV does for an array, and Pillow for an image of its own."""

    _is_costly = True
    _dtypes: tuple[str, ...] = OPENCV_DTYPES

    @abc.abstractmethod
    def _on_array(self, image: Array, random: Random) -> Array:
        """Transform an image of shape (H, W, C). Like OpenCV, it may drop a lone channel's axis."""

    @abc.abstractmethod
    def _on_pillow(self, image: "Image", random: Random) -> Any: ...

    def _apply(self, rows: Array, chance: Array) -> Values:
        images = np.ascontiguousarray(self._as_images(rows))
        frames = len(images) // len(rows)
        with plain_opencv():
            results = [
                self._on_array(image, self._random(chance, index // frames))
                for index, image in enumerate(images)
            ]
        if rows.ndim > 4:
            results = [np.stack(results[at : at + frames]) for at in range(0, len(images), frames)]
            return gathered(
                [each.reshape(*rows.shape[1:-3], *each.shape[1:3], -1) for each in results]
            )
        channels = rows.shape[3:]
        return gathered([each.reshape(each.shape[:2] + channels) for each in results])

    def _apply_to_pillow(self, image: "Image", chance: Array) -> Any:
        return self._on_pillow(image, self._random(chance, 0))

    def _random(self, chance: Array, row: int) -> Random:
        return Random(int(chance[row])) if self._is_random else _NO_RANDOM


class ArraysOnly(OneByOne):
    """An image transform with no Pillow form: it turns an image of Pillow's into an array."""

    def _on_pillow(self, image: "Image", random: Random) -> Any:
        pixels = np.asarray(image)
        with plain_opencv():
            result = self._on_array(self._as_images(pixels[None])[0], random)
        return result.reshape(result.shape[:2] + pixels.shape[2:])


@contextlib.contextmanager
def plain_opencv() -> Iterator[None]:
    """Turn off Intel's kernels in this thread: they round differently, and MindSpore lacks them."""
    import cv2

    used_ipp = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)
    try:
        yield
    finally:
        cv2.ipp.setUseIPP(used_ipp)


def _height_and_width(image: Any) -> tuple[int, ...]:
    if is_pillow(image):
        return image.height, image.width
    return image.shape[-3:-1] if image.ndim > 2 else image.shape
