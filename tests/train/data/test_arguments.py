"""The network is given, and trained on, what the user meant."""

import collections
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader

import labkit as lk
from labkit import hapi, nn, privacy
from labkit.dataset import GeneratorDataset, NumpySlicesDataset
from tests.devices import called

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 40, 3)).astype("f")
Y = (A[:, 0] > 0).astype(np.int64)


def losses_of(logits):
    return F.cross_entropy(logits, torch.tensor(Y), reduction="none").detach().numpy()


class Pair(torch.nn.Linear):
    def __init__(self):
        super().__init__(3, 2)

    def forward(self, a, b):
        return super().forward(a - 3 * b)


class WithAGap(Pair):
    def forward(self, a, cache=None, b=None):
        assert cache is None
        return super().forward(a, b)


class ByKeyword(Pair):
    def forward(self, *, b, a):
        return super().forward(a, b)


def still(net, loss_fn=None, metrics=("loss",), **options):
    weights = net.trainable_params() if isinstance(net, nn.Cell) else net.parameters()
    loss_fn = nn.CrossEntropyLoss() if loss_fn is None else loss_fn
    return lk.Model(net, loss_fn, nn.SGD(weights, 0.0), metrics, **options)


def rows_of(columns, part=slice(None)):
    parts = (each[part] for each in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*parts, strict=True)]


@pytest.mark.parametrize("kind", [Pair, WithAGap, ByKeyword])
def test_columns_with_names_are_bound_by_name(kind):
    net, columns = kind(), {"labels": Y, "b": B, "a": A}
    logits = net(a=torch.tensor(A), b=torch.tensor(B))
    loss = losses_of(logits).mean()
    loader = DataLoader(rows_of(columns), 20)
    for data in ([columns], loader, NumpySlicesDataset(columns).batch(20)):
        model = still(net, accumulate_grad_batches=2)
        model.fit(1, data, data)
        assert model.history[["loss", "val_loss"]].to_numpy() == pytest.approx(loss)
    for predicted in (model.predict(columns), model.predict(b=B, a=A)):
        np.testing.assert_allclose(predicted.asnumpy(), logits.detach(), rtol=1e-6)
    sets = [DataLoader(rows_of(columns, part), 10) for part in (slice(20), slice(20, None))]
    for subject in (model, net):
        report = privacy.audit(subject, *sets)
        np.testing.assert_allclose(report.records.loss, losses_of(logits), atol=1e-5)


@pytest.mark.cpu
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_named_tuples_and_traced_modules_go_by_name_too():
    net, inputs = Pair(), (torch.tensor(A), torch.tensor(B))
    loss = pytest.approx(losses_of(net(*inputs)).mean())
    assert still(net).eval([collections.namedtuple("Batch", "b a label")(B, A, Y)])["loss"] == loss
    traced = torch.jit.trace(net, inputs)
    assert still(traced).eval([{"b": B, "a": A, "label": Y}])["loss"] == loss


def test_a_label_column_that_is_not_the_last():
    net = torch.nn.Linear(3, 2)
    found = still(net).eval(NumpySlicesDataset({"y": Y, "input": A}))["loss"]
    assert found == pytest.approx(losses_of(called(net, torch.tensor(A))).mean())
    with pytest.raises(ValueError, match=r"project\(\['image', 'label'\]\)"):
        still(net).eval(NumpySlicesDataset({"label": Y, "image": A}))


def test_paddles_rows_are_bound_by_name_too():
    model = hapi.Model(net := Pair())
    model.prepare(loss=torch.nn.CrossEntropyLoss())
    found = model.evaluate(rows_of({"b": B, "label": Y, "a": A}), batch_size=8, verbose=0)["loss"]
    assert found == pytest.approx([losses_of(called(net, torch.tensor(A), torch.tensor(B))).mean()])


@pytest.mark.parametrize("keys", ["p q", "a b id", "b"])
def test_keys_that_do_not_say_where_they_belong_are_refused(keys):
    with pytest.raises((ValueError, TypeError), match=r"passed by name|missing 1 required"):
        still(Pair()).train(1, [dict.fromkeys(keys.split(), A) | {"label": Y}])


Output = collections.namedtuple("Output", "logits loss")


@pytest.mark.parametrize(
    "pack",
    [
        lambda loss, logits: (loss, logits),
        lambda loss, logits: (loss, loss * 2, [logits]),
        lambda loss, logits: {"logits": logits, "loss": loss},
        lambda loss, logits: {"box_loss": loss / 4, "class_loss": loss * 3 / 4, "n": logits.max()},
        lambda loss, logits: ({"part_loss": loss / 4, "total_loss": loss}, logits),
        lambda loss, logits: Output(logits, loss),
    ],
)
def test_only_the_loss_is_differentiated(pack):
    class WithLoss(torch.nn.Linear):
        def forward(self, x, labels=None):
            logits = super().forward(x)
            return pack(F.cross_entropy(logits, labels), logits)

    net = WithLoss(3, 2)
    loss = F.cross_entropy(F.linear(torch.tensor(A), net.weight, net.bias), torch.tensor(Y))
    expected = net.weight - torch.autograd.grad(loss, net.weight)[0]
    model = lk.Model(net, optimizer=torch.optim.SGD(net.parameters(), 1.0))
    model.train(1, [{"labels": Y, "x": A}])
    torch.testing.assert_close(net.weight.cpu(), expected)
    assert model.history.loss.tolist() == pytest.approx([loss.item()])


@pytest.mark.parametrize(
    "pack",
    [
        lambda z: (z, z.sum()),
        lambda z: (z, z.sum(axis=1)),
        lambda z: {"z": z, "cost": z.sum()},
        lambda z: ({"a": z.sum(), "b": z.mean()}, z),
        lambda z: {"kl_loss": (part := z.sum()), "elbo_loss": z.mean() + 0.1 * part},
    ],
)
def test_outputs_among_which_the_loss_is_not_clear_are_refused(pack):
    class Unclear(nn.Dense):
        def construct(self, x):
            return pack(super().construct(x))

    net = Unclear(3, 2)
    with pytest.raises(ValueError, match="not clear which is the loss"):
        lk.Model(net, optimizer=nn.SGD(net.trainable_params())).train(1, (A,))


@pytest.mark.parametrize("form", [tuple, lambda pair: NumpySlicesDataset(tuple(pair))])
def test_pandas_rows_are_paired_by_their_index(form):
    net, index = torch.nn.Linear(3, 2), pd.Index(range(100, 140))
    x, y, loss = (
        pd.DataFrame(A, index),
        pd.Series(Y, index),
        losses_of(called(net, torch.tensor(A))).mean(),
    )
    shuffled = y.sample(frac=1, random_state=0)
    assert still(net).eval(form([x, shuffled]))["loss"] == pytest.approx(loss)
    assert still(net).eval(form([x.reset_index(drop=True), y]))["loss"] == pytest.approx(loss)
    for pair in ([pd.DataFrame(A), pd.Series(Y)[::-1]], [x, y.set_axis(index + 1)]):
        with pytest.raises(ValueError, match=r"different indexes.*y\.loc\[x\.index\]"):
            still(net).eval(form(pair))


@pytest.mark.parametrize(("size", "steps"), [(None, 2), (10, 4)])
def test_a_dataset_of_rows_is_batched(size, steps):
    for rows in (
        NumpySlicesDataset((A, Y)),
        GeneratorDataset(list(zip(A, Y, strict=True)), ["x", "y"]),
    ):
        model = still(nn.Dense(3, 2))
        model.fit(1, rows, rows, batch_size=size)
        assert len(model.history) == steps


def test_a_generators_own_batches_stay_and_doubtful_rows_are_refused():
    model, batches = still(nn.Dense(3, 2)), (A.reshape(5, 8, 3), Y.reshape(5, 8))
    model.train(1, GeneratorDataset(lambda: zip(*batches, strict=True), ["x", "y"]))
    model.train(1, list(NumpySlicesDataset(batches)))
    assert len(model.history) == 10
    with pytest.raises(ValueError, match="single examples or whole batches"):
        model.train(1, NumpySlicesDataset(batches))


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, bool, np.float64])
@pytest.mark.parametrize("kind", [nn.Dense, torch.nn.Linear])
def test_features_of_other_types_go_into_a_float_network(kind, dtype):
    net, x = kind(3, 2), (np.abs(A) * 2).astype(np.uint8).astype(dtype)
    logits = called(net, torch.tensor(x).float())
    model = still(net)
    model.fit(1, NumpySlicesDataset((x, Y)).batch(40), (x, Y))
    assert model.history[["loss", "val_loss"]].to_numpy() == pytest.approx(losses_of(logits).mean())
    np.testing.assert_allclose(model.predict(x).asnumpy(), logits.detach())


def test_bytes_do_not_wrap_round_and_stay_bytes_where_that_is_asked():
    class Centred(nn.Cell):
        def construct(self, x):
            return (x - 128) / 128

    class Scaled(torch.nn.Module):
        def forward(self, x):
            return x / 255 if x.dtype is torch.uint8 else x

    x = np.array([[0, 255]], np.uint8)
    assert lk.Model(Centred()).predict(x).tolist() == [[-1, 127 / 128]]
    assert lk.Model(Scaled()).predict(x).tolist() == [[0, 1]]


def test_a_generators_rows_for_an_autoencoder_are_batched():
    model = still(nn.Dense(3, 3), nn.MSELoss())
    model.train(1, GeneratorDataset(lambda: zip(A, A, strict=True), ["x", "y"]))
    assert len(model.history) == 2
    images = A.reshape(10, 4, 3)
    with pytest.raises(ValueError, match="single examples or whole batches"):
        model.train(1, GeneratorDataset(lambda: zip(images, images, strict=True), ["x", "y"]))


def test_ids_stay_integers_beside_integer_features():
    class Mixed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.dense = torch.nn.Embedding(2, 2), torch.nn.Linear(3, 2)

        def forward(self, ids, counts):
            return self.table(ids) + self.dense(counts)

    net, counts = Mixed(), A.astype(np.int64)
    loss = losses_of(called(net, torch.tensor(Y), torch.tensor(counts).float())).mean()
    assert still(net).eval((Y, counts, Y))["loss"] == pytest.approx(loss)


@pytest.mark.parametrize("labels", [Y.astype(float), Y.astype(bool), Y[:, None], Y.astype("u1")])
@pytest.mark.parametrize(
    "loss_fn",
    [nn.CrossEntropyLoss(), nn.SoftmaxCrossEntropyWithLogits(True, "mean"), F.cross_entropy],
)
def test_class_labels_as_people_have_them(loss_fn, labels):
    net = nn.Dense(3, 2)
    logits = called(net, torch.tensor(A))
    found = still(net, loss_fn, ["loss", "acc"]).eval((A, labels))
    accuracy = (logits.argmax(1).numpy() == Y).mean()
    assert found == pytest.approx({"loss": losses_of(logits).mean(), "acc": accuracy})


def test_a_label_with_a_fraction_is_no_class():
    with pytest.raises(ValueError, match=r"row 1 of the batch has the label 0\.5"):
        still(nn.Dense(3, 2)).eval((A[:2], np.array([1, 0.5])))


def test_a_huge_batch_size_costs_only_its_rows():
    model = still(nn.Dense(3, 2))
    tracemalloc.start()
    model.fit(1, (A, Y), (A, Y), batch_size=10**8)
    privacy.audit(model, (A[:20], Y[:20]), (A[20:], Y[20:]), batch_size=10**8)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2e7
