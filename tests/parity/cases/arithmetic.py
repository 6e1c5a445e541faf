"""Elementwise arithmetic."""

from tests.parity.expressions import BOTH, Expressions
from tests.parity.table import Table

CASES = Table()
compare = Expressions(CASES)

compare.gradients(
    BOTH,
    """
    ops.Add()(x, y)  ops.add(2, m)  ops.Mul()(h, m)  ops.mul(h, 0.5)  ops.Neg()(m)  ops.neg(h)
    """,
)
compare.values(BOTH, "ops.Add()(i, j)  ops.mul(i, 0.5)  ops.neg(i)")
compare.refusals(BOTH, "ops.Add()(m, x)  ops.Neg()('1')")
