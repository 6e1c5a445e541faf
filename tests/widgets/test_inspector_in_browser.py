"""The gradient inspector, and `watch`, in a real JupyterLab."""

import re

import pytest

from tests.widgets.looking import expect, expect_picture, photograph

pytestmark = pytest.mark.browser

SET_UP = """
import time, torch
import labkit as lk
from labkit import nn
from labkit.dataset import fashion_mnist, vision
from labkit.widgets import GradientInspector

class Slow(lk.Callback):
    def step_end(self, run_context):
        time.sleep(0.004)

lk.set_seed(0)
train = fashion_mnist("train").map(vision.ToTensor()).batch(64)
def model_of(net):
    return lk.Model(net, nn.CrossEntropyLoss(), nn.Momentum(net.trainable_params(), 0.01, 0.9))
"""
VANISHING = """
parts = {"flatten": nn.Flatten(), "<b>$first$</b>": nn.Dense(784, 32, activation="sigmoid")}
parts |= {f"fc{i}": nn.Dense(32, 32, activation="sigmoid") for i in range(2, 8)}
inspector = GradientInspector(every=20)
net = nn.SequentialCell(parts | {"head": nn.Dense(32, 10)})
model_of(net).train(1000, train, [inspector, Slow()])
"""
DEEP = """
class Bottleneck(nn.Cell):
    def __init__(self, has_shortcut):
        super().__init__()
        for i, size in enumerate((1, 3, 1), 1):
            setattr(self, f"conv{i}", nn.Conv2d(8, 8, size))
            setattr(self, f"bn{i}", nn.BatchNorm2d(8))
        self.relu = nn.ReLU()
        self.shortcut = nn.SequentialCell([nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8)] * has_shortcut)
    def construct(self, x):
        y = self.relu(self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))))
        return self.relu(self.bn3(self.conv3(y)) + self.shortcut(x))

parts = {"conv1": nn.Conv2d(1, 8, 7, 7), "bn1": nn.BatchNorm2d(8)}
for stage, depth in enumerate((3, 4, 6, 3), 1):
    parts[f"layer{stage}"] = nn.SequentialCell([Bottleneck(not i) for i in range(depth)])
net = nn.SequentialCell(parts | {"flatten": nn.Flatten(), "fc": nn.Dense(128, 10)})
assert len(net.trainable_params()) == 161
net.layer3[2].bn1.beta = -50
inspector = GradientInspector(every=1)
model_of(net).train(1, train.take(40), inspector, progress=False)
"""
OWN_LOOP = """
layers = torch.nn.Flatten(), torch.nn.Linear(784, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10)
module = torch.nn.Sequential(*layers)
optimizer = torch.optim.SGD(module.parameters(), 0.1)
with lk.watch(module, optimizer) as run:
    for epoch in range(1, 1000):
        for x, y in train:
            scores = module(x.astorch())
            loss = torch.nn.functional.cross_entropy(scores, y.astorch().long())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            is_right = scores.argmax(1) == y.astorch().long()
            run.log(loss=loss, epoch=epoch, acc=is_right.float().mean())
            time.sleep(0.004)
print("after the block")
"""

SOFTMAX = """
parts = {"flat": nn.Flatten(), "fc": nn.Dense(784, 10), "<i>$top$</i>": nn.Softmax()}
net = nn.SequentialCell(parts)
model_of(net).train(1000, train, Slow())
"""
LATE_NAN = """
class Root(nn.Cell):
    steps = 0
    def construct(self, x):
        self.steps += self.training
        return (x - 99).sqrt() if self.steps >= 33 else x

net = nn.SequentialCell({"flat": nn.Flatten(), "fc": nn.Dense(784, 10), "root": Root()})
inspector = GradientInspector()
model_of(net).train(1, train, inspector, progress=False, stop_on_nan=False)
"""
ANOTHER_RUN = """
net = nn.SequentialCell(nn.Flatten(), nn.Dense(784, 10))
model_of(net).train(1, train.take(9), inspector, progress=False)
"""


def wait_for_samples(view, count):
    expect(view).to_be_visible()
    view.page.wait_for_function(
        "([view, count]) => Number(view.dataset.samples) >= count",
        arg=[view.element_handle(), count],
    )


def pixels(view, canvas):
    view.page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    return view.locator(canvas).first.evaluate("canvas => canvas.toDataURL()")


def place(view, canvas, across, down):
    box = view.locator(canvas).bounding_box()
    return {"x": across * box["width"], "y": down * (box["height"] - 20)}


def expect_histograms_of(view, row, step):
    expect(view.locator(".lk-histograms")).to_have_attribute(
        "data-shows", re.compile(f"^{row} {step}$")
    )


def test_every_control_answers_during_a_run_and_a_pause(lab):
    with lab.notebook(SET_UP, VANISHING, "inspector") as notebook:
        notebook.run_all()
        output = notebook.output(1)
        view, plot = output.locator(".lk-inspector"), output.locator(".lk-live-plot")
        wait_for_samples(view, 8)
        expect(view.locator(".lk-verdict")).to_have_text("1 fault found")
        expect(view.get_by_role("listitem")).to_contain_text(
            "The gradient of <b>$first$</b> (Dense)"
        )

        view.locator(".lk-heat").click(position=place(view, ".lk-heat", 0.001, 0.99))
        expect(view.get_by_label("Layer", exact=True).locator(":checked")).to_have_text(
            "head (Dense)"
        )
        expect_histograms_of(view, 15, 1)
        expect(view.get_by_role("tooltip")).to_contain_text(
            re.compile("head, step 1gradient norm 0")
        )
        of_the_head = pixels(view, ".lk-histograms canvas")

        plot.get_by_role("button", name="Pause").click()
        expect(plot).to_have_attribute("data-status", "Paused")
        first_flow = pixels(view, ".lk-flow")
        view.get_by_label("Sampled step").fill("3")
        expect(view.locator("output")).to_have_text("60")
        expect_histograms_of(view, 15, 60)
        assert pixels(view, ".lk-flow") != first_flow

        view.locator(".lk-flow").click(position=place(view, ".lk-flow", 0.5, 0.2))
        expect_histograms_of(view, 3, 60)
        assert pixels(view, ".lk-histograms canvas") != of_the_head
        photograph(output, "inspector-light")

        view.get_by_label("Layer", exact=True).select_option(label="flatten (Flatten)")
        expect_histograms_of(view, 0, 60)
        view.get_by_role("button", name="vanishing, from step 1").click()
        expect_histograms_of(view, 1, 1)
        maps = {pixels(view, ".lk-heat")}
        for measure in view.get_by_label("Figure to show").locator("option").all_inner_texts()[1:]:
            view.get_by_label("Figure to show").select_option(label=measure)
            maps.add(pixels(view, ".lk-heat"))
        assert len(maps) == 6

        plot.get_by_role("button", name="Stop").click()
        expect_picture(output, 2)
        photograph(output, "inspector-picture")
        again = notebook.output(2).locator(".lk-inspector")
        again.get_by_label("Layer", exact=True).select_option(label="fc7 (Dense)")
        expect_histograms_of(again, 13, r"\d+")
        saved = notebook.save().cells[1].outputs
        kinds = [{"image/png", "text/plain"}] * 2 + [{"text/html", "text/plain"}]
        assert [set(each.data) for each in saved] == kinds
        expect(output.locator(".lk-findings-text")).to_contain_text("of <b>$first$</b> (Dense) is")


def test_a_network_of_resnet_50s_shape_in_the_dark_theme(lab):
    with lab.notebook(SET_UP, DEEP, "inspector") as notebook:
        notebook.use_theme("JupyterLab Dark")
        try:
            notebook.run_all()
            view = notebook.output(2).locator(".lk-inspector")
            expect(view.get_by_role("listitem")).to_contain_text(
                "units of layer3.2.bn1 (BatchNorm2d)"
            )
            expect(view.get_by_label("Layer", exact=True).locator(":checked")).to_contain_text(
                "layer3.2.bn1"
            )
            expect_histograms_of(view, r"\d+", 40)
            assert view.bounding_box()["height"] < 800
            photograph(view, "inspector-deep-dark")
            photograph(notebook.output(1), "inspector-deep-picture")
        finally:
            notebook.use_theme("JupyterLab Light")


def test_a_loop_of_ones_own_can_be_paused_steered_and_stopped(lab):
    report = (
        "print(run.history.lr.astype(float).round(6).unique().tolist(), run.gradients.findings)"
    )
    with lab.notebook(SET_UP, OWN_LOOP, report) as notebook:
        notebook.run_all()
        output = notebook.output(1)
        plot, view = output.locator(".lk-live-plot"), output.locator(".lk-inspector")
        wait_for_samples(view, 7)
        expect(view.locator(".lk-verdict")).to_have_text(
            re.compile(r"No fault found in \d+ of 27 checks so far")
        )
        plot.get_by_role("button", name="Pause").click()
        expect(plot).to_have_attribute("data-status", "Paused")
        expect(plot).to_contain_text(re.compile(r"epoch \d+  ·  step [\d,]+  ·"))
        plot.get_by_label("Learning-rate multiplier").fill("3")
        plot.get_by_role("button", name="Resume").click()
        expect(plot.locator(".lk-rate .lk-legend")).to_have_text("0.01")
        photograph(output, "watch")
        plot.get_by_role("button", name="Stop").click()
        expect(output).to_contain_text("after the block")
        expect(notebook.output(2)).to_contain_text("[0.1, 0.01] []")
        expect_picture(output, 2)


def test_the_quick_checks_are_a_line_under_the_plot_and_stay_as_text(lab):
    with lab.notebook(SET_UP, SOFTMAX) as notebook:
        notebook.run_all()
        output = notebook.output(1)
        line = output.locator(".lk-live-plot .lk-checks")
        expect(line.locator("summary")).to_contain_text("output_mismatch, from step 1")
        assert line.bounding_box()["height"] < 25
        photograph(output, "quick-checks")
        line.locator("summary").click()
        expect(line.locator("p")).to_be_visible()
        expect(line.locator("p")).to_contain_text("in <i>$top$</i> (Softmax). Remove that softmax.")
        output.get_by_role("button", name="Stop").click()
        expect(output.locator(".lk-findings-text")).to_contain_text("<i>$top$</i> (Softmax)")
        photograph(output, "quick-checks-afterwards")


def test_a_nan_leads_to_its_own_step_and_row_also_in_an_earlier_view(lab):
    with lab.notebook(SET_UP, LATE_NAN, "inspector", ANOTHER_RUN) as notebook:
        notebook.run_all()
        expect(notebook.output(3).locator(".lk-findings-text")).to_contain_text("No fault found in")
        view = notebook.output(2).locator(".lk-inspector")
        view.get_by_role("button", name="non_finite, from step 33").click()
        expect(view.locator("output")).to_have_text("33")
        expect_histograms_of(view, 2, 33)
        photograph(view, "inspector-nan")
        view.locator(".lk-flow").click(position=place(view, ".lk-flow", 0.5, 0.1))
        expect_histograms_of(view, 1, 33)
        view.locator(".lk-flow").click(position=place(view, ".lk-flow", 0.5, 0.9))
        expect(view.get_by_label("Layer", exact=True).locator(":checked")).to_have_text(
            "root (Root)"
        )
