"""What an audit hands to its report."""

import dataclasses
import datetime
from collections.abc import Callable, Sequence
from typing import Any

from sklearn.base import BaseEstimator

from labkit.privacy.data.groups import Groups
from labkit.privacy.data.roster import Roster
from labkit.privacy.references.table import References
from labkit.privacy.scoring.tasks import Task
from labkit.runtime.dtypes import Array
from labkit.train.model import Model


@dataclasses.dataclass
class Subject:
    """What the report says about the model, and about how it could be audited."""

    name: str
    date: datetime.date = dataclasses.field(default_factory=datetime.date.today)
    epsilon: float | None = None  # What private training has spent.
    delta: float = 0.0
    beyond_epsilon: str = ""  # Why a private model has no `epsilon`.
    is_estimator: bool = False
    can_be_defended: bool = False  # By `compare_defences`.
    why_quick: str = ""
    for_a_full_audit: str = ""  # What to do for one, if this is only a quick look.

    @classmethod
    def of(cls, model: Any) -> "Subject":
        if not isinstance(model, Model):
            name = getattr(model, "__name__", type(model).__name__)
            return cls(name, is_estimator=isinstance(model, BaseEstimator))
        name = model._settings()["network"] if model.run is None else model.run.name
        if model.privacy is None or not model.privacy.steps:
            return cls(name)
        subject = cls(name, epsilon=model.privacy.epsilon, delta=model.privacy.delta)
        if not model._has_private_weights():
            subject.withdraw_epsilon(
                "its weights have changed since, and that covers them only if they are from that "
                "training"
            )
        return subject

    def withdraw_epsilon(self, why: str) -> None:
        if self.epsilon is not None:
            self.beyond_epsilon = (
                f"It was trained privately, with ε = {self.epsilon:.3g}, but {why}."
            )
            self.epsilon = None


@dataclasses.dataclass(frozen=True)
class Findings:
    """`scores` are those of the roster's distinct rows. The other arrays cover all its rows."""

    subject: Subject
    roster: Roster
    groups: Groups
    task: Task
    columns: dict[str, Array]  # For the report's records.
    quality: Array  # Each row's part in the task's measure.
    scores: dict[str, Array]
    headline: str
    inputs: Callable[[Array], Sequence[Any]]
    references: References | None = None
    feature_names: Sequence[str] = ()
