"""Several runs side by side, from their histories."""

import math
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.analysis.curves import extremes_at
from labkit.analysis.history_files import joined, parted, read_csv, write_csv
from labkit.analysis.names import named
from labkit.analysis.style import MOST_MARKERS, SERIES, add_legend, single_panel
from labkit.runs.history import FORMAT, modes_by_name
from labkit.runtime import checks

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

AXES = ("step", "epoch", "seconds")
_OWNER = "Comparison"
_NO_FIGURES = (*AXES, "overflow")
_NO_METRICS = ("lr", "loss_scale")


class Comparison:
    """Overlay the histories of several runs, and tabulate their settings and best figures.

    Args:
        runs: Models, watched runs, histories, or paths of histories that were saved as CSV; or a
            list of those, or a dict by name. A file written by `to_csv` gives all its runs.

    Attributes:
        histories: Each run's history, by name, as it was when the comparison was made.

    >>> import pandas as pd
    >>> run = pd.DataFrame({"step": [1, 2], "loss": [0.9, 0.5], "acc": [0.8, 0.7]})
    >>> Comparison({"first": run}).table
           steps  final loss  max acc
    first      2         0.5      0.8
    """

    def __init__(self, *runs: Any) -> None:
        if not (given := named(runs)):
            raise ValueError(f"{_OWNER}: 'runs' is empty.")
        self.histories: dict[str, pd.DataFrame] = {}
        for number, (name, run) in enumerate(given, 1):
            for found, history in _read(name, run, number).items():
                if found in self.histories:
                    raise ValueError(
                        f"{_OWNER}: two runs are named {found!r}. Name them in a dict."
                    )
                self.histories[found] = _checked(found, history)

    @property
    def columns(self) -> list[str]:
        """What can be plotted: the loss, the metrics, and then the rate."""
        found = (name for history in self.histories.values() for name in _figures_of(history))
        return sorted(dict.fromkeys(found), key=lambda name: (name != "loss", name in _NO_METRICS))

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each run. `final loss` is the mean over the last twentieth of its steps."""
        import pandas as pd

        settings = pd.DataFrame(
            [each.attrs.get("settings", {}) for each in self.histories.values()]
        )
        results = pd.DataFrame([_results(history) for history in self.histories.values()])
        settings = settings.rename(columns={name: f"{name} (setting)" for name in results})
        return pd.concat([settings, results], axis=1).set_axis(list(self.histories))

    @property
    def frame(self) -> "pd.DataFrame":
        """All histories, one after another, with a first column `run`."""
        return joined(self.histories)

    def figure(
        self,
        column: str = "loss",
        by: str = "step",
        smoothing: float = 0.9,
        log_scale: bool = False,
    ) -> "Figure":
        """Overlay the runs, and return the matplotlib figure. ✕ marks a run's first NaN.

        Args:
            column: One of `columns`.
            by: "step", "epoch" or "seconds".
            smoothing: From 0 to below 1: the weight of the past in a moving average. It applies to
                what most steps have, and so not to validation.
            log_scale: Put the column on a logarithmic axis.
        """
        checks.one_of(_OWNER, "column", column, self.columns)
        checks.one_of(_OWNER, "by", by, AXES)
        checks.number(_OWNER, "smoothing", smoothing, minimum=0, below=1)
        figure, axes = single_panel(column, len(self.histories), 2.8)
        lines, bounds = [], []
        for index, (name, history) in enumerate(self.histories.items()):
            color = SERIES[index % len(SERIES)]
            if column not in history or by not in history or history[column].isna().all():
                lines += axes.plot([], [], ":", color=color, label=f"{name} (has none)")
                continue
            x, y = _positions(history, by), history[column].to_numpy(float)
            is_dense = column == "loss" or history[column].notna().mean() > 0.5
            if is_dense and not (is_finite := np.isfinite(y)).all():
                place = axes.get_xaxis_transform()
                axes.plot(x[is_finite.argmin()], 0.97, "x", color=color, transform=place)
            x, y = x[np.isfinite(y)], y[np.isfinite(y)]
            if is_dense and smoothing and column not in _NO_METRICS and len(y) > 1:
                at = extremes_at(y)
                axes.plot(x[at], y[at], color=color, alpha=0.18, linewidth=0.7)
                y = _averaged(y, smoothing)
            at, marker = extremes_at(y), "o" * (len(y) <= MOST_MARKERS)
            lines += axes.plot(x[at], y[at], color=color, lw=1.6, marker=marker, ms=4, label=name)
            bounds += [(y.min(), y.max(), y[0])] if len(y) else []
        if log_scale and any(high > 0 for _, high, _ in bounds):
            axes.set_yscale("log", nonpositive="mask")
        elif bounds and "min" in modes_by_name(column) and column not in _NO_METRICS:
            lows, highs, firsts = np.array(bounds).T
            # A run that blows up leaves the top of the plot, and does not flatten the others.
            top = min(highs.max(), firsts.max() + 2 * abs(firsts.max()))
            margin = 0.06 * ((top - lows.min()) or 1)
            axes.set_ylim(lows.min() - margin, top + margin)
        axes.set_xlabel(by)
        axes.set_xlim(left=0)
        add_legend(axes, lines, columns=3)
        return figure

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write `frame` and the settings, or without a path return the text.

        No name can act as a formula in a spreadsheet.
        """
        return write_csv(self.histories, path)

    def __repr__(self) -> str:
        return self.table.T.to_string()


def _read(name: str | None, run: Any, number: int) -> dict[str, Any]:
    import pandas as pd

    default = f"run {number}"
    if isinstance(run, str | os.PathLike):
        default, run = Path(run).stem, read_csv(Path(run))
    history = run if isinstance(run, pd.DataFrame) else getattr(run, "history", None)
    if not isinstance(history, pd.DataFrame):
        expected = "a Model, a history or the path of a CSV file"
        raise TypeError(checks.complaint(_OWNER, name or default, expected, run))
    parts = parted(history) if history is run else {None: history}
    # The name that a lone run was given for want of one yields to its file's.
    if len(parts) == 1 and all(key is None or re.fullmatch(r"run \d+", key) for key in parts):
        (only,) = parts.values()
        return {default if name is None else name: only}
    prefix = "" if name is None else f"{name}: "
    return {f"{prefix}{key}": part for key, part in parts.items()}


def _checked(name: str, history: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    if history.attrs.get("labkit_format", FORMAT) > FORMAT:
        raise ValueError(f"{_OWNER}: the history of {name!r} was written by a newer labkit.")
    if history.empty:
        raise ValueError(f"{_OWNER}: the history of {name!r} is empty. Train the model first.")
    history = history.rename(columns=str).reset_index(
        drop=history.index.name != "step" or "step" in history
    )
    for column in ("step", "loss"):
        if column not in history:
            found = checks.describe(list(history))
            raise ValueError(f"{_OWNER}: {name!r} has no column {column!r}, only {found}.")
    for column in history.columns.intersection([*AXES, "loss", "lr"]):
        if not pd.api.types.is_numeric_dtype(history[column]):
            texts = history[column][pd.to_numeric(history[column], errors="coerce").isna()].dropna()
            found = checks.describe(texts.iloc[0]) if len(texts) else "text"
            raise ValueError(f"{_OWNER}: {name!r} must have numbers as {column}, but has {found}.")
    if history["step"].is_unique:  # A spreadsheet may have sorted the rows by something else.
        history = history.sort_values("step", ignore_index=True)
    return history


def _figures_of(history: "pd.DataFrame") -> list[str]:
    return [str(name) for name in history.select_dtypes("number") if name not in _NO_FIGURES]


def _results(history: "pd.DataFrame") -> dict[str, Any]:
    results: dict[str, Any] = {"steps": history["step"].max()}
    if "epoch" in history:
        results["epochs"] = _epochs_from_1(history).max()
    if "seconds" in history:
        results["seconds"] = history["seconds"].max()
    if "lr" in history:
        results["max lr"] = float(f"{history['lr'].max():.6g}")
    results["final loss"] = history["loss"].tail(math.ceil(len(history) / 20)).mean(skipna=False)
    for name in _figures_of(history):
        if name not in (*_NO_METRICS, "loss"):
            best = "min" if "min" in modes_by_name(name) else "max"
            results[f"{best} {name}"] = history[name].agg(best)
    return results


def _positions(history: "pd.DataFrame", by: str) -> Any:
    if by != "epoch":
        return history[by].to_numpy(float)
    epochs = history.groupby("epoch")["epoch"]
    done = (epochs.cumcount() + 1) / epochs.transform("size")
    return (_epochs_from_1(history) - 1 + done).to_numpy(float)


def _epochs_from_1(history: "pd.DataFrame") -> Any:
    """A watched loop may count them from 0."""
    return history["epoch"] + (history["epoch"].min() == 0)


def _averaged(values: Any, smoothing: float) -> Any:
    import pandas as pd

    return pd.Series(values).ewm(alpha=1 - smoothing).mean().to_numpy()
