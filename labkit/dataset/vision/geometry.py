"""Rotations and affine maps that the caller fixes, and random changes of perspective."""

from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.dataset.vision import arguments
from labkit.dataset.vision.arguments import Fill
from labkit.dataset.vision.base import ArraysOnly, OneByOne
from labkit.dataset.vision.resize import PILLOW_METHODS, Inter
from labkit.dataset.vision.warps import RandomAffine, RandomRotation
from labkit.runtime import checks, strictness
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from PIL.Image import Image


class Rotate(ArraysOnly, RandomRotation):
    """Rotate anticlockwise. The other arguments are those of `RandomRotation`."""

    _is_random = False

    def __init__(
        self,
        degrees: float,
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill_value: Fill = 0,
    ) -> None:
        angle = checks.number("Rotate", "degrees", degrees)
        super().__init__((angle, angle), resample, expand, center, fill_value)


class Affine(ArraysOnly, RandomAffine):
    """Shear, scale and rotate clockwise about the middle, then shift by shares of (W, H)."""

    _is_random = False

    def __init__(
        self,
        degrees: float,
        translate: Sequence[float],
        scale: float,
        shear: float | Sequence[float],
        resample: Inter = Inter.NEAREST,
        fill_value: Fill = 0,
    ) -> None:
        angle = checks.number("Affine", "degrees", degrees, minimum=-180, maximum=180)
        x, y = arguments.sequence("Affine", "translate", translate, [2], "a pair (x, y)")
        shears = shear if isinstance(shear, tuple | list) else (shear, 0)
        across, down = arguments.sequence("Affine", "shear", shears, [2], "a number or a pair")
        is_within = all(abs(checks.number("Affine", "shear", s)) <= 180 for s in (across, down))
        strictness.insist(is_within, "Affine", "shear", "within ±180", shear, ValueError)
        spans = (angle, angle), (x, x, y, y), (scale, scale), (across, across, down, down)
        super().__init__(*spans, resample, fill_value)


class RandomPerspective(OneByOne):
    """With probability `prob`, move each corner inwards by up to `distortion_scale` of half a side.

    Pillow does the work, for arrays too.
    """

    _is_random = True
    _dtypes = ("uint8",)
    _channels = (1, 3)

    def __init__(
        self, distortion_scale: float = 0.5, prob: float = 0.5, interpolation: Inter = Inter.BICUBIC
    ) -> None:
        owner, methods = "RandomPerspective", (Inter.NEAREST, Inter.BILINEAR, Inter.BICUBIC)
        strictness.floats(owner, distortion_scale=distortion_scale, prob=prob)
        self.distortion_scale = checks.number(
            owner, "distortion_scale", distortion_scale, minimum=0, maximum=1
        )
        self.prob = arguments.probability(owner, prob)
        checks.instance(owner, "interpolation", interpolation, Inter, "a member of vision.Inter")
        self.interpolation = checks.one_of(owner, "interpolation", interpolation, methods)

    def _on_array(self, image: Array, random: Random) -> Array:
        import PIL.Image

        pixels = image[..., 0] if image.shape[2] == 1 else image
        return np.array(self._on_pillow(PIL.Image.fromarray(pixels), random))

    def _on_pillow(self, image: "Image", random: Random) -> Any:
        import cv2
        from PIL.Image import Transform

        if random.random() >= self.prob:
            return image
        is_far = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        corners = is_far * (np.array(image.size) - 1)
        reach = [int(side / 2 * self.distortion_scale) for side in image.size]
        steps = np.array([[random.randint(0, most) for most in reach] for _ in corners])
        moved = corners + steps * (1 - 2 * is_far)
        inverse = cv2.getPerspectiveTransform(moved.astype(np.float32), corners.astype(np.float32))
        method = PILLOW_METHODS[self.interpolation]
        return image.transform(
            image.size, Transform.PERSPECTIVE, inverse.ravel()[:8].tolist(), method
        )
