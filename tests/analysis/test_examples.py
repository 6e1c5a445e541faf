"""The example recorder, against what a plain hook sees of the same run."""

import tracemalloc

import numpy as np
import pytest
import torch
from scipy.special import expit, logit, logsumexp
from torch.utils.data import DataLoader, TensorDataset

import labkit as lk
from labkit import nn
from labkit.analysis import ExampleRecorder
from labkit.dataset import NumpySlicesDataset

RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(3, size=90)
# The first column is the row's number, so that the network itself can tell which rows it gets.
X = np.c_[np.arange(90), np.eye(3)[Y] + RANDOM.normal(0, 0.7, (90, 3))].astype(np.float32)


class Telling(torch.nn.Module):
    def __init__(self, outputs=3):
        super().__init__()
        torch.manual_seed(0)
        self.fc, self.drop = torch.nn.Linear(3, outputs), torch.nn.Dropout(0.3)
        self.seen = {row: [] for row in range(90)}

    def forward(self, x):
        outputs = self.fc(self.drop(x[:, 1:]))
        for row, each in zip(x[:, 0], outputs.detach().cpu(), strict=True) if self.training else ():
            self.seen[int(row)].append(each)
        return outputs


def model_of(net, loss=None, **options):
    optimizer = torch.optim.SGD(net.parameters(), 0.3)
    return lk.Model(net, loss or nn.CrossEntropyLoss(), optimizer, **options)


def loader(**options):
    return DataLoader(TensorDataset(torch.tensor(X), torch.tensor(Y)), 16, shuffle=True, **options)


DATA = {
    "arrays": lambda: (X, Y),
    "a dataset": lambda: NumpySlicesDataset((X, Y)).repeat(2).batch(7),
    "a loader": loader,
    "persistent workers": lambda: loader(num_workers=1, persistent_workers=True),
    "a list of batches": lambda: [(X[i : i + 20], Y[i : i + 20]) for i in range(0, 90, 20)],
}


@pytest.mark.parametrize("accumulate", [1, 2])
@pytest.mark.parametrize("name", DATA)
def test_each_row_has_the_figures_of_its_own_outputs(name, accumulate):
    net, recorder, data = Telling(), ExampleRecorder(), DATA[name]()
    model = model_of(net, accumulate_grad_batches=accumulate)
    model.train(3, data, recorder)
    model.train(3, data, recorder)
    logits = torch.stack([torch.stack(net.seen[row]) for row in range(90)]).numpy(force=True)
    own = logits[np.arange(90), :, Y]
    others = np.where(np.eye(3, dtype=bool)[Y][:, None], -np.inf, logits).max(2)
    is_right, frame = own > others, recorder.frame
    np.testing.assert_array_equal(frame.index, np.arange(90))
    np.testing.assert_array_equal(frame.label, Y)
    np.testing.assert_array_equal(frame.predicted, logits[:, -1].argmax(1))
    np.testing.assert_allclose(frame.loss, np.log(np.exp(logits[:, -1]).sum(1)) - own[:, -1], 1e-4)
    odds, rival_odds = (logit(np.exp(each - logsumexp(logits, 2))) for each in (own, others))
    np.testing.assert_allclose(frame.suspicion, expit((rival_odds - odds).mean(1) / 2), 1e-3)
    np.testing.assert_array_equal(frame.forgotten, (is_right[:, :-1] & ~is_right[:, 1:]).sum(1))
    losses = logsumexp(logits, 2) - own
    np.testing.assert_allclose(frame.risk, (losses.mean(1) - losses[:, -1]).clip(0), atol=1e-5)


def test_a_wrong_label_is_suspect_and_the_right_one_likelier():
    x, y = np.c_[X[:, 0], 3 * np.eye(3)[Y]], Y.copy()
    y[[5, 50]] = (y[[5, 50]] + [1, 2]) % 3
    model_of(Telling()).train(10, (x, y), recorder := ExampleRecorder())
    worst = recorder.frame.nlargest(2, "suspicion").sort_index()
    assert (list(worst.index), list(worst.likelier)) == ([5, 50], list(Y[[5, 50]]))


@pytest.mark.cpu
def test_it_changes_no_bit_and_follows_the_validation():
    plain, followed, recorder = Telling(), None, ExampleRecorder()
    model_of(plain).fit(3, loader(), loader())
    (model := model_of(followed := Telling())).fit(3, loader(), loader(), callbacks=recorder)
    assert torch.equal(plain.fc.weight, followed.fc.weight)
    expected = followed.eval()(torch.tensor(X)).argmax(1)
    np.testing.assert_array_equal(recorder.validation.predicted, expected)
    assert recorder.validation.loss.mean() == pytest.approx(model.history.val_loss.iloc[-1], 1e-5)


def test_a_regression_has_residuals():
    net, targets = Telling(1), X[:, 1] + 0.5
    model_of(net, nn.L1Loss()).train(2, (X, targets), recorder := ExampleRecorder())
    residuals = targets - np.array([net.seen[row][-1].item() for row in range(90)])
    np.testing.assert_allclose(recorder.frame.residual, residuals, atol=1e-6)
    np.testing.assert_allclose(recorder.frame.loss, np.abs(residuals), atol=1e-6)


def test_other_data_begins_a_new_record():
    model, recorder = model_of(Telling()), ExampleRecorder()
    model.train(1, (X, Y), recorder)
    model.train(1, (X[:10], Y[:10]), recorder)
    assert len(recorder.frame) == 10


def test_rows_that_cannot_be_told_apart_give_no_record():
    data = NumpySlicesDataset((X, Y)).batch(8, per_batch_map=lambda x, y, _: (x[::-1], y[::-1]))
    with pytest.warns(UserWarning, match="cannot tell which rows"):
        model_of(Telling()).train(2, data, recorder := ExampleRecorder())
    with pytest.raises(RuntimeError, match="It stopped"):
        recorder.frame  # noqa: B018
    with pytest.raises(ValueError, match="Give the Model a 'loss_fn'"):
        lk.Model(net := nn.Dense(4, 1), None, nn.SGD(net.trainable_params())).train(
            1, (X,), recorder
        )


def test_a_million_rows_take_under_100_megabytes():
    x = RANDOM.random((10**6, 2), np.float32)
    data, net = (x, (x[:, 0] * 10).astype(np.int32)), nn.Dense(2, 10)
    model = lk.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()))
    model.train(1, (x[:8], data[1][:8]), warm := ExampleRecorder())
    assert len(warm.frame) == 8
    tracemalloc.start()
    try:
        model.train(1, data, recorder := ExampleRecorder(), batch_size=4096)
        assert len(recorder.frame) == 10**6
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_filtered_rows_keep_their_places():
    data = NumpySlicesDataset((X, Y)).filter(lambda x, y: y > 0).shuffle(16).batch(8)
    model_of(net := Telling()).train(2, data, recorder := ExampleRecorder())
    np.testing.assert_array_equal(recorder.frame.index, kept := np.flatnonzero(Y))
    np.testing.assert_array_equal(
        recorder.frame.predicted, [net.seen[e][-1].argmax() for e in kept]
    )


def sorted_batch(rows):
    return torch.utils.data.default_collate(sorted(rows, key=lambda row: row[1]))


class Shuffling:
    def __iter__(self):
        return ((X[rows], Y[rows]) for rows in np.split(RANDOM.permutation(90), 9))


@pytest.mark.parametrize(
    "data",
    [
        lambda: loader(collate_fn=sorted_batch),
        Shuffling,
        lambda: lk.dataset.GeneratorDataset(Shuffling(), ["x", "y"]),
    ],
)
def test_rows_that_change_their_places_unseen_are_refused(data):
    with pytest.warns(UserWarning, match="cannot tell which rows"):
        model_of(Telling()).train(2, data(), ExampleRecorder())


@pytest.mark.parametrize("power", [1, 2])
def test_a_hand_written_distance_is_recognised_also_on_two_classes(power):
    def distance(outputs, y):
        return ((outputs[:, 0] - y).abs() ** power).mean()

    net, flags = Telling(1), np.float32(Y > 0)
    (model := model_of(net, distance)).train(2, (X, flags), recorder := ExampleRecorder())
    outputs = np.array([net.seen[row][-1].item() for row in range(90)])
    np.testing.assert_allclose(recorder.frame.loss, np.abs(outputs - flags) ** power, atol=1e-6)
    assert "probability" not in model.predictions((X, flags))


def test_a_corrected_label_starts_afresh():
    x, y = np.c_[X[:, 0], 3 * np.eye(3)[Y]], Y.copy()
    y[5] = (y[5] + 1) % 3
    (model := model_of(Telling())).train(10, (x, y), recorder := ExampleRecorder())
    y[5] = Y[5]
    model.train(3, (x, y), recorder)
    assert (recorder.frame.suspicion[5] < 0.5, recorder.frame.likelier[5] != Y[5]) == (True, True)


def test_a_hapi_model_is_followed_too():
    model = lk.hapi.Model(net := Telling())
    model.prepare(torch.optim.SGD(net.parameters(), 0.3), torch.nn.CrossEntropyLoss())
    model.fit((X, Y), (X, Y), batch_size=16, verbose=0, callbacks=[recorder := ExampleRecorder()])
    np.testing.assert_array_equal(
        recorder.frame.predicted, [e[-1].argmax() for e in net.seen.values()]
    )
    np.testing.assert_array_equal(recorder.validation.label, Y)
