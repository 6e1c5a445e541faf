"""The part of `mindspore.boost` that training scripts use: accumulating gradients."""

from collections.abc import Sequence
from typing import Any

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.ops.composite import HyperMap, MultitypeFuncGraph
from labkit.runtime import checks, dtypes

__all__ = ["GradientAccumulation", "gradient_accumulation_op", "gradient_clear_op"]

gradient_accumulation_op = MultitypeFuncGraph("gradient_accumulation_op")
gradient_clear_op = MultitypeFuncGraph("gradient_clear_op")


@gradient_accumulation_op.register("Number", "Tensor", "Tensor")
def _add_share(steps: int, total: Parameter, gradient: Tensor) -> Parameter:
    return total.set_data(total + gradient / steps)


@gradient_clear_op.register("Tensor")
def _clear(total: Parameter) -> Parameter:
    return total.set_data(0)


class GradientAccumulation(Cell):
    """Called with a loss and gradients, it updates by their mean once it has enough of them."""

    def __init__(self, max_accumulation_step: int, optimizer: Any) -> None:
        super().__init__()
        self._max_accumulation_step = checks.integer(
            "GradientAccumulation", "max_accumulation_step", max_accumulation_step, 1
        )
        self.optimizer = optimizer
        self.weights = optimizer.parameters
        self.hyper_map = HyperMap()
        self._grad_accumulation = self.weights.clone("grad_accumulation", "zeros")
        self._accumulation_step = Parameter(Tensor(0, dtypes.int32), "accumulation_step")

    def construct(self, loss: Tensor, grads: Sequence[Tensor]) -> Tensor:
        for total, gradient in zip(self._grad_accumulation, grads, strict=True):
            _add_share(self._max_accumulation_step, total, gradient)
        count = self._accumulation_step
        if count.set_data(count + 1) >= self._max_accumulation_step:
            self.optimizer(self._grad_accumulation)
            for each in (count, *self._grad_accumulation):
                _clear(each)
        return loss
