"""Validation data that is not what it seems is refused."""

import numpy as np
import pytest
from PIL import Image

import labkit as lk
from labkit import nn
from labkit.dataset import GeneratorDataset, ImageFolderDataset, NumpySlicesDataset

RNG = np.random.default_rng(0)
DATA = RNG.normal(size=(200, 3)).astype("f"), RNG.integers(0, 2, 200)


def classifier():
    net = nn.Dense(3, 2)
    return lk.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()), ["acc"])


def in_order():
    return NumpySlicesDataset(DATA, shuffle=False)


def streamed():
    return GeneratorDataset(lambda: zip(*DATA, strict=True), ["x", "y"])


class Rows:
    def __init__(self, sign=1):
        self.x, self.y = sign * DATA[0], DATA[1].tolist()

    def __len__(self):
        return len(self.x)

    def __getitem__(self, at):
        return self.x[at], self.y[at]


def indexed(sign=1):
    return GeneratorDataset(Rows(sign), ["x", "y"])


def zipped():
    return lk.dataset.zip([NumpySlicesDataset(DATA[n], [name]) for n, name in enumerate("xy")])


def of_class(label):
    return NumpySlicesDataset(DATA).filter(lambda x, y: y == label)


LEAKS = {
    "of a part": lambda: (
        (part := NumpySlicesDataset(DATA).split([180, 20])[0]).take(140),
        part.skip(140),
    ),
    "of a zip": lambda: ((rows := zipped()).take(160), rows.skip(160)),
    "two objects": lambda: (indexed().take(160), indexed().skip(160)),
    "one filter": lambda: (of_class(0).take(50), of_class(0).skip(50)),
    "take and skip": lambda: ((rows := NumpySlicesDataset(DATA)).take(160), rows.skip(160)),
    "the other way": lambda: ((rows := NumpySlicesDataset(DATA)).skip(40), rows.take(40)),
    "of batches": lambda: ((rows := NumpySlicesDataset(DATA).batch(40)).take(4), rows.skip(4)),
    "two sources": lambda: (NumpySlicesDataset(DATA).take(160), NumpySlicesDataset(DATA).skip(160)),
    "a stream": lambda: ((rows := streamed().shuffle(100)).take(160), rows.skip(160)),
    "with a map": lambda: ((rows := in_order().shuffle(200).map(abs)).take(160), rows.skip(160)),
    "two splits": lambda: [lk.set_seed(n) or in_order().split([160, 40])[n] for n in (0, 1)],
}
SOUND = {
    "other objects": lambda: (indexed().take(160), indexed(-1).skip(160)),
    "other filters": lambda: (of_class(0).take(50), of_class(1).skip(50)),
    "in order": lambda: (in_order().take(160).shuffle(160), in_order().skip(160)),
    "one split": lambda: NumpySlicesDataset(DATA).split([160, 40]),
    "folds": lambda: ((parts := in_order().split([80, 80, 40]))[0] + parts[1], parts[2]),
    "training rows on purpose": lambda: (
        (rows := NumpySlicesDataset(DATA)).take(64),
        rows.take(64),
    ),
    "a part on purpose": lambda: ((part := in_order().split([160, 40])[0]), part.take(40)),
    "other data": lambda: (
        NumpySlicesDataset(DATA).take(160),
        NumpySlicesDataset((-DATA[0], DATA[1])).skip(160),
    ),
}


@pytest.mark.parametrize("case", LEAKS)
def test_rows_that_are_shared_by_mistake(case):
    (train, valid), model = LEAKS[case](), classifier()
    with pytest.raises(ValueError, match=r"are training rows too.*split\("):
        model.fit(1, train, valid)
    assert model.history.empty
    model.train(1, train)
    with pytest.raises(ValueError, match="are training rows too"):
        model.eval(valid)


@pytest.mark.parametrize("case", SOUND)
def test_rows_that_are_apart_or_shared_on_purpose(case):
    model = classifier()
    model.fit(1, *SOUND[case]())
    assert model.history.acc.notna().sum() == 1


def test_a_class_that_the_validation_folder_lacks(tmp_path):
    for part, names in {"train": "abc", "val": "ac"}.items():
        for name in names:
            (tmp_path / part / name).mkdir(parents=True)
            colour = tuple(255 * (name == each) for each in "abc")
            Image.new("RGB", (1, 1), colour).save(tmp_path / part / name / "0.png")

    def folder(part, **options):
        return ImageFolderDataset(tmp_path / part, decode=True, **options).batch(4)

    net = nn.SequentialCell(nn.Flatten(), nn.Dense(3, 3, lk.Tensor(np.eye(3, dtype="f")), "zeros"))
    model = lk.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params(), 0.0), ["acc"])
    with pytest.raises(
        ValueError, match=r"'c' has the number 1 .* class_indexing={'a': 0, 'c': 2}"
    ):
        model.fit(1, folder("train"), folder("val"))
    model.fit(1, folder("train"), folder("val", class_indexing={"a": 0, "c": 2}))
    assert model.history.acc.iloc[-1] == 1

    with pytest.raises(ValueError, match=r"concat: the class 'c' has the number 1 .*'c': 2"):
        folder("train") + folder("val")
    both = folder("train") + folder("val", class_indexing={"a": 0, "c": 2})
    with pytest.raises(ValueError, match="'c' has the number 1 in 'valid_dataset'"):
        model.fit(1, both, folder("val"))
