"""Mirroring images."""

from typing import TYPE_CHECKING

import numpy as np

from labkit.dataset.draws import uniform
from labkit.dataset.vision.arguments import probability
from labkit.dataset.vision.base import Stacked
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from PIL.Image import Image


class _RandomFlip(Stacked):
    _is_random = True
    _takes_many_columns = True
    _is_horizontal: bool

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = probability(type(self).__name__, prob)

    def _are_flipped(self, count: int, chance: Array) -> Array:
        return uniform(chance) < self.prob

    def _on_images(self, images: Array, chance: Array) -> Array:
        import cv2

        flipped = images.copy()
        chosen = np.flatnonzero(self._are_flipped(len(images), chance))
        if not self._is_horizontal:
            flipped[chosen] = images[chosen, ::-1]
        elif images.dtype in (np.uint8, np.float32) and images.shape[3] == 3:
            # NumPy would copy three values at a time, which is many times slower.
            for index in chosen:
                cv2.flip(flipped[index], 1, flipped[index])
        else:
            flipped[chosen] = images[chosen, :, ::-1]
        return flipped

    def _apply_to_pillow(self, image: "Image", chance: Array) -> "Image":
        from PIL import ImageOps

        if not self._are_flipped(1, chance)[0]:
            return image
        return ImageOps.mirror(image) if self._is_horizontal else ImageOps.flip(image)


class RandomHorizontalFlip(_RandomFlip):
    """Mirror left and right, with probability `prob`."""

    _is_horizontal = True


class RandomVerticalFlip(_RandomFlip):
    """Mirror top and bottom, with probability `prob`."""

    _is_horizontal = False


class _Flip(_RandomFlip):
    _is_random = False

    def __init__(self) -> None:
        """It has no settings."""

    def _are_flipped(self, count: int, chance: Array) -> Array:
        return np.ones(count, bool)


class HorizontalFlip(_Flip):
    """Mirror left and right."""

    _is_horizontal = True


class VerticalFlip(_Flip):
    """Mirror top and bottom."""

    _is_horizontal = False
