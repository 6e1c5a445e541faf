"""However the planner runs a plan, the rows are the same."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import labkit as lk
from labkit.dataset import GeneratorDataset, NumpySlicesDataset, planner, transforms, vision

IMAGES = np.random.default_rng(0).integers(0, 256, (13, 4, 5, 3), np.uint8)
CPU = torch.device("cpu")

STAGES = {
    "shuffle": lambda data: data.shuffle(4),
    "shuffle all": lambda data: data.shuffle(1000),
    "repeat": lambda data: data.repeat(2),
    "take": lambda data: data.take(9),
    "flip": lambda data: data.map(vision.RandomHorizontalFlip()),
    "rescale": lambda data: data.map(vision.Rescale(0.5, 1)),
    "normalize": lambda data: data.map(vision.Normalize([1, 2, 3], [4, 5, 6])),
    "resize": lambda data: data.map(vision.Resize((6, 3))),
    "skip": lambda data: data.skip(3),
    "rename": lambda data: data.rename("image", "other").rename("other", "image"),
    "filter": lambda data: data.filter(lambda image: image.flat[0] > image.flat[1]),
    "concat": lambda data: data + data.shuffle(3).take(4),
    "zip": lambda data: (
        data.skip(1).rename("image", "other").zip(data.shuffle(3), paired=False).project("image")
    ),
    "split": lambda data: data.split([0.6, 0.4])[0] if can_be_split(data) else data,
}
BATCHES = {
    "plain": lambda data, size: data.batch(size),
    "shuffled": lambda data, size: data.batch(size, True).shuffle(2).project("image"),
    "padded": lambda data, size: data.padded_batch(size, pad_info={"image": ([5, None, 3], 1)}),
    "mapped": lambda data, size: data.batch(
        size, per_batch_map=lambda rows, info: (np.array(rows[::-1]) + info.get_batch_num(),)
    ),
    "sized": lambda data, size: data.batch(lambda info: 1 + info.get_batch_num() % size, True),
    "buckets": lambda data, size: data.bucket_batch_by_length(
        "image", [1], [size, 2], lambda image: int(image.flat[0] > image.flat[2])
    ),
}
NOT_RESIDENT = {"flip", "filter", "concat", "zip", "padded", "mapped", "sized", "buckets"}
plans = st.lists(st.sampled_from(list(STAGES)), max_size=5)
batches = st.sampled_from(list(BATCHES))


def can_be_split(data):
    return not any(step in repr(data) for step in ("filter", "repeat", "concat")) and len(data) > 2


def build(dataset, stages, batch, batch_size):
    for stage in stages:
        dataset = STAGES[stage](dataset)
    return BATCHES[batch](dataset, batch_size)


def indexed():
    return NumpySlicesDataset(IMAGES, ["image"], shuffle=False)


def assert_same_rows(actual, expected):
    for (row,), (wanted,) in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(row), np.asarray(wanted), strict=True)


@settings(max_examples=150)
@given(plans, batches, st.integers(1, 6))
def test_gathering_by_position_equals_streaming(stages, batch, batch_size):
    streamed = GeneratorDataset(lambda: iter(IMAGES), "image")
    gathered = build(indexed(), stages, batch, batch_size)
    assert_same_rows(gathered, build(streamed, stages, batch, batch_size))
    if "filter" not in stages and batch != "buckets":  # Their sizes can change with the pass.
        assert len(gathered) == len(list(gathered))


@given(plans, batches, st.integers(1, 6))
def test_resident_rows_equal_gathered_ones(stages, batch, batch_size):
    dataset = build(indexed(), stages, batch, batch_size)
    resident = planner.make_resident(dataset._plan, CPU, most_bytes=1 << 20)
    assert (resident is None) == bool(NOT_RESIDENT & {*stages, batch})
    if resident is not None:
        assert_same_rows(resident.rows(dataset._draws(0)), dataset)


def test_what_does_not_fit_is_not_made_resident():
    assert planner.make_resident(indexed()._plan, CPU, IMAGES.nbytes - 1) is None


@pytest.mark.parametrize("channels", [1, 3])
def test_fused_steps_equal_each_step_on_each_row(channels):
    images = IMAGES[..., :channels]
    steps = [
        vision.Resize((7, 7)),
        vision.Rescale(1 / 255, 0.1),
        vision.Normalize([0.1, 0.2, 0.3][:channels], [0.4, 0.5, 0.6][:channels]),
        transforms.TypeCast(lk.float32),
        vision.HWC2CHW(),
    ]
    dataset = NumpySlicesDataset(images, shuffle=False)
    for step in steps:
        dataset = dataset.map(step)
    assert len(planner.merge_maps(dataset._plan)._steps) == 3
    assert_same_rows(dataset, [[transforms.Compose(steps)(image)] for image in images])


def test_random_transforms_draw_for_each_row_and_each_pass():
    pair = np.tile(np.uint8([[0, 1]]), (4000, 1, 1))
    dataset = NumpySlicesDataset(pair, shuffle=False).map(vision.RandomHorizontalFlip(0.25))
    first, second = (np.array([row[0, 0].item() for (row,) in dataset]) for _ in range(2))
    shares = [first.mean(), (first & second).mean(), (first[1:] & first[:-1]).mean()]
    assert shares == pytest.approx([0.25, 0.25**2, 0.25**2], abs=0.02)


def test_users_code_does_not_run_ahead_of_the_batch_in_hand():
    seen = []
    next(iter(indexed().map(lambda image: seen.append(1) or image).batch(3)))
    assert len(seen) == 3


def test_an_image_of_pillows_is_an_array_in_the_next_map():
    resize = vision.Resize((2, 2))
    dataset = NumpySlicesDataset(IMAGES, shuffle=False).map(vision.ToPIL()).map(resize)
    assert_same_rows(dataset, [[resize(image)] for image in IMAGES])


def test_maps_that_add_and_remove_a_column_keep_values_under_their_names():
    dataset = NumpySlicesDataset({"a": [[1]], "b": [[2]]})
    dataset = dataset.map(transforms.Duplicate(), "b", ["b", "c"])
    dataset = dataset.map(transforms.Concatenate(), ["b", "c"], "both")
    (row,) = dataset.create_dict_iterator(output_numpy=True)
    assert {name: value.tolist() for name, value in row.items()} == {"both": [2, 2], "a": [1]}
