"""The run browser, rewinding in the live plot and the sweep's board, in a real JupyterLab."""

import re

import pandas as pd
import pytest

from tests.widgets.looking import expect, expect_picture, expect_to_keep_its_keys, photograph
from tests.widgets.test_live_plot_in_browser import pause, steps_shown, wait_for_steps

pytestmark = pytest.mark.browser

SET_UP = """
import os, subprocess, sys, tempfile, time
import numpy as np
import labkit as lk
from labkit import nn

os.chdir(tempfile.mkdtemp(dir="."))
x = np.random.default_rng(0).standard_normal((512, 8), np.float32)
y = (x[:, 0] * x[:, 1] > 0).astype(int)
data, valid = (x[:384], y[:384]), (x[384:], y[384:])

def build(rate=0.05, width=16, activation="relu"):
    net = nn.SequentialCell(nn.Dense(8, width, activation=activation), nn.Dense(width, 2))
    optimizer = nn.Momentum(net.trainable_params(), rate, 0.9)
    return lk.Model(net, nn.CrossEntropyLoss(), optimizer, {"acc"})

class Slow(lk.Callback):
    def step_end(self, context):
        time.sleep(0.004)
"""
ODD_NAME = "=<b>$x$</b> " + "a very long name, " * 12 + "the end"
RUNS = f"""
def samples(context):
    run = context.original_args()
    context.run.log(weights=run.network[0].weight, words=f"<i>epoch {{run.cur_epoch_num}}</i>")

for number in range(20):
    lk.set_seed(0)
    options = dict(batch_size=64 if number else 128, name=f"try {{number}}", progress=False)
    build(0.01 * 1.2**number).fit(4, data, valid, **options)
model = build()
logging = lk.train.LambdaCallback(None, samples)
model.fit(6, data, valid, callbacks=logging, progress=False, name={ODD_NAME!r})
model.rewind(30)
model.resume(multiplier=0.1, name="gentler")
lk.Runs()
"""


def look_at(notebook, view, name):
    """Leave screenshots at 700 px in both themes, and see that nothing sticks out."""
    with notebook.narrowed(700):
        expect(view).to_have_js_property("offsetWidth", 700)
        assert view.evaluate("view => view.scrollWidth") <= 700
        photograph(view, f"{name}-700-light")
        notebook.use_theme("JupyterLab Dark")
        try:
            photograph(view, f"{name}-700-dark")
        finally:
            notebook.use_theme("JupyterLab Light")


def names_in(browser):
    return browser.locator("tbody td:nth-child(2) button")


def test_the_run_browser(lab):
    elsewhere = """
program = "import time, labkit as lk; net = lk.nn.Dense(1, 1)\\n"
program += "with lk.watch(net, lk.nn.SGD(net.trainable_params()), name='elsewhere') as run:\\n"
program += "    for step in range(1, 3000): run.log(1 / step); time.sleep(0.02)"
environment = os.environ | {"LABKIT_RUNS": "labkit-runs"}
other = subprocess.Popen([sys.executable, "-c", program], env=environment)
"""
    busy = "while not os.path.exists('go on'): time.sleep(0.05)"
    report = "other.kill(); print(len(runs := lk.Runs()), runs['<u>new</u>'].note, os.getcwd())"
    with lab.notebook(SET_UP + RUNS, elsewhere + "print(os.getcwd())", busy, report) as notebook:
        notebook.run_cell(0)
        browser = notebook.output(0).locator(".lk-run-browser")
        names, search = names_in(browser), browser.get_by_label("Filter")
        expect(browser).to_have_attribute("data-curves", "5")
        notebook.run_cell(1)
        expect(browser.locator("tr", has_text="gentler")).to_contain_text("×0.1 after step 30")
        assert names.all_text_contents()[-22:-20] == [ODD_NAME, "↳gentler"]
        headings = browser.locator("th button").evaluate_all("all => all.map((each) => each.title)")
        assert headings[2:7] == [
            "final loss",
            "min val_loss",
            "last val_loss",
            "max acc",
            "last acc",
        ]
        assert {"batch_size", "learning_rate"} <= set(headings)

        search.fill("try learning_rate<0.0121")
        expect(names).to_have_text(["try 1", "try 0"])
        expect(browser.get_by_label("Sort by batch_size")).to_be_visible()
        expect(browser.get_by_label("Sort by optimizer")).to_have_count(0)
        browser.get_by_label("Only settings that differ").uncheck()
        expect(browser.get_by_label("Sort by optimizer")).to_have_count(1)
        browser.get_by_label("Only settings that differ").check()
        search.fill("")
        expect_to_keep_its_keys(search)
        search.fill("momentum=0.9")
        browser.get_by_label("Sort by learning_rate").click()
        expect(names.first).to_have_text("try 0")
        browser.get_by_label("Sort by learning_rate").click()
        expect(names.first).to_have_text("try 19")
        browser.get_by_label("Sort by learning_rate").click()

        browser.get_by_label("Plot all listed runs").check()
        expect(browser.locator('.lk-swatch[style*="transparent;"]')).to_have_count(0)
        looks = browser.locator("tbody .lk-swatch").evaluate_all(
            "all => all.map((each) => each.style.background)"
        )
        assert len(set(looks)) == 22
        browser.get_by_label("Show", exact=True).select_option("acc")
        expect(browser).to_have_attribute("data-column", "acc")
        browser.locator("canvas").hover()
        expect(browser.get_by_role("tooltip")).to_contain_text("gentler")
        expect(browser.get_by_role("tooltip")).not_to_contain_text("try")  # These had ended.
        photograph(browser, "runs-many")

        names.first.click()
        browser.get_by_role("button", name="Plot with its branches").click()
        expect(browser).to_have_attribute("data-curves", "2")
        browser.get_by_label("Show", exact=True).select_option("loss")
        expect(browser.locator("dl")).to_contain_text(
            re.compile(r"gentler, after step 30.*\.ipynb", re.S)
        )
        expect(browser.locator(".lk-media pre:visible")).to_have_text("<i>epoch 6</i>")
        browser.get_by_label("Step of words").fill("1")
        expect(browser.locator(".lk-media pre:visible")).to_have_text("<i>epoch 2</i>")
        expect(browser.get_by_alt_text("weights")).to_have_js_property("naturalHeight", 16)
        look_at(notebook, browser, "runs")
        with notebook.narrowed(700):  # The long name leaves the figures in view.
            box, last = (
                browser.bounding_box(),
                browser.get_by_label("Sort by last acc").bounding_box(),
            )
            assert last["x"] + last["width"] < box["x"] + 700

        notebook.run_cell(2)
        with notebook.page.expect_download() as download:
            browser.get_by_role("button", name="Download CSV").click()
            expect(browser.get_by_role("alert")).to_contain_text("as soon as the kernel is free")
            (notebook.path.parent / notebook.output(1).inner_text().strip() / "go on").touch()
        counts = pd.read_csv(download.value.path()).groupby("run").size().to_dict()
        assert counts == {"gentler": 72, f"'{ODD_NAME}": 72}

        for label, text in {"Name": "<u>new</u>", "Note": "=kept"}.items():
            browser.get_by_label(label, exact=True).fill(text)
            browser.get_by_label(label, exact=True).press("Enter")
        expect(names.first).to_have_text("<u>new</u>✎")
        names.nth(1).click()
        browser.get_by_role("button", name="Delete", exact=True).click()
        browser.get_by_role("button", name="Keep").click()
        browser.get_by_role("button", name="Delete", exact=True).click()
        expect(names).to_have_count(22)
        browser.get_by_role("button", name="Delete for good").click()
        expect(names).to_have_count(21)

        search.fill("elsewhere")
        expect(names).to_have_text(["elsewheretraining"])
        steps = browser.locator("tbody td:nth-child(3)")
        expect(steps).not_to_have_text(steps.inner_text())
        notebook.run_cell(3)
        expect(notebook.output(3)).to_contain_text("22 =kept")
        expect(names).to_have_text(["elsewherelost"])


def test_rewinding_in_the_live_plot_and_a_download_while_it_trains(lab):
    first = "build().train(1, data, progress=False)\nlk.Runs()"
    fit = "model = build()\nmodel.fit(2000, data, valid, callbacks=Slow(), name='first')"
    report = """
first, h = lk.Runs()["first"], model.history
k = model.run.steps_before
is_same = h.loss[: k + 1].equals(first.history.loss[: k + 1])
print("from", k, model.run.parent == first.id, len(first.history), is_same)
print(h.lr[k - 1 :].astype(float).round(6).unique().tolist())
"""
    with lab.notebook(SET_UP + first, fit, report) as notebook:
        notebook.run_all()
        plot = notebook.output(1).locator(".lk-live-plot")
        wait_for_steps(plot, 150)
        expect(plot.get_by_role("button", name="Rewind")).to_be_hidden()
        with notebook.page.expect_download():
            notebook.output(0).get_by_role("button", name="Download CSV").click()
        plot.get_by_label("Learning-rate multiplier").fill("9")
        wait_for_steps(plot, steps_shown(plot) + 150)
        pause(plot)
        end = steps_shown(plot)
        plot.locator(".lk-loss canvas").click(position={"x": 120, "y": 80})
        step = int(plot.get_by_label("Step to rewind to").input_value())
        assert 0 < step < 150
        plot.get_by_role("button", name="Rewind").click()
        expect(plot).to_have_attribute("data-steps", str(step))
        expect(plot).to_have_attribute("data-status", "Paused")
        expect(plot.locator(".lk-loss .lk-legend")).to_contain_text("abandoned")
        expect(plot.locator(".lk-multiplier")).to_have_text("×1")
        plot.get_by_label("Learning-rate multiplier").fill("3")
        plot.get_by_role("button", name="Resume").click()
        wait_for_steps(plot, step + 150)
        pause(plot)
        look_at(notebook, plot, "rewound")
        plot.get_by_role("button", name="Stop").click()
        expect(notebook.output(2)).to_contain_text(f"from {step} True {end} True")
        expect(notebook.output(2)).to_contain_text("[0.05, 0.005]")
        expect_picture(notebook.output(1))
        photograph(notebook.output(1), "rewound-picture")


def test_a_gan_shows_both_losses_both_rates_and_its_samples(lab):
    gan = """
import torch
parts = torch.nn.ModuleList([torch.nn.Linear(2, 1), torch.nn.Linear(2, 1)])
optimizers = [torch.optim.SGD(each.parameters(), rate) for each, rate in zip(parts, (0.02, 0.005))]
with lk.watch(parts, optimizers, gradients=False) as run:
    for step in range(100_000):
        run.log(d_loss=1 + np.sin(step / 20) / 3, g_loss=2 / (1 + step / 90), real=0.6, fake=-40.0)
        if step % 40 == 0:
            run.log(samples=np.random.rand(9, 1, 8, 8), caption=f"$after$ {step}")
        time.sleep(0.004)
"""
    with lab.notebook(SET_UP + gan) as notebook:
        notebook.run_all()
        plot = notebook.output(0).locator(".lk-live-plot")
        wait_for_steps(plot, 130)
        expect(plot.locator(".lk-loss .lk-legend")).to_have_text(
            re.compile(r"^d_loss \S+g_loss \S+$")
        )
        expect(plot.locator(".lk-rate .lk-legend")).to_have_text("lr 0.02lr_2 0.005")
        plot.get_by_role("button", name="fake").click()
        expect(plot.get_by_role("button", name="fake")).to_have_attribute("aria-pressed", "false")
        plot.get_by_label("Step of caption").fill("1")
        expect(plot.locator("pre:visible")).to_have_text("$after$ 40")
        expect(plot.get_by_alt_text("samples")).to_have_js_property("naturalWidth", 26)
        pause(plot)
        expect(plot.get_by_role("button", name="Rewind")).to_be_hidden()
        photograph(plot, "gan")
        plot.get_by_role("button", name="Stop").click()
        expect(plot).to_have_count(0)
        expect_picture(notebook.output(0))
        photograph(notebook.output(0), "gan-picture")


def test_the_sweep_board(lab):
    sweep = """
def train(rate, width, activation):
    if activation == "<b>none</b>" and width == 8:
        raise ValueError("<i>too narrow</i>")
    model = build(rate, width, None if activation == "<b>none</b>" else activation)
    is_late = len(lk.Runs(folder)) >= 10
    model.fit(3000 if is_late else 5, data, valid, callbacks=[Slow()] * is_late)
    return model

folder = os.path.abspath("labkit-runs")
space = {"rate": (1e-3, 0.5, "log"), "width": [8, 16, 64]}
space["activation"] = ["relu", "tanh", "<b>none</b>"]
lk.set_seed(1)
result = lk.sweep(train, space, trials=30, workers=1, prune=False)
"""
    report = "print(sorted(set(result.table.status)))\nresult"
    with lab.notebook(SET_UP + sweep, report) as notebook:
        notebook.run_all()
        board = notebook.output(0).locator(".lk-sweep")
        expect(board.locator("tr", has_text="finished")).to_have_count(10, timeout=90_000)
        expect(board).to_have_attribute("data-curves", "11")
        expect(board.locator(".lk-importances i")).to_have_count(3)
        expect(board.locator("tbody")).to_contain_text("failed: ValueError: <i>too narrow</i>")
        values = [
            float(each)
            for each in board.locator("tr:has(.lk-is-finished) td:nth-child(2)").all_inner_texts()
        ]
        assert values == sorted(values)
        look_at(notebook, board, "sweep")
        board.get_by_role("button", name="Stop trial").click()
        expect(board.locator(".lk-is-stopped")).to_have_count(1)
        expect(board.locator(".lk-is-running")).to_have_count(1)
        board.get_by_role("button", name="Stop all").click()
        expect(notebook.output(1)).to_contain_text("['failed', 'finished', 'stopped'")
        expect_picture(notebook.output(0))
        photograph(notebook.output(0), "sweep-picture")
        board = notebook.output(1).locator(".lk-sweep")
        expect(board).to_contain_text("The same call goes on")
        board.get_by_label("Show", exact=True).select_option("acc")
        expect(board).to_have_attribute("data-column", "acc")
        board.locator("tbody tr").nth(2).hover()
        photograph(board, "sweep-after")
