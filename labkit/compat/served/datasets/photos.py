"""Datasets with a file for each image."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from labkit.compat.served.datasets.arrays import matlab_arrays
from labkit.compat.served.datasets.classes import Folder
from labkit.dataset import blocks
from labkit.dataset.arguments import as_flag
from labkit.dataset.blocks import Block
from labkit.dataset.draws import Draws
from labkit.dataset.files.folders import parsing
from labkit.dataset.plan import Reader
from labkit.dataset.sources import Source
from labkit.formats.lines import TextFile
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

T = TypeVar("T")

# Caltech 101's folders of outlines that are not named like their folders of images.
_OUTLINE_FOLDERS = {
    "Faces": "Faces_2",
    "Faces_easy": "Faces_3",
    "Motorbikes": "Motorbikes_16",
    "airplanes": "Airplanes_Side_2",
}
_CITYSCAPES_ENDINGS = {
    "instance": "instanceIds.png",
    "semantic": "labelIds.png",
    "color": "color.png",
    "polygon": "polygons.json",
}
# By downgrade and scale: how the folder of small images ends, and how their names end.
_DIV2K_ENDINGS = {
    **{(way, n): (f"{way}/X{n}", f"x{n}") for way in ("bicubic", "unknown") for n in (2, 3, 4)},
    **{(way, 4): (way, f"x4{way[0]}") for way in ("mild", "difficult", "wild")},
    ("bicubic", 8): ("x8", "x8"),
}
_LFW_FOLDERS = {"funneled": "lfw_funneled", "original": "lfw", "deepfunneled": "lfw-deepfunneled"}
_LFW_LISTS = {
    "all": ["DevTrain", "DevTest"],
    "train": ["DevTrain"],
    "test": ["DevTest"],
    "10fold": [""],
}


def caltech101(folder: Folder, target_type: str | None = None) -> Source:
    """The column `image`, and its `category`, its outline as `annotation`, or with `"all"` both."""
    target = folder.choice("target_type", target_type, "category", "annotation", "all")
    top = "101_ObjectCategories"
    names = [name for name in folder.folders_in(top) if name != "BACKGROUND_Google"]
    paths, labels = _by_class(folder, f"{top}/", names, ".jpg")
    targets: dict[str, Any] = {} if target == "annotation" else {"category": labels}
    if target != "category":
        outlines = []
        for _, name, file in (path.split("/") for path in paths):
            own = f"{_OUTLINE_FOLDERS.get(name, name)}/annotation{file[len('image') : -4]}.mat"
            outlines += matlab_arrays(folder, f"Annotations/{own}", "obj_contour")
        targets["annotation"] = outlines
    return folder.images({"image": paths}, **targets)


def caltech256(folder: Folder) -> Source:
    """The columns `image` and `label`, from a folder of JPEG files for each class."""
    paths, labels = _by_class(folder, "", folder.folders_in(""), ".jpg")
    return folder.images({"image": paths}, label=labels.astype(np.int32))


def omniglot(folder: Folder, background: bool | None = None) -> Source:
    """The columns `image` and `label`, of the background set or else of the evaluation set."""
    is_background = as_flag(folder.owner, "background", background, default=True)
    top = "images_background/" if is_background else "images_evaluation/"
    alphabets = folder.folders_in(top)
    names = [f"{each}/{sign}" for each in alphabets for sign in folder.folders_in(top + each)]
    paths, labels = _by_class(folder, top, names, ".png")
    return folder.images({"image": paths}, label=labels.astype(np.int32))


def flowers102(folder: Folder, task: str = "Classification", usage: str = "all") -> Source:
    """The columns `image` and `label`. The task `"Segmentation"` puts `segmentation` between."""
    keys = {"train": "trnid", "test": "tstid", "valid": "valid"}
    stems = {"image": "jpg/image"}
    if folder.choice("task", task, "Classification", "Segmentation") == "Segmentation":
        stems["segmentation"] = "segmim/segmim"
    chosen = [keys[part] for part in folder.parts(usage, *keys)]
    numbers = np.concatenate(matlab_arrays(folder, "setid.mat", *chosen), axis=None)
    (labels,) = matlab_arrays(folder, "imagelabels.mat", "labels")
    paths = {name: [f"{stem}_{n:05}.jpg" for n in numbers] for name, stem in stems.items()}
    return folder.images(paths, label=labels.ravel()[numbers - 1].astype(np.uint32) - 1)


def food101(folder: Folder, usage: str | None = None) -> Source:
    """The columns `image` and `label`, which is the name of the dish."""

    def entry(line: str) -> tuple[str, str]:
        dish, number = line.split("/")
        return f"images/{dish}/{number}.jpg", dish

    lists = [f"meta/{part}.txt" for part in folder.parts(usage, "train", "test")]
    rows = [row for name in lists for row in _listed(folder, name, entry, "apple_pie/1005649")]
    return folder.images({"image": [r[0] for r in rows]}, label=np.array([r[1] for r in rows]))


def places365(folder: Folder, usage: str | None = None, small: bool = True) -> Source:
    """The columns `image` and `label`. `small` chooses the images of 256 × 256 pixels."""
    part = folder.choice("usage", usage, "train-standard", "train-challenge", "val")
    size = "256" if as_flag(folder.owner, "small", small, default=True) else "large"
    top = f"val_{size}" if part == "val" else f"data_{size}_{part.removeprefix('train-')}"

    def entry(path: str, label: str) -> tuple[str, int]:
        return f"{top}/{path.lstrip('/')}", int(label)

    folder.path(top)
    rows = list(_listed(folder, f"places365_{part.replace('-', '_')}.txt", entry, "/a/inn/1.jpg 0"))
    labels = np.array([label for _, label in rows], np.uint32)
    return folder.images({"image": [path for path, _ in rows]}, label=labels)


def cityscapes(
    folder: Folder, usage: str = "train", quality_mode: str = "fine", task: str = "instance"
) -> Source:
    """The columns `image` and `task`, which is an image too, or JSON text for `"polygon"`."""
    for name, value in (("usage", usage), ("quality_mode", quality_mode), ("task", task)):
        checks.instance(folder.owner, name, value, str)
    is_fine = folder.choice("quality_mode", quality_mode, "fine", "coarse") == "fine"
    top, second = ("gtFine", "test") if is_fine else ("gtCoarse", "train_extra")
    ending = _CITYSCAPES_ENDINGS[folder.choice("task", task, *_CITYSCAPES_ENDINGS)]
    stems = [
        f"{part}/{city}/{name[: -len('_leftImg8bit.png')]}"
        for part in folder.parts(usage, "train", second, "val")
        for city in folder.folders_in(f"leftImg8bit/{part}")
        for name in folder.files_in(f"leftImg8bit/{part}/{city}", "_leftimg8bit.png")
    ]
    images = {"image": [f"leftImg8bit/{stem}_leftImg8bit.png" for stem in stems]}
    targets = [str(folder.path(f"{top}/{stem}_{top}_{ending}")) for stem in stems]
    if task == "polygon":
        return _WithPolygons(folder.images(images), folder, targets)
    return folder.images(images | {"task": targets})


class _WithPolygons(Source):
    """Images, each with a JSON file that is read when its row is."""

    is_indexed = True

    def __init__(self, images: Source, folder: Folder, paths: list[str]) -> None:
        super().__init__(images.name, ("image", "task"))
        self._images, self._paths = images, [folder.root / path for path in paths]

    def size(self) -> int:
        return self._images.size()

    @property
    def most_rows_at_once(self) -> int | None:
        return self._images.most_rows_at_once

    def reader(self, draws: Draws) -> Reader:
        read = self._images.reader(draws)

        def with_texts(rows: Array) -> Block:
            return *read(rows), blocks.to_column([self._text(row) for row in rows.tolist()])

        return with_texts

    def _text(self, row: int) -> Array:
        with parsing(self.name, self._paths[row]):
            shapes = json.loads(self._paths[row].read_bytes())
        return np.array(
            json.dumps(shapes, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
        )


def div2k(
    folder: Folder, usage: str = "train", downgrade: str = "bicubic", scale: int = 2
) -> Source:
    """The columns `hr_image` and `lr_image`: a photo, and a copy that is `scale` times smaller."""
    for name, value in (("usage", usage), ("downgrade", downgrade)):
        checks.instance(folder.owner, name, value, str)
    way = folder.choice("downgrade", downgrade, *dict.fromkeys(way for way, _ in _DIV2K_ENDINGS))
    checks.integer(folder.owner, "scale", scale)
    checks.one_of(folder.owner, "scale", scale, [n for each, n in _DIV2K_ENDINGS if each == way])
    small, mark = _DIV2K_ENDINGS[way, scale]
    paths: dict[str, list[str]] = {"hr_image": [], "lr_image": []}
    for part in folder.parts(usage, "train", "valid"):
        for name in folder.files_in(f"DIV2K_{part}_HR", ".png"):
            paths["hr_image"].append(f"DIV2K_{part}_HR/{name}")
            copy = folder.path(f"DIV2K_{part}_LR_{small}/{name[:-4]}{mark}.png")
            paths["lr_image"].append(str(copy))
    return folder.images(paths)


def lfw(
    folder: Folder, task: str | None = None, usage: str | None = None, image_set: str | None = None
) -> Source:
    """The columns `image` and `label`; for `"pairs"`, `image1`, `image2`, and 1 for one person."""
    task = folder.choice("task", task, "people", "pairs")
    lists = [f"{task}{end}.txt" for end in _LFW_LISTS[folder.choice("usage", usage, *_LFW_LISTS)]]
    top = folder.path(_LFW_FOLDERS[folder.choice("image_set", image_set, *_LFW_FOLDERS)])

    def face(name: str, number: str | int) -> str:
        return f"{top}/{name}/{name}_{int(number):04}.jpg"

    def person(*cells: str) -> list[tuple[Any, ...]]:
        name, count = cells
        return [(face(name, n + 1), folder.classes[name]) for n in range(int(count))]

    def pair(*cells: str) -> list[tuple[Any, ...]]:
        first, one, second, other = cells if len(cells) == 4 else (*cells[:2], cells[0], *cells[2:])
        return [(face(first, one), face(second, other), len(cells) == 3)]

    entry, example, names = pair, "Abel_Pacheco 1 4", ["image1", "image2"]
    if task == "people":
        people = _listed(folder, "lfw-names.txt", lambda name, count: name, "Abel_Pacheco 4")
        folder.classes = {name: label for label, name in enumerate(people)}
        entry, example, names = person, "Abel_Pacheco 4", ["image"]

    def unless_counts(*cells: str) -> list[tuple[Any, ...]]:
        return [] if cells[0].isdigit() else entry(*cells)

    rows = [
        r for name in lists for own in _listed(folder, name, unless_counts, example) for r in own
    ]
    paths: Mapping[str, list[str]] = {name: [r[n] for r in rows] for n, name in enumerate(names)}
    return folder.images(paths, label=np.array([row[-1] for row in rows], np.uint32))


def _by_class(folder: Folder, top: str, names: list[str], ending: str) -> tuple[list[str], Array]:
    """Return the paths and labels of the images in a folder for each class."""
    folder.classes = {name: label for label, name in enumerate(names)}
    files = {name: folder.files_in(top + name, ending) for name in names}
    paths = [f"{top}{name}/{file}" for name in names for file in files[name]]
    return paths, np.arange(len(names)).repeat([len(own) for own in files.values()])


def _listed(folder: Folder, name: str, entry: Callable[..., T], example: str) -> Iterator[T]:
    """Yield `entry` of the words of each line that has any."""
    file = TextFile(folder.path(name))
    for line in file.lines():
        try:
            if words := line.text.split():
                yield entry(*words)
        except (TypeError, ValueError, LookupError):
            raise ValueError(
                f"{folder.owner}: {file.path}, line {line.number}: expected a known entry such "
                f"as {example!r}, but found {checks.describe(line.text.strip())}."
            ) from None
