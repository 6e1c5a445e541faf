"""What MindSpore's compiler lets pass is accepted in graph mode, in served programs only."""

import traceback

import pytest

import labkit as lk
from labkit import Tensor, compat, nn, ops


def cell_type(count):
    class Base(nn.Cell):
        def __parts(self, x):
            return tuple(x * (index + 1) for index in range(count))

        def construct(self, x):
            first, second = self.__parts(x)
            return first * second

    class Child(Base):
        def construct(self, x):
            value, _ = divmod(7, 2)
            return super().construct(x) + value

    return Child


@pytest.fixture
def graph_mode(served):
    before = lk.get_context("mode")
    lk.set_context(mode=lk.GRAPH_MODE)
    yield
    lk.set_context(mode=before)


def test_graph_mode_drops_spare_results(graph_mode):
    """MindSpore 2.0 and 2.10 both let two names take the first of three results."""
    net, x = cell_type(3)(), Tensor(3.0)
    assert (net(x).item(), lk.grad(net)(x).item()) == (21, 12)


def test_too_few_results_fail_on_their_own_line(graph_mode):
    with pytest.raises(ValueError, match="not enough values") as caught:
        cell_type(1)()(Tensor(3.0))
    assert traceback.extract_tb(caught.tb)[-1].line.startswith("first, second =")


@pytest.mark.parametrize(("mode", "is_served"), [(lk.PYNATIVE_MODE, True), (lk.GRAPH_MODE, False)])
def test_anything_else_is_python(mode, is_served, request):
    lk.set_context(mode=mode)
    if is_served:
        request.getfixturevalue("served")
    with pytest.raises(ValueError, match="too many values"):
        cell_type(3)()(Tensor(3.0))


def test_a_cell_without_source_is_left_alone(graph_mode):
    names = {"nn": nn}
    exec("class A(nn.Cell):\n def construct(self):\n  a, b = divmod(7, 2)\n  return a", names)
    assert names["A"]()() == 3


def test_a_whole_quotient_is_a_size_only_in_a_graph(served):
    class Halve(nn.Cell):
        def __init__(self):
            super().__init__()
            self.parts = nn.CellList([nn.ReLU()])

        def construct(self, x):
            return self.parts[0 / 2](lk.ops.reshape(x, (len(x) / 2, 2)))

    x = Tensor([1.0, 2.0, 3.0, 4.0])
    with pytest.raises(TypeError, match="must be an int"):
        Halve()(x)
    lk.set_context(mode=lk.GRAPH_MODE)
    assert Halve()(x).shape == (2, 2)
    with pytest.raises(TypeError, match="tuple of ints"):
        Halve()(x[:3])


def test_a_graph_may_cast_labels_that_it_was_not_given(served):
    class Detector(nn.Cell):
        def __init__(self):
            super().__init__({"a": "configuration"})

        def construct(self, x, labels):
            labels = ops.Cast()(labels, lk.int32)
            return self.cast(x, lk.int32) + labels if self.training else x

    with pytest.raises(TypeError, match="got None"):
        Detector()(Tensor(1.0), None)
    lk.set_context(mode=lk.GRAPH_MODE)
    assert Detector()(Tensor(1.0), None).item() == 1
    with pytest.raises(TypeError, match="NoneType"):
        Detector().set_train()(Tensor(1.0), None)


class JoinsNothing(nn.Cell):
    def construct(self, x, uses_it):
        joined = ops.Squeeze()(ops.cast(ops.stop_gradient(ops.Concat()(())), lk.bool_))
        return x + joined if uses_it else x + 1


def test_graph_mode_lets_an_empty_join_pass_only_if_it_is_unused(served):
    x = Tensor([1.0, 2.0])
    lk.set_context(mode=lk.GRAPH_MODE)
    assert JoinsNothing()(x, False).tolist() == [2, 3]
    with pytest.raises((RuntimeError, ValueError), match="meta"):
        JoinsNothing()(x, True).asnumpy()
    lk.set_context(mode=lk.PYNATIVE_MODE)
    with pytest.raises(TypeError, match="tensors"):
        JoinsNothing()(x, False)


@pytest.mark.parametrize("profile", ["classic", "current"])
@pytest.mark.parametrize(
    "slip",
    [
        lambda x: ops.reshape(x, (len(x) / 2, 2)),
        lambda x: nn.CellList([nn.ReLU()])[0 / 2],
        lambda x: ops.cast(None, lk.int32),
        lambda x: ops.Concat()(()),
    ],
)
def test_a_slip_is_an_error_again_once_serving_ends(slip, profile, served):
    class Net(nn.Cell):
        def construct(self, x):
            slip(x)
            return x

    x = Tensor([1.0, 2.0])
    lk.set_context(mode=lk.GRAPH_MODE, profile=profile)
    assert Net()(x).tolist() == [1, 2]
    compat.uninstall()
    with pytest.raises(TypeError):
        Net()(x)
