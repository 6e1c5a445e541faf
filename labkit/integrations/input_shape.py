"""The shape of a watched loop's batches, which tells runs apart that differ only in their size."""

from typing import Any

import torch

from labkit.core.calls import first_tensor
from labkit.diagnostics.taps import Args, CallTap
from labkit.runs.events import Described
from labkit.runs.writer import RunWriter


class InputShape(CallTap):
    """Notes it at the first training pass. Which axis holds the rows, only the loop knows."""

    def __init__(self, parts: dict[int, Any], can_be_hooked: bool, writer: RunWriter) -> None:
        self._writer = writer
        super().__init__(parts, has_torch_modules=can_be_hooked)

    def entered(self, module: torch.nn.Module, args: Args, kwargs: Any) -> None:
        if (given := first_tensor(args)) is not None:
            self.remove()
            self._writer.write(Described({"input_shape": "×".join(map(str, given.shape))}))
