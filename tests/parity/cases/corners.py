"""Unusual types and values in the usual operators."""

import numpy as np

from tests.parity.expressions import BOTH, CLASSIC, CURRENT, Expressions
from tests.parity.table import Table

CASES = Table()
compare = Expressions(
    CASES,
    w=lambda random: random.randint(40000, 2**16, (3, 4)).astype(np.uint16),
    d=lambda random: random.randint(2**31, 2**32, (3, 4), np.uint32),
)

compare.values(
    CLASSIC,
    """
    ops.Add()(m, True)  ops.Mul()(i, False)  ops.Sub()(True, m)
    ops.clip_by_value(h, -1e9, 1e9)  h.clip(-1e9, 1.0)  ops.clamp(h, -1e9)
    ops.pad(h, (1, 0), value=-1e9)  ops.hardtanh(h, -1e9, 1e9)  ops.threshold(h, 1.0, -1e9)
    h.fill(-1e9)  ops.index_fill(h, 0, k[:1], 1e9)
    ops.AddN()([d, d])  ops.BiasAdd()(w, w[0])  ops.MaskedSelect()(d, b)  ops.Cummax(1)(w)
    ops.StridedSlice()(d, (0, 2), (2, 0), (1, -1))  w[:, ::-1]  ops.AssignAdd()(P(d), d)
    mnp.abs(d)  mnp.argmax(w)  mnp.diff(w)
    """,
)
compare.gradients(CLASSIC, "(m - ops.stop_gradient(m) + b).clip(0, 2)")
compare.values(
    BOTH,
    """
    ops.Transpose()(m, (1, 0)).asnumpy().flags.c_contiguous
    nn.Conv2d(3, 2, 1)(x).asnumpy().flags.c_contiguous
    """,
)
compare.refusals(CLASSIC, "ops.norm(v, 'fro')  ops.norm(m, dim=(0, -2))")
compare.values(CURRENT, "ops.clip_by_global_norm((m, v), T(0.5))  nn.ConstantPad1d(1, -1e9)(h)")
