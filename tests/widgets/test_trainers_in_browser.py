"""The callbacks for Hugging Face and Lightning in a real JupyterLab."""

import re
from pathlib import Path

import pytest

from tests.widgets.looking import expect, expect_picture, photograph
from tests.widgets.test_inspector_in_browser import place, wait_for_samples

pytestmark = pytest.mark.browser

ROOT = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})"
HUGGING_FACE = """
from transformers import Trainer, TrainingArguments
from labkit.integrations.huggingface import LabkitCallback
from tests.integrations.transformers_parts import language_model, padded, sequences, with_lora

network = with_lora(language_model(n_layer=8, initializer_range=0.15))
args = TrainingArguments(
    "out", max_steps=10**5, learning_rate=1e-3, lr_scheduler_type="constant", use_cpu=True
)
callback = LabkitCallback()
trainer = Trainer(network, args, padded, sequences(), callbacks=[callback])
_ = trainer.train()
"""
LIGHTNING = """
from labkit.integrations.lightning import LabkitCallback
from tests.integrations.test_lightning import Plain, fitted

class Constant(Plain):
    def configure_optimizers(self):
        return super().configure_optimizers()[0][0]

_ = fitted(Constant(1e-3), callback := LabkitCallback(), max_epochs=10**4)
"""
REPORT = """
run = callback.run
print(run.status, run.history.lr.astype(float).round(6).unique().tolist())
"""


def steer_and_stop(notebook, name):
    output = notebook.output(1)
    plot = output.locator(".lk-live-plot")
    plot.get_by_role("button", name="Pause").click()
    expect(plot).to_have_attribute("data-status", "Paused")
    plot.get_by_label("Learning-rate multiplier").fill("3")
    plot.get_by_role("button", name="Resume").click()
    expect(plot.locator(".lk-rate .lk-legend")).to_have_text("0.0001")
    photograph(output, name)
    plot.get_by_role("button", name="Stop").click()
    expect(notebook.output(2)).to_contain_text("stopped [0.001, 0.0001]")
    expect_picture(output, 2)
    photograph(output, f"{name}-pictures")


def test_a_trainer_is_steered_and_its_blocks_open_on_a_click(lab):
    with lab.notebook(ROOT, HUGGING_FACE, REPORT) as notebook:
        notebook.run_all()
        view = notebook.output(1).locator(".lk-inspector")
        view.wait_for(timeout=120_000)
        wait_for_samples(view, 5)
        expect(view).to_have_attribute("data-rows", "8")
        expect(view).to_contain_text(re.compile(r"\d+ frozen layers are left out"))
        view.locator(".lk-flow").click(position=place(view, ".lk-flow", 0.2, 2.5 / 8))
        expect(view).to_have_attribute("data-rows", "10")
        view.locator(".lk-flow").click(position=place(view, ".lk-flow", 0.2, 4.5 / 10))
        chosen = view.get_by_label("Layer", exact=True).locator(":checked")
        expect(chosen).to_contain_text("h.2.attn.c_attn.lora_B.default")
        view.locator(".lk-flow").click(position=place(view, ".lk-flow", 0.2, 2.5 / 10))
        expect(view).to_have_attribute("data-rows", "8")
        view.get_by_label("Layer", exact=True).select_option(index=1)
        expect(view).to_have_attribute("data-rows", "10")
        steer_and_stop(notebook, "hugging-face")


@pytest.mark.slow
def test_lightning_is_steered(lab):
    with lab.notebook(ROOT, LIGHTNING, REPORT) as notebook:
        notebook.run_all()
        (view := notebook.output(1).locator(".lk-inspector")).wait_for(timeout=120_000)
        wait_for_samples(view, 5)
        steer_and_stop(notebook, "lightning")


@pytest.mark.slow
def test_a_trainers_run_ends_with_its_cell_wherever_the_error_is(lab):
    failing = "trainer.optimizer_cls_and_kwargs = Failing, {}\n_ = trainer.train()"
    optimizer = "import torch\nclass Failing(torch.optim.SGD):\n    def step(self, _): 1 / 0"
    cell = HUGGING_FACE.replace("_ = trainer.train()", f"{optimizer}\n{failing}")
    with lab.notebook(ROOT, cell, "print(callback.run.status)") as notebook:
        notebook.run_all()
        expect(notebook.output(1)).to_contain_text("ZeroDivisionError", timeout=120_000)
        notebook.wait_until_idle()
        notebook.run_cell(2)
        expect(notebook.output(2)).to_contain_text("failed")
