"""`Model.check` finds what can be found before training, and leaves no trace."""

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import nn
from tests.diagnostics.corpus import recipes
from tests.diagnostics.corpus.faults import FAULTS

BEFORE_TRAINING = (
    *("output_mismatch", "broadcast_loss", "input_scale", "unshuffled", "validation_leak"),
    *("rate_too_high", "always_clipped", "symmetric_init", "batch_mixing", "unregistered"),
    *("dead_units", "repeated_batch"),
)


def parts_of(recipe):
    lk.set_seed(0)
    network, (x, y, *valid) = recipe.network(), recipe.change(*recipe.data())
    with torch.no_grad():
        recipe.start(network)
    is_cell = isinstance(network, nn.Cell)
    optimizers = recipes.OPTIMIZERS if is_cell else recipes.TORCH_OPTIMIZERS
    weights = network.trainable_params() if is_cell else network.parameters()
    optimizer = optimizers[recipe.optimizer](weights, recipe.rate, recipe.decay)
    loader = recipe.loader(x, y)
    model = lk.Model(network, recipe.loss, optimizer, clip_grad_norm=recipe.clip)
    return model, recipe.batches(loader) if recipe.batches else loader, tuple(valid)


@pytest.mark.parametrize("kind", [*BEFORE_TRAINING, "no_signal"])
def test_a_bug_is_found_before_training(kind):
    model, data, valid = parts_of(next(each for each in FAULTS if each.kind == kind).recipe)
    assert [each.kind for each in model.check(data, valid).findings] == [kind]


@pytest.mark.parametrize("name", ["pixels", "normed", "curve", "words"])
def test_a_sound_model_learns_one_batch_and_then_trains_as_if_unchecked(name):
    losses = []
    for is_checked in (False, True):
        model, data, valid = parts_of(recipes.HEALTHY_BASES[name])
        if is_checked:
            verdict = model.check(data, valid)
            assert (verdict.findings, model.run) == ((), None)
            assert {"cannot_fit", "validation_leak", "batch_mixing"} <= set(verdict.checked)
            assert "so the network can learn" in str(verdict)
        model.fit(1, data, valid)
        losses.append(model.history[["loss", "val_loss"]].to_numpy())
    np.testing.assert_array_equal(*losses)


def test_a_network_that_ignores_its_inputs_cannot_fit_a_batch():
    class Blind(nn.Dense):
        def construct(self, x):
            return super().construct(x * 0 + 1)

    net = Blind(64, 10)
    model = lk.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params()))
    x, y = (each[:400] for each in recipes.digits()[:2])
    assert [each.kind for each in model.check((x, y), batch_size=64).findings] == ["cannot_fit"]


def test_a_nan_in_the_data_is_found_and_undone():
    net, x = nn.Dense(2, 1), np.random.default_rng(0).normal(size=(64, 2))
    before, x[9, 1] = net.weight.asnumpy().copy(), np.nan
    verdict = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params())).check((x, x[:, :1]))
    assert [each.kind for each in verdict.findings] == ["non_finite"]
    np.testing.assert_array_equal(net.weight.asnumpy(), before)


def test_slips_get_their_cure():
    net, data = nn.Dense(2, 1), (np.ones((4, 2)), np.ones((4, 1)))
    with pytest.raises(ValueError, match="needs an optimizer"):
        lk.Model(net, nn.MSELoss()).check(data)
    with pytest.raises(ValueError, match="would use up"):
        lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params())).check(iter([data]))


def test_data_that_shuffles_itself_comes_in_the_same_order_afterwards():
    x, y = recipes.digits()[:2]

    class Drawing(torch.utils.data.Dataset):
        def __init__(self):
            self.random = np.random.default_rng(0)

        def __len__(self):
            return 128

        def __getitem__(self, _):
            return x[row := self.random.integers(len(x))], y[row]

    def shuffled():
        return ((x[row], y[row]) for row in np.random.permutation(128))

    for new_data in (
        lambda: torch.utils.data.DataLoader(Drawing(), 32),
        lambda: lk.dataset.GeneratorDataset(shuffled, ["x", "y"]).batch(32),
    ):
        losses = []
        for is_checked in (False, True):
            model, data = parts_of(recipes.DIGITS)[0], new_data()
            if is_checked:
                model.check(data)
            model.train(1, data)
            losses.append(model.history.loss.tolist())
        assert losses[0] == losses[1]
