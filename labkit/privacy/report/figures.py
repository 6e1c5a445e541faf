"""The pictures of an audit: ROC curves, the scores of the two sets, and the classes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.analysis.style import (
    BROKEN,
    INK,
    METRICS,
    RATE,
    TRAINING,
    VALIDATION,
    blank_figure,
    is_narrow,
    styled,
    width_inches,
    wrapped,
)
from labkit.privacy.report import verdict_text
from labkit.privacy.scoring.roc import Roc

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from labkit.privacy.report.report import AuditReport

_SCORE_COLORS = {
    "combined": BROKEN,
    "by_token": BROKEN,
    "base": RATE,
    "zlib": METRICS[0],
    "min_k": METRICS[4],
    "rmia_calibrated": RATE,
    "rmia": METRICS[0],
    "lira": METRICS[3],
    "classifier": METRICS[1],
    "loss": METRICS[2],
    "confidence": METRICS[4],
    "entropy": INK,
}
_MOST_CLASSES = 12
_LONGEST_NAME = 16
_BINS = 50
_SLANTED: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}


def report_figure(
    reports: Mapping[str, "AuditReport"], false_alarms: float, score: str | None
) -> "Figure":
    """Draw one report, or several in columns on shared axes. Each may go by its own headline."""
    count = len(reports)
    inches = 7.4 * count if is_narrow() else 5.2 if count == 1 else 7.4
    figure = blank_figure(inches, layout="constrained")
    if is_narrow():
        layout = [[f"{kind}{i}"] for i in range(count) for kind in ("roc", "scores", "classes")]
        heights = [3, 1.8, 1.5] * count
    elif count == 1:
        layout, heights = [["roc0", "scores0"], ["classes0", "classes0"]], [3, 1.5]
    else:
        layout = [[f"{kind}{i}" for i in range(count)] for kind in ("roc", "scores", "classes")]
        heights = [3, 1.6, 1.5]
    panels = figure.subplot_mosaic(layout, height_ratios=heights)  # type: ignore[arg-type]
    lowest = 1 / max(len(report._rocs["loss"].others) for report in reports.values())
    tallest = 1.2 * false_alarms
    for index, (name, report) in enumerate(reports.items()):
        shown, prefix = shown_score(report, score), f"{shortened(name, 24)}: " if name else ""
        heading = f"{prefix}members found" if name else "Members found"
        _draw_rocs(
            _headed(panels[f"roc{index}"], heading), report._rocs, shown, false_alarms, lowest
        )
        _draw_scores(panels[f"scores{index}"], report._rocs[shown], shown, false_alarms)
        classes = report._by_class(false_alarms, shown)
        _draw_classes(
            panels[f"classes{index}"],
            classes,
            report._groups.noun,
            false_alarms,
            width_inches() / len(layout[-1]) if count > 1 else width_inches(),
        )
        tallest = max(tallest, classes["exposed"].fillna(0).max())
    for index in range(count):
        panels[f"classes{index}"].set_ylim(0, 1.1 * tallest)
    return figure


def shown_score(report: "AuditReport", chosen: str | None) -> str:
    return chosen if chosen is not None and chosen in report._rocs else report.headline


def _headed(axes: "Axes", heading: str) -> "Axes":
    return styled(axes, "\n".join(wrapped(heading, 15)))


def _draw_rocs(
    axes: "Axes", rocs: Mapping[str, Roc], shown: str, false_alarms: float, lowest: float
) -> None:
    lowest = min(lowest, 0.1)
    for name, color in _SCORE_COLORS.items():
        if name in rocs:
            rates, found = rocs[name].curve()
            look = {"lw": 2.2, "zorder": 3} if name == shown else {"lw": 1, "alpha": 0.75}
            found = np.maximum(found, lowest / 10)  # None found runs below the panel.
            axes.step(rates, found, where="post", color=color, label=name, **look)  # type: ignore[arg-type]
    axes.plot([lowest, 1], [lowest, 1], color=INK, linewidth=1, linestyle=":", label="guessing")
    if rocs[shown].can_measure(false_alarms):
        share = rocs[shown].exposed(false_alarms) / len(rocs[shown].members)
        axes.axvline(false_alarms, color=INK, linewidth=0.8, linestyle="--")
        axes.plot(false_alarms, max(share, lowest / 10), "o", color=_SCORE_COLORS[shown], zorder=4)
    axes.set(xscale="log", yscale="log", xlim=(lowest, 1), ylim=(lowest, 1))
    axes.set_xlabel("\n".join(wrapped("False alarms among non-members", 12)))
    axes.minorticks_off()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: verdict_text.rate(value))
    axes.legend(loc="lower right", frameon=False, fontsize=8, labelcolor=INK, labelspacing=0.25)


def _draw_scores(axes: "Axes", roc: Roc, name: str, false_alarms: float) -> None:
    _headed(axes, f"Rows by their '{name}' score")
    threshold = roc.threshold(false_alarms)
    # The few most extreme rows join the outer bins, so that they do not squeeze the rest.
    low, high = np.quantile(np.concatenate([roc.members, roc.others]), [0.002, 0.998])
    if roc.can_measure(false_alarms):
        low, high = min(low, threshold), max(high, threshold + 0.04 * (threshold - low))
        axes.plot([threshold] * 2, [1e-9, 1], "--", color=INK, linewidth=0.8, label="threshold")
    margin = 0.5 if high - low <= 1e-9 * max(1, abs(high)) else 0
    edges = np.linspace(low - margin, high + margin, _BINS + 1)
    for label, scores, color in (
        ("members", roc.members, TRAINING),
        ("non-members", roc.others, VALIDATION),
    ):
        shares = np.histogram(scores.clip(edges[0], edges[-1]), edges)[0] / len(scores)
        axes.stairs(shares, edges, color=color, fill=True, alpha=0.2)
        axes.stairs(shares, edges, color=color, linewidth=1.3, label=label)
    axes.set(yscale="log", xlabel="More like a member →")
    axes.set_ylim(
        0.5 / max(len(roc.members), len(roc.others)), 300 if is_narrow() else 8
    )  # With room for the legend.
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(lambda value, _: verdict_text.rate(value) if value <= 1 else "")
    spacing = {"columnspacing": 0.9, "handlelength": 1.2, "borderaxespad": 0}
    axes.legend(
        loc="upper left",
        ncols=1 if is_narrow() else 3,
        frameon=False,
        fontsize=8,
        labelcolor=INK,
        **spacing,
    )


def _draw_classes(
    axes: "Axes", classes: "pd.DataFrame", noun: str, false_alarms: float, inches: float
) -> None:
    which = f"by {noun}"
    if len(classes) > _MOST_CLASSES:
        which = f"in the worst {_MOST_CLASSES} of {len(classes):,} classes"
        classes = classes.sort_values("exposed", ascending=False)[:_MOST_CLASSES]
    _headed(axes, f"Flagged {which}, at {verdict_text.rate(false_alarms)} false alarms")
    places = np.arange(len(classes))
    axes.bar(places - 0.2, classes["exposed"].fillna(0), 0.4, color=TRAINING)
    axes.bar(places + 0.2, classes["false_alarms"].fillna(0), 0.4, color=VALIDATION)
    names = [shortened(name, _LONGEST_NAME) for name in classes["name"]]
    is_crowded = max(map(len, names)) * len(names) > 16 * inches - 19
    axes.set_xticks(places, names, parse_math=False, **(_SLANTED if is_crowded else {}))
    axes.xaxis.grid(False)
    axes.yaxis.set_major_formatter(lambda value, _: verdict_text.rate(value))
    if classes["exposed"].isna().all():
        message = f"{verdict_text.rate(false_alarms)} is {verdict_text.NOT_MEASURABLE}"
        message = "\n".join(wrapped(message, 14))
        axes.text(0.5, 0.5, message, color=INK, ha="center", transform=axes.transAxes)


def shortened(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length - 1]}…"
