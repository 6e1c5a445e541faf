"""Programs that run alike on any number of ranks, so that one process is their peer."""

import numpy as np

import labkit as lk
from labkit import nn
from labkit.communication import get_group_size, get_rank
from labkit.dataset import NumpySlicesDataset
from labkit.runtime.settings import settings


def together(mode="data_parallel", **options):
    lk.set_auto_parallel_context(parallel_mode=mode, **{"gradients_mean": True, **options})


def as_served():
    settings.is_served = True


def table(count=48, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(1, 2, (count, 4)).astype(np.float32)
    return x, (x[:, :3] + random.normal(size=(count, 3))).argmax(1).astype(np.int32)


def shard(columns=None, batch=8, shuffle=False):
    """Return this rank's rows, in batches that join to `batch` rows."""
    size, columns = get_group_size(), table() if columns is None else columns
    rows = NumpySlicesDataset(columns, shuffle=shuffle, num_shards=size, shard_id=get_rank())
    return rows.batch(batch // size)


def own_batches(columns=None, batch=8):
    """Cut each joined batch by hand, so that the ranks' last batches may differ in length."""
    x, y = table() if columns is None else columns
    own = slice(get_rank(), None, get_group_size())
    return [(x[at : at + batch][own], y[at : at + batch][own]) for at in range(0, len(x), batch)]


def network(*middle):
    return nn.SequentialCell(nn.Dense(4, 8), *middle, nn.Tanh(), nn.Dense(8, 3))


def model_of(net, optimizer=None, reduction="mean", **options):
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction=reduction)
    optimizer = optimizer or nn.Momentum(net.trainable_params(), 0.05, 0.9)
    return lk.Model(net, loss, optimizer, **{"metrics": {"acc"}, **options})


def values(cell):
    return {each.name: each.asnumpy().copy() for each in cell.get_parameters()}


def outcome(model):
    history = model.history.drop(columns="seconds")
    return values(model.train_network) | {name: history[name].to_numpy() for name in history}


def assert_same(found, expected, tolerance=1e-5):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=0, atol=tolerance, err_msg=name)


def assert_as_one_process(ranks, program, warns=None):
    found, expected = ranks(program, warns), program()
    for each in found:
        assert_same(each, expected)
    return found


def assert_refused(ranks, program, text):
    """It is an error on some rank, and a warning in a served program."""
    assert any(text in str(each) for each in ranks.outcomes(program))
    ranks(lambda: as_served() or program(), warns=text)


def on_rank(rank, **events):
    return [lk.train.LambdaCallback(**events)] if get_rank() == rank % get_group_size() else []


def at_step(step, action):
    return lambda run: action(run) if run.original_args().cur_step_num == step else None
