"""The live views in front ends that are not JupyterLab, or that do not behave as it does."""

import json
import re

import numpy as np
import pytest

import labkit as lk
from labkit import nn
from tests.widgets.looking import expect, expect_picture, expect_to_keep_its_keys, photograph
from tests.widgets.test_live_plot_in_browser import loss_pixels, pause, steps_shown, wait_for_steps

pytestmark = pytest.mark.browser

SET_UP = """
import time
import numpy as np
import labkit as lk
from labkit import nn
from labkit.widgets import GradientInspector

class Slow(lk.Callback):
    def step_end(self, context):
        time.sleep(0.01)

    def epoch_end(self, context):
        context.run.log(words="a text")

x = np.random.randn(640, 4)
data = x, x.sum(1, keepdims=True)

def train(rate=1e-4, views=()):
    net = nn.SequentialCell({"first": nn.Dense(4, 8), "act": nn.ReLU(), "last": nn.Dense(8, 1)})
    model = lk.Model(net, nn.MSELoss(), nn.Adam(net.trainable_params(), rate))
    model.train(10_000, data, callbacks=[*views, Slow()])
    return model
"""
HINT = "To stop, use Interrupt."
# The page keeps what its widgets send until `release` is called, and lets everything else through.
HOLD_BACK = """() => {
  const [held, send] = [[], WebSocket.prototype.send];
  WebSocket.prototype.send = function (data) {
    const text = typeof data === "string" ? data : new TextDecoder().decode(data);
    if (text.includes('"comm_msg"')) held.push([this, data]);
    else send.call(this, data);
  };
  window.release = () => {
    WebSocket.prototype.send = send;
    for (const [socket, data] of held) socket.send(data);
  };
}"""


def test_controls_are_shown_only_while_messages_reach_the_running_cell(lab):
    """In Notebook 7, so that every run of the tests tries that front end too."""
    cells = SET_UP, "inspector = GradientInspector(every=5)\ntrain(views=[inspector])", "inspector"
    with lab.notebook(*cells, "_ = train()", front_end="notebook") as notebook:
        notebook.page.evaluate(HOLD_BACK)
        notebook.run_all()
        output = notebook.output(1)
        plot, inspector = output.locator(".lk-live-plot"), output.locator(".lk-inspector")
        wait_for_steps(plot, 30)
        assert plot.get_by_role("button").all_inner_texts() == ["Log axis"]
        expect(plot.get_by_text(HINT)).to_be_visible()
        expect(plot.get_by_text("a text")).to_be_visible()
        expect(plot.get_by_role("slider")).to_have_count(0)
        early = loss_pixels(plot)
        wait_for_steps(plot, steps_shown(plot) + 20)
        assert loss_pixels(plot) != early
        histogram = inspector.get_by_role("img", name="Weights histogram")
        expect(histogram).to_be_visible()
        inspector.get_by_label("Sampled step").fill("1")
        expect(histogram).to_be_hidden()
        photograph(output, "held-back")

        notebook.command("notebook:interrupt-kernel")
        expect(output).to_contain_text("KeyboardInterrupt")
        expect_picture(output, 2)
        notebook.wait_until_idle()
        notebook.page.evaluate("release()")
        notebook.run_cell(2)
        inspector = notebook.output(2).locator(".lk-inspector")
        expect(inspector.locator("output")).to_have_text("5")
        expect(inspector.get_by_role("img", name="Weights histogram")).to_be_visible()

        notebook.run_cell(3)
        plot = notebook.output(3).locator(".lk-live-plot")
        pause(plot)
        expect(plot.get_by_text(HINT)).to_be_hidden()
        expect_to_keep_its_keys(plot.get_by_label("Learning-rate multiplier"))
        photograph(notebook.page, "notebook-7")
        plot.get_by_role("button", name="Stop").click()
        expect_picture(notebook.output(3))


@pytest.mark.slow
def test_a_sweep_offers_its_controls_once_a_message_has_come_through(lab):
    sweep = "lk.sweep(train, {'rate': (1e-4, 1e-3)}, trials=2, workers=1, prune=False)"
    with lab.notebook(SET_UP, f"_ = {sweep}", front_end="notebook") as notebook:
        notebook.page.evaluate(HOLD_BACK)
        notebook.run_all()
        board = notebook.output(1).locator(".lk-sweep")
        expect(board).to_have_attribute("data-curves", "1")
        expect(board.get_by_text(HINT)).to_be_visible()
        assert board.get_by_role("button").all_inner_texts() == ["Log axis"]
        expect(board.get_by_role("combobox").or_(board.get_by_role("slider"))).to_have_count(0)
        photograph(board, "held-back-sweep")
        notebook.page.evaluate("release()")
        expect(board.get_by_role("button", name="Stop trial")).to_be_visible()
        expect(board.get_by_text(HINT)).to_be_hidden()
        board.get_by_role("button", name="Stop all").click()
        expect_picture(notebook.output(1))


# Shows a widget's state with no kernel and no Jupyter. Its bytes come as {"bytes": [...]}.
SHOW = """async (state) => {
  const view = (bytes) => new DataView(new Uint8Array(bytes).buffer);
  state = JSON.parse(state, (_, value) => (value?.bytes ? view(value.bytes) : value));
  document.head.appendChild(document.createElement("style")).textContent = state._css;
  const module = await import(`data:text/javascript,${encodeURIComponent(state._esm)}`);
  const model = { get: (name) => state[name], on() {}, send() {} };
  module.default.render({ model, el: document.querySelector("main") });
}"""
COLORS = """(element) => {
  const { color, backgroundColor } = getComputedStyle(element);
  return [color, backgroundColor];
}"""
LIGHT_VARIABLES = "--jp-ui-font-color2: rgb(0 0 0 / 54%); --jp-layout-color1: white"
# The dark theme of each page, and the colour that then lies behind a widget.
DARK_THEMES = {
    "no-variables": ("body { background: #111; color: #eee }", "rgb(17, 17, 17)"),
    "transparent-frame": ("body { color: #d5d5d5 }", "rgb(56, 56, 56)"),
    "light-variables": (
        f"body {{ background: #383838; --jp-ui-font-color1: #d5d5d5; {LIGHT_VARIABLES} }}",
        "rgb(56, 56, 56)",
    ),
    "widgets-on-white": (
        "body { background: #1f1f1f; color: #ccc } main { background: white }",
        "rgb(255, 255, 255)",
    ),
}


def contrast(*colors):
    """The contrast ratio of WCAG 2, which asks for 4.5 in text. The first colour may be sheer."""
    front, back = (np.array([*map(float, re.findall(r"[\d.]+", each)), 1]) for each in colors)
    channels = np.stack([front[3] * front[:3] + (1 - front[3]) * back[:3], back[:3]]) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    darker, lighter = sorted(linear @ [0.2126, 0.7152, 0.0722] + 0.05)
    return lighter / darker


@pytest.fixture
def plot_state(monkeypatch):
    """What a front end is sent for the plot of a short run, as JSON."""
    from labkit.widgets import LivePlot, live_output, live_plot

    monkeypatch.setattr(live_plot, "in_notebook", lambda: True)
    monkeypatch.setattr(live_output, "display", lambda *_, **__: None)
    net, plot, x = nn.Dense(1, 1), LivePlot(), np.random.randn(640, 1)
    lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params())).train(2, (x, 3 * x), plot)
    return json.dumps(plot._widget().get_state(), default=lambda data: {"bytes": list(data)})


@pytest.mark.parametrize("name", DARK_THEMES)
def test_text_can_be_read_without_the_theme_of_jupyterlab(lab, plot_state, name):
    def expect_to_be_readable_on(ground):
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        for selector in (".lk-progress-text", ".lk-loss canvas"):
            assert contrast(page.locator(selector).evaluate(COLORS)[0], ground) >= 4.5
        for selector in (".lk-log", ".lk-tooltip"):
            assert contrast(*page.locator(selector).evaluate(COLORS)) >= 4.5

    theme, ground = DARK_THEMES[name]
    with lab.browser.new_page() as page:
        page.set_content(f"<style>html[theme=dark] {{ {theme} }}</style><main></main>")
        page.evaluate(SHOW, plot_state)
        expect_to_be_readable_on("rgb(255, 255, 255)")
        page.evaluate("document.documentElement.setAttribute('theme', 'dark')")
        expect_to_be_readable_on(ground)
        photograph(page.locator("body"), f"theme-{name}")
