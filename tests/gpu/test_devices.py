"""What only a second device can show."""

import warnings

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import labkit as lk
import labkit.numpy as lnp
from labkit import Model, Tensor, nn, ops
from labkit.cli import doctor
from labkit.communication import get_rank, init
from labkit.dataset import NumpySlicesDataset
from labkit.runtime.settings import compute_device

pytestmark = pytest.mark.gpu

X = np.random.default_rng(0).normal(size=(24, 3, 2)).astype(np.float32)
Y = np.arange(24) % 2


def test_the_gpu_is_chosen():
    assert lk.get_context("device_target") == "GPU"
    assert Tensor([1.0]).device == f"GPU:{lk.get_context('device_id')}"


LARGE = np.array([[2**40 + 1, 3], [5, 2**20 + 1]])  # Floats would round the products.
PRODUCTS = {
    "@": lambda a: a @ a,
    "matmul": lambda a: ops.matmul(a, a),
    "numpy.matmul": lambda a: lnp.matmul(a, a),
    "matrix_power": lambda a: ops.matrix_power(a, 2),
    "numpy.matrix_power": lambda a: lnp.matrix_power(a, 2),
    "dense": lambda a: ops.dense(a, a.T),
    "einsum": lambda a: ops.einsum("ij,jk->ik", a, a),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products_of_integers_are_exact(name):
    found = PRODUCTS[name](Tensor(LARGE))
    assert found.device != "CPU"
    np.testing.assert_array_equal(found.asnumpy(), LARGE @ LARGE)


def mapped(function):
    data = NumpySlicesDataset(X, ["x"], shuffle=False)
    data = data.map(function, num_parallel_workers=2, python_multiprocessing=True)
    return np.stack([row for (row,) in data.create_tuple_iterator(output_numpy=True)])


def test_a_data_worker_makes_its_tensors_on_the_cpu():
    Tensor([1.0]) + 1
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(mapped(lambda x: (Tensor(x) * 2).asnumpy()), X * 2)


def test_a_map_that_holds_a_tensor_on_the_gpu_runs_without_workers():
    shift = Tensor([1.0, 2.0])
    with pytest.warns(UserWarning, match="reading in this process"):
        found = mapped(lambda x: (Tensor(x) + shift.asnumpy()).asnumpy())
    np.testing.assert_array_equal(found, X + np.float32([1, 2]))


def test_so_does_a_map_that_computes_with_one():
    shift = Tensor([1.0, 2.0])
    with pytest.warns(UserWarning, match="reading in this process"):
        found = mapped(lambda x: (Tensor(x) * shift).asnumpy())
    np.testing.assert_array_equal(found, X * np.float32([1, 2]))


class MadeOfTensors(torch.utils.data.Dataset):
    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        return (Tensor(X[row]) * 2).asnumpy()


def test_so_does_a_data_loaders_worker():
    Tensor([1.0]) + 1
    (found,) = DataLoader(MadeOfTensors(), len(X), num_workers=1)
    np.testing.assert_array_equal(found, X * 2)


class Reader(nn.Cell):
    def __init__(self, dropout):
        super().__init__()
        self.lstm, self.head = nn.LSTM(2, 4, 2, batch_first=True, dropout=dropout), nn.Dense(4, 2)

    def construct(self, x):
        return self.head(self.lstm(x)[0][:, -1])


def trained(*epochs, folder=None, dropout=0.5):
    for count in epochs:
        lk.set_seed(3)
        net = Reader(dropout)
        model = Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), 0.01))
        model.train(count, (X, Y), batch_size=8, resume=folder)
    return np.concatenate([each.asnumpy().ravel() for each in net.get_parameters()])


def test_recurrent_dropout_resumes_exactly_and_without_a_warning(tmp_path):
    with warnings.catch_warnings(record=True) as said:
        np.testing.assert_array_equal(trained(1, 3, folder=tmp_path), trained(3))
    assert not said
    assert not np.array_equal(trained(1), trained(1, dropout=0.0))


@pytest.mark.parametrize("first", ["CPU", "GPU"])
def test_a_run_goes_on_on_the_other_device(first, tmp_path):
    lk.set_context(device_target=first)
    expected = trained(2, dropout=0.0)
    trained(1, folder=tmp_path, dropout=0.0)
    lk.set_context(device_target="GPU" if first == "CPU" else "CPU")
    np.testing.assert_allclose(trained(2, folder=tmp_path, dropout=0.0), expected, atol=1e-4)


def test_ranks_can_share_a_gpu():
    def exchange():
        init()
        own = Tensor([1.0, 2.0]) * (get_rank() + 1)
        results = ops.AllReduce()(own), ops.AllGather()(own), ops.Broadcast(1)((own,))[0]
        assert {each.astorch().device for each in results} == {compute_device()}
        return [each.asnumpy().tolist() for each in results]

    lk.set_context(device_id=torch.accelerator.device_count() - 1)
    assert lk.launch(exchange, nproc=2) == [[3, 6], [1, 2, 2, 4], [2, 4]]


def test_the_doctor_trains_on_it(monkeypatch):
    assert "match the CPU's" in doctor._gpu_training()
    monkeypatch.setattr(nn.ReLU, "construct", lambda self, x: x * (1 if x.device == "CPU" else 3))
    with pytest.raises(doctor.Fault, match="where the CPU's is"):
        doctor._gpu_training()
