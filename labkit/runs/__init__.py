"""A run as data: a loop writes events to a `Run`, and everything else reads it."""

from labkit.runs.controls import Controls
from labkit.runs.events import (
    Described,
    Diagnosed,
    Figures,
    Progress,
    Reconfigured,
    Resumed,
    Steered,
    Steps,
)
from labkit.runs.media import Media
from labkit.runs.run import Run
from labkit.runs.store import Runs
from labkit.runs.view import View

__all__ = [
    "Controls",
    "Described",
    "Diagnosed",
    "Figures",
    "Media",
    "Progress",
    "Reconfigured",
    "Resumed",
    "Run",
    "Runs",
    "Steered",
    "Steps",
    "View",
]
