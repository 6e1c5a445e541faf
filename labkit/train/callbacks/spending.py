"""The callback that enters a private run's ε in its history."""

import math
from typing import Any

from labkit.runs import displays
from labkit.runs.history import EPSILON
from labkit.runs.writer import RunWriter
from labkit.train.callbacks.base import Callback
from labkit.train.step.privacy import Privacy

_ENTRIES = 10  # In a run. The accountant takes about a tenth of a second for each.


class Spending(Callback):
    _hears_every_step, _is_rewound = True, False

    def __init__(self, privacy: Privacy, writer: RunWriter) -> None:
        self._privacy, self._writer, self._is_due = privacy, writer, False
        steps = writer.run.total_steps or 1
        self._period = steps if displays.are_hidden() else math.ceil(steps / _ENTRIES)

    def on_train_step_end(self, run_context: Any) -> None:
        self._is_due = True
        if run_context.original_args().cur_step_num % self._period == 0:
            self._enter()

    def __exit__(self, *exception: object) -> None:
        if self._is_due:
            self._enter()

    def _enter(self) -> None:
        self._writer.add_figures({EPSILON: self._privacy.epsilon})
        self._is_due = False
