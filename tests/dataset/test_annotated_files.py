"""What the recordings of MindSpore cannot show of IMDB, CelebA, manifests, VOC and COCO."""

import pytest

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
