"""The current profile's hooks are checked against MindSpore in tests/parity."""

import pytest
import torch

import labkit as lk
from labkit import Tensor, nn, ops


def doubling():
    return nn.Dense(1, 1, 2.0, has_bias=False)


def listed(tensors):
    return [tensor.item() for tensor in tensors]


@pytest.mark.parametrize("mode", [lk.GRAPH_MODE, lk.PYNATIVE_MODE])
def test_a_classic_hook_gets_arriving_then_leaving_until_removed(mode):
    lk.set_context(mode=mode)
    layer, seen = doubling(), []

    def hook(name, arriving, leaving):
        seen.append((name, listed(arriving), listed(leaving)))
        return (-leaving[0],)

    gradient = lk.grad(lambda x: torch.relu_(layer(x)) * 3)
    with layer.register_backward_hook(hook):
        assert gradient(Tensor([[1.0]])).item() == -6
    assert gradient(Tensor([[1.0]])).item() == 6
    assert seen == [(f"Dense({id(layer)})", [3], [6])]


def test_the_first_layers_hook_fires_when_only_weights_are_wanted():
    layers, seen = [doubling(), nn.Embedding(1, 1)], []
    for layer, x in zip(layers, (Tensor([[5.0]]), Tensor([0])), strict=True):
        layer.register_backward_hook(lambda _, *sides: seen.append(list(map(listed, sides))))
        lk.grad(layer, None, layer.trainable_params())(x)
    assert seen == [[[1], [2]], [[1], []]]


def test_a_cell_used_twice_reports_each_use():
    layer, seen = doubling(), []
    layer.register_backward_hook(lambda _, *sides: seen.append(list(map(listed, sides))))
    lk.grad(lambda x: layer(layer(x)))(Tensor([[1.0]]))
    assert seen == [[[1], [2]], [[2], [4]]]


def test_hook_backward_passes_a_tuple_and_none_changes_nothing():
    seen = []
    hook = ops.HookBackward(lambda gradients: seen.append(listed(gradients)))

    def product(x, y):
        x, y = hook(x, y)
        return x * y

    assert listed(lk.grad(product, (0, 1))(Tensor(2.0), Tensor(3.0))) == [3, 2]
    assert seen == [[3, 2]]


class Power(nn.Cell):
    def construct(self, x, n):
        return x**n, x.astype(lk.int32)

    def bprop(self, x, n, out, dout):
        return n * out[0] / x * dout[0], None


def test_bprop_with_several_outputs_and_to_second_order():
    slope = lk.grad(lambda x: Power()(x, 3)[0])
    assert slope(Tensor(2.0)).item() == 3 * 2**2
    assert lk.grad(slope)(Tensor(2.0)).item() == pytest.approx(6 * 2)


def test_bprop_serves_a_torch_caller():
    x = torch.tensor(2.0, requires_grad=True)
    Power()(x, 2)[0].backward()
    assert x.grad == 4


def test_wrong_gradients_from_users_code_are_named():
    with pytest.raises(
        ValueError, match=r"InsertGradientOf must .* \[\(2,\)\], but returned \[\(\)\]"
    ):
        lk.grad(ops.InsertGradientOf(Tensor.sum))(Tensor([1.0, 2.0]))
    short = type("Short", (Power,), {"bprop": lambda self, x, n, out, dout: (x,)})()
    with pytest.raises(ValueError, match=r"Short: bprop must return 2 gradient"):
        lk.grad(short)(Tensor(1.0), 2)


def test_bprop_takes_nested_inputs_and_none_for_no_gradient():
    class Sum(nn.Cell):
        def construct(self, pair, label):
            return pair[0] + pair[1] + label

        def bprop(self, pair, label, out, dout):
            return (dout * 5, dout * pair[0]), None

    gradient = lk.grad(lambda a, b, c: Sum()((a, b), c), (0, 1, 2))
    assert listed(gradient(Tensor(7.0), Tensor(1.0), Tensor(1.0))) == [5, 7, 0]


def test_a_backward_pre_hook_replaces_the_arriving_gradient():
    cell, x = nn.ReLU(), Tensor([1.0, -1.0])
    handle = cell.register_backward_pre_hook(lambda cell, arriving: (arriving[0] * 3,))
    assert lk.grad(cell)(x).tolist() == [3, 0]
    handle.remove()
    assert lk.grad(cell)(x).tolist() == [1, 0]
