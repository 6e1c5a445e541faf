"""Transforms of two columns: an image, and its boxes as rows (x, y, width, height, ...)."""

import abc
from collections.abc import Sequence
from random import Random

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.draws import branch, integers, uniform
from labkit.dataset.steps import as_block
from labkit.dataset.transform import Columns, Operation, Operator, gathered_columns
from labkit.dataset.transforms import RandomApply
from labkit.dataset.vision import arguments
from labkit.dataset.vision.arguments import Fill, Size
from labkit.dataset.vision.crops import Border, RandomCrop
from labkit.dataset.vision.resize import OPENCV_METHODS, Inter, RandomResizedCrop, Resize
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_Pair = tuple[Array, Array]


class _WithBoxes(Operator):
    _is_random = True
    _needs_channels_last = True

    @abc.abstractmethod
    def _on_pair(self, image: Array, boxes: Array, chance: Array) -> _Pair:
        """Transform one row. `boxes` is a copy, and may be changed."""

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        self._expect_columns(2, columns)
        rows = enumerate(zip(*map(blocks.rows_of, as_block(columns)), strict=True))
        pairs = [
            self._on_pair(image, self._checked(image, boxes), chance[at : at + 1])
            for at, (image, boxes) in rows
        ]
        return gathered_columns(pairs)

    def _checked(self, image: Array, boxes: Array) -> Array:
        self._expect_channels_last(image.shape)
        if image.ndim not in (2, 3):
            raise self._wrong_shape("an image of shape (H, W) or (H, W, C)", image[None])
        if boxes.ndim != 2 or boxes.shape[1] < 4:
            raise self._wrong_shape("boxes as rows (x, y, width, height, ...)", boxes[None])
        if (boxes[:, :4] < 0).any() or (boxes[:, :2] + boxes[:, 2:4] > image.shape[1::-1]).any():
            raise ValueError(
                f"{type(self).__name__}: a box (x, y, width, height) is out of the bounds of an "
                f"image of shape {image.shape}."
            )
        return boxes.astype(np.float32)


class _FlipWithBoxes(_WithBoxes):
    _axis: int

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = arguments.probability(type(self).__name__, prob)

    def _on_pair(self, image: Array, boxes: Array, chance: Array) -> _Pair:
        if uniform(chance)[0] >= self.prob:
            return image.copy(), boxes
        start = 1 - self._axis
        boxes[:, start] = image.shape[self._axis] - (boxes[:, start] + boxes[:, start + 2])
        return np.flip(image, self._axis).copy(), boxes


class RandomHorizontalFlipWithBBox(_FlipWithBoxes):
    """Mirror an image and its boxes left and right, with probability `prob`."""

    _axis = 1


class RandomVerticalFlipWithBBox(_FlipWithBoxes):
    """Mirror an image and its boxes top and bottom, with probability `prob`."""

    _axis = 0


class ResizeWithBBox(_WithBoxes):
    """`Resize` an image and its boxes."""

    _is_random = False

    def __init__(self, size: Size, interpolation: Inter = Inter.LINEAR) -> None:
        self.resize = Resize(size, interpolation)

    def _on_pair(self, image: Array, boxes: Array, chance: Array) -> _Pair:
        return _resized(self.resize, image, boxes)


class RandomResizeWithBBox(_WithBoxes):
    """`RandomResize` an image and its boxes."""

    def __init__(self, size: Size) -> None:
        self._choices = [Resize(size, method) for method in OPENCV_METHODS]
        self.size = size

    def _on_pair(self, image: Array, boxes: Array, chance: Array) -> _Pair:
        return _resized(self._choices[integers(chance, 0, len(self._choices) - 1)[0]], image, boxes)


class RandomCropWithBBox(_WithBoxes):
    """`RandomCrop` an image and its boxes. Boxes that fall outside are dropped."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill_value: Fill = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        self.crop = RandomCrop(size, padding, pad_if_needed, fill_value, padding_mode)

    def _on_pair(self, image: Array, boxes: Array, chance: Array) -> _Pair:
        cropped = self.crop._apply_to_row(image, chance)
        before, after = np.reshape(self.crop.padding, (2, 2))
        size, padded = cropped.shape[1::-1], image.shape[1::-1] + before + after
        lacking = (size - padded).clip(0)
        width, height = (padded + 2 * lacking).tolist()
        (top,), (left,) = self.crop._corners(height, width, chance)
        return cropped, _within(boxes, (left, top) - before - lacking, size)


class RandomResizedCropWithBBox(_WithBoxes):
    """`RandomResizedCrop` an image and its boxes. Boxes that fall outside are dropped."""

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Inter = Inter.BILINEAR,
        max_attempts: int = 10,
    ) -> None:
        self.crop = RandomResizedCrop(size, scale, ratio, interpolation, max_attempts)
        self._resize = Resize(self.crop.size, interpolation)

    def _on_pair(self, image: Array, boxes: Array, chance: Array) -> _Pair:
        random = Random(int(chance[0]))
        top, left, height, width = self.crop._part(
            len(image), image.shape[1], random, is_pillow=False
        )
        part = image[top : top + height, left : left + width]
        return _resized(self._resize, part, _within(boxes, (left, top), (width, height)))


class BoundingBoxAugment(_WithBoxes):
    """Transform the inside of each box with probability `ratio`, and resize it to fit again."""

    def __init__(self, transform: Operation, ratio: float = 0.3) -> None:
        self.transform = transform
        self.ratio = checks.number("BoundingBoxAugment", "ratio", ratio, minimum=0, maximum=1)
        self._step = RandomApply([transform], self.ratio)
        self._holds_user_code = self._step._holds_user_code

    def _on_pair(self, image: Array, boxes: Array, chance: Array) -> _Pair:
        image = image.copy()
        for number, (left, top, width, height) in enumerate(boxes[:, :4].astype(int).tolist()):
            if (part := image[top : top + height, left : left + width]).size:
                changed = as_block(self._step._on_columns((part[None],), branch(chance, number)))
                part[...] = Resize((height, width))(changed[0][0])
        return image, boxes


def _resized(resize: Resize, image: Array, boxes: Array) -> _Pair:
    resized = resize(image)
    boxes[:, :4] *= np.tile(np.divide(resized.shape[1::-1], image.shape[1::-1]), 2)
    return resized, boxes


def _within(boxes: Array, corner: Sequence[int] | Array, size: Sequence[int]) -> Array:
    """Return what a window holds of the boxes, measured from its corner (x, y)."""
    starts = boxes[:, :2] - corner
    ends = starts + boxes[:, 2:4]
    touches = ((ends >= 0) & (starts <= size)).all(1)
    starts, ends = starts.clip(0, size), ends.clip(0, size)
    boxes[:, :2], boxes[:, 2:4] = starts, ends - starts
    return boxes[touches]
