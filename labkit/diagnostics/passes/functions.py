"""Seeing each function of torch's that a pass calls, be it from a layer or from users' code."""

import itertools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.modules import module as torch_modules
from torch.overrides import TorchFunctionMode

from labkit.core.tensor import unwrap_all
from labkit.diagnostics.measures import floats_in
from labkit.runtime.torch_internals import function_modes, is_in_a_transform, set_outermost_mode

_WITH_A_FAST_PATH = (
    torch.nn.MultiheadAttention,
    torch.nn.TransformerEncoder,
    torch.nn.TransformerEncoderLayer,
)
_FACTS = frozenset({bool, int, float, torch.Size, torch.dtype, torch.device, torch.layout})
NORMS = ("batch_norm", "layer_norm", "group_norm", "instance_norm", "rms_norm")
DROPOUTS = (
    *("dropout", "dropout1d", "dropout2d", "dropout3d", "feature_dropout", "native_dropout"),
    *("alpha_dropout", "feature_alpha_dropout"),
)


class FunctionCall:
    """A call that has been made, with torch's tensors in place of labkit's."""

    __slots__ = "args", "function", "kwargs", "name", "result"

    def __init__(self, function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        self.function, self.args, self.kwargs, self.result = function, args, kwargs, result
        self.name: str = getattr(function, "__name__", "").strip("_")

    def argument(self, position: int, *names: str) -> Any:
        if position < len(self.args):
            return self.args[position]
        return next((self.kwargs[name] for name in names if name in self.kwargs), None)

    @property
    def running_mean(self) -> torch.Tensor | None:
        """For batch normalisation."""
        return self.argument(3 if self.function is torch.batch_norm else 1, "running_mean")

    @property
    def is_in_training(self) -> bool:
        """For dropout and batch normalisation."""
        return bool(self.argument(5 if self.name == "batch_norm" else 2, "training", "train"))


class FunctionTap(TorchFunctionMode):
    """Tells `listener` of each call, between `start` and `stop`. It changes no result."""

    def __init__(self, listener: Callable[[FunctionCall], None]) -> None:
        super().__init__()
        self.failure: Exception | None = None
        self._listener = listener
        self._handles: list[torch.utils.hooks.RemovableHandle] = []
        self._stepped_aside_for: torch.nn.Module | None = None
        self._is_on = False

    def start(self, module: torch.nn.Module | None = None, args: Any = ()) -> None:
        """`module` is one that is about to run, so that no new hook would see it begin."""
        if not self._is_on:
            self._is_on, self._thread = True, threading.get_ident()
            set_outermost_mode(self, True)
            self._handles = [
                torch_modules.register_module_forward_pre_hook(self._before),
                torch_modules.register_module_forward_hook(self._after, always_call=True),
            ]
            self._before(module, args)

    def stop(self) -> None:
        self._is_on, self._stepped_aside_for = False, None
        while self._handles:
            self._handles.pop().remove()
        drop_stopped_taps()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if torch.compiler.is_compiling() or type(result) in _FACTS:
            return result
        if not self._is_on or self.failure is not None or is_in_a_transform():
            return result
        seen = args, kwargs or {}, result
        if not all(issubclass(each, torch.Tensor) for each in types):
            seen = unwrap_all(seen)
        try:
            self._listener(FunctionCall(func, *seen))
        except Exception as error:  # It must not end the user's pass.
            self.failure = error
        return result

    def _before(self, module: torch.nn.Module | None, args: Any) -> None:
        """Under any mode, frozen attention would leave its fast path, and round otherwise."""
        if not isinstance(module, _WITH_A_FAST_PATH) or self._thread != threading.get_ident():
            return
        if not module.training and self._stepped_aside_for is None:
            tensors = itertools.chain(floats_in(args), module.parameters())
            if not (torch.is_grad_enabled() and any(each.requires_grad for each in tensors)):
                self._stepped_aside_for = module
                set_outermost_mode(self, False)

    def _after(self, module: torch.nn.Module, args: Any, output: Any) -> None:
        if module is self._stepped_aside_for:
            self._stepped_aside_for = None
            set_outermost_mode(self, True)


def drop_stopped_taps() -> None:
    """Torch puts one back that was stopped within a call, as by an update during `backward`."""
    for mode in function_modes():
        if isinstance(mode, FunctionTap) and not mode._is_on:
            set_outermost_mode(mode, False)
