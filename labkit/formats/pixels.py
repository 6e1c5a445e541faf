"""Pixels of any depth as 8-bit levels."""

from typing import TYPE_CHECKING

import numpy as np

from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from PIL.Image import Image

OWN_READER = "Read or scale it with a function of your own, which gives an array."


def is_deep(image: "Image") -> bool:
    """Tell whether it has over 8 bits a level, which Pillow's `convert` clips and never scales."""
    return image.mode.startswith(("I", "F"))


def as_levels(pixels: Array) -> Array:
    """Return uint8, or raise ValueError if the picture would be lost.

    White is 65,535 in uint16, 1 in floats and 255 in other integers. The scale never depends on
    the values, so that images stay comparable.
    """
    if pixels.dtype == np.uint8 or not pixels.size:
        return pixels.astype(np.uint8, copy=False)
    low, high = pixels.min(), pixels.max()
    if pixels.dtype.name == "uint16":
        if 0 < high < 256:
            raise ValueError(
                f"The image has 16 bits, but no value above {high}, so in 8 bits it would be "
                f"black. It may be a mask. {OWN_READER}"
            )
        return (pixels >> 8).astype(np.uint8)
    white = 1 if pixels.dtype.kind == "f" else 255
    if not 0 <= low <= high <= white:
        raise ValueError(
            f"The image has {pixels.dtype.name} values from {low:g} to {high:g}. That type has no "
            f"fixed range, and only 0 to {white} is understood. {OWN_READER}"
        )
    return (np.rint(pixels * 255) if white == 1 else pixels).astype(np.uint8)


def in_8_bits(image: "Image") -> "Image":
    """Return an image of Pillow's that `convert` does not clip."""
    import PIL.Image

    if not is_deep(image):
        return image
    pixels = np.asarray(image)
    if image.mode == "I" and image.format in ("PNG", "PPM"):  # These have at most 16 bits.
        pixels = pixels.astype(np.uint16)
    return PIL.Image.fromarray(as_levels(pixels))
