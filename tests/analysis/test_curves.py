import io
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.analysis.curves import MOST_BINS, envelope, smoothed
from labkit.analysis.run_figures import training_figure
from labkit.runs import Run
from labkit.runs.writer import RunWriter


def log_of(losses):
    writer = RunWriter(Run())
    for loss in losses:
        writer.add_step(1, float(loss), 0.1)
    return writer.run.table


@given(st.integers(1, 5000), st.integers(1, 50))
def test_bins_cover_every_step_and_keep_its_extremes(count, first):
    losses = np.random.default_rng(count).normal(size=count + first - 1)
    bins = envelope(log_of(losses), first)
    spans = [losses[start - 1 : stop] for start, stop in zip(bins.first, bins.last, strict=True)]
    assert len(spans) <= MOST_BINS
    np.testing.assert_array_equal(np.concatenate(spans), losses[first - 1 :])
    assert bins.low.tolist() == [span.min() for span in spans]
    assert bins.high.tolist() == [span.max() for span in spans]


def test_smoothing_keeps_a_trend_and_damps_noise():
    line = np.linspace(5, 3, 500)
    noise = np.random.default_rng(0).normal(0, 0.2, 500)
    np.testing.assert_allclose(smoothed(line)[20:-20], line[20:-20])
    assert np.std(smoothed(line + noise) - line) < 0.06


@pytest.mark.parametrize("count", [3, 10, 5000])
def test_a_huge_first_loss_spoils_neither_smoothing_nor_axis(count):
    log = log_of([1e9, *np.linspace(2, 1, count - 1)])
    assert envelope(log).smooth.max() <= 2
    assert training_figure(log).axes[0].get_ylim()[1] < 3


def test_non_finite_losses_are_marked_and_kept_out():
    bins = envelope(log_of([1, 1, math.nan, 1, math.inf, 1]))
    assert bins.first[bins.is_broken].tolist() == [3, 5]
    assert np.nanmax(bins.high) == np.nanmax(bins.smooth) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("log_scale", [False, True])
@pytest.mark.parametrize("losses", [[], [1], [0, 0, 0], [-1, -2], [math.nan] * 4, [1, 1e38, 1]])
def test_any_history_can_be_drawn(losses, log_scale):
    picture = io.BytesIO()
    training_figure(log_of(losses), log_scale=log_scale).savefig(picture, format="png")
    assert picture.getvalue().startswith(b"\x89PNG")


def test_names_stay_text():
    log = log_of([1, 2])
    names = [r"$\oops$", "_child"]
    log.add_figures(2, dict.fromkeys(names, 0.5))
    figure = training_figure(log)
    figure.savefig(io.BytesIO(), format="png")
    shown = [text.get_text() for text in figure.axes[1].get_legend().get_texts()]
    assert shown == [f"{name} 0.5" for name in names]


def test_epsilon_does_not_share_the_scale_of_the_metrics():
    log = log_of([1, 2])
    log.add_figures(1, {"acc": 0.7, "epsilon": 5.0})
    log.add_figures(2, {"acc": 0.8, "epsilon": 8.0})
    _, metrics, spent, _ = training_figure(log).axes
    assert metrics.get_ylim()[1] < 1 and spent.get_ylim()[0] == 0
    assert list(spent.lines[0].get_ydata()) == [5, 8]


def test_a_blow_up_leaves_the_top_of_the_plot():
    losses = [*np.linspace(2, 0.5, 400), *(4.0 ** np.arange(20))]
    assert 2 < envelope(log_of(losses)).ceiling() < 10
