"""What an audit hands to its report."""

import dataclasses
import datetime
from collections.abc import Callable, Sequence
from typing import Any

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
    can_be_defended: bool = False  # By `compare_defences`.
    why_quick: str = ""
    for_a_full_audit: str = ""  # What to do for one, if this is only a quick look.

    @classmethod
    def of(cls, model: Any) -> "Subject":
        if not isinstance(model, Model):
            return cls(getattr(model, "__name__", type(model).__name__))
        name = model._settings()["network"] if model.run is None else model.run.name
        if model.privacy is None or not model.privacy.steps:
            return cls(name)
        return cls(name, epsilon=model.privacy.epsilon, delta=model.privacy.delta)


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
