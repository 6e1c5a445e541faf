"""The shape of a watched loop's batches, which tells runs apart that differ only in their size."""

from typing import Any

import torch

from labkit.core.calls import first_tensor
from labkit.core.cell import Cell
from labkit.diagnostics.taps import Args, CallTap
from labkit.runs.events import Described
from labkit.runs.writer import RunWriter
from labkit.runtime.torch_internals import is_compiled


class InputShape(CallTap):
    """Notes it at the first training pass. Which axis holds the rows, only the loop knows."""

    def __init__(self, network: Cell, writer: RunWriter) -> None:
        parts = {id(each): each for each in torch.nn.Module.modules(network._module_that_runs)}
        self._writer = writer
        super().__init__(parts, has_torch_modules=not any(map(is_compiled, parts.values())))

    def entered(self, module: torch.nn.Module, args: Args, kwargs: Any) -> None:
        if (given := first_tensor(args)) is not None:
            self.remove()
            self._writer.write(Described({"input_shape": "×".join(map(str, given.shape))}))
