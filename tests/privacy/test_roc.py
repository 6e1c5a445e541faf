import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.metrics import roc_auc_score, roc_curve

from labkit.privacy.scoring.attacks import _cross_validated
from labkit.privacy.scoring.roc import Roc

TIED_SCORES = st.lists(st.integers(0, 12), min_size=1, max_size=60)


def roc_of(members, others):
    scores = np.concatenate([members, others]).astype(float)
    return Roc(scores, np.arange(len(scores)) < len(members))


@given(TIED_SCORES, TIED_SCORES, st.sampled_from([0.02, 0.1, 0.25, 0.5]))
def test_figures_agree_with_scikit_learn(members, others, false_alarms):
    truth, scores = [1] * len(members) + [0] * len(others), members + others
    roc = roc_of(members, others)
    fpr, tpr, _ = roc_curve(truth, scores, drop_intermediate=False)
    assert roc.auc().value == pytest.approx(roc_auc_score(truth, scores))
    assert roc.exposed(false_alarms) / len(members) == tpr[fpr <= false_alarms + 1e-12].max()
    for rate, found in zip(*roc.curve(), strict=True):
        assert found == tpr[fpr <= rate + 1e-12].max()
    for value, low, high in (roc.auc(), roc.tpr(false_alarms)):
        assert np.isnan(value) or 0 <= low <= value <= high <= 1


def test_constant_scores_expose_no_one():
    roc = roc_of(np.ones(2000), np.ones(2000))
    assert roc.auc().value == 0.5
    assert roc.tpr(0.01).value == roc.tpr(0.001).value == roc.epsilon() == 0
    assert not roc.risk(np.ones(3)).any()


def test_a_rate_needs_enough_non_members():
    assert np.isnan(roc_of(np.ones(5000), np.zeros(999)).tpr(0.001)).all()
    assert roc_of(np.ones(5000), np.zeros(1000)).tpr(0.001).value == 1


def test_a_perfect_attack_on_few_rows_is_still_doubted():
    assert 0.5 < roc_of(np.ones(10), np.zeros(10)).auc().low < 0.9


@pytest.mark.parametrize(
    ("shift", "spread", "members", "others"),
    [(0, 1, 2000, 2000), (0.6, 1.4, 5000, 5000), (2, 1, 300, 3000)],
)
def test_intervals_cover_at_about_their_stated_rate(shift, spread, members, others):
    """Gaussian scores have a known AUC, and a known rate at each threshold."""
    random, truth = np.random.default_rng(0), stats.norm(shift, spread)
    true = [special.ndtr(shift / np.hypot(1, spread)), *truth.sf(stats.norm.isf([0.01, 0.001]))]
    covered = []
    for _ in range(400):
        roc = roc_of(truth.rvs(members, random), random.standard_normal(others))
        estimates = roc.auc(), roc.tpr(0.01), roc.tpr(0.001)
        covered.append([e.low <= value <= e.high for e, value in zip(estimates, true, strict=True)])
    auc, at_1pct, at_0_1pct = np.mean(covered, axis=0)
    assert 0.92 <= auc <= 0.98
    assert 0.92 <= at_1pct <= 0.985
    assert at_0_1pct >= 0.92  # A handful of false alarms makes the interval a careful one.


@pytest.mark.parametrize(("epsilon", "share"), [(0, 0.5), (1, 0.5), (2, 0.8)])
def test_the_bound_on_epsilon_holds_and_is_near(epsilon, share):
    """Randomised response is exactly ε-private."""
    random, bounds = np.random.default_rng(1), []
    for _ in range(100):
        is_member = random.random(4000) < share
        answer = is_member == (random.random(4000) < special.expit(epsilon))
        bounds.append(Roc(answer + random.random(4000) / 2, is_member).epsilon())
    assert np.mean(np.array(bounds) > epsilon) <= 0.05
    assert np.median(bounds) >= 0.75 * epsilon


def test_the_interval_of_a_cross_validated_score_covers_too():
    random, is_member, covered = np.random.default_rng(0), np.arange(400) < 200, []
    for seed in range(120):
        scores = _cross_validated(random.standard_normal((400, 3)), is_member, seed)
        _, low, high = Roc(scores, is_member, is_cross_validated=True).auc()
        covered.append(low <= 0.5 <= high)
    assert 0.9 <= np.mean(covered) < 1


def test_the_exact_test_of_flagged_members_holds_its_level():
    random, is_member = np.random.default_rng(0), np.arange(400) < 200
    draws = [random.standard_normal(400) for _ in range(400)]
    by_chance, shifted = (
        np.mean([Roc(each + shift * is_member, is_member).beats_guessing(0.01) for each in draws])
        for shift in (0, 1.5)
    )
    assert by_chance < 0.04 and shifted > 0.85


@pytest.mark.parametrize("delta", [1e-6, 1e-5, 1e-4])
def test_the_bound_with_a_delta_is_where_steinkes_inequality_becomes_tight(delta):
    """All 2 × 256 rows are told apart, so the best try guesses 256, of twelve tries in all."""
    roc = Roc(-np.arange(512.0), np.arange(512) < 256)
    tail = stats.binom(256, special.expit(roc.epsilon(delta))).sf
    slope = max((tail(255 - i) - tail(255)) / i for i in range(1, 257))
    assert tail(255) + 2 * 512 * delta * slope == pytest.approx(0.05 / 12)
    assert 0 < roc.epsilon(delta) < roc.epsilon()
