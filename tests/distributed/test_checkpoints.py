import shutil
from pathlib import Path

import numpy as np
import pytest

import labkit as lk
from labkit import nn
from labkit.communication import get_rank
from tests.distributed.common import (
    assert_same,
    at_step,
    model_of,
    network,
    on_rank,
    outcome,
    shard,
    together,
    values,
)

SAMPLE = Path(__file__).parents[1] / "data" / "checkpoints" / "two-ranks-format-1.ckpt"


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.ckpt"))


def saver(folder, prefix="net", steps=4):
    return lk.ModelCheckpoint(prefix, folder, lk.CheckpointConfig(steps))


def test_the_same_files_are_written_once(pair, tmp_path):
    def program():
        together()
        model = model_of(network())
        common, own = saver(tmp_path / "all"), saver(tmp_path / "own", f"rank{get_rank()}", 6)
        only = [saver(tmp_path / "second", steps=5)] if get_rank() else []
        model.train(1, shard(), callbacks=[common, own, *only])
        loaded = lk.load_checkpoint(common.latest_ckpt_file_name)
        assert_same(
            {name: each.asnumpy() for name, each in loaded.items()}, values(model.train_network)
        )

    pair(program)
    assert names_in(tmp_path) == [
        *("all/net-1_4.ckpt", "all/net-1_6.ckpt", "own/rank0-1_6.ckpt", "own/rank1-1_6.ckpt"),
        *("second/net-1_5.ckpt", "second/net-1_6.ckpt"),
    ]


@pytest.mark.parametrize("mode", ["stand_alone", "hybrid_parallel"])
def test_ranks_with_weights_of_their_own_keep_them_apart(pair, tmp_path, mode):
    def program():
        together(mode)
        net = network()
        net[0].bias.layerwise_parallel = True
        model_of(net).train(1, shard(), callbacks=[saver(tmp_path, steps=6)], resume=tmp_path)
        return net[0].bias.asnumpy()

    biases = pair(program)
    assert names_in(tmp_path) == ["net-1_6.ckpt", "rank_1/net-1_6.ckpt"]
    for name, bias in zip(names_in(tmp_path), biases, strict=True):
        np.testing.assert_array_equal(lk.load_checkpoint(tmp_path / name)["0.bias"], bias)
    assert abs(biases[0] - biases[1]).max() > 1e-3


def run(folder, mode, stop_at=None, seed=0):
    """Each rank has dropout masks, an order of rows and a weight of its own."""
    together(mode, parameter_broadcast=True)
    lk.set_seed(10 * seed + get_rank())
    net = network(nn.BatchNorm1d(8), nn.Dropout(p=0.3))
    net[0].bias.layerwise_parallel = mode == "hybrid_parallel"
    net[0].shard(((1, 1), (2, 1)))
    model = model_of(net, nn.Adam(net.trainable_params(), 0.01))
    stop = on_rank(1, on_train_step_end=at_step(stop_at, lambda run: run.request_stop()))
    best = lk.train.EarlyStopping(patience=9, restore_best_weights=True)
    model.fit(3, shard(shuffle=True), shard(), callbacks=[*stop, best], resume=folder)
    return outcome(model)


@pytest.mark.parametrize("mode", ["data_parallel", "hybrid_parallel", "semi_auto_parallel"])
@pytest.mark.parametrize("stop_at", [pytest.param(6, marks=pytest.mark.slow), 8])
def test_a_resumed_run_is_the_unbroken_one(pair, tmp_path, mode, stop_at):
    expected = pair(lambda: run(None, mode))
    assert len(pair(lambda: run(tmp_path, mode, stop_at))[0]["loss"]) == stop_at
    for found, unbroken in zip(pair(lambda: run(tmp_path, mode, seed=1)), expected, strict=True):
        assert_same(found, unbroken, 1e-6 if mode == "semi_auto_parallel" else 0)


@pytest.mark.cpu
def test_a_stored_run_of_two_ranks_goes_on(pair, tmp_path):
    """The sample is that of `run(folder, "data_parallel", 8)`."""
    shutil.copy(SAMPLE, tmp_path)
    expected = pair(lambda: run(None, "data_parallel"))
    assert_same(pair(lambda: run(tmp_path, "data_parallel", seed=1))[1], expected[1], 1e-3)


@pytest.mark.slow
def test_one_process_takes_up_the_run_of_two(pair, tmp_path):
    def program(epochs, folder):
        together()
        model = model_of(network())
        model.train(epochs, shard(), resume=folder)
        return outcome(model)

    pair(lambda: program(1, tmp_path))
    found = program(2, tmp_path)
    lk.set_seed(0)
    assert_same(found, program(2, None))
