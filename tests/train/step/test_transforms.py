"""Clipping, and transforms of the user's own, against plain torch."""

import copy

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import nn
from labkit.analysis import find_lr
from labkit.train import GradientTransform

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((48, 3), np.float32), 5 * RNG.standard_normal((48, 1), np.float32)


def batches(size):
    return [(X[at : at + size], Y[at : at + size]) for at in range(0, len(X), size)]


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))


def weights(net):
    return torch.cat([each.detach().flatten() for each in net.parameters()]).numpy(force=True)


def by_torch(max_norm, then=lambda gradient: gradient):
    optimizer, norms = torch.optim.SGD((net := network()).parameters(), 0.1), []
    for x, y in batches(8):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(net(torch.tensor(x)), torch.tensor(y)).backward()
        norms.append(torch.nn.utils.clip_grad_norm_(net.parameters(), max_norm))
        for each in net.parameters():
            each.grad = then(each.grad)
        optimizer.step()
    assert min(norms) < max_norm < max(norms)
    return weights(net)


class Sign(GradientTransform):
    def construct(self, gradients):
        gradients.values = [each.sign() for each in gradients.values]


class Fading(GradientTransform):
    def __init__(self):
        super().__init__()
        self.factor = lk.Parameter(1.0, "factor", requires_grad=False)

    def construct(self, gradients):
        self.factor.set_data(self.factor * 0.9)
        gradients.multiply(self.factor)


SET_UPS = {
    "plain": ({}, 1.0),
    "accumulated": ({"accumulate_grad_batches": 2}, 1.0),
    "a scale that the step undoes": ({"loss_scale_manager": lk.FixedLossScaleManager(64)}, 1.0),
    "a scale that the optimizer undoes": (
        {"loss_scale_manager": lk.FixedLossScaleManager(64, False), "accumulate_grad_batches": 4},
        64.0,
    ),
}


@pytest.mark.parametrize(("options", "loss_scale"), SET_UPS.values(), ids=SET_UPS)
@pytest.mark.parametrize("has_more", [False, True])
def test_clipping_is_torchs_and_further_transforms_follow_it(options, loss_scale, has_more):
    optimizer = nn.SGD(list((net := network()).parameters()), 0.1, loss_scale=loss_scale)
    options = options | {"clip_grad_norm": 4.0, "gradient_transforms": [Sign()] * has_more}
    model = lk.Model(net, torch.nn.MSELoss(), optimizer, **options)
    model.train(1, batches(8 // options.get("accumulate_grad_batches", 1)))
    expected = by_torch(4.0, torch.sign) if has_more else by_torch(4.0)
    np.testing.assert_allclose(weights(net), expected, atol=1e-6)


@pytest.mark.cpu
def test_sparse_and_absent_gradients_with_a_torch_optimizer():
    net = torch.nn.Embedding(5, 1, sparse=True, _weight=torch.zeros(5, 1))
    net.unused = torch.nn.Parameter(torch.ones(1))
    optimizer = torch.optim.SGD(net.parameters(), 1.0)
    model = lk.Model(net, lambda out, _: out.sum(), optimizer, clip_grad_norm=1.0)
    model.train(1, [(np.array([0] * 3 + [2] * 4), np.zeros(7))])
    np.testing.assert_allclose(net.weight.detach().flatten(), [-0.6, 0, -0.8, 0, 0], atol=1e-6)


def test_a_gradient_whose_square_overflows_is_clipped_and_not_lost():
    net = nn.Dense(2, 1, "zeros", has_bias=False)
    optimizer = nn.SGD(net.trainable_params(), 1.0)
    model = lk.Model(net, lambda out, _: out.sum(), optimizer, clip_grad_norm=1.0)
    model.train(1, (np.array([[3e30, 4e30]]), np.zeros(1)))
    np.testing.assert_allclose(net.weight.asnumpy(), [[-0.6, -0.8]], rtol=1e-6)
    with pytest.raises(FloatingPointError, match="Row 0"):
        model.train(1, (np.array([[np.inf, 1.0]]), np.zeros(1)))


def model_of(**options):
    lk.set_seed(0)
    net = nn.SequentialCell(nn.Dense(3, 4), nn.Tanh(), nn.Dense(4, 1))
    return lk.Model(net, nn.MSELoss(), nn.Adam(net.trainable_params()), **options)


def test_a_step_with_transforms_is_replayed_whole_with_the_same_result():
    losses = {}
    for capture in ("off", "on"):
        lk.set_context(capture=capture)
        model = model_of(clip_grad_norm=1.0, gradient_transforms=[Fading()])
        model.train(5, batches(8))
        losses[capture] = model.history.loss.tolist()
    assert losses["on"] == losses["off"] and "replayed whole" in model.explain()


@pytest.mark.filterwarnings("ignore:The loss")
def test_a_transforms_parameters_are_resumed_and_outlast_a_rate_search(tmp_path):
    (whole := model_of(gradient_transforms=[Fading(), Fading()])).train(4, batches(8))
    model_of(gradient_transforms=[Fading(), Fading()]).train(2, batches(8), resume=tmp_path)
    model = model_of(gradient_transforms=[fading := Fading(), Fading()])
    find_lr(model, (X, X[:, :1]), end=0.1, steps=20)
    assert fading.factor.item() == 1
    model.train(4, batches(8), resume=tmp_path)
    assert model.history.loss.tolist() == whole.history.loss.tolist()
    assert fading.factor.item() == pytest.approx(0.9**24)


def test_clipping_is_a_setting(tmp_path):
    model_of(clip_grad_norm=1.0).train(1, batches(8), resume=tmp_path)
    (model := model_of(clip_grad_norm=2.0)).train(2, batches(8), resume=tmp_path)
    changes = {(e["setting"], e["old"], e["new"]) for e in model.history.attrs["changes"]}
    assert ("clip_grad_norm", 1.0, 2.0) in changes
    assert model.run.settings["clip_grad_norm"] == 2 and "at most 2" in repr(model)


def test_a_copy_of_a_step_has_a_chain_of_its_own():
    step = model_of(clip_grad_norm=1.0, amp_level="O2").train_network
    before = [each.asnumpy().copy() for each in step.get_parameters()]
    copy.deepcopy(step)(lk.Tensor(X), lk.Tensor(Y))
    for parameter, values in zip(step.get_parameters(), before, strict=True):
        np.testing.assert_array_equal(parameter.asnumpy(), values)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"clip_grad_norm": 0}, ValueError, "'clip_grad_norm' must be"),
        ({"clip_grad_norm": "1"}, TypeError, "'clip_grad_norm' must be"),
        ({"gradient_transforms": [Sign]}, TypeError, "list of GradientTransform objects"),
        ({"gradient_transforms": torch.sign}, TypeError, "list of GradientTransform objects"),
        ({"clip_grad": 1}, ValueError, "clip_grad_norm"),
    ],
)
def test_bad_arguments(options, error, words):
    with pytest.raises(error, match=words):
        model_of(**options)


@pytest.mark.parametrize(
    ("construct", "words"),
    [
        (lambda self, gradients: list(gradients.values), "returned a list.*Assign"),
        (lambda self, gradients: setattr(gradients, "values", []), "one for each of the 4"),
        (
            lambda self, g: setattr(g, "values", [each.sum() for each in g.values]),
            r"'0.weight' the shape \(\)",
        ),
    ],
)
def test_a_transform_that_would_be_ignored_or_broadcast_is_refused(construct, words):
    model = model_of(
        gradient_transforms=[type("Own", (GradientTransform,), {"construct": construct})()]
    )
    with pytest.raises((TypeError, ValueError), match=f"Own.*{words}"):
        model.train(1, batches(8))


def test_a_step_of_ones_own_cannot_take_them():
    class Own(nn.TrainOneStepCell):
        def construct(self, *inputs):
            return super().construct(*inputs)

    net = nn.Dense(3, 1)
    step = Own(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params()))
    with pytest.raises(ValueError, match="'clip_grad_norm' needs an 'optimizer', or one of"):
        lk.Model(step, clip_grad_norm=1.0)


def test_clipping_can_be_added_on_resuming(tmp_path):
    model_of(gradient_transforms=[Fading()]).train(1, batches(8), resume=tmp_path)
    model = model_of(gradient_transforms=[fading := Fading()], clip_grad_norm=1.0)
    model.train(2, batches(8), resume=tmp_path)
    assert fading.factor.item() == pytest.approx(0.9**12)


def test_a_step_is_set_up_by_its_latest_model():
    plain, step = model_of(), model_of().train_network
    lk.Model(step, clip_grad_norm=1e-9, gradient_transforms=[Sign()], accumulate_grad_batches=2)
    for model in (plain, again := lk.Model(step)):
        model.train(1, batches(8))
    assert again.history.loss.tolist() == plain.history.loss.tolist()
