"""Between an image's forms: a file's bytes, an array and an image of Pillow's."""

from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.transform import Columns, Operator, Transform
from labkit.dataset.transforms import TypeCast
from labkit.formats.images import decode_pil, decode_rgb
from labkit.formats.pixels import as_levels, in_8_bits
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import is_served

if TYPE_CHECKING:
    from PIL.Image import Image


class Decode(Operator):
    """Decode an image file's bytes to RGB: uint8 of shape (H, W, 3), or an image of Pillow's.

    A photo is turned upright, as its EXIF orientation says. `upright=False` keeps the pixels as
    they are stored, for boxes or masks that were drawn on those.
    """

    _is_costly = True
    _decodes = True

    def __init__(self, to_pil: bool = False, *, upright: bool | None = None) -> None:
        self.to_pil = checks.boolean("Decode", "to_pil", to_pil)
        self._upright = None if upright is None else checks.boolean("Decode", "upright", upright)
        self._makes_pillow_images = self.to_pil

    def _shown_settings(self) -> list[str]:
        given = [] if self._upright is None else [f"upright={self._upright}"]
        return super()._shown_settings() + given

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        self._expect_columns(1, columns)
        decode = decode_pil if self.to_pil else decode_rgb
        # Left as a list, since the next step usually keeps only a part of each image.
        return ([decode(np.asarray(row), self._upright) for row in blocks.rows_of(columns[0])],)


class ToPIL(Transform):
    """Make an image of Pillow's. The transforms after it in the same map then use Pillow.

    Like `Decode`, it gives 8 bits. White is 65,535 in uint16, 1 in floats and 255 in other types.
    """

    _needs_channels_last = True
    _makes_pillow_images = True

    def _apply(self, rows: Array, chance: Array) -> list[Any]:
        import PIL.Image

        if rows.ndim not in (3, 4) or (rows.ndim == 4 and not 1 <= rows.shape[3] <= 4):
            raise self._wrong_shape("shape (H, W), or (H, W, C) with 1 to 4 channels", rows)
        images = rows[..., 0] if rows.shape[3:] == (1,) else rows
        is_narrowed = rows.dtype.kind in "iuf" and not is_served()
        try:
            return [PIL.Image.fromarray(as_levels(x) if is_narrowed else x) for x in images]
        except TypeError:
            raise TypeError(
                f"ToPIL: Pillow has no image of {rows.dtype} with shape {rows.shape[1:]}. "
                "Convert it to uint8 first."
            ) from None

    def _apply_to_pillow(self, image: "Image", chance: Array) -> "Image":
        return image if is_served() else in_8_bits(image)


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
        grey = (image if is_served() else in_8_bits(image)).convert("L")
        return grey if self.num_output_channels == 1 else grey.convert("RGB")


class ToType(TypeCast):
    """`transforms.TypeCast`, under the name that it has among the image transforms."""
