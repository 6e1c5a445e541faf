"""CUDA graphs and NCCL, which no simulation has."""

import pytest
import torch
import torch.distributed as dist

from labkit.kernels import collectives
from labkit.runtime.job import Group, job
from labkit.runtime.settings import compute_device
from labkit.train.replay import players, tape

pytestmark = [pytest.mark.gpu, pytest.mark.cuda]


def test_a_failed_capture_leaves_the_gpu_as_it_was():
    x = torch.ones(4, device=compute_device())
    recorded, stream = tape.record(lambda x: x + 1, [x], []), torch.cuda.current_stream()
    with pytest.raises(RuntimeError):
        players.as_cuda_graph(
            lambda given: [given[0] * torch.rand_like(x).sum().item()], recorded, [x]
        )
    assert torch.cuda.current_stream() == stream
    assert torch.rand_like(x).lt(1).all()
    torch.cuda.empty_cache()
    replay = players.as_cuda_graph(players.kernel_by_kernel(recorded), recorded, [x])
    assert replay([x * 2])[0].tolist() == [3] * 4


@pytest.fixture
def linked(tmp_path):
    store = dist.FileStore(str(tmp_path / "store"), 1)
    dist.init_process_group("cpu:gloo,cuda:nccl", store=store, rank=0, world_size=1)
    try:
        job.host_group = dist.new_group(backend="gloo")
        job._link_gpus()
        yield
    finally:
        job._disconnect()


class Subgroup(Group):
    is_world = False


@pytest.mark.skipif(not dist.is_nccl_available(), reason="this torch has no NCCL")
@pytest.mark.parametrize("kind", [Group, Subgroup])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int16])
def test_nccl_carries_each_collective_of_one_rank(kind, dtype, linked):
    x, group = torch.arange(6, device=compute_device()).to(dtype), kind((0,))
    assert job.carrier(x.device) == x.device
    found = [
        collectives.all_reduce(x, group, "max"),
        collectives.all_gather(x, group)[0],
        collectives.broadcast(x, group, 0),
        *collectives.copies_from_first([x], group),
        collectives.sums([x.float()], group)[0].to(dtype),
    ]
    assert all(each.equal(x) for each in found)
