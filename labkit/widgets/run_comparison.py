"""`RunComparison`: several runs in one plot, over a table of their settings and results."""

import os
from typing import TYPE_CHECKING, Any

from labkit.analysis.comparison import Comparison
from labkit.widgets.run_browser import RunBrowser
from labkit.widgets.run_sources import Given

if TYPE_CHECKING:
    import pandas as pd


class RunComparison(RunBrowser):
    """`analysis.Comparison` in the browser that `Runs` has: for runs that you name yourself.

    Args:
        runs: Models, runs, histories or paths of CSV files; or a list of those, or a dict by name.

    >>> import pandas as pd
    >>> RunComparison({"first": pd.DataFrame({"step": [1, 2], "loss": [0.9, 0.5]})}).table
           steps  final loss
    first      2         0.5
    """

    def __init__(self, *runs: Any) -> None:
        self._comparison = Comparison(*runs)
        super().__init__(Given(self._comparison))

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each run, with its settings and its best figures."""
        return self._comparison.table

    @property
    def frame(self) -> "pd.DataFrame":
        """All histories, one after another, with a first column `run`."""
        return self._comparison.frame

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write `frame` and the settings, or without a path return the text that is downloaded."""
        return self._comparison.to_csv(path)
