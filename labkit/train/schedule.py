"""Reading the arguments that say which epochs a run has, and which of them validate."""

import dataclasses
import warnings
from typing import Any

from labkit.runtime import checks
from labkit.runtime.settings import GRAPH_MODE, get_context


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Which epochs to run, and what an epoch is."""

    epochs: range  # As callbacks count them, from 1.
    validated: set[int]
    sinks: bool
    sink_size: int | None  # If set, an epoch is that many steps, and the data runs on.
    reports_once_per_epoch: bool


def read_schedule(
    epoch: int, initial_epoch: int, sink_mode: bool | None, sink_size: int, valid_frequency: Any = 1
) -> Schedule:
    checks.integer("Model", "epoch", epoch, 1)
    checks.integer("Model", "initial_epoch", initial_epoch, 0, epoch - 1)
    if checks.integer("Model", "sink_size", sink_size, -1) == 0:
        raise ValueError(checks.complaint("Model", "sink_size", "-1 or above 0", sink_size))
    if sink_mode is None:
        sink_mode = sink_size > 0
    sinks = (
        checks.boolean("Model", "dataset_sink_mode", sink_mode)
        and get_context("device_target") != "CPU"
    )
    return Schedule(
        epochs=(epochs := range(initial_epoch + 1, epoch + 1)),
        validated=_validated(valid_frequency, epochs),
        sinks=sinks,
        sink_size=sink_size if sinks and sink_size > 0 else None,
        reports_once_per_epoch=sinks and get_context("mode") == GRAPH_MODE,
    )


def _validated(frequency: Any, epochs: range) -> set[int]:
    if isinstance(frequency, list | tuple):
        chosen = {checks.integer("Model", "valid_frequency", each, 1) for each in frequency}
    else:
        every = checks.integer("Model", "valid_frequency", frequency, 1)
        chosen = set(range(every, epochs.stop, every))
    if chosen.isdisjoint(epochs):
        warnings.warn(f"valid_frequency={frequency} picks no epoch of this run.", stacklevel=4)
    return chosen
