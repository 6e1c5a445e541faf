"""MindSpore 1's `vision.py_transforms`, where they differ from the classes that replaced them.

They take Pillow's images until `ToTensor`, and arrays of shape (C, H, W) after it.
"""

from collections.abc import Sequence

import numpy as np

from labkit.dataset import vision
from labkit.runtime.dtypes import Array


class Decode(vision.Decode):
    """Decode an image file's bytes to an RGB image of Pillow's."""

    def __init__(self) -> None:
        super().__init__(to_pil=True)


class Normalize(vision.Normalize):
    """(x − mean)/std for each channel of a floating-point (C, H, W), whose type is kept."""

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(mean, std, is_hwc=False)

    def _apply(self, rows: Array, chance: Array) -> Array:
        if rows.dtype.kind != "f":
            raise TypeError(
                f"Normalize: expected floats, but got {rows.dtype}. Use ToTensor first."
            )
        normalized = super()._apply(rows, chance)
        if rows.dtype != np.float64:
            return normalized.astype(rows.dtype, copy=False)
        mean, std = np.array([self.mean, self.std])[..., None, None]
        return (rows - mean) / std


class NormalizePad(vision.NormalizePad):
    """`Normalize`, then add a channel of zeros."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], dtype: str = "float32") -> None:
        super().__init__(mean, std, dtype, is_hwc=False)


class Cutout(vision.CutOut):
    """Set `num_patches` squares of a (C, H, W) to zero."""

    def __init__(self, length: int, num_patches: int = 1) -> None:
        super().__init__(length, num_patches, is_hwc=False)
