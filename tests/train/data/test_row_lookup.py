"""A row that is read again by its place must be the row that the network was given."""

import random

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset

import labkit as lk
from labkit import dataset as ds
from labkit import nn
from labkit.analysis import ExampleRecorder
from tests.dataset.test_tfrecord import encoded

# A row's target is the sum of its inputs, and no two rows have the same.
X = np.c_[np.arange(40), np.arange(40) % 3 / 4].astype(np.float32)
Y = X.sum(1)


def rows(start=0, stop=40, shuffle=True):
    return ds.NumpySlicesDataset((X[start:stop], Y[start:stop]), ["x", "label"], shuffle=shuffle)


def column(name, values, shuffle):
    return ds.NumpySlicesDataset((values,), [name], shuffle=shuffle)


def doubled(data):
    return data.map(lambda x: 2 * x, "x").map(lambda y: 2 * y, "label")


def batches():
    return [(X[at : at + 7], Y[at : at + 7]) for at in range(0, 40, 7)]


def stream():
    return ds.GeneratorDataset(lambda: zip(X, Y, strict=True), ["x", "label"], shuffle=False)


class Streamed(IterableDataset):
    def __iter__(self):
        return zip(X, Y, strict=True)


class Noisy:
    def __len__(self):
        return 40

    def __getitem__(self, at):
        random.random(), np.random.rand(), torch.rand(1)
        return {"x": X[at], "labels": Y[at]}


def tensors():
    return TensorDataset(torch.tensor(X), torch.tensor(Y))


DATA = {
    "arrays": lambda: (X, Y),
    "tensors": lambda: (lk.Tensor(X), torch.tensor(Y)),
    "lists": lambda: (X.tolist(), Y.tolist()),
    "pandas": lambda: (pd.DataFrame(X, 2 * np.arange(40)[::-1]), pd.Series(Y, range(78, -1, -2))),
    "not batched": rows,
    "mapped": lambda: doubled(rows()).batch(6, True),
    "mapped in batches": lambda: doubled(rows().batch(6)).repeat(2),
    "a split": lambda: rows().split([0.5, 0.5])[1].batch(6),
    "label first": lambda: rows().project(["label", "x"]).batch(6),
    "concat": lambda: (rows(0, 15).take(9) + doubled(rows(15))).batch(6),
    "concat of batches": lambda: rows(0, 15).batch(4) + rows(15).batch(6),
    "zip": lambda: ds.zip([column("x", X, True), column("label", Y, True)]).batch(6),
    "zip with an offset": lambda: (
        ds.zip([column("z", np.zeros(50), False).skip(10), rows(shuffle=False)])
        .project(["x", "label"])
        .shuffle(40)
        .batch(6)
    ),
    "a stream": lambda: stream().shuffle(8).batch(6),
    "filtered": lambda: doubled(stream().filter(lambda x, y: x[1] > 0)).batch(6),
    "filtered batches": lambda: stream().batch(6).filter(lambda x, y: y[0] > 0),
    "a stream of batches": lambda: ds.GeneratorDataset(batches, ["x", "label"], shuffle=False),
    "a loader": lambda: DataLoader(Subset(tensors(), range(5, 40)), 6, shuffle=True),
    "a loader of dicts": lambda: DataLoader(Noisy(), 6, shuffle=True),
    "a loader of a stream": lambda: DataLoader(Streamed(), 6),
    "a list of batches": batches,
    "a list of dicts": lambda: [{"x": x, "label": y} for x, y in batches()],
}


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.fc = nn.Dense(2, 1)

    def construct(self, x):
        return self.fc(x)[:, 0]


def model():
    net = Net()
    return lk.Model(net, nn.L1Loss(), nn.SGD(net.trainable_params(), 1e-4))


def recorded(data):
    model().train(1, data, recorder := ExampleRecorder())
    return recorder


@pytest.mark.parametrize("name", DATA)
def test_a_row_that_is_read_again_goes_with_its_recorded_label(name):
    recorder = recorded(DATA[name]())
    frame, (_, lookup) = recorder.frame, recorder._records()["training"]
    states = random.getstate(), np.random.get_state()[1:3], torch.get_rng_state().tolist()
    found = lookup.rows_at(places := frame.index[::-2].tolist())
    assert len(places) >= 10
    for place in places:
        (x,) = found[place].inputs()
        x = np.asarray(x["x"] if isinstance(x, dict) else x, float)
        assert x.shape == (2,) and x.sum() == frame.label[place]
        assert not {"label", "labels"} & set(found[place].stored)
    after = random.getstate(), np.random.get_state()[1:3], torch.get_rng_state().tolist()
    np.testing.assert_equal(after, states)


def test_a_dataset_also_gives_its_rows_before_their_maps():
    for data in doubled(rows()), doubled(stream().filter(lambda x, y: True)):
        _, lookup = recorded(data.batch(6))._records()["training"]
        np.testing.assert_array_equal(lookup.rows_at([7])[7].stored["x"], X[7])


def test_an_iterator_cannot_be_read_again():
    _, lookup = recorded(iter(batches()))._records()["training"]
    assert lookup.rows_at([0]) == {}


def test_datasets_that_are_zipped_in_any_order_have_no_places():
    data = ds.zip([column("x", X, True), column("label", Y, True)], paired=False).batch(8)
    with pytest.warns(UserWarning, match="cannot tell which rows"):
        recorded(data)


def test_files_that_come_in_any_order_have_no_places_but_are_predicted_in_theirs(tmp_path):

    files = [tmp_path / f"{number}.gz" for number in range(8)]
    for path, x, y in zip(files, np.split(X, 8), np.split(Y, 8), strict=True):
        each = ({"x": a.tolist(), "y": [float(b)]} for a, b in zip(x, y, strict=True))
        path.write_bytes(encoded(each, "GZIP"))
    data = ds.TFRecordDataset(files, shuffle=ds.Shuffle.FILES).map(np.squeeze, "y").batch(8)
    np.testing.assert_array_equal(model().predictions(data).label, Y)
    with pytest.warns(UserWarning, match="cannot tell which rows"):
        recorded(data)
