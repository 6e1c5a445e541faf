"""The datasets that only a served program has, on small folders that each case writes."""

import functools
import io
import json
import struct
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import savemat

from tests.parity.table import Table

CASES = Table(is_served=True)


def pixels(start, *shape):
    return ((np.arange(np.prod(shape)) + 7 * start) % 251).astype(np.uint8).reshape(shape)


def picture(start, *channels):
    """A PNG, whatever it is named, so that every decoder gives the same pixels."""
    file = io.BytesIO()
    Image.fromarray(pixels(start, 4, 5, *channels)).save(file, "PNG")
    return file.getvalue()


def pictures(*paths):
    return {path: picture(number, 3) for number, path in enumerate(paths)}


def idx(array):
    kind = 8 if array.dtype == np.uint8 else 12
    return struct.pack(f">HBB{array.ndim}I", 0, kind, array.ndim, *array.shape) + array.tobytes()


def mat(**arrays):
    file = io.BytesIO()
    savemat(file, arrays)
    return file.getvalue()


def digits(*prefixes):
    files = {}
    for number, prefix in enumerate(prefixes):
        files[f"{prefix}-images-idx3-ubyte"] = idx(pixels(number, 2, 28, 28))
        files[f"{prefix}-labels-idx1-ubyte"] = idx(np.array([number, 9], np.uint8))
        files[f"{prefix}-labels-idx2-int"] = idx((pixels(number, 2, 8) % 10).astype(">i4"))
    return files


def usps(label):
    levels = np.linspace(-1, 1, 256) * label / 10
    return f"{label} {' '.join(f'{at}:{level:.6f}' for at, level in enumerate(levels, 1))} \n"


def semeion(label):
    cells = [f"{level % 2}.0000" for level in pixels(label, 256)]
    return " ".join(cells + [str(int(digit == label)) for digit in range(10)]) + " \n"


def cityscapes():
    files = {}
    places = [("train", "ulm", 1), ("train", "bonn", 2), ("train", "bonn", 3), ("val", "bern", 4)]
    for part, city, number in [*places, ("test", "kiel", 5), ("train_extra", "hof", 6)]:
        stem = f"{part}/{city}/{city}_000000_00000{number}"
        files[f"leftImg8bit/{stem}_leftImg8bit.png"] = picture(number, 3)
        for shift, kind in enumerate(("gtFine", "gtCoarse")):
            files[f"{kind}/{stem}_{kind}_color.png"] = picture(number + 10 + shift, 4)
            files[f"{kind}/{stem}_{kind}_labelIds.png"] = picture(number + 20 + shift)
            files[f"{kind}/{stem}_{kind}_instanceIds.png"] = picture(number + 30 + shift)
            shapes = {"objects": [{"label": "café", "polygon": [[1, 2.5]]}], "imgHeight": number}
            files[f"{kind}/{stem}_{kind}_polygons.json"] = json.dumps(shapes, indent=2)
    return files


def div2k():
    forms = ["HR/{}", "LR_bicubic/X2/{}x2", "LR_unknown/X3/{}x3", "LR_x8/{}x8", "LR_wild/{}x4w"]
    parts = [("train", "0002"), ("train", "0001"), ("valid", "0801")]
    return pictures(*(f"DIV2K_{p}_{form.format(n)}.png" for form in forms for p, n in parts))


def lfw():
    faces = ["Al_B/Al_B_0001.jpg", "Al_B/Al_B_0002.jpg", "Cy/Cy_0001.jpg", "Di/Di_0001.jpg"]
    return {
        **pictures(*(f"{top}/{face}" for top in ("lfw", "lfw_funneled") for face in faces)),
        "lfw-names.txt": "Al_B\t2\nCy\t1\nDi\t1\n",
        "people.txt": "2\n1\nDi\t1\n2\nAl_B\t2\nCy\t1\n",
        "peopleDevTrain.txt": "2\nAl_B\t2\nDi\t1\n",
        "peopleDevTest.txt": "1\nCy\t1\n",
        "pairs.txt": "1\t1\nAl_B\t2\t1\nDi\t1\tCy\t1\n",
        "pairsDevTrain.txt": "1\nAl_B\t1\t2\nAl_B\t2\tDi\t1\n",
        "pairsDevTest.txt": "1\nAl_B\t1\t1\nCy\t1\tDi\t1\n",
    }


def table(width):
    rows = [["3", "Wall St., again", 'Say ""hi""\\nthen', "a"], ["1", "Café", "", " b "]]
    train = "".join(",".join(f'"{cell}"' for cell in row[:width]) + "\n" for row in rows)
    return {"train.csv": train, "test.csv": ",".join(['"2"', '"x"', '"y"', '"z"'][:width]) + "\n"}


def lines(pattern):
    texts = {"train": " \n = Title = \n\n a <unk> é \n", "valid": " v \n", "test": " t \n u"}
    return {pattern.format(part): text for part, text in texts.items()}


def squad(version):
    answers = [{"text": "b", "answer_start": 2}, {"text": "b é", "answer_start": 2}]
    asked = [{"question": "Which?", "id": "1", "answers": answers}]
    if version == "2.0":
        asked.append({"question": "None?", "id": "2", "answers": [], "is_impossible": True})
    return {
        f"{part}-v{version}.json": json.dumps(
            {"data": [{"title": "T", "paragraphs": [{"context": f"{part[0]} b é", "qas": asked}]}]}
        )
        for part in ("train", "dev")
    }


FOLDERS = {
    "KMnist": lambda: digits("train", "t10k"),
    "EMnist": lambda: digits("emnist-letters-train", "emnist-letters-test", "emnist-mnist-test"),
    "QMnist": lambda: digits("qmnist-train", "qmnist-test", "xnist"),
    "USPS": lambda: {"usps": usps(10) + usps(1), "usps.t": usps(4)},
    "Semeion": lambda: {"semeion.data": semeion(3) + semeion(0)},
    "SVHN": lambda: {
        f"{part}_32x32.mat": mat(X=pixels(n, 32, 32, 3, 2), y=np.array([[10], [n + 1]], np.uint8))
        for n, part in enumerate(("train", "test", "extra"))
    },
    "STL10": lambda: {
        "train_X.bin": pixels(0, 2, 3, 96, 96).tobytes(),
        "train_y.bin": bytes([10, 1]),
        "test_X.bin": pixels(1, 3, 96, 96).tobytes(),
        "test_y.bin": bytes([4]),
        "unlabeled_X.bin": pixels(2, 3, 96, 96).tobytes(),
    },
    "Flowers102": lambda: {
        **pictures(*(f"{f}_0000{n}.jpg" for f in ("jpg/image", "segmim/segmim") for n in "1234")),
        "imagelabels.mat": mat(labels=np.array([[77, 1, 102, 5]], np.uint8)),
        "setid.mat": mat(trnid=[[4, 1]], valid=[[2]], tstid=[[3]]),
    },
    "Food101": lambda: {
        **pictures(*(f"images/{n}.jpg" for n in ("pie/9", "pie/10", "pie/3", "ribs/1", "ribs/2"))),
        "meta/train.txt": "pie/9\npie/10\nribs/2\n",
        "meta/test.txt": "pie/3\nribs/1\n",
        "meta/classes.txt": "pie\nribs\n",
    },
    "Caltech101": lambda: {
        **pictures(
            *(f"101_ObjectCategories/{n}/image_0001.jpg" for n in ("BACKGROUND_Google", "ant")),
            *(f"101_ObjectCategories/Faces/image_000{n}.jpg" for n in "12"),
        ),
        "Annotations/Faces_2/annotation_0001.mat": mat(obj_contour=pixels(0, 2, 3) / 2),
        "Annotations/Faces_2/annotation_0002.mat": mat(obj_contour=pixels(1, 2, 4) / 2),
        "Annotations/ant/annotation_0001.mat": mat(obj_contour=pixels(2, 2, 3) / 2),
    },
    "Caltech256": lambda: pictures(
        "001.ak47/001_0001.jpg", "001.ak47/001_0002.jpg", "003.backpack/003_0001.jpg"
    ),
    "Omniglot": lambda: pictures(
        *(f"images_background/{n}.png" for n in ("B/c1/1", "A/c2/1", "A/c1/2", "A/c1/1")),
        "images_evaluation/C/c1/1.png",
    ),
    "Places365": lambda: {
        **pictures(
            *(f"data_{s}_standard/{n}/1.jpg" for s in ("256", "large") for n in ("a/inn", "b/bar")),
            "data_256_challenge/b/bar/2.jpg",
            "val_256/Places365_val_1.jpg",
            "val_large/Places365_val_1.jpg",
        ),
        "categories_places365.txt": "/a/inn 0\n/b/bar 1\n",
        "places365_train_standard.txt": "/b/bar/1.jpg 1\n/a/inn/1.jpg 0\n",
        "places365_train_challenge.txt": "/b/bar/2.jpg 1\n",
        "places365_val.txt": "Places365_val_1.jpg 1\n",
    },
    "Cityscapes": cityscapes,
    "DIV2K": div2k,
    "LFW": lfw,
    **dict.fromkeys(("AGNews", "AmazonReview", "DBpedia", "SogouNews"), lambda: table(3)),
    "YahooAnswers": lambda: table(4),
    "YelpReview": lambda: table(2),
    "SST2": lambda: {
        "train.tsv": "sentence\tlabel\nit 's , `` fine '' \t1\ndull é \t0\n",
        "dev.tsv": "sentence\tlabel\nfun . \t1\n",
        "test.tsv": "index\tsentence\n0\tso so .\n",
    },
    "CoNLL2000": lambda: {
        "train.txt": "He PRP B-NP\nruns VBZ B-VP\n\nGo VB B-VP\n\n",
        "test.txt": "No DT O\n. . O\n\n",
    },
    "UDPOS": lambda: {
        "en-ud-tag.v2.train.txt": "He\tPRON\tPRP\nruns\tVERB\tVBZ\n\nGo\tVERB\tVB\n\n",
        "en-ud-tag.v2.dev.txt": "Yes\tINTJ\tUH\n\n",
        "en-ud-tag.v2.test.txt": "No\tDET\tDT\n.\tPUNCT\t.\n\n",
    },
    "Multi30k": lambda: {
        f"{stem}.{language}": "".join(f"{stem[:4]} {word} {n}.\n" for n in (1, 2))
        for stem in ("training/train", "validation/val", "mmt16_task1_test/test")
        for language, word in (("en", "man"), ("de", "Männer"))
    },
    "WikiText": lambda: lines("wiki.{}.tokens"),
    "PennTreebank": lambda: lines("ptb.{}.txt"),
    "EnWik9": lambda: {"enwik9": "<page>\n\n  <title>é</title>\n"},
    "SQuAD": lambda: squad("1.1"),
    "SQuAD 2": lambda: squad("2.0"),
}


# MindSpore's `get_dataset_size` counts the lines of these that are not empty, and not their rows.
MISCOUNTED = ("CoNLL2000", "UDPOS", "EnWik9")


def write(name, root):
    for path, content in FOLDERS[name]().items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def dataset_case(name, arguments, options, ms, random):
    """The columns, the size and every row. Of an image, its shape and a spread of its pixels."""
    with tempfile.TemporaryDirectory() as folder:
        write(name, Path(folder))
        make = getattr(ms.dataset, name.split()[0] + "Dataset")
        # With more workers, MindSpore takes rows from several text files in turns.
        data = make(folder, *arguments, shuffle=False, num_parallel_workers=1, **options)
        found = [data.get_col_names()]
        if name not in MISCOUNTED:
            found.append(data.get_dataset_size())
        for row in data.create_tuple_iterator(num_epochs=1, output_numpy=True):
            for value in map(np.asarray, row):
                is_file = value.dtype == np.uint8 and value.ndim == 1
                spread = value.ravel()[:: value.size // 37 + 1]
                found += [bytes(value[1:4]).decode()] if is_file else [value.shape, spread]
        return found


def dataset(name, *arguments, **options):
    CASES.add("dataset", name, dataset_case, *arguments, **options)


decoded = functools.partial(dataset, decode=True)

for name in ("KMnist", "QMnist", "USPS", "SVHN", "STL10", "Flowers102", "Food101"):
    dataset(name)
    dataset(name, usage="test")
for name in ("Semeion", "Caltech101", "Caltech256", "Omniglot", "Places365", "Cityscapes"):
    dataset(name)
dataset("EMnist", "letters")
dataset("EMnist", "letters", "train")
dataset("QMnist", "nist", compat=False)
dataset("STL10", "train+unlabeled")
decoded("Flowers102", "Segmentation")
decoded("Food101")
decoded("Food101", "train")
decoded("Caltech101", "all")
decoded("Caltech101", "annotation")
decoded("Caltech256")
decoded("Omniglot")
decoded("Omniglot", False)
decoded("Places365")
decoded("Places365", "val", small=False)
decoded("Places365", "train-challenge")
for task in ("instance", "semantic", "color", "polygon"):
    decoded("Cityscapes", task=task)
decoded("Cityscapes", "all")
decoded("Cityscapes", "all", "coarse")
decoded("DIV2K")
for way in (("unknown", 3), ("bicubic", 8), ("wild", 4)):
    decoded("DIV2K", "all", *way)
for task in ("people", "pairs"):
    decoded("LFW", task)
    decoded("LFW", task, "10fold", "original")
    decoded("LFW", task, "test")
for name in ("AGNews", "AmazonReview", "DBpedia", "SogouNews", "YahooAnswers", "YelpReview"):
    dataset(name)
for name in ("SST2", "CoNLL2000", "UDPOS", "Multi30k", "WikiText", "PennTreebank", "SQuAD"):
    dataset(name)
    dataset(name, "dev" if name == "SQuAD" else "test")
dataset("AGNews", "train", num_samples=1)
dataset("SST2", "dev")
dataset("UDPOS", "valid")
dataset("Multi30k", "valid", ["de", "en"])
dataset("EnWik9")
dataset("SQuAD 2", "train")
