import numpy as np
import pytest
import torch

import labkit as lk
from labkit import Parameter, ParameterTuple, Tensor, nn
from labkit.ops import GradOperation


class Product(nn.Cell):
    """w·x·y, with a weight that is unused and one that is frozen."""

    def __init__(self):
        super().__init__()
        self.w = Parameter([2.0])
        self.unused = Parameter([1.0])
        self.frozen = Parameter([1.0], requires_grad=False)
        self.passes = 0

    def construct(self, x, y):
        self.passes += 1
        return self.w * x * y * self.frozen


def values(nest):
    return nest.tolist() if isinstance(nest, Tensor) else [values(each) for each in nest]


@pytest.fixture
def inputs():
    return Tensor([3.0, 4.0]), Tensor([5.0, 6.0])


def test_every_form(inputs):
    net = Product()
    weights = ParameterTuple(net.get_parameters())
    of_inputs, of_weights = [[10, 12], [6, 8]], [[39], [0], [0]]
    assert values(GradOperation()(net)(*inputs)) == of_inputs[0]
    assert values(GradOperation(get_all=True)(net)(*inputs)) == of_inputs
    assert values(GradOperation(get_by_list=True)(net, weights)(*inputs)) == of_weights
    assert values(GradOperation(True, True)(net, weights)(*inputs)) == [of_inputs, of_weights]
    assert values(GradOperation(sens_param=True)(net)(*inputs, Tensor([1.0, 0.5]))) == [10, 6]


def test_tuple_outputs_start_from_ones():
    gradients = GradOperation(get_all=True)(lambda x, n: (x * n, x * x))(Tensor(3.0), Tensor(2))
    assert values(gradients) == [2 + 6, 3]


def test_one_tensor_passed_twice_gets_two_gradients():
    x = Tensor(3.0)
    assert values(GradOperation(get_all=True)(lambda a, b: a + 2 * b)(x, x)) == [1, 2]


def test_second_order():
    grad = GradOperation()
    assert grad(grad(lambda x: x**3))(Tensor(2.0)).item() == 6 * 2


def test_a_torch_module_can_be_differentiated():
    module = torch.nn.Linear(2, 1)
    assert values(GradOperation()(module)(Tensor([[1.0, 1.0]]))) == module.weight.tolist()


def test_sens_must_match_the_output(inputs):
    with pytest.raises(ValueError, match=r"'sens' must match .*\(2,\).*\(3,\)"):
        GradOperation(sens_param=True)(Product())(*inputs, Tensor([1.0, 1.0, 1.0]))


class HandWrittenStep(nn.Cell):
    def __init__(self, network):
        super().__init__(auto_prefix=False)
        self.network = network
        self.optimizer = nn.SGD(network.trainable_params(), 0.1)
        self.grad = GradOperation(get_by_list=True)

    def construct(self, *inputs):
        loss = self.network(*inputs)
        self.optimizer(self.grad(self.network, self.optimizer.parameters)(*inputs))
        return loss


class JitStep(HandWrittenStep):
    construct = lk.jit(HandWrittenStep.construct)


@pytest.mark.parametrize("how", ["graph mode", "set_grad", "jit"])
def test_a_hand_written_step_runs_the_network_once(how):
    def train(make_step):
        lk.set_seed(1)
        net = nn.SequentialCell(nn.Dense(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))
        step = make_step(nn.WithLossCell(net, nn.MSELoss())).set_train()
        losses = [step(Tensor(torch.randn(8, 3)), Tensor(torch.randn(8, 4))) for _ in range(3)]
        return values([*losses, *net.get_parameters()])

    expected = train(lambda net: nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 0.1)))
    lk.set_context(mode=lk.GRAPH_MODE if how == "graph mode" else lk.PYNATIVE_MODE)
    kind = JitStep if how == "jit" else HandWrittenStep
    assert train(lambda net: kind(net.set_grad(how == "set_grad"))) == expected


def test_a_kept_pass_is_used_only_while_it_holds(inputs):
    net = Product().set_grad()
    gradient = GradOperation()(net)
    net(*inputs)
    assert (values(gradient(*inputs)), net.passes) == ([10, 12], 1)
    net(*inputs)
    assert values(gradient(inputs[0], Tensor([1.0, 1.0]))) == [2, 2]
    net(*inputs)
    net.w.set_data(1.0)
    assert values(gradient(*inputs)) == [5, 6]


@pytest.mark.cpu
def test_an_assignment_during_the_pass_is_written_behind_it():
    class Doubling(nn.Cell):
        def __init__(self):
            super().__init__()
            self.w = Parameter([3.0])

        def construct(self, x):
            before = self.w * self.w * x
            self.w = self.w * 2
            return before + self.w * x

    net = Doubling()
    memory = net.w.asnumpy()
    gradients = GradOperation(True, True)(net, [net.w])(Tensor([1.0]))
    assert values(gradients) == [[[9 + 6]], [[2 * 3 + 1]]]
    np.testing.assert_array_equal(memory, [6])


def test_a_weight_that_is_masked_in_place_still_gets_its_gradient():
    w = Parameter([1.0, 1.0])

    def masked(x):
        w.set_data(w * Tensor([1.0, 0.0]))
        return x * w

    assert values(GradOperation(get_by_list=True)(masked, w)(Tensor([5.0, 7.0]))) == [5, 7]
    assert w.tolist() == [1, 0]


def test_writes_to_an_input_and_through_a_view_are_differentiated():
    def edited(x):
        y = torch.relu_(x) * 2
        y[0][1] = 0
        return y

    x = Tensor([[1.0, 2.0], [-3.0, 4.0]])
    assert values(GradOperation()(edited)(x)) == [[2, 0], [0, 2]]
    assert x[1, 0] == -3


def test_keyword_inputs_count_and_a_nest_is_no_first_input(inputs):
    x, y = inputs
    assert values(GradOperation(get_all=True)(Product())(x, y=y)) == [[10, 12], [6, 8]]
    with pytest.raises(TypeError, match="'the first input' must be a Tensor"):
        GradOperation()(lambda pair, z: z)(inputs, x)


@pytest.mark.parametrize("forward", [lambda x: x, lambda x: x.view_as(x), lambda x: x * 1])
def test_a_torch_function_has_its_own_backward_within_a_cell(forward):
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, factor):
            ctx.factor = factor
            return forward(x)

        backward = staticmethod(lambda ctx, gradient: (-ctx.factor * gradient, None))

    class Reversed(nn.Dense):
        def construct(self, x):
            return Reverse.apply(super().construct(x), 2.0)

    net = Reversed(1, 1, "ones", has_bias=False)
    of_input, of_weight = lk.grad(net, 0, net.weight)(Tensor([[3.0]]))
    assert (of_input.item(), of_weight.item()) == (-2, -6)


@pytest.mark.parametrize(
    "change", [lambda net: net.eval(), lambda net: net.load_state_dict(net.state_dict())]
)
def test_torchs_methods_drop_a_kept_pass(change, inputs):
    net = Product().set_grad()
    net(*inputs)
    change(net)
    GradOperation()(net)(*inputs)
    assert net.passes == 2


def test_a_gradient_penalty_trains_the_weights():
    net = Product()

    def penalty(x):
        value, slope = lk.value_and_grad(net)(x, Tensor([1.0]))
        return value + slope**2  # w·x + w²

    assert lk.grad(penalty, None, net.w)(Tensor([3.0])).item() == 3 + 2 * 2


def test_positions_count_arguments_that_are_not_tensors():
    w = Parameter(2.0, "w")
    pairs = lk.grad(lambda scale, x: scale * x * w, 1, w, return_ids=True)(3, Tensor(1.0))
    assert [(name, gradient.item()) for name, gradient in pairs] == [(1, 6), ("w", 3)]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"grad_position": None}, ValueError, "nothing to return"),
        ({"grad_position": 2}, ValueError, "'grad_position' must be at most 1"),
        ({"grad_position": 1}, TypeError, "'input 1' must be a Tensor"),
        ({"has_aux": True}, ValueError, "two outputs or more"),
    ],
)
def test_bad_uses_of_grad(options, error, words):
    with pytest.raises(error, match=words):
        lk.grad(lambda x, n: x * n, **options)(Tensor(1.0), 2)


def test_changing_an_attribute_drops_a_kept_pass(inputs):
    net, other = Product().set_grad(), Product()
    net(*inputs)
    other.passes = 0  # Another cell's does not.
    GradOperation()(net)(*inputs)
    net(*inputs)
    net.temperature = 2
    GradOperation()(net)(*inputs)
    assert net.passes == 3


def test_an_assignment_drops_only_the_passes_that_used_the_parameter():
    outside, unrelated = Parameter([2.0]), Parameter([0.0])
    net = nn.Identity().set_grad()
    net.register_forward_hook(lambda cell, inputs, output: passes.append(1) or output * outside)
    for changed, expected in ((unrelated, (2, 1)), (outside, (5, 2))):
        passes, x = [], Tensor([1.0])
        net(x)
        changed.set_data(5.0)
        assert (GradOperation()(net)(x).item(), len(passes)) == expected


def test_stop_gradient_cuts_a_nest_and_a_parameter():
    w = Parameter([2.0])
    product = lk.grad(lambda x: x * lk.ops.stop_gradient((x, w))[0] * lk.ops.stop_gradient(w), 0, w)
    assert values(product(Tensor([3.0]))) == [[6], [0]]


def test_by_list_defaults_to_a_cells_weights_and_unwanted_weights_warn():
    net, x = nn.Dense(1, 1, "ones"), Tensor([[3.0]])
    assert [g.item() for g in lk.ops.GradOperation(get_by_list=True)(net)(x)] == [3, 1]
    with pytest.raises(ValueError, match="without get_by_list"):
        lk.ops.GradOperation()(net, net.trainable_params())


class OwnRule(nn.Cell):
    def construct(self, x, y):
        return x * y

    def bprop(self, x, y, out, dout):
        return x + 1, y + dout


@pytest.mark.usefixtures("as_mindspore")
@pytest.mark.parametrize(
    ("function", "given", "expected"),  # From MindSpore 2.10.
    [
        (lambda x, y: 2 * x + y, ([3], [4]), [[2], [1]]),
        (lambda x, y: x * y * x, ([3], [4]), [[24], [9]]),
        (lambda x, y: x * y, ([3], [2.5]), [[2], [3.0]]),
        (lambda x: x.astype(lk.float32) * 2.5, ([3],), [[2]]),
        (lambda x, y: x // y, ([7], [2]), [[0], [0]]),
        (lambda x: (x * x).sum(), ([1, 2],), [[2, 4]]),
        (lambda x, i: lk.ops.gather(x, i, 0), ([1.0, 2.0], [1, 1]), [[0.0, 2.0], [0, 0]]),
        (lambda x, i: lk.ops.gather(x, i, 0), ([1, 2], [1, 1]), [[0, 2], [0, 0]]),
        (nn.CrossEntropyLoss(), ([[0.0, 0.0]], [1]), [[[0.5, -0.5]], [0]]),
        (OwnRule(), ([3], [4]), [[4], [5]]),
        (OwnRule(), ([3], [4.0]), [[4], [5.0]]),
    ],
)
def test_gradients_of_integers(function, given, expected):
    inputs = list(map(Tensor, given))
    found = GradOperation(get_all=True)(function)(*inputs)
    assert [each.tolist() for each in found] == expected
    assert [each.dtype for each in found] == [each.dtype for each in inputs]


def test_an_integers_gradient_keeps_its_fraction_and_has_higher_orders():
    assert lk.grad(lambda x: x * 2.5)(Tensor(3)).item() == 2.5
    assert lk.grad(lk.grad(lambda x: x * x * x))(Tensor(2)).item() == 12


def test_jacobians_of_integers():
    x, square = Tensor([1, 2]), lambda x: x * x
    assert lk.jacrev(square)(x).tolist() == lk.jacfwd(square)(x).tolist() == [[2, 0], [0, 4]]
    value, change = lk.jvp(square, x, Tensor([1, 3]))
    assert (value.dtype, value.tolist(), change.tolist()) == (x.dtype, [1, 4], [2, 12])
    assert lk.vjp(square, x)[1](Tensor([1, 3]))[0].tolist() == [2, 12]
