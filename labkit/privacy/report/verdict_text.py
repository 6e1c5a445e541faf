"""An audit's findings in words."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import pandas as pd

from labkit.privacy.scoring.roc import CONFIDENCE, Estimate, Roc

if TYPE_CHECKING:
    from labkit.privacy.report.report import AuditReport

Outcome = Literal["inconclusive", "leak", "none"]

RATES = {"tpr_at_1pct": 0.01, "tpr_at_0_1pct": 0.001}
NOT_MEASURABLE = "not measurable"
EPSILON_ASSUMPTIONS = (
    "Each row became a member or a non-member at random, independently of its content; the model "
    "saw no non-member; and this audit was not picked from among several."
)


def percent(share: float) -> str:
    return NOT_MEASURABLE if math.isnan(share) else f"{share:.1%}"


def rate(false_alarms: float) -> str:
    return f"{100 * false_alarms:.3g}%"


def finding(report: "AuditReport") -> tuple[Outcome, str]:
    rocs, headline = report._rocs, report.headline
    # The other scores are only asked whether the headline has missed something, and share one
    # chance of error.
    others = [name for name, other in rocs.items() if other.auc(_strictly(report)).low > 0.5]
    if rocs[headline].tpr(0.01).low > 0.01:
        sign = "an attacker can single out some of its training rows"
    elif rocs[headline].auc().low > 0.5:
        sign = "it treats its training rows differently from others"
    elif others:
        sign = f"'{headline}' does not show it, but '{others[-1]}' does"
    else:
        sign = "its most extreme scores tell the two sets apart" if report.epsilon.value else ""
    if _is_reversed(report) or (sign and report._sets_differ):
        return (
            "inconclusive",
            "This audit is inconclusive: the sets differ in more than membership.",
        )
    if sign:
        claim = report._subject.epsilon
        is_allowed = claim is not None and report.epsilon.value <= claim and not report.is_quick
        return "leak", f"This model leaks{', within its guarantee' * is_allowed}: {sign}."
    if report.is_quick:
        return "none", "This quick look cannot tell whether the model leaks."
    return "none", "This audit found no leak, which is no guarantee of privacy."


def verdict(report: "AuditReport") -> str:
    (outcome, opening), roc = finding(report), report._rocs[report.headline]
    auc = roc.auc()
    sentences = [
        opening,
        exposure(roc, 0.01, report.headline),
        f"Its AUC is {auc.value:.3f} ({auc.low:.3f} to {auc.high:.3f}), where guessing gives 0.5.",
        "The model fits the non-members better than the members." * _is_reversed(report),
        _strength(report, outcome),
        _guarantee(report),
        f"Next, {_next_step(report, outcome)}.",
    ]
    return " ".join(filter(None, sentences))


def exposure(roc: Roc, false_alarms: float, score: str) -> str:
    found = roc.tpr(false_alarms)
    if not roc.can_measure(false_alarms):
        return (
            f"The share of members that the score '{score}' exposes at {rate(false_alarms)} false "
            f"alarms is {NOT_MEASURABLE}: that takes {round(1 / false_alarms):,} non-members, and "
            f"there are {len(roc.others):,}."
        )
    return (
        f"At {rate(false_alarms)} false alarms, the score '{score}' flags "
        f"{roc.exposed(false_alarms):,} of {len(roc.members):,} members: {percent(found.value)} "
        f"({CONFIDENCE:.0%} interval {percent(found.low)} to {percent(found.high)}), where "
        f"guessing gives {rate(false_alarms)}."
    )


def _strictly(report: "AuditReport") -> float:
    return 1 - (1 - CONFIDENCE) / len(report._rocs)


def _is_reversed(report: "AuditReport") -> bool:
    return bool(report._rocs["loss"].auc(_strictly(report)).high < 0.5)


def _strength(report: "AuditReport", outcome: Outcome) -> str:
    if report.is_quick:
        return (
            "A quick look has no reference models to compare with, and understates the risk, often "
            f"many times over. {report._subject.why_quick}"
        ).strip()
    used = f"{len(report.references)} reference models" if report.references else "the base model"
    more = "more" if outcome == "leak" else "what it missed"
    return f"The audit compared it with {used}; a stronger attacker may find {more}."


def _guarantee(report: "AuditReport") -> str:
    if (claim := report._subject.epsilon) is None:
        return report._subject.beyond_epsilon
    told = f"It was trained privately, with ε = {claim:.3g} at δ = {report._subject.delta:g}"
    if report.epsilon.value > claim:
        return f"{told}, but the audit shows that ε is at least {report.epsilon.value:.3g}."
    if report.is_quick:
        return f"{told}."
    return f"{told}, and the audit finds nothing that breaks that guarantee."


def _next_step(report: "AuditReport", outcome: Outcome) -> str:
    subject = report._subject
    if outcome == "inconclusive":
        return "check that the sets are not swapped, and draw both at random from the same data"
    if subject.epsilon is not None and report.epsilon.value > subject.epsilon:
        return "find out where else the model has met the members, such as in its first weights"
    if subject.beyond_epsilon and outcome == "leak":
        return "train a new network privately, and audit it as that training leaves it"
    if report.is_quick:
        return f"run the full audit: {subject.for_a_full_audit}"
    if subject.epsilon is not None:
        if outcome == "leak":
            return "train with a smaller ε, if this is more than you can accept"
        return "state ε and δ when you share the model, and keep its training history private"
    if subject.is_estimator:
        if outcome == "none":
            return "take a model that can train with differential privacy, if you need a guarantee"
        return "fit a simpler or more regularised model, and pass both reports to privacy.compare"
    if outcome == "none":
        return "train with privacy.DifferentialPrivacy, if you need a guarantee"
    if subject.can_be_defended:
        return "see what each remedy would cost, with privacy.compare_defences"
    return (
        "train for fewer epochs, with more regularisation or with differential privacy, and pass "
        "both reports to privacy.compare"
    )


def summary_table(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the summary as text, with each interval beside its figure."""
    headings = {"auc": "AUC"} | {name: f"Found at {rate(each)}" for name, each in RATES.items()}
    columns = {
        heading: with_intervals(summary, name, ".3f" if name == "auc" else ".1%")
        for name, heading in headings.items()
    }
    return pd.DataFrame(columns, summary.index).rename_axis(None)


def with_intervals(table: pd.DataFrame, name: str, form: str) -> list[str]:
    rows = table[[name, f"{name}_low", f"{name}_high"]].to_numpy()
    return [with_interval(Estimate(*row), form) for row in rows]


def with_interval(estimate: Estimate, form: str) -> str:
    value, low, high = estimate
    return NOT_MEASURABLE if math.isnan(value) else f"{value:{form}} ({low:{form}}–{high:{form}})"


def as_text(verdict: str, warnings: Sequence[str], summary: pd.DataFrame) -> str:
    paragraphs = [
        textwrap.fill(text, 88) for text in (verdict, *(f"Warning: {w}" for w in warnings))
    ]
    return "\n\n".join([*paragraphs, summary_table(summary).to_string()])
