"""The schedule preview and the run comparison, as a script uses them."""

from unittest import mock

import pytest

from labkit import Model, nn

pytest.importorskip("anywidget")

from labkit.widgets import RunComparison, SchedulePreview, displayable


def test_the_designers_schedule_trains_a_model_without_a_warning():
    designer, net = SchedulePreview(steps=50), nn.Dense(1, 1)
    preview = SchedulePreview(nn.SGD(net.trainable_params(), designer.schedule))
    assert (designer.warnings, preview.warnings) == ([], [])
    assert preview.frame["SGD"].tolist() == pytest.approx(designer.frame["design"].tolist())
    assert len(preview.frame) == 50


def test_curves_are_named_by_source_and_group_and_a_design_can_join_them():
    net = nn.Dense(1, 1)
    groups = [{"params": [net.weight], "lr": 0.5}, {"params": [net.bias]}]
    preview = SchedulePreview([0.1], [0.2], {"mine": nn.SGD(groups)}, design=True)
    assert list(preview.frame) == ["list", "list 2", "mine, group_0", "mine, group_1", "design"]


def test_a_saved_notebook_gets_a_picture_too():
    bundle, _ = SchedulePreview([0.1, 0.2])._repr_mimebundle_()
    assert (bundle["text/plain"], bundle["image/png"][:4]) == ("SchedulePreview()", "iVBO")


def test_as_the_result_of_a_cell_it_goes_through_display_where_colab_has_its_hook(monkeypatch):
    from IPython.core.formatters import DisplayFormatter

    monkeypatch.setattr(displayable, "display", display := mock.Mock())
    result, _ = DisplayFormatter().format(SchedulePreview())  # As in a terminal.
    assert result["text/plain"] == "SchedulePreview()" and not display.called
    monkeypatch.setattr(displayable, "in_notebook", lambda: True)
    assert DisplayFormatter().format(SchedulePreview()) == ({}, {})
    (bundle,) = display.call_args.args
    assert set(bundle) == {"application/vnd.jupyter.widget-view+json", "image/png", "text/plain"}


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: SchedulePreview(nn.WarmUpLR(0.1, 3)), ValueError, "give 'steps'"),
        (lambda: SchedulePreview([0.1, float("nan")]), ValueError, "for step 2 it is nan"),
        (lambda: SchedulePreview({}), ValueError, "is empty"),
        (lambda: SchedulePreview([0.1]).schedule, RuntimeError, "only with no source"),
        (lambda: RunComparison([Model(nn.ReLU())]), ValueError, "history of 'run 1' is empty"),
    ],
)
def test_bad_input(action, error, words):
    with pytest.raises(error, match=words):
        action()
