"""Static figures of learning rates."""

from typing import TYPE_CHECKING

import numpy as np

from labkit.analysis.curves import extremes_at
from labkit.analysis.style import SERIES, TRAINING, VALIDATION, add_legend, single_panel
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def schedule_figure(
    schedules: dict[str, Array], steps_per_epoch: int | None, log_scale: bool
) -> "Figure":
    """Overlay schedules: by epoch if `steps_per_epoch` is given, and otherwise by step."""
    figure, axes = single_panel("Learning rate", len(schedules), 2.3)
    for index, (name, rates) in enumerate(schedules.items()):
        at = extremes_at(rates)
        x = at + 1 if steps_per_epoch is None else at / steps_per_epoch
        label = f"{name}: peak {rates.max():.3g}, last {rates[-1]:.3g}"
        color, marker = SERIES[index % len(SERIES)], "o" * (len(rates) == 1)
        axes.plot(x, rates[at], color=color, marker=marker, drawstyle="steps-post", label=label)
    if log_scale and any((rates > 0).any() for rates in schedules.values()):
        axes.set_yscale("log", nonpositive="mask")
    else:
        axes.set_ylim(bottom=0)
    axes.set_xlim(left=0)
    axes.set_xlabel("step" if steps_per_epoch is None else "epoch")
    add_legend(axes, axes.lines, columns=2)
    return figure


def search_figure(frame: "pd.DataFrame", suggestion: float | None) -> "Figure":
    figure, axes = single_panel("Loss by learning rate", 1, 2.6)
    axes.plot(frame.lr, frame.loss, color=TRAINING, alpha=0.3, linewidth=0.8)
    axes.plot(frame.lr, frame.smooth, color=TRAINING, linewidth=1.8, label="smoothed")
    if suggestion is not None:
        axes.axvline(suggestion, color=VALIDATION, ls="--", label=f"suggested: {suggestion:g}")
    axes.set(xscale="log", xlabel="learning rate")
    low, start = np.nanmin(frame.loss.where(np.isfinite(frame.loss))), frame.smooth.iloc[0]
    reach = (start - low) or abs(start) or 1  # The blow-up at the end would flatten the rest.
    axes.set_ylim(low - 0.1 * reach, start + reach)
    add_legend(axes, axes.lines[1:], columns=2)
    return figure
