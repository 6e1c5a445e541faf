"""The result of an audit."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from labkit.formats.atomic import replacing
from labkit.privacy.report import figures, pages, verdict_text
from labkit.privacy.report.findings import Findings
from labkit.privacy.scoring.attacks import positions_by_value
from labkit.privacy.scoring.roc import CONFIDENCE, Estimate, Roc
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_EXPOSED_ROWS = 12


@dataclasses.dataclass(frozen=True)
class EpsilonBound:
    """The training is not ε-differentially private for any smaller ε. It bounds nothing above.

    Attributes:
        value: The bound, or 0 if the audit gives none.
        confidence: The chance with which it holds.
        delta: The δ at which it holds: that of private training, and otherwise 0.
        assumptions: What it rests on, in words.
    """

    value: float
    confidence: float = CONFIDENCE
    delta: float = 0.0
    assumptions: str = verdict_text.EPSILON_ASSUMPTIONS


class AuditReport:
    """What `audit` found. Rates are fractions, and intervals have 95% confidence.

    Attributes:
        headline: The score that the verdict, `risk`, the classes and ε go by. It is settled before
            the audit: `"combined"`, `"by_token"` for a language model, or in a quick look `"loss"`.
        is_quick: Whether it is only a quick look, which misses most of a leak.
        name, date: Of the model, and of the audit. You may assign another name.
        summary: For each score `auc`, `tpr_at_1pct` and `tpr_at_0_1pct`, each with `_low` and
            `_high`. A rate that needs more non-members is NaN.
        records: A row for each input row, members first. `row` is its place in its own data, and
            `risk` the share of non-members that look less like a member.
        scores: Every score of every row, in that order. Higher means more like a member.
        measure: What the model is judged by: `"accuracy"`, `"RMSE"` or `"loss"`.
        quality: That measure for the target and each reference, on its training rows and new ones.
        references: To save, or to pass to another audit of these rows; or None.
        warnings: Reasons to doubt the figures.
    """

    def __init__(self, found: Findings, warnings: Sequence[str]) -> None:
        roster, scores, self._subject = found.roster, found.scores, found.subject
        self.name, self.date = self._subject.name, self._subject.date
        self.headline, self.is_quick = found.headline, found.headline == "loss"
        self.references, self.warnings = found.references, list(warnings)
        self._task, self.measure = found.task, found.task.measure
        distinct, which = roster.distinct
        # The figures and views go by these, which count copies once, and which users cannot sort.
        self._is_member, self._groups = roster.is_member[distinct], found.groups.at(distinct)
        self._digests, self._quality = roster.digests[distinct], found.quality[distinct]
        self._scores, self._sets_differ = scores, bool(roster.differences)
        self._rocs = {
            name: Roc(values, self._is_member, is_cross_validated=name == "classifier")
            for name, values in scores.items()
        }
        self.scores = pd.DataFrame({name: values[which] for name, values in scores.items()})
        self.summary = pd.DataFrame(
            map(_summary_row, self._rocs.values()), pd.Index(scores, name="score")
        )
        self.records = pd.DataFrame(
            {
                "member": roster.is_member,
                "row": roster.numbers,
                **found.columns,
                "score": scores[self.headline][which],
                "risk": self._rocs[self.headline].risk(scores[self.headline])[which],
            }
        )
        self.quality, self._feature_names = _quality(found), found.feature_names
        self._members = self.records.iloc[distinct[self._is_member]]
        self._most_exposed = {
            name: self._ranked(name)[:_MOST_EXPOSED_ROWS].copy() for name in scores
        }
        shown = np.unique(np.concatenate(list(self._most_exposed.values())))
        self._inputs: dict[int, Any] | None
        self._inputs = dict(zip(shown.tolist(), found.inputs(distinct[shown]), strict=True))

    def __getstate__(self) -> dict[str, Any]:
        """A pickled report holds no training rows."""
        return vars(self) | {"_inputs": None}

    @property
    def verdict(self) -> str:
        """The finding in plain words. Its last sentence is the next step to take."""
        return verdict_text.verdict(self)

    @functools.cached_property
    def epsilon(self) -> EpsilonBound:
        """A lower bound on the training's ε, with its `value`, `confidence` and `assumptions`."""
        delta = self._subject.delta
        return EpsilonBound(self._rocs[self.headline].epsilon(delta), delta=delta)

    @property
    def accuracy(self) -> pd.DataFrame:
        """The `quality` of a classifier."""
        if self.measure != "accuracy":
            raise AttributeError(f"This model is judged by its {self.measure}: see 'quality'.")
        return self.quality

    @property
    def by_class(self) -> pd.DataFrame:
        """A row for each class. `exposed` goes by the one threshold of 1% false alarms overall.

        Where there are no classes, the rows are grouped by their label's size, or by their length.
        """
        return self._by_class(0.01, self.headline)

    def exposed(self, false_alarms: float = 0.01, score: str | None = None) -> pd.DataFrame:
        """Return the records of the members that are identified, the most exposed first.

        Args:
            false_alarms: The share of the non-members that may be flagged too.
            score: A column of `scores`; by default the headline.
        """
        score = self._known("exposed", score)
        checks.number("exposed", "false_alarms", false_alarms, above=0, maximum=1)
        if not (roc := self._rocs[score]).can_measure(false_alarms):
            raise ValueError(verdict_text.exposure(roc, false_alarms, score))
        ranked = self._ranked(score)[: roc.exposed(false_alarms)]
        values = self._scores[score][ranked]
        return self._members.iloc[ranked].assign(score=values, risk=roc.risk(values))

    def figure(self, false_alarms: float = 0.01, score: str | None = None) -> "Figure":
        """Draw the ROC curves, the two sets' scores, and the classes."""
        checks.number("figure", "false_alarms", false_alarms, above=0, below=1)
        return figures.report_figure({"": self}, false_alarms, self._known("figure", score))

    def save(self, path: str | os.PathLike[str], *, show_inputs: bool = False) -> None:
        """Write one self-contained HTML page.

        The inputs of the most exposed rows are private, so they are left out unless asked for.
        """
        file = checks.path("save", "path", path)
        if file.suffix.lower() not in (".html", ".htm"):
            raise ValueError(
                checks.complaint("save", "path", "a name that ends in .html", str(path))
                + " The tables are DataFrames, and `references` has its own save()."
            )
        page = pages.page(self, checks.boolean("save", "show_inputs", show_inputs))
        with replacing(file) as opened:
            opened.write(page.encode())

    def __repr__(self) -> str:
        return verdict_text.as_text(self.verdict, self.warnings, self.summary)

    def _repr_html_(self) -> str:
        return pages.overview(self)

    def _known(self, owner: str, score: Any) -> str:
        return self.headline if score is None else checks.one_of(owner, "score", score, self._rocs)

    def _ranked(self, score: str) -> Array:
        return np.argsort(-self._scores[score][self._is_member], kind="stable")

    def _by_class(self, false_alarms: float, score: str) -> pd.DataFrame:
        overall = self._rocs[score]
        threshold = overall.threshold(false_alarms)
        rows = {}
        for label, positions in positions_by_value(self._groups.numbers).items():
            roc = Roc(self._scores[score][positions], self._is_member[positions])
            rows[label] = {
                "name": self._groups.names[label],
                "members": len(roc.members),
                "non_members": len(roc.others),
                **columns_of("auc", roc.auc()),
                **{
                    name: (side > threshold).mean()
                    if len(side) and overall.can_measure(false_alarms)
                    else np.nan
                    for name, side in (("exposed", roc.members), ("false_alarms", roc.others))
                },
            }
        return pd.DataFrame(rows.values(), pd.Index(rows, name="label"))


def _summary_row(roc: Roc) -> dict[str, float]:
    estimates = {
        "auc": roc.auc(),
        **{name: roc.tpr(rate) for name, rate in verdict_text.RATES.items()},
    }
    row = {name: estimate.value for name, estimate in estimates.items()}
    for name, estimate in estimates.items():
        row |= columns_of(name, estimate)
    return row


def columns_of(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _quality(found: Findings) -> pd.DataFrame:
    task, models = found.task, {"target": (found.quality, found.roster.is_member)}
    if (theirs := found.references) is not None:
        pairs = zip(
            task.quality(theirs.log_odds, theirs.is_correct), theirs.trained_on, strict=True
        )
        models |= {f"reference {number}": pair for number, pair in enumerate(pairs, 1)}
    rows = [[task.overall(each[at].mean()) for at in (own, ~own)] for each, own in models.values()]
    return pd.DataFrame(rows, pd.Index(models, name="model"), ["training_rows", "new_rows"])
