import itertools
import os
import random
import types

import numpy as np
import pandas as pd
import pytest

import labkit as lk
from labkit.dataset import GeneratorDataset, NumpySlicesDataset, sources, transforms, vision
from tests.dataset.processes import live_workers


def numbers(count, shuffle=False):
    return NumpySlicesDataset(np.arange(count), ["n"], shuffle=shuffle)


def listed(dataset):
    return [row[0].tolist() for row in dataset]


def test_batch_repeat_and_take():
    assert listed(numbers(3).repeat(2).batch(4)) == [[0, 1, 2, 0], [1, 2]]
    assert listed(numbers(3).batch(2, drop_remainder=True).repeat(2)) == [[0, 1], [0, 1]]
    assert listed(numbers(2).repeat().take(5)) == [0, 1, 0, 1, 0]
    dataset = numbers(10).batch(4).repeat(3)
    assert (len(dataset), dataset.get_batch_size(), dataset.get_repeat_count()) == (9, 4, 3)


def test_a_dataset_is_not_changed_by_its_methods_its_source_or_its_rows():
    array = np.zeros((2, 2))
    dataset = NumpySlicesDataset(array)
    array += 1
    listed(dataset.map(lambda row: np.add(row, 1, out=row)).batch(2))
    next(iter(dataset))[0][:] = 5
    assert listed(dataset) == [[0, 0], [0, 0]]


def test_indexable_sources_shuffle_by_default_and_streams_do_not():
    for dataset in (numbers(50, None), GeneratorDataset(list(range(50)), "n")):
        assert sorted(first := listed(dataset)) == list(range(50)) != first
        assert listed(dataset) != first
    assert listed(GeneratorDataset(lambda: iter(range(50)), "n")) == list(range(50))


def test_a_seed_repeats_the_passes_of_an_existing_dataset():
    dataset = numbers(20, shuffle=True)

    def passes(seed):
        lk.set_seed(seed)
        return listed(dataset), listed(dataset)

    assert passes(1) == passes(1) != passes(2)


def test_a_shuffle_window_bounds_how_early_a_row_comes():
    order = listed(numbers(200).shuffle(5))
    assert sorted(order) == list(range(200))
    assert max(row - position for position, row in enumerate(order)) == 4


@pytest.mark.parametrize(
    "make",
    [
        lambda: numbers(30, shuffle=True),
        lambda: numbers(30).shuffle(8).map(lambda n: n),
        lambda: GeneratorDataset(lambda: iter(range(30)), "n").shuffle(8),
    ],
)
@pytest.mark.parametrize("randomize", [True, False])
def test_parts_of_a_split_never_share_a_row(make, randomize):
    train, test = make().split([0.8, 0.2], randomize)
    members = sorted(listed(train))
    assert len(members) == len(train) == 24
    for seed in range(3):
        lk.set_seed(seed)
        assert sorted(listed(train)) == members
        assert sorted(members + listed(test)) == list(range(30))


def test_split_in_order_and_its_rounding():
    assert [listed(part) for part in numbers(3).split([2, 1], False)] == [[0, 1], [2]]
    assert [len(part) for part in numbers(10).split([1 / 3] * 3)] == [4, 3, 3]


def test_map_routes_columns():
    dataset = NumpySlicesDataset({"a": [1], "b": [2], "c": [3]})

    def row(mapped):
        return [(k, v.item()) for k, v in next(mapped.create_dict_iterator()).items()]

    assert row(dataset.map(lambda a: -a)) == [("a", -1), ("b", 2), ("c", 3)]
    assert row(dataset.map(lambda b: -b, "b", "d")) == [("a", 1), ("d", -2), ("c", 3)]
    assert row(dataset.map(lambda b, c: b + c, ["b", "c"], "sum")) == [("sum", 5), ("a", 1)]
    both = transforms.Compose([lambda c, a: (c * 2, a), lambda c, a: (c, a + c)])
    assert row(dataset.map(both, ["c", "a"])) == [("a", 7), ("b", 2), ("c", 6)]


def test_frames_text_and_rows_of_different_lengths():
    frame = pd.DataFrame({"word": ["a", "bcd"], "score": [0.5, 1.5]})
    words, scores = next(iter(NumpySlicesDataset(frame, shuffle=False).batch(2)))
    assert (words.tolist(), scores.dtype) == (["a", "bcd"], lk.float64)
    ragged = NumpySlicesDataset([[1], [2, 3]], shuffle=False)
    assert listed(ragged.map(transforms.TypeCast(lk.float32))) == [[1], [2, 3]]
    assert listed(ragged.map(np.sum).batch(2)) == [[1, 5]]


def test_iterators():
    dataset = NumpySlicesDataset({"x": [1], "y": [2.0]})
    rows = dataset.create_tuple_iterator(["y"], num_epochs=2, output_numpy=True)
    assert list(rows) == list(rows) == [[np.array(2.0)]]
    with pytest.raises(RuntimeError, match="larger 'num_epochs'"):
        next(rows)
    assert (dataset.output_shapes(), dataset.output_types()) == ([[], []], [np.int64, np.float64])


def test_a_buffer_that_the_source_reuses_is_copied():
    def rows():
        buffer = np.zeros(1)
        for buffer[0] in range(3):
            yield (buffer,)

    assert listed(GeneratorDataset(rows, "x", [lk.int32]).batch(3)) == [[[0], [1], [2]]]


def test_a_generator_object_is_replayed():
    dataset = GeneratorDataset((n for n in range(4)), "n")
    assert listed(dataset.take(2)) == [0, 1]
    assert len(dataset) == 4
    assert listed(dataset) == listed(dataset) == [0, 1, 2, 3]


def test_a_generator_object_that_cannot_be_replayed_is_an_error(monkeypatch):
    failing = GeneratorDataset((1 // (2 - n) for n in range(4)), "n")
    with pytest.raises(ZeroDivisionError):
        listed(failing)
    monkeypatch.setattr(sources, "MOST_REPLAYED_BYTES", 20)
    large = GeneratorDataset(iter(range(9)), "n")
    assert listed(large) == list(range(9))
    for dataset in (failing, large):
        with pytest.raises(RuntimeError, match="Pass the generator function itself"):
            listed(dataset)


def test_a_source_that_does_not_start_again_is_an_error():
    spent = iter(range(3))
    dataset = GeneratorDataset(lambda: spent, "n")
    listed(dataset)
    with pytest.raises(RuntimeError, match="gave 3 rows before, and none now"):
        listed(dataset)


def test_an_endless_generator_can_be_cut_short_and_repr_reads_nothing():
    assert len(GeneratorDataset(itertools.count, "n", num_samples=3)) == 3
    assert repr(GeneratorDataset(lambda: 1 / 0, "n").batch(2)).startswith("Dataset of streamed")


@pytest.mark.parametrize("source", [list(range(12)), lambda: iter(range(12))])
@pytest.mark.fork
def test_workers_change_no_result_and_end_with_the_pass(source):
    def run(workers):
        lk.set_seed(0)

        def noisy(n):
            return n + np.random.rand() + random.random(), os.getpid()

        dataset = GeneratorDataset(source, "n").map(noisy, "n", ["n", "pid"], workers).batch(3)
        values, pids = zip(*dataset, strict=True)
        return np.concatenate(values).tolist(), set(np.concatenate(pids))

    (alone, _), (together, pids) = run(1), run(2)
    assert alone == together
    assert len({value % 1 for value in alone}) == 12
    assert os.getpid() not in pids
    assert not live_workers()


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_without_fork_the_work_of_workers_is_done_in_this_process(platform, monkeypatch):
    dataset = GeneratorDataset(range(6), "n", shuffle=False)
    dataset = dataset.map(lambda n: (n * n, os.getpid()), "n", ["n", "pid"], 2)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="need Linux"):
        patch.setattr("labkit.dataset.workers.sys", types.SimpleNamespace(platform=platform))
        rows = [(int(square), int(pid)) for square, pid in dataset]
    assert rows == [(n * n, os.getpid()) for n in range(6)]


def test_reading_leaves_the_global_generator_alone():
    lk.set_seed(5)
    listed(numbers(3).map(lambda n: np.random.rand()))
    assert np.random.rand() == np.random.RandomState(5).rand()


@pytest.mark.parametrize("workers", [1, 2])
def test_an_error_in_a_function_says_where(workers):
    def fragile(n):
        raise KeyError("lost")

    with pytest.raises(KeyError, match=r"(?s)lost.*map\(n: fragile\)"):
        listed(numbers(3).map(fragile, num_parallel_workers=workers))


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: NumpySlicesDataset(([1, 2], [1])), ValueError, "has 2, 'column_1' has 1"),
        (lambda: NumpySlicesDataset(([1], [1]), ["x"]), ValueError, r"must be 2 name\(s\)"),
        (lambda: NumpySlicesDataset([1], num_shards=2), ValueError, "'shard_id'"),
        (lambda: GeneratorDataset([1]), ValueError, "give 'column_names'"),
        (lambda: listed(GeneratorDataset([(1, 2)], "n")), ValueError, "row 0 .* but gave 2"),
        (lambda: numbers(3).map(abs, "N"), ValueError, "Did you mean 'n'"),
        (lambda: numbers(3).map(vision.HWC2CHW), TypeError, "the class HWC2CHW itself"),
        (lambda: listed(numbers(3).map(lambda n: None)), TypeError, "but gave NoneType"),
        (lambda: listed(numbers(3).map(lambda n: (n, n))), ValueError, "'output_columns'"),
        (lambda: listed(numbers(3).map(np.zeros).batch(2)), ValueError, r"'n'.*\(0,\) and .*\(1,"),
        (lambda: listed(numbers(3).map(vision.Resize(2))), ValueError, "Resize: expected an image"),
        (lambda: listed(numbers(4).map(transforms.OneHot(3))), ValueError, "0 to 2, but got 3"),
        (lambda: numbers(3).batch(0), ValueError, "'batch_size' must be at least 1"),
        (lambda: numbers(3).split([1, 1]), RuntimeError, "3 rows, but sum to 2"),
        (lambda: numbers(3).split([0.99, 0.01]), RuntimeError, "leave a part empty"),
    ],
)
def test_bad_input(action, error, words):
    with pytest.raises(error, match=words):
        action()


def test_two_random_sources_draw_different_rows():
    class Noise:
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return np.random.rand()

    train, valid = (listed(GeneratorDataset(Noise(), "x", shuffle=False)) for _ in range(2))
    assert not set(train) & set(valid)


def test_any_object_passes_between_neighbouring_functions():
    steps = [lambda row: row.tolist(), lambda items: items + [0]]  # noqa: RUF005
    assert listed(NumpySlicesDataset([[1, 2]]).map(steps)) == [[1, 2, 0]]


def test_a_stray_stop_iteration_does_not_end_the_pass():
    with pytest.raises(RuntimeError, match="StopIteration"):
        listed(numbers(3).map(lambda n: next(iter([]))))


def test_a_list_of_one_array_is_a_row_of_one_column():
    assert GeneratorDataset(lambda: iter([[np.zeros(3)]]), "x").output_shapes() == [[3]]


def test_replayed_rows_are_safe_from_functions_that_write():
    rows = GeneratorDataset((np.zeros(n) for n in (1, 2)), "x")
    dataset = rows.map(lambda x: np.add(x, 1, out=x)[0]).batch(2)
    assert listed(dataset) == listed(dataset) == [[1, 1]]


def test_parts_of_a_shuffled_stream_are_shuffled():
    part, _ = GeneratorDataset(lambda: iter(range(30)), "n").shuffle(8).split([0.5, 0.5])
    assert listed(part) != listed(part)


def test_names_that_would_swap_columns_are_refused():
    with pytest.raises(ValueError, match="would swap the columns"):
        NumpySlicesDataset({"x": [1], "y": [2]}, ["y", "x"])


def test_shuffling_that_cannot_apply_is_refused():
    with pytest.raises(ValueError, match=r"keep their order.*buffer_size"):
        GeneratorDataset(iter([3, 1, 2]), "n", shuffle=True)
    with pytest.raises(RuntimeError, match="the sampler sets the order"):
        GeneratorDataset(range(4), "n", shuffle=True, sampler=[3, 1, 2])


def test_served_shuffling_that_cannot_apply_warns_and_keeps_the_order(as_mindspore):
    with pytest.warns(UserWarning, match="keep their order.*buffer_size"):
        stream = GeneratorDataset(iter([3, 1, 2]), "n", shuffle=True)
    with pytest.warns(UserWarning, match="the sampler sets the order"):
        chosen = GeneratorDataset(range(4), "n", shuffle=True, sampler=[3, 1, 2], max_rowsize=32)
    assert [int(n) for (n,) in stream] == [int(n) for (n,) in chosen] == [3, 1, 2]
