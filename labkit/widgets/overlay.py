"""The kernel's side of a plot of several runs: the user's choices, and the curves for the page."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from labkit.analysis import overlay
from labkit.runs.files import DamagedRunError
from labkit.runs.kept_run import KeptRun
from labkit.runtime.dtypes import Array
from labkit.widgets.assets import float32_bytes

if TYPE_CHECKING:
    import pandas as pd

MOST_CURVES = 100


class Shown(NamedTuple):
    key: str  # By which the page knows its row.
    name: str
    style: int
    history: "pd.DataFrame"


@dataclasses.dataclass
class Overlay:
    column: str = "loss"
    by: str = "step"
    smoothing: float = 0.9
    is_log: bool = False

    def __post_init__(self) -> None:
        self._curves: dict[tuple[Any, ...], tuple[Any, overlay.Curve]] = {}

    def take_in(self, message: Any) -> None:
        match message:
            case {"column": str(column)}:
                self.column = column
            case {"by": str(by)} if by in overlay.AXES:
                self.by = by
            case {"smoothing": int() | float() as smoothing} if 0 <= smoothing < 1:
                self.smoothing = float(smoothing)
            case {"isLog": bool(is_log)}:
                self.is_log = is_log

    def column_for(self, shown: Sequence[Shown]) -> str:
        columns = overlay.columns_of(each.history for each in shown)
        return self.column if self.column in columns or not columns else columns[0]

    def curves(self, shown: Sequence[Shown]) -> list[overlay.Curve]:
        """A run that has not changed is not worked through again."""
        choices, found = (self.column_for(shown), self.by, self.smoothing), {}
        for _, name, style, history in shown:
            key = id(history), name, style, choices
            curve = self._curves.get(key) or (
                history,
                overlay.curve_of(name, style, history, *choices),
            )
            found[key] = curve
        self._curves = found
        return [curve for _, curve in found.values()]

    def state(self, shown: Sequence[Shown]) -> dict[str, Any]:
        curves, column = self.curves(shown), self.column_for(shown)
        has_raw = len(curves) <= overlay.MOST_WITH_RAW
        axes = [axis for axis in overlay.AXES if any(axis in each.history for each in shown)]
        return {
            "choices": {"by": self.by, "smoothing": self.smoothing, "isLog": self.is_log},
            "column": column,
            "columns": overlay.columns_of(each.history for each in shown) or [column],
            "axes": axes or [self.by],
            "ceiling": overlay.ceiling_of(curves, column),
            "curves": [
                {
                    "key": each.key,
                    "name": each.name,
                    "brokenAt": curve.broken_at,
                    **look_of(each.style),
                }
                | _points(curve.x, curve.y)
                | {"raw": _points(*curve.raw) if curve.raw and has_raw else None}
                for each, curve in zip(shown, curves, strict=True)
            ],
        }


class Histories:
    """Reads a kept run again only once it has grown, and forgets those that are out of view."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self._read: dict[str, tuple[Any, pd.DataFrame]] = {}

    def of(self, runs: Sequence[KeptRun]) -> dict[str, "pd.DataFrame"]:
        before, self._read, self.problems = self._read, {}, []
        for run in runs:
            try:
                is_fresh = run.id in before and repr(before[run.id][0]) == repr(run.results)
                fresh = before[run.id] if is_fresh else (run.results, KeptRun(run.folder).history)
                self._read[run.id] = fresh
            except DamagedRunError as error:
                self.problems.append(str(error))
        return {key: history for key, (_, history) in self._read.items()}


def look_of(style: int) -> dict[str, Any]:
    return dict(zip(("color", "dash"), overlay.look_of(style), strict=True))


def _points(x: Array, y: Array) -> dict[str, bytes]:
    return {"x": x.astype("<f8").tobytes(), "y": float32_bytes(y)}
