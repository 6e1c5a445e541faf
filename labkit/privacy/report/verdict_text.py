"""An audit's findings in words."""

import math
import textwrap
from collections.abc import Mapping, Sequence

import pandas as pd

from labkit.privacy.scoring.roc import CONFIDENCE, Estimate, Roc

RATES = {"tpr_at_1pct": 0.01, "tpr_at_0_1pct": 0.001}
NOT_MEASURABLE = "not measurable"
EPSILON_ASSUMPTIONS = (
    "Each row became a member or a non-member at random, independently of its content; the model "
    "saw no non-member; δ is 0; and this audit was not picked from among several."
)


def percent(share: float) -> str:
    return NOT_MEASURABLE if math.isnan(share) else f"{share:.1%}"


def rate(false_alarms: float) -> str:
    return f"{100 * false_alarms:.3g}%"


def verdict(rocs: Mapping[str, Roc], headline: str, references: int, sets_differ: bool) -> str:
    roc = rocs[headline]
    auc, found = roc.auc(), roc.tpr(0.01)
    # The other scores are only asked whether the headline has missed something, and share one
    # chance of error.
    strictly = 1 - (1 - CONFIDENCE) / len(rocs)
    others = [name for name, other in rocs.items() if other.auc(strictly).low > 0.5]
    is_reversed = rocs["loss"].auc(strictly).high < 0.5
    leaks = found.low > 0.01 or auc.low > 0.5 or bool(others)
    if is_reversed or (leaks and sets_differ):
        opening = "This audit is inconclusive: the sets differ in more than membership."
    elif found.low > 0.01:
        opening = "This model leaks: an attacker can single out some of its training rows."
    elif auc.low > 0.5:
        opening = "This model leaks: it treats its training rows differently from others."
    elif others:
        opening = f"This model leaks: '{headline}' does not show it, but '{others[-1]}' does."
    else:
        opening = "This audit found no leak, which is no guarantee of privacy."
    sentences = [
        opening,
        exposure(roc, 0.01),
        f"The AUC is {auc.value:.3f} ({auc.low:.3f} to {auc.high:.3f}), where guessing gives 0.5.",
    ]
    if is_reversed:
        sentences.append(
            "The model fits the non-members better than the members: check that the sets are "
            "not swapped, and come from the same data."
        )
    if not references:
        sentences.append(
            "These attacks use no reference models, and understate the risk, often many times "
            "over. Pass 'build' or 'train' for stronger ones."
        )
    else:
        sentences.append(
            f"The audit used {references} reference models; a stronger attacker may find "
            + ("more." if leaks else "what it missed.")
        )
    return " ".join(sentences)


def exposure(roc: Roc, false_alarms: float) -> str:
    found = roc.tpr(false_alarms)
    if not roc.can_measure(false_alarms):
        return (
            f"The share of members exposed at {rate(false_alarms)} false alarms is "
            f"{NOT_MEASURABLE}: that takes {round(1 / false_alarms):,} non-members, and there are "
            f"{len(roc.others):,}."
        )
    return (
        f"At {rate(false_alarms)} false alarms, {roc.exposed(false_alarms):,} of "
        f"{len(roc.members):,} members are identified: {percent(found.value)} "
        f"({CONFIDENCE:.0%} interval {percent(found.low)} to {percent(found.high)}), where "
        f"guessing gives {rate(false_alarms)}."
    )


def summary_table(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the summary as text, with each interval beside its figure."""
    headings = {"auc": "AUC"} | {name: f"Found at {rate(each)}" for name, each in RATES.items()}
    columns = {
        heading: [
            with_interval(Estimate(*row), ".3f" if name == "auc" else ".1%")
            for row in summary[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        ]
        for name, heading in headings.items()
    }
    return pd.DataFrame(columns, summary.index).rename_axis(None)


def with_interval(estimate: Estimate, form: str) -> str:
    value, low, high = estimate
    return NOT_MEASURABLE if math.isnan(value) else f"{value:{form}} ({low:{form}}–{high:{form}})"


def as_text(verdict: str, warnings: Sequence[str], summary: pd.DataFrame) -> str:
    paragraphs = [
        textwrap.fill(text, 88) for text in (verdict, *(f"Warning: {w}" for w in warnings))
    ]
    return "\n\n".join([*paragraphs, summary_table(summary).to_string()])
