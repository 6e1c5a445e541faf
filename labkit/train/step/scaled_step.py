"""The training step with a loss scale, and the cells that move the scale."""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.kernels.scaling import any_not_finite
from labkit.ops.distributed.collectives import AllReduce
from labkit.ops.math.reductions import ReduceSum
from labkit.runtime import checks, dtypes
from labkit.runtime.settings import compute_device, get_context
from labkit.train.step.train_step import TrainOneStepCell
from labkit.train.step.transforms import SkipOverflow, StepGradients, Unscale


class FixedLossScaleUpdateCell(Cell):
    """Keeps the loss scale as it is. Called with (scale, overflow), it returns `overflow`."""

    _is_exact = True

    def __init__(self, loss_scale_value: float) -> None:
        super().__init__()
        owner = type(self).__name__
        self.loss_scale_value = checks.number(owner, "loss_scale_value", loss_scale_value, above=0)

    def get_loss_scale(self) -> float:
        """Return the scale to start from."""
        return self.loss_scale_value

    def construct(self, loss_scale: Parameter, overflow: Tensor) -> Tensor:
        return overflow


class DynamicLossScaleUpdateCell(FixedLossScaleUpdateCell):
    """Moves the loss scale, a Parameter that it is called with, and returns `overflow`.

    On overflow the scale becomes max(scale / scale_factor, 1). After `scale_window` steps with
    neither overflow nor growth it is multiplied by the factor, while that stays finite.

    >>> update, scale = DynamicLossScaleUpdateCell(8, 2, 2), Parameter(8.0, "scale")
    >>> for overflow in (True, False, False):
    ...     _ = update(scale, Tensor(overflow))
    ...     print(scale.item())
    4.0
    4.0
    8.0
    """

    def __init__(self, loss_scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(loss_scale_value)
        owner = type(self).__name__
        self.scale_factor = checks.number(owner, "scale_factor", scale_factor, above=0)
        self.scale_window = checks.integer(owner, "scale_window", scale_window, 1)
        self.cur_iter = Parameter(Tensor(1, dtypes.int32), "current_iterator_step", False)
        self.last_overflow_iter = Parameter(
            Tensor(0, dtypes.int32), "last_overflow_iterator_step", False
        )

    def construct(self, loss_scale: Parameter, overflow: Tensor) -> Tensor:
        scale = checks.instance(self._label, "loss_scale", loss_scale, Parameter)._data
        failed = to_torch(overflow).reshape(()).bool()
        now, last = self.cur_iter._data, self.last_overflow_iter._data
        is_due, grown = now - last >= self.scale_window, scale * self.scale_factor
        calm = torch.where(is_due & grown.isfinite(), grown, scale)
        loss_scale.set_data(torch.where(failed, (scale / self.scale_factor).clamp_min(1), calm))
        self.last_overflow_iter.set_data(torch.where(failed | is_due, now, last))
        self.cur_iter.set_data(now + 1)
        return overflow


class TrainOneStepWithLossScaleCell(TrainOneStepCell):
    """A step that multiplies the loss by a scale, so that half-precision gradients don't underflow.

    It divides the gradients by the scale again, and skips the update if one is not finite. It
    returns (loss, overflow, the scale for the next step).

    A subclass that writes its own `construct` also has `scale_sense`, `hyper_map`,
    `start_overflow_check`, `get_overflow_status` and `process_loss_scale`.

    Args:
        scale_sense: A one-element tensor, or an update cell such as `DynamicLossScaleUpdateCell`.

    >>> from labkit import float16, nn
    >>> net = nn.Dense(1, 1, "ones", has_bias=False).to_float(float16)
    >>> update = DynamicLossScaleUpdateCell(2**16, 2, 1000)
    >>> step = TrainOneStepWithLossScaleCell(net, nn.SGD([net.weight], 0.5), update)
    >>> for _ in range(3):
    ...     print(*step(Tensor([[1.0]])))
    [[1.]] True 32768.0
    [[1.]] False 32768.0
    [[0.5]] False 32768.0
    """

    _is_scaled = True

    def __init__(self, network: torch.nn.Module, optimizer: Any, scale_sense: Any) -> None:
        super().__init__(network, optimizer)
        self.loss_scaling_manager: Any = None
        if isinstance(scale_sense, Cell) and hasattr(scale_sense, "get_loss_scale"):
            self.loss_scaling_manager = scale_sense
            scale_sense = Tensor(scale_sense.get_loss_scale(), dtypes.float32)
        expected = "a Tensor, or an update cell such as DynamicLossScaleUpdateCell"
        self.scale_sense = Parameter(
            self._as_scale("scale_sense", scale_sense, expected), "scale_sense", False
        )
        self.gpu_target = get_context("device_target") != "Ascend"
        self.base, self.allreduce = Tensor(1.0), AllReduce()
        self.reduce_sum, self.less_equal = ReduceSum(), operator.le
        self._latest = []
        self._chain = [Unscale(), *self._chain, SkipOverflow()]

    def set_sense_scale(self, sens: Tensor) -> None:
        """Replace the scale, from the next step on."""
        self.scale_sense.set_data(self._as_scale("sens", sens, "a Tensor"))

    def start_overflow_check(self, pre_cond: Any, compute_input: Any) -> tuple[Tensor, Any]:
        """Return (a status, `compute_input`). Only Ascend has a register to clear here."""
        return Tensor(False), compute_input

    def get_overflow_status(self, status: Any, compute_output: Tensor | Sequence[Tensor]) -> Tensor:
        """Tell whether any element of `compute_output`, usually the gradients, is not finite.

        In a parallel mode, on any rank.
        """
        overflow = ~all_finite(compute_output)
        return (
            self.allreduce(overflow.astype(dtypes.float32)) > 0 if self.is_distributed else overflow
        )

    def process_loss_scale(self, overflow: Tensor) -> Tensor:
        """Let the update cell move the scale, and return whether to skip the update."""
        self._latest[:] = self.scale_sense.value()._data.reshape(()), to_torch(overflow).reshape(())
        if self.loss_scaling_manager is None:
            return overflow
        return self.loss_scaling_manager(self.scale_sense, overflow)

    def _returned(self, gradients: StepGradients) -> tuple[Any, Tensor | None, Tensor]:
        overflow = None if gradients.overflow is None else wrap(gradients.overflow)
        return gradients.output, overflow, self.scale_sense.value()

    def _scale(self) -> torch.Tensor:
        return self.scale_sense.value()._data.reshape(())

    def _as_scale(self, name: str, value: Any, expected: str) -> Tensor:
        owner = type(self).__name__
        if checks.instance(owner, name, value, Tensor, expected).shape not in ((), (1,)):
            raise ValueError(checks.complaint(owner, name, "of shape () or (1,)", value))
        if not value._data.is_meta:
            checks.number(owner, name, value.item(), above=0)
        return value.astype(dtypes.float32)


def all_finite(inputs: Tensor | Sequence[Tensor]) -> Tensor:
    """Return a 0-d bool tensor: whether no element is infinite or NaN.

    >>> print(all_finite((Tensor([1.0]), Tensor([0.0, float("inf")]))))
    False
    """
    listed = inputs if isinstance(inputs, tuple | list) else (inputs,)
    if not all(isinstance(each, Tensor) for each in listed):
        expected = "a Tensor, or a tuple or list of them"
        raise TypeError(checks.complaint("all_finite", "inputs", expected, inputs))
    return wrap(~any_not_finite([each._stored for each in listed], compute_device()))
