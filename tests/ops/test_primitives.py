import inspect

import numpy as np
import pytest

import labkit as lk
from labkit import Parameter, RowTensor, Tensor, jacfwd, jacrev, jvp, nn, ops, vjp, vmap
from labkit.core.scope import scope


def test_a_setting_that_is_added_later_counts_and_is_checked():
    total = ops.ReduceSum().add_prim_attr("keep_dims", True).add_prim_attr("fusion", 1)
    assert total(Tensor([1.0, 2.0])).shape == (1,) and total.attrs["fusion"] == 1
    with pytest.raises(TypeError, match="keep_dims"):
        total.add_prim_attr("keep_dims", "yes")


def test_a_strategy_is_checked_and_changes_nothing():
    add = ops.Add().shard(((2, 1), (2, 1))).set_device("CPU")
    assert add(Tensor(1), Tensor(2)).item() == 3 and add.in_strategy == ((2, 1), (2, 1))
    with pytest.raises(TypeError, match="tuple of tuples"):
        add.shard((2, 1))


def test_a_primitive_without_a_body_says_so():
    class Fused(ops.PrimitiveWithInfer):
        @ops.prim_attr_register
        def __init__(self, size=2):
            self.init_prim_io_names(inputs=["x"], outputs=["y"])

    assert (Fused().name, Fused().size) == ("Fused", 2)
    with pytest.raises(NotImplementedError, match="compiled kernel 'Fused'"):
        Fused()(Tensor(1))


def test_a_primitive_runs_the_kernel_of_its_name():
    class Concat(ops.PrimitiveWithInfer):
        @ops.prim_attr_register
        def __init__(self, axis):
            pass

    assert Concat(1)((Tensor([[1]]), Tensor([[2]]))).tolist() == [[1, 2]]
    assert ops.Primitive("ReLU")(Tensor([-1.0, 2.0])).tolist() == [0, 2]


def test_compiling_goes_by_a_primitives_inference():
    class Halve(ops.PrimitiveWithInfer):
        @ops.prim_attr_register
        def __init__(self):
            pass

        def infer_shape(self, shape):
            return [shape[0], shape[1] // 2]

        def infer_dtype(self, dtype):
            return dtype

    class Net(nn.Cell):
        def __init__(self, width):
            super().__init__()
            self.first, self.halve, self.last = nn.Dense(1, 4), Halve(), nn.Dense(width, 1)

        def construct(self, x):
            return self.last(self.halve(self.first(x)))

    net = Net(2)
    nn.TrainOneStepCell(net, nn.SGD(net.first.trainable_params())).compile(Tensor([[1.0]]))
    with pytest.raises(ValueError, match=r"got shape \(1, 2\)"):
        Net(3).compile(Tensor([[1.0]]))


def test_an_operator_can_be_subclassed():
    class Columns(ops.Concat):
        def __init__(self):
            super().__init__(axis=1)

    assert Columns()([Tensor([[1]]), Tensor([[2]])]).tolist() == [[1, 2]]


def test_constexpr():
    assert ops.constexpr(len)("ab") == ops.constexpr(get_instance=False)(len)()("ab") == 2


def test_keywords_in_each_releases_spelling():
    x = Tensor([1.0, 2.0])
    assert ops.add(x=x, y=1).tolist() == ops.add(x, other=1).tolist() == [2, 3]
    assert list(inspect.signature(ops.add).parameters) == ["input", "other"]
    with pytest.raises(TypeError, match="unexpected keyword argument 'x'"):
        ops.add(x, x=x)


@pytest.mark.parametrize(("scale", "expected"), [(1.0, 0), (2.0**20, 8)])
def test_the_status_register_sees_an_overflow_in_the_backward_pass(scale, expected):
    net = nn.Dense(1, 1, "ones").to_float(lk.float16)
    gradient = ops.GradOperation(get_by_list=True, sens_param=True)(net, net.trainable_params())
    for sens in (2.0**20, scale):  # The first step's overflow must not linger.
        status = ops.NPUAllocFloatStatus()()
        ops.NPUClearFloatStatus()(status)
        gradient(Tensor([[1.0]]), Tensor([[sens]]))
        assert ops.NPUGetFloatStatus()(status).tolist() == [0] * 8
    assert status.sum().item() == ops.NPUGetFloatStatusV2()(status).sum().item() == expected


def test_the_status_register_sees_what_a_status_depends_on():
    status = ops.NPUAllocFloatStatus()()
    ops.NPUGetFloatStatus()(ops.Depend()(status, (Tensor(6e4, lk.float16) * 2, 1)))
    assert status.all()
    cleared = ops.NPUClearFloatStatusV2()(status)
    assert not ops.NPUGetFloatStatusV2()(cleared).any()
    ops.NPUClearFloatStatusV2()(cleared)
    assert ops.NPUGetFloatStatusV2()(ops.depend(cleared, Tensor(np.nan))).all()


def test_the_status_register_watches_for_as_long_as_its_status_lives():
    status, square = ops.NPUAllocFloatStatus()(), ops.grad(lambda x: x * x)
    for value, expected in [(1.0, 0), (np.inf, 8)]:  # As a GAN reads it after each of its parts.
        square(Tensor(value))
        ops.NPUGetFloatStatus()(status)
        assert status.sum().item() == expected
    del status
    square(Tensor(1.0))
    assert scope.on_gradients is None


def test_float_status():
    found = [ops.FloatStatus()(Tensor([1.0, each])).tolist() for each in (2, np.inf, np.nan)]
    assert found == [[0], [1], [1]]


def test_print(capsys):
    ops.Print()("weight", Parameter([1.0]))
    ops.print_(2)
    assert capsys.readouterr().out == "weight\n[1.]\n2\n"


def test_row_tensors_choose_their_own_body():
    rows = ops.MultitypeFuncGraph("rows")
    rows.register("Tensor")(len)
    rows.register("RowTensor")(lambda sparse: sparse.dense_shape[0])
    sparse = RowTensor(Tensor([0]), Tensor([[1.0]]), (5, 1))
    assert ops.HyperMap()(ops.Partial()(rows), (Tensor([1, 2]), sparse)) == (2, 5)


def test_a_float_may_stand_for_a_tensor():
    scaled = ops.MultitypeFuncGraph("scaled")
    scaled.register("Tensor", "RowTensor")(None)
    scaled.register("Tensor", "Tensor")(lambda decay, x: decay.astype(x.dtype) * x)
    assert scaled(0.5, Tensor(4.0)).item() == 2


def test_jacobians_of_a_cell_are_its_weights():
    net, x, v = nn.Dense(3, 2), Tensor([1.0, 2.0, 3.0]), Tensor([0.5, 0.0, -1.0])
    weight = net.weight.asnumpy()
    for jacobian in (jacrev, jacfwd):
        np.testing.assert_allclose(jacobian(net)(x), weight, atol=1e-6)
    np.testing.assert_allclose(jvp(net, x, v)[1], weight @ v.asnumpy(), atol=1e-6)
    _, backward, extra = vjp(lambda x: (net(x), x * 2), x, has_aux=True)
    np.testing.assert_allclose(backward(Tensor([1.0, 1.0]))[0], weight.sum(0), atol=1e-6)
    assert extra.tolist() == [2, 4, 6]


def test_vmap_with_a_shared_input_and_a_gradient():
    table, v = Tensor([[1.0, 2.0], [3.0, 4.0]]), Tensor([1.0, 10.0])
    by_column = vmap(lambda column, v: (column * v).sum(), in_axes=(1, None))
    assert by_column(table, v).tolist() == [31, 42]
    assert ops.grad(by_column, 1)(table, v).tolist() == [3, 7]


def test_subtract_scales_its_second_input():
    assert ops.subtract(Tensor([5.0]), Tensor([1.0]), alpha=2).item() == 3


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (lambda x: ops.Gather()(x, Tensor([-1, 3]), 0), [3, 0]),
        (lambda x: ops.GatherNd()(x, Tensor([[2], [-1]])), [3, 0]),
        (lambda x: ops.ScatterNd()(Tensor([[0], [5], [1]]), x, (2,)), [1, 3]),
        (lambda x: ops.UnsortedSegmentSum()(x, Tensor([1, -1, 2]), 2), [0, 1]),
    ],
)
def test_an_index_outside_is_never_silent(action, expected, as_mindspore):
    x = Tensor([1.0, 2.0, 3.0])
    with pytest.warns(UserWarning, match="outside the tensor"):
        assert action(x).tolist() == expected
    lk.set_context(profile="current")
    with pytest.raises(IndexError, match="is outside"):
        action(x)
