"""What training mode changes in a network, and putting that mode back."""

import contextlib
from collections.abc import Iterator

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter

STATISTICS = ("moving_mean", "moving_variance", "running_mean", "running_var")


def running_statistics(network: Cell) -> list[Parameter]:
    """Return what BatchNorm layers, labkit's and torch's, have gathered."""
    found = network.parameters_and_names()
    return [each for path, each in found if path.endswith(STATISTICS) and not each.requires_grad]


@contextlib.contextmanager
def modes_kept(network: Cell) -> Iterator[None]:
    """Afterwards put each part back in training mode, or out of it, as it was."""
    modes = {cell._module_that_runs: cell.training for _, cell in network.cells_and_names()}
    try:
        yield
    finally:
        for cell, mode in modes.items():
            cell.training = mode
