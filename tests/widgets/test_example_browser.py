"""The example browser's state and pictures, for networks whose outputs are known."""

import base64
import io
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.text import Text
from PIL import Image
from scipy.special import logit, softmax
from sklearn.metrics import confusion_matrix

import labkit as lk
from labkit import dataset as ds
from labkit import nn
from labkit.analysis import ExampleRecorder
from labkit.dataset import vision
from labkit.widgets import ExampleBrowser

RANDOM = np.random.default_rng(0)
LOGITS, LABELS = RANDOM.normal(size=(100, 3)).astype(np.float32), RANDOM.integers(3, size=100)
OWN = softmax(LOGITS, 1)[np.arange(100), LABELS]
MARGINS = logit(OWN) - logit((softmax(LOGITS, 1) - np.eye(3)[LABELS]).max(1))
LOSSES = -np.log(OWN)


class Fixed(torch.nn.Module):
    """It learns nothing, and by default gives back its input."""

    def __init__(self, function=lambda x: x):
        super().__init__()
        self.function, self.unused = function, torch.nn.Parameter(torch.zeros(()))

    def forward(self, x):
        return self.function(x) + 0 * self.unused


def recorded(data=(LOGITS, LABELS), valid=None, net=None, loss=None, **options):
    net, recorder = net or Fixed(), ExampleRecorder()
    model = lk.Model(net, loss or nn.CrossEntropyLoss(), torch.optim.SGD(net.parameters(), 0.1))
    model.fit(1, data, valid, callbacks=recorder, progress=False, **options)
    return recorder


def go(browser, tab, split="training", cell=None, page=0):
    view = browser._widget()
    browser._receive({"tab": tab, "split": split, "cell": cell, "page": page})
    return view


def numbers_in(view):
    return [each["row"] for each in view.rows["examples"]]


def pixels_in(example):
    return np.array(Image.open(io.BytesIO(base64.b64decode(example["image"]))))


def test_the_tabs_rank_by_margin_and_by_loss():
    browser = ExampleBrowser(recorded(valid=(LOGITS[:60], LABELS[:60])), ["a", "b", "c"])
    view = go(browser, "training", page=1)
    assert numbers_in(view) == np.argsort(MARGINS)[12:24].tolist()
    first = view.rows["examples"][0]
    row, figures = first["row"], dict(first["figures"])
    assert [figures["label"], figures["likelier"]] == [
        "abc"[LABELS[row]],
        "abc"[LOGITS[row].argmax()],
    ]
    np.testing.assert_allclose([float(v) for _, v in first["fields"]], LOGITS[row], 1e-3)
    assert numbers_in(go(browser, "training", page=99)) == np.argsort(MARGINS)[96:].tolist()

    mistakes = [row for row in np.argsort(-LOSSES[:60]) if MARGINS[row] < 0]
    assert numbers_in(go(browser, "validation")) == mistakes[:12]
    assert f"of {len(mistakes)} validation mistakes" in view.state["heading"]

    for split, count in {"training": 100, "validation": 60}.items():
        labels, predicted = LABELS[:count], LOGITS[:count].argmax(1)
        go(browser, "grid", split, [2, 0])
        assert view.grid["counts"] == confusion_matrix(labels, predicted).tolist()
        within = [r for r in np.argsort(-LOSSES[:count]) if (labels[r], predicted[r]) == (2, 0)]
        assert (
            numbers_in(view) == within[:12] and "labelled c, predicted a" in view.state["heading"]
        )


@pytest.mark.cpu
def test_of_a_thousand_classes_the_most_confused_show():
    labels = np.r_[np.arange(1000), [700] * 9, [3] * 5]
    predicted = np.r_[np.roll(np.arange(1000), 1), [41] * 9, [999] * 5]
    net = Fixed(lambda x: torch.eye(1000)[x])
    view = go(ExampleBrowser(recorded((predicted, labels), net=net)), "grid", cell=[0, 1])
    names, counts = view.grid["names"], np.array(view.grid["counts"])
    assert names[:4] == ["700", "41", "3", "999"] and names[20:] == ["(others)"]
    assert (counts[0, 1], counts[2, 3], counts.sum()) == (9, 5, 1014)
    assert sorted(numbers_in(view)) == list(range(1000, 1009))


def test_a_regression_has_residuals_and_a_table_with_its_columns_names():
    table = pd.DataFrame({"size": LOGITS[:, 0], "id": 100_000 + np.arange(100)})
    recorder = recorded((table, LOGITS[:, 1]), net=Fixed(lambda x: x[:, 0]), loss=nn.MSELoss())
    browser, residuals = ExampleBrowser(recorder), LOGITS[:, 1] - LOGITS[:, 0]
    view, order = browser._widget(), np.argsort(-abs(residuals))
    assert numbers_in(view) == order[:12].tolist() and view.rows["fields"] == ["size", "id"]
    assert view.rows["examples"][0]["fields"][1] == ["id", str(100_000 + order[0])]
    grid = go(browser, "grid").grid
    y, x = np.array(grid["y"][::-1]), np.array(grid["x"])
    expected, *_ = np.histogram2d(residuals, LOGITS[:, 0], (y, x))
    assert grid["counts"] == expected[::-1].tolist() and expected.sum() == 100
    down, across = np.argwhere(grid["counts"])[0].tolist()
    assert numbers_in(go(browser, "grid", cell=[down, across]))[0] == residuals.argmax()
    assert browser._png()
    with pytest.raises(ValueError, match="predicts no single class"):
        ExampleBrowser(recorder, ["a"])


def test_other_tasks_have_their_highest_losses():
    view = ExampleBrowser(recorded((LOGITS, 2 * LOGITS), loss=nn.MSELoss()))._widget()
    assert view.state["tabs"] == [["training", "Highest loss"]]
    assert numbers_in(view) == np.argsort(-np.square(LOGITS).mean(1))[:12].tolist()


IMAGE = RANDOM.integers(256, size=(6, 8, 3), dtype=np.uint8)
IMAGE[0, :2] = [[0], [255]]


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (IMAGE, IMAGE),
        (IMAGE.transpose(2, 0, 1) / 255, IMAGE),
        ((IMAGE - 120.0) / 60, IMAGE),
        (IMAGE[..., 0], IMAGE[..., [0, 0, 0]]),
        (IMAGE[None, ..., 0] / 255, IMAGE[..., [0, 0, 0]]),
    ],
)
def test_images_in_any_layout(image, expected):
    net = Fixed(lambda x: x.flatten(1)[:, :3].float())
    view = ExampleBrowser(recorded((np.stack([image] * 3), np.arange(3)), net=net))._widget()
    np.testing.assert_array_equal(pixels_in(view.rows["examples"][0]), expected)


def test_a_folder_shows_its_files_as_they_are_with_its_classes_names(tmp_path):
    for number, name in enumerate(["cat", "dog"]):
        (tmp_path / name).mkdir()
        Image.fromarray(IMAGE // (number + 1)).save(tmp_path / name / "one.png")
    steps = [vision.Decode(), vision.RandomCrop(3), vision.ToTensor()]
    data = ds.ImageFolderDataset(tmp_path).map(steps, "image").batch(2)
    view = ExampleBrowser(recorded(data, net=Fixed(lambda x: x[:, :2, 0, 0])))._widget()
    assert sorted(numbers_in(view)) == [0, 1]
    for each in view.rows["examples"]:
        assert each["figures"][0] == ["label", ["cat", "dog"][each["row"]]]
        np.testing.assert_array_equal(pixels_in(each), IMAGE // (each["row"] + 1))


def test_text_stays_text_and_only_the_rows_on_screen_are_read_or_kept():
    read = []

    class Texts:
        def __len__(self):
            return 100

        def __getitem__(self, at):
            read.append(at)
            return f"<b>$\\no$ secret {at} .", LABELS[at]

    data = ds.GeneratorDataset(Texts(), ["text", "label"])
    recorder = recorded(data.map(lambda t: LOGITS[int(str(t).split()[2])], "text").batch(10))
    read.clear()
    browser = ExampleBrowser(recorder, {"$\\a$": 0, "<i>": 1, "c": 2})
    assert sorted(read) == sorted(np.argsort(MARGINS)[:12])
    view = go(browser, "grid", cell=[0, 1])
    on_screen = numbers_in(view)
    drawn = " ".join(each.get_text() for each in browser.figure().findobj(Text))
    for kept in json.dumps([view.rows, view.grid, view.state]), browser._caption(), drawn:
        assert [row for row in range(100) if f"secret {row} ." in kept] == sorted(on_screen)
    assert "<b>" not in browser._caption() and "<i>" not in browser._caption()
    assert browser._png()  # As mathematics, these texts could not be drawn.


def test_show_is_given_the_inputs_and_its_errors_are_seen():
    recorder, worst = recorded(), MARGINS.argmin()
    view = ExampleBrowser(recorder, show=lambda x: f"sum {x.sum():.2f}")._widget()
    assert view.rows["examples"][0]["fields"] == [["text", f"sum {LOGITS[worst].sum():.2f}"]]
    view = ExampleBrowser(recorder, show=lambda x: torch.tensor(x > 0)[None])._widget()
    assert pixels_in(view.rows["examples"][0])[0, :, 0].tolist() == list(255 * (LOGITS[worst] > 0))
    with pytest.raises(TypeError, match="must return a text or an image"):
        ExampleBrowser(recorder, show=lambda x: 3)
    answers = ["fine"] * 12
    view = go(ExampleBrowser(recorder, show=lambda x: answers.pop()), "training", page=1)
    assert "pop from empty list" in view.state["problem"] and numbers_in(view) == []


def test_marks():
    browser = ExampleBrowser(recorded(valid=(LOGITS[:60], LABELS[:60])))
    view, worst = browser._widget(), int(MARGINS.argmin())
    browser.marked = np.array([worst, 99, 99])
    assert view.state["ticked"][0] == worst
    browser._receive({"mark": ["validation", [9, 2, 5], True]})
    browser._receive({"mark": ["validation", [5], False]})
    go(browser, "grid")
    assert (browser.marked, browser.marked_validation) == ([worst, 99], [2, 9])
    assert view.state["marks"]["validation"] == "[2, 9]" and "[2, 9]" in browser._caption()
    browser.marked = []
    assert list(view.state["marks"]) == ["validation"]
    with pytest.raises(ValueError, match="no validation row 60"):
        browser.marked_validation = range(61)
    for wrong in 3, "12", [1.5], LABELS > 0:
        with pytest.raises(TypeError, match="a list of row numbers"):
            browser.marked = wrong


def test_bad_arguments():
    recorder = recorded()
    with pytest.raises(ValueError, match="has seen no run"):
        ExampleBrowser(ExampleRecorder())
    with pytest.raises(TypeError, match="an ExampleRecorder"):
        ExampleBrowser(recorder.frame)
    with pytest.raises(ValueError, match="from 0 to 2, but it has 2"):
        ExampleBrowser(recorder, ["a", "b"])
    with pytest.raises(TypeError, match="a list of names"):
        ExampleBrowser(recorder, "abc")
    with pytest.raises(TypeError, match="'show'"):
        ExampleBrowser(recorder, show="text")
    model = lk.Model(net := nn.Dense(3, 3), nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()))
    with pytest.raises(TypeError, match="Pass its ExampleRecorder"):
        model.train(1, (LOGITS, LABELS), [ExampleBrowser(recorder)])


def test_a_million_rows_take_little_memory_and_a_small_state():
    data = np.tile(LOGITS, (10**4, 1)), np.tile(LABELS, 10**4)
    recorder = recorded(data, batch_size=2**14)
    ExampleBrowser(recorded())._widget()  # Its imports are not counted.
    tracemalloc.start()
    try:
        view = go(ExampleBrowser(recorder), "grid", cell=[0, 1])
        assert tracemalloc.get_traced_memory()[1] < 60e6
    finally:
        tracemalloc.stop()
    assert np.sum(view.grid["counts"]) == 10**6
    assert len(json.dumps([view.rows, view.grid, view.state])) < 5000
