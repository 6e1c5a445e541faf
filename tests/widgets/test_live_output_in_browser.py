"""What every live view shares, in a real JupyterLab: reloads, saves, keys and the final picture."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor

import labkit as lk
from labkit.analysis.style import TRAINING
from tests.widgets.looking import expect, expect_picture, expect_to_keep_its_keys, photograph

pytestmark = pytest.mark.browser

SET_UP = """
import os, time
import numpy as np
import labkit as lk
from labkit import nn
from labkit.widgets import GradientInspector, LivePlot

class Slow(lk.Callback):
    def step_end(self, run_context):
        time.sleep(0.01)

lk.set_seed(0)
x = np.random.randn(640, 4)
data = x, x.sum(1, keepdims=True)
net = nn.SequentialCell({"first": nn.Dense(4, 8), "act": nn.ReLU(), "last": nn.Dense(8, 1)})
model = lk.Model(net, nn.MSELoss(), nn.Adam(net.trainable_params(), 5e-5), {"mae"})
lengths = iter([1, 10_000])
"""
ENDLESS = "model.fit(10_000, data, data, callbacks=[GradientInspector(every=5), Slow()])"


def click(plot, name, status):
    plot.get_by_role("button", name=name).click()
    expect(plot).to_have_attribute("data-status", status)


def pictures_in(cell):
    """Return a saved cell's pictures, having checked that it holds no widget."""
    outputs = [each for each in cell.outputs if each.output_type == "display_data"]
    assert all(set(each.data) == {"image/png", "text/plain"} for each in outputs)
    return [Image.open(io.BytesIO(base64.b64decode(each.data["image/png"]))) for each in outputs]


def has_a_curve(picture):
    """Whether the loss's colour runs across the picture, below its header."""
    pixels = np.array(picture.convert("RGB"), int)[150:]
    return (abs(pixels - ImageColor.getrgb(TRAINING)) < 60).all(-1).any(0).mean() > 0.5


def test_a_run_outlasts_reloads_and_every_save_holds_its_curve(lab):
    fit = ENDLESS.replace("10_000", "next(lengths)")
    with lab.notebook(SET_UP, f"print('kept')\n{fit}") as notebook:
        output = notebook.output(1)
        plot = output.locator(".lk-live-plot")
        notebook.run_all()
        expect_picture(output, 2)
        notebook.save()
        notebook.run_cell(1)
        expect(plot).to_contain_text(re.compile(r"epoch \d\d+/"))
        plot.get_by_role("button", name="Log axis").click()
        click(plot, "Pause", "Paused")

        notebook.reload()  # The file still has the first run's pictures.
        expect(plot).to_have_attribute("data-status", "Paused")
        expect(output.locator(".lk-view")).to_have_class([re.compile("plot|inspector")] * 2)
        expect(output.locator("img")).to_have_count(0)
        expect(plot.get_by_role("button", name="Log axis")).to_have_attribute(
            "aria-pressed", "true"
        )
        click(plot, "Resume", re.compile("Training|Validating"))
        snapshots = pictures_in(notebook.save().cells[1])
        assert sorted(map(has_a_curve, snapshots)) == [False, True]

        notebook.reload()  # Now it has the snapshots.
        plot.get_by_role("button", name="Stop").click()
        expect_picture(output, 2)
        expect(output.locator(".lk-view")).to_have_count(0)
        finals = pictures_in(notebook.save().cells[1])
        assert list(map(has_a_curve, finals)) == list(map(has_a_curve, snapshots))
        assert finals != snapshots


def test_controls_keep_their_keys_and_pictures_keep_the_choices(lab):
    spy = """
import labkit.widgets.live_output as module
drawn, as_png = [], module.as_png
module.as_png = lambda figure: drawn.append(figure) or as_png(figure)
"""
    report = """
for figure in drawn:
    print([axes.get_title("left") for axes in figure.axes], figure.axes[0].get_yscale())
"""
    with lab.notebook(SET_UP + spy, ENDLESS, report) as notebook:
        notebook.run_all()
        output = notebook.output(1)
        plot, view = output.locator(".lk-live-plot"), output.locator(".lk-inspector")
        expect(view).to_have_attribute("data-samples", re.compile(r"\d\d"))
        click(plot, "Pause", "Paused")
        view.get_by_label("Sampled step").fill("2")
        # Stands for the text field of any view.
        view.evaluate("view => view.append(document.createElement('input'))")
        for control in output.locator("input, select, .lk-log").all():
            expect_to_keep_its_keys(control)
        expect(plot.locator(".lk-multiplier")).to_have_text("×2")
        expect(view.locator("output")).to_have_text("15")
        expect(view.locator("> input")).to_have_value("addm")
        assert "kept" not in notebook.path.read_text()
        notebook.add_cell("kept")
        plot.get_by_role("button", name="Log axis").click()
        with notebook.page.expect_response(lambda response: response.request.method == "PUT"):
            notebook.page.keyboard.press("ControlOrMeta+s")
        assert "kept" in notebook.path.read_text()

        view.get_by_label("Figure to show").select_option(label="Activation mean")
        view.get_by_label("Layer", exact=True).select_option(label="last (Dense)")
        with notebook.narrowed(330):
            expect(plot).to_have_js_property("offsetWidth", 330)
            photograph(output, "live-narrow")
            plot.get_by_role("button", name="Stop").click()
            expect_picture(output, 2, width=330)
            photograph(output, "pictures-narrow")
        expect(notebook.output(2)).to_contain_text("['Loss', 'Metrics', 'Learning rate'] log")
        expect(notebook.output(2)).to_contain_text("'Activation mean at step 15'")
        expect(notebook.output(2)).to_contain_text("'Gradients of last'")


@pytest.mark.slow
def test_a_notebook_that_was_last_saved_during_a_run_reopens_with_its_curve(lab):
    with lab.notebook(SET_UP, ENDLESS) as notebook:
        notebook.run_all()
        output = notebook.output(1)
        expect(output).to_contain_text(re.compile(r"epoch \d\d+/"))
        with notebook.narrowed(0):  # Autosave also saves a notebook that is out of sight.
            assert any(map(has_a_curve, pictures_in(notebook.save().cells[1])))
        notebook.shut_down_kernel()
        notebook.reload()
        expect_picture(output, 2)
        expect(output).not_to_contain_text("model not found")
        photograph(output, "snapshots")


@pytest.mark.slow
def test_the_run_of_a_cell_that_was_never_saved_comes_back_in_a_panel(lab):
    with lab.notebook(SET_UP) as notebook:
        notebook.add_cell(ENDLESS)
        notebook.run_all()
        expect(notebook.output(1).locator(".lk-live-plot")).to_be_visible()
        notebook.reload()
        dock = notebook.page.locator(".lk-dock")
        click(dock.locator(".lk-live-plot"), "Pause", "Paused")
        photograph(notebook.page, "dock")
        click(dock.locator(".lk-live-plot"), "Stop", "Stopped")
        for _ in range(2):
            dock.get_by_role("button", name="Close").first.click()
        expect(dock).to_be_hidden()


@pytest.mark.slow
def test_runs_that_no_page_saw_come_back_but_not_what_was_cleared_or_run_again(lab):
    short = "model.train(1, data)"
    once = f"if next(lengths) == 1: {short}"
    unseen = f"""
while not os.path.exists("go on"):
    time.sleep(0.1)
{short}
{short}
open("done", "w").close()
"""
    with lab.notebook(SET_UP, short, once, unseen, ENDLESS) as notebook:
        page = notebook.page
        notebook.run_cell(0)
        notebook.run_cell(1)
        expect_picture(notebook.output(1))
        notebook.command("notebook:clear-all-cell-outputs")
        expect(notebook.output(1)).to_be_empty()
        notebook.save()
        notebook.run_cell(2)
        expect_picture(notebook.output(2))
        notebook.run_cell(2)
        expect(notebook.output(2)).to_be_empty()
        notebook.run_cell(3)
        notebook.run_cell(4)
        page.wait_for_timeout(1000)
        address = page.url
        page.goto("about:blank")
        (notebook.path.parent / "go on").touch()
        while not (notebook.path.parent / "done").exists():
            page.wait_for_timeout(100)
        page.goto(address)
        expect_picture(notebook.output(3), 2)
        notebook.output(4).get_by_role("button", name="Stop").click()
        expect_picture(notebook.output(4), 2)
        assert [len(pictures_in(cell)) for cell in notebook.save().cells] == [0, 0, 0, 2, 2]


@pytest.mark.slow
def test_a_run_comes_back_although_its_steps_are_longer_than_the_page_waits(lab):
    """JupyterLab gives the kernel four seconds to send all widgets, and then asks for each."""
    with lab.notebook(SET_UP.replace("0.01", "9"), "model.train(9, data, Slow())") as notebook:
        notebook.run_all()
        plot = notebook.output(1).locator(".lk-live-plot")
        expect(plot).to_be_visible()
        notebook.reload()
        plot.get_by_role("button", name="Stop").click()
        expect_picture(notebook.output(1))


def test_late_answers_do_not_move_a_slider_that_went_to_and_fro(lab):
    source = (Path(lk.widgets.__file__).parent / "static/mounting.js").read_text("utf-8")
    trial = """
    const view = new View({ send() {} }, document.createElement("div"), "trial", "");
    const answered = (step) => (view.follow({ step }), view.step);
    for (const step of [1, 2, 1]) view.choose({ step });
    const shown = [1, 2, 1].map(answered);
    await new Promise((resolve) => setTimeout(resolve, SETTLING_MS));
    return [...shown, answered(2)];
    """
    with lab.notebook("") as notebook:
        assert notebook.page.evaluate(f"async () => {{ {source} {trial} }}") == [1, 1, 1, 2]
