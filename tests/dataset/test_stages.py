"""Steps that join, filter, pad and group rows. Expected rows are those of MindSpore 2.10."""

import numpy as np
import pytest

import labkit as lk
import labkit.dataset as ds
from labkit.dataset import config, vision


@pytest.fixture(autouse=True)
def default_config(monkeypatch):
    monkeypatch.setattr(config, "_settings", config._Settings())


def table(shuffle=False, **columns):
    return ds.NumpySlicesDataset(columns, shuffle=shuffle)


def ragged(*lengths):
    return table(x=[np.arange(1, length + 1) for length in lengths], i=np.arange(len(lengths)))


def columns_of(dataset):
    rows = list(dataset.create_dict_iterator(1, output_numpy=True))
    return [(name, [row[name].tolist() for row in rows]) for name in dataset.get_col_names()]


def first_column(dataset):
    return columns_of(dataset)[0][1]


def growing(info):
    return info.get_batch_num() + 1


def stamped(rows, info):
    return ([np.array([row, info.get_batch_num(), info.get_epoch_num()]) for row in rows],)


def buckets(data, boundaries, *arguments):
    return data.bucket_batch_by_length(["x"], boundaries, [2, 2, 3], *arguments)


def abc():
    return table(a=[1, 2], b=[4, 5], c=[7, 8])


CASES = {
    "zip": (lambda: table(a=[1, 2, 3]).zip(table(b=[4, 5])), {"a": [1, 2], "b": [4, 5]}),
    "concat": (lambda: table(a=[[1, 2]]) + table(a=[[1]]), {"a": [[1, 2], [1]]}),
    "filter": (
        lambda: table(a=[1, 2, 3], b=[3, 2, 1]).filter(lambda a, b: a >= b),
        {"a": [2, 3], "b": [2, 1]},
    ),
    "filter by a number": (lambda: table(a=[1, 2, 3]).filter(lambda a: a - 1), {"a": [2, 3]}),
    "rename": (lambda: table(a=[1], b=[2]).rename(["a", "b"], ["b", "a"]), {"b": [1], "a": [2]}),
    "skip all": (lambda: table(a=[1, 2]).skip(5), {"a": []}),
    "pad all": (
        lambda: ragged(1, 2).padded_batch(2, pad_info={}),
        {"x": [[[1, 0], [1, 2]]], "i": [[0, 1]]},
    ),
    "pad and cut": (
        lambda: ragged(1, 4).padded_batch(2, pad_info={"x": ([3], -1.7)}),
        {"x": [[[1, -1, -1], [1, 2, 3]]], "i": [[0, 1]]},
    ),
    "pad to the longest": (
        lambda: ragged(1, 4).padded_batch(2, pad_info={"x": (None, 9)}),
        {"x": [[[1, 9, 9, 9], [1, 2, 3, 4]]], "i": [[0, 1]]},
    ),
    "pad text": (
        lambda: table(x=[["a"], ["a", "a"]]).padded_batch(2, pad_info={"x": (None, "pad")}),
        {"x": [[["a", "pad"], ["a", "a"]]]},
    ),
    "buckets": (
        lambda: buckets(ragged(1, 3, 5, 2, 4, 6, 1, 3), [3, 5]).project("i"),
        {"i": [[0, 3], [1, 4], [6], [7], [2, 5]]},
    ),
    "buckets to the boundary": (
        lambda: buckets(ragged(1, 3, 2), [3, 5], None, {"x": ([None], 7)}, True),
        {"x": [[[1, 7], [1, 2]], [[1, 2, 3, 7]]], "i": [[0, 2], [1]]},
    ),
    "buckets with no shape": (
        lambda: buckets(ragged(1, 3, 2), [4, 6], None, {"x": (None, 7)}, True),
        {"x": [[[1, 7, 7], [1, 2, 3]], [[1, 2]]], "i": [[0, 1], [2]]},
    ),
    "growing": (lambda: table(a=range(8)).batch(growing), {"a": [[0], [1, 2], [3, 4, 5], [6, 7]]}),
    "growing, dropped": (
        lambda: table(a=range(8)).batch(growing, True),
        {"a": [[0], [1, 2], [3, 4, 5]]},
    ),
    "batch info": (
        lambda: table(a=[1, 2, 3], b=[4, 5, 6]).batch(2, False, 1, stamped, "b", "c").repeat(2),
        {"a": [[1, 2], [3]] * 2, "c": [[[4, 0, 0], [5, 0, 0]], [[6, 1, 0]]] * 2},
    ),
    "batch map of all columns": (
        lambda: table(a=[1, 2], b=[4, 5]).batch(2, per_batch_map=lambda a, b, _: (b, a)),
        {"a": [[4, 5]], "b": [[1, 2]]},
    ),
    "batch map that merges": (
        lambda: abc().batch(2, False, 1, lambda c, b, _: (c,), ["c", "b"], ["u"]),
        {"u": [[7, 8]], "a": [[1, 2]]},
    ),
    "batch map that renames": (
        lambda: abc().batch(2, False, 1, lambda c, b, _: (c, b), ["c", "b"], ["u", "v"]),
        {"a": [[1, 2]], "v": [[4, 5]], "u": [[7, 8]]},
    ),
    "batch map to an array": (
        lambda: table(a=[1, 2]).batch(2, per_batch_map=lambda a, _: np.zeros((3, 1))),
        {"a": [[[0], [0], [0]]]},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_rows_are_mindspores(name):
    make, expected = CASES[name]
    assert columns_of(make()) == list(expected.items())
    assert len(make()) == len(next(iter(expected.values())))


def test_columns_are_matched_and_ordered_by_name():
    assert columns_of(table(a=[1], b=[2]) + table(b=[3], a=[4])) == [("a", [1, 4]), ("b", [2, 3])]
    mapped = abc().map(lambda b: -b, "b", "d", column_order=["d", "a"])
    assert columns_of(mapped) == [("d", [-4, -5]), ("a", [1, 2])]


def test_a_batch_map_sees_ragged_rows_and_the_epoch_and_padding_follows_it():
    def with_epoch(rows, info):
        return ([np.append(row, info.get_epoch_num()) for row in rows],)

    data = ragged(1, 2).batch(2, False, 1, with_epoch, "x", pad_info={"x": (None, 9)})
    assert [first_column(data) for _ in range(2)] == [[[[1, e, 9], [1, 2, e]]] for e in range(2)]


def test_an_empty_list_is_padded_in_its_columns_type():
    (batch,) = next(iter(table(x=[[], [1, 2]]).padded_batch(2)))
    assert (batch.tolist(), batch.dtype) == ([[0, 0], [1, 2]], lk.int64)


def test_batch_sizes():
    rows, pairs = ragged(1, 1), ragged(1, 1).padded_batch(2)
    batched = [
        pairs,
        pairs + pairs,
        pairs.zip(table(z=[1])),
        rows.batch(growing),
        buckets(rows, [2, 3]),
    ]
    assert [data.get_batch_size() for data in batched] == [2, 2, 2, -1, -1]
    assert all(data._is_batched for data in batched)
    assert ((rows + rows).get_batch_size(), (rows + rows)._is_batched) == (1, False)


def test_endless_datasets():
    odd = table(a=range(4)).repeat().filter(lambda a: a % 2)
    assert (odd.get_dataset_size(), first_column(odd.skip(1).take(3))) == (2, [3, 1, 3])
    assert len(odd.zip(table(b=range(7)))) == 7
    assert first_column((table(a=[9]) + odd).take(3)) == [9, 1, 3]


def test_a_sum_of_many_datasets():
    parts = [table(a=[n]) for n in range(1200)]
    assert first_column(sum(parts[1:], parts[0]).batch(1200)) == [list(range(1200))]


def test_seeded_branches_of_a_zip_stay_paired_but_are_augmented_apart():
    pair = np.tile(np.uint8([[0, 1]]), (50, 1, 1))
    views = (
        table(True, **{image: pair, number: range(50)}).map(vision.RandomHorizontalFlip())
        for image, number in ("am", "bn")
    )
    rows = dict(columns_of(ds.zip(tuple(views))))
    assert rows["m"] == rows["n"] != list(range(50))
    assert rows["a"] != rows["b"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: table(True, a=range(15)) + table(True, a=range(15, 30)),
        lambda: ds.zip((table(True, a=range(40)), table(True, b=range(30))), paired=False),
        lambda: table(True, a=range(40)).skip(10),
        lambda: table(True, a=range(60)).take(40).filter(lambda a: a % 3),
        lambda: table(True, a=range(60)).filter(lambda a: np.random.rand() < 0.5),
    ],
)
def test_parts_of_a_split_never_share_a_row(make):
    train, test = make().split([0.7, 0.3])
    first, second = (first_column(train) for _ in range(2))
    assert sorted(first) == sorted(second) and first != second
    for _ in range(3):
        others = np.concatenate(first_column(test.batch(5))).tolist()
        assert len(set(first + others)) == len(train) + len(test)


def test_rows_that_change_each_pass_cannot_be_split():
    data = table(a=range(200)).map(lambda a: np.random.rand()).filter(lambda a: a < 0.5)
    with pytest.raises(RuntimeError, match="Split the dataset before that step"):
        data.split([0.5, 0.5])


@pytest.mark.parametrize("filters", [False, True])
def test_workers_change_no_random_choice(filters):
    def noisy(rows, info):
        return ([row + np.random.rand() for row in rows],)

    def two_passes(workers):
        lk.set_seed(3)
        data = table(True, a=range(24))
        if filters:
            data = data.filter(lambda a: np.random.rand() < 0.7, num_parallel_workers=workers)
        data = data.batch(4, num_parallel_workers=workers, per_batch_map=noisy)
        return first_column(data), first_column(data)

    first, second = two_passes(1)
    assert (first, second) == two_passes(2) and first != second


def test_a_sampler_can_be_replaced_and_can_shard_a_concat():
    data = table(True, a=range(3))
    data.use_sampler(ds.SequentialSampler())
    both = data + table(a=[7])
    both.use_sampler(ds.DistributedSampler(2, 1, shuffle=False))
    assert (first_column(data), first_column(both)) == ([0, 1, 2], [1, 7])


def test_what_a_dataset_tells():
    data = ragged(1, 2).apply(lambda rows: rows.skip(0))
    assert data.output_shapes(estimate=True) == [[None], []]
    assert (data.num_classes(), data.get_class_indexing()) == (None, {})


def test_the_datasets_own_seed_repeats_passes_and_leaves_the_global_one():
    def run(seed):
        config.set_seed(seed)
        return first_column(table(True, a=range(9)).map(lambda a: a + np.random.rand()))

    assert run(1) == run(1) != run(2)
    assert (config.get_seed(), lk.get_seed()) == (2, 0)
    lk.set_seed(5)
    assert config.get_seed() == 5


def test_default_workers_and_settings_that_labkit_lacks():
    config.set_num_parallel_workers(3)
    plans = [abc().map(abs, python_multiprocessing=allowed)._plan for allowed in (True, False)]
    assert [plan.workers for plan in plans] == [3, 1]
    with pytest.warns(UserWarning, match="labkit") as caught:
        config.set_enable_shared_mem(True)
        config.set_numa_enable(True)
    assert ["NUMA" in str(each.message) for each in caught] == [True]


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: abc().zip(table(b=[1])), ValueError, "named 'b'.*rename"),
        (lambda: ds.zip([abc()]), ValueError, "two or more"),
        (lambda: abc() + 1, TypeError, "a dataset or a list"),
        (lambda: abc() + table(a=[1]), ValueError, "the same columns"),
        (lambda: table(a=[1]) + table(a=[1.5]), ValueError, "'a' holds float64 .* dataset 1"),
        (lambda: table(a=[1]) + table(a=[[1]]), ValueError, "with 1 axes"),
        (lambda: abc().repeat() + abc(), ValueError, "only the last"),
        (lambda: abc().filter(lambda a: None, "a"), TypeError, "True or False, but gave None"),
        (lambda: abc().filter(lambda a: a), TypeError, r"(?s)positional.*filter\(a, b, c: "),
        (lambda: abc().project("B"), ValueError, "Did you mean 'b'"),
        (lambda: abc().rename("a", "b"), ValueError, "named 'b'"),
        (lambda: abc().batch(lambda info: 0), ValueError, "for batch 0' must be at least 1"),
        (lambda: abc().batch(2, input_columns="a"), ValueError, "need a 'per_batch_map'"),
        (lambda: abc().batch(2, per_batch_map=lambda *_: ([1],)), ValueError, "a tuple of 3"),
        (lambda: abc().map(abs, offload=True), NotImplementedError, "'offload'"),
        (lambda: abc().skip(1).use_sampler([0]), TypeError, "before any other step"),
        (lambda: ragged(1, 2).padded_batch(2, pad_info={"i": None}), ValueError, "one shape"),
        (lambda: ragged(1).padded_batch(2, pad_info={"x": ([2, 2], 0)}), ValueError, "1 and 2"),
        (lambda: ragged(1).padded_batch(2, pad_info={"x": ([2], "a")}), ValueError, "cannot pad"),
        (lambda: ragged(1).padded_batch(2, pad_info={"x": 3}), TypeError, r"\(shape, value\)"),
        (lambda: buckets(ragged(1), [3, 3]), ValueError, "rising"),
        (lambda: buckets(ragged(1), [3]), ValueError, "must be 2 sizes"),
        (lambda: buckets(ragged(5), [3, 5], None, None, True), ValueError, "no boundary to pad"),
        (lambda: buckets(table(x=[1]), [3, 5]), ValueError, "have no length"),
    ],
)
def test_bad_input(make, error, words):
    with pytest.raises(error, match=words):
        columns_of(make())


def test_a_part_of_a_split_takes_a_sampler():
    _, part = table(a=range(7)).split([4, 3], randomize=False)
    part.use_sampler(ds.DistributedSampler(2, 1, shuffle=False))
    assert first_column(part) == [5, 4]
    train, test = table(True, a=range(20)).split([12, 8])
    dealt = []
    for number in range(2):
        lk.set_seed(number)  # It starts the passes afresh, so both shards are of one epoch.
        train.use_sampler(ds.DistributedSampler(2, number))
        dealt += first_column(train)
    assert sorted(dealt + first_column(test)) == list(range(20))
    with pytest.raises(TypeError, match="before any other step"):
        test.map(abs).use_sampler([0])


def test_filler_rows_even_out_shards():
    rows = ragged(1, 2, 3) + ds.PaddedDataset([{"i": -1, "x": np.zeros(1, np.int64)}] * 3)
    rows.use_sampler(ds.DistributedSampler(3, 1, shuffle=False))
    assert columns_of(rows) == [("x", [[1, 2], [0]]), ("i", [1, -1])]
    assert isinstance(rows.batch(1), ds.BatchDataset) and not isinstance(rows, ds.BatchDataset)
    with pytest.raises(ValueError, match="the same keys"):
        ds.PaddedDataset([{"a": 1}, {"b": 1}])
