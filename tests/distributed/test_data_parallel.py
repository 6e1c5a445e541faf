"""Two ranks against one process that is given the joined batches."""

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import Parameter, Tensor, nn, ops
from labkit.communication import get_group_size, get_rank
from tests.distributed.common import (
    as_served,
    assert_as_one_process,
    assert_refused,
    assert_same,
    at_step,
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


@pytest.mark.parametrize(("mode", "kind"), [("data_parallel", nn.Adam), ("auto_parallel", nn.Lamb)])
def test_training_and_validation(pair, mode, kind):
    def program():
        together(mode, gradients_mean=mode != "auto_parallel")
        net = network()
        model = model_of(net, kind(net.trainable_params(), 0.01))
        model.fit(3, shard(), shard(table(21, 1)))
        return outcome(model)

    assert_as_one_process(pair, program)


@pytest.mark.parametrize("mode", ["data_parallel", "auto_parallel"])
@pytest.mark.parametrize("reduction", ["sum", "none"])
def test_summed_losses(pair, mode, reduction):
    def program():
        together(mode, gradients_mean=False)
        net = network()
        model = model_of(net, nn.SGD(net.trainable_params(), 0.01), reduction)
        model.train(2, own_batches(table(21 if reduction == "sum" else 24)))
        return outcome(model)

    assert_as_one_process(pair, program)


@pytest.mark.parametrize("group", [1, 2])
def test_class_weights_and_ignored_labels(pair, group):
    x, y = table(24)
    y[1::2][:6] = -100  # Rank 1 has no label at all in the first batch.

    def program():
        together()
        net, loss = network(), nn.CrossEntropyLoss(Tensor([1.0, 10.0, 3.0]))
        optimizer = nn.SGD(net.trainable_params(), 0.1)
        model = lk.Model(net, loss, optimizer, accumulate_grad_batches=group)
        model.fit(2, own_batches((x, y)), shard((x, y)))
        return outcome(model)

    assert_as_one_process(pair, program)


def test_without_gradients_mean_they_are_summed(pair):
    def program():
        together(gradients_mean=False)
        net = network()
        model_of(net, nn.SGD(net.trainable_params(), 0.1 / get_group_size())).train(1, shard())
        return values(net)

    assert_as_one_process(pair, program)


@pytest.mark.parametrize("shape", [(-1, 8), (-1, 2, 2, 2)])
def test_sync_batch_norm_with_unequal_last_batches(pair, shape):
    class Normed(nn.Cell):
        def __init__(self):
            super().__init__()
            self.norm = (nn.SyncBatchNorm if get_group_size() > 1 else plain)(shape[1])

        def construct(self, x):
            return self.norm(x.reshape(shape)).reshape(-1, 8)

    def program():
        together()
        model = model_of(network(Normed()))
        model.fit(2, own_batches(table(19)), shard(table(10, 1)))
        return outcome(model)

    plain = nn.BatchNorm1d if len(shape) == 2 else nn.BatchNorm2d
    assert_as_one_process(pair, program)


@pytest.mark.slow
def test_accumulation_and_a_long_run(pair):
    def program():
        together()
        model = model_of(network(), accumulate_grad_batches=2)
        model.train(2, own_batches(table(21)))
        long = model_of(network(nn.SyncBatchNorm(8)))  # Long enough to be tried for a replay.
        long.train(20, shard(), callbacks=on_rank(0, on_train_step_end=at_step(30, stop)))
        return outcome(model) | {"long": long.history.loss.to_numpy()}

    def stop(run):
        run.request_stop()

    assert_as_one_process(pair, program)


def test_a_replayed_run(pair):
    def program():
        together()
        lk.set_context(capture="on")
        (model := model_of(network())).train(4, shard())
        assert "were replayed" in model.explain()
        return outcome(model)

    assert_as_one_process(pair, program)


def test_full_batch_is_divided(pair):
    def program():
        together("auto_parallel", full_batch=True)
        net, rows = network(), []
        net.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
        model = model_of(net)
        model.train(1, table(20), batch_size=9)
        assert rows == {1: [9, 9, 2], 2: [4 + get_rank()] * 2 + [1]}[get_group_size()]
        return outcome(model) | model.eval(table(11))

    assert_as_one_process(pair, program)


def test_a_torch_module_with_its_optimizer_and_loader(pair):
    def program():
        together()
        net = torch.nn.Sequential(torch.nn.Linear(4, 3))
        net.unused = torch.nn.Parameter(torch.ones(2))  # It would decay if it got zeros.
        optimizer = torch.optim.AdamW(net.parameters(), 0.01, weight_decay=0.5)

        def loader(count):
            rows = torch.utils.data.TensorDataset(*map(torch.tensor, table(count)))
            sampler = torch.utils.data.DistributedSampler(rows, get_group_size(), get_rank())
            return torch.utils.data.DataLoader(rows, 8 // get_group_size(), sampler=sampler)

        model, train = lk.Model(net, torch.nn.CrossEntropyLoss(), optimizer, {"acc"}), loader(24)
        for_one = lk.train.LambdaCallback(
            on_train_epoch_begin=lambda run: train.sampler.set_epoch(
                run.original_args().cur_epoch_num - 1 if get_group_size() == 1 else 0
            )
        )
        model.fit(3, train, loader(13), callbacks=[for_one])
        return outcome(model)

    assert_as_one_process(pair, program)


class Clipping(nn.TrainOneStepCell):
    def construct(self, *inputs):
        loss = self.network(*inputs)
        grads = self.grad(self.network, self.weights)(*inputs, ops.ones_like(loss))
        self.optimizer(ops.clip_by_global_norm(self.grad_reducer(grads), 0.3))
        return loss


@pytest.mark.parametrize("mode", ["data_parallel", "auto_parallel"])
def test_hand_written_steps(pair, mode):
    def program():
        together(mode)
        net, other, loss = network(), network(), nn.CrossEntropyLoss()
        model = lk.Model(Clipping(nn.WithLossCell(net, loss), nn.SGD(net.trainable_params())))
        model.train(2, shard())
        optimizer = nn.SGD(other.trainable_params())
        reducer = nn.DistributedGradReducer(optimizer.parameters)
        differentiate = lk.value_and_grad(
            lambda x, y: loss(other(x), y), None, optimizer.parameters
        )
        for batch in shard():
            _, grads = differentiate(*batch)
            optimizer(reducer(grads) if mode == "data_parallel" else grads)
        return outcome(model) | {f"other {name}": each for name, each in values(other).items()}

    assert_as_one_process(pair, program)


def test_parameter_broadcast(pair):
    def program(**options):
        together(**options)
        lk.set_seed(get_rank())
        net = network()
        step = nn.TrainOneStepCell(
            nn.WithLossCell(net, nn.CrossEntropyLoss()), nn.SGD(net.trainable_params())
        )
        return {"losses": [step(*batch).item() for batch in shard()]} | values(net)

    assert_as_one_process(pair, program)
    assert_same(*pair(lambda: as_served() or program(parameter_broadcast=True)))
    first, second = pair(lambda: as_served() or program(), warns="start from different weights")
    assert abs(first["0.weight"] - second["0.weight"]).max() > 0.1


def with_a_bad_row(value):
    x, y = table()
    x[19] = value  # In the third batch, on rank 1.
    return shard((x, y))


def test_all_ranks_skip_an_overflow_of_one(pair):
    def program():
        together()
        model = model_of(network(), loss_scale_manager=lk.DynamicLossScaleManager(1024))
        model.train(1, with_a_bad_row(np.nan))
        return outcome(model)

    found = assert_as_one_process(pair, program)
    assert found[0]["overflow"].tolist() == [False, False, True, False, False, False]


def test_a_nan_on_one_rank_stops_all_with_its_cause(pair):
    def program():
        together()
        model = model_of(network(nn.SyncBatchNorm(8)))
        with pytest.raises(FloatingPointError, match="step 3") as caught:
            model.train(1, with_a_bad_row(np.nan))
        assert get_group_size() == 1 or "On rank 1: Row 1 of the batch" in str(caught.value)
        return values(model.train_network)

    assert_as_one_process(pair, program)


def test_a_weight_of_a_ranks_own_is_not_shared_but_its_overflow_is(pair):
    class Own(nn.Cell):
        def __init__(self):
            super().__init__()
            self.own, self.common = Parameter(1.0, layerwise_parallel=True), Parameter(1.0)

        def construct(self, a, b):
            return self.own * a + self.common * b

    def program():
        together("hybrid_parallel")
        net = Own()
        step = nn.TrainOneStepWithLossScaleCell(net, nn.SGD(net.trainable_params(), 1), Tensor(2.0))
        given = [(1.0, 2.0), (1.0, 1.0)] if get_rank() else [(3.0, 4.0), (np.inf, 1.0)]
        overflows = [step(Tensor(a), Tensor(b))[1].item() for a, b in given]
        return overflows, net.own.item(), net.common.item()

    assert pair(program) == [([False, True], -2, -2), ([False, True], 0, -2)]


@pytest.mark.parametrize("count", [1, 2])
def test_clipping_sees_the_gradient_of_all_rows(pair, count):
    def program():
        together()
        model = model_of(network(), clip_grad_norm=0.05, accumulate_grad_batches=count)
        model.train(2, shard())
        return outcome(model)

    assert_as_one_process(pair, program)


def test_the_clipped_norm_covers_each_ranks_own_weights(pair):
    def program():
        together()
        net = nn.Cell()
        net.own = Parameter([0.0], "own", layerwise_parallel=True)
        net.construct = lambda x: (net.own * x).sum()
        model = lk.Model(net, optimizer=nn.SGD(net.trainable_params(), 1.0), clip_grad_norm=1.0)
        model.train(1, [(np.array([3.0 + get_rank()], "f"),)])
        return net.own.item()

    assert pair(program) == pytest.approx([-0.6, -0.8])


@pytest.mark.parametrize("event", ["on_train_step_end", "on_train_epoch_end", "on_eval_step_end"])
def test_one_rank_steers_and_stops_all(pair, event):
    def program():
        together()
        model = model_of(network())
        slow = on_rank(
            0,
            on_train_step_end=at_step(
                2, lambda run: setattr(run.writer.controls, "multiplier", 0.1)
            ),
        )
        step = {"on_train_step_end": 8, "on_train_epoch_end": 12, "on_eval_step_end": 2}[event]
        stop = on_rank(1, **{event: at_step(step, lambda run: run.request_stop())})
        model.fit(5, shard(), shard(table(32, 1)), callbacks=slow + stop)
        assert len(model.history) < 13 and model.history.lr.iloc[2] == pytest.approx(0.005)
        return outcome(model)

    assert_as_one_process(pair, program)


@pytest.mark.slow
def test_early_stopping_and_plateaus_agree(pair):
    def program():
        together()
        model = model_of(network())
        plateau = lk.train.ReduceLROnPlateau("loss", 0.5, 1, min_delta=10)
        early = lk.train.EarlyStopping(min_delta=0.05, patience=2, restore_best_weights=True)
        model.fit(30, shard(), shard(table(15, 1)), callbacks=[plateau, early])
        assert 2 < early.stopped_epoch < 30
        return outcome(model)

    assert_as_one_process(pair, program)


def test_an_interrupt_of_one_rank_ends_the_run_on_all(pair):
    def program():
        import signal

        together()
        model = model_of(network())
        interrupt = at_step(4, lambda run: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            model.train(5, shard(), callbacks=on_rank(1, on_train_step_end=interrupt))
        return len(model.history)

    assert pair(program) == [4, 4]


@pytest.mark.parametrize("is_stream", [False, True])
def test_an_epoch_ends_with_the_shortest_shard(pair, is_stream):
    def program():
        together()
        model, data = model_of(network()), shard()
        if get_rank() == get_group_size() - 1:
            rows = lk.dataset.NumpySlicesDataset(table(), ["x", "y"], shuffle=False)
            rows.use_sampler(lk.dataset.DistributedSampler(get_group_size(), get_rank(), False))
            early = table()[0][:32]
            rows = rows.filter(lambda x: (x == early).all(1).any(), "x") if is_stream else rows
            data = rows.batch(8 // get_group_size())
            data = data if is_stream else data.take(4)
        model.train(2, data)
        assert len(model.history) == 8
        return outcome(model)

    assert_as_one_process(pair, program, warns="ends with the shortest shard")


def test_slips_that_would_be_silent_are_named(pair):
    def drifting():
        together()
        nudge = on_rank(1, on_train_step_end=lambda run: net[0].bias.set_data(net[0].bias + 1))
        model_of(net := network()).train(1, shard(), callbacks=nudge)

    assert_refused(pair, drifting, "drifted apart")
    pair(lambda: together() or model_of(network()).train(1, table()), warns="the same batch")
    assert_refused(pair, lambda: model_of(network()).train(1, shard()), "a network of its own")


@pytest.mark.parametrize(
    ("program", "text"),
    [
        (lambda: model_of(network()).train(1 + get_rank(), shard()), "rank 0 is ending a run"),
        (
            lambda: (
                together(parameter_broadcast=True)
                or model_of(nn.Dense(4, 3 + get_rank())).train(1, shard())
            ),
            "but rank 1 is broadcasting",
        ),
        (
            lambda: (
                together("auto_parallel", full_batch=True) or model_of(network()).train(1, shard())
            ),
            "must read the same batches",
        ),
    ],
)
def test_ranks_that_disagree_raise(pair, program, text):
    assert all(text in str(error) for error in pair.outcomes(lambda: together() or program()))


@pytest.mark.slow
def test_four_ranks(four):
    def program():
        together()
        model = model_of(network(nn.SyncBatchNorm(8)))
        model.fit(3, own_batches(table(22)), shard(table(3, 1)))
        return outcome(model)

    found = assert_as_one_process(four, program)
    assert_same(found[3], found[0], 0)
