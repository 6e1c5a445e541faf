"""Transforms for images, which are arrays of shape (H, W) or (H, W, C) unless stated."""

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.dataset.transform import Transform
from labkit.runtime import checks
from labkit.runtime.dtypes import Array, as_dtype

__all__ = ["HWC2CHW", "Inter", "Normalize", "RandomHorizontalFlip", "Rescale", "Resize", "ToTensor"]


class Inter(enum.IntEnum):
    """Ways to interpolate. All are OpenCV's, without antialiasing."""

    NEAREST = 0
    BILINEAR = 2
    LINEAR = 2
    BICUBIC = 3
    CUBIC = 3
    AREA = 4

    def __str__(self) -> str:
        return f"Inter.{self.name}"


class _Spatial(Transform):
    """A transform of height and width. Axes before the last three, as in a batch, are kept."""

    _needs_channels_last = True

    def _as_images(self, rows: Array) -> Array:
        """Return the rows with the axes (N, H, W, C)."""
        if rows.ndim < 3 or not rows.size:
            raise self._wrong_shape("an image of shape (H, W) or (H, W, C)", rows)
        return rows[..., None] if rows.ndim == 3 else rows.reshape(-1, *rows.shape[-3:])

    def _as_rows(self, images: Array, rows: Array) -> Array:
        if rows.ndim == 3:
            return images[..., 0]
        return images.reshape(*rows.shape[:-3], *images.shape[1:])


class Resize(_Spatial):
    """Resize to (height, width), or so that the shorter side is `size`. The dtype is kept.

    >>> Resize((32, 32))(np.zeros((28, 28, 1), np.uint8)).shape
    (32, 32, 1)
    """

    def __init__(self, size: int | Sequence[int], interpolation: Inter = Inter.LINEAR) -> None:
        pair = checks.int_tuple("Resize", "size", size, 2, 1)
        self.size = pair[0] if checks.is_int(size) else pair
        self.interpolation = checks.instance(
            "Resize", "interpolation", interpolation, Inter, "a member of vision.Inter"
        )

    def _apply(self, rows: Array, chance: Array) -> Array:
        import cv2

        images = np.ascontiguousarray(self._as_images(rows))
        if images.dtype not in (np.uint8, np.uint16, np.int16, np.float32, np.float64):
            raise TypeError(
                f"Resize: expected uint8, uint16, int16, float32 or float64, but got {rows.dtype}."
            )
        method = {
            Inter.NEAREST: cv2.INTER_NEAREST,
            Inter.BILINEAR: cv2.INTER_LINEAR,
            Inter.BICUBIC: cv2.INTER_CUBIC,
            Inter.AREA: cv2.INTER_AREA,
        }[self.interpolation]
        height, width = self._output_size(*images.shape[1:3])
        resized = np.empty((len(images), height, width, images.shape[3]), images.dtype)
        used_ipp = cv2.ipp.useIPP()
        cv2.ipp.setUseIPP(False)  # Intel's kernels round differently, and MindSpore lacks them.
        try:
            for image, output in zip(images, resized, strict=True):
                cv2.resize(image, (width, height), output, 0, 0, method)
        finally:
            cv2.ipp.setUseIPP(used_ipp)
        return self._as_rows(resized, rows)

    def _output_size(self, height: int, width: int) -> Sequence[int]:
        if not isinstance(self.size, int):
            return self.size
        longer = int(self.size * max(height, width) / min(height, width))
        return (self.size, longer) if height < width else (longer, self.size)


class RandomHorizontalFlip(_Spatial):
    """Mirror left and right, with probability `prob`."""

    _is_random = True

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = checks.number("RandomHorizontalFlip", "prob", prob, minimum=0, maximum=1)

    def _apply(self, rows: Array, chance: Array) -> Array:
        images = self._as_images(rows).copy()
        chosen = (chance < self.prob).repeat(len(images) // len(rows))
        images[chosen] = images[chosen, :, ::-1]
        return self._as_rows(images, rows)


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
        for name, values in (("mean", mean), ("std", std)):
            if not isinstance(values, list | tuple | np.ndarray):
                expected = "a list with a number for each channel"
                raise TypeError(checks.complaint("Normalize", name, expected, values))
        self.mean = [checks.number("Normalize", "mean", value) for value in mean]
        self.std = [checks.number("Normalize", "std", value, above=0) for value in std]
        if len(mean) != len(std) or not len(mean):
            raise ValueError(
                f"Normalize: 'mean' and 'std' need a number for each channel, but have "
                f"{len(mean)} and {len(std)}."
            )
        self._is_hwc = self._is_elementwise = checks.boolean("Normalize", "is_hwc", is_hwc)

    def _apply(self, rows: Array, chance: Array) -> Array:
        if rows.ndim < 3:
            raise self._wrong_shape("an image with two axes or more", rows)
        channels = 1 if rows.ndim == 3 else rows.shape[-1 if self._is_hwc else -3]
        if len(self.mean) not in (1, channels):
            layout = "(H, W, {})" if self._is_hwc else "({}, H, W)"
            advice = " After HWC2CHW or ToTensor, pass is_hwc=False." if self._is_hwc else ""
            raise self._wrong_shape(f"shape {layout.format(len(self.mean))}", rows, advice)
        shape = (-1,) if self._is_hwc else (-1, 1, 1)
        mean, std = (np.array(each, np.float32).reshape(shape) for each in (self.mean, self.std))
        centred = np.subtract(rows, mean, dtype=np.float32)
        centred /= std
        return centred


class HWC2CHW(Transform):
    """Move the channels first. An image of shape (H, W) is left as it is."""

    _puts_channels_first = True

    def _apply(self, rows: Array, chance: Array) -> Array:
        if rows.ndim not in (3, 4):
            advice = " Apply it before batch()." if rows.ndim == 5 else ""
            raise self._wrong_shape("an image of shape (H, W, C)", rows, advice)
        return rows if rows.ndim == 3 else np.ascontiguousarray(rows.transpose(0, 3, 1, 2))


class ToTensor(Transform):
    """Divide by 255 and move the channels first, giving (C, H, W) even for (H, W)."""

    _puts_channels_first = True

    def __init__(self, output_type: Any = np.float32) -> None:
        self.output_type = as_dtype(output_type, "ToTensor", "output_type")
        if self.output_type.numpy is None:
            raise TypeError(f"ToTensor: datasets hold NumPy arrays, which lack {self.output_type}.")

    def _apply(self, rows: Array, chance: Array) -> Array:
        if rows.ndim not in (3, 4):
            raise self._wrong_shape("an image of shape (H, W) or (H, W, C)", rows)
        images = rows[:, None] if rows.ndim == 3 else rows.transpose(0, 3, 1, 2)
        scaled = np.divide(images, 255, dtype=np.float32, order="C")
        return scaled.astype(self.output_type.numpy, copy=False)
