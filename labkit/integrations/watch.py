"""`watch`: the live plot, its controls and the inspector, around a training loop of one's own."""

from collections.abc import Sequence
from typing import Any

import torch

from labkit.integrations.options import Options, watched_cell
from labkit.integrations.watched_run import Watch, WatchedRun
from labkit.optim.torch_adapter import as_updater
from labkit.runs.view import View
from labkit.runtime import checks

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
    cell = watched_cell(_OWNER, network)
    listed = optimizer if isinstance(optimizer, list | tuple) and optimizer else [optimizer]
    optimizers = [as_updater(each, _OWNER) for each in listed]
    if steps is not None:
        checks.integer(_OWNER, "steps", steps, 1)
    options = Options(_OWNER, gradients, every, layers, progress, views, name, settings)
    return WatchedRun(Watch(cell, optimizers, steps, options))
