import numpy as np
import pytest
import torch

import labkit as lk
from labkit import analysis, nn, ops
from labkit.train import guard
from tests.analysis.networks import Apply

X = np.random.default_rng(0).standard_normal((40, 3), np.float32)


def batches(x):
    return [(x[at : at + 8], np.zeros((8, 1), np.float32)) for at in range(0, len(x), 8)]


def with_a_nan():
    x = X.copy()
    x[21, 1] = np.nan
    return batches(x)


class HandWritten(nn.TrainOneStepCell):
    def construct(self, *inputs):
        loss = self.network(*inputs)
        self.optimizer(ops.GradOperation(get_by_list=True)(self.network, self.weights)(*inputs))
        return loss


class Descent(nn.Optimizer):
    def construct(self, gradients):
        for weight, gradient in zip(self.parameters, gradients, strict=True):
            weight.set_data(weight - 0.1 * gradient)


def model_of(kind):
    lk.set_seed(0)
    if kind == "torch":
        net = torch.nn.Sequential(
            torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 1)
        )
        net[1].num_batches_tracked = None
        return lk.Model(net, torch.nn.MSELoss(), torch.optim.AdamW(net.parameters()))
    net = nn.SequentialCell(nn.Dense(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Dense(4, 1))
    optimizer = (
        Descent(0.1, net.trainable_params())
        if kind == "own rule"
        else nn.Adam(net.trainable_params())
    )
    if kind == "own step":
        return lk.Model(HandWritten(nn.WithLossCell(net, nn.MSELoss()), optimizer))
    return lk.Model(net, nn.MSELoss(), optimizer)


def state(model):
    return [each.tolist() for each in model.train_network.get_parameters()]


@pytest.fixture(params=[0, 1], ids=["read at once", "read a step late"])
def lag(request, monkeypatch):
    if request.param:  # As on a GPU.
        monkeypatch.setattr(guard, "compute_device", lambda: torch.device("cuda"))


@pytest.mark.parametrize("kind", ["built in", "torch", "own step", "own rule"])
def test_a_nan_in_one_row_changes_nothing_and_is_named(kind, lag, tmp_path):
    expected = model_of(kind)
    expected.train(1, batches(X[:16]))
    model = model_of(kind)
    with pytest.raises(FloatingPointError, match=r"epoch 1, step 3.* Row 5 .* input 0, at feature"):
        model.train(1, with_a_nan(), [lk.ModelCheckpoint("n", tmp_path), lk.LossMonitor(0)])
    assert state(model) == state(expected)
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["n-1_1", "n-1_2"]
    model.train(1, batches(X))
    assert np.isfinite(model.history.loss.iloc[-5:]).all()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: (x - 100).sqrt(), r"The output of layer 1 \(Apply\) holds NaN"),
        (lambda x: (x * 0).sqrt(), r"The backward pass of layer 1 \(Apply\) gave NaN"),
        (lambda x: x * 1e36, "outputs are finite, but the loss or its gradient is not"),
    ],
)
def test_the_layer_is_named_when_the_inputs_are_finite(function, message, lag):
    net = nn.SequentialCell(nn.Dense(3, 4), Apply(function), nn.Dense(4, 1))
    model, recorder = (
        lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params())),
        analysis.GradientRecorder(),
    )
    with pytest.raises(ValueError, match=message):
        model.train(1, batches(X), recorder)
    assert [finding.kind for finding in recorder.findings] == ["non_finite"]


def test_an_infinite_input_is_caught_though_the_loss_is_finite():
    net = nn.SequentialCell(nn.Dense(1, 1), nn.Tanh())
    model = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
    with pytest.raises(FloatingPointError, match="Row 0"):
        model.train(1, (np.array([[np.inf]]), np.zeros((1, 1))))
    assert np.isfinite([model.history.loss[0], net[0].weight.item()]).all()


def test_large_gradients_whose_sum_overflows_are_no_fault():
    net = nn.Dense(4, 1, "zeros", has_bias=False)
    model = lk.Model(net, lambda out, _: out.sum(), nn.SGD(net.trainable_params(), 1e-38))
    model.train(1, (np.full((1, 4), 2e38), np.zeros(1)))
    np.testing.assert_allclose(net.weight.asnumpy(), -2, rtol=1e-3)


def test_under_a_loss_scale_the_step_is_skipped_and_statistics_stay_finite(lag, tmp_path):
    net = nn.SequentialCell(nn.Dense(3, 1), nn.BatchNorm1d(1))
    optimizer, manager = nn.SGD(net.trainable_params()), lk.FixedLossScaleManager()
    model = lk.Model(net, nn.MSELoss(), optimizer, loss_scale_manager=manager)
    model.train(1, with_a_nan(), lk.ModelCheckpoint("n", tmp_path))
    assert model.history.overflow.tolist() == [False, False, True, False, False]
    for step in (3, 5):
        assert lk.load_checkpoint(tmp_path / f"n-1_{step}")["1.moving_mean"].isfinite().all()


def test_a_batch_of_only_ignored_labels_is_no_fault():
    net = torch.nn.Linear(3, 2)
    model = lk.Model(net, torch.nn.CrossEntropyLoss(), torch.optim.SGD(net.parameters()))
    model.train(1, [(X, np.full(40, -100)), (X, np.zeros(40, int))])
    assert model.history.loss.isna().tolist() == [True, False]


def test_weights_that_an_update_made_infinite_are_not_saved(tmp_path):
    net = nn.Dense(3, 1)
    model = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 1e38))
    with (
        pytest.warns(UserWarning, match="No checkpoint"),
        pytest.raises(ValueError, match=r"The weights of the network \(Dense\)"),
    ):
        model.train(1, batches(100 * X), lk.ModelCheckpoint("n", tmp_path))
    assert not list(tmp_path.iterdir())


def test_on_request_training_goes_on():
    model = model_of("built in")
    model.train(1, with_a_nan(), stop_on_nan=False)
    assert model.history.loss.isna().sum() == 3


@pytest.mark.float64
@pytest.mark.parametrize("dtype", [lk.float32, lk.float16, lk.bfloat16, lk.float64])
@pytest.mark.parametrize("size", [1, 37, 70_000])
def test_any_one_element_of_any_gradient_is_seen(dtype, size):
    """The weight's gradient is the input, and the bias's is an expanded 1."""
    net = nn.Cell()
    net.weight, net.bias = (lk.Parameter(lk.Tensor(np.zeros(size), dtype)) for _ in range(2))
    net.construct = lambda x: (net.weight * x).sum() + (net.bias.sum() if size == 37 else 0)
    model = lk.Model(net, optimizer=nn.SGD(net.trainable_params()))
    for position, value in ((0, np.nan), (size // 2, np.inf), (-1, -np.inf)):
        x = np.ones(size)
        x[position] = value
        with pytest.raises(FloatingPointError):
            model.train(1, [(lk.Tensor(x, dtype),)])
    model.train(1, [(lk.Tensor(np.ones(size), dtype),)])
    assert (net.weight < 0).all()


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_scripted_network_is_traced_as_far_as_it_can_be():
    net = torch.jit.script(torch.nn.Linear(3, 1))
    model = lk.Model(net, torch.nn.MSELoss(), torch.optim.SGD(net.parameters(), 1e38))
    with pytest.raises(FloatingPointError, match="The weights of the network"):
        model.train(1, batches(100 * X))


class Root(torch.nn.Linear):
    def forward(self, x):
        return (super().forward(x) - 100).sqrt()


@pytest.mark.parametrize("kind", ["compiled", "compiled in place", "with an expanded buffer"])
def test_the_cause_is_found_in_a_network_that_is(kind):
    net = Root(3, 1)
    if kind == "compiled":
        net = torch.compile(net, backend="eager")
    elif kind == "compiled in place":
        net.compile(backend="eager")
    else:
        net.register_buffer("places", torch.arange(4.0).expand(3, 4))
    model = lk.Model(net, torch.nn.MSELoss(), torch.optim.SGD(net.parameters()))
    with pytest.raises(FloatingPointError, match=r"The output of the network \(Root\)"):
        model.train(1, batches(X))


@pytest.mark.cpu
def test_a_search_that_fails_does_not_hide_the_nan():
    once = iter([np.nan])
    net = nn.SequentialCell(nn.Dense(3, 1), Apply(lambda x: x * next(once)))
    model = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
    with pytest.raises(FloatingPointError, match="to find the cause raised StopIteration"):
        model.train(1, batches(X))
