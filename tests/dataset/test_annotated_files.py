"""What the recordings of MindSpore cannot show of IMDB, CelebA, manifests, VOC and COCO."""

import json

import numpy as np
import pytest
from PIL import Image

from labkit import dataset as ds
from tests.parity.cases.annotated_datasets import files

MAKERS = {
    "imdb": lambda root, **more: ds.IMDBDataset(root, **more),
    "celeba": lambda root, **more: ds.CelebADataset(root, usage="train", **more),
    "manifest": lambda root, **more: ds.ManifestDataset(root / "manifest", **more),
    "voc": lambda root, **more: ds.VOCDataset(root, "Detection", **more),
    "coco": lambda root, **more: ds.CocoDataset(root, root / "coco.json", **more),
}


@pytest.fixture
def root(tmp_path):
    for name, content in files(tmp_path).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path


def rows_of(dataset):
    return list(dataset.create_tuple_iterator(output_numpy=True))


def test_litter_is_no_review(root):
    for name in ("desktop.ini", "1.txt:Zone.Identifier", "more/3.txt"):
        (root / "test/pos" / name).parent.mkdir(exist_ok=True)
        (root / "test/pos" / name).write_text("litter")
    found = rows_of(ds.IMDBDataset(root, "test", shuffle=False))
    assert [(text.item(), label.item()) for text, label in found] == [("Fun", 1), ("Dull", 0)]


def test_classes_can_be_sampled_evenly(root):
    reviews = ds.IMDBDataset(root, sampler=ds.PKSampler(4))
    assert [label.item() for _, label in rows_of(reviews)] == [0] * 4 + [1] * 4
    dogs = MAKERS["manifest"](root, class_indexing={"dog": 7}, sampler=ds.PKSampler(3))
    assert [label.item() for _, label in rows_of(dogs)] == [7] * 3


@pytest.mark.parametrize("kind", ["celeba", "manifest", "voc", "coco"])
def test_a_broken_image_is_named(root, kind):
    for name in ("c.jpg", "JPEGImages/c.jpg"):
        (root / name).write_bytes(b"no image")
    for dataset in (MAKERS[kind](root, decode=True), MAKERS[kind](root).map(ds.vision.Decode())):
        with pytest.raises(ValueError, match=r"cannot decode .*c\.jpg"):
            rows_of(dataset)


@pytest.mark.parametrize(
    ("kind", "name", "content"),
    [
        ("imdb", "train/pos/1.txt", b"\xff"),
        ("celeba", "list_eval_partition.txt", b"a.jpg"),
        ("manifest", "manifest", b'{"source": "a.jpg"}'),
        ("voc", "Annotations/a.xml", b"<annotation>"),
        ("coco", "coco.json", b'{"images": []}'),
    ],
)
def test_a_broken_file_of_annotations_is_named(root, kind, name, content):
    (root / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        rows_of(MAKERS[kind](root))


def test_writing_to_a_row_leaves_the_annotations_as_they_are(root):
    dataset = MAKERS["coco"](root, shuffle=False)
    for _, boxes, *_ in rows_of(dataset):
        boxes[:] = 0
    assert all(boxes.all() for _, boxes, *_ in rows_of(dataset))


def test_decrypt_must_give_bytes(root):
    with pytest.raises(TypeError, match="'decrypt' must return bytes"):
        rows_of(MAKERS["coco"](root, decrypt=str))


def photographed(root, kind, orientation, size, **options):
    """Return the one image of a dataset. As stored, it is 6 wide, 4 high and white at top left."""
    stored, exif = Image.new("L", (6, 4)), Image.Exif()
    stored.putpixel((0, 0), 255)
    exif[274] = orientation
    stored.save(root / "JPEGImages/b.jpg", exif=exif, quality=100)
    for task in ("Main", "Segmentation"):
        (root / f"ImageSets/{task}/train.txt").write_text("b")
    sizes = dict(zip(("width", "height"), size, strict=False))
    if kind == "coco":
        listing = json.loads((root / "coco.json").read_text())
        listing["images"] = [{"id": 2, "file_name": "JPEGImages/b.jpg", **sizes}]
        (root / "coco.json").write_text(json.dumps(listing))
    elif kind == "voc":
        told = "".join(f"<{name}>{value}</{name}>" for name, value in sizes.items())
        text = files(root)["Annotations/b.xml"].replace("<object>", f"<size>{told}</size><object>")
        (root / "Annotations/b.xml").write_text(text)
    else:
        Image.new("P", size).save(root / "SegmentationClass/b.png")
    make = MAKERS.get(kind, ds.VOCDataset)
    image = rows_of(make(root, decode=True, **options))[0][0]
    for step in (ds.vision.Decode(), ds.vision.Decode(to_pil=True)):
        np.testing.assert_array_equal(rows_of(make(root, **options).map(step))[0][0], image)
    return image.shape[:2], np.argwhere(image[..., 0] > 128).tolist()


@pytest.mark.parametrize("kind", ["coco", "voc", "mask"])
def test_a_photo_is_turned_as_its_annotations_are(root, kind):
    assert photographed(root, kind, 6, (4, 6)) == ((6, 4), [[0, 3]])
    assert photographed(root, kind, 6, (6, 4)) == ((4, 6), [[0, 0]])
    with pytest.raises(ValueError, match=r"b\.jpg .* upright=True.* upright=False"):
        photographed(root, kind, 3, (6, 4))
    assert photographed(root, kind, 3, (6, 4), upright=True) == ((4, 6), [[3, 5]])
    assert photographed(root, kind, 3, (6, 4), upright=False) == ((4, 6), [[0, 0]])


@pytest.mark.parametrize("kind", ["coco", "voc"])
def test_annotations_without_a_size_serve_only_photos_that_are_not_turned(root, kind):
    assert photographed(root, kind, 1, ()) == ((4, 6), [[0, 0]])
    with pytest.raises(ValueError, match="upright=True"):
        photographed(root, kind, 6, ())


def test_served_programs_get_annotated_photos_as_stored(root, as_mindspore):
    assert photographed(root, "coco", 3, (6, 4)) == ((4, 6), [[0, 0]])
    assert photographed(root, "coco", 3, (6, 4), upright=True) == ((4, 6), [[3, 5]])
