"""The live plot of a run that `launch` has started, in a real JupyterLab."""

import re

import pytest

from tests.widgets.looking import expect_picture, photograph
from tests.widgets.test_live_plot_in_browser import live_plot, pause, steps_shown, wait_for_steps

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = [pytest.mark.browser, pytest.mark.slow]

SET_UP = """
import labkit as lk
from labkit import nn
from labkit.communication import get_rank
from labkit.dataset import fashion_mnist, vision
from labkit.widgets import LivePlot

def train(callbacks=list):
    lk.set_seed(0)
    lk.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True)
    shards = (fashion_mnist(s, num_shards=2, shard_id=get_rank()) for s in ("train", "test"))
    data = [each.map(vision.ToTensor()).batch(32) for each in shards]
    net = nn.SequentialCell(nn.Flatten(), nn.Dense(784, 32, activation="relu"), nn.Dense(32, 10))
    optimizer = nn.Momentum(net.trainable_params(), 0.01, 0.9)
    model = lk.Model(net, nn.CrossEntropyLoss(), optimizer, metrics={"acc"})
    model.fit(1000, *data, callbacks=callbacks())
    print("rates", model.history.lr.astype(float).round(6).unique().tolist())
    return model.history
"""


def test_the_controls_act_on_all_ranks(lab):
    report = 'print("longest gap under a second:", history.seconds.diff().max() < 1)'
    with lab.notebook(SET_UP, "history = lk.launch(train, nproc=2)", report) as notebook:
        notebook.run_all()
        plot = live_plot(notebook)
        wait_for_steps(plot, 300)
        expect(plot).to_contain_text(re.compile(r"epoch \d+/1000.*steps/s.*left"))
        expect(plot).to_contain_text(re.compile(r"validation 0\.\d+.*acc 0\.\d+", re.DOTALL))

        pause(plot)
        notebook.page.wait_for_timeout(1000)  # The request has to reach the ranks.
        plot.get_by_label("Learning-rate multiplier").fill("3")
        expect(plot.locator(".lk-multiplier")).to_have_text("×0.1")
        notebook.page.wait_for_timeout(500)
        paused_at = steps_shown(plot)
        notebook.page.wait_for_timeout(1500)
        plot.get_by_label("Learning-rate multiplier").fill("6")  # It makes the kernel answer.
        plot.get_by_label("Learning-rate multiplier").fill("3")
        notebook.page.wait_for_timeout(500)
        assert steps_shown(plot) == paused_at

        plot.get_by_role("button", name="Resume").click()
        wait_for_steps(plot, paused_at + 200)
        photograph(plot, "launched")
        plot.get_by_role("button", name="Stop").click()
        expect(notebook.output(2)).to_contain_text("longest gap under a second: True")
        expect(notebook.output(1)).to_contain_text("[rank 1] rates [0.01, 0.001]")
        expect_picture(notebook.output(1))
        photograph(notebook.output(1), "launched-picture")


def test_interrupt_and_an_error(lab):
    failing = """
def fail(run):
    if get_rank() == 1 and run.original_args().cur_step_num == 40:
        raise KeyError("<b>planted</b>")

lk.launch(train, 2, [lambda: [LivePlot(True), lk.train.LambdaCallback(on_train_step_end=fail)]])
"""
    with lab.notebook(SET_UP, "lk.launch(train, nproc=2)", failing) as notebook:
        notebook.run_all()
        wait_for_steps(plot := live_plot(notebook), 50)
        pause(plot)
        notebook.command("notebook:interrupt-kernel")
        expect(notebook.output(1)).to_contain_text("KeyboardInterrupt")
        expect_picture(notebook.output(1))
        photograph(notebook.output(1), "launched-interrupted")

        notebook.run_cell(2)
        expect(notebook.output(2)).to_contain_text("Rank 1 failed")
        expect(notebook.output(2)).to_contain_text("KeyError: '<b>planted</b>'")
        expect(notebook.output(2)).to_contain_text('raise KeyError("<b>planted</b>")')
        expect_picture(notebook.output(2))
        photograph(notebook.output(2), "launched-failed")
