"""Datasets of annotated files, on small folders that each case writes."""

import json
import tempfile
from pathlib import Path

import numpy as np

from tests.parity.table import Table

CASES = Table()
IMAGE = Path(__file__).parents[2] / "data" / "images" / "colour.bmp"


def voc_objects(*objects):
    template = (
        "<object><name>{}</name><truncated>{}</truncated><difficult>0</difficult><bndbox>"
        "<xmin>{}</xmin><ymin>2</ymin><xmax>9.5</xmax><ymax>7</ymax></bndbox></object>"
    )
    return f"<annotation>{''.join(template.format(*each) for each in objects)}</annotation>"


def coco_object(image, category):
    box = {"id": category, "bbox": [1, 2, 3.5, category], "category_id": category, "iscrowd": 0}
    box["area"] = 12
    points = {"keypoints": [1, 2, 2, 3, 4, category], "num_keypoints": 2}
    return {**box, **points, "image_id": image, "file_name": "x", "segments_info": [box]}


def files(root):
    images = [f"{folder}{n}.jpg" for folder in ("", "JPEGImages/") for n in "abc"]
    images += [f"SegmentationClass/{n}.png" for n in "abc"]
    manifest = [("a", "TRAIN", ["dog"]), ("b", "EVAL", ["ant"]), ("c", "TRAIN", ["dog", "cat"])]
    coco = {
        "images": [{"id": n, "file_name": f"{name}.jpg"} for n, name in enumerate("cab")],
        "annotations": [coco_object(2, 1), coco_object(0, 2), coco_object(2, 2)],
        "categories": [{"id": n, "name": f"kind{n}", "isthing": n - 1} for n in (1, 2)],
    }
    return {
        **dict.fromkeys(images, IMAGE.read_bytes()),
        "train/pos/1.txt": "Good, really.\n",
        "train/pos/10.txt": "Fine",
        "train/neg/2.txt": "Bad é",
        "test/neg/1.txt": "Dull",
        "test/pos/1.txt": "Fun",
        "list_attr_celeba.txt": "3\nBald Young\na.jpg -1  1\nb.jpg  1  1\nc.jpg -1 -1\n",
        "list_eval_partition.txt": "a.jpg 0\nb.jpg 1\nc.jpg 0\n",
        "ImageSets/Main/train.txt": "b\na\nc\n",
        "ImageSets/Segmentation/train.txt": "a\nc\n",
        "Annotations/a.xml": voc_objects(("dog", 1, 3), ("cat", 0, 4)),
        "Annotations/b.xml": voc_objects(("dog", 0, 1)),
        "Annotations/c.xml": voc_objects(("cow", 1, 2)),
        "coco.json": json.dumps(coco),
        "manifest": "\n".join(
            json.dumps(
                {
                    "source": str(root / f"{name}.jpg"),
                    "usage": usage,
                    "annotation": [{"name": each} for each in classes],
                }
            )
            for name, usage, classes in manifest
        ),
    }


def dataset_case(name, paths, options, ms, random):
    """The column names, the class names and every value, with only a corner of each image."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for path, content in files(root).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        data = getattr(ms.dataset, name)(*(str(root / p) for p in paths), shuffle=False, **options)
        found = [data.get_col_names()]
        if name == "ManifestDataset" or options.get("task") in ("Detection", "Panoptic"):
            found.append(repr(sorted(data.get_class_indexing().items())))
        for row in data.create_tuple_iterator(num_epochs=1, output_numpy=True):
            found += [value.ravel()[:40] if np.size(value) > 40 else value for value in row]
        return found


def dataset(name, *paths, **options):
    CASES.add("dataset", name, dataset_case, *paths, **options)


dataset("IMDBDataset", ".")
dataset("IMDBDataset", ".", usage="test")
dataset("CelebADataset", ".")
dataset("CelebADataset", ".", usage="train", decode=True)
dataset("ManifestDataset", "manifest", decode=True)
dataset("ManifestDataset", "manifest", class_indexing={"cat": 5})
dataset("VOCDataset", ".", decode=True)
dataset("VOCDataset", ".", task="Detection")
dataset("VOCDataset", ".", task="Detection", class_indexing={"dog": 3, "cat": 1})
for task in ("Detection", "Panoptic", "Keypoint"):
    dataset("CocoDataset", ".", "coco.json", task=task)
