import copy
import itertools
import random

import numpy as np
import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

import labkit as lk
from labkit import Model, nn
from labkit.analysis import find_lr, rate_search
from labkit.analysis.style import as_png
from tests.analysis import networks
from tests.analysis.networks import adam, images, mlp, momentum, train


def model_of(net, optimizer, **options):
    return Model(net, nn.CrossEntropyLoss(), optimizer(net), **options)


def test_the_suggestion_is_below_the_rate_at_which_descent_must_diverge():
    """On ½·c·w², descent diverges from a rate of 2/c on."""
    for curvature in (0.5, 200):
        net = nn.Dense(1, 1, "ones", has_bias=False)
        model = Model(net, lambda w, c: (c * w * w / 2).mean(), nn.SGD([net.weight]))
        search = find_lr(model, (np.ones((1, 1)), np.full((1, 1), float(curvature))), end=100)
        assert 0.02 < search.suggestion * curvature / 2 < 0.5
        assert search.frame.lr.iloc[-1] < 100


@pytest.mark.parametrize("optimizer", [momentum, adam])
@pytest.mark.parametrize("build", [lambda: mlp(2), networks.Convolutional, networks.residual])
def test_the_suggestion_trains_about_as_well_as_the_best_of_a_grid(build, optimizer):
    def loss_at(rate):
        lk.set_seed(0)
        return train(build(), optimizer(rate), 3, [])[1].history.loss.tail(10).mean()

    suggestion = find_lr(model_of(build(), optimizer()), images()).suggestion
    best = np.nanmin([loss_at(rate) for rate in (1e-3, 1e-2, 1e-1)])
    assert loss_at(suggestion) < best + 0.35 * (np.log(10) - best)


def grouped(net):
    first, *rest = net.trainable_params()
    return nn.SGD([{"params": [first], "lr": [0.01] * 40}, {"params": rest}], 0.02, 0.9)


OPTIMIZERS = {
    "Adam": adam(),
    "groups": grouped,
    "LARS": lambda net: nn.LARS(momentum(1.0)(net)),
    "torch": lambda net: torch.optim.Adam(torch.nn.Module.parameters(net)),
}


@pytest.mark.filterwarnings("error:The learning-rate list", "ignore:The loss")
@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("level", ["O0", "O2"])
@pytest.mark.parametrize("is_loader", [False, True])
def test_a_run_with_searches_in_it_equals_one_without(name, level, is_loader):
    def state(search):
        lk.set_seed(0)
        net = nn.SequentialCell(mlp(1), nn.BatchNorm1d(10), nn.Dropout(0.9))
        model, data = model_of(net, OPTIMIZERS[name], amp_level=level), images()
        if is_loader:
            rows, shuffler = (
                TensorDataset(*map(torch.tensor, data)),
                torch.Generator().manual_seed(1),
            )
            data = DataLoader(rows, 32, shuffle=True, generator=shuffler)
        for _ in range(2):
            net.set_train(False)
            search(model, data)
            assert not net.training
            model.train(1, data)
        tensors = [tensor.tolist() for tensor in model.train_network.state_dict().values()]
        draws = torch.rand(1).item(), np.random.rand(), random.random()
        return tensors, draws, model.history[["loss", "lr"]].to_numpy().tolist()

    assert state(lambda *both: find_lr(*both, steps=45)) == state(lambda *both: None)


def test_an_interrupt_restores_too():
    def interrupt(x):
        if next(calls) == 20:
            raise KeyboardInterrupt
        return x

    calls, model = itertools.count(), model_of(mlp(1, after={1: interrupt}), adam())
    before = copy.deepcopy(model.train_network.state_dict())
    with pytest.raises(KeyboardInterrupt):
        find_lr(model, images())
    torch.testing.assert_close(model.train_network.state_dict(), before, rtol=0, atol=0)


def test_no_rate_is_suggested_where_the_loss_never_falls():
    with pytest.warns(UserWarning, match="fell at no rate"):
        search = find_lr(model_of(mlp(1), momentum()), images(), 1e-9, 1e-7, 60)
    assert search.suggestion is None
    assert as_png(search.figure()) == search._repr_png_()[0]


def test_bad_input():
    model = model_of(mlp(1), momentum())
    for arguments, error, words in [
        ((mlp(1), images()), TypeError, "must be a Model"),
        ((Model(mlp(1)), images()), ValueError, "no optimizer"),
        ((model, images(), 1.0, 0.1), ValueError, "'end' must be above 1"),
        ((model, iter([images()])), ValueError, "use up"),
        ((model, (images()[0] * np.nan, images()[1])), ValueError, "not finite"),
    ]:
        with pytest.raises(error, match=words):
            find_lr(*arguments)


@pytest.mark.filterwarnings("ignore:The loss")
@pytest.mark.parametrize("keeps_workers", [False, True])
def test_a_loader_goes_on_as_it_would_have(keeps_workers):
    def order(search):
        lk.set_seed(0)
        rows = TensorDataset(*(torch.tensor(column[:64]) for column in images()))
        sampler = RandomSampler(rows, generator=None if keeps_workers else torch.Generator())
        workers = {"num_workers": int(keeps_workers), "persistent_workers": keeps_workers}
        loader = DataLoader(rows, batch_sampler=BatchSampler(sampler, 32, False), **workers)
        search(model_of(mlp(1), adam()), loader)
        return [labels.tolist() for _, labels in loader]

    assert order(lambda *both: find_lr(*both, steps=10)) == order(lambda *both: None)


@pytest.mark.parametrize("seed", range(4))
def test_unscaled_data_gets_a_rate_that_trains_though_the_loss_falls_at_once_and_again_later(seed):
    from sklearn.datasets import load_diabetes

    def model_at(rate):
        lk.set_seed(seed)
        net = nn.SequentialCell(nn.Dense(10, 32), nn.ReLU(), nn.Dense(32, 1))
        return Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), rate))

    x, y = load_diabetes(return_X_y=True, scaled=False)
    model = model_at(find_lr(model_at(0.1), (x, y[:, None])).suggestion)
    model.train(10, (x, y[:, None]))
    assert model.history.loss.max() < 2 * model.history.loss[0]
    assert model.history.loss.tail(14).mean() < y.var()


@pytest.mark.filterwarnings("ignore:The loss")
@pytest.mark.parametrize(
    ("patience", "progress", "is_shown"), [(0, True, True), (0, False, False), (999, True, False)]
)
def test_only_a_long_search_shows_a_bar(monkeypatch, capsys, patience, progress, is_shown):
    monkeypatch.setattr(rate_search, "_PATIENT_SECONDS", patience)
    find_lr(model_of(mlp(1), adam()), images(), steps=10, progress=progress)
    assert ("Trying rates" in capsys.readouterr().err) == is_shown
