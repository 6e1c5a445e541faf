import pytest
import torch

import labkit as lk
from labkit import Parameter, Tensor, communication, nn, ops


def test_one_process_is_the_whole_group():
    communication.init("nccl")
    communication.create_group("mine", [0])
    assert (communication.get_rank("mine"), communication.get_group_size()) == (0, 1)
    communication.release()
    with pytest.raises(ValueError, match="'group' must be one of"):
        communication.get_rank("mine")
    x = Tensor([1.0, 2.0])
    for collective in (ops.AllReduce(ops.ReduceOp.MAX), ops.AllGather(), ops.ReduceScatter()):
        assert collective(x).tolist() == [1, 2] and ops.grad(collective)(x).tolist() == [1, 1]
    assert ops.Broadcast(0)((x,))[0].tolist() == [1, 2]


@pytest.mark.parametrize("variable", ["WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "RANK_SIZE"])
def test_one_of_several_processes_must_join_the_others(monkeypatch, variable):
    monkeypatch.setenv(variable, "2")
    lk.set_auto_parallel_context(parallel_mode="data_parallel")
    net = nn.Dense(1, 1)
    for start in (
        communication.get_rank,
        lambda: ops.AllReduce()(Tensor(1.0)),
        lambda: nn.DistributedGradReducer([]),
        lambda: nn.TrainOneStepCell(net, nn.SGD(net.trainable_params())),
    ):
        with pytest.raises(RuntimeError, match=r"one of 2 processes. Call communication.init"):
            start()
    with pytest.raises(RuntimeError, match=f"{variable} is 2, so .* must be from 0 to 1"):
        communication.init()
    with pytest.raises(ValueError, match="'device_num' must be 2"):
        lk.set_auto_parallel_context(device_num=8)


@pytest.mark.filterwarnings("error")
def test_one_process_does_not_train_for_eight_devices():
    net = nn.Dense(1, 1)
    optimizer, data = nn.SGD(net.trainable_params()), (torch.ones(4, 1), torch.ones(4, 1))
    model = lk.Model(net, nn.MSELoss(), optimizer, {"mae"})
    lk.set_auto_parallel_context(device_num=8, parallel_mode="data_parallel")
    for start in (
        lambda: model.train(1, data),
        lambda: model.eval(data),
        lambda: nn.TrainOneStepCell(net, optimizer),
        lambda: nn.DistributedGradReducer(optimizer.parameters),
    ):
        with pytest.raises(RuntimeError, match=r"device_num is 8.*--nproc 8"):
            start()


def test_declared_devices_do_not_shrink_the_mean(as_mindspore):
    with pytest.warns(UserWarning, match="one shard"):
        lk.set_auto_parallel_context(device_num=8, gradients_mean=True)
    found = [nn.DistributedGradReducer([Parameter(0.0)], None, n)((Tensor(4.0),)) for n in (8, 2)]
    assert [each.item() for (each,) in found] == [4, 2]


@pytest.mark.cpu
def test_sync_batch_norm_is_batch_norm():
    x = torch.randn(4, 3, 2, 2, 2)
    expected = torch.nn.functional.batch_norm(x, None, None, training=True)
    torch.testing.assert_close(nn.SyncBatchNorm(3).set_train()(x), expected)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"device_num": 0}, ValueError),
        ({"device_num": "8"}, TypeError),
        ({"parallel_mode": "wide"}, ValueError),
        ({"gradients_mean": 1}, TypeError),
        ({"gradient_mean": True}, ValueError),
        ({"grad_accumulation_step": 2}, NotImplementedError),
    ],
)
def test_a_bad_declaration_changes_nothing(options, error):
    with pytest.raises(error):
        lk.set_auto_parallel_context(full_batch=True, **options)
    assert lk.get_auto_parallel_context("full_batch") is False


def test_sync_batch_norm_takes_a_dtype():
    assert nn.SyncBatchNorm(3, dtype=lk.float16).gamma.dtype == lk.float16
