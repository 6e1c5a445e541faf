"""Operators that change variables: assignments, scatters and the steps of optimizers."""

import numpy as np

from tests.parity.expressions import BOTH, INPUTS
from tests.parity.table import Table, flattened, normal

CASES = Table()


def changed(text, arguments, options, ms, random):
    """Return the variables after two calls. `w` has either sign; `a`, `b` and `c` are positive."""
    drawn = {"w": normal(random, 3, 4), **{name: INPUTS["p"](random) for name in "abc"}}
    drawn["z"] = INPUTS["i"](random)
    variables = {name: ms.Parameter(ms.Tensor(array), name=name) for name, array in drawn.items()}
    given = {"g": normal(random, 3, 4), "r": normal(random, 2, 4), "v": normal(random, 4)}
    given.update(k=np.int32([2, 0]), twice=np.int32([1, 1]), j=np.int32([[2, -3, 1, 2]] * 2))
    given["nd"] = np.int32([[0, 1], [2, 3], [1, 1], [2, 0]])
    names = {name: ms.Tensor(array) for name, array in given.items()}
    names.update(variables, ops=ms.ops, F=lambda number: ms.Tensor(number, ms.float32))
    for _ in range(2):
        found = eval(text, names)
        flattened(found)  # Waits for the write.
    return [len(found) if isinstance(found, tuple) else 0, *flattened(list(variables.values()))]


def compare(profiles, lines):
    for line in lines.strip().splitlines():
        for text in line.strip().split("  "):
            CASES.add("change", text, changed, profiles=profiles)


compare(
    BOTH,
    """
    ops.Assign()(w, g)  ops.assign(w, g.astype('float16'))  ops.AssignAdd()(w, g)
    ops.assign_add(z, z + 1)  ops.AssignSub()(w, g)  ops.assign_sub(w, g)
    ops.ScatterUpdate()(w, k, r)  ops.scatter_update(z, k, j)  ops.ScatterAdd()(w, twice, r)
    ops.scatter_add(z, k, j)  ops.ScatterSub(True)(w, twice, r)  ops.ScatterMul()(w, twice, r)
    ops.scatter_mul(z, twice, j)  ops.ScatterDiv()(w, twice, r)  ops.scatter_div(z, k, j)
    ops.ScatterMin()(w, twice, r)  ops.scatter_min(z, k, j)  ops.ScatterMax()(w, twice, r)
    ops.scatter_max(z, k, j)  ops.ScatterNdUpdate()(w, nd, v)
    ops.scatter_nd_update(w, k[:, None], r)  ops.ScatterNdAdd()(w, nd, v)
    ops.ScatterNdSub()(w, nd, v)  ops.scatter_nd_add(w, twice[:, None], r)
    ops.scatter_nd_sub(z, k[:, None], j)  ops.ScatterNdMul()(w, nd, v)  ops.scatter_nd_mul(w, nd, v)
    ops.ScatterNdDiv()(w, nd, v)  ops.scatter_nd_div(w, nd, v)  ops.ScatterNdMin()(w, nd, v)
    ops.scatter_nd_min(w, nd, v)  ops.ScatterNdMax()(w, nd, v)  ops.scatter_nd_max(w, nd, v)
    ops.IndexAdd(0)(w, twice, r)  ops.index_add(w, k, g[:, :2], 1)
    ops.ApplyGradientDescent()(w, 0.1, g)  ops.ApplyProximalGradientDescent()(w, 0.1, 2.0, 0.5, g)
    ops.ApplyMomentum()(w, a, F(0.1), g, F(0.9))  ops.SGD(0.2, 0.1)(w, g, F(0.1), a, F(0.9), b)
    ops.SGD(nesterov=True)(w, g, F(0.1), a, F(0.9), b)  ops.SGD()(w, g, F(0.1), a, F(0.0), b)
    ops.ApplyAddSign()(w, a, 0.1, 1.5, 0.9, 0.6, g)
    ops.ApplyPowerSign()(w, a, 0.1, 1.5, 0.9, 0.6, g)
    ops.Adam()(w, a, b, 0.8, 0.7, 0.1, 0.9, 0.6, 0.01, g)
    ops.Adam(use_nesterov=True)(w, a, b, F(0.8), F(0.7), F(0.1), F(0.9), F(0.6), F(0.01), g)
    ops.assign(w, ops.AdamNoUpdateParam()(a, b, *map(F, (0.8, 0.7, 0.1, 0.9, 0.6, 0.01)), g))
    ops.AdamWeightDecay()(w, a, b, 0.1, 0.9, 0.6, 0.01, 0.3, g)  ops.ApplyAdagrad()(w, a, 0.1, g)
    ops.ApplyAdamWithAmsgrad(0.8, 0.6, 0.01)(w, a, b, c, F(0.8), F(0.7), F(0.1), g)
    ops.ApplyAdaMax()(w, a, b, 0.8, 0.1, 0.9, 0.6, 0.01, g)
    ops.ApplyAdadelta()(w, a, b, 0.1, 0.9, 0.01, g)  ops.ApplyAdagradV2(0.1)(w, a, F(0.1), g)
    ops.ApplyProximalAdagrad()(w, a, 0.1, 2.0, 0.5, g)
    ops.ApplyRMSProp()(w, a, b, 0.1, g, 0.9, 0.5, 1e-10)
    ops.ApplyCenteredRMSProp()(w, c, a, b, g, 0.1, 0.9, 0.5, 20.0)
    ops.FusedSparseAdam()(w, a, b, 0.8, 0.7, 0.1, 0.9, 0.6, 0.01, r, twice)
    ops.FusedSparseLazyAdam(False, True)(w, a, b, 0.8, 0.7, 0.1, 0.9, 0.6, 0.01, r, twice)
    ops.FusedSparseFtrl(0.1, 1.0, 0.5, -0.4)(w, a, b, r, twice)
    ops.SparseApplyFtrl(0.1, 1.0, 0.5, -0.5)(w, a, b, r, k)
    ops.FusedSparseProximalAdagrad()(w, a, 0.1, 2.0, 0.5, r, twice)
    ops.SparseApplyAdagrad(0.1)(w, a, r, k)
    """,
)
