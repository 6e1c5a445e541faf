"""Backward kernels, under the name G."""

import importlib

from tests.parity.expressions import BOTH, CLASSIC, CURRENT, Expressions
from tests.parity.table import Table, normal

MODULES = {
    "mindspore": "mindspore.ops.operations._grad_ops",
    "labkit": "labkit.ops.autodiff.backward",
}


class WithBackward(Expressions):
    def _scope(self, text, ms, random):
        names, inputs = super()._scope(text, ms, random)
        return {**names, "G": importlib.import_module(MODULES[ms.__name__])}, inputs


CASES = Table()
compare = WithBackward(
    CASES,
    dx=lambda random: normal(random, 2, 3, 4, 5),
    dy=lambda random: normal(random, 2, 3, 2, 3),
)

compare.values(
    BOTH,
    """
    G.ReluGrad()(m, n)  G.ReLU6Grad()(m, n * 6)  G.SoftplusGrad()(m, n)  G.HSwishGrad()(m, n * 3)
    G.HSigmoidGrad()(m, n * 3)  G.EluGrad()(m, u - 0.5)  G.SigmoidGrad()(u, m)  G.TanhGrad()(u, m)
    G.ReluGrad()(h, h - 1)
    G.SqrtGrad()(p, m)  G.RsqrtGrad()(p, m)  G.ReciprocalGrad()(p, m)  G.InvGrad()(p, m)
    G.AbsGrad()(m, n)  G.ACosGrad()(u, m)  G.AsinGrad()(u, m)  G.AtanGrad()(n, m)
    G.AcoshGrad()(p, m)  G.AsinhGrad()(n, m)  G.GeLUGrad()(m, n, ops.GeLU()(n))
    G.PReLUGrad()(dx, x, v[:3])  G.LogSoftmaxGrad(0)(ops.log_softmax(m, 0), n)
    G.BiasAddGrad()(x)  G.BiasAddGrad()(m)  G.DropoutGrad(0.8)(m, b.astype('float32'))
    G.MinimumGrad()(m, v, n)  G.MaximumGrad()(m, v, n)  G.MinimumGrad()(i, i, i)
    G.MaximumGrad()(i, i, i)  G.MaximumGrad()(i * 0 + 1, j * 0 + 1, i)
    G.Conv2DBackpropFilter(3, (2, 2), 'same', stride=(2, 2))(dy, x, (3, 3, 2, 2))
    G.MaxPoolGrad(3, 1)(x, ops.MaxPool(3, 1)(x), dy)  G.AvgPoolGrad(2, 2, 'SAME')(x, dy, dy)
    G.MaxPoolGradWithArgmax(3, 1)(x, dy, ops.MaxPoolWithArgmax(3, 1)(x)[1])
    G.BatchNormGrad(True)(dx, x, v[:3], x.mean((0, 2, 3)), x.var((0, 2, 3)), v[:3])
    G.LayerNormGrad()(m, n, m.var(1, keepdims=True), m.mean(1, keep_dims=True), v)
    G.L2NormalizeGrad(1)(m, ops.L2Normalize(1)(m), n)  G.LRNGrad(1)(dx, x, ops.LRN(1)(x))
    G.SliceGrad()(m[:2, :2], n, (1, 1), (2, 2))
    G.StridedSliceGrad()(m, (4, 9), (1, 0), (4, 8), (1, 2))
    G.NLLLossGrad()(m, v[0], k, p[0], p[1, 0])
    G.ResizeBilinearGrad(True)(dy, x)  G.ResizeNearestNeighborGrad()(x, (2, 3))
    G.ROIAlignGrad(2, 3, 0.5)(dy, T([[1, 1, 2, 9, 7], [0, 0, 0, 3, 4]], ms.float32), (2, 3, 4, 5))
    G.SigmoidCrossEntropyWithLogitsGrad()(m, u, n)  G.SmoothL1LossGrad(0.5)(m, n, p)
    G.BinaryCrossEntropyGrad('none')(u, p / 3, m, p)  G.KLDivLossGrad('none')(n, m, u)
    """,
)
compare.values(CURRENT, "G.FastGeLUGrad()(m, n)")
compare.values(CLASSIC, "G.StridedSliceGrad()(m, (4, 9), (1, 8), (4, 0), (1, -2))")
