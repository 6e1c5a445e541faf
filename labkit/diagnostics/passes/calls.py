"""The calls that a step makes of a network from outside, kept so that they can be made again."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.modules import module as torch_modules

from labkit.core.cell import Cell
from labkit.core.precision import Precision, lent_to
from labkit.core.scope import in_precision, recording, scope
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.diagnostics.layers import LayerMap
from labkit.diagnostics.measures import floats_in, readable, tensors_of
from labkit.diagnostics.taps import Args, CallTap, Module
from labkit.runtime.torch_internals import is_in_backward, pytree

_MOST_CALLS, _MOST_BYTES = 256, 2**28


@dataclasses.dataclass(slots=True, eq=False)
class Call:
    module: Module
    args: Args
    kwargs: dict[str, Any]
    is_training: bool  # Its module's mode.
    precision: Precision | None = None
    autocast: torch.dtype | None = None
    random: torch.Tensor | None = None  # Without it, a repetition draws on from where things are.
    output: Any = None
    was_fresh: bool = True

    @property
    def inputs(self) -> list[torch.Tensor]:
        return list(tensors_of((self.args, self.kwargs)))

    @property
    def is_fresh(self) -> bool:
        """Whether it was given data, and not what another call computed."""
        return self.was_fresh and all(each.grad_fn is None for each in self.inputs)

    def let_go(self) -> int:
        """Keep no graph, and of the output only any NaN. Return the bytes that are still held."""
        self.output = [readable(each).max() for each in floats_in(self.output)]
        self.was_fresh = self.is_fresh
        if not self.was_fresh:
            self.args, self.kwargs = _mapped(torch.Tensor.detach, (self.args, self.kwargs))
        return sum(each.nbytes for each in self.inputs)

    def again(
        self,
        layers: LayerMap,
        with_gradients: bool,
        change: Callable[[torch.Tensor], torch.Tensor] = torch.Tensor.clone,
    ) -> Any:
        """Make the call again. The caller restores the network and the generators afterwards."""
        args, kwargs = _mapped(lambda each: change(each.detach()), (self.args, self.kwargs))
        if self.random is not None:
            layers.set_random_state(self.random)
        with contextlib.ExitStack() as stack:
            stack.enter_context(recording(None))
            stack.enter_context(torch.set_grad_enabled(with_gradients))
            stack.enter_context(in_precision(self.precision))
            stack.enter_context(uncompiled(layers))
            if self.autocast is not None:
                stack.enter_context(torch.autocast(layers.device_kind, self.autocast))
            if isinstance(self.module, Cell) and self.precision is not None:
                stack.enter_context(lent_to(self.module, self.precision))
            return self.module(*args, **kwargs)

    def columns_in(self, batch: Sequence[Any]) -> list[int] | None:
        """Return which of a batch's columns it was given, if it was given nothing else."""
        places = [
            next((place for place, each in enumerate(batch) if _is_copy(arg, each)), -1)
            for arg in self.args
        ]
        return None if self.kwargs or not places or -1 in places else places

    def with_columns(self, columns: Sequence[Any], random: torch.Tensor | None) -> "Call":
        args = tuple(
            wrap(column._data.to(arg._data.dtype))
            if isinstance(arg, Tensor)
            else to_torch(column).to(arg.dtype)
            for arg, column in zip(self.args, columns, strict=True)
        )
        return dataclasses.replace(self, args=args, random=random, output=None)


class Calls(CallTap):
    """Keeps the outermost calls that train. It steps aside during each, so layers cost nothing.

    Args:
        around_evaluation: Called before and after each call without gradients; first with it.
    """

    _sees_evaluation = True

    def __init__(
        self, layers: LayerMap, around_evaluation: Callable[[Call | None], None] | None = None
    ) -> None:
        self._layers, self._around_evaluation = layers, around_evaluation
        self.calls: list[Call] = []
        self.is_whole = True  # Otherwise there were too many to keep.
        self._current: Call | None = None
        self._trains, self._bytes = False, 0
        super().__init__(layers.modules, layers.has_torch_modules)

    def take(self) -> list[Call]:
        calls, self.calls, self.is_whole, self._bytes = self.calls, [], True, 0
        return calls

    def _hook(self) -> None:
        scope.call_taps += (self._around_cell,)
        if self._has_torch_modules:
            self._handles.append(
                torch_modules.register_module_forward_pre_hook(self._before_module)
            )

    def _around_cell(self, cell: Module, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not self._begin(cell, args, kwargs, scope.recording and torch.is_grad_enabled()):
            return run(*args, **kwargs)
        output = None
        try:
            return (output := run(*args, **kwargs))
        finally:
            self._end(cell, args, kwargs, output)

    def _before_module(self, module: Module, args: Args) -> None:
        if self._begin(module, args, {}, torch.is_grad_enabled()):
            # Only a hook of the module's own is shown the keywords.
            end = Module.register_forward_hook(
                module, self._end, with_kwargs=True, always_call=True
            )
            self._handles.append(end)

    def _begin(self, module: Module, args: Args, kwargs: dict[str, Any], trains: bool) -> bool:
        if not self._wants(module) or is_in_backward() or not (trains or self._around_evaluation):
            return False
        self.remove()
        self._current = call = Call(module, args, kwargs, module.training, scope.precision)
        self._trains = trains
        if not trains:
            assert self._around_evaluation is not None
            self._around_evaluation(call)
            return True
        kind, call.random = self._layers.device_kind, self._layers.random_state()
        call.autocast = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
        if self.calls:  # A validation with gradients makes many, which no backward pass frees.
            self._bytes += self.calls[-1].let_go()
            if len(self.calls) >= _MOST_CALLS or self._bytes > _MOST_BYTES:
                self.calls, self._bytes, self.is_whole = self.calls[-1:], 0, False
        self.calls.append(call)
        return True

    def _end(self, module: Module, args: Args, kwargs: dict[str, Any], output: Any) -> None:
        call, self._current = self._current, None
        if call is None:
            return
        call.kwargs, call.output = kwargs, output
        self.remove()
        self._hook()
        if not self._trains:
            assert self._around_evaluation is not None
            self._around_evaluation(None)

    def close(self) -> None:
        self._current = None
        self.remove()


def uncompiled(layers: LayerMap) -> contextlib.ExitStack:
    """Until this is closed: compiled code calls no hook, and would be compiled anew for them."""
    stack = contextlib.ExitStack()
    if layers.is_compiled:
        warnings.filterwarnings("ignore", r"Using `torch\.compile\(module\)` when there are global")
        stack.enter_context(torch.compiler.set_stance("force_eager"))
    return stack


def _mapped(change: Callable[[torch.Tensor], torch.Tensor], nest: Any) -> Any:
    def changed(value: Any) -> Any:
        if isinstance(value, Tensor):
            return wrap(change(value._data))
        return change(value) if isinstance(value, torch.Tensor) else value

    return pytree.tree_map(changed, nest, is_leaf=lambda each: isinstance(each, Tensor))


def _is_copy(given: Any, column: Any) -> bool:
    if not (isinstance(given, Tensor | torch.Tensor) and isinstance(column, Tensor)):
        return False
    data = to_torch(given)
    return data.shape == column._data.shape and torch.equal(data, column._data.to(data.dtype))
