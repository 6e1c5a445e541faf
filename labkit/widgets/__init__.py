"""Notebook views and controls."""

from labkit.widgets.live_plot import LivePlot

__all__ = ["LivePlot"]
