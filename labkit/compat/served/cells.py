"""Private and obsolete cells and decorators of `mindspore.nn`."""

import contextlib
from collections.abc import Callable
from typing import Any

from labkit.compat.served.common import lazy_inline as cell_attr_register
from labkit.core.cell import Cell
from labkit.core.tensor import Tensor
from labkit.ops.composite import MultitypeFuncGraph

__all__ = [
    "GraphKernel",
    "_VirtualDatasetCell",
    "_grad_scale",
    "cell_attr_register",
    "grad_scale",
    "no_init_parameters",
    "opt_init_args_register",
]


class GraphKernel(Cell):
    """A cell that MindSpore 1.x compiles into one kernel. It computes as any other does."""


class _VirtualDatasetCell(Cell):
    """Marks where MindSpore's planner cuts the batch. It passes its inputs on."""

    _only_passes_inputs_on = True

    def __init__(self, backbone: Cell) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = backbone

    def construct(self, *inputs: Any) -> Any:
        return self._backbone(*inputs)


def no_init_parameters() -> contextlib.AbstractContextManager[None]:
    """Within this block MindSpore puts off drawing weights. Here they are drawn at once."""
    return contextlib.nullcontext()


def opt_init_args_register(fn: Callable[..., None]) -> Callable[..., None]:
    """Return the constructor. Only MindSpore's boost mode reads the arguments that this notes."""
    return fn


grad_scale = _grad_scale = MultitypeFuncGraph("grad_scale")


@grad_scale.register("Tensor", "Tensor")
def _unscaled(scale: Tensor, gradient: Tensor) -> Tensor:
    return gradient * scale.reciprocal().astype(gradient.dtype)
