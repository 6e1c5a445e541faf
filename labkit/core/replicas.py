"""Keeping the ranks' copies of a network alike: at the start, and through their gradients."""

import math
import zlib
from collections.abc import Iterable, Sequence

import torch

from labkit.core.parameter import Parameter
from labkit.core.scope import scope
from labkit.core.slices import is_a_ranks_own
from labkit.kernels import collectives
from labkit.kernels.scaling import any_not_finite
from labkit.runtime import barrier, parallel
from labkit.runtime.devices import widest_float
from labkit.runtime.job import Group, job
from labkit.runtime.pitfalls import refuse
from labkit.runtime.settings import is_served
from labkit.runtime.torch_internals import foreach_div_

Tensors = list[torch.Tensor]


def start_alike(parameters: Iterable[Parameter], weights: Iterable[Parameter]) -> None:
    """Broadcast the parameters. MindSpore does so only if the context says so."""
    if not is_served() or parallel.is_automatic() or parallel.declared.get("parameter_broadcast"):
        take_from_first_rank(parameters)
    else:
        check_alike(weights)


def check_alike(weights: Iterable[Parameter]) -> None:
    if not are_alike("comparing its weights", weights):
        refuse(
            "The ranks start from different weights, so they will train different networks. Call "
            "set_seed first, or set_auto_parallel_context(parameter_broadcast=True)."
        )


def take_from_first_rank(parameters: Iterable[Parameter]) -> None:
    copies = [each for each in parameters if not is_a_ranks_own(each)]
    barrier.meet(f"broadcasting {described(copies)}")
    values = collectives.copies_from_first([each._leaf for each in copies], job.world)
    for parameter, value in zip(copies, values, strict=True):
        parameter.set_data(value)


def are_alike(occasion: str, weights: Iterable[Parameter]) -> bool:
    leaves = (each._leaf.detach() for each in weights if not is_a_ranks_own(each))
    totals = [
        float(leaf.abs().nan_to_num().sum(dtype=widest_float(leaf.device))) for leaf in leaves
    ]
    # Not exactly, since the order of a sum depends on the number of threads.
    (first,), *others = barrier.meet(occasion, sum(totals))
    return all(math.isclose(first, other, rel_tol=1e-10) for (other,) in others)


def described(parameters: Sequence[Parameter]) -> str:
    """For a meeting, so that ranks with unlike networks raise."""
    forms = [(tuple(each._leaf.shape), each._leaf.dtype) for each in parameters]
    count = sum(each._leaf.numel() for each in parameters)
    return f"{len(forms)} tensors of {count:,} numbers (layout {zlib.crc32(str(forms).encode()):x})"


def reduced(
    gradients: Tensors,
    weights: Sequence[Parameter],
    group: Group,
    divisor: float,
    figures: Sequence[torch.Tensor] = (),
) -> tuple[Tensors, Tensors]:
    """Return the gradients' sums over `divisor`, and the sums of some figures that go with them.

    The ranks must just have met. A gradient that is a rank's own is not summed. If one of those is
    not finite, all ranks get NaN for theirs, so that all skip the same update.
    """
    shared = [at for at, weight in enumerate(weights) if not is_a_ranks_own(weight)]
    own = sorted(set(range(len(weights))).difference(shared))
    sent = [gradients[at] for at in shared]
    if parallel.declared.given.get("gradient_fp32_sync", True):
        sent = [each.float() if each.element_size() == 2 else each for each in sent]
    flags = [any_not_finite([gradients[at] for at in own], gradients[own[0]].device)] if own else []
    totals = collectives.sums([*sent, *figures, *(flag.float() for flag in flags)], group)
    results = list(gradients)
    if own:
        poison = torch.where(totals.pop() > 0, torch.nan, 1.0)
        for at in own:  # The gradient of a slice is a sum over the ranks already.
            results[at] = gradients[at] * (poison / divisor if weights[at].sliced else poison)
    if shared and divisor != 1:
        foreach_div_(totals[: len(shared)], divisor)
    for at, total in zip(shared, totals, strict=False):
        results[at] = total.to(gradients[at].dtype)
    return results, totals[len(shared) :]


def mirrored(gradients: Tensors, weights: Sequence[Parameter]) -> Tensors:
    """Average gradients in the automatic modes, where a program does not do so itself."""
    if scope.is_rehearsal or not parallel.is_automatic():
        return gradients
    if (cut := next((weight for weight in weights if weight.sliced), None)) is not None:
        raise NotImplementedError(
            f"'{cut.name}' is cut among the ranks, and only labkit's own training step takes the "
            "gradients of slices. copy.deepcopy(network) has whole weights."
        )
    if not all(vars(weight).get("_is_mirrored") for weight in weights):
        for weight in weights:
            vars(weight)["_is_mirrored"] = True
        start_alike(weights, weights)
    barrier.meet(f"averaging {described(weights)}")
    return reduced(gradients, weights, job.world, job.size)[0]
