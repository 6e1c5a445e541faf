import numpy as np
import pytest
import torch

import labkit as lk
from labkit import Parameter, Tensor, communication, nn, ops
from labkit.communication import get_rank

X = np.array([[[1, 2], [0, 4]], [[5, -6], [7, 4.5]]], np.float32)  # By rank.
WEIGHTS = np.arange(1, 17, dtype=np.float32).reshape(2, 4, 2)
# Each with what the two ranks get, as a function of both inputs.
FORMULAS = {
    "sum": (lambda: ops.AllReduce(), lambda x: [x.sum(0)] * 2),
    "max": (lambda: ops.AllReduce(ops.ReduceOp.MAX), lambda x: [x.amax(0)] * 2),
    "min": (lambda: ops.AllReduce(ops.ReduceOp.MIN), lambda x: [x.amin(0)] * 2),
    "prod": (lambda: ops.AllReduce(ops.ReduceOp.PROD), lambda x: [x[0] * x[1]] * 2),
    "gather": (lambda: ops.AllGather(), lambda x: [x.flatten(0, 1)] * 2),
    "scatter": (lambda: ops.ReduceScatter(), lambda x: x.sum(0).split(1)),
    "scatter max": (lambda: ops.ReduceScatter("max"), lambda x: x.amax(0).split(1)),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_values_and_gradients_follow_the_formula(pair, name):
    make, formula = FORMULAS[name]

    def program():
        def loss(x):
            y = make()(x)
            return (y * Tensor(WEIGHTS[get_rank(), : len(y)])).sum()

        x = Tensor(X[get_rank()])
        return make()(x).asnumpy(), lk.grad(loss)(x).asnumpy()

    x = torch.tensor(X, requires_grad=True)
    outputs = formula(x)
    sum(
        (y * torch.tensor(w[: len(y)])).sum() for y, w in zip(outputs, WEIGHTS, strict=True)
    ).backward()
    for rank, (value, gradient) in enumerate(pair(program)):
        np.testing.assert_array_equal(value, outputs[rank].detach())
        np.testing.assert_array_equal(gradient, x.grad[rank])


def test_broadcast_keeps_each_ranks_gradient_as_in_mindspore(pair):
    def program():
        x, flag = Tensor(X[get_rank()]).T, Tensor(get_rank() == 1)
        gradient = lk.grad(lambda x: ops.Broadcast(1)((x,))[0].sum() * (get_rank() + 2))(x)
        return [each.tolist() for each in (*ops.Broadcast(1)((x, flag)), gradient[0, 0])]

    assert pair(program) == [[X[1].T.tolist(), True, 2], [X[1].T.tolist(), True, 3]]


def test_every_type_and_shape_travels(pair):
    def program():
        kinds = lk.float16, lk.bfloat16, lk.float64, lk.int8, lk.int16, lk.int64, lk.uint32
        given = [Tensor(get_rank() + 1, kind) for kind in kinds]
        found = [(ops.AllReduce()(x), ops.AllGather()(x)) for x in given]
        assert all(a.dtype == b.dtype == k for (a, b), k in zip(found, kinds, strict=True))
        assert ops.AllGather()(ops.zeros((0, 3))).shape == (0, 3)
        return {(a.item(), *b.tolist()) for a, b in found}

    assert pair(program) == [{(3, 1, 2)}] * 2


def test_ranks_and_groups(pair):
    def program():
        communication.init()
        communication.create_group("back", [1, 0])
        communication.create_group("second", [1])
        x = Tensor([get_rank() + 1.0])
        return (
            communication.get_local_rank(),
            lk.get_auto_parallel_context("device_num"),
            get_rank("back"),
            communication.get_world_rank_from_group_rank("back", 0),
            communication.get_group_rank_from_world_rank(0, "back"),
            ops.AllGather("back")(x).tolist(),
            ops.Broadcast(0, "back")((x,))[0].item(),
            ops.AllReduce(group="back")(x).item(),
        )

    assert pair(program) == [(0, 2, 1, 1, 1, [2, 1], 1, 3), (1, 2, 0, 1, 1, [2, 1], 1, 3)]
    outside, inside = pair.outcomes(
        lambda: communication.create_group("second", [1]) or get_rank("second")
    )
    assert "rank 0 is not in the group 'second'" in str(outside) and inside == 0


@pytest.mark.slow
def test_only_members_take_part_in_a_group(four):
    def program():
        sums = []
        for members in ([0, 1], [1, 2, 3], [0, 3]):
            if get_rank() in members:
                communication.create_group(str(members), members)
                sums.append(ops.AllReduce(group=str(members))(Tensor(10 ** get_rank())).item())
        norm = nn.SyncBatchNorm(1, momentum=0.0, process_groups=[[0, 1], [2, 3]]).set_train()
        norm(Tensor([[get_rank() + 0.0]]))
        return sums, norm.moving_mean.item()

    assert four(program) == [
        ([11, 1001], 0.5),
        ([11, 1110], 0.5),
        ([1110], 2.5),
        ([1110, 1001], 2.5),
    ]


@pytest.mark.parametrize(
    ("program", "text"),
    [
        (lambda: ops.AllReduce()(ops.ones(get_rank() + 1)), "(1,), but rank 1 is in AllReduce"),
        (
            lambda: (ops.AllGather() if get_rank() else ops.AllReduce())(Tensor(1.0)),
            "rank 1 is in AllGather",
        ),
        (lambda: ops.ReduceScatter()(ops.ones(3)), "2 ranks can share equally"),
        (lambda: ops.Broadcast(2)((Tensor(1.0),)), "'root_rank' must be one of 0, 1"),
        (lambda: communication.create_group("g", [0, 2]), "at most 1"),
        (lambda: nn.SyncBatchNorm(2, process_groups=[[0]]), "each rank from 0 to 1 once"),
        (lambda: lk.set_auto_parallel_context(pipeline_stages=2), "not implement"),
        (lambda: lk.launch(print, 2), "one of 2 ranks already"),
    ],
)
def test_a_mistake_raises_on_all_ranks(pair, program, text):
    assert all(text in str(error) for error in pair.outcomes(program))


def test_a_collective_of_one_rank_raises_when_the_other_has_finished(pair):
    alone, _ = pair.outcomes(lambda: get_rank() or ops.AllReduce()(Tensor(1.0)))
    assert "but rank 1 is finished" in str(alone)


def test_the_reducer(pair):
    def program():
        weights = [Parameter(0.0), Parameter(0.0, layerwise_parallel=True), Parameter([[0.0]] * 2)]
        rows = lk.RowTensor(Tensor([get_rank()]), Tensor([[8.0]]), (2, 1))
        grads = Tensor(40000.0 + 64 * get_rank(), lk.float16), Tensor(get_rank() + 1.0), rows
        reducers = [nn.DistributedGradReducer(weights, True, degree) for degree in (None, 4)]
        return [[each.tolist() for each in reducer(grads)] for reducer in reducers]

    for rank, found in enumerate(pair(program)):  # The sum would overflow in float16.
        assert found == [[40032, rank + 1, [[4], [4]]], [20016, rank + 1, [[2], [2]]]]


def test_sync_batch_norm_is_precise_far_from_zero(pair):
    def program():
        norm = nn.SyncBatchNorm(2, momentum=0.0).set_train()
        return norm(Tensor(X[get_rank()] + 1e4)).asnumpy(), norm.moving_variance.asnumpy()

    rows = X.reshape(4, 2)
    for rank, (output, variance) in enumerate(pair(program)):
        np.testing.assert_allclose(output, (X[rank] - rows.mean(0)) / rows.std(0), atol=1e-5)
        np.testing.assert_allclose(variance, rows.var(0, ddof=1), rtol=1e-6)
