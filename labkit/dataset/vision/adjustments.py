"""Changes of colour by a set amount, and changes that apply only now and then."""

from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from labkit.dataset.steps import as_block
from labkit.dataset.transform import Columns, Operator
from labkit.dataset.transforms import RandomApply
from labkit.dataset.vision import arguments
from labkit.dataset.vision.base import ArraysOnly, Stacked
from labkit.dataset.vision.colour import RandomColorAdjust, RandomSharpness
from labkit.dataset.vision.levels import AutoContrast, Equalize, Invert
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from PIL.Image import Image


class _Adjustment(RandomColorAdjust):
    _is_random = False
    _which: ClassVar[int]  # Its place among the arguments of RandomColorAdjust.

    def _set_factor(self, name: str, value: float) -> None:
        self.amount = checks.number(type(self).__name__, name, value, minimum=0)

    def _drawn(self, random: Random) -> list[tuple[int, float]]:
        return [(self._which, self.amount)]


class AdjustBrightness(_Adjustment):
    """Scale the brightness: 0 gives black, and 1 the image."""

    _which = 0

    def __init__(self, brightness_factor: float) -> None:
        self._set_factor("brightness_factor", brightness_factor)


class AdjustContrast(_Adjustment):
    """Scale the contrast: 0 gives one grey, and 1 the image."""

    _which = 1

    def __init__(self, contrast_factor: float) -> None:
        self._set_factor("contrast_factor", contrast_factor)


class AdjustSaturation(_Adjustment):
    """Scale the saturation: 0 gives greys, and 1 the image."""

    _which = 2

    def __init__(self, saturation_factor: float) -> None:
        self._set_factor("saturation_factor", saturation_factor)


class AdjustHue(_Adjustment):
    """Turn the hue by a share of the colour circle, from −0.5 to 0.5."""

    _which = 3

    def __init__(self, hue_factor: float) -> None:
        self.amount = checks.number(
            "AdjustHue", "hue_factor", hue_factor, minimum=-0.5, maximum=0.5
        )


class AdjustSharpness(ArraysOnly, RandomSharpness):
    """Scale the sharpness: 0 blurs, and 1 gives the image."""

    _is_random = False

    def __init__(self, sharpness_factor: float) -> None:
        factor = checks.number("AdjustSharpness", "sharpness_factor", sharpness_factor, minimum=0)
        super().__init__((factor, factor))


class AdjustGamma(Stacked):
    """255·gain·(x/255)^gamma. For floats it is (gain·x)^gamma up to 1, as in MindSpore."""

    _dtypes = ("uint8", "float16", "float32", "float64")

    def __init__(self, gamma: float, gain: float = 1) -> None:
        self.gamma = checks.number("AdjustGamma", "gamma", gamma, minimum=0)
        self.gain = checks.number("AdjustGamma", "gain", gain)

    def _on_images(self, images: Array, chance: Array) -> Array:
        if images.dtype.kind == "f":
            return ((images * self.gain) ** self.gamma).clip(0, 1)
        return self._levels(images).astype(images.dtype)

    def _apply_to_pillow(self, image: "Image", chance: Array) -> "Image":
        return image.point(self._levels(np.arange(256)).tolist() * len(image.getbands()))

    def _levels(self, values: Array) -> Array:
        return (255.999 * self.gain * (values / 255) ** self.gamma).clip(0, 255).astype(int)


class _NowAndThen(RandomApply):
    def __init__(self, transform: Operator, prob: float) -> None:
        super().__init__([transform], arguments.probability(type(self).__name__, prob))

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        return super()._on_columns(as_block(columns), chance)


class RandomInvert(_NowAndThen):
    """`Invert`, with probability `prob`."""

    def __init__(self, prob: float = 0.5) -> None:
        super().__init__(Invert(), prob)


class RandomEqualize(_NowAndThen):
    """`Equalize`, with probability `prob`."""

    def __init__(self, prob: float = 0.5) -> None:
        super().__init__(Equalize(), prob)


class RandomAutoContrast(_NowAndThen):
    """`AutoContrast`, with probability `prob`."""

    def __init__(
        self, cutoff: float = 0.0, ignore: int | Sequence[int] | None = None, prob: float = 0.5
    ) -> None:
        super().__init__(AutoContrast(cutoff, ignore), prob)


class RandomAdjustSharpness(_NowAndThen):
    """`AdjustSharpness`, with probability `prob`."""

    def __init__(self, degree: float, prob: float = 0.5) -> None:
        super().__init__(AdjustSharpness(degree), prob)
