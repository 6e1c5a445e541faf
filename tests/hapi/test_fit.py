import os

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import labkit
from labkit import Tensor, hapi, nn
from labkit.dataset import NumpySlicesDataset
from labkit.hapi import InputSpec
from tests.devices import called
from tests.hapi.helpers import Rows, X, Y, network, prepared, weights

TENSORS = TensorDataset(torch.tensor(X), torch.tensor(Y))


class Stream(IterableDataset):
    def __iter__(self):
        return iter(zip(X, Y, strict=True))


class Named(Rows):
    def __getitem__(self, position):
        return {"label": int(Y[position, 0]), "features": X[position].tolist()}


ROWS = {
    "indexable": Rows,
    "dicts of plain numbers": Named,
    "float64 arrays": lambda: (X.astype(float), Y),
    "a list of rows": lambda: list(zip(X, Y, strict=True)),
    "torch's": lambda: TENSORS,
    "a stream": Stream,
    "labkit's": lambda: NumpySlicesDataset((X, Y), shuffle=False),
}
LOADERS = {
    "a DataLoader": lambda: DataLoader(TENSORS, 20),
    "a batched Dataset": lambda: ROWS["labkit's"]().batch(20),
    "a list of batches": lambda: [(X[at : at + 20], Y[at : at + 20]) for at in (0, 20, 40)],
}


def by_torch(starts, size=20, group=1):
    """Plain SGD on the sum of each group's mean losses."""
    net = network()
    optimizer = torch.optim.SGD(net.parameters(), 0.05)
    for first in range(0, len(starts), group):
        optimizer.zero_grad()
        for at in starts[first : first + group]:
            x, y = TENSORS[at : at + size]
            torch.nn.functional.cross_entropy(called(net, x), y[:, 0]).backward()
        optimizer.step()
    return weights(net)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [*ROWS, *LOADERS])
def test_every_kind_of_data_trains_evaluates_and_predicts_alike(kind):
    model, data = prepared(optimizer=hapi.SGD), (ROWS | LOADERS)[kind]()
    size = {"batch_size": 20} if kind in ROWS else {}
    model.fit(data, data, epochs=2, verbose=0, shuffle=kind in LOADERS, **size)
    np.testing.assert_allclose(weights(model), by_torch([0, 20, 40] * 2), atol=1e-6)
    scores = called(model.network, torch.tensor(X)).detach()
    loss = torch.nn.functional.cross_entropy(scores, torch.tensor(Y[:, 0])).item()
    accuracy = (scores.argmax(1).numpy() == Y[:, 0]).mean()
    assert model.evaluate(data, verbose=0, **size) == {
        "loss": [pytest.approx(loss)],
        "acc": accuracy,
    }
    assert model.history.iloc[-1][["val_loss", "acc"]].tolist() == pytest.approx([loss, accuracy])
    (found,) = model.predict(data, stack_outputs=True, verbose=0, **size)
    np.testing.assert_allclose(found, scores, atol=1e-6)


def test_a_summed_loss_is_evaluated_as_a_mean_over_rows_too():
    mean = prepared().evaluate(Rows(), 48, verbose=0)["loss"]
    summed = prepared(loss=hapi.CrossEntropyLoss(reduction="sum"))
    assert summed.evaluate(Rows(), 20, verbose=0)["loss"] == pytest.approx(mean)


def test_evaluate_stops_after_num_iters():
    model = prepared()
    first = model.evaluate((X[:20], Y[:20]), 10, verbose=0)
    assert model.evaluate(Rows(), 10, verbose=0, num_iters=2) == first


class Recorded(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense, self.seen = nn.Dense(1, 1), []

    def construct(self, x):
        self.seen += x.asnumpy()[:, 0].astype(int).tolist()
        return self.dense(x * 0)


@pytest.mark.parametrize(
    "wrap", [tuple, lambda c: Rows(*c), lambda c: NumpySlicesDataset(c, shuffle=False)]
)
def test_each_epoch_is_shuffled_afresh_and_may_drop_its_last_rows(wrap):
    column, model = np.arange(21, dtype=np.float32)[:, None], hapi.Model(Recorded())
    model.prepare(hapi.SGD(parameters=model.parameters()), nn.MSELoss())
    model.fit(wrap((column, column)), batch_size=10, epochs=2, drop_last=True, verbose=0)
    first, second = model.network.seen[:20], model.network.seen[20:]
    assert len(set(first)) == len(set(second)) == len(second) == 20
    assert sorted(first) != first != second


@pytest.mark.fork
def test_workers_read_the_rows():
    class Readers(Rows):
        def __getitem__(self, position):
            return np.array([os.getpid()], np.float32)

    model = hapi.Model(Recorded())
    model.predict(Readers(), 8, num_workers=2, verbose=0)
    assert len(model.network.seen) == 48 and os.getpid() not in model.network.seen


def test_arguments_that_a_loader_decides_are_warned_of():
    with pytest.warns(UserWarning, match="batch_size, num_workers, drop_last, shuffle cannot"):
        options = {"num_workers": 2, "drop_last": True, "shuffle": False, "verbose": 0}
        prepared().fit(DataLoader(TENSORS, 20), batch_size=4, **options)


def test_num_iters_counts_batches_and_a_short_group_still_updates():
    model, totals = prepared(optimizer=hapi.SGD), []
    note = labkit.train.LambdaCallback(
        on_train_end=lambda run: totals.append(model.run.total_steps)
    )
    options = {"batch_size": 8, "shuffle": False, "verbose": 0, "callbacks": note}
    model.fit(Rows(), num_iters=11, accumulate_grad_batches=3, **options)
    expected = by_torch([0, 8, 16, 24, 32, 40, 0, 8, 16, 24, 32], 8, 3)
    np.testing.assert_allclose(weights(model), expected, atol=1e-6)
    assert not any(each.grad.any() for each in model.parameters())
    model.fit(Rows(), **options)
    assert totals == [4, 6] and len(model.history) == 10


@pytest.mark.parametrize("data", [Stream(), NumpySlicesDataset((X, Y)).repeat()])
def test_num_iters_ends_data_of_unknown_length(data):
    model = prepared()
    model.fit(data, batch_size=10, epochs=9, num_iters=7, shuffle=False, verbose=0)
    assert len(model.history) == 7


def test_accumulated_gradients_outlast_prepare():
    model = prepared()
    model.train_batch([X[:20]], [Y[:20]], update=False)
    model.prepare(hapi.SGD(0.05, model.parameters()), hapi.CrossEntropyLoss())
    model.train_batch([X[20:40]], [Y[20:40]])
    np.testing.assert_allclose(weights(model), by_torch([0, 20], group=2), atol=1e-6)


class TwoWays(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.classify, self.regress = torch.nn.Linear(5, 3), torch.nn.Linear(5, 1)

    def forward(self, left, right):
        both = torch.cat([left, right], 1)
        return self.classify(both), self.regress(both)


def two_losses(scores, guesses, classes, targets):
    cross_entropy = torch.nn.functional.cross_entropy(scores, classes[:, 0])
    return [cross_entropy, (guesses - targets).square().mean()]


class OfClasses(hapi.Accuracy):
    def compute(self, scores, guesses, classes, targets):
        return super().compute(scores.softmax(dim=1), classes)


class Nested(Rows):
    def __getitem__(self, position):
        left, right, *labels = super().__getitem__(position)
        return (left, right), labels


@pytest.mark.cpu
@pytest.mark.parametrize("kind", [Rows, Nested])
@pytest.mark.parametrize(
    "specs",
    [
        {},
        {"inputs": [InputSpec([None, 2]), InputSpec([None, 3])]},
        {"labels": [InputSpec([None, 1], "int64"), InputSpec([None, 1])]},
    ],
)
def test_several_inputs_outputs_labels_and_losses(kind, specs):
    columns = X[:, :2], X[:, 2:], Y, X[:, 4:] * 2
    model = hapi.Model(net := TwoWays(), **specs)
    tensors = list(map(torch.tensor, columns))
    losses = two_losses(*net(*tensors[:2]), *tensors[2:])
    gradients = torch.autograd.grad(sum(losses), model.parameters())
    expected = weights(model) - 0.1 * torch.cat([each.ravel() for each in gradients]).numpy()
    model.prepare(hapi.SGD(0.1, model.parameters()), two_losses, OfClasses())
    found = model.evaluate(kind(*columns), 20, verbose=0)
    assert found["loss"] == pytest.approx([each.item() for each in losses])
    model.fit(kind(*columns), batch_size=48, verbose=0)
    np.testing.assert_allclose(weights(model), expected, atol=1e-6)
    outputs = model.predict(kind(*columns), 20, stack_outputs=True, verbose=0)
    assert [each.shape for each in outputs] == [(48, 3), (48, 1)]


def test_batches_of_one_row_and_bare_arrays_can_be_predicted():
    model = hapi.Model(network())
    (batches,) = model.predict(X[:3], verbose=0)
    (whole,) = model.predict_batch([X[:3].tolist()])
    np.testing.assert_allclose(np.concatenate(batches), whole, atol=1e-6)


def test_metrics_need_no_loss():
    model = hapi.Model(nn.Identity())
    model.prepare(metrics=hapi.Accuracy(name="right"))
    assert model.evaluate((X[:, :3], Y), 20, verbose=0) == {"right": 1.0}
    assert model.eval_batch(X[:, :3], np.eye(3)[Y[:, 0]]) == [1.0]


@pytest.mark.parametrize(
    ("verbose", "places"),
    [
        (0, []),
        (1, ["Epoch 1/1 - step 5/5", "Eval - step 5/5"]),
        (2, [f"{h} - step {n}/5" for h in ("Epoch 1/1", "Eval") for n in (2, 4, 5)]),
    ],
)
def test_verbose_and_log_freq_choose_the_lines(verbose, places, capsys):
    model = prepared()
    model.fit(Rows(), Rows(), 10, log_freq=2, verbose=verbose)
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition(" - loss: ")[0] for line in lines] == places
    last = model.history.iloc[-1]
    assert not verbose or lines[-1].endswith(f"loss: {last.val_loss:.4f} - acc: {last.acc:.4f}")


def test_a_callback_can_predict_change_the_rate_and_stop():
    class Meddler(hapi.Callback):
        def on_train_batch_end(self, step, logs):
            self.model.predict_batch([X])
            self.model.eval_batch([X], [Y])
            assert self.model.network.training
            with pytest.raises(RuntimeError, match="training already"):
                self.model.train_batch([X], [Y])

        def on_epoch_end(self, epoch, logs):
            optimizer.set_lr(0.25)
            self.model.stop_training = epoch == 1

    model = hapi.Model(network())
    model.prepare(optimizer := hapi.SGD(0.5, model.parameters()), hapi.CrossEntropyLoss())
    model.fit(Rows(), Rows(), 24, epochs=5, verbose=0, callbacks=Meddler())
    assert model.history.lr.tolist() == [0.5, 0.5, 0.25, 0.25]
    assert model.history.val_loss.count() == 2


def test_a_nan_stops_the_run_with_its_cause():
    model, broken = prepared(), np.where(np.arange(48)[:, None] == 30, np.nan, X)
    with pytest.raises(FloatingPointError, match="Row 6 of the batch"):
        model.fit((broken, Y), batch_size=24, shuffle=False, verbose=0)
    assert np.isfinite(weights(model)).all()


def test_frozen_weights_neither_decay_nor_count_as_trainable(capsys):
    net = nn.SequentialCell(nn.Dense(5, 3), nn.BatchNorm1d(3))
    net[0].weight.requires_grad = False
    before, model = net[0].weight.asnumpy().copy(), hapi.Model(net)
    optimizer = hapi.AdamW(0.1, parameters=net.get_parameters(), grad_clip=hapi.ClipGradByNorm(1))
    model.prepare(optimizer, hapi.CrossEntropyLoss())
    model.train_batch([X], [Y])
    np.testing.assert_array_equal(net[0].weight.asnumpy(), before)
    assert model.summary((7, 5)) == {"total_params": 30, "trainable_params": 9}
    assert "(7, 3)" in capsys.readouterr().out


@pytest.mark.parametrize("rate", [[0.0, 0.25, 0.5], nn.WarmUpLR(0.5, 2)])
def test_a_groups_rate_multiplies_a_schedule(rate):
    first, second = (labkit.Parameter([0.0], name) for name in "ab")
    optimizer = hapi.SGD(rate, [{"params": [first]}, {"params": [second], "learning_rate": 2}])
    for _ in range(3):
        optimizer((Tensor([1.0]), Tensor([1.0])))
    assert (first.item(), second.item()) == (-0.75, -1.5)


def all_of(net=None):
    return (net or network()).parameters()


def declared():
    return hapi.Model(network(), InputSpec([None, 5]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: declared().train_batch([X], [Y]), RuntimeError, "call prepare"),
        (lambda: declared().fit(Rows()), RuntimeError, "call prepare"),
        (lambda: declared().evaluate(Rows()), RuntimeError, "call prepare"),
        (lambda: declared().predict_batch([X, X]), ValueError, "declares 1, but the batch has 2"),
        (lambda: declared().prepare(hapi.SGD(0.1, all_of())), ValueError, "needs a 'loss'"),
        (lambda: declared().prepare(metrics={"acc"}), TypeError, "hapi.Metric"),
        (lambda: declared().prepare(metrics=[hapi.Accuracy()] * 2), ValueError, "differently"),
        (lambda: hapi.Model(network(), nn.MSELoss()), TypeError, "InputSpec"),
        (lambda: hapi.Model(network()).summary(), RuntimeError, "needs the shapes"),
        (lambda: InputSpec([None, 2.5]), TypeError, r"shape\[1\]"),
        (lambda: prepared().fit(None), TypeError, "'train_data'"),
        (lambda: prepared().fit(Rows(), {"x": X}), TypeError, "'eval_data'"),
        (lambda: prepared().fit(Rows(), batch_size=0), ValueError, "batch_size"),
        (lambda: prepared().fit(Rows(), batch_size=99, drop_last=True), ValueError, "no batches"),
        (lambda: prepared().fit(Rows(), num_iters=0), ValueError, "num_iters"),
        (lambda: prepared().fit(Rows(), verbose=3), ValueError, "verbose"),
        (lambda: prepared().fit(Rows(), callbacks=[print]), TypeError, "hapi.Callback"),
        (lambda: prepared().train_batch([X], [Y + 3]), ValueError, "label"),
        (lambda: prepared().train_batch([X], [Y[:5]]), ValueError, "a class for each"),
        (lambda: prepared().train_batch([X], [X[:, :3]]), TypeError, "soft_label=True"),
        (lambda: hapi.SGD(0.1), ValueError, "'parameters'"),
        (lambda: hapi.SGD(0.1, [{"params": all_of(), "lr": 1}]), ValueError, "key of a group"),
        (lambda: hapi.SGD(0.1, all_of(network().half()), multi_precision=True), ValueError, "O2"),
        (lambda: hapi.Adam(parameters=all_of(), lazy_mode=True), NotImplementedError, "lazy"),
        (lambda: hapi.AdamW(parameters=all_of(), apply_decay_param_fun=bool), ValueError, "name"),
        (lambda: hapi.set_device("xpu"), ValueError, "'gpu'"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
