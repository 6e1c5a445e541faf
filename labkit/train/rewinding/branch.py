"""The rest of a run that was rewound."""

import dataclasses
import re
from typing import Any

from labkit.runtime.seeds import latest_seeding
from labkit.train.fit import Fit, Parts
from labkit.train.loop import Resumption, TrainingLoop
from labkit.train.rewinding.state import CHANGEABLE
from labkit.train.rewinding.timeline import Rewound

_PLACE = "step", "position", "data_seed", "history_offset", "passes_before", "batch_size"


def fit_of_a_branch(rewound: Rewound, name: str | None = None, **changes: Any) -> Fit:
    stem = re.sub(r" from step [\d,]+$", "", rewound.leg.run.name)
    name = name or f"{stem} from step {rewound.snapshot.step:,}"
    return dataclasses.replace(rewound.leg.fit, name=name, **changes)


class Branch(TrainingLoop):
    """It goes on from the snapshot's place, with the model as the user has left it since.

    Args:
        multiplier: The factor on the rate. With None, the parent's changes to it are repeated.
    """

    def __init__(self, fit: Fit, model: Parts, multiplier: float | None, is_paused: bool) -> None:
        rewound = model.course.timeline.rewound
        assert rewound is not None
        super().__init__(fit, model)
        if not self._epochs.feed.restarts:
            raise ValueError(
                "Model.resume: the run's data was an iterator, which cannot be read again. The "
                "weights are rewound, so go on with train or fit."
            )
        self._as_left: dict[str, Any] = {}
        self._rewound = rewound
        leg, step, controls = rewound.leg, rewound.snapshot.step, self.writer.controls
        self._planned = leg.run._factors() if multiplier is None else {}
        self._last_planned = leg.multiplier_after(step)
        controls.multiplier = self._last_planned if multiplier is None else multiplier
        controls.pause = is_paused
        earlier = leg.run._factors()
        self.writer.run._earlier_factors = {at: each for at, each in earlier.items() if at < step}
        self.writer.run._earlier_factors[step] = controls.multiplier

    def finish(self, last_batch: list[Any] | None) -> None:
        """Callbacks have begun, and may have started afresh."""
        self._snapshots.renew()
        self._snapshots.state.restore(self._as_left)
        self._as_left = {}

    def _start(self) -> Resumption:
        state, then, course = self._snapshots.state, self._rewound.snapshot.state, self._course
        # Drawing numbers in between is no change that the user means, but `set_seed` is.
        is_reseeded = latest_seeding() is not self._rewound.seeding
        self._as_left = {name: then[name] for name in ("generators", "modes")}
        self._as_left |= state.capture(*CHANGEABLE, *["generators"] * is_reseeded)
        state.restore(then, *_PLACE)
        self.writer.run.steps_resumed = then["step"]
        course.note(self._context.settings.parts, self._context.settings.as_set, self.writer.steps)
        self._become_the_run()
        return self

    def _before_first_step(self) -> None:
        super()._before_first_step()
        self.writer.poll()
        self._is_stopped_at_once = self.writer.controls.stop

    def _after_step(self) -> None:
        controls = self.writer.controls
        if controls.multiplier != self._last_planned:  # The user has taken over.
            self._planned = {}
        if self.writer.steps in self._planned:
            controls.multiplier = self._last_planned = self._planned[self.writer.steps]
        super()._after_step()
