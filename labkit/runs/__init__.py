"""A run as data: a loop writes events to a `Run`, and everything else reads it."""

from labkit.runs.controls import Controls
from labkit.runs.events import (
    Diagnosed,
    Figures,
    Progress,
    Reconfigured,
    Resumed,
    Steered,
    Steps,
)
from labkit.runs.run import Run
from labkit.runs.view import View

__all__ = [
    "Controls",
    "Diagnosed",
    "Figures",
    "Progress",
    "Reconfigured",
    "Resumed",
    "Run",
    "Steered",
    "Steps",
    "View",
]
