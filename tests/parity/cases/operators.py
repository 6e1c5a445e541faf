"""Operators, as expressions of a float batch x, a matrix m and class numbers k."""

import numpy as np

from tests.parity.table import Table, flattened, normal

CASES = Table()
BOTH = ("classic", "current")
# Constants, and what MindSpore cannot differentiate or, below L2Normalize's epsilon, gets wrong.
WITHOUT_GRADIENT = ("Like", "Fill", "OneHot", "Bilinear", "(-1, 1)", "m * 0.001")


def operator_case(text, arguments, options, ms, random):
    """The outputs, and the gradients of x and m through the first floating-point one."""
    k = ms.Tensor(np.int32([2, 0, -1]))
    scope = {"ops": ms.ops, "ms": ms, "T": ms.Tensor, "k": k}
    inputs = ms.Tensor(normal(random, 2, 3, 4, 5)), ms.Tensor(normal(random, 3, 4))

    def outputs(x, m):
        return eval(text, scope | {"x": x, "m": m})

    result = outputs(*inputs)
    listed = result if isinstance(result, tuple) else (result,)
    floats = [i for i, each in enumerate(listed) if getattr(each, "dtype", None) == ms.float32]
    if not floats or any(name in text for name in WITHOUT_GRADIENT):
        return flattened(result)
    weights = ms.Tensor(np.asarray(normal(random, *listed[floats[0]].shape)))

    def weighted(x, m):
        found = outputs(x, m)
        return (found[floats[0]] if isinstance(found, tuple) else found) * weights

    return flattened([result, ms.grad(weighted, (0, 1))(*inputs)])


def operators(profiles, lines):
    for line in lines.strip().splitlines():
        for text in line.strip().split("  "):
            CASES.add("operator", f"ops.{text}", operator_case, profiles=profiles)


operators(
    BOTH,
    """
    ReduceSum()(x)  ReduceSum(True)(x, ())  ReduceSum()(x, (0, -1))  ReduceSum()(k)
    ReduceSum()(x, axis=1)  Reshape()(m, T([4, 3]))  ReduceMax()(m * 0, 1)
    ReduceMean(True)(x, 1)  ReduceMax()(x, [1, 2])  ReduceMin()(x)
    ArgMaxWithValue()(m)  ArgMinWithValue(-1, True)(x)  Argmax()(x)  Argmin(0)(m)  TopK()(m, 2)
    Split(1, 2)(m)  split(x, 2, 3)  split(m, [1, 2])
    Gather()(x, k[:2], 1)  Gather()(m, T([[1], [3]]), -1)
    Slice()(m, (1, 0), (2, 3))  Concat(1)((m, m * 2))
    Reshape()(m, (-1, 2))  Transpose()(x, (0, 2, 3, 1))  Shape()(x)  Cast()(m, ms.int32)
    Fill()(ms.float32, (2, 1), 3.0)  OnesLike()(m)  ZerosLike()(k)  AddN()((m, m * m, m))
    OneHot()(k, 3, T(2.0), T(1.0))  OneHot(0)(k, 4, T(1.0), T(0.0))
    L2Normalize()(m)  L2Normalize(1)(m * 0.001)  GeLU()(m)  gelu(m)  gelu(m, 'tanh')  Softplus()(m)
    dropout(m, 0.0)  SoftmaxCrossEntropyWithLogits()(m, ops.OnesLike()(m))
    ResizeNearestNeighbor((7, 3))(x)  ResizeNearestNeighbor((3, 9), True)(x)
    """,
)
operators(
    ("classic",),
    """
    ResizeBilinear((7, 3))(x)  ResizeBilinear((3, 9), True)(x)
    """,
)
operators(
    ("current",),
    "Slice()(m, (1, 2), (-1, 1))  FastGeLU()(m)",
)
