"""Operands of mixed kinds, and lists within an index."""

import numpy as np

from tests.parity.expressions import BOTH, CURRENT, Expressions
from tests.parity.table import Table

CASES = Table()
compare = Expressions(CASES)

for symbol in ("+", "-", "*", "//", "%", "**"):
    compare.values(BOTH, f"True {symbol} j, j {symbol} True, True {symbol} p, p {symbol} True")
    compare.values(BOTH, f"h {symbol} T(2.0), T(2.0) {symbol} h, j {symbol} T(2)")
compare.values(
    BOTH,
    """
    True / p, p / True, h / T(2.0)  j + [1, 2, 3, 4], (1, 2, 3, 4) - j, h + [1.0, 2.0, 3.0, 4.0]
    ops.Add()(h, T(2.0)), ops.Mul()(h, T(2.0)), ops.RealDiv()(h, T(2.0)), ops.maximum(h, T(2.0))
    c[[[0, 1], [2, 0]]]  c[[[0, 1], 1]]  c[[0, slice(1, None)]]  c[[..., 1]]  c[[None, 0]]
    c[[T(1), T(2)]]  c[[k % 2, k]]  c[1, [0, True], (2, 3)]  c[[True, False], :, [3]]
    """,
)
compare.values(
    CURRENT,
    """
    ops.where(b, h, T(2.0)), ops.div(h, T(2.0)), h.sub(T(2, ms.int32), alpha=0.5)
    b - b[0], b - True, b // True
    T([1.1], ms.float16) == T(1.1)  P(1)  ops.full((2,), 3.0), ops.full((2,), True)
    """,
)


def assignment(text, arguments, options, ms, random):
    x = ms.Tensor(np.arange(24, dtype=np.float32).reshape(2, 3, 4))
    exec(text, {"x": x, "T": ms.Tensor})
    return [x.asnumpy()]


for statement in (
    "x[[[0, 1], [1, 0]]] = 7.5",
    "x[[[0, 1], 1]] = [1, 2, 3, 4]",
    "x[[0, slice(1, None)]] = T(3)",
    "x[[T(1), 0]] = (5.0,)",
    "x[[T([0, 1]), [1, 0], 1]] = [8, 9]",
    "x[[1, 0], ..., T([2, 3])] = T([[1.0], [2.0]])",
    "x[[True, False], None, 1:, (0, 3)] = -1",
    "x[1, [0, 2]] += 2",
):
    CASES.add("assignment", statement, assignment, profiles=BOTH)
