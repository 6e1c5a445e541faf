"""Notebook views and controls."""

from labkit.widgets.example_browser import ExampleBrowser
from labkit.widgets.inspector import GradientInspector
from labkit.widgets.live_plot import LivePlot
from labkit.widgets.privacy_report import PrivacyReport
from labkit.widgets.run_comparison import RunComparison
from labkit.widgets.schedule_preview import SchedulePreview

__all__ = [
    "ExampleBrowser",
    "GradientInspector",
    "LivePlot",
    "PrivacyReport",
    "RunComparison",
    "SchedulePreview",
]
