import copy
import random
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import labkit as lk
from labkit import nn
from labkit.dataset import NumpySlicesDataset
from labkit.privacy import audit
from tests.privacy.subjects import (
    CLASSES,
    FEATURES,
    MEMBERS,
    OTHERS,
    build,
    first_features,
    loss_of_first_features,
    rows,
    trained,
)

pytestmark = pytest.mark.filterwarnings("error")
ALONE = ["loss", "confidence", "entropy", "classifier"]


def recording_build(models):
    return lambda: models.append(build()) or models[-1]


def test_references_find_more_than_the_loss_does(capsys):
    report = audit(trained(MEMBERS), MEMBERS, OTHERS, build=build)
    summary = report.summary
    assert list(summary.index) == [*ALONE, "lira", "rmia", "rmia_calibrated", "combined"]
    assert summary.auc.iloc[4:].min() > summary.auc["loss"] > 0.6
    assert summary.tpr_at_1pct["combined"] > summary.tpr_at_1pct["loss"] + 0.1
    for name, scores in report.scores.items():
        assert summary.auc[name] == pytest.approx(roc_auc_score(report.records.member, scores))
    assert report.accuracy.training_rows.min() > 0.9 > report.accuracy.new_rows.max()
    assert report.verdict.startswith("This model leaks") and report.epsilon.value > 0.5
    assert "Training 8 references: 100%" in capsys.readouterr().err


def test_a_model_that_saw_none_of_the_rows_scores_as_chance():
    members, others = rows(4000, seed=2), rows(4000, seed=3)
    model = build()
    model.train(6, rows(4000, seed=4), batch_size=500)
    report = audit(model, members, others, build=build, references=4)
    assert report.summary.auc.between(0.47, 0.53).all()
    assert report.summary.tpr_at_1pct.max() < 0.02 and report.epsilon.value == 0
    assert "found no leak" in report.verdict and "no guarantee" in report.verdict


def test_thresholds_follow_their_formulas():
    scores = audit(first_features, MEMBERS, OTHERS).scores
    p = special.softmax(first_features(np.vstack([MEMBERS[0], OTHERS[0]])).astype(float), axis=1)
    np.testing.assert_allclose(special.expit(scores.confidence), p.max(axis=1))
    np.testing.assert_allclose(np.exp(-scores.entropy), stats.entropy(p, axis=1))
    np.testing.assert_allclose(
        -special.log_expit(scores.loss), loss_of_first_features(MEMBERS, OTHERS)
    )


def test_a_sure_model_keeps_its_rows_apart():
    scores = audit(lambda x: 100 * first_features(x), MEMBERS, OTHERS).scores
    assert (scores[ALONE[:3]].nunique() == 400).all()


def test_a_constant_model_scores_one_half():
    members, others = ((x, np.arange(200) % 2) for x, _ in (MEMBERS, OTHERS))

    def constant(*_):
        return lambda x: np.zeros((len(x), 2))

    summary = audit(constant(), members, others, train=constant, references=4).summary
    assert (summary.auc == 0.5).all() and (summary.tpr_at_1pct == 0).all()


@pytest.mark.parametrize(
    "head",
    [
        lambda z: special.softmax(z, axis=1),
        lambda z: torch.from_numpy(z).log_softmax(1),
        lambda z: (lk.Tensor(z), None),
        lambda z: {"hidden": torch.zeros(1), "logits": torch.from_numpy(z)[..., None, None]},
    ],
)
def test_forms_of_output(head):
    records = audit(lambda x: head(first_features(x)), MEMBERS, OTHERS).records
    np.testing.assert_allclose(records.loss, loss_of_first_features(MEMBERS, OTHERS), atol=1e-5)


@pytest.mark.parametrize("head", [lambda z: z, lambda z: special.expit(z)[:, None]])
def test_one_output_stands_for_two_classes(head):
    members, others = ((x, y % 2) for x, y in (MEMBERS, OTHERS))
    logit, labels = members[0][:, 0], members[1]
    loss = audit(lambda x: head(x[:, 0]), members, others).records.loss[:200]
    np.testing.assert_allclose(loss, np.logaddexp(0, np.where(labels, -logit, logit)), atol=1e-5)


def test_a_model_its_cell_and_a_torch_module_score_alike():
    module = torch.nn.Sequential(torch.nn.Linear(FEATURES, CLASSES), torch.nn.Dropout())
    cell = nn.Dense(FEATURES, CLASSES, *(lk.Tensor(p.detach()) for p in module.parameters()))
    logits = module[0](torch.from_numpy(MEMBERS[0]))
    expected = torch.nn.functional.cross_entropy(
        logits, torch.from_numpy(MEMBERS[1]), reduction="none"
    )
    for model in (module, cell, lk.Model(cell), lk.Model(module)):
        loss = audit(model, MEMBERS, OTHERS).records.loss[:200]
        np.testing.assert_allclose(loss, expected.detach(), atol=1e-5)


def test_a_network_may_insist_on_its_batch_size():
    members = NumpySlicesDataset(MEMBERS).batch(32, drop_remainder=True)
    records = audit(lambda x: first_features(x.reshape(32, FEATURES)), members, OTHERS).records
    np.testing.assert_allclose(records.loss, loss_of_first_features(MEMBERS, OTHERS))


def test_scikit_learn_classifiers():
    def train(data):
        x, y = next(data.batch(1000).create_tuple_iterator(output_numpy=True))
        return DecisionTreeClassifier().fit(x, y)

    report = audit(DecisionTreeClassifier().fit(*MEMBERS), MEMBERS, OTHERS, train=train)
    assert (report.accuracy.training_rows == 1).all()
    assert report.summary.auc_low["combined"] > 0.7


def test_an_audit_leaves_everything_as_it_was():
    def build_with_state():
        net = nn.SequentialCell(nn.BatchNorm1d(FEATURES), nn.Dropout(p=0.1), nn.Dense(FEATURES, 3))
        return lk.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), 0.1))

    def after(look):
        lk.set_seed(5)
        model, data = build_with_state(), NumpySlicesDataset(MEMBERS).batch(199, True)
        model.train(5, data)
        model.predict_network[1].set_train(False)
        look(model, data)
        modes = [cell.training for cell in model.predict_network.modules()]
        draws = random.random(), np.random.random(), torch.rand(1).item(), lk.get_seed()
        model.train(1, data)
        return modes, draws, next(iter(data))[1].tolist(), model.history.loss.tolist()

    assert after(lambda *_: None) == after(
        lambda model, data: audit(model, data, OTHERS, build=build_with_state, references=2)
    )


def test_the_seed_alone_decides():
    model = trained(MEMBERS)

    def scores(seed):
        np.random.random(), torch.rand(1)
        return audit(model, MEMBERS, OTHERS, build=build, references=2, seed=seed).scores

    pd.testing.assert_frame_equal(scores(1), scores(1))
    assert not scores(1).rmia.equals(scores(2).rmia)


@pytest.mark.parametrize(
    ("runs", "options", "epochs", "steps"),
    [
        ([(2, 50, 1), (1, 50, 1)], {}, 3, 4),
        ([(1, 100, 3)], {}, 3, 2),
        ([(3, 50, 1)], {"epochs": 2, "batch_size": 40}, 2, 5),
        ([(1, 199, 1)], {}, 1, 1),  # A last batch of one row is dropped.
    ],
)
def test_references_follow_the_targets_run(runs, options, epochs, steps):
    model, built = build(), []
    for count, size, repeats in runs:
        model.train(count, NumpySlicesDataset(MEMBERS).batch(size).repeat(repeats))
    with warnings.catch_warnings(action="ignore"):
        audit(model, MEMBERS, OTHERS, build=recording_build(built), references=2, **options)
    for reference in built[-2:]:
        assert reference.history.epoch.value_counts().tolist() == [steps] * epochs


@pytest.mark.parametrize("restores", [False, True])
def test_references_stop_where_the_targets_weights_did(restores):
    model, built = build(), []
    stop = lk.train.EarlyStopping(patience=5, restore_best_weights=restores)
    batches = [tuple(column[at : at + 50] for column in MEMBERS) for at in range(0, 200, 50)]
    model.fit(100, batches, OTHERS, callbacks=stop)
    with warnings.catch_warnings(action="ignore"):
        audit(model, MEMBERS, OTHERS, build=recording_build(built), references=2)
    assert len(built[-1].history) == 4 * (stop.stopped_epoch - 5 * restores)


def test_a_torch_loop_trains_references():
    def train(data):
        net = torch.nn.Linear(FEATURES, CLASSES)
        optimizer = torch.optim.SGD(net.parameters(), 0.5)
        for x, y in (batch for _ in range(10) for batch in data.torch_batches()):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(net(x), y).backward()
            optimizer.step()
        return net

    members, others = ((x.astype(float), y.astype(np.uint32)) for x, y in (MEMBERS, OTHERS))
    target = torch.nn.Linear(FEATURES, CLASSES)
    with pytest.warns(UserWarning, match="much more accurate"):
        report = audit(target, members, others, train=train, references=2)
    assert report.accuracy.training_rows.iloc[1:].min() > 0.55  # Guessing gives a third.
    with pytest.raises(AttributeError, match="torch_batches"):
        audit(target, members, others, train=lambda data: next(iter(data))[0].backward())


@pytest.mark.parametrize(
    "prepare",
    [
        lambda data: data,
        lambda data: data.shuffle(50).repeat(1).map(lambda x: x.reshape(FEATURES)).batch(100),
    ],
)
def test_train_gets_complementary_halves_ready_to_use(prepare):
    halves = []

    def train(data):
        halves.append({float(v) for x, _ in prepare(data) for v in x[:, 0]})
        model = build()
        model.train(12, prepare(data))
        assert len(model.history) == 24
        return model.predict_network

    report = audit(trained(MEMBERS), MEMBERS, OTHERS, train=train, references=4)
    firsts = np.concatenate([MEMBERS[0][:, 0], OTHERS[0][:, 0]])
    assert halves == [set(firsts[own].tolist()) for own in report.references.trained_on]
    assert halves[0].isdisjoint(halves[1]) and halves[0] != halves[2]
    assert {len(half) for half in halves} == {200}


def test_references_that_did_not_learn_are_doubted():
    with pytest.warns(UserWarning, match="much less accurate") as caught:
        report = audit(trained(MEMBERS), MEMBERS, OTHERS, train=lambda _: build(), references=2)
    assert caught[0].filename == __file__
    assert "much less accurate" in repr(report)


def test_a_build_that_is_not_fresh_is_named():
    model, once = trained(MEMBERS), build()

    def around(net):
        return lk.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), 0.03))

    for bad, message in [
        (lambda: model, "the target itself"),
        (lambda: around(model.predict_network), "the target itself"),
        (lambda: trained(MEMBERS), "already trained, for 24 steps"),
        (lambda: around(copy.deepcopy(model.predict_network)), "fits the members"),
        (lambda: around(once.predict_network), "an earlier reference"),
    ]:
        with pytest.raises(ValueError, match=message):
            audit(model, MEMBERS, OTHERS, build=bad)
    for bad, message in [(lambda _: model, "the target itself"), (lambda _: once, "an earlier")]:
        with pytest.raises(ValueError, match=message):
            audit(model, MEMBERS, OTHERS, train=bad)


def test_a_train_that_goes_on_with_the_target_does_not_change_it():
    model = trained(MEMBERS)
    before = model.predict(MEMBERS[0]).asnumpy()
    with pytest.raises(ValueError, match="the target itself"):
        audit(model, MEMBERS, OTHERS, train=lambda data: model.train(1, data) or model)
    np.testing.assert_array_equal(model.predict(MEMBERS[0]).asnumpy(), before)
    assert len(model.history) == 24


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"build": build, "train": print}, ValueError, "not both"),
        ({"build": build()}, TypeError, "a function that makes a new model"),
        ({"build": build}, ValueError, "Pass 'epochs' and 'batch_size'"),
        ({"build": lambda: nn.ReLU(), "epochs": 1}, TypeError, "must return a Model"),
        ({"train": lambda _: None}, TypeError, "must return what it trained"),
        ({"train": lambda _: lambda x: x * np.nan}, ValueError, "reference 1 of 8 gave non-finite"),
        ({"train": print, "epochs": 3}, ValueError, "'epochs' does not apply"),
        ({"train": print, "references": 3}, ValueError, "2, 4, 6"),
        ({"references": 4}, ValueError, "not train as a labkit Model. Pass 'build'"),
        ({"save_to": "a.npz"}, ValueError, "not train as a labkit Model. Pass 'build'"),
        ({"references": 0, "build": build}, ValueError, "references=0 trains none"),
        ({"task": "ranking"}, ValueError, "'task' must be one of"),
        ({"task": "classes", "base": print}, ValueError, "for the task 'language'"),
        ({"class_names": ["a"]}, ValueError, "a list of 3 names"),
        ({"model": "net"}, TypeError, "a Model, a Cell"),
        ({"model": lambda x: x.reshape(-1, 4, 5)}, ValueError, "a row of logits"),
        ({"model": lambda x: x[:, :3].argmax(axis=1)}, ValueError, "logits or probabilities"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        audit(**{"model": first_features} | options, members=MEMBERS, non_members=OTHERS)


@pytest.mark.gpu
def test_on_a_gpu_a_torch_module_stays_where_it_is():
    module = torch.nn.Linear(FEATURES, CLASSES)
    audit(module, MEMBERS, OTHERS)
    assert module.weight.device.type == "cpu"
    report = audit(trained(MEMBERS), MEMBERS, OTHERS, build=build)
    assert report.summary.auc["combined"] > 0.7
