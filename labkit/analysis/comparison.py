"""Several runs side by side, from their histories."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labkit.analysis import overlay
from labkit.analysis.history_files import joined, parted, read_csv, write_csv
from labkit.analysis.names import named
from labkit.analysis.overlay import AXES
from labkit.runs.history import FORMAT
from labkit.runs.media import Media
from labkit.runs.results import results_of
from labkit.runs.run import Run
from labkit.runs.store import Runs
from labkit.runs.tables import table_of
from labkit.runtime import checks

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_OWNER = "Comparison"


class Comparison:
    """Overlay the histories of several runs, and tabulate their settings and best figures.

    Args:
        runs: Models, runs, `Runs`, histories, or paths of histories that were saved as CSV; or a
            list of those, or a dict by name. A file written by `to_csv` gives all its runs.

    Attributes:
        histories: Each run's history, by name, as it was when the comparison was made.

    >>> import pandas as pd
    >>> run = pd.DataFrame({"step": [1, 2], "loss": [0.9, 0.5], "acc": [0.8, 0.7]})
    >>> Comparison({"first": run}).table
           steps  final loss  max acc  last acc
    first      2         0.5      0.8       0.7
    """

    def __init__(self, *runs: Any) -> None:
        if not (given := named([list(each) if isinstance(each, Runs) else each for each in runs])):
            raise ValueError(f"{_OWNER}: 'runs' is empty.")
        self.histories: dict[str, pd.DataFrame] = {}
        self._media: dict[str, dict[str, list[Media]]] = {}
        for number, (name, run) in enumerate(given, 1):
            source = run if isinstance(run, Run) else getattr(run, "run", None)
            if name is None and isinstance(source, Run) and source._is_named:
                is_taken = source.name in self.histories
                name = f"{source.name} ({number})" if is_taken else source.name
            for found, history in _read(name, run, number).items():
                if found in self.histories:
                    raise ValueError(
                        f"{_OWNER}: two runs are named {found!r}. Name them in a dict."
                    )
                self.histories[found] = _checked(found, history)
                self._media[found] = dict(source.media) if isinstance(source, Run) else {}

    @property
    def columns(self) -> list[str]:
        """What can be plotted: the loss, the metrics, and then the rate."""
        return overlay.columns_of(self.histories.values())

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each run. `final loss` is the mean over the last twentieth of its steps."""
        histories = self.histories.values()
        settings = [each.attrs.get("settings", {}) for each in histories]
        table = table_of([{}] * len(settings), settings, list(map(results_of_history, histories)))
        return table.set_axis(list(self.histories))

    @property
    def frame(self) -> "pd.DataFrame":
        """All histories, one after another, with a first column `run`."""
        return joined(self.histories)

    def figure(
        self,
        column: str | None = None,
        by: str = "step",
        smoothing: float = 0.9,
        log_scale: bool = False,
    ) -> "Figure":
        """Overlay the runs, and return the matplotlib figure. ✕ marks a run's first NaN.

        Args:
            column: One of `columns`; by default the first, which is the loss.
            by: "step", "epoch" or "seconds".
            smoothing: From 0 to below 1: the weight of the past in a moving average. It applies to
                what most steps have, and so not to validation.
            log_scale: Put the column on a logarithmic axis.
        """
        column = checks.one_of(_OWNER, "column", column or self.columns[0], self.columns)
        checks.one_of(_OWNER, "by", by, AXES)
        checks.number(_OWNER, "smoothing", smoothing, minimum=0, below=1)
        curves = [
            overlay.curve_of(name, style, history, column, by, smoothing)
            for style, (name, history) in enumerate(self.histories.items())
        ]
        return overlay.overlay_figure(curves, column, by, log_scale)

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
    # A GAN's run has no loss. In a file of another origin, its lack points to a wrong heading.
    is_labkits = "labkit_format" in history.attrs or {"lr", "seconds"} <= set(history)
    for column in ("step",) if is_labkits else ("step", "loss"):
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


def results_of_history(history: "pd.DataFrame") -> dict[str, Any]:
    counts: dict[str, Any] = {"steps": history["step"].max()}
    if "epoch" in history:
        counts["epochs"] = overlay.epochs_from_1(history).max()
    if "seconds" in history:
        counts["seconds"] = history["seconds"].max()
    figures = {name: history[name] for name in overlay.figures_of(history)}
    kept = {name: each if name == "loss" else each.dropna() for name, each in figures.items()}
    return counts | results_of({name: each.to_numpy(float) for name, each in kept.items()})
