"""The schedule preview and the run comparison in a real JupyterLab."""

import re
from contextlib import contextmanager

import pandas as pd
import pytest

from tests.widgets.looking import (
    SLIDER_HANDLE,
    expect,
    expect_picture,
    expect_to_keep_its_keys,
    photograph,
)

pytestmark = pytest.mark.browser

SET_UP = """
import labkit as lk
from labkit import analysis, nn
from labkit.dataset import fashion_mnist, vision
from labkit.widgets import RunComparison, SchedulePreview

train, valid = (fashion_mnist(s).map(vision.ToTensor()).batch(64) for s in ("train", "test"))
def model_of(optimizer, *settings):
    lk.set_seed(0)
    net = nn.SequentialCell(nn.Flatten(), nn.Dense(784, 32, activation="relu"), nn.Dense(32, 10))
    optimizer = optimizer(net.trainable_params(), *settings)
    return lk.Model(net, nn.CrossEntropyLoss(), optimizer, {"acc"})
"""
RUNS = """
models = {"Momentum": model_of(nn.Momentum, 0.01, 0.9), "=<b>$Adam$</b>": model_of(nn.Adam)}
for model in models.values():
    model.fit(3, train, valid, progress=False)
RunComparison(models)
"""


@contextmanager
def redrawing(board):
    before = board.locator("img").get_attribute("src")
    yield
    expect(board.locator("img")).not_to_have_attribute("src", before)


def slide(board, name, text):
    """Type into the readout, as a user may."""
    readout = board.locator(".widget-slider", has_text=name).locator(".widget-readout")
    with redrawing(board):
        readout.fill(text)
        readout.press("Enter")


def choose(board, name, option):
    with redrawing(board):
        board.get_by_label(name, exact=True).select_option(option)


def tick_log_axis(board):
    with redrawing(board):
        board.get_by_label("Log axis").click()


def test_the_designer(lab):
    report = """
exec(preview.code)
print(len(schedule), max(schedule), schedule[-1], schedule == preview.schedule)
"""
    with lab.notebook(
        SET_UP, "preview = SchedulePreview(steps_per_epoch=100)\npreview", report
    ) as notebook:
        notebook.run_all()
        board = notebook.output(1).locator(".lk-board")
        code = board.locator("pre")
        expect(code).to_contain_text("nn.cosine_decay_lr")
        expect(notebook.output(2)).to_contain_text("1000 0.01 0.0001 True")

        choose(board, "Family", "polynomial")
        slide(board, "Power", "3")
        expect(code).to_contain_text("power=3.0")
        choose(board, "Family", "steps")
        slide(board, "Drops", "3")
        expect(code).to_contain_text("milestone=[250, 500, 750, 1000]")
        slide(board, "Decay over", "30%")
        expect(board.get_by_role("alert")).to_contain_text("long before")
        photograph(board, "designer-warning")
        slide(board, "Decay over", "100")
        board.locator(".widget-slider", has_text="Floor").locator(SLIDER_HANDLE).press("Home")
        expect(board.get_by_role("alert")).to_contain_text("floor must be above 0")
        expect(board.get_by_role("button", name="Copy the code")).to_be_disabled()

        choose(board, "Family", "cosine")
        slide(board, "Floor", "10 %")
        slide(board, "Peak", "0.1")
        slide(board, "Warm-up", "10%")
        expect(code).to_contain_text("total_step=100,")
        with redrawing(board):
            board.get_by_label("Steps", exact=True).fill("500")
            board.get_by_label("Steps", exact=True).press("Enter")
        tick_log_axis(board)
        tick_log_axis(board)
        choose(board, "By", "epoch")
        expect(board.get_by_role("alert")).to_have_count(0)
        photograph(board, "designer")

        notebook.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        board.get_by_role("button", name="Copy the code").click()
        expect(board.get_by_role("button", name="Copied")).to_be_visible()
        assert notebook.page.evaluate("navigator.clipboard.readText()") == code.inner_text()
        notebook.run_cell(2)
        expect(notebook.output(2)).to_contain_text("500 0.1 0.01 True")

        handle = board.locator(".widget-slider", has_text="Warm-up").locator(SLIDER_HANDLE)
        handle.click()
        for control in (handle, board.get_by_label("Log axis"), board.get_by_label("Family")):
            expect_to_keep_its_keys(control)
        expect(code).to_contain_text("nn.polynomial_decay_lr")  # The arrows have worked the menu.

        with notebook.narrowed(330):
            expect(board.locator("img")).to_have_js_property("naturalWidth", 495)
            assert board.evaluate("board => board.scrollWidth") <= 330
            photograph(board, "designer-narrow")


def test_overlaid_schedules_and_a_rate_search(lab):
    overlay = """
SchedulePreview({"<i>$short$</i>": [0.05] * 300}, nn.CosineDecayLR(0.0, 0.1, 1000), steps=1000)
"""
    with lab.notebook(SET_UP, overlay, "analysis.find_lr(model_of(nn.Adam), train)") as notebook:
        notebook.use_theme("JupyterLab Dark")
        try:
            notebook.run_all()
            board = notebook.output(1).locator(".lk-board")
            expect(board.get_by_role("alert")).to_contain_text("<i>$short$</i>: The list has 300")
            photograph(board, "schedules-dark")
            expect_picture(notebook.output(2))
            photograph(notebook.output(2), "rate-search-dark")
        finally:
            notebook.use_theme("JupyterLab Light")


def test_the_comparison(lab):
    with lab.notebook(SET_UP, RUNS) as notebook:
        notebook.run_all()
        board = notebook.output(1).locator(".lk-run-browser")
        expect(board.locator("tbody tr").last).to_contain_text("=<b>$Adam$</b>")
        expect(board.locator("tbody td:nth-child(7)").last).to_have_text(re.compile(r"^0\.[78]"))
        expect(board).to_have_attribute("data-curves", "2")
        photograph(board, "comparison")
        board.get_by_label("Smoothing").fill("0.5")
        board.get_by_role("button", name="Log axis").click()
        board.get_by_label("By", exact=True).select_option("epoch")
        board.get_by_label("Show", exact=True).select_option("acc")
        expect(board).to_have_attribute("data-column", "acc")
        photograph(board, "comparison-acc")
        with notebook.page.expect_download() as download:
            board.get_by_role("button", name="Download CSV").click()
        counts = pd.read_csv(download.value.path()).groupby("run").size().to_dict()
        assert counts == {"Momentum": 282, "'=<b>$Adam$</b>": 282}


def test_reopened_without_its_kernel_each_view_shows_as_it_was_left(lab):
    inspected = """
model, inspector = model_of(nn.Adam), lk.widgets.GradientInspector()
model.train(1, train, inspector, progress=False)
"""
    audit = "lk.widgets.PrivacyReport(lk.privacy.audit(model, train, valid, references=0))"
    cells = SET_UP + inspected, RUNS, "SchedulePreview()", "inspector", audit
    with lab.notebook(*cells) as notebook:
        notebook.run_all()
        outputs = [notebook.output(index) for index in range(1, 5)]
        for output in outputs:
            expect(output.locator(".lk-board, .lk-view")).to_be_visible()
            expect(output.locator(".jp-OutputArea-child:visible")).to_have_count(1)
        slide(outputs[1].locator(".lk-board"), "Peak", "0.5")
        expect(outputs[1].locator(".lk-caption")).to_contain_text("max_lr=0.5")
        assert "The most exposed members" not in str(notebook.save())
        notebook.shut_down_kernel()
        notebook.reload()
        for output, words in zip(outputs, ("max acc", "max_lr=0.5", "", "AUC"), strict=True):
            expect(output).to_contain_text("model not found")
            expect(output.get_by_text("model not found")).to_be_hidden()
            expect_picture(output)
            expect(output.locator("img")).to_be_visible()
            assert words in output.inner_text()
        photograph(outputs[0], "comparison-reopened")
        photograph(outputs[3], "privacy-reopened")
