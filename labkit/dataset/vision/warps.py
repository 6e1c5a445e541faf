"""Rotations and other affine maps."""

import math
from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.dataset.vision import arguments
from labkit.dataset.vision.arguments import Fill, Span
from labkit.dataset.vision.base import OneByOne
from labkit.dataset.vision.resize import OPENCV_METHODS, PILLOW_METHODS, Inter
from labkit.runtime import checks, strictness
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from PIL.Image import Image

# OpenCV 4 finds source positions in 1/1024 of a pixel, and interpolates at 1/32.
_POSITION_BITS = 10
_FRACTION_BITS = 5


class _Warp(OneByOne):
    _is_random = True
    _channels = (1, 2, 3, 4)
    resample: Inter
    fill_value: tuple[int, ...]

    def _checked_resample(self, resample: Inter) -> Inter:
        owner, expected = type(self).__name__, "Inter.NEAREST, BILINEAR, BICUBIC or AREA"
        if checks.instance(owner, "resample", resample, Inter, expected) not in OPENCV_METHODS:
            raise ValueError(checks.complaint(owner, "resample", expected, resample))
        return resample

    def _apply_to_pillow(self, image: "Image", chance: Array) -> Any:
        if self.resample in PILLOW_METHODS:
            return super()._apply_to_pillow(image, chance)
        return self._apply_to_row(np.asarray(image), chance)

    def _pillow_fill(self, image: "Image") -> Any:
        levels = self.fill_value[: len(image.getbands())]
        return levels[0] if len(levels) == 1 else levels

    def _warped(self, image: Array, matrix: Array, height: int, width: int) -> Array:
        """Move each pixel (x, y) to matrix·(x, y, 1).

        OpenCV 5's `warpAffine` rounds otherwise than that of MindSpore's OpenCV 4, so the source
        positions are worked out here.
        """
        import cv2

        if max(height, width, *image.shape[:2]) >= np.iinfo(np.int16).max:
            raise self._wrong_shape("sides below 32,767 pixels, before and after", image[None])
        is_nearest = self.resample is Inter.NEAREST
        dropped = _POSITION_BITS - (0 if is_nearest else _FRACTION_BITS)
        inverse = cv2.invertAffineTransform(matrix) * (1 << _POSITION_BITS)
        x, y = (
            (
                _rounded(across * np.arange(width))
                + (_rounded(down * np.arange(height) + start) + (1 << dropped - 1))[:, None]
            )
            >> dropped
            for across, down, start in inverse
        )
        fractions: Any = None
        if not is_nearest:
            mask = (1 << _FRACTION_BITS) - 1
            fractions = ((y & mask) << _FRACTION_BITS | x & mask).astype(np.uint16)
            x, y = x >> _FRACTION_BITS, y >> _FRACTION_BITS
        pixels = cv2.merge([x, y]).clip(-(1 << 15), (1 << 15) - 1).astype(np.int16)
        method = OPENCV_METHODS[Inter.BILINEAR if self.resample is Inter.AREA else self.resample]
        fill = arguments.fill_levels(self.fill_value, image.shape[2])
        return cv2.remap(image, pixels, fractions, method, borderValue=fill)


class RandomRotation(_Warp):
    """Rotate anticlockwise by a uniform angle in `degrees`, where a number d means (−d, d).

    `center` is (x, y) from the top left. `expand` makes room for the whole of an image that is
    rotated about its middle.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill_value: Fill = 0,
    ) -> None:
        owner = type(self).__name__
        least, most = arguments.span_around_zero(owner, "degrees", degrees)
        is_beyond_a_turn = isinstance(degrees, Sequence) and most - least >= 360
        self.degrees = (-180.0, 180.0) if is_beyond_a_turn else (least, most)
        self.resample = self._checked_resample(resample)
        self.expand = checks.boolean(owner, "expand", expand)
        self.center: Any = None
        if center is not None:
            if not isinstance(center, tuple | list) or len(center) != 2:
                raise ValueError(checks.complaint(owner, "center", "a pair (x, y)", center))
            is_tuple = isinstance(center, tuple)
            strictness.insist(is_tuple, owner, "center", "a tuple", center, ValueError)
            self.center = tuple(checks.number(owner, "center", each) for each in center)
        self.fill_value = arguments.fill_colour(owner, fill_value)

    def _on_array(self, image: Array, random: Random) -> Array:
        import cv2

        height, width = image.shape[:2]
        angle = float(np.float32(random.uniform(*self.degrees) % 360))
        center = self.center or ((width - 1) / 2, (height - 1) / 2)
        matrix = cv2.getRotationMatrix2D(center, angle, 1)
        if self.expand:
            extent = np.ptp(cv2.boxPoints((center, (width, height), angle)), axis=0)
            matrix[:, 2] += (extent - np.array([width, height])) / 2
            width, height = np.rint(extent).astype(int).tolist()
        return self._warped(image, matrix, height, width)

    def _on_pillow(self, image: "Image", random: Random) -> "Image":
        angle, method = random.uniform(*self.degrees), PILLOW_METHODS[self.resample]
        fill = self._pillow_fill(image)
        return image.rotate(angle, method, self.expand, self.center, fillcolor=fill)


class RandomAffine(_Warp):
    """Shear, scale and rotate clockwise about the middle, then shift; each uniform in its range.

    `degrees` and `shear` are in degrees, where a number d means (−d, d). `translate`, in shares
    of the width and height, and `shear` are (x_least, x_most) or (x_least, x_most, y_least,
    y_most). For Pillow's images, a `translate` of (x, y) means up to ±x and ±y, as in MindSpore.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        resample: Inter = Inter.NEAREST,
        fill_value: Fill = 0,
    ) -> None:
        owner = type(self).__name__
        self.degrees = arguments.span_around_zero(owner, "degrees", degrees)
        shares = (0, 0) if translate is None else translate
        self.translate = tuple(
            checks.number(owner, "translate", each, minimum=-1, maximum=1)
            for each in arguments.sequence(owner, "translate", shares, [2, 4], "2 or 4 numbers")
        )
        if len(self.translate) == 4:
            _spans_in_x_and_y("translate", self.translate)
        self.scale = arguments.span(owner, "scale", (1, 1) if scale is None else scale, minimum=0)
        checks.number(owner, "scale", self.scale[1], above=0)
        if not isinstance(shear, tuple | list):
            strictness.insist(shear != 0, owner, "shear", "above 0, or None", shear, ValueError)
            shear = arguments.span_around_zero(owner, "shear", 0 if shear is None else shear)
        self.shear = _spans_in_x_and_y("shear", shear)
        self.resample = self._checked_resample(resample)
        self.fill_value = arguments.fill_colour(owner, fill_value)

    def _on_array(self, image: Array, random: Random) -> Array:
        height, width = image.shape[:2]
        angle, scale, shear_x, shear_y = self._drawn(random)
        shift = [random.uniform(*span) for span in _spans_in_x_and_y("translate", self.translate)]
        cos, sin = math.cos(angle), math.sin(angle)
        linear = (
            np.array([[cos, -sin], [sin, cos]])
            @ [[scale, 0], [-scale * math.tan(shear_y), scale]]
            @ [[1, -math.tan(shear_x)], [0, 1]]
        )
        size = np.array([width, height])
        middle = (size - 1) / 2
        matrix = np.column_stack([linear, middle + size * shift - linear @ middle])
        return self._warped(image, matrix.astype(np.float32).astype(np.float64), height, width)

    def _on_pillow(self, image: "Image", random: Random) -> "Image":
        from PIL.Image import Transform

        angle, scale, shear_x, shear_y = self._drawn(random)
        shares = self.translate
        spans = [(-s, s) for s in shares] if len(shares) == 2 else [shares[:2], shares[2:]]
        size = np.array(image.size)
        shift = np.rint(size * [random.uniform(*span) for span in spans])
        across, down = angle + shear_y, angle + shear_x
        linear = [[math.cos(across), -math.sin(down)], [math.sin(across), math.cos(down)]]
        inverse, middle = np.linalg.inv(linear) / scale, (size + 1) / 2
        matrix = np.column_stack([inverse, middle - inverse @ (middle + shift)]).ravel().tolist()
        method, fill = PILLOW_METHODS[self.resample], self._pillow_fill(image)
        return image.transform(image.size, Transform.AFFINE, matrix, method, fillcolor=fill)

    def _drawn(self, random: Random) -> tuple[float, float, float, float]:
        """Return the angle, the scale and the two shears, with angles in radians."""
        angle, x, y = (math.radians(random.uniform(*span)) for span in (self.degrees, *self.shear))
        return angle, random.uniform(*self.scale), x, y


def _spans_in_x_and_y(name: str, value: Any) -> tuple[Span, Span]:
    given = arguments.sequence("RandomAffine", name, value, [2, 4], "2 or 4 numbers")
    return (
        arguments.span("RandomAffine", name, given[:2]),
        arguments.span("RandomAffine", name, given[2:] or (0, 0)),
    )


def _rounded(positions: Array) -> Array:
    # Far outside any image, yet near enough that the sum of two cannot overflow.
    return np.rint(positions).clip(-(1 << 29), 1 << 29).astype(np.int32)
