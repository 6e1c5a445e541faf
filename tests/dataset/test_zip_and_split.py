"""A zip keeps its pairs and a split keeps its parts apart, seeded or not."""

import numpy as np
import pytest

import labkit as lk
import labkit.dataset as ds
from labkit.dataset import config
from labkit.runtime import seeds

COUNT = 40


@pytest.fixture(autouse=True)
def unseeded(fresh_context, monkeypatch):
    monkeypatch.setattr(seeds, "_latest", seeds.Seeding())
    monkeypatch.setattr(config, "_settings", config._Settings())


def rows(name="a", count=COUNT, **options):
    return ds.NumpySlicesDataset({name: np.arange(count)}, **options)


def stream(name="a", source=lambda: iter(range(COUNT))):
    return ds.GeneratorDataset(source, name)


def columns_of(dataset):
    found = zip(*dataset.create_tuple_iterator(output_numpy=True), strict=True)
    return [np.hstack(column).tolist() for column in found]


@pytest.mark.parametrize(
    "make",
    [
        rows,
        lambda name: rows(name).map(abs) if name == "a" else rows(name).take(30),
        lambda name: rows(name).batch(8).repeat(2),
        lambda name: rows(name, num_shards=2, shard_id=1),
        lambda name: rows(name, sampler=ds.WeightedRandomSampler([1, 2] * 20)),
        lambda name: rows(name) + rows(name, 7),
        lambda name: rows(name).zip(rows(name * 2)).project(name),
        lambda name: stream(name).shuffle(8),
    ],
)
def test_a_zip_keeps_the_pairs_of_sources_that_shuffle(make):
    pairs = make("a").zip(make("b"))
    (a, b), (later_a, later_b) = columns_of(pairs), columns_of(pairs)
    assert a == b != later_a == later_b


UNLIKE = [
    lambda: (rows(), rows("b", shuffle=False)),
    lambda: (rows(), stream("b")),
    lambda: [rows(name, sampler=Permuting(np.random)) for name in "ab"],
    lambda: (rows(), rows("b", COUNT + 1)),
    lambda: (rows(), rows("b").skip(1)),
    lambda: (rows().shuffle(9), rows("b").map(abs).shuffle(9)),
    lambda: (rows() + rows(), rows("b", 2 * COUNT, shuffle=False)),
    lambda: [rows(name, shuffle=False).split([0.5, 0.5])[0] for name in "ab"],
    lambda: [
        rows(name, sampler=ds.WeightedRandomSampler(weights * 20))
        for name, weights in (("a", [1, 9]), ("b", [9, 1]))
    ],
]


@pytest.mark.parametrize("make", UNLIKE)
def test_a_zip_that_would_part_its_pairs_is_refused(make):
    with pytest.raises(ValueError, match=r"shuffle=False.*paired=False"):
        ds.zip(make())
    assert len(ds.zip(make(), paired=False)) >= COUNT / 2


def test_an_unpaired_zip_shuffles_its_branches_apart():
    lk.set_seed(1)
    a, b = columns_of(rows().zip(rows("b"), paired=False))
    assert a != b and sorted(a) == sorted(b)


def test_rows_in_order_are_zipped_as_they_come():
    in_order = rows(shuffle=False).skip(1).zip(stream("b").filter(lambda b: b < 2))
    assert columns_of(in_order) == [[1, 2], [0, 1]]


def test_a_served_program_pairs_only_with_a_seed(as_mindspore):
    a, b = columns_of(rows().zip(rows("b")))
    config.set_seed(1)
    seeded_a, seeded_b = columns_of(rows().zip(rows("b")))
    assert a != b and seeded_a == seeded_b
    assert len(rows().zip(rows("b", 3))) == 3


class Permuting:
    def __init__(self, random):
        self.random = random

    def __iter__(self):
        return iter(self.random.permutation(COUNT))


def rejoined():
    first, second = rows().split([0.5, 0.5])
    return first + second


def by_parity():
    source = rows()
    return source.filter(lambda a: a % 2) + source.filter(lambda a: a % 2 == 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: rows(sampler=Permuting(np.random)),
        lambda: rows(sampler=Permuting(np.random.default_rng(0))),
        lambda: rows().filter(lambda a: np.random.rand() < 0.7),
        lambda: rows().repeat(1),
        lambda: rows().batch(2).shuffle(4),
        lambda: rows().zip(rows("b", 1).repeat(), paired=False),
        rejoined,
        by_parity,
        stream,
    ],
)
def test_parts_never_share_a_row(make):
    parts = make().split([0.5, 0.5])
    first, second = ({a for _ in range(3) for a in columns_of(part)[0]} for part in parts)
    assert first and second and not first & second


@pytest.mark.parametrize(
    "repeated",
    [
        lambda: rows().repeat(2),
        lambda: stream().repeat().take(80),
        lambda: rows(sampler=ds.RandomSampler(replacement=True)),
        lambda: rows(sampler=[0, 1, 2, 0]),
        lambda: (source := rows()) + source.map(np.negative),
        lambda: (source := stream()) + source.map(np.negative),
        lambda: (source := rows()) + source.filter(lambda a: a < 5),
    ],
)
def test_rows_that_come_twice_cannot_be_split(repeated):
    with pytest.raises(RuntimeError, match=r"more than once.*Split the dataset before"):
        repeated().split([0.5, 0.5])


def test_a_source_that_shuffles_itself_cannot_be_split():
    with pytest.raises(RuntimeError, match=r"other rows on each pass.*shuffle\(\)"):
        stream(source=Permuting(np.random)).split([0.5, 0.5])


def test_a_source_that_changes_later_is_stopped_before_it_leaks():
    order = list(range(COUNT))
    train, test = stream(source=lambda: iter(order)).split([30, 10], randomize=False)
    assert columns_of(train) == [order[:30]]
    order[20:] = order[:19:-1]
    with pytest.raises(RuntimeError, match="other rows on each pass"):
        columns_of(test)


def test_a_served_program_is_warned_of_parts_that_overlap(as_mindspore):
    for dataset in (stream(source=Permuting(np.random)), rows(count=20).repeat(2)):
        with pytest.warns(UserWarning, match="parts would overlap"):
            parts = dataset.split([0.5, 0.5])
        assert [len(columns_of(part)[0]) for part in parts] == [20, 20]


def test_processes_cannot_share_a_part_that_each_drew_without_a_seed():
    def sharded(source, **options):
        part, _ = source.split([0.5, 0.5], **options)
        part.use_sampler(ds.DistributedSampler(2, 0))
        return len(part)

    for source, randomize in ((rows(shuffle=False), True), (rows(), False)):
        with pytest.raises(RuntimeError, match="set_seed"):
            sharded(source, randomize=randomize)
    assert sharded(rows(shuffle=False), randomize=False) == 10
    lk.set_seed(1)
    assert sharded(rows()) == 10
