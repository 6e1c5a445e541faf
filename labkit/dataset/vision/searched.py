"""Augmentations that draw from one list of fourteen changes, each with a range of strengths."""

import abc
import math
from random import Random

import numpy as np

from labkit.dataset.transform import Operator
from labkit.dataset.vision import adjustments, arguments
from labkit.dataset.vision.arguments import Fill
from labkit.dataset.vision.base import ArraysOnly
from labkit.dataset.vision.geometry import Affine, Rotate
from labkit.dataset.vision.levels import AutoContrast, Equalize, Posterize, Solarize
from labkit.dataset.vision.resize import Inter
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_FACTORS = {
    "Brightness": adjustments.AdjustBrightness,
    "Color": adjustments.AdjustSaturation,
    "Contrast": adjustments.AdjustContrast,
    "Sharpness": adjustments.AdjustSharpness,
}
_MOVES = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
_CHANGES = ("Identity", *_MOVES, *_FACTORS, "Posterize", "Solarize", "AutoContrast", "Equalize")


class _Searched(ArraysOnly):
    _is_random = True
    _dtypes = ("uint8",)
    _channels = (3,)
    # The strongest of each kind of change.
    _shear, _angle, _factor, _lost_bits = 0.3, 30.0, 0.9, 4

    def __init__(self, num_magnitude_bins: int, interpolation: Inter, fill_value: Fill) -> None:
        owner = type(self).__name__
        self.num_magnitude_bins = checks.integer(owner, "num_magnitude_bins", num_magnitude_bins, 2)
        self.interpolation = Rotate(0, interpolation).resample
        self.fill_value = arguments.fill_colour(owner, fill_value)

    @abc.abstractmethod
    def _farthest_shift(self, side: int) -> float:
        """Return the longest translation along a side, in pixels."""

    def _changed(self, image: Array, magnitude: int, random: Random) -> Array:
        name, strength = random.choice(_CHANGES), magnitude / (self.num_magnitude_bins - 1)
        if name == "Identity":
            return image.copy()
        if name in _MOVES:
            return self._move(name, strength * random.choice((-1, 1)), image)(image)
        if name in _FACTORS:
            change = float(np.float32(self._factor * strength))
            return _FACTORS[name](1 + change * random.choice((-1, 1)))(image)
        if name == "Posterize":
            return Posterize(8 - round(self._lost_bits * strength))(image)
        if name == "Solarize":
            return Solarize(round(255 * (1 - strength), 4))(image)
        return (AutoContrast() if name == "AutoContrast" else Equalize())(image)

    def _move(self, name: str, strength: float, image: Array) -> Operator:
        if name == "Rotate":
            return Rotate(self._angle * strength, self.interpolation, fill_value=self.fill_value)
        axis = "XY".index(name[-1])
        shift, shear, side = [0.0, 0.0], [0.0, 0.0], image.shape[1 - axis]
        if name.startswith("Shear"):
            shear[axis] = math.degrees(self._shear * strength)
        else:
            shift[axis] = float(np.clip(self._farthest_shift(side) * strength / side, -1, 1))
        return Affine(0, shift, 1, shear, self.interpolation, self.fill_value)


class RandAugment(_Searched):
    """Apply `num_ops` random changes, each at `magnitude` of `num_magnitude_bins` strengths."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Inter = Inter.NEAREST,
        fill_value: Fill = 0,
    ) -> None:
        self.num_ops = checks.integer("RandAugment", "num_ops", num_ops, 0)
        self.magnitude = magnitude
        super().__init__(num_magnitude_bins, interpolation, fill_value)
        checks.integer("RandAugment", "magnitude", magnitude, 0, num_magnitude_bins - 1)

    def _farthest_shift(self, side: int) -> float:
        return side * 150 / 331

    def _on_array(self, image: Array, random: Random) -> Array:
        for _ in range(self.num_ops):
            image = self._changed(image, self.magnitude, random)
        return image.copy()


class TrivialAugmentWide(_Searched):
    """Apply one random change, at a random one of `num_magnitude_bins` strengths."""

    _shear, _angle, _factor, _lost_bits = 0.99, 135.0, 0.99, 6

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Inter = Inter.NEAREST,
        fill_value: Fill = 0,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill_value)

    def _farthest_shift(self, side: int) -> float:
        return 32

    def _on_array(self, image: Array, random: Random) -> Array:
        return self._changed(image, random.randrange(self.num_magnitude_bins), random)
