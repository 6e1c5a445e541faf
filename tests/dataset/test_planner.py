"""However the planner runs a plan, the rows are the same."""

import numpy as np
import pytest
import torch
from hypothesis import given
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
}
plans = st.lists(st.sampled_from(list(STAGES)), max_size=5)


def build(dataset, stages, batch_size):
    for stage in stages:
        dataset = STAGES[stage](dataset)
    return dataset.batch(batch_size)


def indexed():
    return NumpySlicesDataset(IMAGES, ["image"], shuffle=False)


def assert_same_rows(actual, expected):
    for (row,), (wanted,) in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(row), np.asarray(wanted), strict=True)


@given(plans, st.integers(1, 6))
def test_gathering_by_position_equals_streaming(stages, batch_size):
    streamed = GeneratorDataset(lambda: iter(IMAGES), "image")
    gathered = build(indexed(), stages, batch_size)
    assert_same_rows(gathered, build(streamed, stages, batch_size))
    assert len(gathered) == len(list(gathered))


@given(plans, st.integers(1, 6))
def test_resident_rows_equal_gathered_ones(stages, batch_size):
    dataset = build(indexed(), stages, batch_size)
    resident = planner.make_resident(dataset._plan, CPU, most_bytes=1 << 20)
    assert (resident is None) == ("flip" in stages)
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
