"""Transforms for images: arrays of shape (H, W) or (H, W, C) unless stated, or Pillow's images."""

from labkit.dataset.vision.colour import (
    RandomColor,
    RandomColorAdjust,
    RandomGrayscale,
    RandomSharpness,
)
from labkit.dataset.vision.converting import Grayscale, ToNumpy
from labkit.dataset.vision.cropping import Border, CenterCrop, Crop, Pad, RandomCrop
from labkit.dataset.vision.decoding import Decode, ToPIL
from labkit.dataset.vision.erasing import CutOut, RandomErasing
from labkit.dataset.vision.flipping import (
    HorizontalFlip,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    VerticalFlip,
)
from labkit.dataset.vision.levels import (
    AutoContrast,
    Equalize,
    Invert,
    RandomPosterize,
    RandomSolarize,
)
from labkit.dataset.vision.mixing import MixUpBatch
from labkit.dataset.vision.policies import RandomResize, RandomSelectSubpolicy
from labkit.dataset.vision.resizing import (
    Inter,
    RandomCropDecodeResize,
    RandomResizedCrop,
    Resize,
)
from labkit.dataset.vision.scaling import HWC2CHW, Normalize, NormalizePad, Rescale, ToTensor
from labkit.dataset.vision.warping import RandomAffine, RandomRotation

__all__ = [
    "HWC2CHW",
    "AutoContrast",
    "Border",
    "CenterCrop",
    "Crop",
    "CutOut",
    "Decode",
    "Equalize",
    "Grayscale",
    "HorizontalFlip",
    "Inter",
    "Invert",
    "MixUpBatch",
    "Normalize",
    "NormalizePad",
    "Pad",
    "RandomAffine",
    "RandomColor",
    "RandomColorAdjust",
    "RandomCrop",
    "RandomCropDecodeResize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSelectSubpolicy",
    "RandomSharpness",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Rescale",
    "Resize",
    "ToNumpy",
    "ToPIL",
    "ToTensor",
    "VerticalFlip",
]
