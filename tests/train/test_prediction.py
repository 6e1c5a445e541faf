"""`predict` and `predictions`, on data of every kind and in every order."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import (
    DataLoader,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
    default_collate,
)

import labkit as lk
from labkit import nn
from labkit.dataset import GeneratorDataset, NumpySlicesDataset
from tests.devices import called

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(70, 4)).astype(np.float32), RANDOM.integers(3, size=70)


def rows(shuffle=True, span=slice(None)):
    return NumpySlicesDataset((X[span], Y[span]), ["x", "label"], shuffle=shuffle)


def loader(**options):
    return DataLoader(TensorDataset(torch.tensor(X), torch.tensor(Y)), 16, **options)


def model_of(outputs=3, loss=None):
    torch.manual_seed(0)
    return lk.Model(net := torch.nn.Linear(4, outputs), loss or nn.CrossEntropyLoss()), net


WHOLE = {
    "shuffled rows": rows,
    "a dropped remainder": lambda: rows().batch(16, drop_remainder=True),
    "repeated": lambda: rows().repeat(2).batch(16),
    "concatenated": lambda: (rows(span=slice(30)) + rows(span=slice(30, None))).batch(16),
    "a shuffled stream": lambda: (
        GeneratorDataset(lambda: zip(X, Y, strict=True), ["x", "label"]).shuffle(20).batch(16)
    ),
    "a loader": lambda: loader(shuffle=True, drop_last=True),
    "a weighted loader": lambda: loader(sampler=WeightedRandomSampler(np.ones(70), 20)),
    "a weighted dataset": lambda: NumpySlicesDataset(
        (X, Y), sampler=lk.dataset.WeightedRandomSampler([1.0] * 70)
    ),
    "a loader that sorts": lambda: loader(
        collate_fn=lambda items: default_collate(sorted(items, key=lambda item: item[1]))
    ),
    "a loader of dicts": lambda: DataLoader(
        [{"label": y, "input": x} for x, y in zip(X, Y, strict=True)], 16, shuffle=True
    ),
}


@pytest.mark.parametrize("name", WHOLE)
def test_rows_come_in_the_order_of_their_source(name):
    model, net = model_of()
    logits, data = called(net, torch.tensor(X)).detach(), WHOLE[name]()
    before = torch.get_rng_state()
    np.testing.assert_allclose(model.predict(data).asnumpy(), logits, atol=1e-6)
    expected = {
        "label": Y,
        "predicted": logits.argmax(1),
        "probability": logits.softmax(1).amax(1),
        "loss": F.cross_entropy(logits, torch.tensor(Y), reduction="none"),
    }
    expected = pd.DataFrame(expected, pd.Index(np.arange(70), name="row"))
    pd.testing.assert_frame_equal(model.predictions(data), expected, check_dtype=False, atol=1e-6)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    "part",
    [
        lambda: rows().split([0.3, 0.7])[0],
        lambda: rows().take(21).batch(8),
        lambda: rows().filter(lambda x, _: x[0] >= np.sort(X[:, 0])[-21]).batch(8),
        lambda: loader(sampler=SubsetRandomSampler(range(68, 26, -2))),
    ],
)
def test_a_part_keeps_its_places_in_the_whole(part):
    (model, net), data = model_of(), part()
    table = model.predictions(data)
    assert (len(table), table.index.is_monotonic_increasing) == (21, True)
    np.testing.assert_array_equal(table.label, Y[table.index])
    expected = called(net, torch.tensor(X[table.index])).detach()
    np.testing.assert_allclose(model.predict(data).asnumpy(), expected, atol=1e-6)


@pytest.mark.parametrize(
    "loss",
    [
        torch.nn.CrossEntropyLoss(torch.tensor([1.0, 5.0, 0.2])),
        nn.CrossEntropyLoss(reduction="sum"),
        nn.SoftmaxCrossEntropyWithLogits(sparse=True),
        F.cross_entropy,
        lambda logits, y: -logits.log_softmax(1).gather(1, y[:, None]).mean(),
    ],
)
def test_the_loss_is_that_of_the_row_alone(loss):
    model, net = model_of(3, loss)
    expected = F.cross_entropy(
        called(net, torch.tensor(X)), torch.tensor(Y), reduction="none"
    ).detach()
    np.testing.assert_allclose(model.predictions((X, Y)).loss, expected, atol=1e-5)


def test_one_output_is_two_classes_or_a_quantity_as_the_loss_says():
    model, net = model_of(1, nn.BCEWithLogitsLoss())
    outputs, flags = called(net, torch.tensor(X)).detach()[:, 0], Y % 2
    table = model.predictions((X, flags))
    np.testing.assert_array_equal(table.predicted, outputs > 0)
    np.testing.assert_allclose(table.probability, outputs.abs().sigmoid(), atol=1e-6)
    table = model_of(1, nn.MSELoss())[0].predictions((X, flags))
    assert list(table) == ["label", "predicted", "loss"]
    np.testing.assert_allclose(table.loss, (outputs.numpy(force=True) - flags) ** 2, atol=1e-5)


def test_several_values_a_row_are_held_as_arrays():
    model, net = model_of(4, nn.L1Loss())
    table, outputs = model.predictions((X, X)), called(net, torch.tensor(X)).numpy(force=True)
    np.testing.assert_allclose(np.stack(table.predicted), outputs, atol=1e-6)
    np.testing.assert_allclose(table.loss, np.abs(outputs - X).mean(1), atol=1e-6)


class Noting(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function, self.sizes = function, []

    def construct(self, x, gain=1.0):
        self.sizes.append(len(x))
        return self.function(x * gain)


def test_large_arrays_are_run_in_batches():
    x, net = RANDOM.random((3000, 28, 28), np.float32), Noting(lambda x: {"top": x[:, 0]})
    np.testing.assert_array_equal(lk.Model(net).predict(x, gain=2.0)["top"].asnumpy(), 2 * x[:, 0])
    assert max(net.sizes) < 400
    net.sizes.clear()
    lk.Model(net).predict(x[:10], batch_size=4)
    assert net.sizes == [4, 4, 2]


@pytest.mark.parametrize("function", [lambda x: x.cumsum(0), lambda x: x.sum(0), lambda x: x.T])
def test_a_first_axis_that_does_not_hold_rows_is_never_cut(function):
    x = RANDOM.integers(5, size=(9000, 3)).astype(np.float32)
    np.testing.assert_array_equal(lk.Model(Noting(function)).predict(x).asnumpy(), function(x))


def test_a_dataset_may_lack_labels_or_name_an_optional_input():
    model = lk.Model(Noting(lambda x: x))
    alone = NumpySlicesDataset({"x": X}).batch(8)
    np.testing.assert_array_equal(model.predict(alone).asnumpy(), X)
    np.testing.assert_array_equal(model.predict(rows().batch(8), gain=2.0).asnumpy(), 2 * X)
    both = NumpySlicesDataset({"x": X, "gain": X}).batch(8)
    np.testing.assert_array_equal(model.predict(both).asnumpy(), X * X)


def test_slips_get_their_cure():
    model, _ = model_of()
    with pytest.raises(ValueError, match="makes its own batches"):
        model.predict(loader(), batch_size=4)
    with pytest.raises(ValueError, match="labels as a last column"):
        model.predictions((X,))
    with pytest.raises(ValueError, match="needs a Model with a 'loss_fn'"):
        lk.Model(nn.Dense(4, 3)).predictions((X, Y))
    with pytest.raises(ValueError, match="those rows on its first axis"):
        lk.Model(Noting(lambda x: x.sum())).predict(X, batch_size=8)


def test_a_squeezed_last_row_keeps_its_place():
    model, x = lk.Model(Noting(lambda x: x[:, :1].squeeze()), nn.MSELoss()), X[:9]
    np.testing.assert_array_equal(model.predict(x, batch_size=4).asnumpy(), x[:, 0])
    np.testing.assert_array_equal(model.predictions((x, x[:, 1]), batch_size=4).predicted, x[:, 0])
