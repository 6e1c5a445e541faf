import functools
import gzip
import hashlib
import http.server
import struct
import threading

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from labkit.dataset import FashionMnistDataset, MnistDataset, fashion, fashion_mnist

PIXELS = bytes(range(12))
IMAGE_FILE = struct.pack(">4I", 2051, 2, 2, 3) + PIXELS
LABEL_FILE = struct.pack(">2I", 2049, 2) + bytes([7, 3])
IMAGE_NAME, LABEL_NAME = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"


def whole(dataset):
    return next(dataset.batch(10**5).create_tuple_iterator(output_numpy=True))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / IMAGE_NAME).write_bytes(IMAGE_FILE)
    (tmp_path / LABEL_NAME).write_bytes(LABEL_FILE)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        (IMAGE_NAME, bytes),
        (IMAGE_NAME, gzip.compress),
        (f"{IMAGE_NAME}.gz", gzip.compress),
        (f"{IMAGE_NAME}.gz", bytes),
        ("t10k-images.idx3-ubyte", bytes),
        (f"{IMAGE_NAME}/{IMAGE_NAME}", bytes),
    ],
)
def test_files_as_people_unpack_them(folder, name, pack):
    (folder / IMAGE_NAME).unlink()
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(pack(IMAGE_FILE))
    images, labels = whole(MnistDataset(folder, shuffle=False))
    assert (images.shape, images.tobytes()) == ((2, 2, 3, 1), PIXELS)
    np.testing.assert_array_equal(labels, np.uint32([7, 3]), strict=True)


def test_usage_picks_among_both_splits():
    sizes = [len(MnistDataset(fashion.SAMPLE_FOLDER, usage)) for usage in ("train", "test", None)]
    assert sizes == [6000, 1000, 7000]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "not an IDX file"),
        (b"<!DOCTYPE html><html>", "starts with b'<!DOCTYPE html>"),
        (LABEL_FILE, "not an IDX file of bytes with 3 axes"),
        (IMAGE_FILE[:-1], "12 bytes, but it holds only 11"),
        (IMAGE_FILE + b"\n", "12 bytes, but it holds more"),
        (struct.pack(">4I", 2051, *[2**32 - 1] * 3), "but it holds only 0"),
        (gzip.compress(IMAGE_FILE, mtime=0)[:-5], "damaged gzip file"),
        (struct.pack(">4I", 2051, 1, 4, 3) + PIXELS, "holds 1 images, but .* holds 2 labels"),
    ],
)
def test_a_damaged_file_is_named(folder, content, words):
    (folder / IMAGE_NAME).write_bytes(content)
    with pytest.raises(ValueError, match=f"{IMAGE_NAME} .*{words}"):
        MnistDataset(folder)


def test_missing_files_are_named(folder):
    with pytest.raises(FileNotFoundError, match="no file train-images-idx3-ubyte or"):
        MnistDataset(folder, "train")
    with pytest.raises(ValueError, match="must be a folder"):
        MnistDataset(folder / "absent")


@pytest.mark.parametrize(("split", "per_class"), [("train", 600), ("test", 100)])
def test_the_sample_is_the_start_of_each_class_of_the_full_set(split, per_class):
    images, labels = whole(fashion_mnist(split, shuffle=False))
    assert (images.shape[1:], images.dtype) == ((28, 28, 1), np.uint8)
    assert np.bincount(labels).tolist() == [per_class] * 10
    if not fashion.DEBIAN_FOLDER.exists():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    all_images, all_labels = whole(fashion_mnist(split, full=True, shuffle=False))
    assert len(all_labels) == 100 * per_class
    for label in range(10):
        expected = all_images[all_labels == label][:per_class]
        np.testing.assert_array_equal(images[labels == label], expected)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server that stands in for Zalando's, on a machine without Debian's copy."""
    served = tmp_path / "served"
    served.mkdir()
    for name, content in ((IMAGE_NAME, IMAGE_FILE), (LABEL_NAME, LABEL_FILE)):
        (served / f"{name}.gz").write_bytes(packed := gzip.compress(content))
        monkeypatch.setitem(
            fashion.CHECKSUMS, f"{name}.gz", f"md5:{hashlib.md5(packed).hexdigest()}"
        )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(fashion, "DOWNLOAD_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(fashion, "DEBIAN_FOLDER", tmp_path / "absent")
        monkeypatch.setenv("LABKIT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        server.shutdown()


def test_download_shows_progress_and_happens_once(mirror, capsys):
    assert whole(fashion_mnist("test", full=True))[0].tobytes() == PIXELS
    assert "100%" in capsys.readouterr().err
    (mirror / f"{IMAGE_NAME}.gz").unlink()
    assert len(fashion_mnist("test", full=True)) == 2


def test_a_wrong_or_failed_download_is_refused_and_not_kept(mirror, tmp_path):
    (mirror / f"{IMAGE_NAME}.gz").write_bytes(b"something else")
    with pytest.raises(ValueError, match="does not match the known hash"):
        fashion_mnist("test", full=True)
    with pytest.raises(OSError, match=r"could not download .* use full=False"):
        fashion_mnist("train", full=True)
    assert not list((tmp_path / "cache").rglob("*.gz"))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, 15),
    st.integers(1, 255),
    st.sampled_from([bytes, lambda b: gzip.compress(b, mtime=0)]),
)
def test_no_damage_to_a_header_goes_unnoticed(folder, place, flipped_bits, pack):
    damaged = bytearray(IMAGE_FILE)
    damaged[place] ^= flipped_bits
    (folder / IMAGE_NAME).write_bytes(pack(damaged))
    with pytest.raises(ValueError, match=IMAGE_NAME):
        MnistDataset(folder)


def test_a_fashion_folder_is_read_alike_and_takes_samplers(folder):
    images, labels = whole(FashionMnistDataset(folder, sampler=[1, 0]))
    assert (images[::-1].tobytes(), labels.tolist()) == (PIXELS, [3, 7])
