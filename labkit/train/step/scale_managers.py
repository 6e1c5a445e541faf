"""Policies for the loss scale: managers for `Model`, and scalers for hand-written steps."""

import abc
from collections.abc import Callable
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, unwrap_all, wrap
from labkit.runtime import checks, dtypes
from labkit.runtime.devices import Readout
from labkit.train.step.scaled_step import DynamicLossScaleUpdateCell, FixedLossScaleUpdateCell

_MOST_UNREAD = 256
_MOST_OVERFLOWS_IN_A_ROW = 1000


class LossScaleManager:
    """Base class of what `Model(loss_scale_manager=...)` takes."""

    def get_loss_scale(self) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define 'get_loss_scale'.")

    def get_update_cell(self) -> Cell | None:
        """Return the cell that moves the scale within the step. With None, no step is skipped."""
        return None

    def update_loss_scale(self, overflow: bool) -> None:
        """`Model` calls this after each step that checks for overflow."""

    def _note(self, overflow: torch.Tensor) -> None:
        if type(self).update_loss_scale is not LossScaleManager.update_loss_scale:
            self.update_loss_scale(bool(overflow))


class FixedLossScaleManager(LossScaleManager):
    """A constant scale.

    Args:
        drop_overflow_update: Unscale the gradients, and skip the update on overflow. If False,
            the step does neither: give the optimizer the same `loss_scale`.
    """

    def __init__(self, loss_scale: float = 128.0, drop_overflow_update: bool = True) -> None:
        owner = type(self).__name__
        self._loss_scale = checks.number(owner, "loss_scale", loss_scale, minimum=1)
        self._drops = checks.flag(owner, "drop_overflow_update", drop_overflow_update)

    def get_loss_scale(self) -> float:
        return self._loss_scale

    def get_drop_overflow_update(self) -> bool:
        return self._drops

    def get_update_cell(self) -> Cell | None:
        return FixedLossScaleUpdateCell(self._loss_scale) if self._drops else None


class DynamicLossScaleManager(LossScaleManager):
    """A scale that falls on overflow and grows in calm: see `nn.DynamicLossScaleUpdateCell`.

    More than 1000 overflows in a row raise RuntimeError.

    >>> manager = DynamicLossScaleManager(2**10)
    >>> manager.update_loss_scale(True)
    >>> manager.get_loss_scale()
    512.0
    """

    def __init__(
        self, init_loss_scale: float = 2**24, scale_factor: float = 2, scale_window: int = 2000
    ) -> None:
        owner = type(self).__name__
        self._loss_scale = checks.number(owner, "init_loss_scale", init_loss_scale, minimum=1)
        self.scale_factor = checks.number(owner, "scale_factor", scale_factor, above=0)
        self.scale_window = checks.integer(owner, "scale_window", scale_window, 1)
        self._calm_steps = self._overflows_in_a_row = 0
        self._unread: list[torch.Tensor] = []
        self._sent: Readout | None = None  # Earlier flags.

    @property
    def loss_scale(self) -> float:
        self._catch_up()
        return self._loss_scale

    @loss_scale.setter
    def loss_scale(self, value: float) -> None:
        self._catch_up()
        self._loss_scale = checks.number(type(self).__name__, "loss_scale", value, minimum=1)

    @property
    def increase_ratio(self) -> float:
        return self.scale_factor

    @property
    def decrease_ratio(self) -> float:
        return 1 / self.scale_factor

    def get_loss_scale(self) -> float:
        return self.loss_scale

    def get_drop_overflow_update(self) -> bool:
        return True

    def get_update_cell(self) -> Cell:
        return DynamicLossScaleUpdateCell(self.loss_scale, self.scale_factor, self.scale_window)

    def update_loss_scale(self, overflow: bool) -> None:
        self._catch_up()
        self._calm_steps = 0 if overflow else self._calm_steps + 1
        self._overflows_in_a_row = self._overflows_in_a_row + 1 if overflow else 0
        grown = self._loss_scale * self.scale_factor
        if overflow:
            self._loss_scale = max(self._loss_scale / self.scale_factor, 1.0)
        elif self._calm_steps % self.scale_window == 0 and grown <= torch.finfo(torch.float32).max:
            self._loss_scale = grown
        if self._overflows_in_a_row > _MOST_OVERFLOWS_IN_A_ROW:
            self._overflows_in_a_row = 0
            raise RuntimeError(
                f"More than {_MOST_OVERFLOWS_IN_A_ROW} steps in a row have overflowed, so nothing "
                "is training. Check the data for NaN, or try bfloat16."
            )

    def state_dict(self) -> dict[str, Any]:
        return {"scale": self.loss_scale, "counts": (self._calm_steps, self._overflows_in_a_row)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._loss_scale, self._unread, self._sent = state["scale"], [], None
        self._calm_steps, self._overflows_in_a_row = state["counts"]

    def _note(self, overflow: torch.Tensor) -> None:
        """Flags wait on their device, so that a GPU is not stalled at each step."""
        self._unread.append(overflow)
        if overflow.is_cpu:
            self._catch_up()
        elif len(self._unread) >= _MOST_UNREAD:
            self._take_in_sent()
            self._sent, self._unread = Readout(self._unread), []

    def _catch_up(self) -> None:
        while self._sent or self._unread:
            self._take_in_sent()
            self._sent, self._unread = Readout(self._unread) if self._unread else None, []

    def _take_in_sent(self) -> None:
        # `update_loss_scale`, which a subclass may replace, is to find nothing to catch up on.
        sent, later, self._sent, self._unread = self._sent, self._unread, None, []
        for overflow in sent.numbers() if sent else ():
            self.update_loss_scale(overflow)
        self._unread = later


class LossScaler(abc.ABC):
    """Base class of the scalers of hand-written steps."""

    @abc.abstractmethod
    def scale(self, inputs: Any) -> Any:
        """Multiply a loss, or a nest of tensors, by the scale."""

    @abc.abstractmethod
    def unscale(self, inputs: Any) -> Any:
        """Divide a nest of tensors by the scale."""

    @abc.abstractmethod
    def adjust(self, grads_finite: Any) -> bool:
        """Move the scale after a step, and tell whether it is one that moves."""


class StaticLossScaler(LossScaler):
    """A constant scale.

    >>> print(StaticLossScaler(4).scale(Tensor(0.5)))
    2.0
    """

    def __init__(self, scale_value: float) -> None:
        value = checks.number(type(self).__name__, "scale_value", scale_value, minimum=1)
        self.scale_value = Parameter(Tensor(value), "scale_value", requires_grad=False)

    def scale(self, inputs: Any) -> Any:
        return self._each(inputs, torch.mul)

    def unscale(self, inputs: Any) -> Any:
        return self._each(inputs, torch.div)

    def adjust(self, grads_finite: Any) -> bool:
        return False

    def _each(self, inputs: Any, operation: Callable[..., torch.Tensor]) -> Any:
        if not isinstance(inputs, Tensor | tuple | list | dict):
            expected = "a Tensor, or a nest of them"
            raise TypeError(checks.complaint(type(self).__name__, "inputs", expected, inputs))
        scale = (
            self.scale_value.value()._data
        )  # A copy: `adjust` may come before the backward pass.
        return unwrap_all(inputs, lambda data: wrap(operation(data, scale).to(data.dtype)))


class DynamicLossScaler(StaticLossScaler):
    """A scale that `adjust` moves, as `nn.DynamicLossScaleUpdateCell` does."""

    def __init__(self, scale_value: float, scale_factor: int, scale_window: int) -> None:
        super().__init__(scale_value)
        owner = type(self).__name__
        self.scale_factor = checks.number(owner, "scale_factor", scale_factor, above=0)
        self.scale_window = checks.integer(owner, "scale_window", scale_window, 1)
        self._update = DynamicLossScaleUpdateCell(scale_value, scale_factor, scale_window)

    def adjust(self, grads_finite: Any) -> bool:
        self._update(self.scale_value, ~Tensor(grads_finite, dtypes.bool_))
        return True
