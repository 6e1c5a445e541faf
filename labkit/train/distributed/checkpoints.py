"""Which of several ranks writes a checkpoint, and where."""

import contextlib
from typing import Any

from labkit.runtime import barrier
from labkit.runtime.job import job
from labkit.train.callbacks.base import CallbackParams
from labkit.train.checkpoints.callback import ModelCheckpoint, ResumeSaver


def share_out(params: CallbackParams) -> None:
    """Of the ranks that would write the same files, the first does.

    If each has weights of its own, the others write into a folder of their own.
    """
    savers = _savers(params)
    targets = barrier.exchange("planning checkpoints", [_target(each, params) for each in savers])
    taken = {target for earlier in targets[: job.rank] for target in earlier}
    are_copies = not any(each.layerwise_parallel for each in params.train_network.get_parameters())
    for saver, target in zip(savers, targets[job.rank], strict=True):
        is_taken, is_automatic = target in taken, isinstance(saver, ResumeSaver)
        saver._is_silent = job.rank > 0 if is_automatic else is_taken and are_copies
        saver._has_own_folder = is_taken and not saver._is_silent
        saver._target = target


def tell_of_latest_files(params: CallbackParams) -> None:
    """After this every rank can read the last checkpoint, and knows its name."""
    savers = _savers(params)
    written = {each._target: each._kept for each in savers if not each._is_silent}
    by_rank = barrier.exchange("ending a run", written)
    for saver in savers:
        if saver._is_silent:
            saver._kept = next((e[saver._target] for e in by_rank if saver._target in e), {})


def _savers(params: CallbackParams) -> list[ModelCheckpoint]:
    return [each for each in params.list_callback if isinstance(each, ModelCheckpoint)]


def _target(saver: ModelCheckpoint, params: CallbackParams) -> tuple[str, str]:
    def spelled(part: Any) -> str:
        if not callable(part):
            return str(part)
        with contextlib.suppress(Exception):  # It may need the results of a step.
            return str(part(params))
        return ""

    return spelled(saver._directory), spelled(saver._prefix)
