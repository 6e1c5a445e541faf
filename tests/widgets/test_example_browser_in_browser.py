"""The example browser in a real JupyterLab."""

import json

import pytest

from tests.widgets.looking import expect, expect_picture, expect_to_keep_its_keys, photograph

pytestmark = pytest.mark.browser

SET_UP = """
import numpy as np, pandas as pd
import labkit as lk
from labkit import nn
from labkit.analysis import ExampleRecorder
from labkit.widgets import ExampleBrowser

def recorded(net, data, valid, loss=nn.CrossEntropyLoss()):
    model = lk.Model(net, loss, nn.Adam(net.trainable_params(), 0.01))
    model.fit(2, data, valid, callbacks=(recorder := ExampleRecorder()), progress=False)
    return recorder

lk.set_seed(0)
random = np.random.default_rng(0)
"""
IMAGES = """
from labkit.dataset import fashion_mnist, vision
data = (fashion_mnist(s).map(vision.ToTensor()).batch(128) for s in ("train", "test"))
recorder = recorded(nn.SequentialCell(nn.Flatten(), nn.Dense(784, 10)), *data)
names = "T-shirt trousers pullover dress coat sandal shirt sneaker bag boot".split()
browser = ExampleBrowser(recorder, names)
browser
"""
TEXTS = """
x, y = np.c_[np.arange(300) / 300, random.normal(size=300)], random.integers(2, size=300)
def words(row):
    return f"<b>$x$</b> secret {round(row[0] * 300)}." + " and so on" * int(abs(row[1]) * 12)
ExampleBrowser(recorded(nn.Dense(2, 2), (x, y), (x, y)), ["<i>bad</i>", "$good$"], words)
"""


def test_pictures_marks_and_the_keyboard(lab):
    report = """
worst = recorder.frame.suspicion.nlargest(13).index
print(browser.marked == sorted(worst[[0, 12]]), len(browser.marked_validation))
browser.marked = [5, 3]
"""
    with lab.notebook(SET_UP + IMAGES, report) as notebook:
        notebook.run_cell(0)
        view = notebook.output(0).locator(".lk-examples")
        boxes, status = view.get_by_role("checkbox"), view.get_by_role("status")
        expect(view.locator("img").first).to_have_js_property("naturalWidth", 28)
        boxes.first.press("Space")
        view.get_by_label("Next page").press("Enter")
        expect(status).to_contain_text("13 to 24 of 6,000")
        expect(boxes.first).not_to_be_checked()
        view.locator("img").first.click()
        photograph(view, "examples")

        view.get_by_role("tab", name="Suspect labels").press("ArrowLeft")
        cell = view.get_by_label("labelled shirt, predicted T-shirt")
        view.get_by_label("labelled shirt, predicted shirt").press("ArrowUp")
        assert int(view.locator(".lk-cells :focus").get_attribute("data-down")) < 6
        expect_to_keep_its_keys(view.get_by_label("Rows to count"))
        cell.press("Enter")
        expect(status).to_contain_text(f"of {cell.inner_text()} validation rows labelled shirt")
        expect(cell).to_be_focused()
        view.get_by_role("button", name="Mark page").click()
        expect(view.get_by_label("Marked validation rows")).to_be_visible()
        count = boxes.count()
        photograph(view, "examples-matrix")

        notebook.save()
        notebook.reload()
        expect(cell).to_have_attribute("aria-pressed", "true")
        expect(boxes.last).to_be_checked()
        notebook.run_cell(1)
        expect(notebook.output(1)).to_contain_text(f"True {count}")
        expect(view.get_by_label("Marked training rows")).to_have_value("[3, 5]")


def test_texts_stay_text_and_a_saved_notebook_holds_one_page(lab):
    with lab.notebook(SET_UP + TEXTS) as notebook:
        notebook.run_cell(0)
        view = notebook.output(0).locator(".lk-examples")
        expect(view.locator("tbody tr").first).to_contain_text("<b>$x$</b> secret")
        expect(view.locator("tbody b, tbody i, mjx-container")).to_have_count(0)
        view.get_by_label("Page", exact=True).fill("3")
        view.get_by_label("Page", exact=True).press("Enter")
        caption = notebook.output(0).locator(".lk-caption")
        expect(caption).to_contain_text("25 to 36 of 300")
        on_screen = sorted(map(int, view.locator("tbody th").all_inner_texts()))
        saved = json.dumps(notebook.save())
        assert [row for row in range(300) if f"secret {row}." in saved] == on_screen
        assert len(on_screen) == 12
        expect_picture(notebook.output(0))
