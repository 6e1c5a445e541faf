"""Which of several equal elements is picked, and which gets the gradient."""

import numpy as np

from tests.parity.expressions import CURRENT, Expressions
from tests.parity.table import Table

CASES = Table(is_served=True)
compare = Expressions(
    CASES,
    t=lambda random: random.randint(0, 4, (3, 40)).astype(np.float32),
    z=lambda random: random.randint(0, 2, (1, 2, 5, 6)).astype(np.float32),
    e=lambda random: np.float32([[4, 4, 1, np.nan], [1, -np.inf, 0, 0], [2, 2, 2, 0]]),
)

compare.gradients(
    CURRENT,
    """
    ops.TopK(False)(t, 40)  ops.TopK(True)(t, 40)  ops.topk(t, 3, 0, False, False)
    ops.topk(t, 40, largest=False)  t.topk(3, 0)  ops.sort(t)  ops.sort(t, 0, True)  ops.msort(t)
    ops.max(t, 1)  ops.min(t, 0)  ops.max(t)  t.max()  t.min(axis=1)  t.max(1)  t.amax(1)
    ops.aminmax(t, axis=1)  ops.aminmax(t, axis=1)[1]  ops.aminmax(t, axis=None)
    ops.ArgMinWithValue(1)(t)  ops.median(t)  ops.Median(True)(t)[0]  ops.nanmedian(t)
    ops.operations.nn_ops.NthElement()(t, 2)  ops.operations.nn_ops.NthElement(True)(t, 20)
    ops.norm(t, np.inf, 1)  ops.norm(t[0] + 1, -np.inf)  ops.maximum(t[0], t[1])
    ops.hardtanh(t, 1, 2)  mnp.clip(t, 1, 2)  t.clamp(1, 2)  ops.clip_by_value(t, 1, 2)
    ops.MaxPool(3, 2, 'same')(z)  ops.MaxPoolWithArgmax(2, 2)(z)
    ops.adaptive_max_pool2d(z, 2, True)
    """,
)
compare.values(
    CURRENT,
    """
    t.argmax(1), t.argmin(1), mnp.argmin(t, 1), t.argsort(descending=True, stable=True)
    ops.cummax(t, 1)  ops.unique(t[0])  t[0].unique_consecutive(True, True)
    t.argmax_with_value(None)  t.argmin_with_value(None, True)  t.max(return_indices=True)
    ops.intopk(e, k * 0, 2)  ops.searchsorted(T([0.0, 1, 1, 3, 3]), t, right=True)
    """,
)
