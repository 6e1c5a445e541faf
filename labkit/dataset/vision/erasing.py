"""Blanking out random parts of an image."""

import math
from collections.abc import Sequence

import numpy as np

from labkit.dataset.draws import branch, integers, uniform
from labkit.dataset.transform import Transform
from labkit.dataset.vision import arguments
from labkit.runtime import checks
from labkit.runtime.dtypes import Array


class CutOut(Transform):
    """Set `num_patches` squares of side `length` to zero. They may reach beyond the image.

    With `is_hwc=False`, images are (C, H, W).
    """

    _is_random = True

    def __init__(self, length: int, num_patches: int = 1, is_hwc: bool = True) -> None:
        self.length = checks.integer("CutOut", "length", length, 1)
        self.num_patches = checks.integer("CutOut", "num_patches", num_patches, 1)
        self.is_hwc = self._needs_channels_last = checks.boolean("CutOut", "is_hwc", is_hwc)

    def _apply(self, rows: Array, chance: Array) -> Array:
        layout = "(H, W, C)" if self.is_hwc else "(C, H, W)"
        if rows.ndim != 4:
            raise self._wrong_shape(f"an image of shape {layout}", rows)
        result = rows.copy()
        images = result if self.is_hwc else result.transpose(0, 2, 3, 1)
        height, width = images.shape[1:3]
        if self.length > min(height, width):
            advice = " After HWC2CHW or ToTensor, pass is_hwc=False." if self.is_hwc else ""
            raise self._wrong_shape(f"{layout} with sides of {self.length} or more", rows, advice)
        for patch in range(self.num_patches):
            bottoms = integers(branch(chance, 2 * patch), 0, height + self.length).tolist()
            rights = integers(branch(chance, 2 * patch + 1), 0, width + self.length).tolist()
            for image, bottom, right in zip(images, bottoms, rights, strict=True):
                top, left = max(bottom - self.length, 0), max(right - self.length, 0)
                image[top:bottom, left:right] = 0
        return result


class RandomErasing(Transform):
    """With probability `prob`, fill a rectangle in an image of shape (C, H, W) with `value`.

    The rectangle's share of the area is uniform in `scale`, and its width over its height in
    `ratio`. If none of `max_attempts` fits, nothing is erased. `value` is a level, one for each
    of three channels, or "random" for standard normal noise. With `inplace`, a direct call
    changes its argument; a dataset's source never changes.
    """

    _is_random = True

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: int | str | Sequence[int] = 0,
        inplace: bool = False,
        max_attempts: int = 10,
    ) -> None:
        owner = "RandomErasing"
        self.prob = arguments.probability(owner, prob)
        self.scale = arguments.span(owner, "scale", scale, minimum=0)
        self.ratio = arguments.span(owner, "ratio", ratio, above=0)
        self.value: str | tuple[int, ...]
        if isinstance(value, str):
            self.value = checks.one_of(owner, "value", value, ["random"])
        else:
            arguments.check_length(owner, "value", value, 3)
            self.value = arguments.fill_colour(owner, value, "value")
        self.inplace = self._overwrites_argument = checks.boolean(owner, "inplace", inplace)
        self.max_attempts = checks.integer(owner, "max_attempts", max_attempts, 1)

    def _apply(self, rows: Array, chance: Array) -> Array:
        is_coloured = isinstance(self.value, tuple) and len(set(self.value)) > 1
        # A picture with its channels last would lose whole lines, and nobody would notice.
        has_channels_last = rows.ndim == 4 and rows.shape[3] in (1, 3) and rows.shape[1] > 4
        if rows.ndim != 4 or has_channels_last or (is_coloured and rows.shape[1] != 3):
            layout = "(3, H, W)" if is_coloured else "(C, H, W)"
            raise self._wrong_shape(f"shape {layout}", rows, " Apply it after ToTensor or HWC2CHW.")
        result = rows.copy()
        for index in np.flatnonzero(uniform(chance) < self.prob):
            random = np.random.default_rng(chance[index])
            part = self._part(result[index], random)
            if isinstance(self.value, str):
                part[...] = random.standard_normal(part.shape)
            else:
                part[...] = np.reshape(self.value if is_coloured else self.value[0], (-1, 1, 1))
        return result

    def _part(self, image: Array, random: np.random.Generator) -> Array:
        _, rows, columns = image.shape
        for _ in range(self.max_attempts):
            area, aspect = rows * columns * random.uniform(*self.scale), random.uniform(*self.ratio)
            width = round(math.sqrt(area * aspect))
            height = round(width / aspect)
            if height < rows and width < columns:
                top, left = random.integers([rows - height + 1, columns - width + 1])
                return image[:, top : top + height, left : left + width]
        return image[:, :0]
