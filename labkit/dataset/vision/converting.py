"""Transforms to grey, and from Pillow's images to arrays."""

from typing import TYPE_CHECKING

from labkit.dataset.transform import Transform
from labkit.dataset.transforms import TypeCast
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from PIL.Image import Image


class ToNumpy(Transform):
    """Turn an image of Pillow's into an array."""

    def _apply(self, rows: Array, chance: Array) -> Array:
        return rows


class Grayscale(Transform):
    """Turn an image of Pillow's grey, with one channel or with three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        count = checks.integer("Grayscale", "num_output_channels", num_output_channels)
        self.num_output_channels = checks.one_of("Grayscale", "num_output_channels", count, (1, 3))

    def _apply(self, rows: Array, chance: Array) -> Array:
        raise TypeError("Grayscale takes images of Pillow's. Use ToPIL or Decode(True) first.")

    def _apply_to_pillow(self, image: "Image", chance: Array) -> "Image":
        grey = image.convert("L")
        return grey if self.num_output_channels == 1 else grey.convert("RGB")


class ToType(TypeCast):
    """`transforms.TypeCast`, under the name that it has among the image transforms."""
