"""The callback that enters a private run's ε in its history."""

import math
import time
from typing import Any

from labkit.runs import displays
from labkit.runs.history import EPSILON
from labkit.runs.writer import RunWriter
from labkit.train.callbacks.base import Callback
from labkit.train.step.privacy import Privacy

# The accountant takes about a tenth of a second for each entry.
_MOST_ENTRIES = 10  # In a run.
_LEAST_SECONDS = 5  # Between two within an epoch.


class Spending(Callback):
    _hears_every_step, _is_rewound = True, False

    def __init__(self, privacy: Privacy, writer: RunWriter) -> None:
        self._privacy, self._writer, self._is_due = privacy, writer, False
        steps = writer.run.total_steps or 1
        self._period = steps if displays.are_hidden() else math.ceil(steps / _MOST_ENTRIES)
        self._latest = time.monotonic()

    def on_train_step_end(self, run_context: Any) -> None:
        self._is_due, params = True, run_context.original_args()
        if params.cur_step_num % self._period == 0:
            ends_an_epoch = params.cur_step_num % (params.batch_num or 1) < self._period
            if ends_an_epoch or time.monotonic() - self._latest > _LEAST_SECONDS:
                self._enter()

    def __exit__(self, *exception: object) -> None:
        if self._is_due:
            self._enter()

    def _enter(self) -> None:
        self._writer.add_figures({EPSILON: self._privacy.epsilon})
        self._is_due, self._latest = False, time.monotonic()
