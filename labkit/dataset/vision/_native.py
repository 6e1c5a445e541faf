"""MindSpore 1's `c_transforms`, where they differ from the classes that replaced them.

They work on arrays alone, so an image of Pillow's is converted first, and OpenCV does the work.
"""

from typing import Any

from labkit.dataset import vision
from labkit.dataset.steps import as_block
from labkit.dataset.transform import Columns, Operator
from labkit.runtime import checks
from labkit.runtime.dtypes import Array


class Decode(vision.Decode):
    """Decode an image file's bytes to RGB, uint8 of shape (H, W, 3)."""

    def __init__(self, rgb: bool = True) -> None:
        if not checks.boolean("Decode", "rgb", rgb):
            checks.unsupported("Decode", rgb=rgb)
        super().__init__()


def _on_arrays(unified: type[Operator]) -> Any:
    def on_columns(self: Operator, columns: Columns, chance: Array) -> Columns:
        return unified._on_columns(self, as_block(columns), chance)

    summary = f"`vision.{unified.__name__}`, on arrays alone."
    members = {"_on_columns": on_columns, "__doc__": summary, "__module__": __name__}
    return type(unified.__name__, (unified,), members)


AutoContrast = _on_arrays(vision.AutoContrast)
CenterCrop = _on_arrays(vision.CenterCrop)
Crop = _on_arrays(vision.Crop)
Equalize = _on_arrays(vision.Equalize)
HorizontalFlip = _on_arrays(vision.HorizontalFlip)
Invert = _on_arrays(vision.Invert)
Pad = _on_arrays(vision.Pad)
RandomAffine = _on_arrays(vision.RandomAffine)
RandomColor = _on_arrays(vision.RandomColor)
RandomColorAdjust = _on_arrays(vision.RandomColorAdjust)
RandomCrop = _on_arrays(vision.RandomCrop)
RandomHorizontalFlip = _on_arrays(vision.RandomHorizontalFlip)
RandomPosterize = _on_arrays(vision.RandomPosterize)
RandomResizedCrop = _on_arrays(vision.RandomResizedCrop)
RandomRotation = _on_arrays(vision.RandomRotation)
RandomSharpness = _on_arrays(vision.RandomSharpness)
RandomSolarize = _on_arrays(vision.RandomSolarize)
RandomVerticalFlip = _on_arrays(vision.RandomVerticalFlip)
Resize = _on_arrays(vision.Resize)
VerticalFlip = _on_arrays(vision.VerticalFlip)
