"""What the run browser lists: a folder of kept runs, or the runs that a comparison was given."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from labkit.analysis.comparison import Comparison, results_of_history
from labkit.runs.files import DamagedRunError
from labkit.runs.kept_run import KeptRun
from labkit.runs.media import Media
from labkit.runs.store import Runs
from labkit.widgets.overlay import Histories

if TYPE_CHECKING:
    import pandas as pd

_OF_A_KEPT_RUN = "status", "is_running", "note", "started", "parent", "steps_before"


@dataclasses.dataclass
class Entry:
    """A row of the browser."""

    id: str
    name: str
    settings: dict[str, Any]
    results: dict[str, Any]
    status: str = ""
    is_running: bool = False
    note: str = ""
    started: float | None = None
    parent: str | None = None
    steps_before: int = 0

    def for_page(self) -> dict[str, Any]:
        cells = {
            name: {k: cell(v) for k, v in getattr(self, name).items()}
            for name in ("settings", "results")
        }
        return vars(self) | cells


class Source(Protocol):
    runs: Runs | None  # If they can be renamed, noted and deleted.

    def entries(self) -> list[Entry]: ...

    def histories(self, ids: Sequence[str]) -> tuple[dict[str, "pd.DataFrame"], list[str]]:
        """Also return what keeps any from being read."""

    def details(self, id: str) -> tuple[dict[str, Any], dict[str, list[Media]]]:
        """Return facts by their labels, and the media."""


class Kept:
    def __init__(self, runs: Runs) -> None:
        self.runs: Runs | None = runs
        self._runs, self._histories = runs, Histories()
        self._listed: dict[str, KeptRun] = {}
        self._opened: KeptRun | None = None

    def entries(self) -> list[Entry]:
        self._listed = {run.id: run for run in self._runs._listed()}
        return [
            Entry(
                run.id,
                run.name,
                {"seed": run.origin.get("seed")} | run.settings,
                run.results,
                **{name: getattr(run, name) for name in _OF_A_KEPT_RUN},
            )
            for run in self._listed.values()
        ]

    def histories(self, ids: Sequence[str]) -> tuple[dict[str, "pd.DataFrame"], list[str]]:
        return self._histories.of([self._listed[each] for each in ids]), self._histories.problems

    def details(self, id: str) -> tuple[dict[str, Any], dict[str, list[Media]]]:
        run, opened = self._listed[id], self._opened
        if opened is None or (opened.id, repr(opened.results)) != (id, repr(run.results)):
            self._opened = opened = KeptRun(run.folder)
        facts = {"id": run.id} | run.origin | {"seed": None}  # That stands among the settings.
        if isinstance(versions := facts.get("versions"), dict):
            facts["versions"] = ", ".join(f"{name} {each}" for name, each in versions.items())
        facts["findings"] = "\n".join(map(str, run.findings)) or None
        try:
            media = opened.media
        except DamagedRunError:
            media = {}
        return {name: str(each) for name, each in facts.items() if each is not None}, media


class Given:
    runs: Runs | None = None

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._entries = [
            Entry(name, name, each.attrs.get("settings", {}), results_of_history(each))
            for name, each in comparison.histories.items()
        ]

    def entries(self) -> list[Entry]:
        return self._entries

    def histories(self, ids: Sequence[str]) -> tuple[dict[str, "pd.DataFrame"], list[str]]:
        return {each: self._comparison.histories[each] for each in ids}, []

    def details(self, id: str) -> tuple[dict[str, Any], dict[str, list[Media]]]:
        return {}, self._comparison._media[id]


def cell(value: Any) -> Any:
    """A message to the page can hold neither NaN nor NumPy's numbers."""
    if value is None or isinstance(value, str):
        return value
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return float(value) if is_number and abs(value) < 1e300 and math.isfinite(value) else str(value)
