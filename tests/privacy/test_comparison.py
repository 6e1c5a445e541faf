import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import accuracy_score

import labkit as lk
from labkit import nn
from labkit.analysis.style import as_png, drawn_at
from labkit.privacy import audit, compare, compare_defences
from labkit.privacy.scoring import paired
from tests.privacy.subjects import (
    CLASSES,
    FEATURES,
    MEMBERS,
    OTHERS,
    build,
    first_features,
    rows,
    trained,
)

pytestmark = pytest.mark.filterwarnings("error", "ignore:The references are much")
ONLY = {"early_stopping": False, "weight_decay": (), "label_smoothing": (), "epsilon": ()}


def two_attacks(random, first, second, count=400):
    is_member = np.arange(2 * count) < count
    shared = random.standard_normal(2 * count)
    noises = 0.3 * random.standard_normal((2, 2 * count))
    return *(shared + noises + np.outer([first, second], is_member)), is_member


def test_the_test_of_aucs_follows_delongs_formula():
    first, second, is_member = two_attacks(np.random.default_rng(0), 0.5, 0.4, 60)
    kernels = np.array([each[is_member, None] > each[~is_member] for each in (first, second)])
    covariance = (np.cov(kernels.mean(axis=2)) + np.cov(kernels.mean(axis=1))) / 60
    z = np.diff(kernels.mean(axis=(1, 2)))[0] / np.sqrt([1, -1] @ covariance @ [1, -1])
    assert paired.p_of_aucs(first, second, is_member) == pytest.approx(2 * stats.norm.sf(abs(z)))


def test_equal_attacks_seldom_differ_and_unequal_ones_do(monkeypatch):
    monkeypatch.setattr(paired, "_RESAMPLES", 100)
    random = np.random.default_rng(0)

    def rejected(first, second, trials):
        draws = (two_attacks(random, first, second) for _ in range(trials))
        tests = [(paired.p_of_aucs(*d), paired.p_of_shares_found(*d, 0.05)) for d in draws]
        return (np.array(tests) < 0.05).mean(axis=0)

    assert rejected(1, 1, 200).max() < 0.08 and rejected(1.5, 1, 20).min() > 0.85


def test_holms_adjustment():
    np.testing.assert_allclose(paired.holm([0.04, 0.01, 0.03, 0.6]), [0.09, 0.04, 0.09, 0.6])


@pytest.fixture(scope="module")
def reports():
    lk.set_seed(0)
    models = {"long": trained(MEMBERS, 20), "short": trained(MEMBERS, 1)}
    return {name: audit(model, MEMBERS, OTHERS, references=4) for name, model in models.items()}


def test_a_leak_that_fell_or_rose_is_told(reports):
    long, short = reports.values()
    compared = compare(reports | {"again": long})
    assert compared.table.leak.tolist() == ["", "fell", "unclear"]
    assert "the leak fell with 'short'" in compared.verdict
    assert "Next, consider 'short'" in compared.verdict
    backwards = compare({"short": short, "long": long}).verdict
    assert "the leak rose with 'long'. Next, keep 'short'" in backwards
    assert compared.table.found["long"] == long.summary.tpr_at_1pct["combined"]
    others = long.records[~long.records.member]
    assert compared.table.quality["long"] == accuracy_score(others.label, others.predicted)


def test_rows_are_paired_by_their_content():
    backwards = [(x[::-1], y[::-1]) for x, y in (MEMBERS, OTHERS)]
    both = [audit(first_features, *sets) for sets in ((MEMBERS, OTHERS), backwards)]
    assert compare(both).table.p_value.iloc[1] == 1
    for sets in ((OTHERS, MEMBERS), (MEMBERS, rows(seed=2))):
        with pytest.raises(ValueError, match="same task, members and non-members"):
            compare(both[0], audit(first_features, *sets))
    with pytest.raises(ValueError, match="two reports or more"):
        compare(both[0])


def test_a_quick_look_is_not_taken_for_a_defence():
    model = trained(MEMBERS)
    compared = compare([audit(model, MEMBERS, OTHERS, references=count) for count in (2, 0)])
    assert (compared.score, compared.table.leak.iloc[1]) == ("loss", "unclear")
    assert "run the full audit" in compared.verdict


@pytest.mark.parametrize("false_alarms", [0.01, 0.001])
def test_names_stay_text(reports, false_alarms):
    names = "<script>", r"$\broken{$"
    compared = compare(dict(zip(names, reports.values(), strict=True)), false_alarms=false_alarms)
    assert "<script" not in compared._repr_html_() and "<script>" in repr(compared)
    with drawn_at(330):
        assert as_png(compared.figure()).startswith(b"\x89PNG")


def test_each_defence_is_trained_as_it_is_named():
    model = trained(MEMBERS, 20)
    before = model.predict(OTHERS[0]).asnumpy()
    compared = compare_defences(model, MEMBERS, OTHERS, epsilon=2, references=2)
    original, stopped, decayed, smoothed, private = compared.models.values()
    assert list(compared.table.index) == [
        *("original", "early stopping", "weight decay 0.003", "label smoothing 0.1", "ε = 2")
    ]
    assert original is model and len(model.history) == 40
    np.testing.assert_array_equal(model.predict(OTHERS[0]).asnumpy(), before)
    assert len(stopped.history) < 20 and decayed.run.settings["weight_decay"] == 0.003
    smoothed_labels = [0.9 + 0.1 / 3, 0.1 / 3, 0.1 / 3]
    assert smoothed.history.loss.min() > stats.entropy(smoothed_labels) > model.history.loss.min()
    assert private.privacy.epsilon == pytest.approx(2, rel=0.01) == compared.table.epsilon["ε = 2"]
    assert compared.table.leak["ε = 2"] == compared.table.leak["early stopping"] == "fell"


def of_torch():
    net = torch.nn.Linear(FEATURES, CLASSES)
    return lk.Model(
        net, torch.nn.functional.cross_entropy, torch.optim.AdamW(net.parameters(), 0.1)
    )


def with_groups():
    net = nn.Dense(FEATURES, CLASSES)
    optimizer = nn.Momentum([{"params": [net.weight]}, {"params": [net.bias], "lr": 0.1}], 0.2, 0.5)
    return lk.Model(net, nn.SoftmaxCrossEntropyWithLogits(True, "mean"), optimizer)


@pytest.mark.parametrize("make", [of_torch, with_groups])
def test_other_optimizers_and_losses_are_defended_too(make):
    (model := make()).train(10, MEMBERS, batch_size=100)
    options = ONLY | {"weight_decay": 2.0, "label_smoothing": 0.7}
    models = compare_defences(model, MEMBERS, OTHERS, references=2, **options).models.values()
    usual, *defended = (each.predict(OTHERS[0]).asnumpy().std() for each in models)
    assert len(defended) == 2 and max(defended) < 0.7 * usual


def test_a_defence_that_does_not_apply_is_skipped_with_the_reason():
    net = nn.SequentialCell(nn.BatchNorm1d(FEATURES), nn.Dense(FEATURES, 1))
    model = lk.Model(net, nn.MSELoss(), nn.Adam(net.trainable_params(), 0.01))
    model.train(2, MEMBERS)
    compared = compare_defences(model, MEMBERS, OTHERS, epsilon=3, references=2)
    assert list(compared.reports) == ["original", "weight decay 0.003"]
    stopping, smoothing, private = compared.skipped.values()
    assert "last epoch" in stopping and "cross-entropy" in smoothing and "BatchNorm" in private
    assert "RMSE" in repr(compared) and "Not tried: ε = 3" in compared._repr_html_()


def test_a_model_that_trained_on_more_rows_is_no_baseline():
    model = trained(rows(600), 2)
    members = tuple(column[:200] for column in rows(600))
    options = ONLY | {"weight_decay": 0.1}
    baseline = compare_defences(model, members, OTHERS, references=2, **options).models["original"]
    assert (len(model.history), len(baseline.history)) == (12, 4)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"model": first_features}, TypeError, "a trained Model"),
        ({"model": build()}, ValueError, "has not trained.*privacy.compare"),
        ({"epsilon": [3, -1]}, ValueError, "'epsilon'"),
        ({"references": 0}, ValueError, "'references'"),
        (ONLY, ValueError, "switched off"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        compare_defences(**{"model": build()} | options, members=MEMBERS, non_members=OTHERS)
