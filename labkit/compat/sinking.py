"""The cell that MindSpore puts around a training step while it sinks data to the device."""

from collections.abc import Iterator
from typing import Any

from labkit.core.cell import Cell


class SunkStep(Cell):
    """Callbacks written for sinking find the step as its `network`. In all else it is the step."""

    def __init__(self, step: Cell) -> None:
        super().__init__(auto_prefix=False)
        self.network = step

    def construct(self, *batch: Any) -> Any:
        return self.network(*batch)

    def cells_and_names(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, Cell]]:
        return self.network.cells_and_names(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if "network" not in vars(self):
            raise AttributeError(name)
        return getattr(self.network, name)
