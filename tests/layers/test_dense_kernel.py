"""oneDNN's product, on any processor, against `F.linear`."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad

import labkit as lk
from labkit import nn
from labkit.analysis import GradientRecorder
from labkit.kernels import dense
from tests.privacy.dp_sgd.updates import ROWS, check_update, cross_entropy

pytestmark = [
    pytest.mark.cpu,
    pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch lacks oneDNN"),
]


@pytest.fixture(autouse=True)
def always_chosen(monkeypatch):
    for name, value in {
        "IS_MKL_SLOW": True,
        "_LEAST_MULTIPLICATIONS": 1,
        "_LEAST_WIDTH": 2,
    }.items():
        monkeypatch.setattr(dense, name, value)


INPUTS = {
    "rows": lambda: torch.randn(5, 4),
    "sequences": lambda: torch.randn(5, 3, 4),
    "transposed": lambda: torch.randn(4, 5).T,
    "sliced": lambda: torch.randn(5, 3, 8)[:, 0, ::2],
    "expanded": lambda: torch.randn(4).expand(5, 4),
}
WEIGHTS = {
    "plain": lambda: torch.randn(6, 4),
    "transposed": lambda: torch.randn(4, 6).T,
    "sliced": lambda: torch.randn(12, 8)[::2, 1:5],
    "expanded": lambda: torch.randn(4).expand(6, 4),
}


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("weight", WEIGHTS)
@pytest.mark.parametrize("x", INPUTS)
def test_values_and_derivatives_are_torchs(x, weight, has_bias):
    given = [INPUTS[x](), WEIGHTS[weight](), torch.randn(12)[::2]][: 2 + has_bias]
    given = [each.requires_grad_() for each in given]
    assert dense.linear_for(*given[:2]) is dense.linear

    def results(linear):
        first = torch.autograd.grad(linear(*given).relu_().sum(), given)
        of_a_sum = torch.autograd.grad(linear(*given).sum(), given)
        slopes = torch.autograd.grad(linear(*given).sin().sum(), given, create_graph=True)
        second = torch.autograd.grad(sum(each.square().sum() for each in slopes), given)
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(given[0].contiguous(), given[0].cos().contiguous())
            tangent = forward_ad.unpack_dual(linear(dual, *given[1:])).tangent
        return linear(*given), first, of_a_sum, second, tangent

    torch.testing.assert_close(results(dense.linear), results(F.linear), rtol=1e-4, atol=1e-4)


def network():
    lk.set_seed(0)
    return nn.SequentialCell(nn.Dense(40, 70), nn.ReLU(), nn.Dense(70, 3))


def trained(*epochs, callbacks=(), folder=None):
    x = np.random.default_rng(0).normal(size=(160, 40))
    for count in epochs:
        model = lk.Model(net := network(), nn.CrossEntropyLoss(), nn.Adam(net.trainable_params()))
        model.train(count, (x, x[:, :3].argmax(1)), list(callbacks), batch_size=16, resume=folder)
    return [each.asnumpy().tobytes() for each in net.get_parameters()], model


def test_no_bit_changes_by_resuming_inspecting_or_replaying(tmp_path):
    expected = trained(2)[0]
    assert trained(1, 2, folder=tmp_path)[0] == expected
    assert trained(2, callbacks=[GradientRecorder()])[0] == expected
    lk.set_context(capture="on")
    found, model = trained(2)
    assert found == expected and "replayed whole" in model.explain()


def test_private_training_knows_it():
    data = torch.randn(ROWS, 40), torch.arange(ROWS) % 3
    check_update(network(), nn.CrossEntropyLoss(), data, cross_entropy)


def test_transforms_and_exports_get_torchs_own(tmp_path):
    net, x = network(), lk.ops.randn(2, 4, 40)
    np.testing.assert_allclose(lk.vmap(net)(x), net(x), atol=1e-5)
    path = lk.export(net, x[0], file_name=tmp_path / "net.mindir")
    np.testing.assert_allclose(nn.GraphCell(lk.load(path))(x[0]), net(x[0]), atol=1e-5)
