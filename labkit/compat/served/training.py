"""The private parts of MindSpore's training loop, with which programs write their own."""

import contextlib
from collections.abc import Callable
from typing import Any, Self

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.core.tensor import to_torch
from labkit.runtime import checks
from labkit.train.callbacks.base import EVENTS, Callback, RunContext, as_callbacks
from labkit.train.callbacks.base import CallbackParams as _InternalCallbackParam
from labkit.train.checkpoints.parameters import assign

__all__ = [
    "ConvertModelUtils",
    "_CallbackManager",
    "_InternalCallbackParam",
    "_set_cur_net",
    "_update_param",
    "async_ckpt_thread_status",
]


class _CallbackManager(Callback):
    """Passes each event, and entering and leaving, on to a list of callbacks."""

    def __init__(self, callbacks: Any) -> None:
        self._callbacks = as_callbacks("_CallbackManager", callbacks)
        self._entered = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            for callback in self._callbacks:
                stack.enter_context(callback)
            self._entered = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._entered.__exit__(*exception)


def _passing_on(method: str) -> Callable[[_CallbackManager, RunContext], None]:
    def pass_on(self: _CallbackManager, run_context: RunContext) -> None:
        for callback in self._callbacks:
            getattr(callback, method)(run_context)

    return pass_on


for _event in EVENTS:
    for _method in (_event, f"on_train_{_event}", f"on_eval_{_event}"):
        setattr(_CallbackManager, _method, _passing_on(_method))


class ConvertModelUtils:
    """Programs pass every model through this, whichever optimizer they were told to use."""

    @staticmethod
    def convert_to_thor_model(
        model: Any,
        network: Cell,
        loss_fn: Any = None,
        optimizer: Any = None,
        metrics: Any = None,
        amp_level: str = "O0",
        loss_scale_manager: Any = None,
        keep_batchnorm_fp32: bool = False,
    ) -> Any:
        """Return `model`. The rest describes a replacement, which only a THOR optimizer gets."""
        return model


def _set_cur_net(net: Cell | None) -> None:
    """Name the network whose weights are to be fetched from the device. They are always at hand."""
    if net is not None:
        checks.instance("_set_cur_net", "net", net, Cell)


def _update_param(param: Parameter, new_param: Any, strict_load: bool = False) -> None:
    """Copy values into a parameter, as `load_param_into_net` does."""
    checks.instance("_update_param", "param", param, Parameter)
    assign("_update_param", [(param, to_torch(new_param), param.name)], strict_load)


def async_ckpt_thread_status() -> bool:
    """Tell whether a checkpoint is still being written: never, once saving has returned."""
    return False
