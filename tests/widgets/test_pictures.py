"""Every view's picture is legible, in a wide column and in a narrow one."""

import itertools

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import labkit as lk
from labkit import nn
from labkit.analysis.gradient_figures import MEASURES, overview
from labkit.analysis.picture import WholeValues
from labkit.analysis.style import drawn_at

pytest.importorskip("anywidget")

from labkit.widgets import GradientInspector, LivePlot, PrivacyReport, SchedulePreview


@pytest.fixture(scope="module")
def views():
    lk.set_seed(0)
    x = np.random.default_rng(0).normal(size=(256, 4)).astype("float32")
    data, others = (x[:128], (x[:128, 0] > 0) * 1), (x[128:], (x[128:, 0] > 0) * 1)
    layers = {f"a_long_name_of_a_layer_{i}": nn.Dense(4, 4, activation="tanh") for i in range(3)}
    net, plot, inspector = nn.SequentialCell(layers), LivePlot(), GradientInspector(every=4)
    model = lk.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params(), 5e-6), {"acc"})
    model.fit(3, data, others, callbacks=[plot, inspector])
    return {
        "plot": plot,
        "inspector": inspector,
        "schedule": SchedulePreview({"tiny": [3e-6, 1e-6], "small": [2e-6] * 2}),
        "privacy": PrivacyReport(lk.privacy.audit(model, data, others)),
    }


@pytest.mark.parametrize("width", [800, 330])
@pytest.mark.parametrize("name", ["plot", "inspector", "schedule", "privacy"])
def test_no_text_is_cut_off_or_covers_another(views, name, width):
    with drawn_at(width):
        figure = views[name].figure()
    FigureCanvasAgg(figure).draw()
    assert figure.get_figwidth() == pytest.approx(width / 100)
    texts = list(figure.texts)
    for axes in figure.axes:
        assert axes.yaxis.get_offset_text().get_text() == ""
        assert (axes.yaxis.get_tightbbox() or axes.bbox).x0 >= 0
        texts += [axes._left_title, *filter(None, [axes.get_legend()])]
    boxes = [text.get_window_extent() for text in texts]
    assert all(box.x0 >= 0 and box.x1 <= figure.bbox.x1 for box in boxes)
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


@pytest.mark.parametrize("measure", MEASURES)
def test_the_inspectors_picture_shows_the_chosen_measure(views, measure):
    inspector = views["inspector"]
    store, frame = inspector._store, inspector.frame
    figure = overview(store, lk.diagnostics.Verdict(), store.samples[1], 0, measure)
    expected = frame[frame.step == 4][measure].dropna()
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xdata(), expected)


@pytest.mark.parametrize(
    ("ticks", "labels"),
    [
        ([0, 2.5e-6, 5e-6], "0 2.5e-6 5e-6"),
        ([2.302581, 2.302582], "2.302581 2.302582"),
        ([-0.1, 1e-17, 0.1, 0.1 + 0.1 + 0.1], "-0.1 0 0.1 0.3"),
        ([0, 1e6, 2e6], "0 1000000 2000000"),
        ([0, 5e29, 1e30], "0 5e29 1e30"),
    ],
)
def test_a_tick_is_labelled_with_its_whole_value(ticks, labels):
    assert WholeValues().format_ticks(ticks) == labels.replace("-", "\N{MINUS SIGN}").split()
