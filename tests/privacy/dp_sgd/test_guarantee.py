"""What ε rests on: the sampling, the noise, the count, and the secrecy of the draws."""

import contextlib
import copy
import logging
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler

import labkit as lk
from labkit import Model, nn
from labkit.analysis import ExampleRecorder, GradientRecorder, find_lr
from labkit.dataset import GeneratorDataset, NumpySlicesDataset
from labkit.privacy import DifferentialPrivacy
from labkit.privacy.dp_sgd.ledger import Kind, accountants, epsilon_of
from labkit.train import Callback
from tests.privacy.subjects import MEMBERS

X, Y = MEMBERS
SAMPLE = Path(__file__).parents[2] / "data/checkpoints/private-format-1"


def private(*layers, loss=None, optimizer=None, **settings):
    net = nn.SequentialCell(*layers or [nn.Dense(20, 3)])
    optimizer = (optimizer or (lambda weights: nn.SGD(weights, 0.5)))(net.trainable_params())
    privacy = settings.get("privacy") or DifferentialPrivacy(**settings or {"noise": 1.0})
    return Model(net, loss or nn.CrossEntropyLoss(), optimizer, {"acc"}, privacy=privacy)


def weights_of(model):
    return np.concatenate([each.asnumpy().ravel() for each in model.network.trainable_params()])


def by_opacus(noise, rate, steps, delta=1e-5):
    with accountants() as opacus:
        accountant = opacus.create_accountant("prv")
        for _ in range(steps):
            accountant.step(noise_multiplier=noise, sample_rate=rate)
        return accountant.get_epsilon(delta)


class Batches(Callback):
    def __init__(self):
        self.rows = []

    def step_end(self, context):
        self.rows.append(context.original_args().train_dataset_element[0].asnumpy()[:, 0])


class StopAt(Callback):
    def __init__(self, step):
        self.step = step

    def step_end(self, context):
        if context.original_args().cur_step_num == self.step:
            raise KeyboardInterrupt


@pytest.mark.parametrize(("noise", "rate", "steps"), [(1, 0.1, 240), (0.6, 0.05, 400)])
def test_a_large_epsilon_is_barely_above_that_of_opacus(noise, rate, steps):
    assert 1 <= epsilon_of({Kind(noise, rate): steps}, 1e-5) / by_opacus(noise, rate, steps) < 1.003


def test_epsilon_is_that_of_opacus_and_stands_in_the_history():
    model = private(noise=1.3, delta=1e-4)
    assert model.privacy.epsilon == 0
    model.train(3, MEMBERS, batch_size=50)
    assert model.privacy.epsilon == pytest.approx(by_opacus(1.3, 0.25, 12, 1e-4))
    spent = model.history.set_index("step").epsilon.dropna()
    assert spent[8] == pytest.approx(by_opacus(1.3, 0.25, 8, 1e-4), rel=1e-5)
    assert spent.index[-1] == 12
    assert model.run.settings["dp_noise"] == 1.3


def test_a_budget_is_used_up_and_never_passed():
    model = private(epsilon=2)
    model.train(2, MEMBERS, batch_size=50)
    assert 1.98 < by_opacus(model.privacy.noise, 0.25, 8) <= 2
    before = weights_of(model)
    with pytest.raises(ValueError, match=r"past the budget of 2.*0 whole epochs.*'epochs'"):
        model.train(1, MEMBERS, batch_size=50)
    with pytest.raises(ValueError, match="past the budget"):
        private(privacy=model.privacy).train(1, MEMBERS, batch_size=50)
    assert (weights_of(model) == before).all() and len(model.history) == model.privacy.steps == 8


def test_a_budget_can_be_spread_over_several_calls():
    model = private(epsilon=2, epochs=3)
    model.train(1, MEMBERS, batch_size=100)
    with pytest.raises(ValueError, match="pays for 2 whole epochs"):
        model.train(3, MEMBERS, batch_size=100)
    model.train(2, MEMBERS, batch_size=100)
    assert 1.98 < model.privacy.epsilon <= 2


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_the_noise_is_gaussian_with_the_spread_of_noise_times_clip(reduction):
    layer = nn.Dense(400, 50, has_bias=False)
    model = private(layer, loss=nn.MSELoss(reduction), noise=3.0, clip=0.2, seed=0)
    before = weights_of(model)
    model.train(1, (np.zeros((40, 400)), np.zeros((40, 50))), batch_size=40)
    drawn = (weights_of(model) - before) / 0.5 * (40 if reduction == "mean" else 1)
    assert stats.kstest(drawn, stats.norm(0, 0.6).cdf).pvalue > 0.001
    halves = drawn.reshape(2, -1)  # They are drawn in pairs.
    assert np.abs(np.corrcoef([*halves, *halves**2]) - np.eye(4)).max() < 0.05


NUMBERED = np.arange(50, dtype=np.float32)[:, None], np.arange(50) % 3


@pytest.mark.parametrize(
    "data",
    [
        NumpySlicesDataset(NUMBERED).shuffle(7).batch(10, drop_remainder=True),
        DataLoader(TensorDataset(*map(torch.tensor, NUMBERED)), 10, shuffle=True),
        DataLoader(list(zip(*NUMBERED, strict=True)), 10),
    ],
)
def test_each_row_joins_each_batch_by_its_own_coin(data):
    model, seen = private(nn.Dense(1, 3), noise=9.0, seed=0), Batches()
    model.train(60, data, [seen], progress=False)
    joined = np.array([np.isin(np.arange(50), rows) for rows in seen.rows])
    assert joined.shape == (300, 50) and joined.sum() == sum(map(len, seen.rows))
    assert joined.mean() == pytest.approx(0.2, abs=0.012)
    assert joined.sum(1).var() == pytest.approx(50 * 0.2 * 0.8, rel=0.3)
    assert joined.sum(0).var() == pytest.approx(300 * 0.2 * 0.8, rel=0.6)


def test_an_empty_batch_is_a_step_with_noise_for_every_tool(recwarn):
    model, seen, moved = private(noise=2.0, seed=0), Batches(), []

    class Moves(Callback):
        def step_end(self, context):
            moved.append(weights_of(model))

    tools = [seen, Moves(), recorder := ExampleRecorder(), GradientRecorder()]
    model.train(2, (X[:12], Y[:12]), tools, batch_size=1)
    assert min(map(len, seen.rows)) == 0 and model.privacy.steps == len(model.history) == 24
    assert np.diff(moved, axis=0).all() and model.history.loss.notna().all()
    assert (recorder.frame.label == Y[recorder.frame.index]).all()
    assert not [each.message for each in recwarn]


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda weights: nn.Adam(weights, 0.05),
        lambda weights: nn.Momentum(weights, 0.2, 0.5),
        lambda weights: torch.optim.AdamW([each._leaf for each in weights], 0.05),
    ],
)
def test_it_learns_with_any_optimizer_and_no_check_complains(optimizer):
    x = np.random.default_rng(0).standard_normal((2000, 20), np.float32)
    data = x, x[:, :3].argmax(1)
    model = private(optimizer=optimizer, noise=1.0, seed=0)
    model.fit(5, data, batch_size=200)
    assert model.eval(data)["acc"] > 0.85
    assert not model.run.findings


def test_only_a_seed_of_its_own_repeats_a_run():
    def trained(**seed):
        lk.set_seed(1)
        model = private(noise=1.0, **seed)
        model.train(1, MEMBERS, batch_size=200)
        return weights_of(model)

    assert (trained() != trained()).all()
    assert (trained(seed=5) == trained(seed=5)).all()


@pytest.mark.parametrize("seed", [None, 987654321987])
def test_no_file_holds_the_seed_and_resuming_keeps_the_count(tmp_path, monkeypatch, seed):
    monkeypatch.setenv("LABKIT_RUNS", str(tmp_path / "runs"))
    run = {"batch_size": 50, "resume": tmp_path / "saved"}
    with contextlib.suppress(KeyboardInterrupt):
        private(epsilon=3, seed=seed).train(3, MEMBERS, [StopAt(5)], **run)
    stored = b"".join(each.read_bytes() for each in tmp_path.rglob("*") if each.is_file())
    assert b"987654321987" not in stored and (987654321987).to_bytes(5, "little") not in stored
    shutil.copytree(tmp_path / "saved", tmp_path / "again")
    ends = []
    for folder in ("saved", "again"):
        model = private(epsilon=3, seed=seed)
        model.train(3, MEMBERS, **run | {"resume": tmp_path / folder})
        assert model.privacy.steps == 12
        assert 2.97 < model.privacy.epsilon <= 3
        ends.append(weights_of(model))
    assert (ends[0] == ends[1]).all() == (seed is not None)


def test_a_run_cannot_resume_with_its_privacy_dropped_or_added(tmp_path):
    private().train(1, MEMBERS, resume=tmp_path / "private")
    plain = Model(
        net := nn.SequentialCell(nn.Dense(20, 3)),
        nn.CrossEntropyLoss(),
        nn.SGD(net.trainable_params(), 0.5),
    )
    with pytest.raises((ValueError, RuntimeError), match=r"priva|dp_"):
        plain.train(2, MEMBERS, resume=tmp_path / "private")
    plain.train(1, MEMBERS, resume=tmp_path / "plain")
    with pytest.raises((ValueError, RuntimeError), match=r"priva|dp_"):
        private().train(2, MEMBERS, resume=tmp_path / "plain")


def test_a_private_checkpoint_in_format_1_resumes(tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "saved")
    model = private(noise=1.5)
    model.train(2, MEMBERS, batch_size=50, resume=tmp_path / "saved")
    assert model.privacy.epsilon == pytest.approx(by_opacus(1.5, 0.25, 8))


@pytest.mark.parametrize("seed", [None, 3])
def test_rewinding_refunds_nothing_and_draws_anew(seed):
    model = private(noise=1.0, seed=seed)
    model.train(2, MEMBERS, batch_size=200)
    first = weights_of(model)
    model.rewind(0)
    assert model.privacy.steps == 2
    model.resume()
    assert model.privacy.epsilon == pytest.approx(by_opacus(1.0, 1.0, 4), rel=0.003)
    assert (weights_of(model) != first).all()


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_goes_on_counting(copied):
    (model := private()).train(1, MEMBERS, batch_size=100)
    (twin := copied(model)).train(1, MEMBERS, batch_size=100)
    assert (model.privacy.steps, twin.privacy.steps) == (2, 4)


class Centred(nn.Cell):
    def construct(self, x):
        return x - x.mean(0)


class Remembering(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(20))

    def forward(self, x):
        self.seen += x.detach().mean(0)
        return x


@pytest.mark.parametrize(
    ("layer", "loss", "message"),
    [
        (lambda: nn.BatchNorm1d(20), None, "BatchNorm.*GroupNorm or LayerNorm"),
        (lambda: torch.nn.BatchNorm1d(20), None, "BatchNorm.*GroupNorm or LayerNorm"),
        (Centred, None, "rows that do not affect each other"),
        (Remembering, None, "learns from its inputs without a gradient"),
        (nn.Identity, nn.CrossEntropyLoss(lk.Tensor([1.0, 2, 3])), "class weights"),
        (nn.Identity, lambda scores, y: (scores**2).mean().sqrt(), "does not couple the rows"),
        (nn.Identity, lambda scores, y: (scores @ scores.T).exp().mean(), "couple"),
    ],
)
def test_what_would_void_the_guarantee_is_refused(layer, loss, message):
    model = private(layer(), nn.Dense(20, 3), loss=loss)
    before = weights_of(model)
    with pytest.raises(ValueError, match=message):
        model.train(1, MEMBERS)
    assert (weights_of(model) == before).all() and not model.privacy.steps


ROWS = TensorDataset(*map(torch.tensor, MEMBERS))


@pytest.mark.parametrize(
    "data",
    [
        [(X[:100], Y[:100]), (X[100:], Y[100:]), (X[:5], Y[:5])],
        GeneratorDataset(lambda: zip(X, Y, strict=True), ["x", "y"]).batch(10),
        NumpySlicesDataset(MEMBERS, shuffle=True).take(50).batch(10),
        DataLoader(ROWS, 10, sampler=WeightedRandomSampler([1.0] * 200, 200)),
    ],
)
def test_data_that_cannot_be_sampled_by_row_is_refused(data):
    with pytest.raises(ValueError, match=r"draws each batch itself.*Give arrays"):
        private().train(1, data)


def test_a_delta_that_could_give_a_row_away_is_warned_of():
    with pytest.warns(UserWarning, match="well below 0.005"):
        private(noise=1.0, delta=0.01).train(1, MEMBERS, batch_size=200)


def test_no_other_way_trains_a_private_model():
    model = private()
    with pytest.raises(RuntimeError, match="only the batches that it has drawn"):
        model.train_network(lk.Tensor(X), lk.Tensor(Y))
    with pytest.raises(ValueError, match="stop_on_nan"):
        model.train(1, MEMBERS, stop_on_nan=False)
    with pytest.raises(ValueError, match="no ε covers"):
        find_lr(model, MEMBERS)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"epsilon": 1, "noise": 1},
        {"epsilon": 0},
        {"noise": 0},
        {"noise": 1, "delta": 1},
        {"noise": 1, "clip": float("inf")},
        {"noise": 1, "epochs": 3},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match="DifferentialPrivacy"):
        DifferentialPrivacy(**settings)


@pytest.mark.slow
def test_the_accountant_leaves_logging_alone():
    code = (
        "import logging; from labkit.privacy.dp_sgd.ledger import Kind, epsilon_of; "
        "epsilon_of({Kind(1, 0.1): 5}, 1e-5); print(logging.root.handlers, logging.root.level)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == f"[] {logging.WARNING}"
