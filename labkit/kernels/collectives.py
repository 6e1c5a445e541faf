"""Combining tensors over a group of ranks. Gradients are those of the sum of the ranks' losses."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist

from labkit.runtime import barrier
from labkit.runtime.dtypes import as_dtype
from labkit.runtime.job import Group, job, noticing_loss

Tensors = Sequence[torch.Tensor]
_BUCKET_BYTES = 32 << 20
_OPERATIONS = {"sum": "SUM", "max": "MAX", "min": "MIN", "prod": "PRODUCT"}


def all_reduce(x: torch.Tensor, group: Group, op: str = "sum") -> torch.Tensor:
    return _AllReduce.apply(x, group, op)


def all_gather(x: torch.Tensor, group: Group) -> torch.Tensor:
    """Return the ranks' tensors, stacked along a new first axis."""
    return _AllGather.apply(x, group)


def reduce_scatter(x: torch.Tensor, group: Group, op: str = "sum") -> torch.Tensor:
    """Combine tensors whose first axis has an entry for each rank, and return this rank's."""
    return all_reduce(x, group, op)[group.rank].clone()


def broadcast(x: torch.Tensor, group: Group, root: int) -> torch.Tensor:
    """`root` counts within the group. As in MindSpore, each rank keeps its own gradient."""
    return _Broadcast.apply(x, group, root)


def sums(tensors: Tensors, group: Group) -> list[torch.Tensor]:
    """Sum many tensors in few messages, with no gradient. The ranks must just have met."""
    return _in_buckets(
        tensors, lambda flat: dist.all_reduce(flat, group=group.backend(flat.device), async_op=True)
    )


def copies_from_first(tensors: Tensors, group: Group) -> list[torch.Tensor]:
    """Return the values that the group's first rank has. The ranks must just have met."""
    return _in_buckets(tensors, lambda flat: _start_broadcast(flat, group, 0))


def meet_over(name: str, x: torch.Tensor, group: Group) -> None:
    """Make sure that all ranks bring the same operator, type and shape."""
    if group.is_world:
        barrier.meet(f"in {name} of {as_dtype(x.dtype)} {tuple(x.shape)}")


def _in_buckets(tensors: Tensors, start: Callable[[torch.Tensor], Any]) -> list[torch.Tensor]:
    results: dict[int, torch.Tensor] = {}
    with noticing_loss():
        started = []
        for positions in _buckets(tensors):
            flat = torch.cat([tensors[at].detach().reshape(-1) for at in positions])
            flat = flat.to(job.carrier(flat.device))
            started.append((positions, flat, start(flat)))
        for positions, flat, work in started:
            work.wait()
            parts = flat.to(tensors[positions[0]].device).split(
                [tensors[at].numel() for at in positions]
            )
            for at, part in zip(positions, parts, strict=True):
                results[at] = part.view(tensors[at].shape)
    return [results[at] for at in range(len(tensors))]


def _buckets(tensors: Tensors) -> Iterator[list[int]]:
    alike: dict[Any, list[int]] = {}
    for at, tensor in enumerate(tensors):
        alike.setdefault((tensor.dtype, tensor.device), []).append(at)
    for positions in alike.values():
        ends = itertools.accumulate(tensors[at].nbytes for at in positions)
        numbered = zip(positions, (end // _BUCKET_BYTES for end in ends), strict=True)
        for _, members in itertools.groupby(numbered, key=lambda pair: pair[1]):
            yield [at for at, _ in members]


def _start_broadcast(x: torch.Tensor, group: Group, root: int) -> Any:
    """As bytes, so that every type can go."""
    options = dist.BroadcastOptions()
    options.rootRank = root
    return group.backend(x.device).broadcast([_bytes_of(x)], options)


def _bytes_of(x: torch.Tensor) -> torch.Tensor:
    return x.view(-1).view(torch.uint8)


def _own_copy(x: torch.Tensor) -> torch.Tensor:
    """Return one that can travel."""
    return x.new_empty(x.shape, device=job.carrier(x.device)).copy_(x)


class _AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, group: Group, op: str) -> torch.Tensor:
        meet_over(f"AllReduce({op})", x, group)
        # Neither Gloo nor NCCL combines these types.
        is_odd = x.dtype in (torch.int16, torch.uint16, torch.uint32, torch.uint64)
        result = _own_copy(x.long() if is_odd else x)
        with noticing_loss():
            dist.all_reduce(
                result, getattr(dist.ReduceOp, _OPERATIONS[op]), group.backend(result.device)
            )
        result = result.to(x.device)
        ctx.group, ctx.op = group, op
        if op != "sum":
            ctx.save_for_backward(x, result)
        return result.to(x.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        total = all_reduce(gradient, ctx.group)
        if ctx.op == "sum":
            return total, None, None
        x, result = ctx.saved_tensors
        if ctx.op != "prod":
            return total * (x == result), None, None
        factors = list(all_gather(x, ctx.group))  # Dividing the result by x would fail at zero.
        factors[ctx.group.rank] = total
        return torch.stack(factors).prod(0), None, None


class _AllGather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, group: Group) -> torch.Tensor:
        meet_over("AllGather", x, group)
        own = _own_copy(x)
        ctx.group, result = group, own.new_empty((group.size, *x.shape))
        rows = list(_bytes_of(result).view(group.size, x.nbytes))
        with noticing_loss():
            group.backend(own.device).allgather([rows], [_bytes_of(own)]).wait()
        return result.to(x.device)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return reduce_scatter(gradient, ctx.group), None


class _Broadcast(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, group: Group, root: int) -> torch.Tensor:
        meet_over(f"Broadcast({root})", x, group)
        result = _own_copy(x)
        with noticing_loss():
            _start_broadcast(result, group, root).wait()
        return result.to(x.device)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return gradient, None, None
