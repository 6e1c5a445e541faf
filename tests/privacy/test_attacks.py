import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from labkit.privacy.scoring import attacks
from labkit.privacy.scoring.combined import combined

ROWS = 900


@pytest.fixture
def signals():
    random = np.random.default_rng(0)
    halves = random.random((3, ROWS)) < 0.5
    trained_on = np.stack([halves, ~halves], axis=1).reshape(6, ROWS)
    return random.normal(2, 3, ROWS), random.normal(2, 3, (6, ROWS)) + trained_on, trained_on


def test_lira_is_a_ratio_of_gaussians(signals):
    target, log_odds, trained_on = signals
    inside, outside = (log_odds.T[which.T].reshape(ROWS, 3) for which in (trained_on, ~trained_on))
    sigma = np.sqrt(np.mean([side.var(axis=1, ddof=1) for side in (inside, outside)]))
    first, second = (stats.norm.logpdf(target, s.mean(axis=1), sigma) for s in (inside, outside))
    np.testing.assert_allclose(attacks.lira(*signals), first - second, atol=1e-9)


def test_rmia_ranks_rows_as_the_papers_pairwise_test_does(signals):
    target, log_odds, _ = signals
    ratio = special.expit(target) / special.expit(log_odds).mean(axis=0)
    dominated = (ratio[:, None] / ratio >= 1).mean(axis=1)
    np.testing.assert_allclose(attacks.rmia(target, log_odds), np.log(ratio), atol=1e-9)
    assert stats.spearmanr(attacks.rmia(target, log_odds), dominated).statistic > 1 - 1e-12


def test_rmia_stays_finite_for_sure_models():
    sure = np.array([-5000.0, 5000.0])
    np.testing.assert_allclose(attacks.rmia(sure, np.stack([sure, sure])), 0, atol=1e-9)


def test_calibration_gives_each_class_the_averages_mean_and_spread(signals):
    log_odds, labels = signals[1] * np.arange(1, 7)[:, None], np.arange(ROWS) % 3
    result = attacks.calibrated(log_odds, labels)
    for label in range(3):
        before = log_odds[:, labels == label]
        average = before.mean(axis=0)
        expected = stats.zscore(before, axis=1) * average.std() + average.mean()
        np.testing.assert_allclose(result[:, labels == label], expected)


@pytest.mark.parametrize(
    ("counts", "sizes"),
    [([50, 30], [30, 50]), ([50, 30, 1], [31, 50]), ([50] + [2] * 15, [30, 50])],
)
def test_small_classes_are_calibrated_with_others(counts, sizes):
    groups = attacks.class_groups(np.repeat(np.arange(len(counts)), counts))
    assert sorted(map(len, groups)) == sizes


@pytest.mark.parametrize("width", [2, 3000])
@pytest.mark.parametrize("pairs", [1, 3])
def test_the_combined_score_sees_through_what_neighbours_share(width, pairs):
    """Each model adds a smooth function of its own to a lift of 1 for its members."""
    random = np.random.default_rng(0)
    places, labels = random.standard_normal((ROWS, 2)), np.zeros(ROWS, int)
    inputs = places @ np.linalg.qr(random.standard_normal((width, 2)))[0].T
    halves = random.random((pairs + 1, ROWS)) < 0.5
    trained_on = np.stack([halves, ~halves], axis=1).reshape(-1, ROWS)[1:]
    luck = 3 * np.sin(random.standard_normal((len(trained_on), 2)) @ places.T)
    log_odds = (luck + trained_on + random.normal(0, 0.3, luck.shape)).astype(np.float32)
    score = combined(log_odds, trained_on[1:], labels, lambda rows: [inputs[rows]], seed=0)
    plain = attacks.rmia(log_odds[0], log_odds[1:], attacks.TEMPERATURE)
    assert roc_auc_score(trained_on[0], score) > roc_auc_score(trained_on[0], plain) + 0.03
