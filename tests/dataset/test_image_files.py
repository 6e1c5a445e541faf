"""Folders of images, and CIFAR's files."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from labkit import dataset as ds
from labkit.dataset.files import images as image_files

reusing_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def rows_of(dataset):
    return list(dataset.create_tuple_iterator(output_numpy=True))


def write(root, name, content):
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content) if isinstance(content, bytes) else content.save(path)
    return path


def noise(size=8):
    return Image.fromarray(np.random.default_rng(0).integers(256, size=(size, size, 3), dtype="u1"))


@pytest.fixture
def folder(tmp_path):
    for number, name in enumerate(["b/2.jpg", "b/10.JPG", "a/1.png", "C/1.jpg", "top.jpg"]):
        write(tmp_path, name, bytes([number]))
    (tmp_path / "a0").mkdir()
    return tmp_path


def bytes_and_labels(folder, **arguments):
    dataset = ds.ImageFolderDataset(folder, **({"shuffle": False} | arguments))
    return [(*image.tolist(), label.item()) for image, label in rows_of(dataset)]


def test_labels_and_order_are_mindspores_whatever_litter_there_is(folder):
    litter = [".ipynb_checkpoints/x.jpg", "__MACOSX/a/._1.png", "a/Thumbs.db", "a/._1.png"]
    for name in (*litter, "b/.ipynb_checkpoints/2.jpg", "b/desktop.ini", "b/.DS_Store"):
        write(folder, name, b"litter")
    dataset = ds.ImageFolderDataset(folder)
    assert dataset.get_class_indexing() == {"C": 0, "a": 1, "a0": 2, "b": 3}
    assert (dataset.num_classes(), dataset.output_types()) == (4, [np.uint8, np.int32])
    assert bytes_and_labels(folder) == [(3, 0), (2, 1), (1, 3), (0, 3)]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"extensions": [".jpg"]}, [(3, 0), (1, 3), (0, 3)]),
        ({"extensions": ["PNG"]}, [(2, 1)]),
        ({"class_indexing": {"b": 7, "a": 9}}, [(2, 9), (1, 7), (0, 7)]),
        ({"num_shards": 2, "shard_id": 1}, [(2, 1), (0, 3)]),
        ({"sampler": ds.PKSampler(2, num_samples=3), "shuffle": None}, [(3, 0), (3, 0), (2, 1)]),
        ({"decrypt": lambda path: path[-2:].encode(), "num_samples": 1}, [(*b"pg", 0)]),
    ],
)
def test_arguments_choose_files_and_labels(folder, arguments, expected):
    assert bytes_and_labels(folder, **arguments) == expected


def test_every_kind_of_image_is_read_as_rgb(tmp_path):
    modes = ["L", "LA", "P", "RGB", "RGBA"]
    for mode in modes:
        write(tmp_path, f"a/{modes.index(mode)}.png", noise().convert(mode))
    write(tmp_path, "b/photo.JPG", Image.new("L", (5, 4), 80))
    *images, (photo, _) = rows_of(ds.ImageFolderDataset(tmp_path, shuffle=False, decode=True))
    for mode, (image, _) in zip(modes, images, strict=True):
        np.testing.assert_array_equal(image, noise().convert(mode).convert("RGB"))
    np.testing.assert_array_equal(photo, np.full((4, 5, 3), 80))


def test_threads_keep_images_with_their_labels(tmp_path):
    for label in range(6):
        write(tmp_path, f"{label}/x.bmp", Image.new("RGB", (64, 64), (label, 0, 0)))
    dataset = ds.ImageFolderDataset(tmp_path, decode=True, num_parallel_workers=3)
    ((images, labels),) = rows_of(dataset.batch(6))
    assert images[:, 0, 0, 0].tolist() == labels.tolist() != list(range(6))


@pytest.mark.parametrize("kept", [0, 20, 900])
def test_a_broken_image_is_named(tmp_path, kept):
    whole = write(tmp_path, "a/1.jpg", noise(64)).read_bytes()
    write(tmp_path, "a/2.jpg", whole[:kept])
    with pytest.raises(ValueError, match=r"cannot decode .*2\.jpg"):
        rows_of(ds.ImageFolderDataset(tmp_path, decode=True))
    with pytest.raises(ValueError, match=r"cannot decode .*2\.jpg"):
        rows_of(ds.ImageFolderDataset(tmp_path).map(ds.vision.Decode(), "image").batch(2))


def test_a_removed_image_and_a_name_for_bytes_are_explained(folder):
    dataset = ds.ImageFolderDataset(folder)
    (folder / "a/1.png").unlink()
    with pytest.raises(FileNotFoundError, match="make the dataset again"):
        rows_of(dataset)
    with pytest.raises(ValueError, match="read_bytes"):
        ds.vision.Decode()("photo.png")


def test_folders_within_a_class_are_read_or_left_out_only_as_asked(folder):
    write(folder, "a/more/deeper/1.png", b"\x07")
    (folder / "a/more/loop").symlink_to(folder / "a")
    with pytest.raises(ValueError, match=r"deeper.1\.png .*recursive=True.*recursive=False"):
        ds.ImageFolderDataset(folder)
    assert bytes_and_labels(folder, recursive=True) == [(3, 0), (2, 1), (7, 1), (1, 3), (0, 3)]
    assert bytes_and_labels(folder, recursive=False) == [(3, 0), (2, 1), (1, 3), (0, 3)]
    assert bytes_and_labels(folder, extensions=[".jpg"]) == [(3, 0), (1, 3), (0, 3)]


def test_served_programs_leave_out_folders_within_a_class(folder, as_mindspore):
    write(folder, "a/more/1.png", b"x")
    with pytest.warns(UserWarning, match="recursive=True"):
        assert len(ds.ImageFolderDataset(folder)) == 4


def test_stray_files_are_warned_of_early(folder):
    write(folder, "b/notes.txt", b"x")
    with pytest.warns(UserWarning, match=r"notes\.txt, are not named as images"):
        ds.ImageFolderDataset(folder, class_indexing={"b": 0})


def test_a_wrong_folder_is_explained(folder, tmp_path_factory):
    with pytest.raises(ValueError, match="has no folder"):
        ds.ImageFolderDataset(folder / "a")
    with pytest.raises(ValueError, match="Did you mean 'C'"):
        ds.ImageFolderDataset(folder, class_indexing={"c": 0})
    outer = tmp_path_factory.mktemp("outer")
    write(outer, "train/cat/1.jpg", b"x")
    with pytest.raises(ValueError, match=r"If 'cat' is a class, give .*train"):
        ds.ImageFolderDataset(outer)


def records(images, *labels):
    planes = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
    return np.column_stack([*labels, planes]).astype(np.uint8).tobytes()


def cifar_images(count, seed=0):
    return np.random.default_rng(seed).integers(256, size=(count, 32, 32, 3), dtype=np.uint8)


@settings(reusing_files, max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 99)), min_size=1, max_size=5))
def test_cifar100_comes_back(tmp_path, labels):
    images = cifar_images(len(labels), labels[0][1])
    write(tmp_path, "train.bin", records(images, *zip(*labels, strict=True)))
    dataset = ds.Cifar100Dataset(tmp_path, shuffle=False)
    ((read, *read_labels),) = rows_of(dataset.batch(5))
    assert dataset.get_col_names() == ["image", "coarse_label", "fine_label"]
    np.testing.assert_array_equal(read, images)
    np.testing.assert_array_equal(np.transpose(read_labels), labels)


def test_cifar10_usage_picks_files_in_the_unpacked_folder(tmp_path):
    images = cifar_images(6)
    for n, name in enumerate(["data_batch_1.bin", "data_batch_2.bin", "test_batch.bin"]):
        content = records(images[2 * n : 2 * n + 2], [2 * n, 2 * n + 1])
        write(tmp_path, f"cifar-10-batches-bin/{name}", content)
    write(tmp_path, "cifar-10-batches-bin/._data_batch_1.bin", b"litter")
    for usage, expected in (("train", [0, 1, 2, 3]), ("test", [4, 5]), (None, list(range(6)))):
        ((read, labels),) = rows_of(ds.Cifar10Dataset(tmp_path, usage).batch(6))
        assert (sorted(labels), labels.dtype) == (expected, np.uint32)
        np.testing.assert_array_equal(read, images[labels])
    assert len(ds.Cifar10Dataset(tmp_path, sampler=ds.PKSampler(3))) == 18


@settings(reusing_files, max_examples=30)
@given(st.integers(0, 2 * 3073 - 1).filter(lambda size: size != 3073), st.integers(10, 255))
def test_a_damaged_cifar_file_is_named(tmp_path, size, label):
    write(tmp_path, "test_batch.bin", records(cifar_images(2), [0, 1])[:size])
    with pytest.raises(ValueError, match=r"test_batch\.bin is cut short"):
        ds.Cifar10Dataset(tmp_path)
    write(tmp_path, "test_batch.bin", records(cifar_images(2), [0, label]))
    with pytest.raises(ValueError, match=f"record 1 has the label {label}"):
        ds.Cifar10Dataset(tmp_path)


def test_cifars_python_version_is_explained(tmp_path):
    write(tmp_path, "data_batch_1", b"\x80\x02}")
    with pytest.raises(FileNotFoundError, match="binary version"):
        ds.Cifar10Dataset(tmp_path)


def test_large_images_are_shrunk_a_few_at_a_time(tmp_path, monkeypatch):
    for label in range(40):
        write(tmp_path, f"{label:02}/x.png", Image.new("RGB", (600, 600), (label, 0, 0)))
    monkeypatch.setattr(image_files, "_PIECE_BYTES", 1)
    dataset = ds.ImageFolderDataset(tmp_path, decode=True).map(ds.vision.Resize((2, 2))).batch(40)
    dataset.take(1).output_shapes()  # Loads the libraries.
    tracemalloc.start()
    ((images, labels),) = rows_of(dataset)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert images[:, 0, 0, 0].tolist() == labels.tolist()
    assert peak < 40 * 600 * 600 * 3 / 2
