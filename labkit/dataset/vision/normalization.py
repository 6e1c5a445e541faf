"""Transforms that put an image's values and axes in the form that a network takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.dataset.arguments import as_array_dtype
from labkit.dataset.transform import Transform
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import is_served


class Rescale(Transform):
    """x·rescale + shift, as float32.

    >>> Rescale(1 / 255, 0)(np.array([[0, 255]], np.uint8))
    array([[0., 1.]], dtype=float32)
    """

    _is_elementwise = True

    def __init__(self, rescale: float, shift: float) -> None:
        self.rescale = checks.number("Rescale", "rescale", rescale)
        self.shift = checks.number("Rescale", "shift", shift)

    def _apply(self, rows: Array, chance: Array) -> Array:
        scaled = np.multiply(rows, self.rescale, dtype=np.float32)
        if self.shift:
            scaled += self.shift
        return scaled


class Normalize(Transform):
    """(x − mean)/std for each channel, as float32. It does not divide by 255.

    One mean and one std serve all channels. With `is_hwc=False`, images are (C, H, W).
    """

    def __init__(self, mean: Sequence[float], std: Sequence[float], is_hwc: bool = True) -> None:
        owner = type(self).__name__
        for name, values in (("mean", mean), ("std", std)):
            if not isinstance(values, list | tuple | np.ndarray):
                expected = "a list with a number for each channel"
                raise TypeError(checks.complaint(owner, name, expected, values))
        self.mean = [checks.number(owner, "mean", value) for value in mean]
        self.std = [checks.number(owner, "std", value, above=0) for value in std]
        if len(mean) != len(std) or not len(mean):
            raise ValueError(
                f"{owner}: 'mean' and 'std' need a number for each channel, but have "
                f"{len(mean)} and {len(std)}."
            )
        self._is_hwc = self._is_elementwise = checks.boolean(owner, "is_hwc", is_hwc)

    def _apply(self, rows: Array, chance: Array) -> Array:
        if rows.ndim < 3:
            raise self._wrong_shape("an image with two axes or more", rows)
        channels = 1 if rows.ndim == 3 else rows.shape[-1 if self._is_hwc else -3]
        if len(self.mean) not in (1, channels):
            layout = "(H, W, {})" if self._is_hwc else "({}, H, W)"
            advice = " After HWC2CHW or ToTensor, pass is_hwc=False." if self._is_hwc else ""
            raise self._wrong_shape(f"shape {layout.format(len(self.mean))}", rows, advice)
        mean, std = (np.array(each, np.float32) for each in (self.mean, self.std))
        if not self._is_hwc:
            mean, std = mean[:, None, None], std[:, None, None]
        elif len(mean) > 1:  # For a whole line, since NumPy is slow to repeat a single pixel.
            mean, std = (np.tile(each, (rows.shape[-2], 1)) for each in (mean, std))
        centred = np.subtract(rows, mean, dtype=np.float32)
        centred /= std
        return centred

    @property
    def is_hwc(self) -> bool:
        """Whether images have their channels last."""
        return self._is_hwc

    def _shown_settings(self) -> list[str]:
        return super()._shown_settings() + ([] if self._is_hwc else ["is_hwc=False"])


class NormalizePad(Normalize):
    """`Normalize`, then add a channel of zeros. `dtype` is "float32" or "float16"."""

    def __init__(
        self,
        mean: Sequence[float],
        std: Sequence[float],
        dtype: str = "float32",
        is_hwc: bool = True,
    ) -> None:
        super().__init__(mean, std, is_hwc)
        checks.instance("NormalizePad", "dtype", dtype, str)
        self.dtype = checks.one_of("NormalizePad", "dtype", dtype, ("float32", "float16"))
        self._is_elementwise, self._needs_channels_last = False, is_hwc

    def _apply(self, rows: Array, chance: Array) -> Array:
        images = super()._apply(rows, chance).astype(self.dtype, copy=False)
        axis = -1 if self._is_hwc else -3
        if images.ndim == 3:
            images = np.expand_dims(images, axis)
        return np.concatenate([images, np.zeros_like(images.take([0], axis))], axis)


class HWC2CHW(Transform):
    """Move the channels first. An image of shape (H, W) is left as it is."""

    _needs_channels_last = _puts_channels_first = True

    def _apply(self, rows: Array, chance: Array) -> Array:
        if rows.ndim not in (3, 4):
            advice = " Apply it before batch()." if rows.ndim == 5 else ""
            raise self._wrong_shape("an image of shape (H, W, C)", rows, advice)
        return rows if rows.ndim == 3 else np.ascontiguousarray(rows.transpose(0, 3, 1, 2))


class ToTensor(Transform):
    """Divide by 255 and move the channels first, giving (C, H, W) even for (H, W).

    An image of uint16 is divided by 65,535.
    """

    _needs_channels_last = _puts_channels_first = True

    def __init__(self, output_type: Any = np.float32) -> None:
        self.output_type = as_array_dtype("ToTensor", "output_type", output_type)

    def _apply(self, rows: Array, chance: Array) -> Array:
        if rows.ndim not in (3, 4):
            raise self._wrong_shape("an image of shape (H, W) or (H, W, C)", rows)
        images = rows[:, None] if rows.ndim == 3 else rows.transpose(0, 3, 1, 2)
        white = 65535 if rows.dtype.name == "uint16" and not is_served() else 255
        scaled = np.divide(images, white, dtype=np.float32, order="C")
        return scaled.astype(self.output_type.numpy, copy=False)
