"""What no MindSpore release computes on a CPU, or computes otherwise than it documents."""

import numpy as np
import pytest
import torch

import labkit as lk
import labkit.numpy as lnp
from labkit import Parameter, Tensor, nn, ops

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
M = X[0]
ROWS, COLUMNS = np.indices(M.shape)


def ints(*values):
    return Tensor(values, lk.int32)


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (lambda x: ops.StridedSlice(0, 0, 2)(x, (0, 0, 1), (1, 0, 4), (1, 1, 2)), X[:1, ..., 1::2]),
        (lambda x: ops.StridedSlice(0, 0, 1)(x, (0, 1), (0, 3), (1, 1)), X[..., 1:3]),
        (
            lambda x: ops.StridedSlice(0, 0, 0, 2)(x, (0, 0, 1), (1, 1, 3), (1, 1, 1)),
            X[:1, None, 1:],
        ),
        (lambda x: ops.StridedSlice(2, 2, 0, 0, 1)(x, (-1, 0), (0, 0), (1, -1)), X[-1, ::-1]),
        (lambda x: ops.Roll((1, -1), (0, 2))(x), np.roll(X, (1, -1), (0, 2))),
        (lambda x: ops.roll(x, 5), np.roll(X, 5)),
        (lambda x: ops.SplitV((1, -1, 1), -1, 3)(x)[1], X[..., 1:3]),
        (lambda x: ops.split(x, axis=2, output_num=2)[1], X[..., 2:]),
        (lambda x: ops.pad(x[0], ((1, 0), (0, 2))), np.pad(M, ((1, 0), (0, 2)))),
        (lambda x: ops.SparseGatherV2()(x, ints(2, 0), 1), X[:, [2, 0]]),
        (lambda x: ops.flip(x.astype(lk.uint16), (2,)), X[..., ::-1].astype(np.uint16)),
        (
            lambda x: ops.GatherNd()(x, ints((1, 2), (0, 3), (1, -1))),
            X[1, 2] * np.float32([[1], [0], [0]]),
        ),
        (lambda x: ops.ScatterNd()(ints([3], [1], [-1]), x[0], (2, 4)), np.stack([0 * M[1], M[1]])),
        (lambda x: ops.ScatterNonAliasingAdd()(Parameter(x), ints((0,), (1,)), x), 2 * X),
        (lambda x: ops.masked_fill(x.half(), x > 0, -1e9), np.float16(np.where(X, -np.inf, 0))),
        (lambda x: ops.SameTypeShape()(x, -x), X),
        (lambda x: ops.mixed_precision_cast(lk.float16, {"a": [x]})["a"][0], X.astype(np.float16)),
        (lambda x: ops.mixed_precision_cast(lk.float16, (x.int(),))[0], X.astype(np.int32)),
    ],
)
def test_values(action, expected, as_mindspore):
    np.testing.assert_array_equal(action(Tensor(X)).asnumpy(), expected, strict=True)


def test_masked_slices_and_dropped_indices_have_their_gradients(as_mindspore):
    masked = ops.grad(lambda m: ops.StridedSlice(1, 2)(m, (2, 1), (2, 2), (1, 2)))(Tensor(M))
    np.testing.assert_array_equal(masked, (ROWS < 2) & (COLUMNS % 2 == 1))
    gathered = ops.grad(lambda m: ops.gather(m, ints(1, 7, 1), 0))(Tensor(M))
    np.testing.assert_array_equal(gathered, 2 * (ROWS == 1))


def test_space_to_batch_makes_a_sample_of_each_place_in_a_block():
    margins = ((1, 0), (0, 2))
    padded = np.pad(X[None], ((0, 0), (0, 0), *margins))
    batch = ops.SpaceToBatch(2, margins)(Tensor(X[None]))
    expected = np.concatenate([padded[..., i::2, j::2] for i in (0, 1) for j in (0, 1)])
    np.testing.assert_array_equal(batch, expected)
    np.testing.assert_array_equal(ops.BatchToSpace(2, margins)(batch), X[None])


def test_questions_about_types():
    assert [ops.IsInstance()(1, kind) for kind in (lk.int64, lk.int32)] == [True, False]
    assert [ops.IsSubClass()(lk.int8, kind) for kind in (lk.int8, lk.int32)] == [True, False]
    with pytest.raises(TypeError, match="Float32 and Int32 differ"):
        ops.SameTypeShape()(Tensor(X), Tensor(X).int())


def test_assigning_to_a_plain_tensor_converts_the_value_and_spares_its_source():
    source = Tensor(M)
    target = source.reshape(-1)
    ops.AssignAdd()(target, ints(*range(12)))
    np.testing.assert_array_equal(target, 2 * M.ravel(), strict=True)
    np.testing.assert_array_equal(source, M)


def test_a_scatter_during_the_forward_pass_spares_the_backward_one():
    class Overwriting(nn.Cell):
        def __init__(self):
            super().__init__()
            self.table = Parameter(Tensor(M))

        def construct(self, x):
            product = x * self.table
            ops.scatter_update(self.table, ints(0), x[:1])
            return product

    net = Overwriting()
    np.testing.assert_array_equal(ops.grad(net)(Tensor(-M)), M)
    np.testing.assert_array_equal(net.table, np.where(ROWS, M, -M))


@pytest.mark.parametrize("stack", [ops.stack, lnp.stack])
def test_stacking_can_be_traced_with_a_free_batch_size(stack):
    class Pair(nn.Cell):
        def construct(self, x):
            return stack((x, -x), 1)

    sizes = [({0: torch.export.Dim.DYNAMIC},)]
    traced = torch.export.export(Pair(), (torch.ones(2, 4),), dynamic_shapes=sizes, strict=False)
    np.testing.assert_array_equal(traced.module()(torch.tensor(M)), np.stack((M, -M), 1))
