"""Keeping ranks in step.

A collective that not all ranks call hangs, or aborts the process. So before each one the ranks
meet, with a message of a fixed size that says what they are about to do. If they disagree, all
raise. A rank that waits at a meeting also answers the others' questions, so that one rank alone can
save or read what is spread over all.
"""

import enum
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from labkit.runtime.job import RankLostError, job, noticing_loss
from labkit.runtime.serialization import packed, unpacked

T = TypeVar("T")
_MOST_VALUES = 3

# What a rank can be asked, by name.
services: dict[str, Callable[[Any], Any]] = {}


class OutOfStepError(RuntimeError):
    """The ranks are about to do different things."""


class _Purpose(enum.IntEnum):
    NEEDS_ALL = 0
    CAN_GO_ALONE = 1
    ASKS = 2
    LEAVES = 3


def meet(occasion: str, *values: float) -> list[list[float]]:
    """Wait until all ranks have come to this occasion, and return the values of each.

    Args:
        occasion: Completes the sentence "Rank 0 is ...".
    """
    return _attend(_Purpose.NEEDS_ALL, occasion, values)


def meet_if_all_come(occasion: str, *values: float) -> list[list[float]] | None:
    """As `meet`, but return None once some rank has come to another occasion, or has ended."""
    try:
        return _attend(_Purpose.CAN_GO_ALONE, occasion, values)
    except RankLostError:
        return None


def exchange(occasion: str, value: T) -> list[T]:
    """Meet, and return the object that each rank has brought."""
    meet(occasion)
    return gathered(value)


def from_first(occasion: str, value: T) -> T:
    """Meet, and return the object that rank 0 has brought."""
    meet(occasion)
    held = [packed(value)]
    with noticing_loss():
        dist.broadcast_object_list(held, 0, job.host_group)
    return value if job.rank == 0 else unpacked(held[0])


def ask(service: str, argument: Any = None) -> list[Any]:
    """Return each rank's answer, which it gives at its next meeting; None if it has none."""
    return _attend(_Purpose.ASKS, "", (), (service, argument))


def leave() -> None:
    """Answer questions until the other ranks have finished too."""
    _attend(_Purpose.LEAVES, "finished", ())


def gathered(value: T) -> list[T]:
    """Return each rank's object. The ranks must just have met."""
    found: list[Any] = [None] * job.size
    with noticing_loss():
        dist.all_gather_object(found, packed(value), job.host_group)
    return list(map(unpacked, found))


def _attend(
    purpose: _Purpose, occasion: str, values: tuple[float, ...], question: Any = None
) -> Any:
    code, padding = zlib.crc32(occasion.encode()), [0] * (_MOST_VALUES - len(values))
    own = torch.tensor([purpose, code, *values, *padding], dtype=torch.float64, device="cpu")
    while True:
        table = own.new_empty(job.size, len(own))
        with noticing_loss():
            dist.all_gather(list(table), own, job.host_group)
        rows = table.tolist()
        purposes = {row[0] for row in rows}
        if _Purpose.ASKS in purposes:
            answers = _answer(question)
            if purpose is _Purpose.ASKS:
                return answers
        elif all(row[:2] == rows[0][:2] for row in rows):
            return [row[2 : 2 + len(values)] for row in rows]
        elif _Purpose.CAN_GO_ALONE in purposes:
            # One at a time: rank 0 may be doing something extra before it joins the others.
            first = next(row for row in rows if row[0] == _Purpose.CAN_GO_ALONE)
            if rows[job.rank][:2] == first[:2]:
                return None
        else:
            occasions = gathered(occasion)
            if purpose is not _Purpose.LEAVES:
                raise OutOfStepError(_account(occasions))


def _answer(own_question: Any) -> list[Any]:
    answers: list[Any] = [None] * job.size
    for asker, question in enumerate(gathered(own_question)):
        if question is not None:
            name, argument = question
            answer = services[name](argument) if name in services else None
            with noticing_loss():
                into = answers if asker == job.rank else None
                dist.gather_object(packed(answer), into, asker, job.host_group)
    return [] if own_question is None else list(map(unpacked, answers))


def _account(occasions: list[str]) -> str:
    firsts = {occasion: rank for rank, occasion in reversed(list(enumerate(occasions)))}
    parts = (f"rank {rank} is {occasions[rank]}" for rank in sorted(firsts.values()))
    return (
        f"The ranks are out of step: {', but '.join(parts)}. All must run the same steps and "
        "collectives, in the same order."
    )
