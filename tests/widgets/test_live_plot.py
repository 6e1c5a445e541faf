"""The kernel's side of the live plot, with the notebook's display stood in for."""

from unittest import mock

import numpy as np
import pytest

from labkit import Model, nn
from labkit.integrations import options as watch_options
from labkit.integrations import watch
from labkit.runs import Controls, displays
from labkit.train import LambdaCallback

pytest.importorskip("anywidget")

from labkit.widgets import LivePlot, chart, inspector, live_output, live_plot

DATA = np.ones((64, 1)), np.ones((64, 1))


@pytest.fixture
def model():
    net = nn.Dense(1, 1)
    return Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))


@pytest.fixture
def display(monkeypatch):
    for module in (displays, live_plot):
        monkeypatch.setattr(module, "in_notebook", lambda: True)
    monkeypatch.setattr(live_output, "display", stand_in := mock.Mock())
    return stand_in


@pytest.mark.parametrize(
    ("options", "plots"), [({}, 1), ({"callbacks": [LivePlot()]}, 1), ({"progress": False}, 0)]
)
def test_a_notebook_gets_one_plot_unless_turned_off(model, display, options, plots):
    model.train(1, DATA, **options)
    assert display.call_count == display.return_value.update.call_count == plots


def test_outside_jupyterlab_the_picture_has_the_metadata_of_the_widget(model, display):
    """Or VS Code would write all of the cell's outputs anew."""
    plot = LivePlot()
    narrow = {"content": {"data": {"method": "custom", "content": {"width": 330}}}, "buffers": []}
    report = LambdaCallback(on_train_step_end=lambda _: plot._widget()._handle_msg(narrow))
    model.train(1, DATA, [plot, report])
    shown, updated = display.call_args, display.return_value.update.call_args
    assert "image/png" in updated.args[0]
    assert shown.kwargs["metadata"] == updated.kwargs["metadata"]


def test_a_failing_view_does_not_end_the_run(model, display, monkeypatch):
    monkeypatch.setattr(chart, "envelope", mock.Mock(side_effect=MemoryError))
    with pytest.warns(UserWarning, match="LivePlot failed"):
        model.train(3, DATA)
    assert len(model.history) == 6


def test_outside_a_notebook_it_prints_nothing_and_has_a_figure(model, capsys):
    plot = LivePlot(log_scale=True)
    with pytest.raises(RuntimeError, match="no run yet"):
        plot.figure()
    model.train(1, DATA, plot)
    assert capsys.readouterr() == ("", "")
    assert plot.figure().axes[0].get_yscale() == "log"
    model.train(1, DATA)
    assert plot.figure().axes[1].lines[0].get_xdata().tolist() == [1, 2]


@pytest.mark.parametrize(
    "message",
    [
        None,
        {"multiplier": -1},
        {"multiplier": float("nan")},
        {"pause": "no"},
        {"zoom": [5, 2]},
        {"isLog": 1},
    ],
)
def test_a_malformed_request_changes_nothing(message):
    requests = chart.Requests(controls := Controls())
    requests.take_in(message)
    assert requests == chart.Requests(controls) and not controls.take_changes()


def test_a_run_that_starts_late_shows_its_last_epoch(model):
    model.train(5, DATA, plot := LivePlot(), initial_epoch=3)
    assert "epoch 5/5" in plot.figure().texts[0].get_text()


def test_the_header_counts_steps_as_the_axis_does(model):
    model.train(3, DATA)
    model.train(2, DATA, plot := LivePlot())
    assert "step 10/10" in plot.figure().texts[0].get_text()
    assert plot.figure().axes[0].lines[1].get_xdata()[-1] == 10


def test_the_picture_keeps_the_zoom(model, display):
    model.train(10, DATA, plot := LivePlot())
    plot._chart.requests.take_in({"zoom": [5, 9]})
    assert plot.figure().axes[0].lines[1].get_xdata().tolist() == [5, 6, 7, 8, 9]


def test_a_failing_inspector_view_ends_neither_the_run_nor_the_recording(
    model, display, monkeypatch
):
    monkeypatch.setattr(inspector, "in_notebook", lambda: True)
    monkeypatch.setattr(inspector.InspectorView, "show", mock.Mock(side_effect=MemoryError))
    with pytest.warns(UserWarning, match="GradientInspector failed and has stopped updating"):
        model.train(3, DATA, recorder := inspector.GradientInspector(every=1))
    assert recorder.frame.step.tolist() == [1, 2, 3, 4, 5, 6]


def test_a_run_that_fails_at_once_leaves_words_and_no_empty_plot_or_dead_widget(
    model, display, monkeypatch
):
    monkeypatch.setattr(inspector, "in_notebook", lambda: True)
    with pytest.raises(ValueError, match="shape"):
        model.train(1, (np.ones((4, 3)), np.ones((4, 1))), inspector.GradientInspector())
    assert [call.args[0] for call in display.return_value.update.call_args_list] == [
        {"text/plain": "Failed before the first step."},
        {"text/plain": "The inspector sampled no step."},
    ]


def test_a_loop_that_is_watched_within_an_audit_shows_nothing(display, monkeypatch):
    for module in (inspector, watch_options):
        monkeypatch.setattr(module, "in_notebook", lambda: True)
    net = nn.Dense(1, 1)
    with displays.hidden():
        run = watch.watch(net, nn.SGD(net.trainable_params()))
        with pytest.warns(UserWarning, match="Nothing was logged"), run:
            pass
    display.assert_not_called()
