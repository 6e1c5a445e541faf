from pathlib import Path

import numpy as np
import pytest
import torch

from labkit import hapi, load_checkpoint, nn, save_checkpoint
from tests.hapi.helpers import Rows, X, Y, network, prepared, weights

SAMPLE = Path(__file__).parents[1] / "data" / "checkpoints" / "hapi-format-1.ckpt"


def trained(model, steps=3):
    for _ in range(steps):
        model.train_batch([X], [Y])
    return model


@pytest.mark.parametrize("kind", ["cell", "torch"])
@pytest.mark.parametrize("optimizer", [hapi.Momentum, hapi.AdamW, nn.Adam, torch.optim.Adam])
@pytest.mark.parametrize("level", [None, {"incr_every_n_steps": 2}])
def test_a_loaded_model_goes_on_exactly(kind, optimizer, level, tmp_path):
    first, second = (prepared(network(kind), optimizer, amp_configs=level) for _ in range(2))
    trained(first).save(tmp_path / "new" / "run.v1")
    second.load(tmp_path / "new" / "run.v1")
    for model in (first, second):
        model.fit([(X, Y)] * 3, verbose=0)
    np.testing.assert_array_equal(weights(first), weights(second))
    assert level is None or second.history.loss_scale.tolist() == [2048, 4096, 4096]


def test_the_stored_sample_still_loads():
    """Written after one step from w = 0 with g = −2, at a rate of 0.25."""
    model = hapi.Model(nn.Dense(1, 1, has_bias=False))
    model.prepare(hapi.Momentum(0.25, 0.5, model.parameters()), nn.MSELoss())
    model.load(SAMPLE)
    model.train_batch([[[1.0]]], [[[1.0]]])
    assert weights(model) == 0.5 + 0.25 * (0.5 * 2 + 1)


def test_a_newer_format_is_refused(tmp_path):
    prepared().save(tmp_path / "run")
    saved = load_checkpoint(tmp_path / "run.ckpt")
    assert int(saved["hapi_format"]) == 1
    save_checkpoint(saved | {"hapi_format": 2}, tmp_path / "run")
    with pytest.raises(ValueError, match="has format 2"):
        prepared().load(tmp_path / "run")


def test_state_follows_its_weight_and_rates_stay_as_given(tmp_path):
    first, second = trained(prepared()), hapi.Model(network())
    first.save(tmp_path / "run")
    second.prepare(hapi.Adam(0.1, parameters=second.parameters()[::-1]), hapi.CrossEntropyLoss())
    second.load(tmp_path / "run")
    before = weights(first)
    moves = [weights(trained(model, 1)) - before for model in (first, second)]
    np.testing.assert_allclose(moves[1], 2 * moves[0], atol=1e-6)


def test_reset_optimizer_loads_the_weights_alone(tmp_path):
    (first := trained(prepared())).save(tmp_path / "run")
    second = prepared()
    second.load(tmp_path / "run", reset_optimizer=True)
    moves = abs(weights(trained(second, 1)) - weights(first))
    np.testing.assert_allclose(moves[moves > 0], 0.05, rtol=1e-2)  # Adam's first step.


def test_the_file_is_an_ordinary_checkpoint(tmp_path):
    (model := trained(prepared())).save(tmp_path / "run")
    load_checkpoint(tmp_path / "run.ckpt", net := network())
    (bare := hapi.Model(network())).load(tmp_path / "run")
    assert weights(net).tolist() == weights(bare).tolist() == weights(model).tolist()


@pytest.mark.parametrize("optimizer", [hapi.Adam, torch.optim.Adam])
def test_a_mismatch_loads_nothing_unless_it_is_skipped(optimizer, tmp_path):
    (first := trained(prepared(optimizer=optimizer))).save(tmp_path / "run")
    second = prepared(network(classes=4), optimizer)
    before = weights(second)
    with pytest.raises(ValueError, match=r"'2.weight' has shape \(3, 8\).*skip_mismatch"):
        second.load(tmp_path / "run")
    np.testing.assert_array_equal(weights(second), before)
    with pytest.warns(UserWarning, match="2 weight"):
        second.load(tmp_path / "run", skip_mismatch=True)
    assert weights(second).tolist() == [*weights(first)[:48], *before[48:]]
    assert np.isfinite(weights(trained(second))).all()


def test_another_optimizers_state_is_refused(tmp_path):
    trained(prepared()).save(tmp_path / "run")
    with pytest.raises(ValueError, match=r"hapi.Adam, not nn.Adam.*reset_optimizer"):
        (model := prepared(optimizer=nn.Adam)).load(tmp_path / "run")
    np.testing.assert_array_equal(weights(model), weights(network()))


def test_a_path_is_a_prefix(tmp_path):
    with pytest.raises(ValueError, match="prefix"):
        prepared().save(f"{tmp_path}/")
    with pytest.raises(FileNotFoundError):
        prepared().load(tmp_path / "absent")


def test_fit_saves_after_the_first_epoch_and_every_so_many(tmp_path):
    model, once, loaded = prepared(), prepared(), hapi.Model(network())
    options = {"batch_size": 24, "shuffle": False, "verbose": 0}
    model.fit(Rows(), epochs=4, save_dir=tmp_path, save_freq=2, **options)
    once.fit(Rows(), **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.ckpt", "2.ckpt", "final.ckpt"]
    for name, expected in (("0", once), ("final", model)):
        loaded.load(tmp_path / name)
        np.testing.assert_array_equal(weights(loaded), weights(expected))
