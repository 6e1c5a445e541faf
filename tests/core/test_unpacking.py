"""In graph mode MindSpore 2.0 and 2.10 both let two names take the first of three results."""

import traceback

import pytest

import labkit as lk
from labkit import Tensor, nn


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
def graph_mode(as_mindspore):
    before = lk.get_context("mode")
    lk.set_context(mode=lk.GRAPH_MODE)
    yield
    lk.set_context(mode=before)


def test_graph_mode_drops_spare_results(graph_mode):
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
        request.getfixturevalue("as_mindspore")
    with pytest.raises(ValueError, match="too many values"):
        cell_type(3)()(Tensor(3.0))


def test_a_cell_without_source_is_left_alone(graph_mode):
    names = {"nn": nn}
    exec("class A(nn.Cell):\n def construct(self):\n  a, b = divmod(7, 2)\n  return a", names)
    assert names["A"]()() == 3


def test_a_whole_quotient_is_a_size_only_in_a_classic_graph():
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
