"""Files are encoded here, from the format's description. Expected rows are MindSpore 2.10's."""

import gzip
import json
import os
import struct
import subprocess
import tracemalloc
import zlib

import google_crc32c
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import labkit as lk
from labkit.dataset import Schema, Shuffle, TFRecordDataset

PACKERS = {"": bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}
ROW = {"n": [0], "z": [1, 2, 3, -4], "f": [0.5, 1.5], "b": [b"ab\0"], "bs": [b"a", b"bcd"]}
MINDSPORE = os.environ.get("LABKIT_MINDSPORE_PYTHON")


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, data):
    return bytes([number << 3 | 2]) + varint(len(data)) + data


def feature(values):
    if isinstance(values[0], bytes):
        return field(1, b"".join(field(1, value) for value in values))
    if isinstance(values[0], float):
        return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
    return field(3, field(1, b"".join(map(varint, values))))


def example(row):
    entries = (field(1, name.encode()) + field(2, feature(values)) for name, values in row.items())
    return field(1, b"".join(field(1, entry) for entry in entries))


def checked(data):
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % (1 << 32))


def record(data):
    return checked(struct.pack("<Q", len(data))) + checked(data)


def encoded(rows, compression=""):
    return PACKERS[compression](b"".join(record(example(row)) for row in rows))


def rows_of(files, **options):
    data = TFRecordDataset(files, **{"shuffle": False, **options})
    return list(data.create_dict_iterator(1, output_numpy=True))


def numbers_in(files, **options):
    return [row["n"].item() for row in rows_of(files, **options)]


def schema_of(*column):
    schema = Schema()
    schema.add_column(*column)
    return schema


def three_files(folder, compression=""):
    for name, numbers in {"a": range(3), "b": range(10, 12), "c": range(20, 24)}.items():
        rows = [ROW | {"n": [n]} for n in numbers]
        (folder / f"{name}.tf").write_bytes(encoded(rows, compression))
    return str(folder / "*.tf")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("records") / "rows.tf"


@pytest.mark.parametrize("compression", PACKERS)
def test_columns_without_a_schema(path, compression):
    path.write_bytes(encoded([ROW], compression))
    (row,) = rows_of(path, compression_type=compression)
    assert [(name, value.dtype.name, value.tolist()) for name, value in row.items()] == [
        ("b", "uint8", [97, 98, 0]),
        ("bs", "uint8", [97, 32, 32, 98, 99, 100]),
        ("f", "float32", [0.5, 1.5]),
        ("n", "int64", [0]),
        ("z", "int64", [1, 2, 3, -4]),
    ]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (("n", lk.int32), np.int32([0])),
        (("n", "int32", []), np.int32(0)),
        (("n", "bool"), np.array([False])),
        (("z", "int8", [2, 2]), np.int8([[1, 2], [3, -4]])),
        (("z", "int64", [-1, 2]), np.int64([[1, 2], [3, -4]])),
        (("f", "float64", [2]), np.float64([0.5, 1.5])),
        (("bs", "string"), np.array(["a", "bcd"])),
    ],
)
def test_a_schema_casts_and_shapes(path, column, expected):
    path.write_bytes(encoded([ROW]))
    (row,) = rows_of(path, schema=schema_of(*column))
    assert list(row) == [column[0]]
    np.testing.assert_array_equal(row[column[0]], expected, strict=True)


def test_a_schema_file(tmp_path):
    columns = {"z": {"type": "int64", "rank": 1}, "n": {"type": "int64", "rank": 0}}
    file = tmp_path / "schema.json"
    file.write_text(json.dumps({"datasetType": "TF", "numRows": 2, "columns": columns}))
    for _ in range(2):
        rows = rows_of(three_files(tmp_path), schema=file)
        assert [[v.tolist() for v in row.values()] for row in rows] == [
            [n, ROW["z"]] for n in (0, 1)
        ]
        file.write_text(Schema(file).to_json())


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_order_shuffling_and_shards(tmp_path, compression):
    files = three_files(tmp_path, compression)
    in_order = [0, 1, 2, 10, 11, 20, 21, 22, 23]
    assert numbers_in(files) == in_order and len(TFRecordDataset(files)) == 9
    assert sorted(mixed := numbers_in(files, shuffle=True)) == in_order != mixed
    by_file = numbers_in(files, shuffle=Shuffle.FILES)
    assert by_file[by_file.index(20) :][:4] == [20, 21, 22, 23]
    shards = [numbers_in(files, num_shards=2, shard_id=n) for n in range(2)]
    assert shards == [[0, 1, 2, 20, 21, 22, 23], [10, 11]]
    equal = [numbers_in(files, num_shards=2, shard_id=n, shard_equal_rows=True) for n in range(2)]
    assert list(map(len, equal)) == [5, 5] and sorted(equal[0] + equal[1]) == [0, *in_order]
    assert compression or equal == [[0, 1, 2, 10, 11], [20, 21, 22, 23, 0]]


def test_joined_gzip_files_and_empty_ones(tmp_path):
    (tmp_path / "a").touch()
    (tmp_path / "b").write_bytes(encoded([ROW], "GZIP") + encoded([ROW | {"n": [1]}], "GZIP"))
    assert numbers_in(tmp_path / "*", compression_type="GZIP") == [0, 1]


any_rows = st.lists(
    st.fixed_dictionaries(
        {
            "i": st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=4),
            "f": st.lists(st.floats(width=32), min_size=1, max_size=4),
            "é": st.tuples(st.builds(bytes.__mul__, st.binary(max_size=3), st.integers(0, 50_000))),
        }
    ),
    min_size=1,
    max_size=4,
)


@settings(max_examples=30)
@given(rows=any_rows, compression=st.sampled_from(list(PACKERS)))
def test_what_is_written_is_read(path, rows, compression):
    path.write_bytes(encoded(rows, compression))
    for read, row in zip(rows_of(path), rows, strict=True):
        assert (read["i"].tolist(), read["é"].tobytes()) == (row["i"], row["é"][0])
        np.testing.assert_array_equal(read["f"], np.float32(row["f"]), strict=True)


@pytest.mark.parametrize("compression", PACKERS)
def test_no_flipped_byte_or_cut_reads_as_something_else(path, compression):
    whole = encoded([{"n": [1]}, {"n": [2]}], compression)
    flipped = [whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :] for at in range(len(whole))]
    # Nothing marks the end of an uncompressed file, so a cut between records cannot be seen.
    cut = [whole[:at] for at in range(1, len(whole)) if compression or at != len(whole) // 2]
    for content in flipped + cut:
        path.write_bytes(content)
        try:
            assert numbers_in(path) == [1, 2] and compression and content in flipped
        except ValueError as error:
            assert str(path) in str(error)


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, len(example(ROW)) - 1), st.integers(0, 255)), max_size=3))
def test_any_data_with_sound_checksums_gives_rows_or_an_error(path, changes):
    data = bytearray(example(ROW))
    for at, byte in changes:
        data[at] = byte
    path.write_bytes(encoded([ROW]) + record(bytes(data)))
    try:
        assert len(rows_of(path)) == 2
    except ValueError as error:
        assert f"record 1 of {path}" in str(error)


@pytest.mark.parametrize("compression", PACKERS)
@pytest.mark.parametrize("length", [1 << 29, 1 << 62])
def test_a_false_length_allocates_nothing(path, compression, length):
    path.write_bytes(PACKERS[compression](checked(struct.pack("<Q", length)) + bytes(99)))
    tracemalloc.start()
    with pytest.raises(ValueError, match=f"record 0: it claims {length:,} bytes"):
        rows_of(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"schema": schema_of("z", "int64", [3])}, r"record 0 .* do not fit \[3\]"),
        ({"schema": schema_of("z", "uint8")}, "holds -4, which uint8 cannot"),
        ({"schema": schema_of("b", "int32")}, "holds bytes"),
        ({"schema": schema_of("q", "int32")}, "there is no 'q'"),
        ({"columns_list": ["N"]}, "Did you mean 'n'"),
        ({"compression_type": "GZIP"}, "is not compressed"),
        ({"num_shards": 2, "shard_id": 0}, "shard_equal_rows=True"),
        ({"schema": __file__}, "is not a JSON schema"),
    ],
)
def test_bad_input(path, options, words):
    path.write_bytes(encoded([ROW]))
    with pytest.raises(ValueError, match=words):
        rows_of(path, **options)


READ_WITH_MINDSPORE = """
import json, sys
import mindspore.dataset as ds

found = []
for files, kind in zip(sys.argv[1:], ["", "GZIP", "ZLIB"]):
    data = ds.TFRecordDataset(files, shuffle=False, num_parallel_workers=1, compression_type=kind)
    rows = data.create_dict_iterator(1, output_numpy=True)
    found.append([{name: value.tolist() for name, value in row.items()} for row in rows])
with open("found.json", "w") as file:
    json.dump(found, file)
"""


@pytest.mark.skipif(not MINDSPORE, reason="LABKIT_MINDSPORE_PYTHON names no interpreter")
def test_mindspore_reads_the_same_rows(tmp_path):
    patterns = []
    for compression in PACKERS:
        (folder := tmp_path / f"in{compression}").mkdir()
        patterns.append(three_files(folder, compression))
    command = [MINDSPORE, "-c", READ_WITH_MINDSPORE, *patterns]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    ours = [[{k: v.tolist() for k, v in row.items()} for row in rows_of(p)] for p in patterns]
    assert json.loads((tmp_path / "found.json").read_text()) == ours
