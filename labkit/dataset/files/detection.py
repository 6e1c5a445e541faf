"""Pascal VOC and COCO. Boxes are (x, y, width, height), and each object's numbers have a row."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.blocks import Column
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.dataset import Dataset
from labkit.dataset.files.annotated import PathLike
from labkit.dataset.files.folders import as_file, as_folder, parsing
from labkit.dataset.files.images import Decrypt, ImageFiles, class_numbers
from labkit.dataset.row_choice import sampled
from labkit.formats.images import Pose, pose_of, without_orientation
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import is_served

_Size = tuple[float, float] | None

_VOC_COLUMNS = ("bbox", "label", "difficult", "truncate")
_COCO_COLUMNS = {
    "Detection": ("bbox", "category_id", "iscrowd"),
    "Panoptic": ("bbox", "category_id", "iscrowd", "area"),
    "Keypoint": ("keypoints", "num_keypoints"),
}


def _tables(images: Collection[list[dict[str, Any]]], keys: Iterable[str]) -> dict[str, Column]:
    """Return a column for each key, from the objects of each image."""

    def table(objects: list[dict[str, Any]], key: str) -> Array:
        dtype = np.float32 if key in ("bbox", "keypoints") else np.uint32
        return np.array([each[key] for each in objects], dtype).reshape(len(objects), -1)

    return {key: blocks.to_column([table(objects, key) for objects in images]) for key in keys}


class _AnnotatedImages(ImageFiles):
    """Images that stay under their boxes and masks, whatever their EXIF orientation.

    Some labelling tools show a photo upright, and others as it is stored. The (width, height) that
    the annotations record, in `sizes` or as a mask's, tells which, if the two differ.
    """

    def __init__(self, *arguments: Any, sizes: Sequence[_Size], upright: bool | None) -> None:
        super().__init__(*arguments)
        self._sizes = sizes
        self._upright = None if upright is None else checks.boolean(self.name, "upright", upright)

    def _files(self, rows: list[int], paths: list[list[str]]) -> list[list[Array]]:
        columns = super()._files(rows, paths)
        if self._upright is None and is_served():
            return columns
        for at, row in enumerate(rows):
            poses = []
            for own, files in zip(paths, columns, strict=True):
                with self._naming(own[at]):
                    poses.append(pose_of(files[at]))
            for own, files, pose in zip(paths, columns, poses, strict=True):
                if pose.orientation == 1:
                    continue
                upright = self._is_drawn_upright(own[at], row, poses)
                if not upright or is_served():  # Decoders would do the opposite.
                    with self._naming(own[at]):
                        plain = without_orientation(files[at], upright)
                    files[at] = np.frombuffer(bytearray(plain), np.uint8)
        return columns

    def _is_drawn_upright(self, path: str, row: int, poses: list[Pose]) -> bool:
        if self._upright is not None:
            return self._upright
        image, *masks = poses
        if masks and masks[0] == image:
            return True
        size = masks[0].upright if masks else self._sizes[row]
        if (size == image.upright) == (size == image.stored):
            raise ValueError(
                f"{self.name}: {path} has the EXIF orientation {image.orientation}, and its "
                "annotations do not show which way they were drawn. Give upright=True if on the "
                "picture as viewers turn it, or upright=False if on the pixels as they are stored."
            )
        return size == image.upright


def _size(width: Any, height: Any) -> _Size:
    try:
        return float(width), float(height)
    except (TypeError, ValueError):  # Annotations need not record it.
        return None


class VOCDataset(Dataset):
    """Pascal VOC. It **shuffles**.

    `"Segmentation"` has the columns `image` and `target`. `"Detection"` has `image`, `bbox`,
    `label`, `difficult` and `truncate`, and leaves out images without an object of a known class.

    `upright` says whether boxes and masks were drawn on photos turned by their EXIF orientation. By
    default, the size that the annotations record tells.
    """

    def __init__(
        self,
        dataset_dir: PathLike,
        task: str = "Segmentation",
        usage: str = "train",
        class_indexing: Mapping[str, int] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        decode: bool = False,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: DatasetCache | None = None,
        extra_metadata: bool = False,
        decrypt: Decrypt = None,
        *,
        upright: bool | None = None,
    ) -> None:
        owner = "VOCDataset"
        check_cache(owner, cache)
        checks.unsupported(owner, extra_metadata=extra_metadata or None)
        root = as_folder(owner, dataset_dir).absolute()
        checks.instance(owner, "usage", usage, str)
        checks.instance(owner, "task", task, str)
        detects = checks.one_of(owner, "task", task, ("Segmentation", "Detection")) == "Detection"
        if class_indexing is not None and not detects:
            raise ValueError(f"{owner}: 'class_indexing' is for the task 'Detection'.")
        listing = root / "ImageSets" / ("Main" if detects else "Segmentation") / f"{usage}.txt"
        if not listing.is_file():
            raise ValueError(f"{owner}: the usage {usage!r} needs the file {listing}.")
        names = listing.read_text("utf-8-sig").split()
        notes = {n: _annotations(root / "Annotations" / f"{n}.xml") for n in names if detects}
        objects = {name: listed for name, (listed, _) in notes.items()}
        found = (each["name"] for listed in objects.values() for each in listed)
        self._classes = labels = class_numbers(owner, class_indexing, found)
        for name, label in labels.items():  # Its column is unsigned.
            checks.integer(owner, f"class_indexing[{name!r}]", label, 0)
        masks, tables = {"target": [f"SegmentationClass/{n}.png" for n in names]}, {}
        if detects:
            known = {
                name: [{**e, "label": labels[e["name"]]} for e in listed if e["name"] in labels]
                for name, listed in objects.items()
            }
            names = [name for name in known if known[name]]
            masks, tables = {}, _tables([known[name] for name in names], _VOC_COLUMNS)
        sizes = [notes[name][1] for name in names if detects]
        paths = {"image": [f"JPEGImages/{name}.jpg" for name in names], **masks}
        source = _AnnotatedImages(
            owner,
            root,
            paths,
            tables,
            decode,
            decrypt,
            num_parallel_workers,
            sizes=sizes,
            upright=upright,
        )
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))

    def get_class_indexing(self) -> dict[str, int]:
        """Return the label of each class, by its name."""
        return dict(self._classes)


def _annotations(path: Path) -> tuple[list[dict[str, Any]], _Size]:
    with parsing("VOCDataset", path):
        tree = ElementTree.parse(path)
        size = _size(tree.findtext("size/width"), tree.findtext("size/height"))
        return list(map(_object, tree.iterfind("object"))), size


def _object(node: ElementTree.Element) -> dict[str, Any]:
    corners = ("xmin", "ymin", "xmax", "ymax")
    left, top, right, bottom = (float(node.findtext(f"bndbox/{c}", "0")) for c in corners)
    if not (0 <= left < right and 0 <= top < bottom and node.findtext("name")):
        raise ValueError("an object lacks its name, or a box of a valid size and place")
    return {
        "name": node.findtext("name"),
        "bbox": (left, top, right - left, bottom - top),
        "difficult": int(node.findtext("difficult") or 0),
        "truncate": int(node.findtext("truncated") or 0),
    }


class CocoDataset(Dataset):
    """The images of COCO that have annotations. It **shuffles**.

    After `image`, `"Detection"` has the columns `bbox`, `category_id` and `iscrowd`; `"Panoptic"`
    has those and `area`; and `"Keypoint"` has `keypoints` and `num_keypoints`. `upright` is as for
    `VOCDataset`.
    """

    def __init__(
        self,
        dataset_dir: PathLike,
        annotation_file: PathLike,
        task: str = "Detection",
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        decode: bool = False,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: DatasetCache | None = None,
        extra_metadata: bool = False,
        decrypt: Decrypt = None,
        *,
        upright: bool | None = None,
    ) -> None:
        owner = "CocoDataset"
        check_cache(owner, cache)
        lacked = task if task in ("Stuff", "Captioning") else None
        checks.unsupported(owner, task=lacked, extra_metadata=extra_metadata or None)
        checks.instance(owner, "task", task, str)
        keys = _COCO_COLUMNS[checks.one_of(owner, "task", task, _COCO_COLUMNS)]
        root = as_folder(owner, dataset_dir).absolute()
        listing = as_file(owner, "annotation_file", annotation_file)
        with parsing(owner, listing):
            content, is_panoptic = json.loads(listing.read_bytes()), task == "Panoptic"
            objects: dict[int, list[Any]] = defaultdict(list)
            for entry in content["annotations"]:
                objects[entry["image_id"]] += entry["segments_info"] if is_panoptic else [entry]
            images = [image for image in content["images"] if objects[image["id"]]]
            paths = {"image": [image["file_name"] for image in images]}
            sizes = [_size(image.get("width"), image.get("height")) for image in images]
            tables = _tables([objects[image["id"]] for image in images], keys)
            self._classes = {
                each["name"]: [each["id"], each["isthing"]] if is_panoptic else [each["id"]]
                for each in content.get("categories", ())
            }
        source = _AnnotatedImages(
            owner,
            root,
            paths,
            tables,
            decode,
            decrypt,
            num_parallel_workers,
            sizes=sizes,
            upright=upright,
        )
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))

    def get_class_indexing(self) -> dict[str, Any]:
        """Return [id] for each category's name; for `"Panoptic"`, [id, whether it is a thing]."""
        return dict(self._classes)
