"""Mixing the images of a batch with each other."""

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.steps import as_block
from labkit.dataset.transform import Columns, Operator, gathered
from labkit.runtime import checks
from labkit.runtime.dtypes import Array


class MixUpBatch(Operator):
    """λ·batch + (1 − λ)·(the batch shuffled), with λ from Beta(alpha, alpha) for each batch.

    It takes two columns after `batch`: images, which keep their dtype, and one-hot labels, which
    become float32.
    """

    _is_random = True

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = checks.number("MixUpBatch", "alpha", alpha, above=0)

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        self._expect_columns(2, columns)
        images, labels = map(blocks.rows_of, as_block(columns))
        mixed = [self._mixed(*each) for each in zip(images, labels, chance.tolist(), strict=True)]
        return tuple(gathered(list(column)) for column in zip(*mixed, strict=True))

    def _mixed(self, images: Array, labels: Array, seed: int) -> tuple[Array, Array]:
        if images.ndim != 4:
            raise self._wrong_shape("a batch of images", images[None], " Apply it after batch().")
        if labels.ndim not in (2, 3) or len(labels) != len(images):
            expected = f"labels of shape ({len(images)}, classes)"
            raise self._wrong_shape(expected, labels[None], " Apply OneHot before batch().")
        random = np.random.default_rng(seed)
        share = np.float32(random.beta(self.alpha, self.alpha))
        partners = random.permutation(len(images))
        blend, targets = (share * each + (1 - share) * each[partners] for each in (images, labels))
        if images.dtype.kind != "f":
            blend = np.rint(blend)
        return blend.astype(images.dtype, copy=False), targets.astype(np.float32, copy=False)
