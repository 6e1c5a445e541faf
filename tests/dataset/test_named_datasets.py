"""What the comparisons with MindSpore do not show of the datasets that a served program has."""

import inspect
import os
import pickle

import numpy as np
import pytest

from labkit import compat
from labkit.compat.served import datasets
from labkit.compat.served.datasets.cifar_records import Cifar10ToMR
from labkit.dataset import GeneratorDataset, MindDataset, NumpySlicesDataset, PKSampler, vision
from tests.parity.cases import named_datasets as folders
from tests.parity.cases.dataset_arguments import Rewound


def rows_of(data):
    return [
        [each.tolist() for each in row] for row in data.create_tuple_iterator(output_numpy=True)
    ]


def read(name, folder, *arguments, **options):
    return rows_of(
        getattr(datasets, f"{name}Dataset")(folder, *arguments, shuffle=False, **options)
    )


@pytest.mark.parametrize(("name", "count"), [("CoNLL2000", 3), ("UDPOS", 4), ("EnWik9", 3)])
def test_the_size_is_the_number_of_rows(name, count, tmp_path):
    folders.write(name, tmp_path)
    assert len(getattr(datasets, f"{name}Dataset")(tmp_path)) == len(read(name, tmp_path)) == count


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "name", ["AGNews", "SST2", "UDPOS", "Multi30k", "WikiText", "SQuAD", "LFW"]
)
def test_files_saved_on_windows_give_the_same_rows(name, encoding, tmp_path):
    folders.write(name, tmp_path)
    clean = read(name, tmp_path)
    for path, content in folders.FOLDERS[name]().items():
        if isinstance(content, str):
            (tmp_path / path).write_text(content + "\n", encoding, newline="\r\n")
    assert read(name, tmp_path) == clean


def test_a_header_is_not_a_row(tmp_path):
    (tmp_path / "train.csv").write_text("Class Index,Title,Description\n3,a,b\n1,c,d\n")
    assert read("AGNews", tmp_path, "train") == [["3", "a", "b"], ["1", "c", "d"]]


@pytest.mark.parametrize(
    ("name", "path", "content", "message"),
    [
        ("CoNLL2000", "test.txt", "No DT O\nway NN\n", r"test.txt, line 2: expected \['word'"),
        ("SST2", "train.tsv", "fine\tx\ndull\t0\n", "must have a header"),
        ("SST2", "train.tsv", "sentence\tlabel\n\t-\n", "line 2: 'label' must be the number"),
        ("AGNews", "test.csv", "n/a,a,b\n1,c,d\n", "line 1: 'index' must be the number"),
        ("Multi30k", "training/train.de", "eins\n", "has 2 lines, but its translation"),
        ("SQuAD", "dev-v1.1.json", "{}", "dev-v1.1.json: it lacks 'data'"),
        ("Food101", "meta/test.txt", "pie/3\nribs\n", "test.txt, line 2: expected"),
        ("STL10", "test_X.bin", "short", "test_X.bin has 5 bytes"),
        ("SVHN", "test_32x32.mat", "", "cannot read .*test_32x32.mat"),
        ("USPS", "usps.t", "1,2,3\n", "cannot read .*usps.t"),
    ],
)
def test_a_damaged_file_is_named(name, path, content, message, tmp_path):
    folders.write(name, tmp_path)
    (tmp_path / path).write_text(content)
    with pytest.raises(ValueError, match=message):
        read(name, tmp_path)


def test_a_missing_file_is_named_with_what_is_there(tmp_path):
    (tmp_path / "wikitext-2").mkdir()
    with pytest.raises(FileNotFoundError, match=r"no .*wiki.test.tokens.*holds \['wikitext-2'\]"):
        read("WikiText", tmp_path)


def test_qmnists_test_set_is_cut_after_mnists(tmp_path):
    labels = np.zeros((10_002, 8), ">i4")
    labels[-2:, 0] = 7, 8
    (tmp_path / "qmnist-test-labels-idx2-int").write_bytes(folders.idx(labels))
    images = folders.idx(np.zeros((10_002, 1, 1), np.uint8))
    (tmp_path / "qmnist-test-images-idx3-ubyte").write_bytes(images)
    assert len(datasets.QMnistDataset(tmp_path, "test10k")) == 10_000
    assert [label for _, label in read("QMnist", tmp_path, "test50k")] == [7, 8]


def test_classes_samplers_and_copies(tmp_path):
    folders.write("Caltech256", tmp_path)
    data = datasets.Caltech256Dataset(tmp_path, sampler=PKSampler(2))
    assert data.batch(2).get_class_indexing() == {"001.ak47": 0, "003.backpack": 1}
    assert [label for _, label in rows_of(data)] == [0, 0, 1, 1]
    assert pickle.loads(pickle.dumps(type(data))) is type(data)
    assert list(inspect.signature(type(data)).parameters)[:2] == ["dataset_dir", "num_samples"]


def test_fake_images_depend_only_on_their_seed():
    first, later = (
        rows_of(datasets.FakeImageDataset(3, (2, 4, 3), 5, seed, shuffle=False)) for seed in (0, 1)
    )
    assert np.shape(first[0][0]) == (2, 4, 3)
    assert first[0][0] != first[1][0] == later[0][0]
    assert {label for _, label in first} <= set(range(5))


def test_cifar_is_written_as_records_and_no_other_pickle_is_loaded(tmp_path):
    red = np.repeat([200, 0, 0], 1024).astype(np.uint8)
    for name, labels in (("data_batch_1", [3, 4]), ("test_batch", [9])):
        batch = {b"data": np.stack([red] * len(labels)), b"labels": labels}
        (tmp_path / name).write_bytes(pickle.dumps(batch, 2))
    Cifar10ToMR(tmp_path, tmp_path / "out").transform(["label"])
    data = MindDataset(tmp_path / "out", shuffle=False).map(vision.Decode(), "data")
    (image, *first), (_, *second) = rows_of(data)
    assert (first, second, len(MindDataset(tmp_path / "out_test"))) == ([0, 3], [1, 4], 1)
    np.testing.assert_allclose(image[0][0], [200, 0, 0], atol=2)

    (tmp_path / "data_batch_1").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(ValueError, match="getcwd, which is no part of CIFAR-10"):
        Cifar10ToMR(tmp_path, tmp_path / "other").transform()


def test_a_spent_iterator_is_reset_for_the_next_pass():
    data = GeneratorDataset(Rewound(), "x")
    assert len(data) == 3
    assert rows_of(data) == rows_of(data) == [[1], [2], [3]]


def test_a_dataset_of_one_column_is_a_source_of_that_column():
    inner = NumpySlicesDataset([5, 6], shuffle=False)
    assert rows_of(GeneratorDataset(inner, "x")) == [[5], [6]]


def test_only_the_current_profile_tells_a_tuple_from_a_list():
    assert NumpySlicesDataset({"x": [1]}).project(("x",)).get_col_names() == ["x"]
    compat.install("classic")
    try:
        assert vision.Pad(1, [1, 2, 3]).fill_value == (1, 2, 3)
    finally:
        compat.uninstall()


def test_a_wrong_keyword_is_found_without_running(tmp_path):
    (tmp_path / "train.py").write_text(
        "import mindspore.dataset as ds\nds.SVHNDataset('.', usag=1)"
    )
    (finding,) = compat.check(tmp_path)
    assert "Did you mean 'usage'?" in str(finding)


@pytest.mark.parametrize(
    "use",
    [
        lambda data, path: list(data.padded_batch(2)),
        lambda data, path: list(data.map(vision.Invert())),
        lambda data, path: data.save(path),
    ],
)
def test_steps_that_need_arrays_refuse_dicts(use, tmp_path):
    compat.install("current")
    try:
        with pytest.raises(TypeError, match="dict"):
            use(GeneratorDataset([({"a": 1},)] * 2, "x"), tmp_path / "rows")
    finally:
        compat.uninstall()
