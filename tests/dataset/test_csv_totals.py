"""Rows of totals are named, and rows that only resemble them are read."""

import numpy as np
import pytest

from labkit.dataset import CSVDataset

HEAD = "shop,rooms,area,price\n"
ROWS = "north,2,50,1.5\nsouth,3,80,2.5\neast,4,65,3.25\nwest,1,35,0.75\n"
LONG = "".join(f"s{n},{n % 5},{n % 90},{n % 7 / 4}\n" for n in range(2000))
LONG_SUMS = np.sum([[n % 5, n % 90, n % 7 / 4] for n in range(2000)], 0)


@pytest.fixture
def read(tmp_path):
    def dataset(content, **options):
        (tmp_path / "data.csv").write_text(content, "utf-8")
        return CSVDataset(tmp_path / "data.csv", **options)

    return dataset


@pytest.mark.parametrize("types", [None, ["", 0, 0, 0.0]])
@pytest.mark.parametrize(
    "row",
    [
        "Total,10,230,8",
        " TOTAL: ,10,230,8.00",
        "Grand total,,,8",
        "sum,10,230,8\n\nSource: our shops,,,",
        "Summe,10,230,8",
        "合计,10,230,8",
        "Yhteensä,10,230,8",
        "All shops,10,230,0.035",
        ",10,230,8",
        ",,,8",
        "Average,2.5,57.5,2",
        "mean,3,58,2.0",
        ",2.5,57.5,2",
        "Median,2.5,57.5,2.0",
        "Max,4,80,3.25",
        "Total,12,300,9.5",
        "Total,10",
        "Total,=SUM(B2:B5),=SUM(C2:C5),=SUM(D2:D5)",
        "Subtotal,10,230,8\nhill,2,40,1",
        "Town Total,10,230,8\nhill,2,40,1",
        ",10,230,8\nhill,2,40,1",
    ],
)
def test_a_row_of_totals_is_named(read, row, types):
    with pytest.raises(ValueError, match=r"line 6 .*totals.* Remove .*keep_totals=True"):
        read(f"{HEAD}{ROWS}{row}\n", column_defaults=types)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (f"{HEAD}Total,10,230,8\n{ROWS}", 2),
        (f"{HEAD}north,2,50,1.5\nnorth Total,2,50,1.5\nsouth,3,80,2.5\n", 3),
        ("id,x\n1,0.5\n2,0.25\nTotal,0.75\n", 4),
        ("rooms,area,price\n2,50,1.5\n3,80,2.5\n4,65,3.25\n9,195,7.25\n", 5),
        ("rooms,area,price\n2,51,1.5\n3,83,2.25\n5,134,3.75\n", 4),
        ("x\n" + "".join(f"{n}\n" for n in range(1, 11)) + "55\n", 12),
        ("a;b\nx;1.000,5\ny;2.000,25\nGesamt;3.000,75\n", 4),
        ('item,cost\npen,$1.50\nink,"$1,200.00"\nTotal,"$1,201.50"\n', 4),
        ("a,b\nx,0.33\ny,0.33\nz,0.33\nTotal,1.00\n", 5),
        (HEAD + LONG + "s,{:.0f},{:.0f},{}\n".format(*LONG_SUMS), 2002),
        (HEAD + LONG + "s,{:.0f},{:.0f},{}\n".format(*LONG_SUMS) + LONG, 2002),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_totals_in_other_tables(read, content, line):
    with pytest.raises(ValueError, match=f"line {line} .*totals"):
        read(content)
    assert len(read(content, keep_totals=True)) == content.count("\n") - 1


@pytest.mark.parametrize(
    "content",
    [
        "word,count\nthe,50\ntotal,7\nof,31\nsum,3\nmean,2\n",
        "film,year,score\nAlien,1979,8.5\nHeat,1995,8.3\nTotal Recall,1990,7.5\n",
        "firm,sales\nBP,210\nShell,316\nTotal,237\n",
        "kind,minutes\npartial,3\ntotal,7\npartial,2\ntotal,12\n",
        "grade,score\npoor,1\ngood,5\naverage,3\ngood,4\naverage,3\n",
        "name,age\nAda,31\nBo,25\nMax,40\n",
        "text,label\nfine,1\nbad,0\ntotal waste,0\ngood,1\n",
        "x,y\n1,2\n2,4\n3,6\n",
        "x,y,z\n0,0,0\n125,0.25,1001\n250,0.5,2002\n375,0.75,3003\n",
        "x\n1\n1\n2\n4\n8\n",
        "x,y\n0,1\n0,1\n0,1\n0,1\n",
        "x,y\n-1,-1\n1,1\n-1,1\n1,-1\n0,0\n",
        f"{HEAD}{ROWS},2,45,1.25\n",
        f"{HEAD}{ROWS}hill,,45,1\n",
        "id,t,y\n1,0.125,5\n2,0.25,7\n3,0.375,\n4,0.5,6\n",
        "sale,total\n5,5\n7,12\n4,16\n",
        "a,b\nx,y\nTotal,z\n",
    ],
)
def test_honest_rows_are_read(read, content):
    assert len(read(content)) == content.count("\n") - 1


def random_table(random):
    rows, kinds = random.choice([4, 6, 10, 30]), random.integers(5, size=random.integers(1, 6))
    columns = [
        [
            random.integers(2, size=rows),
            random.integers(1, 6, rows),
            random.normal(size=rows).round(2),
            random.lognormal(5, 2, rows).round(),
            np.arange(rows) * 25,
        ][kind]
        for kind in kinds
    ]
    return np.column_stack(columns)


def as_text(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_random_tables_are_read_and_their_sums_are_found(read):
    random = np.random.default_rng(0)
    for _ in range(150):
        table = random_table(random)
        text = as_text([list("abcdef")[: table.shape[1] + 1], *(["x", *row] for row in table)])
        assert len(read(text)) == len(table)
        if table.any():
            with pytest.raises(ValueError, match="totals"):
                read(text + as_text([["Total", *table.sum(0).round(2)]]))


def test_a_served_program_is_warned_and_reads_the_row(read, as_mindspore):
    with pytest.warns(UserWarning, match="line 6 .*totals"):
        assert len(read(f"{HEAD}{ROWS}Total,10,230,8\n")) == 5
