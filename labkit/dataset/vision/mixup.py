"""Mixing the images of a batch with each other."""

import enum

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.steps import as_block
from labkit.dataset.transform import Columns, Operator, gathered_columns
from labkit.dataset.vision.arguments import probability
from labkit.runtime import checks
from labkit.runtime.dtypes import Array


class MixUpBatch(Operator):
    """λ·batch + (1 − λ)·(the batch shuffled), with λ from Beta(alpha, alpha) for each batch.

    It takes two columns after `batch`: images, which keep their dtype, and one-hot labels, which
    become float32.
    """

    _is_random = True

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = checks.number(type(self).__name__, "alpha", alpha, above=0)

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        self._expect_columns(2, columns)
        images, labels = map(blocks.rows_of, as_block(columns))
        mixed = [self._mixed(*each) for each in zip(images, labels, chance.tolist(), strict=True)]
        return gathered_columns(mixed)

    def _mixed(self, images: Array, labels: Array, seed: int) -> tuple[Array, Array]:
        if images.ndim != 4:
            raise self._wrong_shape("a batch of images", images[None], " Apply it after batch().")
        if labels.ndim not in (2, 3) or len(labels) != len(images):
            expected = f"labels of shape ({len(images)}, classes)"
            raise self._wrong_shape(expected, labels[None], " Apply OneHot before batch().")
        return self._blended(images, labels, np.random.default_rng(seed))

    def _blended(
        self, images: Array, labels: Array, random: np.random.Generator
    ) -> tuple[Array, Array]:
        share = np.float32(random.beta(self.alpha, self.alpha))
        partners = random.permutation(len(images))
        blend, targets = (share * each + (1 - share) * each[partners] for each in (images, labels))
        if images.dtype.kind != "f":
            blend = np.rint(blend)
        return blend.astype(images.dtype, copy=False), targets.astype(np.float32, copy=False)


class ImageBatchFormat(enum.IntEnum):
    """The order of the axes in a batch of images."""

    NHWC = 0
    NCHW = 1


class CutMixBatch(MixUpBatch):
    """With probability `prob`, paste into each image a rectangle from another of its batch.

    Its area is 1 − λ of the image's before clipping, with λ from
    Beta(alpha, alpha). The one-hot labels are mixed by area, and become float32.
    """

    def __init__(
        self, image_batch_format: ImageBatchFormat, alpha: float = 1.0, prob: float = 1.0
    ) -> None:
        self.image_batch_format = checks.instance(
            "CutMixBatch", "image_batch_format", image_batch_format, ImageBatchFormat
        )
        super().__init__(alpha)
        self.prob = probability("CutMixBatch", prob)

    def _blended(
        self, images: Array, labels: Array, random: np.random.Generator
    ) -> tuple[Array, Array]:
        channels = 3 if self.image_batch_format is ImageBatchFormat.NHWC else 1
        if images.shape[channels] not in (1, 3):
            expected = f"a batch in {self.image_batch_format.name} with 1 or 3 channels"
            raise self._wrong_shape(expected, images[None])
        mixed, targets = images.copy(), labels.astype(np.float32)
        source, canvas = np.moveaxis(images, channels, 3), np.moveaxis(mixed, channels, 3)
        size = np.array(source.shape[1:3])
        for index, partner in enumerate(random.permutation(len(images))):
            if random.random() < self.prob:
                half = (size * np.sqrt(1 - random.beta(self.alpha, self.alpha))).astype(int) // 2
                centre = random.integers(0, size, endpoint=True)
                starts, ends = np.clip([centre - half, centre + half], 0, size - 1)
                (top, left), (bottom, right) = starts, np.maximum(ends, starts + 1)
                canvas[index, top:bottom, left:right] = source[partner, top:bottom, left:right]
                share = (bottom - top) * (right - left) / size.prod()
                targets[index] = (1 - share) * labels[index] + share * labels[partner]
        return mixed, targets


class MixUp:
    """λ·row + (1 − λ)·partner, for a batch of images and one-hot labels, with a λ for each row.

    The partner is the next row or, unless `is_single`, the same row of the previous result.
    """

    def __init__(self, batch_size: int, alpha: float, is_single: bool = True) -> None:
        self.batch_size = checks.integer("MixUp", "batch_size", batch_size, 1)
        self.alpha = checks.number("MixUp", "alpha", alpha, above=0)
        self.is_single = checks.boolean("MixUp", "is_single", is_single)
        self._previous: tuple[Array, ...] = ()

    def __call__(self, image: Array, label: Array) -> tuple[Array, ...]:
        if (image.ndim, label.ndim) != (4, 2) or not len(image) == len(label) == self.batch_size:
            raise ValueError(
                f"MixUp: expected {self.batch_size} images and one-hot labels, but got the shapes "
                f"{image.shape} and {label.shape}. Apply it after batch(drop_remainder=True)."
            )
        shares, own = np.random.beta(self.alpha, self.alpha, self.batch_size), (image, label)
        partners = [np.roll(each, -1, 0) for each in own] if self.is_single else self._previous
        self._previous = tuple(
            (shares * mine.T + (1 - shares) * other.T).T
            for mine, other in zip(own, partners or own, strict=True)
        )
        return tuple(each.copy() for each in self._previous)
