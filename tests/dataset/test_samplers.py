"""Samplers and shards. Lists of rows are those that MindSpore 2.10 gives."""

import itertools

import numpy as np
import pytest
import torch

import labkit
from labkit import dataset as ds
from labkit.dataset import samplers
from labkit.runtime import seeds


def numbers(count=10, **arguments):
    return ds.NumpySlicesDataset({"label": np.arange(count)}, **arguments)


def one_pass(dataset):
    return [row[0].item() for row in dataset.create_tuple_iterator(output_numpy=True)]


def over(parent, child):
    parent.add_child(child)
    return parent


class OddOnesBackwards(ds.Sampler):
    def __iter__(self):
        return iter(range(self.dataset_size - 1, 0, -2))


class ShuffledByNumpy(ds.Sampler):
    def __init__(self):
        pass

    def __iter__(self):
        yield from np.random.permutation(self.dataset_size)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"num_shards": 3, "shard_id": 2, "shuffle": False}, [2, 5, 8, 1]),
        ({"num_shards": 3, "shard_id": 2, "shuffle": False, "num_samples": 2}, [2, 5]),
        ({"num_shards": 3, "shard_id": 2, "shuffle": False, "num_samples": 20}, [2, 5, 8, 1]),
        ({"sampler": ds.DistributedSampler(3, 0, False, offset=1)}, [2, 5, 8]),
        ({"sampler": ds.DistributedSampler(3, 1, False, offset=1)}, [0, 3, 6, 9]),
        ({"sampler": ds.DistributedSampler(3, 1, False, offset=0)}, [1, 4, 7]),
        ({"sampler": ds.DistributedSampler(3, 0, False, offset=3)}, [0, 3, 6, 9]),
        ({"sampler": ds.SequentialSampler(7)}, [7, 8, 9]),
        ({"sampler": ds.SequentialSampler(7, 5)}, [7, 8, 9]),
        ({"sampler": ds.SubsetSampler([3, 3, 1], 5)}, [3, 3, 1]),
        ({"sampler": ds.PKSampler(2, num_samples=3)}, [0, 0, 1]),
        ({"sampler": [4, 2]}, [4, 2]),
        ({"sampler": np.array([4, 2]), "num_samples": 1}, [4]),
        ({"sampler": 4}, [4]),
        ({"sampler": OddOnesBackwards()}, [9, 7, 5, 3, 1]),
        ({"sampler": OddOnesBackwards(2)}, [9, 7]),
        (
            {"sampler": over(ds.DistributedSampler(2, 1, False), ds.SequentialSampler(3, 5))},
            [4, 6, 3],
        ),
        ({"sampler": over(ds.SequentialSampler(1, 2), ds.DistributedSampler(2, 1, False))}, [3, 5]),
    ],
)
def test_rows_are_mindspores(arguments, expected):
    dataset = numbers(**arguments)
    assert (len(dataset), one_pass(dataset), one_pass(dataset)) == (
        len(expected),
        expected,
        expected,
    )


def test_a_generator_of_row_numbers_serves_every_pass():
    dataset = numbers(sampler=(n for n in (4, 2)))
    assert one_pass(dataset) == one_pass(dataset) == [4, 2]


@pytest.mark.parametrize(
    "make",
    [
        ds.RandomSampler,
        lambda: ds.RandomSampler(True, 30),
        lambda: ds.DistributedSampler(2, 1),
        lambda: ds.SubsetRandomSampler(range(5, 35)),
        lambda: ds.WeightedRandomSampler([1, 2] * 20),
        lambda: ds.WeightedRandomSampler([1, 2] * 20, 30, replacement=False),
        lambda: ds.PKSampler(2, shuffle=True),
        ShuffledByNumpy,
        lambda: torch.utils.data.RandomSampler(range(40)),
    ],
)
def test_a_pass_depends_only_on_the_seed_and_the_epoch(make):
    def passes(seed):
        labkit.set_seed(seed)
        dataset = numbers(40, sampler=make())
        np.random.seed(None)
        torch.seed()
        return one_pass(dataset), one_pass(dataset)

    first, second = passes(1)
    assert first != second
    assert passes(1) == (first, second)
    assert passes(2)[0] != first


@pytest.mark.parametrize("seed_of", [lambda rank: 7, lambda rank: rank, None])
def test_shuffled_shards_divide_the_rows_however_they_are_seeded(seed_of, monkeypatch):
    if seed_of is None:
        monkeypatch.setattr(seeds, "get_seed", lambda: None)
    shards = []
    for rank in range(3):
        if seed_of:
            labkit.set_seed(seed_of(rank))
        dataset = numbers(30, num_shards=3, shard_id=rank)
        shards.append([one_pass(dataset), one_pass(dataset)])
    for epoch in zip(*shards, strict=True):
        assert sorted(itertools.chain(*epoch)) == list(range(30))
    assert set(shards[0][0]) != set(shards[0][1])


@pytest.mark.parametrize(("count", "shards"), [(10, 3), (9, 3), (2, 5), (1, 1)])
def test_a_stream_is_sharded_like_an_array(count, shards):
    for rank in range(shards):
        stream = ds.GeneratorDataset(lambda: range(count), "n", num_shards=shards, shard_id=rank)
        expected = [(rank + n * shards) % count for n in range(-(-count // shards))]
        assert one_pass(stream) == expected
        assert len(stream) == len(expected)
        assert one_pass(numbers(count, shuffle=False, num_shards=shards, shard_id=rank)) == expected


def test_rows_come_in_proportion_to_their_weights():
    drawn = one_pass(numbers(4000, sampler=ds.WeightedRandomSampler([1, 0, 3])))
    np.testing.assert_allclose(np.bincount(drawn) / 4000, [0.25, 0, 0.75], atol=0.03)
    dataset = numbers(sampler=ds.WeightedRandomSampler([1, 0, 3], 3, replacement=False))
    passes = [tuple(one_pass(dataset)) for _ in range(300)]
    assert set(passes) == {(0, 2, 1), (2, 0, 1)}
    assert passes.count((2, 0, 1)) / 300 == pytest.approx(0.75, abs=0.08)


def test_pk_takes_as_many_of_each_class():
    data = {"row": np.arange(7), "label": [1, 0, 1, 1, 2, 0, 1]}
    in_order = ds.NumpySlicesDataset(data, sampler=ds.PKSampler(3))
    passes = np.array([one_pass(in_order) for _ in range(20)])
    assert (np.take(data["label"], passes) == np.repeat([0, 1, 2], 3)).all()
    assert set(passes.flat) == set(range(7))
    shuffled = ds.NumpySlicesDataset(data, sampler=ds.PKSampler(3, shuffle=True))
    labels = np.take(data["label"], [one_pass(shuffled) for _ in range(20)]).reshape(20, 3, 3)
    assert (np.sort(labels, axis=1) == [[0], [1], [2]]).all()
    assert (labels == labels[..., :1]).all()
    assert set(labels[:, 0, 0]) == {0, 1, 2}


def test_parts_of_a_users_random_sampler_never_overlap():
    first, second = numbers(40, sampler=ShuffledByNumpy()).split([20, 20])
    one_pass(first)
    assert sorted(one_pass(first) + one_pass(second)) == list(range(40))


def test_a_sampler_that_changes_its_length_or_never_ends_is_refused(monkeypatch):
    lengths = itertools.count(2)

    class Growing(ds.Sampler):
        def __iter__(self):
            return iter(range(next(lengths)))

    with pytest.raises(RuntimeError, match="Growing gave 3 indices for this pass"):
        one_pass(numbers(sampler=Growing()))
    monkeypatch.setattr(samplers, "MOST_INDICES", 100)
    with pytest.raises(ValueError, match="must end after one pass"):
        numbers(sampler=itertools.cycle([0]))


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: numbers(sampler=[3, 10]), ValueError, "asks for row 10, but there are 10"),
        (lambda: numbers(sampler=ds.SubsetSampler([-1])), ValueError, "asks for row -1"),
        (lambda: numbers(sampler=[1.0]), TypeError, "as ints, but gave 1.0"),
        (lambda: numbers(sampler=np.array([True])), TypeError, "as ints, but gave True"),
        (lambda: numbers(sampler=ds.Sampler()), TypeError, "must define __iter__"),
        (lambda: numbers(sampler=ds.SequentialSampler(17)), ValueError, "at most 9"),
        (lambda: numbers(sampler=ds.RandomSampler(), shuffle=True), RuntimeError, "'shuffle'"),
        (lambda: numbers(sampler=ds.RandomSampler(), num_samples=1), ValueError, "to the sampler"),
        (lambda: numbers(sampler=[1], num_shards=2, shard_id=0), RuntimeError, "child of"),
        (lambda: numbers(num_shards=2, shard_id=2), ValueError, "'shard_id'"),
        (lambda: numbers(shuffle=ds.Shuffle.FILES), ValueError, "True or False"),
        (lambda: numbers(sampler=ds.WeightedRandomSampler([1] * 12)), ValueError, "12 weights"),
        (
            lambda: numbers(sampler=ds.WeightedRandomSampler([1], None, False)),
            ValueError,
            "as many",
        ),
        (lambda: ds.WeightedRandomSampler([0, 0]), ValueError, "not all 0"),
        (lambda: ds.GeneratorDataset(lambda: [1], "n", sampler=[0]), ValueError, "__getitem__"),
        (lambda: ds.GeneratorDataset([1], "label", sampler=ds.PKSampler(1)), ValueError, "memory"),
        (lambda: numbers(sampler=over(ds.PKSampler(1), ds.RandomSampler())), ValueError, "child"),
        (lambda: over(same := ds.RandomSampler(), same), ValueError, "own descendant"),
    ],
)
def test_bad_input(make, error, words):
    with pytest.raises(error, match=words):
        make()


class Pairs(ds.Sampler):
    def __init__(self, *keys):
        self.keys = keys

    def __iter__(self):
        return iter(self.keys)


class Spans:
    def __len__(self):
        return 3

    def __getitem__(self, span):
        return np.int32(span.max() - span.min())


@pytest.mark.parametrize("kind", [tuple, list, np.array])
def test_a_source_gets_the_arrays_that_its_sampler_gives(kind):
    sampler = Pairs(*map(kind, [(0, 4), (4, 9), (9, 30)]))
    dataset = ds.GeneratorDataset(Spans(), ["x"], sampler=sampler)
    assert [int(x) for (x,) in dataset.repeat(2)] == [4, 5, 21] * 2
    doubled = dataset.map(lambda x: 2 * x).batch(2)
    assert [x.asnumpy().tolist() for (x,) in doubled] == [[8, 10], [42]]
    assert sorted(int(x) for (x,) in dataset.shuffle(3)) == [4, 5, 21]


@pytest.mark.parametrize("keys", [[(0, 1), (2,)], [(0.5, 1)], [(0, 1), 2]])
def test_a_samplers_arrays_are_ints_of_one_length(keys):
    with pytest.raises(TypeError, match="int arrays of one length"):
        ds.GeneratorDataset(Spans(), ["x"], sampler=Pairs(*keys))
