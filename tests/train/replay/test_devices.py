"""Meta tensors stand in for a GPU's: they hold no values, and do not mix with the CPU's."""

import pytest
import torch

from labkit import Model, Tensor, nn, ops
from labkit.runtime import settings
from labkit.train.replay import rewrites, state, tape
from tests.exporting.networks import CONVOLUTIONAL, TEXTUAL

META = torch.device("meta")
NETWORKS = CONVOLUTIONAL | TEXTUAL


@pytest.fixture(autouse=True)
def on_meta(monkeypatch):
    monkeypatch.setattr(settings, "_resolve_device", lambda *_: META)


def tidied(function, inputs, roots):
    recorded = tape.record(function, inputs, state.State(roots).tensors)
    rewrites.tidy(recorded, len(inputs), META)
    return [node for node in recorded.graph.nodes if node.op == "call_function"]


@pytest.mark.parametrize("level", ["O0", "O2"])
@pytest.mark.parametrize("name", ["LeNet5", "ResNet-18", "LSTM", "TextCNN", "BertClassifier"])
def test_the_reference_networks_read_nothing_back_and_stay_on_their_device(name, level):
    build, inputs = NETWORKS[name]
    net = build()
    model = Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()), amp_level=level)
    step = model.train_network.set_train()

    def passes(*data):
        return step._passes(list(map(Tensor, data)), 1.0)

    batch = [Tensor(each).astorch() for each in (*inputs(2), [0, 1])]
    assert len(tidied(passes, batch, [step.network])) > 20


def test_a_constant_from_the_host_is_copied_once_and_not_in_each_replay():
    x = ops.ones(2).astorch()
    calls = tidied(lambda x: (Tensor(x) + Tensor([1.0, 2.0]) * 2,), [x], [])
    assert [str(each.target) for each in calls] == ["aten.add.Tensor"]


def test_random_numbers_that_are_drawn_on_the_host_are_refused():
    with pytest.raises(state.NotCapturable, match="computes on the cpu"):
        tidied(lambda x: x + torch.rand(2).to(x.device), [ops.ones(2).astorch()], [])
