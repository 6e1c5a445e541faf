"""Noticing runs that change no weight."""

import contextlib
import warnings
from collections.abc import Iterator

import numpy as np

from labkit.core.cell import Cell
from labkit.runtime.pitfalls import refuse
from labkit.train.run import TrainingRun

# Twice what the default scale needs to fall to 1.
_SUSPECT_OVERFLOWS = 50


@contextlib.contextmanager
def checking_that_it_learns(network: Cell, run: TrainingRun, has_loss: bool) -> Iterator[None]:
    """With no optimizer in sight, the network has to update its own weights.

    One whose loss is computed outside it cannot, which is known before the run. MindSpore's lessons
    train so, as the baseline for their optimizers.
    """
    if has_loss and not run.optimizers:
        refuse("Model has no optimizer, so training will change no weight.")
    watched = [] if has_loss or run.optimizers else Cell.trainable_params(network)
    before = [parameter._data.clone() for parameter in watched]
    yield
    if (
        watched
        and run.steps_done
        and all(now._data.equal(then) for now, then in zip(watched, before, strict=True))
    ):
        refuse("Model has no optimizer, and training changed no weight.")
    elif 0 < run.steps_done == _overflows_in_a_row(run) < _SUSPECT_OVERFLOWS:
        warnings.warn(
            f"All {run.steps_done} steps overflowed and were skipped, the last with a loss scale "
            f"of {run.log.last('loss_scale'):g}. Train for longer, or start from a lower scale.",
            stacklevel=4,
        )


def check_overflows(run: TrainingRun) -> bool:
    """Refuse a run that is stuck. Tell whether it is, so that a served one is warned once."""
    count = _overflows_in_a_row(run)
    if count >= _SUSPECT_OVERFLOWS:
        refuse(
            f"The last {count} steps all overflowed and were skipped, at a loss scale of "
            f"{run.log.last('loss_scale'):g}. Lower a fixed scale. If the loss itself is not "
            "finite, check the data for NaN, lower the learning rate or try bfloat16."
        )
    return count >= _SUSPECT_OVERFLOWS


def _overflows_in_a_row(run: TrainingRun) -> int:
    if not run.scaled_steps:
        return 0
    latest_first = run.log.column("overflow")[run.steps_before :][::-1]
    return len(latest_first) if latest_first.all() else int(np.argmin(latest_first))
