"""Transforms for images: arrays of shape (H, W) or (H, W, C) unless stated, or Pillow's images."""

from labkit.dataset.vision.adjustments import (
    AdjustBrightness,
    AdjustContrast,
    AdjustGamma,
    AdjustHue,
    AdjustSaturation,
    AdjustSharpness,
    RandomAdjustSharpness,
    RandomAutoContrast,
    RandomEqualize,
    RandomInvert,
)
from labkit.dataset.vision.boxes import (
    BoundingBoxAugment,
    RandomCropWithBBox,
    RandomHorizontalFlipWithBBox,
    RandomResizedCropWithBBox,
    RandomResizeWithBBox,
    RandomVerticalFlipWithBBox,
    ResizeWithBBox,
)
from labkit.dataset.vision.colour import (
    RandomColor,
    RandomColorAdjust,
    RandomGrayscale,
    RandomSharpness,
)
from labkit.dataset.vision.conversions import Decode, Grayscale, ToNumpy, ToPIL, ToType
from labkit.dataset.vision.crops import Border, CenterCrop, Crop, Pad, RandomCrop
from labkit.dataset.vision.erasing import CutOut, RandomErasing
from labkit.dataset.vision.flips import (
    HorizontalFlip,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    VerticalFlip,
)
from labkit.dataset.vision.geometry import Affine, RandomPerspective, Rotate
from labkit.dataset.vision.levels import (
    AutoContrast,
    Equalize,
    Invert,
    Posterize,
    RandomPosterize,
    RandomSolarize,
    Solarize,
)
from labkit.dataset.vision.mixup import CutMixBatch, ImageBatchFormat, MixUp, MixUpBatch
from labkit.dataset.vision.normalization import HWC2CHW, Normalize, NormalizePad, Rescale, ToTensor
from labkit.dataset.vision.policies import RandomResize, RandomSelectSubpolicy, UniformAugment
from labkit.dataset.vision.regions import Erase, FiveCrop, PadToSize, ResizedCrop, TenCrop
from labkit.dataset.vision.resize import (
    Inter,
    RandomCropDecodeResize,
    RandomResizedCrop,
    Resize,
)
from labkit.dataset.vision.searched import RandAugment, TrivialAugmentWide
from labkit.dataset.vision.spaces import (
    ConvertColor,
    ConvertMode,
    GaussianBlur,
    HsvToRgb,
    LinearTransformation,
    RgbToHsv,
)
from labkit.dataset.vision.warps import RandomAffine, RandomRotation

__all__ = [
    "HWC2CHW",
    "AdjustBrightness",
    "AdjustContrast",
    "AdjustGamma",
    "AdjustHue",
    "AdjustSaturation",
    "AdjustSharpness",
    "Affine",
    "AutoContrast",
    "Border",
    "BoundingBoxAugment",
    "CenterCrop",
    "ConvertColor",
    "ConvertMode",
    "Crop",
    "CutMixBatch",
    "CutOut",
    "Decode",
    "Equalize",
    "Erase",
    "FiveCrop",
    "GaussianBlur",
    "Grayscale",
    "HorizontalFlip",
    "HsvToRgb",
    "ImageBatchFormat",
    "Inter",
    "Invert",
    "LinearTransformation",
    "MixUp",
    "MixUpBatch",
    "Normalize",
    "NormalizePad",
    "Pad",
    "PadToSize",
    "Posterize",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomAutoContrast",
    "RandomColor",
    "RandomColorAdjust",
    "RandomCrop",
    "RandomCropDecodeResize",
    "RandomCropWithBBox",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomHorizontalFlipWithBBox",
    "RandomInvert",
    "RandomPerspective",
    "RandomPosterize",
    "RandomResize",
    "RandomResizeWithBBox",
    "RandomResizedCrop",
    "RandomResizedCropWithBBox",
    "RandomRotation",
    "RandomSelectSubpolicy",
    "RandomSharpness",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomVerticalFlipWithBBox",
    "Rescale",
    "Resize",
    "ResizeWithBBox",
    "ResizedCrop",
    "RgbToHsv",
    "Rotate",
    "Solarize",
    "TenCrop",
    "ToNumpy",
    "ToPIL",
    "ToTensor",
    "ToType",
    "TrivialAugmentWide",
    "UniformAugment",
    "VerticalFlip",
]
