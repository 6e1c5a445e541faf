import gzip
import json
import multiprocessing
import os
import signal
import sqlite3
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import labkit.dataset as ds
from labkit.formats.mindrecord import page_writer
from labkit.mindrecord import FileReader, FileWriter

SAMPLES = Path(__file__).parents[1] / "data" / "mindrecord"
NUMBER = {"n": {"type": "int32"}}
READER = Path(__file__).with_name("read_with_mindspore.py")
MINDSPORE = os.environ.get("LABKIT_MINDSPORE_PYTHON")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for packed in SAMPLES.glob("*/*.gz"):
        path = folder / packed.parent.name / packed.stem
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.decompress(packed.read_bytes()))
    return folder


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


def small_writer(path, schema=NUMBER, shards=1):
    writer = FileWriter(path, shards, overwrite=True)
    writer.set_header_size(1 << 14)
    writer.set_page_size(1 << 15)
    writer.add_schema(schema)
    return writer


def write(path, rows, schema=NUMBER, shards=1):
    writer = small_writer(path, schema, shards)
    writer.write_raw_data(rows)
    writer.commit()


def numbered(*bounds):
    return [{"n": n} for n in range(*bounds)]


def numbers_in(files, **options):
    return [int(n) for (n,) in ds.MindDataset(files, ["n"], **{"shuffle": False, **options})]


def expected_rows(path):
    content = json.loads(path.read_text())
    for row in content["rows"]:
        for name, field in content["schema"].items():
            if field["type"] == "bytes":
                row[name] = bytes.fromhex(row[name])
    return content["schema"], content["rows"]


def assert_holds(path, schema, rows):
    reader = FileReader(path)
    assert (reader.schema(), reader.len()) == (schema, len(rows))
    data = ds.MindDataset(path, shuffle=False)
    assert data.get_col_names() == sorted(schema)
    as_arrays = data.create_dict_iterator(1, output_numpy=True)
    for row, read, columns in zip(rows, reader.get_next(), as_arrays, strict=True):
        for name, field in schema.items():
            if field["type"] == "bytes":
                assert read[name] == columns[name].tobytes() == row[name]
            elif field["type"] == "string":
                assert read[name] == row[name] and columns[name] == np.array(row[name])
            else:
                wanted = np.array(row[name], field["type"])
                np.testing.assert_array_equal(columns[name], wanted, strict=True)
                np.testing.assert_array_equal(read[name], wanted)


@pytest.mark.parametrize(
    "name",
    [
        "1.0.0/mixed.mindrecord",
        "2.10.0/mixed.mindrecord",
        "2.10.0/noblob.mindrecord",
        "2.10.0/oneint.mindrecord",
        "2.10.0/paged.mindrecord1",
    ],
)
def test_files_of_real_releases_read_exactly(samples, name):
    path = samples / name
    assert_holds(path, *expected_rows(path.with_name(f"{path.stem}_expected.json")))


def test_our_cells_of_arrays_are_mindspores_byte_for_byte(samples, tmp_path):
    schema, rows = expected_rows(samples / "2.10.0/mixed_expected.json")
    write(tmp_path / "ours", rows, schema)
    blob_page = slice(1 << 14, 3 << 14)
    theirs = (samples / "2.10.0/mixed.mindrecord").read_bytes()
    assert (tmp_path / "ours").read_bytes()[blob_page] == theirs[blob_page]


@st.composite
def tables(draw):
    schema, values = {}, {}
    for name in draw(st.sets(st.sampled_from(["a", "B", "c_1", "id", "select"]), min_size=1)):
        kind = draw(st.sampled_from(["int32", "int64", "float32", "float64", "string", "bytes"]))
        schema[name] = {"type": kind}
        if kind == "string":
            values[name] = st.text(max_size=5)
        elif kind == "bytes":  # Long enough to fill pages.
            values[name] = st.builds(bytes.__mul__, st.binary(max_size=3), st.integers(0, 2000))
        elif shape := draw(st.sampled_from([None, [3], [-1], [2, -1]])):
            schema[name]["shape"] = shape
            shapes = st.tuples(*(st.integers(0, 5) if n == -1 else st.just(n) for n in shape))
            values[name] = arrays.arrays(kind, shapes)
        else:
            values[name] = arrays.from_dtype(np.dtype(kind))
    return schema, draw(st.lists(st.fixed_dictionaries(values), max_size=12))


@settings(max_examples=30)
@given(table=tables(), shards=st.integers(1, 3))
def test_what_is_written_is_read(scratch, table, shards):
    schema, rows = table
    write(scratch / "any", rows, schema, shards)
    assert_holds(scratch / ("any" if shards == 1 else "any0"), schema, rows)


@settings(max_examples=250)
@given(data=st.data())
def test_damage_gives_rows_or_an_error_that_names_the_file(samples, scratch, data):
    content = bytearray((samples / "2.10.0/mixed.mindrecord").read_bytes())
    header_end = 8 + int.from_bytes(content[:8], "little")
    used = [(0, header_end), (1 << 14, (1 << 14) + 580), (3 << 14, len(content) - 1)]
    places = st.one_of(st.integers(*bounds) for bounds in used)
    for at, byte in data.draw(
        st.lists(st.tuples(places, st.integers(0, 255)), min_size=1, max_size=3)
    ):
        content[at] = byte
    (scratch / "hurt").write_bytes(content)
    tracemalloc.start()
    try:
        assert len(list(ds.MindDataset(scratch / "hurt").create_dict_iterator(1, True))) == 6
    except ValueError as error:
        assert str(scratch / "hurt") in str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1 << 22


@settings(max_examples=150)
@given(data=st.data())
def test_any_value_in_the_header_gives_rows_or_an_error(samples, scratch, data):
    content = (samples / "2.10.0/mixed.mindrecord").read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    schema = header["schema"][0]
    holder = data.draw(st.sampled_from([header, *header["page"], schema, schema["schema"]["ids"]]))
    odd = [None, -1, 0, 7, 1 << 40, 1 << 70, 1.5, "x", [], {}, [[]], [{}], [-1, -1], [1 << 40]]
    holder[data.draw(st.sampled_from(sorted(holder)))] = data.draw(st.sampled_from(odd))
    text = json.dumps(header).encode()
    start = (len(text).to_bytes(8, "little") + text).ljust(1 << 14, b"\0")
    (scratch / "hurt").write_bytes(start + content[1 << 14 :])
    try:
        assert len(list(FileReader(scratch / "hurt").get_next())) == 6
    except ValueError as error:
        assert "hurt is damaged" in str(error)


@given(share=st.floats(0, 1, exclude_max=True))
def test_a_cut_file_is_refused_when_it_is_opened(samples, scratch, share):
    content = (samples / "2.10.0/mixed.mindrecord").read_bytes()
    (scratch / "cut").write_bytes(content[: int(share**3 * len(content))])
    with pytest.raises(ValueError, match=r"cut short|not a MindRecord"):
        FileReader(scratch / "cut")


def test_shards_as_in_mindspore(tmp_path):
    write(tmp_path / "s", numbered(7), shards=3)
    assert [numbers_in([tmp_path / f"s{n}"]) for n in range(3)] == [[0, 1, 2], [3, 4], [5, 6]]
    assert numbers_in(tmp_path / "s1", num_shards=2, shard_id=1) == [1, 3, 5, 0]
    padding = {"padded_sample": {"n": -1}, "num_padded": 1}
    assert numbers_in(tmp_path / "s1", num_shards=2, shard_id=1, **padding) == [1, 3, 5, -1]
    write(tmp_path / "many", numbered(1), shards=12)
    assert numbers_in(tmp_path / "many05") == [0]


def test_shuffling_sampling_and_workers(tmp_path):
    write(tmp_path / "s", [{"n": n // 10} for n in range(40)], shards=4)
    in_order = numbers_in(tmp_path / "s0")
    mixed = numbers_in(tmp_path / "s0", shuffle=None)
    assert sorted(mixed) == in_order != mixed
    assert numbers_in(tmp_path / "s0", shuffle=None, num_parallel_workers=2) == mixed
    assert numbers_in(tmp_path / "s0", shuffle=ds.Shuffle.INFILE) == in_order
    sampler = ds.PKSampler(1, class_column="n")
    assert numbers_in(tmp_path / "s0", shuffle=None, sampler=sampler) == [0, 1, 2, 3]


def test_single_rows_are_spread_evenly_and_appending_keeps_the_old_ones(tmp_path):
    writer = small_writer(tmp_path / "s", shards=2)
    for row in numbered(4):
        writer.write_raw_data([row])
    writer.commit()
    earlier = ds.MindDataset(tmp_path / "s0")
    writer = FileWriter.open_for_append(tmp_path / "s1")
    writer.write_raw_data(numbered(4, 6))
    assert numbers_in(tmp_path / "s0") == [0, 2, 1, 3]
    writer.commit()
    assert numbers_in(tmp_path / "s0") == [0, 2, 4, 1, 3, 5]
    with pytest.raises(RuntimeError, match="has changed"):
        list(earlier)


def test_the_index_points_at_the_cells(tmp_path):
    schema = {"s": {"type": "string"}, "b": {"type": "bytes"}}
    rows = [{"s": "x" * (n * 701 % 9000), "b": bytes([n]) * (n * 997 % 15000)} for n in range(40)]
    write(tmp_path / "f", rows, schema)
    content, database = (tmp_path / "f").read_bytes(), sqlite3.connect(tmp_path / "f.db")
    lines = database.execute("SELECT * FROM INDEXES ORDER BY ROW_ID").fetchall()
    database.close()

    def payload(page, start, end):
        return content[(1 << 14) + (page << 15) :][start + 8 : end]

    for line, row in zip(lines, rows, strict=True):
        assert payload(*line[1:4]).endswith(row["s"].encode())
        assert (payload(*line[5:8]), line[9]) == (row["b"], row["s"])


@pytest.mark.parametrize("renames", range(4))
@pytest.mark.fork
def test_a_killed_writer_leaves_the_old_rows_the_new_ones_or_an_error(tmp_path, renames):
    write(tmp_path / "s", numbered(4), shards=2)

    def crash():
        replace, left = Path.replace, iter(range(renames))

        def counted(*paths):
            if next(left, None) is None:
                signal.raise_signal(signal.SIGKILL)
            replace(*paths)

        Path.replace = counted
        write(tmp_path / "s", numbered(4, 8), shards=2)

    process = multiprocessing.get_context("fork").Process(target=crash)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    if renames == 1:
        with pytest.raises(ValueError, match="not written together"):
            numbers_in(tmp_path / "s0")
    else:
        assert numbers_in(tmp_path / "s0") == ([4, 5, 6, 7] if renames else [0, 1, 2, 3])


def test_a_failed_commit_can_be_tried_again(tmp_path, monkeypatch):
    def fail(*_):
        raise sqlite3.OperationalError("database or disk is full")

    writer = small_writer(tmp_path / "f")
    writer.write_raw_data(numbered(3))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk is full"):
        patch.setattr(page_writer, "_index_lines", fail)
        writer.commit()
    assert not (tmp_path / "f").exists()
    writer.commit()
    assert numbers_in(tmp_path / "f") == [0, 1, 2]
    assert sorted(os.listdir(tmp_path)) == ["f", "f.db"]


def test_a_missing_field_is_named(tmp_path):
    writer = small_writer(tmp_path / "f")
    with pytest.raises(ValueError, match="'n' is missing"):
        writer.write_raw_data([{}])
    writer.commit()
    assert numbers_in(tmp_path / "f") == []


def test_a_dropped_or_failed_writer_leaves_nothing(tmp_path):
    with pytest.warns(UserWarning, match="dropped before commit"):
        small_writer(tmp_path / "dropped").write_raw_data(numbered(3))
    writer = small_writer(tmp_path / "full", {"b": {"type": "bytes"}})
    with pytest.raises(ValueError, match="larger set_header_size"):
        writer.write_raw_data([{"b": bytes(20_000)}] * 100)
    with pytest.raises(RuntimeError, match="failed"):
        writer.commit()
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"n": 1.5}, "'n' must be int32, but is 1.5"),
        ({"n": 1 << 31}, "too small for 2147483648"),
        ({"n": "1"}, "'n' must be int32"),
        ({"b": "text"}, "'b' must be bytes"),
        ({"b": bytes(1 << 15)}, "larger set_page_size"),
        ({"x": np.zeros(5)}, "5 values, which do not fit"),
        ({"x": np.zeros((3, 2))}, r"of shape \[2, 3\]"),
        ({"x": np.full(6, 1e60)}, "float32, too small"),
        ({"more": 0}, "'more'.* not in the schema"),
    ],
)
def test_a_bad_row_is_named_and_the_writer_goes_on(tmp_path, change, words):
    schema = NUMBER | {"b": {"type": "bytes"}, "x": {"type": "float32", "shape": [2, 3]}}
    writer, row = small_writer(tmp_path / "f", schema), {"n": 1, "b": b"", "x": np.zeros(6)}
    with pytest.raises(ValueError, match=f"row 1 .*{words}"):
        writer.write_raw_data([row, row | change])
    writer.write_raw_data([row])
    writer.commit()
    assert numbers_in(tmp_path / "f") == [1]


def test_served_programs_may_write_keys_that_the_schema_lacks(tmp_path, as_mindspore):
    writer = small_writer(tmp_path / "f")
    with pytest.warns(UserWarning, match="'more'"):
        writer.write_raw_data([{"n": 1, "more": 0}])
    writer.commit()
    assert numbers_in(tmp_path / "f") == [1]


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: FileWriter("s", 2), FileExistsError, "overwrite=True"),
        (lambda: FileWriter("no/f"), FileNotFoundError, "does not exist"),
        (lambda: FileWriter("f").commit(), RuntimeError, "add_schema"),
        (lambda: FileWriter("f").add_schema({"a b": {"type": "int32"}}), ValueError, "letters"),
        (lambda: FileWriter("f").add_schema({"a": {"type": "int8"}}), ValueError, "among int32"),
        (lambda: small_writer("f").add_index(["m"]), ValueError, "one of 'n'"),
        (lambda: FileReader("s"), FileNotFoundError, "Did you mean 's[01]'"),
        (lambda: FileReader("s0.db"), ValueError, "is an index"),
        (lambda: FileReader("s0", columns=["N"]), ValueError, "Did you mean 'n'"),
        (lambda: (os.remove("s1"), FileReader("s0")), FileNotFoundError, "s1, a shard of s0"),
        (lambda: (os.rename("s1", "t"), FileReader("t")), ValueError, "was written as 's1'"),
        (lambda: ds.MindDataset("s0", padded_sample={}, num_padded=1), ValueError, "'n' must be"),
        (
            lambda: numbers_in(
                "s0", num_shards=3, shard_id=0, padded_sample={"n": 0}, num_padded=2
            ),
            ValueError,
            "Pad with 1",
        ),
        (
            lambda: (write("t", [], {"m": {"type": "int32"}}), FileReader(["s0", "t"])),
            ValueError,
            "different schemas",
        ),
    ],
)
def test_bad_input(tmp_path, monkeypatch, action, error, words):
    monkeypatch.chdir(tmp_path)
    write("s", numbered(2), shards=2)
    with pytest.raises(error, match=words):
        action()


@pytest.mark.skipif(not MINDSPORE, reason="LABKIT_MINDSPORE_PYTHON names no interpreter")
def test_mindspore_reads_what_we_write(samples, tmp_path):
    tables = {
        path.stem: expected_rows(path) for path in (samples / "2.10.0").glob("*_expected.json")
    }
    tables["pages"] = (
        {"s": {"type": "string"}, "b": {"type": "bytes"}},
        [{"s": "x" * (n * 701 % 9000), "b": b"\1" * (1 + n * 997 % 15000)} for n in range(40)],
    )
    expected = {}
    for name, (schema, rows) in tables.items():
        write(tmp_path / name, rows, schema)
        write(tmp_path / name, rows, schema, shards=4)  # Some of them are empty.
        first = FileWriter(tmp_path / f"{name}.appended")
        first.add_schema(schema)
        first.write_raw_data(rows[:1])
        first.commit()
        second = FileWriter.open_for_append(tmp_path / f"{name}.appended")
        second.write_raw_data(rows[1:])
        second.commit()
        plain = json.loads(json.dumps(rows, default=bytes.hex))
        expected |= {str(tmp_path / f"{name}{end}"): [plain] * 2 for end in ("", "1", ".appended")}
    command = [MINDSPORE, READER, "found.json", *expected]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    assert json.loads((tmp_path / "found.json").read_text()) == expected


def test_the_file_can_be_named_as_in_mindspore_1(tmp_path):
    write(tmp_path / "rows", numbered(3))
    dataset = ds.MindDataset(dataset_file=tmp_path / "rows", shuffle=False)
    assert [int(n) for (n,) in dataset] == [0, 1, 2]
    with pytest.raises(TypeError, match="either"):
        ds.MindDataset(tmp_path / "rows", dataset_file=tmp_path / "rows")
