"""Batches give the loss and the update of one large batch, which torch computes here."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import labkit as lk
from labkit import hapi, nn
from labkit.dataset import NumpySlicesDataset
from labkit.train import EarlyStopping
from tests.devices import on_device

RNG = np.random.default_rng(0)
X = RNG.normal(size=(22, 3)).astype("f")
SORTED = np.array([0] * 15 + [1] * 7)
IGNORED = np.array([0, 1, -100, 1, -100, -100, 0, 1] * 2 + [-100] * 6)  # The last batches wholly.
VALUES = RNG.normal(size=(22, 2)).astype("f")
WEIGHTS = torch.tensor([1.0, 10.0])


def masked_mean(logits, labels):
    is_kept = labels >= 0
    return (((logits[:, 0] - labels) ** 2) * is_kept).sum() / is_kept.sum()


def both(loss_fn, labels):
    return loss_fn, loss_fn, labels


def beside(logits):
    return WEIGHTS if isinstance(logits, torch.Tensor) and logits.is_cpu else on_device(WEIGHTS)


def squares(logits, labels):
    return (logits[:, 0] - labels) ** 2


weighted = partial(F.cross_entropy, weight=WEIGHTS)
smoothed = partial(weighted, label_smoothing=0.1)
CASES = {  # The loss that is given, torch's for the whole batch, and the labels.
    "weights": (nn.CrossEntropyLoss(WEIGHTS), weighted, SORTED),
    "torch's weights": (torch.nn.CrossEntropyLoss(WEIGHTS), weighted, SORTED),
    "a partial": (weighted, weighted, SORTED),
    "ignored": (nn.CrossEntropyLoss(), F.cross_entropy, IGNORED),
    "all at once": (nn.CrossEntropyLoss(WEIGHTS, label_smoothing=0.1), smoothed, IGNORED),
    "NLL": (nn.NLLLoss(WEIGHTS), partial(F.nll_loss, weight=WEIGHTS), IGNORED),
    "Paddle's": (hapi.CrossEntropyLoss(WEIGHTS), weighted, IGNORED),
    "within a function": (lambda z, y: 2 * weighted(z, y, weight=beside(z)) + 1,) * 2 + (IGNORED,),
    "a masked mean": (masked_mean, masked_mean, IGNORED),
    "a mean of chosen rows": both(lambda z, y: squares(z, y)[y >= 0].mean(), IGNORED),
    "a loss of chosen rows": both(lambda z, y: F.mse_loss(z[y >= 0, 0], 1.0 * y[y >= 0]), IGNORED),
    "a scaled masked mean": both(
        lambda z, y: 0.5 * (squares(z, y) * (y >= 0)).sum() / (y >= 0).sum(), IGNORED
    ),
    "a count on the host": both(
        lambda z, y: (squares(z, y) * (y >= 0)).sum() / (y >= 0).sum().item(), IGNORED
    ),
    "a mean in two steps": both(lambda z, y: ((z - y) ** 2).mean(0).mean(), VALUES),
    "a sum of means": both(lambda z, y: ((z - y) ** 2).mean(0).sum(), VALUES),
    "a sum over its rows": both(lambda z, y: ((z - y) ** 2).sum() / len(y), VALUES),
    "a sum times a share": both(lambda z, y: 1 / len(y) * ((z - y) ** 2).sum(), VALUES),
    "a sum of shares": both(lambda z, y: ((z - y) ** 2 / len(y)).sum(), VALUES),
    "two sums over their rows": both(lambda z, y: ((z * z).sum() + z.sum()) / len(y), VALUES),
    "a root by hand": both(lambda z, y: ((z - y) ** 2).mean().sqrt(), VALUES),
    "RMSE": (nn.RMSELoss(), lambda z, y: F.mse_loss(z, y).sqrt(), VALUES),
}
SUMS = {
    "sum": (
        nn.CrossEntropyLoss(reduction="sum"),
        partial(F.cross_entropy, reduction="sum"),
        SORTED,
    ),
    "a sum by hand": both(lambda z, y: ((z - y) ** 2).sum(), VALUES),
    "half a sum": both(lambda z, y: 0.5 * F.mse_loss(z, y, reduction="sum"), VALUES),
    "two sums": both(lambda z, y: ((z - y) ** 2).sum() - 0.1 * z.sum(), VALUES),
    "a function's sum": (partial(F.mse_loss, reduction="sum"),) * 2 + (VALUES,),
}


def whole(net, loss_fn, labels):
    weight, bias = (
        torch.tensor(each.asnumpy(), requires_grad=True) for each in net.get_parameters()
    )
    loss = loss_fn(F.linear(torch.tensor(X), weight, bias), torch.tensor(labels))
    return loss.item(), (weight - torch.autograd.grad(loss, weight)[0]).detach().numpy()


@pytest.mark.parametrize("size", [3, 4, 22])
@pytest.mark.parametrize("case", CASES | SUMS)
def test_the_validation_loss_does_not_depend_on_the_batches(case, size):
    (loss_fn, reference, labels), net = (CASES | SUMS)[case], nn.Dense(3, 2)
    expected = whole(net, reference, labels)[0] / (len(X) if case in SUMS else 1)
    model = lk.Model(net, loss_fn, nn.SGD(net.trainable_params(), 0.0), ["loss"])
    model.fit(1, (X[:2], labels[:2]), (X, labels), batch_size=size)
    assert model.history.val_loss.iloc[-1] == pytest.approx(expected, rel=1e-5)
    assert model.eval((X, labels), batch_size=size)["loss"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("case", CASES | SUMS)
def test_accumulated_batches_make_the_update_of_one(case):
    (loss_fn, reference, labels), net = (CASES | SUMS)[case], nn.Dense(3, 2)
    loss, weight = whole(net, reference, labels)
    model = lk.Model(net, loss_fn, nn.SGD(net.trainable_params(), 1.0), accumulate_grad_batches=6)
    model.train(1, NumpySlicesDataset((X, labels), shuffle=False).batch(4))
    assert model.history.loss.tolist() == pytest.approx([loss], rel=1e-5)
    np.testing.assert_allclose(net.weight.asnumpy(), weight, atol=2e-5)


def test_a_network_that_computes_its_own_class_loss_is_weighed_too():
    class WithLoss(nn.Dense):
        def construct(self, x, labels):
            logits = super().construct(x)
            return {"logits": logits, "loss": F.cross_entropy(logits, labels)}

    net = WithLoss(3, 2)
    loss, weight = whole(net, F.cross_entropy, IGNORED)
    model = lk.Model(net, optimizer=nn.SGD(net.trainable_params(), 1.0), accumulate_grad_batches=6)
    model.train(1, NumpySlicesDataset((X, IGNORED), shuffle=False).batch(4))
    assert model.history.loss.tolist() == pytest.approx([loss], rel=1e-5)
    np.testing.assert_allclose(net.weight.asnumpy(), weight, atol=1e-6)


def test_paddles_evaluation_is_weighed_too():
    model = hapi.Model(net := nn.Dense(3, 2))
    model.prepare(loss=hapi.CrossEntropyLoss(WEIGHTS))
    found = model.evaluate((X, IGNORED), batch_size=4, verbose=0)["loss"]
    assert found == pytest.approx([whole(net, weighted, IGNORED)[0]], rel=1e-5)


def classifier():
    net = nn.Dense(3, 2)
    return lk.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params(), 0.05), ["acc"])


def test_a_last_batch_that_is_all_ignored_does_not_end_the_run():
    model = classifier()
    model.fit(5, (X[:16], IGNORED[:16]), (X, IGNORED), callbacks=EarlyStopping(), batch_size=16)
    assert model.history.epoch.max() == 5


@pytest.mark.parametrize(
    "form", [lambda *data: data, lambda *data: NumpySlicesDataset(data).batch(4)]
)
def test_a_nan_in_the_validation_data_is_named_by_its_row(form):
    spoilt = X.copy()
    spoilt[17, 2] = np.nan
    with pytest.raises(ValueError, match=r"row 17 of 'valid_dataset' holds NaN .* feature 2"):
        classifier().fit(1, (X, SORTED), form(spoilt, SORTED))


def test_validation_in_which_no_label_counts_is_refused():
    with pytest.raises(ValueError, match="ignores every label"):
        classifier().eval((X, np.full(22, -100)))
