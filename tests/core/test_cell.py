import copy
import pickle

import numpy as np
import pytest
import torch

from labkit import Parameter, ParameterTuple, Tensor, nn


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.scale = Parameter([2.0], name="gain")
        self.body = nn.SequentialCell(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Dropout(0.5))
        self.head = nn.Dense(32, 3)

    def construct(self, x):
        return self.head(self.body(x).reshape(len(x), -1)) * self.scale


class Holder(nn.Cell):
    def __init__(self, inner, auto_prefix=True):
        super().__init__(auto_prefix)
        self.inner = inner

    def construct(self, x):
        return self.inner(x)


def names(cell):
    return [parameter.name for parameter in cell.get_parameters()]


@pytest.fixture
def images():
    return torch.randn(5, 1, 4, 4)


def test_names_are_written_at_assignment():
    norm = ["body.1.moving_mean", "body.1.moving_variance", "body.1.gamma", "body.1.beta"]
    net = Net()
    assert names(net) == ["gain", "body.0.weight", *norm, "head.weight", "head.bias"]
    assert names(nn.BatchNorm2d(1)) == ["mean", "variance", "gamma", "beta"]
    assert names(Holder(nn.WithLossCell(net, nn.MSELoss()), auto_prefix=False))[0] == "gain"
    assert names(Holder(net))[:2] == ["inner.scale", "inner.body.0.weight"]


def test_a_shared_cell_is_listed_once_and_named_by_its_last_assignment():
    holder = Holder(nn.Dense(1, 1, has_bias=False))
    holder.again = holder.inner
    assert names(holder) == ["again.weight"]
    assert len(holder.cells()) == 1


def test_assigning_a_tensor_writes_into_the_parameter():
    net = Net()
    scale = net.scale
    net.scale = Tensor([5.0])
    net.scale += 1
    assert net.scale is scale
    assert scale.tolist() == [6]


def test_parts_can_be_replaced_and_removed():
    net = Net()
    old = net.scale
    net.scale = Parameter([7.0])
    net.head = None
    del net.body
    assert names(net) == list(net.state_dict()) == ["scale"]
    assert (old.item(), net.scale.item()) == (2, 7)


def test_a_parameter_tuple_is_registered_once():
    net = Net()
    net.copies = ParameterTuple([net.scale]).clone("copy")
    net.weights = ParameterTuple(net.trainable_params())
    assert names(net)[:3] == ["gain", "copy.gain", "body.0.weight"]
    assert len(names(net)) == len(list(net.parameters())) == 9


def test_training_starts_off_and_both_spellings_reach_every_part():
    net = Net()
    assert not net.training
    assert net.set_train().body[2].training
    assert not net.eval().body[2].training


def test_labkit_tensors_record_no_graph(images):
    assert not Net()(Tensor(images)).astorch().requires_grad
    assert not Holder(torch.nn.Conv2d(1, 1, 1))(Tensor(images)).astorch().requires_grad


@pytest.mark.cpu
def test_a_cell_trains_inside_a_torch_program(images):
    net = Net()
    program = torch.nn.Sequential(net, torch.nn.Tanh())
    program(images).sum().backward()
    assert all(p.grad.abs().sum() > 0 for p in program.parameters() if p.requires_grad)
    assert net.body[0](images).view(5, -1).shape == (5, 32)


def test_functional_call_sees_the_swapped_weights():
    layer, x = nn.Dense(2, 1, has_bias=False), torch.tensor([[1.0, 2.0]])

    def output(weight):
        return torch.func.functional_call(layer, {"weight": weight}, x).sum()

    assert torch.func.grad(output)(torch.zeros(1, 2)).tolist() == [[1, 2]]


@pytest.mark.cpu
def test_torch_compile_traces_a_cell_whole(images):
    net = Net()
    compiled = torch.compile(net, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(images), net(images))


@pytest.mark.cpu
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("build", [Net, lambda: Holder(torch.nn.Conv2d(1, 1, 1))])
def test_a_copy_computes_alike_with_weights_of_its_own(duplicate, build, images):
    net = build()
    expected, twin = net(images), duplicate(net)
    torch.testing.assert_close(twin(images), expected)
    for parameter in twin.trainable_params():
        parameter.set_data(0.0)
    assert not twin(images).any()
    torch.testing.assert_close(net(images), expected)


@pytest.mark.cpu
@pytest.mark.float64
def test_state_dict_round_trip_and_dtype_change(images):
    net, other = Net(), Net()
    other.load_state_dict(net.state_dict())
    torch.testing.assert_close(other.double()(images.double()).float(), net(images))


def test_torch_parts_are_adopted():
    module = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    holder = Holder(module)
    assert [p.name for p in holder.trainable_params()][:2] == ["inner.0.weight", "inner.0.bias"]
    assert "inner.1.running_mean" in holder.parameters_dict()
    assert list(holder.state_dict()) == [f"inner.{key}" for key in module.state_dict()]
    assert not module.training
    assert holder.set_train().inner.training
    assert module[1].training
    assert holder.inner[0].in_features == 2
    assert isinstance(holder.inner[0](Tensor([[1.0, 2.0]])), Tensor)


def test_forward_hooks_fire_until_removed():
    layer = nn.ReLU()
    with layer.register_forward_hook(lambda cell, inputs, output: output + inputs[0]):
        assert layer(Tensor([-1.0, 1.0])).tolist() == [-1, 2]
    assert layer(Tensor([-1.0, 1.0])).tolist() == [0, 1]


def test_an_error_in_users_code_names_the_layer():
    outer = Holder(Holder(torch.nn.Linear(3, 1)))
    with pytest.raises(RuntimeError) as caught:
        outer(Tensor([[1.0]]))
    assert caught.value.__notes__ == ["Raised in inner.inner (Linear)."]


def test_common_slips_are_explained():
    class NoInit(nn.Cell):
        def __init__(self):
            self.fc = nn.Dense(1, 1)

    class TorchHabit(nn.Cell):
        def forward(self, x):
            return x

    with pytest.raises(AttributeError, match=r"NoInit.__init__ must call super\(\).__init__"):
        NoInit()
    with pytest.raises(NotImplementedError, match="Rename its 'forward'"):
        TorchHabit()(Tensor(1))


def test_containers_behave_as_lists():
    cells = [nn.Dense(1, 1, has_bias=False) for _ in range(4)]
    holder = Holder(nn.CellList(cells[:2]))
    holder.inner.append(cells[2])
    holder.inner.insert(0, cells[3])
    del holder.inner[1]
    assert list(holder.inner) == [cells[3], cells[1], cells[2]]
    assert list(holder.inner[1:]) == cells[1:3]
    assert names(holder) == ["inner.0.weight", "inner.1.weight", "inner.2.weight"]
    assert names(nn.SequentialCell({"first": cells[0]})) == ["first.weight"]
    with pytest.raises(IndexError, match="holds 3 cells, but got the index 3"):
        holder.inner[3]


def test_summary_lists_layers_and_changes_nothing(images):
    net = Net().set_train()
    summary = net.summary(images.numpy())
    assert [(row.layer, row.output_shapes, row.parameters) for row in summary.rows] == [
        ("body.0", ((5, 2, 4, 4),), 2 * 3 * 3),
        ("body.1", ((5, 2, 4, 4),), 4 * 2),
        ("body.2", ((5, 2, 4, 4),), 0),
        ("head", ((5, 3),), 32 * 3 + 3),
        ("(network)", ((5, 3),), 1),
    ]
    assert repr(summary).endswith("126 parameters, 122 trainable")
    assert all(cell.training and not cell._forward_hooks for _, cell in net.cells_and_names())
    assert not np.any(net.body[1].moving_mean)


def test_summary_shows_names_as_text_and_layers_that_never_ran():
    holder = Holder(nn.SequentialCell({"<b>": torch.nn.Linear(1, 1)}))
    holder.spare = nn.Dense(2, 2)
    page = holder.summary(Tensor([[1.0]]))._repr_html_()
    assert "inner.&lt;b&gt;" in page
    assert "not called" in page


def test_repr_shows_the_arguments_that_matter():
    assert repr(nn.Conv2d(1, 6, 5, pad_mode="valid")) == (
        "Conv2d(in_channels=1, out_channels=6, kernel_size=5, pad_mode='valid')"
    )


@pytest.mark.cpu
def test_torch_code_gets_gradients_through_a_cells_weights():
    layer, x = nn.Dense(2, 1, "ones"), torch.tensor([[3.0, 4.0]])
    penalty = (layer.weight.astorch() ** 2).sum()
    (torch.nn.functional.linear(x, layer.weight).sum() + penalty).backward()
    assert layer.weight.astorch().grad.tolist() == [[3 + 2, 4 + 2]]


@pytest.mark.cpu
def test_later_edits_of_a_torch_part_are_seen():
    module = torch.nn.Sequential(torch.nn.Linear(1, 1))
    holder = Holder(module)
    module.append(torch.nn.Linear(1, 2))
    holder.inner[0].bias = None
    assert names(holder) == ["inner.0.weight", "inner.1.weight", "inner.1.bias"]
    assert holder(Tensor([[1.0]])).shape == (1, 2)


def test_members_of_torch_containers_take_labkit_tensors():
    holder = Holder(torch.nn.ModuleDict({"norm": torch.nn.BatchNorm1d(1)}))
    holder.scales = torch.nn.ParameterList([torch.ones(1)])
    assert [part(Tensor([[0.0]])).item() for _, part in holder.inner.items()] == [0]
    assert isinstance(holder.scales[0], Parameter)


def test_a_helper_named_forward_is_left_alone_by_hooks():
    class Helped(nn.Cell):
        def construct(self, x):
            return self.forward(x) + 1

        def forward(self, x):
            return x * 2

    net = Helped()
    net.register_forward_pre_hook(lambda cell, inputs: inputs[0] + 10)
    assert net(Tensor(1)).item() == 23


def test_methods_that_would_be_passed_over_are_refused():
    with pytest.raises(TypeError, match="Rename its 'forward'"):
        type("Masked", (nn.Dense,), {"forward": lambda self, x: x})
    with pytest.raises(NotImplementedError, match="use register_backward_hook"):
        nn.ReLU().register_full_backward_hook(print)


def test_hooks_fire_on_a_torch_module_that_its_parent_calls():
    holder, seen = Holder(torch.nn.Sequential(torch.nn.Tanh())), []
    holder.inner[0].register_forward_hook(lambda module, inputs, output: seen.append(output.item()))
    holder(Tensor(0.0))
    assert seen == [0]
