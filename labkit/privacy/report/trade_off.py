"""The picture of a comparison: each model's quality against its leak."""

from typing import TYPE_CHECKING

import numpy as np

from labkit.analysis.style import INK, SERIES, blank_figure, is_narrow, styled
from labkit.privacy.report import verdict_text
from labkit.privacy.report.figures import shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from labkit.privacy.report.comparison import AuditComparison

_LONGEST_NAME = 28
_MARKERS = "osv^P"


def trade_off_figure(comparison: "AuditComparison") -> "Figure":
    table, measure = comparison.table, comparison.measure
    figure = blank_figure(3.6 + 0.2 * len(table) * is_narrow(), layout="constrained")
    axes = styled(figure.add_subplot(), f"{measure[0].upper()}{measure[1:]} on the non-members")
    leak = "auc" if table["found"].isna().any() else "found"  # With too few non-members.
    handles = []
    for number, (_, row) in enumerate(table.iterrows()):
        x, y = (
            row[[name, f"{name}_low", f"{name}_high"]].to_numpy(float) for name in (leak, "quality")
        )
        up, across = [np.abs(each[1:] - each[0])[:, None] for each in (y, x)]
        color = SERIES[(number - 1) % len(SERIES)] if number else INK
        marker = _MARKERS[(number - 1) // len(SERIES) % len(_MARKERS)] if number else "D"
        handles.append(axes.errorbar(x[0], y[0], up, across, fmt=marker, color=color, lw=1.2)[0])
    chance = comparison.false_alarms if leak == "found" else 0.5
    handles.append(axes.axvline(chance, color=INK, linewidth=1, linestyle=":"))
    if leak == "found":
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(lambda value, _: verdict_text.rate(value))
    told = (
        f"Members found at {verdict_text.rate(chance)} false alarms" if leak == "found" else "AUC"
    )
    axes.set_xlabel(f"{told}, by the score '{comparison.score}'")
    if measure == "accuracy":
        axes.yaxis.set_major_formatter(lambda value, _: verdict_text.rate(value))
    legend = figure.legend(
        handles,
        [*(shortened(name, _LONGEST_NAME) for name in table.index), "guessing"],
        loc="outside lower center" if is_narrow() else "outside right center",
        ncols=1 + len(table) // 18,
        frameon=False,
        fontsize=8.5,
        labelcolor=INK,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
