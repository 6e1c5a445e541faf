"""`PrivacyReport`: one audit, or two side by side, with a slider for the false alarms."""

from typing import TYPE_CHECKING, Any

import ipywidgets

from labkit.analysis.names import named
from labkit.runtime import checks
from labkit.widgets.board import Board, PrivateContent, row, text_area

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from labkit.privacy import AuditReport

_OWNER = "PrivacyReport"
_RATES = [round(step * 10.0**power, 6) for power in range(-4, 0) for step in (1, 2, 5)]


class PrivacyReport(Board):
    """The verdict, ROC curves, scores, classes and most exposed rows of `privacy.audit`.

    The rows' inputs are shown on a click, and never saved with the notebook.

    Args:
        reports: What `privacy.audit` returned: one, or two to show side by side; or a list of
            those, or a dict by name.
    """

    def __init__(self, *reports: Any) -> None:
        # Imported here, so that the live plot need not wait for scikit-learn.
        from labkit.privacy.report import pages, verdict_text

        super().__init__()
        self._reports = _by_name(reports)
        rocs = [each._rocs[each.headline] for each in self._reports.values()]
        rates = [r for r in _RATES if r >= 0.01 or any(roc.can_measure(r) for roc in rocs)]
        self._false_alarms = ipywidgets.SelectionSlider(
            options=[(verdict_text.rate(rate), rate) for rate in rates],
            value=0.01,
            description="False alarms",
            continuous_update=False,
            style={"description_width": "initial"},
            layout={"width": "380px"},
        )
        headlines = {each.headline for each in self._reports.values()}
        scores = {name: name for each in self._reports.values() for name in each._rocs}
        is_mixed = len(headlines) > 1
        self._score = ipywidgets.Dropdown(
            options=[*[("as in each verdict", "")] * is_mixed, *scores.items()],
            value="" if is_mixed else headlines.pop(),
            description="Score",
            layout={"width": "240px"},
        )
        self._exposure = text_area()
        self._galleries = PrivateContent(
            "the most exposed members", lambda: pages.galleries(self._reports, *self._chosen())
        )

    def figure(self) -> "Figure":
        """Return the plots as the controls have them now, as a matplotlib figure."""
        from labkit.privacy.report.figures import report_figure

        return report_figure(self._reports, *self._chosen())

    def _chosen(self) -> tuple[float, str | None]:
        return self._false_alarms.value, self._score.value or None

    def _build(self) -> list[Any]:
        from labkit.privacy.report import pages

        self._redraw_on([self._false_alarms, self._score])
        verdicts = text_area()
        verdicts.value = pages.verdicts(self._reports)
        controls = row(self._false_alarms, self._score)
        return [verdicts, controls, self._exposure, self._picture, self._notes, self._galleries]

    def _caption(self) -> str:
        """Without the most exposed rows, whose inputs are private."""
        from labkit.privacy.report import pages

        return self._exposure.value + super()._caption() + pages.verdicts(self._reports)

    def _refresh(self) -> list[str]:
        from labkit.privacy.report import pages

        self._exposure.value = pages.exposures(self._reports, *self._chosen())
        self._galleries.outdate()
        return []


def _by_name(given: tuple[Any, ...]) -> dict[str, "AuditReport"]:
    from labkit.privacy import AuditReport

    pairs = named(given)
    if not 1 <= len(pairs) <= 2:
        raise ValueError(f"{_OWNER} shows one report or two, but got {len(pairs)}.")
    reports = {}
    for number, (name, report) in enumerate(pairs, 1):
        checks.instance(_OWNER, "reports", report, AuditReport, "what privacy.audit returns")
        if name is None or name in reports:
            name = f"Report {number}" if len(pairs) > 1 else ""
        reports[name] = report
    return reports
