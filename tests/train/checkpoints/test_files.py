"""Checkpoint files: those of real releases, our own, and damaged ones."""

import json
import os
import pickle
import resource
import signal
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import labkit as lk
from labkit import load_checkpoint, nn, save_checkpoint
from labkit.formats.checkpoints import ckpt_layout, ckpt_writer, files
from labkit.formats.checkpoints.contents import Contents, bytes_of

SAMPLES = Path(__file__).parents[2] / "data" / "checkpoints"
RELEASES = ["1.0.0", "2.0.0", "2.10.0"]


def exactly(values):
    """Bits, types and shapes, in a form that compares."""
    tensors = {n: v.astorch() if isinstance(v, lk.Tensor) else v for n, v in values.items()}
    return {
        name: v if isinstance(v, str) else (v.dtype, v.shape, bytes(bytes_of(v)))
        for name, v in tensors.items()
    }


def expected_types(release):
    listed = json.loads((SAMPLES / f"mindspore-{release}" / "dtypes_expected.json").read_text())
    return {
        name: each["value"]
        if each["dtype"] == "str"
        else torch.tensor(each["value"], dtype=getattr(torch, each["dtype"]))
        for name, each in listed.items()
    }


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv, self.bn = nn.Conv2d(1, 4, 3, pad_mode="valid"), nn.BatchNorm2d(4)
        self.relu, self.flatten, self.fc = nn.ReLU(), nn.Flatten(), nn.Dense(144, 3)

    def construct(self, x):
        return self.fc(self.flatten(self.relu(self.bn(self.conv(x)))))


@pytest.mark.parametrize("release", RELEASES)
def test_every_type_of_a_release_loads_bit_for_bit(release):
    loaded = load_checkpoint(SAMPLES / f"mindspore-{release}" / "dtypes.ckpt")
    assert exactly(loaded) == exactly(expected_types(release))


@pytest.mark.parametrize(
    ("release", "name"), [*((each, "train") for each in RELEASES), ("2.10.0", "crc")]
)
def test_a_trained_network_loads(release, name):
    folder, net = SAMPLES / f"mindspore-{release}", Net()
    expected = np.load(folder / "train_expected.npz")
    loaded = load_checkpoint(folder / f"{name}.ckpt", net, filter_prefix=["epoch_num", "step_num"])
    for key, parameter in loaded.items():
        assert parameter.asnumpy().tobytes() == expected[f"param/{key}"].tobytes()
    if "logits" in expected:
        logits = net(lk.Tensor(expected["x"])).asnumpy()
        np.testing.assert_allclose(logits, expected["logits"], atol=1e-5)


def test_a_step_has_the_names_that_mindspore_saves(tmp_path):
    net = Net()
    model = lk.Model(net, nn.CrossEntropyLoss(), nn.Momentum(net.trainable_params(), 0.05, 0.9))
    save_checkpoint(
        model.train_network, tmp_path / "a", append_dict={"epoch_num": 2, "step_num": 8}
    )
    ours, theirs = map(load_checkpoint, (tmp_path / "a", SAMPLES / "mindspore-2.10.0" / "train"))
    assert {n: (p.dtype, p.shape) for n, p in ours.items()} == {
        n: (p.dtype, p.shape) for n, p in theirs.items()
    }


def test_slices_are_joined_and_written(tmp_path, monkeypatch):
    loaded = load_checkpoint(SAMPLES / "sliced.ckpt")
    assert loaded["w"].tolist() == [[0, 1, 2], [3, 4, 5]]
    monkeypatch.setattr(ckpt_writer, "SLICE_BYTES", 12)
    save_checkpoint(loaded, tmp_path / "a")
    assert (tmp_path / "a.ckpt").read_bytes().count(b"\x08\x02\x08\x03\x12\x07Float32") == 2
    assert exactly(load_checkpoint(tmp_path / "a")) == exactly(loaded)


JUDGE = """
import json, sys, mindspore as ms
_, path, crc = sys.argv
loaded = ms.load_checkpoint(path, crc_check=bool(crc), format=path.split(".")[-1])
listed = lambda p: (p.astype(ms.float32) if p.dtype == ms.bfloat16 else p).asnumpy().tolist()
print(json.dumps({n: p if isinstance(p, str) else listed(p) for n, p in loaded.items()}))
"""


@pytest.mark.skipif("LABKIT_MINDSPORE_PYTHON" not in os.environ, reason="needs MindSpore 2.10")
@pytest.mark.parametrize(
    ("name", "crc"), [("a.ckpt", ""), ("a.ckpt", "crc"), ("a.safetensors", "")]
)
def test_mindspore_loads_ours(name, crc, tmp_path):
    values = expected_types("2.10.0")
    if name.endswith("safetensors"):
        values = {key: value for key, value in values.items() if not isinstance(value, str)}
    unusual = {"none": torch.zeros(0, 2), "complex": torch.ones(1, dtype=torch.complex64)}
    contents = (
        Contents(values | unusual, {"run": torch.ones(3)}) if "ckpt" in name else Contents(values)
    )
    files.write(tmp_path / name, contents, bool(crc))
    command = [os.environ["LABKIT_MINDSPORE_PYTHON"], "-c", JUDGE, tmp_path / name, crc]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    expected = {n: v if isinstance(v, str) else v.tolist() for n, v in values.items()}
    assert json.loads(printed.stdout.splitlines()[-1]) == expected


@st.composite
def tensors(draw):
    dtype = draw(st.sampled_from([t for t in ckpt_layout.TYPES.values() if not t.is_complex]))
    shape = draw(st.lists(st.integers(0, 3), max_size=3))
    count = int(np.prod(shape)) * dtype.itemsize
    data = draw(
        st.lists(st.integers(0, 1 if dtype is torch.bool else 255), min_size=count, max_size=count)
    )
    tensor = (
        torch.tensor(data, dtype=torch.uint8).view(dtype).reshape(shape)
        if count
        else torch.empty(shape, dtype=dtype)
    )
    return tensor.transpose(0, -1) if shape and draw(st.booleans()) else tensor


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)


@given(
    st.dictionaries(TEXTS, tensors() | TEXTS, min_size=1, max_size=4),
    st.sampled_from(files.FORMATS),
    st.booleans(),
)
def test_anything_comes_back(tmp_path_factory, values, format, crc):
    path = tmp_path_factory.getbasetemp() / "round-trip"
    save_checkpoint(values, path, crc_check=crc, format=format)
    assert exactly(load_checkpoint(path, format=format)) == exactly(values)


def test_large_tensors_take_the_threaded_path(tmp_path):
    values = {"a": torch.randn(3_000_000), "b": torch.randn(3, dtype=torch.complex64)}
    save_checkpoint(values, tmp_path / "a", crc_check=True)
    assert exactly(load_checkpoint(tmp_path / "a")) == exactly(values)
    assert list(load_checkpoint(tmp_path / "a", filter_prefix="a")) == ["b"]


def test_safetensors_agree_with_the_library(tmp_path):
    weight = torch.randn(2, 3)
    save_checkpoint({"w": weight, "tied": weight}, tmp_path / "ours.safetensors")
    read = safetensors.torch.load_file(tmp_path / "ours.safetensors")
    assert exactly(read) == exactly({"w": weight, "tied": weight})
    safetensors.torch.save_file({"w": weight}, tmp_path / "theirs.safetensors", {"format": "pt"})
    assert exactly(load_checkpoint(tmp_path / "theirs.safetensors")) == exactly({"w": weight})


def damaged(whole):
    yield from (whole[:length] for length in range(len(whole)))
    for at, byte in enumerate(whole):
        yield from (
            whole[:at] + bytes([byte ^ mask]) + whole[at + 1 :] for mask in (1, 8, 0x80, 0xFF)
        )


@pytest.mark.parametrize(
    ("name", "crc"), [("a.ckpt", False), ("a.ckpt", True), ("a.safetensors", False)]
)
def test_a_file_that_is_cut_or_has_a_byte_flipped_never_loads(name, crc, tmp_path):
    path, values = tmp_path / name, {"w": torch.randn(2, 3), "n": torch.tensor(3), "text": "hi"}
    save_checkpoint(values, path, crc_check=crc)
    whole, loaded = path.read_bytes(), 0
    for data in damaged(whole):
        path.write_bytes(data)
        try:
            assert exactly(load_checkpoint(path)) == exactly(values)
            loaded += 1
        except ValueError as error:
            assert str(path) in str(error)
    # MindSpore's trailer can be cut off whole; a safetensors header has a version and padding.
    assert loaded <= (int(crc) if name == "a.ckpt" else 3)


def test_mindspores_own_trailer_is_compared(tmp_path):
    data = bytearray((SAMPLES / "mindspore-2.10.0" / "crc.ckpt").read_bytes())
    data[100] ^= 1
    (tmp_path / "a.ckpt").write_bytes(data)
    with pytest.raises(ValueError, match="checksum does not match"):
        load_checkpoint(tmp_path / "a.ckpt")


@given(st.lists(st.tuples(st.integers(0, 828), st.binary(max_size=10)), min_size=1, max_size=3))
def test_damage_to_an_unsealed_file_gives_an_error_and_no_large_allocation(tmp_path_factory, edits):
    data = bytearray((SAMPLES / "mindspore-2.10.0" / "dtypes.ckpt").read_bytes())
    for at, patch in edits:
        data[at : at + 1] = patch
    (path := tmp_path_factory.getbasetemp() / "damaged.ckpt").write_bytes(data)
    tracemalloc.start()
    try:
        load_checkpoint(path)
    except ValueError as error:
        assert "damaged" in str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1 << 20


def test_data_shorter_than_its_shape_is_refused(tmp_path):
    (tmp_path / "a.ckpt").write_bytes((SAMPLES / "sliced.ckpt").read_bytes()[:30])
    with pytest.raises(ValueError, match=r"'w' has 8 bytes, but its shape \(2, 3\)"):
        load_checkpoint(tmp_path / "a.ckpt")


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (lambda path: torch.save({"w": torch.ones(1)}, path), "zip archive"),
        (lambda path: path.write_bytes(pickle.dumps({})), "pickle"),
        (lambda path: path.write_text("\n<!DOCTYPE html><title>404</title>"), "HTML page"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "Git LFS"),
        (lambda path: safetensors.torch.save_file({"w": torch.ones(1)}, path), "safetensors"),
        (Path.touch, "empty"),
    ],
)
def test_another_kind_of_file_is_named(write, kind, tmp_path):
    write(tmp_path / "a.ckpt")
    with pytest.raises(ValueError, match=kind):
        load_checkpoint(tmp_path / "a.ckpt")


@pytest.mark.parametrize("format", files.FORMATS)
def test_a_newer_format_is_refused(format, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(files.ckpt_writer, "FORMAT", 2)
        patch.setattr(files.safetensors_file, "FORMAT", 2)
        save_checkpoint({"w": 1}, tmp_path / "a", format=format)
    with pytest.raises(ValueError, match="newer labkit, in format 2"):
        load_checkpoint(tmp_path / "a", format=format)


@pytest.mark.parametrize("format", files.FORMATS)
def test_a_full_disk_keeps_the_older_file(format, tmp_path):
    """A limit on the size of files fails a write part of the way, as a full disk does."""
    path = tmp_path / f"a.{format}"
    save_checkpoint({"w": 1}, path)
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="was not saved"):
            save_checkpoint({"w": torch.ones(1 << 20)}, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert list(tmp_path.iterdir()) == [path] and load_checkpoint(path)["w"].item() == 1


def test_filters_and_forms_of_what_is_saved(tmp_path):
    net, path = Net(), tmp_path / "deep" / "net.v1"
    save_checkpoint(
        net, path, choice_func=lambda name: "moving" not in name, append_dict={"lr": 0.5}
    )
    assert len(load_checkpoint(path)) == 6 and load_checkpoint(path)["lr"].dtype is lk.float32
    assert list(load_checkpoint(path, filter_prefix=["bn", "fc", "l"])) == ["conv.weight"]
    assert list(load_checkpoint(path, specify_prefix="bn", filter_prefix="bn.b")) == ["bn.gamma"]
    assert list(load_checkpoint(path, choice_func=lambda name: "bias" in name)) == ["fc.bias"]
    save_checkpoint([net.fc.bias, {"name": "x", "data": lk.Tensor([1])}], path)
    assert list(load_checkpoint(path)) == ["fc.bias", "x"]
    for error, message, call in [
        (ValueError, "passes the filters", lambda: load_checkpoint(path, specify_prefix="z")),
        (FileNotFoundError, "Did you mean 'net.v1.ckpt'", lambda: load_checkpoint(f"{path}1")),
        (
            ValueError,
            "named 'fc.bias'",
            lambda: save_checkpoint(net, path, append_dict={"fc.bias": 1}),
        ),
        (TypeError, "a tensor, a number", lambda: save_checkpoint({"a": [1]}, path)),
        (TypeError, "train_network", lambda: save_checkpoint(lk.Model(net), path)),
        (NotImplementedError, "encrypt", lambda: save_checkpoint(net, path, enc_key=b"secret")),
    ]:
        with pytest.raises(error, match=message):
            call()
