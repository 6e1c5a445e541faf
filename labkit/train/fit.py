"""What a training loop is given: the arguments of one call, and the parts of its Model."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from labkit.runs.view import View
from labkit.train.callbacks.base import Callback
from labkit.train.class_weights import ClassWeights
from labkit.train.evaluation import Evaluator
from labkit.train.schedule import Schedule
from labkit.train.step.scale_managers import LossScaleManager

if TYPE_CHECKING:
    from labkit.train.course import Course


@dataclasses.dataclass(frozen=True)
class Fit:
    """The arguments of `Model.fit`."""

    schedule: Schedule
    train_dataset: Any
    valid_dataset: Any
    callbacks: list[Callback]
    views: list[View]
    batch_size: int | None
    progress: bool
    resume: Any
    stop_on_nan: bool
    name: str | None
    settings: dict[str, Any]
    class_weights: ClassWeights | None


@dataclasses.dataclass(frozen=True)
class Parts:
    facts: dict[str, Any]  # As callbacks see them.
    summary: Callable[[], dict[str, Any]]  # Returns the Model's settings as they are now.
    course: "Course"
    evaluator: Evaluator | None
    manager: LossScaleManager | None
