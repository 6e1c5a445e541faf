"""The arguments that `watch` and the trainers' callbacks share."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch

from labkit.analysis.recorder import GradientRecorder
from labkit.core.bridge import TorchCell
from labkit.core.cell import Cell
from labkit.runs import displays
from labkit.runs.values import checked_name, plain_settings
from labkit.runs.view import View
from labkit.runtime import checks
from labkit.runtime.checks import as_list
from labkit.runtime.notebook import in_notebook


class Options:
    """Making it checks them."""

    def __init__(
        self,
        owner: str,
        gradients: bool,
        every: int | None,
        layers: Any,
        progress: bool,
        views: Sequence[View],
        name: str | None,
        settings: Any,
    ) -> None:
        self.progress = checks.boolean(owner, "progress", progress)
        if not checks.boolean(owner, "gradients", gradients) and (every, layers) != (None, None):
            raise ValueError(f"{owner}: 'every' and 'layers' need gradients=True.")
        self.views = [
            checks.instance(owner, "views", each, View, "a list of views")
            for each in as_list(views)
        ]
        if any(isinstance(each, GradientRecorder) for each in self.views):
            raise ValueError(
                f"{owner} makes its own inspector. Set it up with 'every' and 'layers'."
            )
        self.recorder = _kind_of_recorder(progress)(every, layers) if gradients else None
        self.of_the_run: dict[str, Any] = {
            "name": checked_name(owner, name),
            "given": plain_settings(owner, settings),
        }


def watched_cell(owner: str, network: Any) -> Cell:
    """Not `as_cell`, which would move the module: its device is the loop's business."""
    checks.instance(owner, "network", network, torch.nn.Module, "a torch module or a Cell")
    if any(map(torch.nn.parameter.is_lazy, torch.nn.Module.parameters(network))):
        raise ValueError(f"{owner}: the network has lazy layers. Call it once first.")
    return network if isinstance(network, Cell) else TorchCell(network)


def _kind_of_recorder(is_shown: bool) -> type[GradientRecorder]:
    # An audit hides the displays of the references that it trains.
    if is_shown and in_notebook() and not displays.are_hidden():
        with contextlib.suppress(ImportError):
            from labkit.widgets import GradientInspector

            return GradientInspector
    return GradientRecorder
