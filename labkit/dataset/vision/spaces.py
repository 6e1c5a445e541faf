"""Other colour spaces, and linear maps of pixels."""

import enum
from collections.abc import Sequence
from random import Random

import numpy as np

from labkit.dataset.transform import Transform, Values, gathered
from labkit.dataset.vision import arguments
from labkit.dataset.vision.base import ArraysOnly, plain_opencv
from labkit.runtime import checks
from labkit.runtime.dtypes import Array


class ConvertMode(enum.IntEnum):
    """The conversions of `ConvertColor`, by OpenCV's numbers."""

    COLOR_BGR2BGRA = COLOR_RGB2RGBA = 0
    COLOR_BGRA2BGR = COLOR_RGBA2RGB = 1
    COLOR_BGR2RGBA = COLOR_RGB2BGRA = 2
    COLOR_RGBA2BGR = COLOR_BGRA2RGB = 3
    COLOR_BGR2RGB = COLOR_RGB2BGR = 4
    COLOR_BGRA2RGBA = COLOR_RGBA2BGRA = 5
    COLOR_BGR2GRAY = 6
    COLOR_RGB2GRAY = 7
    COLOR_GRAY2BGR = COLOR_GRAY2RGB = 8
    COLOR_GRAY2BGRA = COLOR_GRAY2RGBA = 9
    COLOR_BGRA2GRAY = 10
    COLOR_RGBA2GRAY = 11


class ConvertColor(Transform):
    """Reorder, add or drop channels. A grey result has the shape (H, W)."""

    _needs_channels_last = True

    def __init__(self, convert_mode: ConvertMode) -> None:
        self.convert_mode = checks.instance(
            "ConvertColor", "convert_mode", convert_mode, ConvertMode
        )

    def _apply(self, rows: Array, chance: Array) -> Values:
        import cv2

        shapes = [(), (1,)] if "GRAY2" in self.convert_mode.name else [(3,), (4,)]
        if rows.ndim < 3 or rows.shape[3:] not in shapes:
            raise self._wrong_shape(f"an image that suits {self.convert_mode.name}", rows)
        if rows.dtype not in ("uint8", "uint16", "float32"):
            raise TypeError(f"ConvertColor: expected uint8, uint16 or float32, not {rows.dtype}.")
        with plain_opencv():
            return gathered([cv2.cvtColor(image, self.convert_mode) for image in rows])


class _BetweenSpaces(Transform):
    def __init__(self, is_hwc: bool = False) -> None:
        self.is_hwc = checks.boolean(type(self).__name__, "is_hwc", is_hwc)
        self._needs_channels_last, self._axis = is_hwc, -1 if is_hwc else -3

    def _planes(self, rows: Array) -> Array:
        if rows.ndim not in (4, 5) or rows.shape[self._axis] != 3:
            layout = "(H, W, 3)" if self.is_hwc else "(3, H, W)"
            raise self._wrong_shape(f"an image of shape {layout}, or a batch of them", rows)
        return np.moveaxis(rows.astype(np.float64), self._axis, 0)


class RgbToHsv(_BetweenSpaces):
    """Turn red, green and blue into hue and saturation, from 0 to 1, and value, as float64."""

    def _apply(self, rows: Array, chance: Array) -> Array:
        red, green, blue = planes = self._planes(rows)
        value, spread = planes.max(0), np.ptp(planes, axis=0)
        choices = [green - blue, blue - red + 2 * spread, red - green + 4 * spread]
        hue = np.choose(planes.argmax(0), choices) / np.where(spread, 6 * spread, 1) % 1
        return np.stack([hue, spread / np.where(value, value, 1), value], self._axis)


class HsvToRgb(_BetweenSpaces):
    """The inverse of `RgbToHsv`."""

    def _apply(self, rows: Array, chance: Array) -> Array:
        hue, saturation, value = self._planes(rows)
        sectors = ((start + 6 * hue) % 6 for start in (5, 3, 1))
        shortfalls = (np.minimum(sector, 4 - sector).clip(0, 1) for sector in sectors)
        return np.stack([value * (1 - saturation * each) for each in shortfalls], self._axis)


class LinearTransformation(Transform):
    """(flattened image − mean_vector)·transformation_matrix, in the image's shape."""

    def __init__(self, transformation_matrix: Array, mean_vector: Array) -> None:
        owner = "LinearTransformation"
        matrix = checks.instance(owner, "transformation_matrix", transformation_matrix, np.ndarray)
        self._matrix = matrix
        self._mean = checks.instance(owner, "mean_vector", mean_vector, np.ndarray).ravel()
        if matrix.shape != (wanted := (self._mean.size,) * 2):
            expected = f"of shape {wanted}"
            raise ValueError(checks.complaint(owner, "transformation_matrix", expected, matrix))

    def _apply(self, rows: Array, chance: Array) -> Array:
        if rows[0].size != self._mean.size:
            raise self._wrong_shape(f"an image of {self._mean.size} values", rows)
        # A product for each row, so that rounding does not depend on the rows beside it.
        return ((rows.reshape(len(rows), 1, -1) - self._mean) @ self._matrix).reshape(rows.shape)


class GaussianBlur(ArraysOnly):
    """Blur with a kernel of odd (width, height). By default, sigma is 0.15·size + 0.35."""

    def __init__(
        self, kernel_size: int | Sequence[int], sigma: float | Sequence[float] | None = None
    ) -> None:
        owner = "GaussianBlur"
        self.kernel_size = arguments.ints(owner, "kernel_size", kernel_size, 2, 1)
        if not all(size % 2 for size in self.kernel_size):
            raise ValueError(checks.complaint(owner, "kernel_size", "odd", kernel_size))
        pair = sigma if isinstance(sigma, tuple | list) else [0 if sigma is None else sigma] * 2
        across, down = (
            checks.number(owner, "sigma", each, minimum=0)
            for each in arguments.sequence(owner, "sigma", pair, [2], "a number or a pair")
        )
        across = across or 0.15 * self.kernel_size[0] + 0.35
        self.sigma = across, down or across

    def _on_array(self, image: Array, random: Random) -> Array:
        import cv2

        return cv2.GaussianBlur(image, self.kernel_size, self.sigma[0], sigmaY=self.sigma[1])
