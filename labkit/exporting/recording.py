"""Recording the torch kernels that a network calls, as pure functions of its inputs and weights.

Torch's own tracers cannot follow an optimizer that writes to tensors which it merely holds, and do
not know which layer is running.
"""

import dataclasses
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.kernels.tracing import NoticingReads, all_writes, declared_writes
from labkit.ops.base import Binding
from labkit.runtime.torch_internals import DispatchMode, is_composite, pytree, run_composite

aten = torch.ops.aten
READ = "reading a tensor's values in Python"
PARTIAL_WRITE = "writing into part of a tensor"


@dataclasses.dataclass(eq=False)
class Value:
    """One state of a tensor: the result of a call, or else `data` that was there before."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    call: "Call | None" = None
    data: torch.Tensor | None = None


@dataclasses.dataclass(eq=False)
class Call:
    """A kernel, or the name of something that is no kernel, and where it was called."""

    kernel: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    operator: str  # labkit's, if one was running.
    layer: str
    results: tuple[Value | None, ...] = ()

    @property
    def operands(self) -> list[Value]:
        leaves = pytree.tree_leaves((self.args, self.kwargs))
        return [leaf for leaf in leaves if isinstance(leaf, Value)]

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in getattr(self.kernel, "tags", ())

    @property
    def shaping_operands(self) -> list[Value]:
        """Those whose values decide the shape of the result, which Python can then read."""
        if self.kernel is aten.index.Tensor:
            return [each for each in self.args[1] if each and each.dtype is torch.bool]
        is_dynamic = torch.Tag.dynamic_output_shape in getattr(self.kernel, "tags", ())
        return self.operands if is_dynamic else []

    def __str__(self) -> str:
        name = self.kernel
        if not isinstance(name, str):
            name = f"torch's {name.overloadpacket.__name__}"
        name = f"{self.operator} ({name})" if self.operator else name
        return f"{name} in {self.layer}" if self.layer else name


@dataclasses.dataclass
class Recording:
    calls: list[Call]
    inputs: list[Value]
    result: Any  # A nest of values.
    weights: dict[Value, str]
    assigned: dict[Value, Value]  # The final state of each older tensor that was written to.


def record(
    run: Callable[..., Any],
    inputs: Sequence[torch.Tensor],
    weights: Mapping[str, torch.Tensor],
    expand: Callable[..., Any] = lambda kernel, *args, **kwargs: NotImplemented,
) -> Recording:
    """Run once, and undo all writes. `expand` may compute a kernel by calling simpler ones."""
    recorder = _Recorder(expand)
    given = [recorder.value_of(tensor) for tensor in inputs]
    named = {recorder.value_of(tensor): name for name, tensor in weights.items()}
    try:
        # Without cuDNN, a GPU calls the kernels that the CPU does.
        with torch.backends.cudnn.flags(enabled=False), _Readers(recorder), recorder:
            result = run(*inputs)
        result = pytree.tree_map_only(torch.Tensor, recorder.value_of, result)
        assigned = {old: recorder.value_of(_data(old)) for old in tuple(recorder.originals)}
    finally:
        for old, values in reversed(recorder.originals.items()):
            _data(old).copy_(values)
    return Recording(recorder.calls, given, result, named, assigned)


@dataclasses.dataclass
class _Memory:
    """What is known of one block of storage."""

    views: dict[Any, Value] = dataclasses.field(default_factory=dict)  # Up to date, by layout.
    writes: list[Value] = dataclasses.field(default_factory=list)  # All that has gone into it.
    sources: list[Value] = dataclasses.field(default_factory=list)  # If it was there before.


class _Recorder(DispatchMode):
    def __init__(self, expand: Callable[..., Any]) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.originals: dict[Value, torch.Tensor] = {}
        self._expand = expand
        self._memories: weakref.WeakKeyDictionary[Any, _Memory] = weakref.WeakKeyDictionary()

    def __torch_dispatch__(
        self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        with self:
            if is_composite(kernel):  # It arrives whole only from within an expansion.
                return run_composite(kernel, args, kwargs)
            result = self._expand(kernel, *args, **kwargs)
        if result is not NotImplemented:
            return result
        call = self.note(kernel, args, kwargs)
        written = declared_writes(kernel, args, kwargs)
        for tensor in all_writes(kernel, args, kwargs):
            for source in self._memory(tensor).sources:
                if source not in self.originals:
                    self.originals[source] = _data(source).clone()
        result = kernel(*args, **kwargs)
        for tensor in written:
            self._memory(tensor).views.clear()
        outputs = written or pytree.tree_leaves(result)
        call.results = tuple(self._made(output, call, bool(written)) for output in outputs)
        if len(written) == 1 and args and written[0] is args[0]:
            call.kernel = _without_writing(kernel)
        if not any(call.results) and result is not None:
            call.kernel = READ
        return result

    def note(self, kernel: Any, args: Any, kwargs: Any) -> Call:
        args, kwargs = pytree.tree_map_only(torch.Tensor, self.value_of, (args, kwargs))
        self.calls.append(Call(kernel, args, kwargs, *_place()))
        return self.calls[-1]

    def value_of(self, tensor: torch.Tensor) -> Value:
        memory, layout = self._memory(tensor), _layout(tensor)
        if layout in memory.views:
            return memory.views[layout]
        value = Value(tuple(tensor.shape), tensor.dtype)
        if same := [view for key, view in memory.views.items() if _is_reshape(key, layout)]:
            value.call = Call(aten.view.default, (same[0], value.shape), {}, "", "", (value,))
        elif memory.writes:
            value.data = tensor.detach().clone()
            parts = *memory.sources, *memory.writes
            value.call = Call(PARTIAL_WRITE, parts, {}, *_place(), (value,))
        else:
            value.data = tensor.detach()
            memory.sources.append(value)
        self.calls += [value.call] if value.call else []
        memory.views[layout] = value
        return value

    def _made(self, tensor: Any, call: Call, is_written: bool) -> Value | None:
        if not isinstance(tensor, torch.Tensor):
            return None
        memory, value = self._memory(tensor), Value(tuple(tensor.shape), tensor.dtype, call)
        if is_written or not memory.views:
            memory.writes.append(value)
        memory.views.setdefault(_layout(tensor), value)  # A mere alias stays what it was.
        return value

    def _memory(self, tensor: torch.Tensor) -> _Memory:
        return self._memories.setdefault(tensor.untyped_storage(), _Memory())


class _Readers(NoticingReads):
    def __init__(self, recorder: _Recorder) -> None:
        super().__init__(lambda tensors: recorder.note(READ, (tensors,), {}))
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") == "__getitem__" and args[0].dim():
            rows = next(iter(args[1]), None) if isinstance(args[1], tuple) else args[1]
            if isinstance(rows, slice) and type(rows.stop) is int and rows.stop > len(args[0]):
                # Torch calls no kernel for a slice that takes all rows.
                self._recorder.note(aten.slice.Tensor, (args[0], 0, None, rows.stop), {})
        return super().__torch_function__(func, types, args, kwargs)


def _data(source: Value) -> torch.Tensor:
    assert source.data is not None
    return source.data


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    strides = None if tensor.is_contiguous() else tensor.stride()
    return tensor.dtype, tensor.storage_offset(), tensor.numel(), strides, tuple(tensor.shape)


def _is_reshape(one: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
    return one[:4] == other[:4] and one[3] is None


def _without_writing(kernel: Any) -> Any:
    """Return `add` for `add_`, if there is such a twin."""
    name, _, overload = kernel.__name__.partition(".")
    return getattr(getattr(aten, name.removesuffix("_"), None), overload, kernel)


def _place() -> tuple[str, str]:
    """Return the operator and the innermost layer that are running."""
    operator, frame = "", sys._getframe(1)
    while frame.f_back and frame.f_code is not record.__code__:
        if frame.f_code is Binding.call.__code__:
            operator = frame.f_locals["owner"]
        elif frame.f_code.co_name == "construct" and isinstance(
            cell := frame.f_locals.get("self"), Cell
        ):
            return operator, cell._label
        frame = frame.f_back
    return operator, ""
