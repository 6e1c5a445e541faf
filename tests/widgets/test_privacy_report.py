"""The privacy report: its arguments, and its controls in a real JupyterLab."""

import pickle
import re

import ipywidgets
import numpy as np
import pytest

from labkit.privacy import audit
from labkit.widgets import PrivacyReport
from tests.privacy.subjects import MEMBERS, OTHERS, first_features, trained
from tests.widgets.looking import SLIDER_HANDLE, expect, expect_to_keep_its_keys, photograph

SET_UP = """
import numpy as np, pandas as pd
import labkit as lk
from labkit import nn, privacy
from labkit.dataset import fashion_mnist, vision
from labkit.widgets import PrivacyReport

lk.set_seed(0)
members, others, _ = fashion_mnist().map(vision.ToTensor()).split([1000, 1000, 4000])
names = "T-shirt Trouser Pullover Dress Coat Sandal <b>$Shirt$</b> Sneaker Bag Boot".split()
def build():
    net = nn.SequentialCell(nn.Flatten(), nn.Dense(784, 64, activation="relu"), nn.Dense(64, 10))
    return lk.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), 3e-3))
def audited(epochs):
    model = build()
    model.train(epochs, members.batch(100), progress=False)
    return privacy.audit(model, members, others, references=4, class_names=names)
long, short = audited(30), audited(3)
long.save("report.html", show_inputs=True)
long
"""
TABLE = """
from sklearn.ensemble import RandomForestClassifier
x = pd.DataFrame(np.random.randn(300, 12), columns=["<i>age</i>", *"abcdefghijk"])
y = np.random.randint(2, size=300)
forest = RandomForestClassifier(20).fit(x[:200], y[:200])
PrivacyReport(privacy.audit(forest, (x[:200], y[:200]), (x[200:], y[200:]), progress=False))
"""
COUNTS = "print(len(long.exposed(0.02)), len(long.exposed(0.02, 'lira')))"


def test_it_takes_one_report_or_two():
    report = audit(first_features, MEMBERS, OTHERS)
    for given, panels in (([report], 3), ([[report]], 3), ([report, report], 6)):
        assert len(PrivacyReport(*given).figure().axes) == panels
    with pytest.raises(ValueError, match="one report or two"):
        PrivacyReport([report] * 3)
    with pytest.raises(TypeError, match=r"privacy\.audit"):
        PrivacyReport({"summary": report.summary})


def test_no_input_is_in_a_widgets_state_or_in_a_pickle():
    ipywidgets.Widget.close_all()  # Those of other tests hold any digits.
    sets = [(np.hstack([np.full((200, 1), 4321, "f"), x]), y) for x, y in (MEMBERS, OTHERS)]
    sets[0][0][np.arange(200), 1 + MEMBERS[1]] += 3
    report = audit(lambda x: x[:, 1:4], *sets)
    private = PrivacyReport(report)._widget().children[-1]
    sent = []
    private.send = sent.append
    private._handle_custom_msg({}, [])
    assert "4321" in sent[0]["html"]
    state = str(ipywidgets.Widget.get_manager_state())
    assert "4321" not in re.sub(r"[0-9a-f]{32}", "", state)  # Widgets have random ids.
    assert np.float32(4321).tobytes() not in pickle.dumps(report)


def test_texts_and_galleries_follow_the_controls():
    model = trained(MEMBERS)
    quick, full = (audit(model, MEMBERS, OTHERS, references=count) for count in (0, 4))
    board, sent = PrivacyReport(quick, full), []
    private = board._widget().children[-1]
    private.send = sent.append
    assert re.findall(r"the score &#39;(\w+)", board._exposure.value) == ["loss", "combined"]
    board._false_alarms.value, board._score.value = 0.1, "lira"
    assert sent == [{}, {}]
    told = f"At 10% false alarms, the score &#39;lira&#39; flags {len(full.exposed(0.1, 'lira'))} "
    assert told in board._caption() and "has no score &#39;lira" in board._caption()
    private._handle_custom_msg({}, [])
    listed = re.findall(r"<tr><td[^>]*>(\d+)<", sent[-1]["html"])[-12:]
    assert list(map(int, listed)) == full.exposed(0.1, "lira").row[:12].tolist()


@pytest.mark.browser
def test_in_a_browser(lab):
    both = "PrivacyReport({'30 epochs': long, '<b>3</b> epochs': short})"
    compared = "privacy.compare({'30 epochs': long, '<b>$3$</b> epochs': short})"
    with lab.notebook(SET_UP, "PrivacyReport(long)", both, TABLE, COUNTS, compared) as notebook:
        notebook.run_all()
        expect(notebook.output(4)).to_contain_text(re.compile(r"\d \d"), timeout=90_000)
        combined, lira = notebook.output(4).inner_text().split()
        expect(notebook.output(0)).to_contain_text("Training 4 references: 100%")
        photograph(notebook.output(0), "privacy-overview")

        one, two, table = (notebook.output(i).locator(".lk-board") for i in (1, 2, 3))
        picture = one.locator("img.widget-image")
        expect(picture).to_have_js_property("naturalWidth", 1200)
        photograph(one, "privacy-report")
        before = picture.get_attribute("src")
        one.locator(SLIDER_HANDLE).press("ArrowRight")
        expect(one.get_by_role("status")).to_contain_text(
            f"At 2% false alarms, the score 'combined' flags {combined} of 1,000"
        )
        expect(picture).not_to_have_attribute("src", before)
        one.get_by_label("Score").select_option("lira")
        expect(one.get_by_role("status")).to_contain_text(f"'lira' flags {lira} of 1,000")
        one.get_by_role("button", name="Show the most exposed members").click()
        expect(one).to_contain_text("that the score 'lira' flags at 2% false alarms")
        one.get_by_label("Score").select_option("rmia")
        expect(one).to_contain_text("that the score 'rmia' flags at 2% false alarms")
        expect_to_keep_its_keys(one.get_by_label("Score"))
        with notebook.narrowed(330):
            expect(picture).to_have_js_property("naturalWidth", 495)
            expect(two.locator("img.widget-image")).to_have_js_property("naturalWidth", 495)
            photograph(one, "privacy-narrow")

        expect(two.locator("img.widget-image")).to_have_js_property("naturalWidth", 1200)
        expect(two).to_contain_text("<b>3</b> epochs")
        expect(two.locator("img[alt^=Row]")).to_have_count(0)
        for board in (two, table):
            board.get_by_role("button", name="Show the most exposed members").click()
        expect(two.locator("img[alt^=Row]").nth(11)).to_be_visible()
        photograph(two, "privacy-two-reports")
        expect(table).to_contain_text("<i>age</i>")
        photograph(table, "privacy-table")

        expect(notebook.output(5)).to_contain_text("the leak fell with '<b>$3$</b> epochs'")
        photograph(notebook.output(5), "privacy-comparison")

        with notebook.page.context.new_page() as page:
            page.set_content((notebook.path.parent / "report.html").read_text("utf-8"))
            expect(page.locator("body")).to_contain_text("<b>$Shirt$</b>")
            photograph(page.locator("body"), "privacy-page")
