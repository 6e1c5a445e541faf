"""Split operators on two ranks, against one process that is given the joined batches."""

import copy
import pickle
import re

import numpy as np
import pytest

import labkit as lk
from labkit import Parameter, Tensor, nn, ops
from labkit.communication import get_group_size, get_rank
from labkit.compat.served.common import _executor
from tests.distributed.common import (
    assert_as_one_process,
    assert_same,
    model_of,
    network,
    on_rank,
    outcome,
    own_batches,
    shard,
    table,
    together,
    values,
)

BY_OUTPUTS, BY_INPUTS, BY_ROWS = ((1, 1), (2, 1)), ((1, 2), (1, 2)), ((2, 1), (1, 1))


def split():
    """The peer has no strategies to follow."""
    if get_group_size() > 1:
        together("semi_auto_parallel")


def held(parameter):
    return tuple(parameter.astorch().shape)


def weight(*shape):
    return Parameter(ops.randn(shape) * 0.5)


@pytest.mark.parametrize(
    ("first", "second", "shapes"),
    [
        (BY_OUTPUTS, BY_INPUTS, [(4, 4), (3, 4)]),
        (BY_INPUTS, BY_ROWS, [(8, 2), (3, 8)]),
        (((1, 1), (1, 1)), None, [(8, 4), (3, 8)]),
    ],
)
def test_dense(pair, first, second, shapes):
    def program():
        split()
        net = network()
        net[0].shard(first)
        net[2].matmul.shard(second)
        optimizer = nn.Adam(net.trainable_params(), 0.01, weight_decay=0.1)
        model = model_of(net, optimizer)
        model.fit(2, own_batches(table(21)), shard(table(9, 1)))
        if get_group_size() > 1:
            assert [held(net[0].weight), held(net[2].weight)] == shapes
            assert held(optimizer.moment1[0]) == shapes[0] and net[0].weight.shape == (8, 4)
            assert net[0].weight.astorch().untyped_storage().nbytes() == 4 * np.prod(shapes[0])
        return outcome(model)

    assert_as_one_process(pair, program)


class Formula(nn.Cell):
    def __init__(self, shape, operator, formula):
        super().__init__()
        self.w, self.operator, self.formula = weight(*shape), operator, formula
        self.before = nn.Dense(4, 4)

    def construct(self, x):
        y = self.formula(self.operator, self.before(x), self.w, (x * 3).astype(lk.int32) % 6)
        return (
            ops.tanh(y).reshape(len(x), -1)[:, -3:] + y.reshape(len(x), -1).mean(1, True) * x[:, :3]
        )


def cube(x):
    return ops.stack([x, x * x], 1)


# The weight's shape, the operator, its strategy, what is computed, and the shape of a slice.
FORMULAS = {
    "columns": ((4, 6), ops.MatMul, ((1, 1), (1, 2)), lambda f, x, w, i: f(x, w), (4, 3)),
    "inner": ((4, 6), ops.MatMul, ((1, 2), (2, 1)), lambda f, x, w, i: f(x, w), (2, 6)),
    "weight first": (
        (4, 6),
        lambda: ops.MatMul(True, True),
        ((1, 2), (1, 1)),
        lambda f, x, w, i: f(w, x).T,
        (4, 3),
    ),
    "used twice": (
        (4, 4),
        ops.MatMul,
        ((1, 1), (1, 2)),
        lambda f, x, w, i: f(f(x, w), w) @ w.T + w.sum(),
        (4, 2),
    ),
    "batch": (
        (4, 6),
        ops.BatchMatMul,
        ((1, 1, 2), (2, 1)),
        lambda f, x, w, i: f(cube(x), w),
        (2, 6),
    ),
    "experts": (
        (2, 4, 3),
        ops.BatchMatMul,
        ((2, 1, 1), (2, 1, 1)),
        lambda f, x, w, i: f(cube(x).swapaxes(0, 1), w).swapaxes(0, 1),
        (1, 4, 3),
    ),
    "no weight": (
        (4,),
        lambda: ops.BatchMatMul(transpose_b=True),
        ((1, 1, 2), (1, 1, 2)),
        lambda f, x, w, i: f(cube(x * w), cube(x)) / 9,
        (4,),
    ),
    "table rows": ((6, 2), ops.Gather, ((2, 1), (1, 1)), lambda f, x, w, i: f(w, i - 3, 0), (3, 2)),
    "table columns": (
        (2, 6),
        ops.Gather,
        ((2, 1), (1,)),
        lambda f, x, w, i: f(w, i, 1).swapaxes(0, 1),
        (1, 6),
    ),
    "offset": (
        (4, 2),
        ops.EmbeddingLookup,
        ((2, 1), (1, 1)),
        lambda f, x, w, i: f(w, i, 1),
        (2, 2),
    ),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_operators(pair, name):
    shape, kind, strategy, formula, slice_shape = FORMULAS[name]

    def program():
        split()
        model = model_of(net := Formula(shape, kind().shard(strategy), formula))
        model.train(1, own_batches(table(21)))
        assert held(net.w) == (slice_shape if get_group_size() > 1 else shape)
        return outcome(model) | model.eval(shard(table(9)))

    assert_as_one_process(pair, program)


@pytest.mark.parametrize(
    ("make", "slice_shape"),
    [
        (lambda: nn.Embedding(6, 4).shard(((2, 1), (1,))), (3, 4)),
        (lambda: nn.Embedding(6, 4).shard(((1, 2), (1, 1))), (6, 2)),
        (lambda: nn.EmbeddingLookup(6, 4, slice_mode="table_row_slice"), (3, 4)),
    ],
)
def test_embedding_tables(pair, make, slice_shape):
    def program():
        split()
        net = nn.SequentialCell(
            make(), nn.Dense(4, 2).shard(BY_OUTPUTS), nn.Flatten(), nn.Dense(8, 3)
        )
        x, y = table(21)
        model = model_of(net, nn.LazyAdam(net.trainable_params(), 0.01))
        model.train(2, own_batches(((x * 3).astype(np.int32) % 6, y)))
        assert get_group_size() == 1 or held(net[0].embedding_table) == slice_shape
        return outcome(model)

    assert_as_one_process(pair, program)


def split_model(kind=nn.Adam, **options):
    split()
    net = network()
    net[0].shard(BY_OUTPUTS)
    return net, model_of(net, kind(net.trainable_params(), learning_rate=0.01), **options)


@pytest.mark.slow
def test_every_optimizer_that_runs_on_slices(pair):
    names = "SGD", "ASGD", "AdamWeightDecay", "AdaMax", "RMSProp", "Adagrad", "Adadelta", "Rprop"
    names += ("FTRL",)

    def program():
        found = {}
        for name in [
            "SGD",
            "ASGD",
            "AdamWeightDecay",
            "AdaMax",
            "RMSProp",
            "Adagrad",
            "Adadelta",
            "Rprop",
            "FTRL",
        ]:
            net, model = split_model(getattr(nn, name))
            model.train(1, shard(table(24)))
            assert net[0].weight.sliced == (get_group_size() > 1)
            found |= {f"{name} {key}": value for key, value in outcome(model).items()}
        return found

    assert_as_one_process(pair, program)


def test_an_update_that_needs_the_whole_weight_keeps_it(pair):
    def program():
        net, model = split_model(nn.Lamb)
        model.train(1, shard())
        assert held(net[0].weight) == (8, 4)
        return outcome(model)

    assert_as_one_process(pair, program, warns="keeps all of '0.weight'.* Lamb")


def test_mixed_precision_and_an_overflow(pair):
    def program():
        manager = lk.DynamicLossScaleManager(256)
        _, model = split_model(nn.SGD, amp_level="O2", loss_scale_manager=manager)
        x, y = table()
        x[19] = np.inf
        model.train(1, shard((x, y)))
        return outcome(model)

    expected = program()
    assert expected["overflow"].sum() == 1
    for found in pair(program):
        assert_same(found, expected, 2e-3)


def test_slices_are_saved_and_loaded_whole(pair, tmp_path):
    def program():
        net, model = split_model()
        folder, seen = tmp_path / str(get_group_size()), []
        only_first = [] if get_rank() else [lk.ModelCheckpoint("net", folder)]
        look = on_rank(1, on_train_epoch_end=lambda _: seen.append(model.eval(table())["acc"]))
        model.train(1, shard(), callbacks=only_first + look)
        if get_rank() == 0:
            lk.save_checkpoint(net, folder / "last")
        whole = pickle.loads(pickle.dumps(copy.deepcopy(net)))
        assert held(whole[0].weight) == (8, 4) and not whole.parameter_layout_dict
        again = model_of(net)  # A new optimizer, for weights that are cut.
        again.train(1, shard())
        lk.load_checkpoint(folder / "last.ckpt", net)
        assert_same(values(net), values(whole), 0)
        return outcome(again)

    assert_as_one_process(pair, program)
    for name in ("last.ckpt", "net-1_6.ckpt"):
        one, two = (lk.load_checkpoint(tmp_path / count / name) for count in "12")
        assert_same(*({key: each.asnumpy() for key, each in d.items()} for d in (two, one)))


def test_weights_can_be_cut_before_training(pair):
    def program():
        net, model = split_model()
        if get_group_size() > 1:
            assert list(model.infer_train_layout(shard())) == ["0.weight"]
            assert held(net[0].weight) == (4, 4)
        model.train(1, shard(table(16)))
        return outcome(model)

    assert_as_one_process(pair, program)


def test_weights_can_be_cut_for_prediction(pair):
    def program():
        split()
        net = network()
        net[0].shard(BY_OUTPUTS)
        model, x = lk.Model(net), Tensor(table(3 + get_rank(), get_rank())[0])
        expected = np.tanh(x.asnumpy() @ values(net)["0.weight"].T + values(net)["0.bias"])
        expected = expected @ values(net)["2.weight"].T + values(net)["2.bias"]
        layout = model.infer_predict_layout(x)
        assert layout == net.parameter_layout_dict and held(net[0].weight) == (4, 4)
        np.testing.assert_allclose(model.predict(x), expected, atol=1e-5)
        with pytest.raises(NotImplementedError, match="cut among the ranks"):
            model_of(net, nn.Lamb(net.trainable_params(), 0.1))
        with pytest.raises(NotImplementedError, match="cut among the ranks"):
            lk.grad(net, None, net.trainable_params())(x)
        return layout

    assert pair(program) == [{"0.weight": {"cuts": (2, 1), "slice_shape": (4, 4)}}] * 2


def test_a_gradient_function_and_a_derived_weight(pair):
    def program():
        split()
        w, loss = weight(4, 4), nn.CrossEntropyLoss()
        product = ops.MatMul().shard(((1, 2), (2, 1)))
        differentiate = lk.grad(lambda x, y: loss(product(product(x, w), w * 2), y), None, [w])
        return {"gradient": differentiate(*next(iter(shard())))[0].asnumpy()}

    assert_as_one_process(pair, program, warns="MatMul is not split")


@pytest.mark.slow
@pytest.mark.parametrize(
    "strategy",
    [((2, 1), (2, 1)), ((1, 2), (2, 2)), ((2, 2), (1, 2)), BY_OUTPUTS, BY_INPUTS, BY_ROWS],
)
def test_a_grid_of_four(four, strategy):
    def program():
        split()
        net = network()
        net[0].shard(strategy)
        model = model_of(net)
        model.fit(2, own_batches(table(22)), shard(table(9, 1)))
        cuts = strategy[1] if get_group_size() > 1 else (1, 1)
        assert held(net[0].weight) == (8 // cuts[0], 4 // cuts[1])
        return outcome(model)

    assert_as_one_process(four, program)


@pytest.fixture
def eight():
    lk.set_auto_parallel_context(device_num=8, parallel_mode="auto_parallel")


def test_strategies_are_listed_in_one_process(eight):
    net = network()
    net[0].shard(((2, 1), (4, 1)))
    cell = nn.WithEvalCell(net, nn.CrossEntropyLoss())
    x, y = map(Tensor, table(16))
    _executor.compile(cell, x, y)
    assert _executor._get_shard_strategy(cell) == lk.shard_strategies(cell, x, y)
    assert lk.shard_strategies(cell, x, y) == {
        "Default/VirtualDataset-op0": [[8, 1], [8]],
        "Default/_network/0/MatMul-op1": [[2, 1], [4, 1]],
        "Default/VirtualOutput-op2": [[8, 1]],
    }
    lk.set_auto_parallel_context(full_batch=True)
    assert lk.shard_strategies(net, x)["Default/VirtualOutput-op2"] == [[1, 1]]
    assert "matmul" not in vars(net[2])  # Layers do not share a strategy.


@pytest.mark.parametrize(
    ("kind", "strategy", "text"),
    [
        (ops.MatMul, ((0, 1), (1, 1)), "from 1 up"),
        (ops.MatMul, ((2, 1),), "a number for each axis of its two inputs"),
        (ops.MatMul, ((1, 2), (1, 1)), "into 2 parts in one and 1 in the other"),
        (ops.MatMul, ((1, 1), (1, 8)), "axis 1 has no 8 equal parts"),
        (ops.MatMul, ((4, 1), (1, 4)), "makes 16 parts, which 8 devices"),
        (ops.Add, ((2,), (2,)), "a number for each axis"),
        (ops.Add, ((3, 1), (3, 1)), "makes 3 parts"),
        (ops.Add, ((1, 1),) * 3, "more entries"),
    ],
)
def test_a_bad_strategy_raises(eight, kind, strategy, text):
    with pytest.raises(ValueError, match=re.escape(text)):
        kind().shard(strategy)(ops.ones((4, 4)), ops.ones((4, 4)))


def test_an_operator_with_a_strategy_is_still_itself(eight):
    add = pickle.loads(pickle.dumps(copy.deepcopy(ops.Add().shard(((2, 4), ())))))
    assert isinstance(add, ops.Add) and add.name == "Add" and add.in_strategy == ((2, 4), ())
    assert add(ops.ones((2, 4)), 2).sum() == 24
    lk.reset_auto_parallel_context()
    assert add(Tensor([1]), 2).tolist() == [3]
