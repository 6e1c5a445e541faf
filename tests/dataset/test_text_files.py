"""CSV and text files, clean, as people save them, and damaged."""

import csv
import gzip
import io
import itertools
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from labkit.dataset import CSVDataset, Shuffle, TextFileDataset
from labkit.formats import lines
from labkit.formats.lines import TextFile

CLEAN = 'id,city,price\n1,Zürich,1.5\n2,"Paris, TX",1234.25\n3,=1+1,-0.75\n'
GERMAN = "id;city;price\n1;Zürich;1,5\n2;Paris, TX;1234,25\n3;=1+1;-0,75\n"
ROWS = [[1, "Zürich", 1.5], [2, "Paris, TX", 1234.25], [3, "=1+1", -0.75]]
TYPES = [0, "", 0.0]

reusing_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
characters = st.characters(codec="utf-8", exclude_characters="\0\ufeff")
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"])


@pytest.fixture
def save(tmp_path):
    def saved(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return saved


def rows_of(dataset):
    return [[v.item() for v in row] for row in dataset.create_tuple_iterator(output_numpy=True)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + GERMAN.replace(";", "\t")).encode("utf-16-be"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", '\n""\n'),
        "".join("," + line for line in CLEAN.splitlines(keepends=True)),
        CLEAN.replace("id,city", " id, city"),
        CLEAN.replace("1234.25", '"1,234.25"').replace("-", "−").replace("\n1,", "\n1.0,"),
        "Prices\n\n" + CLEAN,
        CLEAN.replace(",", ", ").replace(",  ", ", "),
        "Prices,,\nAs of May,,\n,,\n" + CLEAN,
        GERMAN,
        GERMAN.replace("1234", "1.234"),
        GERMAN.replace("1234", "1\u202f234"),
        "sep=;\n" + GERMAN,
        "Preise, Mai\n" + GERMAN,
    ],
)
def test_csv_as_people_save_it(save, content):
    dataset = CSVDataset(save(content), column_defaults=TYPES, shuffle=False)
    assert dataset.get_col_names() == ["id", "city", "price"]
    assert rows_of(dataset) == ROWS


@pytest.mark.parametrize("named", [None, "cp1252"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("lines", [[], ["a"], ["Zürich", "東京 😀"]])
def test_a_byte_order_mark_settles_the_encoding(save, lines, codec, named):
    content = ("\ufeff" + "\r\n".join(lines)).encode(codec)
    file = TextFile(save(content), named)
    spans = [content[line.start : line.stop] for line in file.lines()]
    assert [span.decode(file.encoding).rstrip() for span in spans] == lines


@pytest.mark.parametrize(
    ("content", "words", "remedy"),
    [
        (CLEAN.encode("cp1252"), "line 2: the text is not valid utf-8", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16-le"), "line 1: found a zero byte", {"encoding": "utf-16-le"}),
        ("Prices,May\n" + CLEAN, "a title, give 'skip_rows'", {"skip_rows": 1}),
        ("Prices,in,May\n" + CLEAN, "line 1 is a title", {"skip_rows": 1}),
    ],
)
def test_the_remedy_in_the_message_works(save, content, words, remedy):
    with pytest.raises(ValueError, match=words):
        CSVDataset(save(content), column_defaults=TYPES)
    assert rows_of(CSVDataset(save(content), None, TYPES, shuffle=False, **remedy)) == ROWS


@pytest.mark.parametrize(
    ("content", "by_point", "by_comma"),
    [("a;b\n1,500;x\n", 1500, 1.5), ("a;b\n1.500;x\n", 1.5, 1500), ('a\n"1,500"\n', 1500, 1.5)],
)
def test_an_ambiguous_number_is_not_guessed(save, content, by_point, by_comma):
    with pytest.raises(ValueError, match=r"line 2, column 'a': .* could be 1.5 or 1500"):
        CSVDataset(save(content), column_defaults=[0.0])
    for mark, expected in ((".", by_point), (",", by_comma)):
        assert rows_of(CSVDataset(save(content), None, [0.0], decimal=mark))[0][0] == expected


@pytest.mark.parametrize(
    ("content", "arguments", "words"),
    [
        ("a,b\n1,2\n1,5,2\n", {}, "line 3 has the 3 cell"),
        ("a,b\n1,2\n3\n", {}, "line 3 has the 1 cell"),
        ("a\n1,5\n2,5\n", {"column_defaults": [0.0]}, "line 2 has the 2 cell"),
        ("text\nhello, world\nbye, world\n", {}, "line 2 has the 2 cell"),
        ("1,5;2\n3,5;4\n", {"column_names": ["a", "b"]}, "or by ';' with a decimal comma"),
        ("a;b\n1;2\n", {"field_delim": ","}, "seem divided by ';'"),
        ("a;b\n1,5;2.5\n", {"column_defaults": [0.0, 0.0]}, "'1,5' is not a number with"),
        ('a,b\n1,"x\n2,y\n', {}, "line 2: a quoted cell does not end"),
        ("a,b\n1,2\na,b\n", {}, "line 3 repeats the header"),
        ("a,a\n1,2\n", {}, "the name 'a' 2 times"),
        ("a,b\n,2\n", {"column_defaults": [0]}, "column 'a': '' is a missing value"),
        ("a\n1.5\n", {"column_defaults": [0]}, "'1.5' does not fit int32"),
        ("a\n3000000000\n", {"column_defaults": [0]}, "does not fit int32"),
        ("a\n1e39\n", {"column_defaults": [0.0]}, "does not fit float32"),
        ("a\n1_0\n", {"column_defaults": [0]}, "'1_0' is not a number"),
        ("a\n", {}, "no rows"),
        ("", {}, "is empty"),
        (b"PK\x03\x04\x14\0", {}, "Excel workbook"),
        (gzip.compress(b"a\n1\n", mtime=0), {}, "gzip"),
        ("a\n1\n", {"field_delim": "::"}, "one character"),
        ("a\n1\n", {"encoding": "ansi!"}, "name of an encoding"),
    ],
)
def test_what_cannot_be_read_is_named(save, content, arguments, words):
    with pytest.raises(ValueError, match=words):
        CSVDataset(save(content), **arguments)


def test_types_and_quotes_are_mindspores(save):
    typed = CSVDataset(save("a,b,c\n1.0, 2,3\n"), column_defaults=[0, 0.0])
    assert rows_of(typed) == [[1, 2.0, "3"]]
    assert typed.output_types()[:2] == [np.int32, np.float32]
    quoted = CSVDataset(save('1,"a ""q"", \n b"\n\n2, c \n'), ",", None, ["a", "b"], shuffle=False)
    assert rows_of(quoted) == [["1", 'a "q", \n b'], ["2", " c "]]


def test_a_nan_default_allows_missing_values_and_an_index_gets_a_name(save):
    dataset = CSVDataset(save(",x\n0,\n1,NA\n2,4\n"), None, [0, math.nan], shuffle=False)
    assert dataset.get_col_names() == ["column_0", "x"]
    np.testing.assert_array_equal(rows_of(dataset), [[0, np.nan], [1, np.nan], [2, 4]])


@pytest.mark.parametrize(
    "content",
    ["5,6\n1,2\n", "5.1,small\n4.9,large\n", "1,cat\n2,dog\n", "2020,a\n2021,b\n2022,a\n"],
)
def test_a_row_is_not_taken_for_the_header(save, content):
    with pytest.raises(ValueError, match=r"line 1 .*'column_names'.*header=True"):
        CSVDataset(save(content))
    assert len(CSVDataset(save(content), column_names=["a", "b"])) == content.count("\n")
    assert len(CSVDataset(save(content), header=True)) == content.count("\n") - 1


@pytest.mark.parametrize("head", ["0,1,2", "land,2019,2024", "id,1,2", "0,1,label"])
def test_years_and_counts_are_names(save, head):
    assert CSVDataset(save(f"{head}\n0,1,5\n1,0,6\n")).get_col_names() == head.split(",")


@pytest.mark.parametrize("head", ["a,b", "A, B", "city,size"])
def test_a_header_is_not_taken_for_a_row(save, head):
    path, names = save(f"{head}\nx,2\ny,4\nz,9\n"), {"column_names": ["a", "b"], "shuffle": False}
    with pytest.raises(ValueError, match=r"line 1 .*header=True.*header=False"):
        CSVDataset(path, **names)
    assert rows_of(CSVDataset(path, header=True, **names)) == [["x", "2"], ["y", "4"], ["z", "9"]]
    assert len(CSVDataset(path, header=False, **names)) == 4


def test_header_must_fit_column_names(save):
    with pytest.raises(ValueError, match="header=False needs 'column_names'"):
        CSVDataset(save("a,b\n1,2\n"), header=False)
    with pytest.raises(ValueError, match="line 2 has the 2 cell"):
        CSVDataset(save("a,b\n1,2\n"), column_names=["x"], header=True)


def test_served_programs_are_warned_of_a_mistaken_header(save, as_mindspore):
    with pytest.warns(UserWarning, match="read as a row"):
        assert len(CSVDataset(save("a,b\n1,2\n"), column_names=["a", "b"])) == 2
    with pytest.warns(UserWarning, match="read as the header"):
        assert len(CSVDataset(save("5,6\n1,2\n"))) == 1


@pytest.fixture
def parts(save):
    groups = ("0123", "4567", "89")
    return [save("a\n" + "\n".join(group), f"{n}.csv") for n, group in enumerate(groups)]


def digits(dataset):
    return "".join(row[0] for row in rows_of(dataset))


def test_files_are_sorted_and_sharded_as_in_mindspore(parts):
    shards = [CSVDataset(parts[::-1], shuffle=False, num_shards=3, shard_id=n) for n in range(3)]
    assert list(map(digits, shards)) == ["0123", "4567", "8901"]


def test_each_mode_shuffles_what_it_says(parts):
    def passes(mode):
        dataset = CSVDataset(parts[0].parent / "*.csv", shuffle=mode)
        return {digits(dataset) for _ in range(40)}

    orders = itertools.permutations(["0123", "4567", "89"])
    assert passes(Shuffle.FILES) == set(map("".join, orders))
    within = passes(Shuffle.INFILE)
    assert len(within) > 20
    assert all(set(each[:4]) == set("0123") and set(each[8:]) == set("89") for each in within)
    assert {each[0] for each in passes(Shuffle.GLOBAL)} > set("048")
    for mode in (Shuffle.FILES, Shuffle.INFILE, Shuffle.GLOBAL):
        halves = (CSVDataset(parts, shuffle=mode, num_shards=2, shard_id=n) for n in range(2))
        assert sorted("".join(map(digits, halves))) == list("0123456789")


def test_workers_give_the_same_rows(parts):
    assert digits(CSVDataset(parts, shuffle=False, num_parallel_workers=2)) == "0123456789"


def test_missing_unlike_and_changed_files_are_named(parts, save):
    with pytest.raises(ValueError, match=r"no file matches .* Did you mean '0.csv'"):
        CSVDataset(parts[0].with_suffix(".cvs"))
    with pytest.raises(ValueError, match=r"other.csv has \['b'\]"):
        CSVDataset([parts[0], save("b\n1\n", "other.csv")])
    dataset = CSVDataset(parts)
    save("a\n9\n", "1.csv")
    with pytest.raises(RuntimeError, match=r"1.csv has changed"):
        rows_of(dataset)


def test_long_cells_are_read_up_to_the_limit(save, monkeypatch):
    limit = csv.field_size_limit()
    path = save("a,b\n" + "x,y\n" * 4000 + f"{'x' * 200_000},y\n")
    tracemalloc.start()
    longest = max(len(text) for text, _ in rows_of(CSVDataset(path)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (longest, csv.field_size_limit()) == (200_000, limit)
    assert peak < 30e6
    monkeypatch.setattr(lines, "MOST_LINE_CHARACTERS", 1000)
    with pytest.raises(ValueError, match="line 4002 is longer than 1,000"):
        TextFileDataset(path)


@pytest.mark.parametrize("kind", [CSVDataset, TextFileDataset])
def test_rows_stay_in_the_file(save, kind):
    path = save("a,b\n" + f"{'x' * 1000},y\n" * 3000)
    tracemalloc.start()
    dataset = kind(path)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(dataset) >= 3000
    assert held < path.stat().st_size / 10


@reusing_files
@given(
    st.lists(
        st.tuples(
            st.integers(-(2**31), 2**31 - 1),
            st.text(st.sampled_from(',;"\r\n\t|') | characters, max_size=8),
            st.floats(width=32, allow_nan=False),
        ),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from(",;\t"),
    encodings,
)
def test_what_pythons_writer_writes_comes_back(save, rows, delimiter, encoding):
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter).writerows([("id", "text", "x"), *rows])
    path = save(written.getvalue().encode(encoding))
    assert rows_of(CSVDataset(path, None, TYPES, shuffle=False, decimal=".")) == list(
        map(list, rows)
    )


@reusing_files
@given(
    st.lists(st.text(characters.filter(lambda c: c not in "\r\n"), max_size=8), max_size=6),
    st.sampled_from(["\n", "\r\n", "\r"]),
    encodings,
)
def test_lines_that_are_not_empty_come_back(save, texts, ending, encoding):
    texts = [" first ", *texts]
    dataset = TextFileDataset(save(ending.join(texts).encode(encoding)), shuffle=False)
    assert rows_of(dataset) == [[text] for text in texts if text.strip()]


@settings(reusing_files, max_examples=200)
@given(
    st.sampled_from([CLEAN.encode(), GERMAN.encode(), CLEAN.encode("utf-16")]),
    st.integers(0, 120),
    st.integers(0, 120),
    st.binary(max_size=3) | st.text(',;"\r\n.-e', max_size=4).map(str.encode),
)
def test_a_damaged_file_is_refused_at_once_or_read_to_its_end(save, content, start, cut, junk):
    path = save(content[:start] + junk + content[start + cut :])
    for make in (TextFileDataset, lambda path: CSVDataset(path, None, TYPES)):
        try:
            dataset = make(path)
        except ValueError as error:
            assert str(path) in str(error)
        else:
            assert len(rows_of(dataset)) == len(dataset)


def test_a_lone_column_keeps_the_missing_cell_that_pandas_writes(save):
    path = save('y\n1.5\n""\n\n2.5\n')
    rows = rows_of(CSVDataset(path, column_defaults=[math.nan], shuffle=False))
    np.testing.assert_equal(rows, [[1.5], [math.nan], [2.5]])


def test_one_name_beside_an_index_is_a_header_and_no_title(save):
    dataset = CSVDataset(save(",answer\nfirst,yes\nsecond,42\n"), shuffle=False)
    assert dataset.get_col_names() == ["column_0", "answer"]
    assert rows_of(dataset) == [["first", "yes"], ["second", "42"]]


@pytest.mark.parametrize(
    ("content", "types", "words"),
    [
        ("kg, net\tcount\n1,5\t2\n2,5\t3\n", None, "with a decimal comma. Give 'field_delim'"),
        (",a,b\n0,1,2.5\n1,3,4.5\n", [0, 0.0], "a DataFrame's index"),
        ("text\nplain\nthis; that\n", None, "If there is one column, give field_delim=','"),
    ],
)
def test_a_layout_in_doubt_is_refused(save, content, types, words):
    with pytest.raises(ValueError, match=words):
        CSVDataset(save(content), column_defaults=types)


def test_served_programs_keep_spaces_as_mindspore_does(save, as_mindspore):
    assert rows_of(CSVDataset(save("a, b\nx, y\n"))) == [["x", " y"]]
    assert rows_of(TextFileDataset(save("a\n\n \n"), shuffle=False)) == [["a"], [" "]]
