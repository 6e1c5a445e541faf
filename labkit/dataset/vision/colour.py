"""Random changes of brightness, contrast, colour and sharpness."""

from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from labkit.dataset.vision import arguments
from labkit.dataset.vision.arguments import Span
from labkit.dataset.vision.base import OneByOne
from labkit.formats.pixels import in_8_bits
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import is_served

if TYPE_CHECKING:
    from PIL.Image import Image

_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


class RandomColorAdjust(OneByOne):
    """Change brightness, contrast, saturation and hue by uniform amounts, in a random order.

    The first three are factors, where a number x means (max(0, 1 − x), 1 + x). `hue` is a share
    of the colour circle, from −0.5 to 0.5, where x means (−x, x).
    """

    _is_random = True
    _dtypes = ("uint8", "float32")
    _channels = (3,)

    def __init__(
        self,
        brightness: float | Sequence[float] = (1, 1),
        contrast: float | Sequence[float] = (1, 1),
        saturation: float | Sequence[float] = (1, 1),
        hue: float | Sequence[float] = (0, 0),
    ) -> None:
        self.brightness = _factors("brightness", brightness)
        self.contrast = _factors("contrast", contrast)
        self.saturation = _factors("saturation", saturation)
        shares = arguments.span_around_zero("RandomColorAdjust", "hue", hue)
        self.hue = arguments.span("RandomColorAdjust", "hue", shares, minimum=-0.5, maximum=0.5)

    def _on_array(self, image: Array, random: Random) -> Array:
        changes = (_with_brightness, _with_contrast, _with_saturation, _with_hue)
        result = image
        for which, amount in self._drawn(random):
            if amount != (0 if changes[which] is _with_hue else 1):
                result = changes[which](result, amount)
        return image.copy() if result is image else result

    def _on_pillow(self, image: "Image", random: Random) -> "Image":
        from PIL import ImageEnhance

        enhancers = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
        for which, amount in self._drawn(random):
            if which < len(enhancers):
                image = enhancers[which](image).enhance(amount)
            elif image.mode not in ("1", "L", "I", "F"):
                # Even by 0, as in MindSpore: the way through HSV changes a few levels.
                turned = image.convert("HSV").point(_hue_table(amount).T.ravel().tolist())
                image = turned.convert(image.mode)
        return image

    def _drawn(self, random: Random) -> list[tuple[int, float]]:
        spans = (self.brightness, self.contrast, self.saturation, self.hue)
        amounts = [(which, random.uniform(*span)) for which, span in enumerate(spans)]
        random.shuffle(amounts)
        return amounts


class RandomColor(OneByOne):
    """Scale the saturation by a uniform factor in `degrees`: 0 gives grey, and 1 the image."""

    _is_random = True
    _dtypes = ("uint8", "uint16", "float32")
    _channels = (3,)

    def __init__(self, degrees: Sequence[float] = (0.1, 1.9)) -> None:
        arguments.check_length("RandomColor", "degrees", degrees, 2)
        self.degrees = arguments.span("RandomColor", "degrees", degrees, minimum=0)

    def _on_array(self, image: Array, random: Random) -> Array:
        import cv2

        factor = np.float32(random.uniform(*self.degrees))
        return cv2.addWeighted(image, float(factor), _grey(image), float(1 - factor), 0)

    def _on_pillow(self, image: "Image", random: Random) -> "Image":
        from PIL import ImageEnhance

        return ImageEnhance.Color(image).enhance(random.uniform(*self.degrees))


class RandomSharpness(OneByOne):
    """Sharpen by a uniform factor in `degrees`: 0 blurs, and 1 gives the image."""

    _is_random = True

    def __init__(self, degrees: Sequence[float] = (0.1, 1.9)) -> None:
        arguments.check_length("RandomSharpness", "degrees", degrees, 2)
        self.degrees = arguments.span("RandomSharpness", "degrees", degrees, minimum=0)

    def _on_array(self, image: Array, random: Random) -> Array:
        import cv2

        factor = float(np.float32(random.uniform(*self.degrees)))
        blurred = image.copy()  # Its edge stays as it is.
        blurred[1:-1, 1:-1] = cv2.filter2D(image, -1, _SMOOTHING).reshape(image.shape)[1:-1, 1:-1]
        return cv2.addWeighted(image, factor, blurred, 1 - factor, 0)

    def _on_pillow(self, image: "Image", random: Random) -> "Image":
        from PIL import ImageEnhance

        return ImageEnhance.Sharpness(image).enhance(random.uniform(*self.degrees))


class RandomGrayscale(OneByOne):
    """With probability `prob`, put 0.299·R + 0.587·G + 0.114·B in all three channels."""

    _is_random = True
    _dtypes = ("uint8",)
    _channels = (1, 3)

    def __init__(self, prob: float = 0.1) -> None:
        self.prob = arguments.probability("RandomGrayscale", prob)

    def _on_array(self, image: Array, random: Random) -> Array:
        import PIL.Image

        if image.shape[2] == 1:
            return image.copy()
        return np.array(self._on_pillow(PIL.Image.fromarray(image), random))

    def _on_pillow(self, image: "Image", random: Random) -> "Image":
        image = image if is_served() else in_8_bits(image)
        if image.mode == "L" or random.random() >= self.prob:
            return image
        return image.convert("L").convert("RGB")


def _factors(name: str, value: float | Sequence[float]) -> Span:
    if isinstance(value, tuple | list):
        return arguments.span("RandomColorAdjust", name, value, minimum=0)
    reach = checks.number("RandomColorAdjust", name, value, minimum=0)
    return max(0.0, 1 - reach), 1 + reach


def _grey(image: Array) -> Array:
    import cv2

    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def _blend(base: Array, image: Array, factor: float) -> Array:
    import cv2

    single = float(np.float32(factor))
    return cv2.addWeighted(base, 1 - single, image, single, 0)


def _with_brightness(image: Array, factor: float) -> Array:
    return _blend(np.zeros_like(image), image, factor)


def _with_contrast(image: Array, factor: float) -> Array:
    import cv2

    mean = cv2.mean(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))[0]
    return _blend(
        np.full_like(image, round(mean) if image.dtype == np.uint8 else mean), image, factor
    )


def _with_saturation(image: Array, factor: float) -> Array:
    return _blend(_grey(image), image, factor)


def _with_hue(image: Array, share: float) -> Array:
    import cv2

    hsv: Array = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
    if image.dtype == np.uint8:
        hsv = cv2.LUT(hsv, _hue_table(share)[None])
    else:
        hsv[..., 0] = (hsv[..., 0] + 360 * share) % 360
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)


def _hue_table(share: float) -> Array:
    """Return the new hue, saturation and value for each of the 256 levels."""
    return ((np.arange(256)[:, None] + [int(share * 255), 0, 0]) % 256).astype(np.uint8)
