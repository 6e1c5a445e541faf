"""MindSpore 1's `transforms.py_transforms`, where they differ from those that replaced them."""

import numpy as np

from labkit.dataset import transforms
from labkit.runtime.dtypes import Array


class Compose(transforms.Compose):
    """Apply transforms one after another. Called directly, it returns a tuple even of one value."""

    _unpacks_one_value = False


class OneHotOp(transforms.OneHot):
    """Add an axis of classes to labels of any shape. The result is float64."""

    def _apply(self, rows: Array, chance: Array) -> Array:
        hot = super()._apply(rows.ravel(), chance)
        return hot.reshape(*rows.shape, self.num_classes).astype(np.float64)
