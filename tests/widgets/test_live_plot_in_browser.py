"""The live plot in a real JupyterLab."""

import re

import pytest

from tests.widgets.looking import expect_picture, photograph

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.browser

SET_UP = """
import time
import labkit as lk
from labkit import nn
from labkit.dataset import fashion_mnist, vision
from labkit.widgets import LivePlot

class Slow(lk.Callback):
    def step_end(self, run_context):
        time.sleep(0.004)

lk.set_seed(0)
train, valid = (fashion_mnist(s).map(vision.ToTensor()).batch(64) for s in ("train", "test"))
net = nn.SequentialCell(nn.Flatten(), nn.Dense(784, 32, activation="relu"), nn.Dense(32, 10))
loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
model = lk.Model(net, loss, nn.Momentum(net.trainable_params(), 0.01, 0.9), metrics={"acc"})
"""
ENDLESS_FIT = "model.fit(1000, train, valid, callbacks=[Slow()])"


def live_plot(notebook, cell=1):
    return notebook.output(cell).locator(".lk-live-plot")


def steps_shown(plot):
    return int(plot.get_attribute("data-steps"))


def wait_for_steps(plot, count):
    plot.page.wait_for_function(
        "([plot, count]) => Number(plot.dataset.steps) >= count", arg=[plot.element_handle(), count]
    )


def loss_pixels(plot):
    plot.page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    return plot.locator(".lk-loss canvas").evaluate("canvas => canvas.toDataURL()")


def pause(plot):
    plot.get_by_role("button", name="Pause").click()
    expect(plot).to_have_attribute("data-status", "Paused")


def point_at(plot, share):
    box = plot.locator(".lk-loss canvas").bounding_box()
    plot.page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 3)


def test_curve_grows_and_controls_take_effect(lab):
    report = """
h = model.history
print("rates", h.lr.astype(float).round(6).unique().tolist(), "changed", h.step[h.lr < 0.009].min())
print("longest gap under a second:", h.seconds.diff().max() < 1)
"""
    with lab.notebook(SET_UP, f"print('kept')\n{ENDLESS_FIT}", report) as notebook:
        notebook.run_all()
        plot = live_plot(notebook)
        wait_for_steps(plot, 100)
        early = loss_pixels(plot)
        wait_for_steps(plot, steps_shown(plot) + 400)
        assert loss_pixels(plot) != early
        expect(plot).to_contain_text(re.compile(r"epoch \d+/1000.*steps/s.*left"))
        expect(plot).to_contain_text(re.compile(r"validation 0\.\d+.*acc 0\.\d+", re.DOTALL))

        pause(plot)
        paused_at = steps_shown(plot)
        plot.get_by_label("Learning-rate multiplier").fill("3")
        expect(plot.locator(".lk-multiplier")).to_have_text("×0.1")
        notebook.page.wait_for_timeout(1500)
        assert steps_shown(plot) == paused_at
        photograph(plot, "paused")

        plot.get_by_role("button", name="Resume").click()
        wait_for_steps(plot, paused_at + 300)
        expect(plot.locator(".lk-rate .lk-legend")).to_have_text("0.001")
        expect(notebook.output(2)).to_be_empty()  # Run All has not raced ahead.
        photograph(plot, "running-light")

        plot.get_by_role("button", name="Stop").click()
        expect(notebook.output(2)).to_contain_text(f"rates [0.01, 0.001] changed {paused_at + 1}")
        expect(notebook.output(2)).to_contain_text("longest gap under a second: True")
        expect_picture(notebook.output(1))
        expect(notebook.output(1)).to_contain_text("kept")
        photograph(notebook.output(1), "picture-light")


def test_hover_zoom_log_axis_and_theme(lab):
    with lab.notebook(SET_UP, ENDLESS_FIT) as notebook:
        notebook.run_all()
        plot, mouse = live_plot(notebook), notebook.page.mouse
        wait_for_steps(plot, 1300)
        pause(plot)
        whole = loss_pixels(plot)
        tooltip = plot.get_by_role("tooltip")
        point_at(plot, 0.4)
        expect(tooltip).to_contain_text(re.compile(r"step [\d,]+ – [\d,]+.*learning rate 0\.01"))
        photograph(plot, "hover")

        mouse.down()
        point_at(plot, 0.55)
        mouse.up()
        # The kernel has answered the zoom with bins of a single step.
        expect(tooltip.locator("b")).to_have_text(re.compile(r"^step [\d,]+$"))
        photograph(plot, "zoomed")
        plot.get_by_role("button", name="Reset zoom").click()
        assert loss_pixels(plot) == whole

        plot.get_by_role("button", name="Log axis").click()
        logarithmic = loss_pixels(plot)
        assert logarithmic != whole

        notebook.use_theme("JupyterLab Dark")
        try:
            assert loss_pixels(plot) != logarithmic
            photograph(plot, "log-dark")
            plot.get_by_role("button", name="Stop").click()
            expect_picture(notebook.output(1))
            photograph(notebook.output(1), "picture-dark")
        finally:
            notebook.use_theme("JupyterLab Light")


@pytest.mark.parametrize("while_paused", [False, True])
def test_interrupt_leaves_kernel_and_model_usable(lab, while_paused):
    go_on = """
steps = len(model.history)
assert steps == int(model.train_network.optimizer.global_step)
model.train(1, train, progress=False)
print("trained on by", len(model.history) - steps)
"""
    with lab.notebook(SET_UP, ENDLESS_FIT, "print('queued')", go_on) as notebook:
        notebook.run_all()
        wait_for_steps(live_plot(notebook), 50)
        if while_paused:
            pause(live_plot(notebook))
        notebook.command("notebook:interrupt-kernel")
        expect(notebook.output(1)).to_contain_text("KeyboardInterrupt")
        expect_picture(notebook.output(1))
        notebook.run_cell(3)
        expect(notebook.output(3)).to_have_text(re.compile(r"trained on by 94\s*$"))
        expect(notebook.output(2)).to_be_empty()


def test_a_saved_notebook_keeps_a_picture_of_each_run(lab):
    fit = "model.fit(2, train, valid, callbacks=[plot])"
    with lab.notebook(SET_UP, f"plot = LivePlot()\n{fit}", fit, "plot") as notebook:
        notebook.run_all()
        expect(live_plot(notebook, 3)).to_have_attribute("data-status", "Finished")
        assert steps_shown(live_plot(notebook, 3)) == 4 * 94
        expect(live_plot(notebook, 3)).to_contain_text(f"step {4 * 94}/{4 * 94}")
        for cell in notebook.save().cells[1:3]:
            assert [set(output.data) for output in cell.outputs] == [{"image/png", "text/plain"}]


def test_wild_losses_and_names_are_shown_as_they_are(lab):
    wild = """
import itertools, math
steps = itertools.count()
def wild_loss(logits, labels):
    extra = {0: 1e9, 150: math.nan}.get(next(steps), 0.0) if net.training else 0.0
    return loss(logits, labels) + extra
metrics = {"<b>$x$</b>": nn.Accuracy(), "_top 5": nn.Top5CategoricalAccuracy()}
plot = LivePlot()
lk.Model(net, wild_loss, nn.Adam(net.trainable_params()), metrics).fit(3, train, valid, 1, plot)
"""
    with lab.notebook(SET_UP, wild, "plot") as notebook:
        notebook.run_all()
        plot = live_plot(notebook, 2)
        expect(plot.locator(".lk-metrics .lk-legend")).to_contain_text("<b>$x$</b> 0.")
        expect(plot.locator(".lk-loss .lk-legend")).to_contain_text("NaN or infinite")
        expect_picture(notebook.output(1))
        photograph(plot, "wild")
        photograph(notebook.output(1), "wild-picture")


def test_a_private_run_shows_its_epsilon_in_a_panel_of_its_own(lab):
    private = """
privacy = lk.privacy.DifferentialPrivacy(noise=1.0)
model = lk.Model(net, loss, nn.SGD(net.trainable_params(), 0.1), {"acc"}, privacy=privacy)
model.fit(30, train, valid, callbacks=[Slow()])
"""
    with lab.notebook(SET_UP, private) as notebook:
        notebook.run_all()
        plot = live_plot(notebook)
        expect(plot.locator(".lk-spent")).to_contain_text(re.compile(r"epsilon \d"), timeout=60_000)
        expect(plot.locator(".lk-metrics")).not_to_contain_text("epsilon")
        photograph(plot, "private")
        plot.get_by_role("button", name="Stop").click()
        expect_picture(notebook.output(1))
        photograph(notebook.output(1), "private-picture")


def test_a_failing_step_leaves_its_picture_and_cancels_the_queue(lab):
    failing = """
class Fail(Slow):
    def epoch_end(self, run_context):
        if run_context.original_args().cur_epoch_num == 3:
            raise OSError("no space left")
model.train(5, train, callbacks=[Fail()])
"""
    with lab.notebook(SET_UP, failing, "print('queued')", "print('alive')") as notebook:
        notebook.run_all()
        expect(notebook.output(1)).to_contain_text("OSError: no space left")
        expect_picture(notebook.output(1))
        notebook.run_cell(3)
        expect(notebook.output(3)).to_contain_text("alive")
        expect(notebook.output(2)).to_be_empty()


@pytest.mark.slow
def test_controls_are_hidden_on_a_kernel_that_cannot_be_pumped(lab):
    no_pump = "import labkit.widgets.live_output as module\nmodule.find_pump = lambda comm_id: None"
    with lab.notebook(SET_UP, f"{no_pump}\n{ENDLESS_FIT}") as notebook:
        notebook.run_all()
        plot = live_plot(notebook)
        wait_for_steps(plot, 50)
        expect(plot.get_by_text("To stop, use Interrupt.")).to_be_visible()
        expect(plot.get_by_role("button", name="Pause")).to_be_hidden()
