"""Several audits of the same rows: did the leak fall, and at what price?"""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special, stats

from labkit.analysis.names import named
from labkit.privacy.report import pages, verdict_text
from labkit.privacy.report.report import AuditReport, columns_of
from labkit.privacy.report.trade_off import trade_off_figure
from labkit.privacy.scoring import paired
from labkit.privacy.scoring.roc import CONFIDENCE, Estimate
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OWNER = "compare"


def compare(*reports: Any, false_alarms: float = 0.01) -> "AuditComparison":
    """Set audits of the same members and non-members side by side, and test each against the first.

    Args:
        reports: Two or more results of `audit`: one by one, in a list, or in a dict by name.
        false_alarms: The share of the non-members that an attacker may flag.
    """
    by_name: dict[str, AuditReport] = {}
    for number, (name, report) in enumerate(named(reports), 1):
        checks.instance(_OWNER, "reports", report, AuditReport, "what privacy.audit returns")
        name = report.name if name is None else name
        by_name[f"{name} ({number})" if name in by_name else name] = report
    if len(by_name) < 2:
        raise ValueError(f"{_OWNER} needs two reports or more, but got {len(by_name)}.")
    return AuditComparison(by_name, false_alarms)


class AuditComparison:
    """What `compare` and `compare_defences` found. Intervals have 95% confidence.

    Attributes:
        table: A row for each report. `quality` is the model's `measure` on the non-members, and
            `found` the share of members found; like `auc`, each has a `_low` and a `_high`. `leak`
            says how it differs from the first: "fell", "rose", "mixed" or "unclear", by the test
            whose `p_value` follows. `epsilon` is what private training guarantees.
        score: The score that all go by: their headline if they share one, and otherwise "loss".
        reports: By name.
        models: The Models that `compare_defences` trained, by name, and the original.
        skipped: The defences that it could not try, each with the reason.
    """

    def __init__(self, reports: Mapping[str, AuditReport], false_alarms: float) -> None:
        self.false_alarms = checks.number(_OWNER, "false_alarms", false_alarms, above=0, below=1)
        self.reports = dict(reports)
        self.models: dict[str, Any] = {}
        self.skipped: dict[str, str] = {}
        headlines = {each.headline for each in reports.values()}
        self.score = headlines.pop() if len(headlines) == 1 else "loss"
        self._first = next(iter(reports.values()))
        self.measure = self._first.measure
        self.table = pd.DataFrame(map(self._row, reports.values()), pd.Index(reports, name="model"))
        self._test()

    @property
    def verdict(self) -> str:
        """The finding in plain words. Its last sentence is the next step to take."""
        first, leaks = self.table.index[0], self.table["leak"]
        openings = {
            "fell": "the leak fell with",
            "rose": "it rose with",
            "mixed": "it rose by one figure and fell by the other with",
            "unclear": "a paired test shows no clear change with",
        }
        parts = [
            f"{words} {_listed(leaks.index[leaks == outcome])}"
            for outcome, words in openings.items()
            if (leaks == outcome).any()
        ]
        if "fell" not in leaks.to_numpy():
            parts[0] = parts[0].replace("it rose", "the leak rose", 1)
        sentences = [f"Compared with '{first}', {'; '.join(parts)}.", *self._doubts()]
        return " ".join([*sentences, f"Next, {self._next_step()}."])

    def figure(self) -> "Figure":
        """Draw each model's quality against its leak."""
        return trade_off_figure(self)

    def __repr__(self) -> str:
        skipped = [f"Not tried: {name}. {why}" for name, why in self.skipped.items()]
        paragraphs = [textwrap.fill(text, 88) for text in (self.verdict, *skipped)]
        return "\n\n".join([*paragraphs, self._as_text().to_string()])

    def _repr_html_(self) -> str:
        return pages.comparison(self)

    def _row(self, report: AuditReport) -> dict[str, float]:
        roc, claim = report._rocs[self.score], report._subject.epsilon
        return {
            **columns_of("quality", _quality_on_new_rows(report)),
            **columns_of("found", roc.tpr(self.false_alarms)),
            **columns_of("auc", roc.auc()),
            "epsilon": np.nan if claim is None else claim,
        }

    def _test(self) -> None:
        first, *others = (self._in_order(name) for name in self.reports)
        is_member, p_values = np.sort(self._first._is_member), []
        for other in others:
            p_values.append(paired.p_of_shares_found(first, other, is_member, self.false_alarms))
            p_values.append(paired.p_of_aucs(first, other, is_member))
        adjusted, figures = paired.holm(p_values).reshape(-1, 2), self.table[["found", "auc"]]
        changes = (figures - figures.iloc[0]).to_numpy()[1:]
        signs = np.where(adjusted < 1 - CONFIDENCE, np.sign(changes), 0)
        words = {(0, 0): "unclear", (1, 0): "fell", (0, 1): "rose", (1, 1): "mixed"}
        self.table["leak"] = ["", *(words[-1 in each, 1 in each] for each in signs)]
        self.table["p_value"] = [np.nan, *adjusted.min(axis=1)]

    def _in_order(self, name: str) -> Array:
        """Return a report's scores in an order that all share, with the non-members first."""
        report, first = self.reports[name], self._first
        own, theirs = (np.lexsort((each._digests, each._is_member)) for each in (report, first))
        is_alike = all(
            np.array_equal(getattr(report, part)[own], getattr(first, part)[theirs])
            for part in ("_digests", "_is_member")
        )
        if not is_alike or report.measure != first.measure:
            raise ValueError(
                f"{_OWNER}: a paired test needs the same task, members and non-members, but those "
                f"of '{name}' differ from those of '{self.table.index[0]}'. Audit each model on "
                "the same two sets, with the same transforms."
            )
        return np.asarray(report._scores[self.score][own])

    def _doubts(self) -> list[str]:
        counts = {len(each.references or ()) for each in self.reports.values()}
        if self.score == "loss":
            return ["A quick look is among them, so all go by 'loss', which misses most of a leak."]
        if len(counts) > 1:
            return ["The audits used different numbers of references, and fewer find less."]
        return []

    def _next_step(self) -> str:
        table, written = self.table, self._first._task.written
        if any(verdict_text.finding(r)[0] == "inconclusive" for r in self.reports.values()):
            return "draw both sets at random from the same data, since an audit is inconclusive"
        if self.score == "loss":
            return "run the full audit of each model, and compare those"
        if (fell := table[table["leak"] == "fell"]).empty:
            if (table["leak"][1:] == "rose").all():
                return f"keep '{table.index[0]}', which leaks least"
            if verdict_text.finding(self._first)[0] == "none":
                if self._first._subject.epsilon is not None:
                    return f"keep '{table.index[0]}', which shows no leak and has a guarantee"
                return "take a privately trained model only if you need a guarantee"
            return "try a stronger defence, such as private training with a smaller ε"
        # The best of those that leak least, as far as the intervals can tell.
        leak = "auc" if fell["found"].isna().any() else "found"
        least = fell[fell[f"{leak}_low"] <= fell[f"{leak}_high"].min()]
        best = least.sort_values("quality", ascending=self.measure != "accuracy").iloc[0]
        before, share = table.iloc[0], verdict_text.percent
        found = f"the members found from {share(before['found'])} to {share(best['found'])}"
        auc = f"the AUC from {before['auc']:.3f} to {best['auc']:.3f}"
        return (
            f"consider '{best.name}', which takes {found if leak == 'found' else auc}, and the "
            f"{self.measure} from {written(before['quality'])} to {written(best['quality'])}"
        ) + ("; but only private training gives a guarantee" if np.isnan(best["epsilon"]) else "")

    def _as_text(self) -> pd.DataFrame:
        is_share = self.measure == "accuracy"
        headings = {
            "quality": (self.measure[0].upper() + self.measure[1:], ".1%" if is_share else ".3g"),
            "found": (f"Found at {verdict_text.rate(self.false_alarms)}", ".1%"),
            "auc": ("AUC", ".3f"),
        }
        columns = {
            heading: verdict_text.with_intervals(self.table, name, form)
            for name, (heading, form) in headings.items()
        }
        tests = zip(self.table["leak"], self.table["p_value"], strict=True)
        columns["Leak"] = [
            leak and f"{leak} (p {'< 0.001' if p < 0.001 else f'= {p:.2g}'})" for leak, p in tests
        ]
        return pd.DataFrame(columns, self.table.index).rename_axis(None)


def _quality_on_new_rows(report: AuditReport) -> Estimate:
    each, overall = report._quality[~report._is_member], report._task.overall
    if report.measure == "accuracy":
        test = stats.binomtest(int(each.sum()), len(each))
        return Estimate(test.statistic, *test.proportion_ci(CONFIDENCE, "wilson"))
    reach = special.ndtri((1 + CONFIDENCE) / 2) * each.std() / np.sqrt(max(len(each) - 1, 1))
    return Estimate(*(overall(each.mean() + sign * reach) for sign in (0, -1, 1)))


def _listed(names: Any) -> str:
    *most, last = (f"'{name}'" for name in names)
    return f"{', '.join(most)} and {last}" if most else last
