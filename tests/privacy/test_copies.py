"""The default audit: references that are trained from what the target itself knows."""

import copy
import threading

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.utils.data import TensorDataset

import labkit as lk
from labkit import hapi, nn, privacy
from labkit.privacy import audit
from labkit.privacy.references import recipes, trainer
from labkit.privacy.references.copies import Restart
from labkit.privacy.references.imitation import Imitation
from tests.privacy.subjects import CLASSES, FEATURES, MEMBERS, OTHERS, build, rows, trained

pytestmark = pytest.mark.filterwarnings("error", "ignore:The references are much")


@pytest.fixture
def references(monkeypatch):
    """Each reference after its training, with its weights before it."""
    found, train = [], recipes.Built.train

    def recording(self, model, *args):
        found.append((model, weights_of(model)))
        train(self, model, *args)

    monkeypatch.setattr(recipes.Built, "train", recording)
    return found


def weights_of(model):
    return [each.asnumpy().copy() for each in model.predict_network.get_parameters()]


def around(net, optimizer=nn.Adam, rate=0.03):
    return lk.Model(net, nn.CrossEntropyLoss(), optimizer(net.trainable_params(), rate))


def test_the_plain_call_finds_as_much_as_one_with_build():
    model = trained(MEMBERS)
    plain, built = (audit(model, MEMBERS, OTHERS, **given) for given in ({}, {"build": build}))
    assert len(plain.references) == 8 and not plain.is_quick
    assert plain.summary.auc["combined"] == pytest.approx(built.summary.auc["combined"], abs=0.03)
    assert plain.summary.auc["combined"] > plain.summary.auc["loss"] + 0.03


def test_each_reference_gets_new_first_weights_of_the_same_distribution(references):
    model = build()
    first = weights_of(model)[0]
    model.train(3, MEMBERS, batch_size=100)
    audit(model, MEMBERS, OTHERS, references=2)
    starts = [first, *(weights[0] for _, weights in references)]
    assert np.abs(np.corrcoef([each.ravel() for each in starts]) - np.eye(3)).max() < 0.15
    for each in starts:
        np.testing.assert_array_equal(np.sort(each, None), np.sort(first, None))


@pytest.mark.parametrize("is_frozen", [False, True])
def test_pretrained_weights_stay(references, is_frozen):
    net = trained(rows(600, seed=7)).predict_network
    net[0].weight.requires_grad = net[0].bias.requires_grad = not is_frozen
    model = around(net)
    first = weights_of(model)
    model.train(3, MEMBERS, batch_size=100)
    assert not audit(model, MEMBERS, OTHERS, references=2).is_quick
    for _, weights in references:
        np.testing.assert_array_equal(weights[0], first[0])


def with_a_list():
    net = build().predict_network
    return around(net, rate=np.linspace(0.05, 0.01, 12).tolist()), []


def with_a_callback():
    return build(), [lk.train.LearningRateScheduler(lambda rate, step: rate * 0.8)]


def with_torch():
    net = torch.nn.Sequential(torch.nn.Linear(FEATURES, 8), torch.nn.Linear(8, CLASSES))
    optimizer = torch.optim.SGD(net.parameters(), 0.1, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    stepping = lk.train.LambdaCallback(on_train_epoch_end=lambda _: scheduler.step())
    return lk.Model(net, torch.nn.CrossEntropyLoss(), optimizer), [stepping]


def with_statistics():
    net = nn.SequentialCell(nn.BatchNorm1d(FEATURES), nn.Dense(FEATURES, CLASSES))
    return around(net), []


@pytest.mark.parametrize("set_up", [with_a_list, with_a_callback, with_torch, with_statistics])
def test_a_copy_that_gets_the_same_weights_and_rows_repeats_the_targets_training(set_up):
    batches = [tuple(column[at : at + 50] for column in MEMBERS) for at in range(0, 200, 50)]
    model, callbacks = set_up()
    model.train(3, batches, callbacks)
    twin, imitation = Restart(model)()[0], Imitation(model)
    imitation.prepare(twin, 12)
    twin.train(3, batches, imitation)
    np.testing.assert_allclose(twin.history.loss, model.history.loss, rtol=1e-4)
    for own, theirs in zip(weights_of(twin), weights_of(model), strict=True):
        np.testing.assert_allclose(own, theirs, atol=1e-5)


def test_references_follow_a_rewound_run_and_a_resumed_one(references, tmp_path):
    model = build()
    model.train(6, MEMBERS, batch_size=50)
    model.rewind(8)
    model.resume(multiplier=0.5)
    build().train(2, MEMBERS, batch_size=50, resume=tmp_path)
    (resumed := build()).train(4, MEMBERS, batch_size=50, resume=tmp_path)
    for target in (model, resumed):
        audit(target, MEMBERS, OTHERS, references=2)
        np.testing.assert_allclose(references[-1][0].history.lr, target.history.lr, rtol=1e-6)


def test_references_stop_where_a_rewound_model_stands(references):
    model = build()
    model.train(6, MEMBERS, with_a_callback()[1], batch_size=50)
    model.rewind(8)
    audit(model, MEMBERS, OTHERS, references=2)
    np.testing.assert_allclose(references[-1][0].history.lr, 0.03 * 0.8 ** np.arange(8), rtol=1e-5)


class Clip(lk.Callback):
    def step_end(self, run_context):
        run_context.original_args().network[1].weight.astorch().data.clamp_(-0.01, 0.01)


def test_a_callback_that_changed_the_weights_runs_for_the_references_too(references):
    (model := build()).train(2, MEMBERS, Clip())
    audit(model, MEMBERS, OTHERS, references=2)
    assert [np.abs(weights_of(each)[2]).max() for each, _ in references] == [np.float32(0.01)] * 2


def test_the_targets_files_are_not_written_again(tmp_path):
    class Saving(Clip):
        def epoch_end(self, run_context):
            lk.save_checkpoint(run_context.original_args().network, str(tmp_path / "own.ckpt"))

    plain, clipping = build(), build()
    plain.train(2, MEMBERS, lk.train.ModelCheckpoint(directory=str(tmp_path)))
    clipping.train(2, MEMBERS, Saving())
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    assert not audit(plain, MEMBERS, OTHERS, references=2).is_quick
    assert "Saving changed its weights" in audit(clipping, MEMBERS, OTHERS).verdict
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


def loaded():
    return around(copy.deepcopy(trained(MEMBERS).predict_network))


def trained_again():
    (model := loaded()).train(1, MEMBERS)
    return model


def on_other_data_first():
    (model := trained(rows(1000, seed=5), 1)).train(1, MEMBERS)
    return model


def begun_elsewhere():
    (model := build()).train(4, MEMBERS, initial_epoch=3)
    return model


def with_a_lock():
    (model := trained(MEMBERS, 1)).predict_network.lock = threading.Lock()
    return model


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (loaded, "has not trained"),
        (trained_again, "first weights already fitted the members"),
        (on_other_data_first, "runs were on different data"),
        (begun_elsewhere, "trained elsewhere"),
        (with_a_lock, "cannot be copied"),
        (lambda: LogisticRegression(warm_start=True).fit(*MEMBERS), "'warm_start'"),
        (
            lambda: CalibratedClassifierCV(FrozenEstimator(LogisticRegression().fit(*MEMBERS))).fit(
                *MEMBERS
            ),
            "fitted beforehand",
        ),
    ],
)
def test_an_unknown_recipe_gets_a_quick_look_that_says_why(make, why):
    report = audit(model := make(), MEMBERS, OTHERS)
    assert report.is_quick and why in report.verdict and "pass 'build'" in report.verdict
    with pytest.raises(ValueError, match=why):
        audit(model, MEMBERS, OTHERS, references=4)


def test_a_scikit_learn_model_is_cloned():
    members, others = ((pd.DataFrame(x).add_prefix("x"), y) for x, y in (MEMBERS, OTHERS))
    model = make_pipeline(StandardScaler(), RandomForestClassifier(10, random_state=0))
    before = model.fit(*members).predict_proba(others[0])
    report = audit(model, members, others, references=4)
    assert report.summary.auc["combined"] > 0.85 and report.accuracy.training_rows.min() > 0.9
    np.testing.assert_array_equal(model.predict_proba(others[0]), before)


def test_paddles_model_is_copied_with_its_accumulation(references):
    net = build().predict_network
    model = hapi.Model(net)
    model.prepare(nn.Adam(net.trainable_params(), 0.03), nn.CrossEntropyLoss())
    data, others = (TensorDataset(*map(torch.from_numpy, each)) for each in (MEMBERS, OTHERS))
    model.fit(data, batch_size=25, epochs=3, accumulate_grad_batches=2, verbose=0)
    audit(model, data, others, references=2)
    assert [len(each.history) for each, _ in references] == [12, 12]


def test_a_private_models_references_are_private_and_spend_none_of_its_budget(references):
    net, private = build().predict_network, privacy.DifferentialPrivacy(epsilon=2, seed=0)
    model = lk.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()), privacy=private)
    model.train(3, MEMBERS, batch_size=50)
    report = audit(model, MEMBERS, OTHERS, references=2)
    assert private.steps == 12 and "ε = 2 at δ = 1e-05" in report.verdict
    assert [(each.privacy.noise, each.privacy.steps) for each, _ in references] == [
        (private.noise, 12)
    ] * 2
    assert report.epsilon.delta == 1e-5 and report.epsilon.value < 2


def private_model(net):
    optimizer, private = nn.SGD(net.trainable_params()), privacy.DifferentialPrivacy(noise=1)
    model = lk.Model(net, nn.CrossEntropyLoss(), optimizer, privacy=private)
    model.train(1, MEMBERS, batch_size=100)
    return model


def test_no_guarantee_is_claimed_for_first_weights_that_knew_the_members():
    verdict = audit(private_model(trained(MEMBERS, 20).predict_network), MEMBERS, OTHERS).verdict
    assert "does not cover what its first weights" in verdict and "its guarantee" not in verdict
    assert verdict.endswith(
        "train a new network privately, and audit it as that training leaves it."
    )


def test_no_guarantee_is_claimed_for_weights_that_changed_afterwards(tmp_path):
    model = private_model(build().predict_network)
    model.save(tmp_path / "private.ckpt")
    assert build().load(tmp_path / "private.ckpt")["dp_spent"] == model.privacy.epsilon
    assert "guarantee" not in audit(model, MEMBERS, OTHERS, references=0).verdict
    trained(MEMBERS, 20).save(tmp_path / "plain.ckpt")
    lk.load_checkpoint(tmp_path / "plain.ckpt", model.predict_network)
    assert "its weights have changed since" in audit(model, MEMBERS, OTHERS, references=0).verdict
    model.save(tmp_path / "mixed.ckpt")
    assert "dp_spent" not in build().load(tmp_path / "mixed.ckpt")


def test_late_epochs_are_averaged():
    found = audit(trained(MEMBERS, 16), MEMBERS, OTHERS, references=2).references
    own, averaged = (table[found.trained_on] for table in (found.log_odds, found.averaged))
    assert np.corrcoef(own, averaged)[0, 1] > 0.9 and averaged.mean() < own.mean()


def test_long_trainings_go_to_workers_with_the_same_result(monkeypatch, references):
    model = trained(MEMBERS)
    here = audit(model, MEMBERS, OTHERS, references=2).references
    monkeypatch.setattr(trainer, "_SECONDS_WORTH_WORKERS", 0)
    monkeypatch.setattr(trainer, "usual_size", lambda: 2)
    there = audit(model, MEMBERS, OTHERS, references=2).references
    assert len(references) == 2
    np.testing.assert_allclose(there.log_odds, here.log_odds, atol=1e-3)


def test_unfinished_references_are_finished_without_build():
    model = trained(MEMBERS)
    whole = audit(model, MEMBERS, OTHERS, references=4).references
    rest = audit(model, MEMBERS, OTHERS, references=whole._first(1)).references
    np.testing.assert_array_equal(rest.log_odds, whole.log_odds)
