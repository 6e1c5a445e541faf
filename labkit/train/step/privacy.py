"""What a step and a loop ask of private training, which `labkit.privacy` supplies."""

import abc
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from labkit.core.gradients import Gradients
from labkit.core.state import Copier
from labkit.train.data.feeds import Feed

if TYPE_CHECKING:
    from labkit.train.step.train_step import TrainOneStepCell


class Privacy(abc.ABC):
    """What `Model(privacy=...)` takes. It is a part of a run's `TrainState`."""

    @property
    @abc.abstractmethod
    def epsilon(self) -> float: ...

    @abc.abstractmethod
    def capture(self, copier: Copier) -> Any: ...

    @abc.abstractmethod
    def restore(self, state: Any) -> None: ...

    @abc.abstractmethod
    def _training(self, step: "TrainOneStepCell") -> "PrivateTraining": ...

    @abc.abstractmethod
    def _settings(self) -> dict[str, Any]:
        """Return what a run is to keep among its settings."""


class PrivateTraining(abc.ABC):
    """It stands in for a step's forward and backward passes."""

    privacy: Privacy

    @abc.abstractmethod
    def feed(self, plain: Feed, group: int) -> Feed:
        """Return the feed whose batches each stand for a `group` of the plain one's."""

    @abc.abstractmethod
    def begin_run(self, feed: Feed, steps: int) -> None:
        """Raise if so many steps cannot be paid for."""

    @abc.abstractmethod
    def end_run(self) -> None: ...

    @abc.abstractmethod
    def has_its_weights(self) -> bool:
        """Tell whether the network is as the latest private run left it."""

    @abc.abstractmethod
    def gradients(self, columns: Sequence[Any]) -> tuple[Any, Gradients]:
        """Return the loss, and gradients that are safe to reveal."""
