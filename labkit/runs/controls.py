"""`Controls`: what the user has asked of a run."""

import time
from collections.abc import Callable

_PAUSED_POLL_SECONDS = 0.03


class Controls:
    """Set an attribute from any thread. The loop obeys after the step in hand.

    Attributes:
        pause: While this is true, the loop waits.
        stop: End the run.
        multiplier: A factor on the learning rate, for the rest of the run.
        rewind: Set this to a step and then `stop`, and a paused branch goes on from that step.
        earliest_step: The loop sets this to the first step that `rewind` can reach, or to None.
    """

    def __init__(self) -> None:
        self.pause, self.stop, self.multiplier = False, False, 1.0
        self.rewind: int | None = None
        self.earliest_step: int | None = None
        self._taken = self._wishes()

    def take_changes(self) -> dict[str, float]:
        """Return the controls that have changed since the last call."""
        before, self._taken = self._taken, self._wishes()
        if self._taken == before:
            return {}
        return {name: value for name, value in self._taken.items() if value != before[name]}

    def poll(self, obey: Callable[[str, float], None], wait: Callable[[], None]) -> None:
        """Pass each change to `obey`, and call `wait` often for as long as a pause lasts.

        This is the only place where a loop waits.
        """
        while True:
            for name, value in self.take_changes().items():
                obey(name, value)
            if self._taken["stop"] or not self._taken["pause"]:
                return
            wait()
            time.sleep(_PAUSED_POLL_SECONDS)

    def _wishes(self) -> dict[str, float]:
        return {"pause": self.pause, "stop": self.stop, "multiplier": self.multiplier}
