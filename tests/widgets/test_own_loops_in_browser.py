"""A MindSpore program's own loop in a real JupyterLab."""

import pytest

from tests.widgets.looking import expect, expect_picture, photograph

pytestmark = pytest.mark.browser

SET_UP = """
%load_ext labkit
import time
import mindspore as ms
from mindspore import nn
from labkit.dataset import fashion_mnist, vision

ms.set_seed(0)
train = fashion_mnist("train").map(vision.ToTensor()).batch(64)
net = nn.SequentialCell(nn.Flatten(), nn.Dense(784, 32), nn.ReLU(), nn.Dense(32, 10))
optimizer, loss_fn = nn.SGD(net.trainable_params(), 0.1), nn.CrossEntropyLoss()
gradients_of = ms.value_and_grad(lambda x, y: loss_fn(net(x), y), None, optimizer.parameters)

def step(x, y):
    loss, gradients = gradients_of(x, y)
    optimizer(gradients)

step(*next(iter(train)))
"""
INSPECTED = """
import labkit
net[1].bias.set_data(net[1].bias - 99)
with labkit.attach(labkit.widgets.GradientInspector()):
    for x, y in train.take(200):
        step(x, y)
"""
ENDLESS = """
while True:
    for x, y in train:
        step(x, y)
        time.sleep(0.004)
"""


def test_it_gets_the_live_plot_unasked_and_the_inspector_on_request(lab):
    with lab.notebook(SET_UP, ENDLESS, INSPECTED) as notebook:
        notebook.run_cell(0)
        notebook.run_cell(1)
        plot = notebook.output(1).locator(".lk-live-plot")
        expect(plot).to_be_visible(timeout=60_000)
        plot.page.wait_for_function("plot => plot.dataset.steps >= 200", arg=plot.element_handle())
        expect(notebook.output(0).locator(".lk-live-plot")).to_have_count(0)
        expect(plot).not_to_contain_text("resumed")
        photograph(notebook.output(1), "own-loop")
        plot.get_by_role("button", name="Stop").click()
        expect_picture(notebook.output(1))
        expect(notebook.output(1)).not_to_contain_text("Traceback")
        photograph(notebook.output(1), "own-loop-stopped")

        notebook.run_cell(2)
        expect(notebook.output(2)).to_contain_text("dead")
        expect_picture(notebook.output(2), 2)
        photograph(notebook.output(2), "own-loop-inspected")
