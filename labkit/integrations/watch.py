"""`watch`: the live plot, its controls and the inspector, around a training loop of one's own."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch

from labkit.analysis.recorder import GradientRecorder
from labkit.core.bridge import TorchCell
from labkit.core.cell import Cell
from labkit.integrations.watched_run import Watch, WatchedRun
from labkit.optim.torch_adapter import as_updater
from labkit.runs import displays
from labkit.runs.values import checked_name, plain_settings
from labkit.runs.view import View
from labkit.runtime import checks
from labkit.runtime.checks import as_list
from labkit.runtime.notebook import in_notebook

_OWNER = "watch"


def watch(
    network: torch.nn.Module,
    optimizer: Any,
    *,
    steps: int | None = None,
    gradients: bool = True,
    every: int | None = None,
    layers: Any = None,
    progress: bool = True,
    views: Sequence[View] = (),
    name: str | None = None,
    settings: Any = None,
) -> WatchedRun:
    """Watch a training loop of your own. Within the `with` block, call `run.log` once a step.

    `run.log(loss=loss)` records a step, and `run.log(val_loss=..., acc=...)` adds figures to the
    latest one. A loop with other names for its losses logs those, as in `run.log(d_loss=...,
    g_loss=...)`. Afterwards `run.history` is a DataFrame, and `run.gradients` a `GradientRecorder`.

    Args:
        network: A torch module or a Cell.
        optimizer: One of torch's or labkit's, or a list of them.
        steps: How many steps to expect, for the progress bar and the time left.
        gradients: Whether to inspect the network.
        every, layers: As for `analysis.GradientRecorder`.
        progress: Show the live views in a notebook, and a bar on a terminal.
        views: More views of the run, each a `labkit.runs.View`.
        name, settings: The run's name, and a dict of your own settings to keep with it.

    >>> module = torch.nn.Linear(2, 1)
    >>> optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    >>> with watch(module, optimizer) as run:
    ...     for _ in range(3):
    ...         loss = module(torch.ones(2)).square().mean()
    ...         optimizer.zero_grad()
    ...         loss.backward()
    ...         optimizer.step()
    ...         run.log(loss=loss)
    >>> len(run.history), run.gradients.findings
    (3, [])
    """
    checks.instance(_OWNER, "network", network, torch.nn.Module, "a torch module or a Cell")
    if any(map(torch.nn.parameter.is_lazy, torch.nn.Module.parameters(network))):
        raise ValueError(f"{_OWNER}: the network has lazy layers. Call it once first.")
    listed = optimizer if isinstance(optimizer, list | tuple) and optimizer else [optimizer]
    optimizers = [as_updater(each, _OWNER) for each in listed]
    if steps is not None:
        checks.integer(_OWNER, "steps", steps, 1)
    kind = GradientRecorder
    # An audit hides the displays of the references that it trains.
    if checks.boolean(_OWNER, "progress", progress) and in_notebook() and not displays.are_hidden():
        with contextlib.suppress(ImportError):
            from labkit.widgets import GradientInspector

            kind = GradientInspector
    if not checks.boolean(_OWNER, "gradients", gradients) and (every, layers) != (None, None):
        raise ValueError(f"{_OWNER}: 'every' and 'layers' need gradients=True.")
    # Not `as_cell`, which would move the module: its device is the loop's business.
    cell = network if isinstance(network, Cell) else TorchCell(network)
    shown = [checks.instance(_OWNER, "views", e, View, "a list of views") for e in as_list(views)]
    if any(isinstance(each, GradientRecorder) for each in shown):
        raise ValueError(f"{_OWNER} makes its own inspector. Set it up with 'every' and 'layers'.")
    recorder = kind(every, layers) if gradients else None
    given = {"name": checked_name(_OWNER, name), "given": plain_settings(_OWNER, settings)}
    return WatchedRun(Watch(cell, optimizers, recorder, shown, progress, steps, given))
