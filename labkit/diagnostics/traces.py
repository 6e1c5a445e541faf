"""Finding the layer that first produced a NaN or an infinity."""

import contextlib
import math
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.precision import lent_to
from labkit.core.scope import in_precision, recording, scope
from labkit.core.state import left_as_found
from labkit.core.tensor import Tensor, to_torch
from labkit.diagnostics.evidence import Origin
from labkit.diagnostics.layers import LayerMap, label_of
from labkit.diagnostics.measures import floats_in, readable
from labkit.diagnostics.taps import Args, CallTap, Module
from labkit.runtime.torch_internals import own_modules, own_parameters


def first_bad_input(columns: Sequence[Any]) -> tuple[int, str] | None:
    """Return the first row that is not finite, and where in it."""
    for number, value in enumerate(columns):
        for tensor in floats_in(value):
            is_bad = (~tensor.isfinite()).reshape(len(tensor) if tensor.dim() else 1, -1)
            if len(places := is_bad.nonzero()):
                row, feature = places[0].tolist()
                return row, f"in input {number}" + f", at feature {feature}" * (tensor.dim() == 2)
    return None


def origin_in_pass(network: Cell, forward: Callable[[], None]) -> Origin | None:
    """Run a training pass to see how it calls the network, trace that call, and change nothing."""
    layers = LayerMap("Model", network, None)
    with left_as_found(network), _uncompiled(layers), contextlib.ExitStack() as stack:
        stack.callback((call := FirstCall(layers, is_sampled=True)).remove)
        forward()
    return call.replay()


def _uncompiled(layers: LayerMap) -> contextlib.ExitStack:
    """Until this is closed: compiled code calls no hook, and would be compiled anew for them."""
    stack = contextlib.ExitStack()
    if layers.is_compiled:
        warnings.filterwarnings("ignore", r"Using `torch\.compile\(module\)` when there are global")
        stack.enter_context(torch.compiler.set_stance("force_eager"))
    return stack


class Trace(CallTap):
    """Notes, in order, whether what enters and leaves each module is finite."""

    def __init__(self, layers: LayerMap) -> None:
        super().__init__(layers.modules, layers.has_torch_modules)
        self._open: list[Module] = []
        # The sum of a tensor, and whose doing it would be if that were not finite.
        self._events: list[tuple[torch.Tensor, Module, str]] = []
        self._latest: Callable[[], torch.Tensor | None] = lambda: None
        self._uncompiled = _uncompiled(layers)

    def remove(self) -> None:
        super().remove()
        self._uncompiled.close()

    def entered(self, module: Module, args: Args, kwargs: dict[str, Any] | None) -> None:
        # Only the first input: later ones are often masks, which hold -inf by design.
        for tensor in floats_in(args[:1]):
            self._note(tensor, *((self._open[-1], "code") if self._open else (module, "input")))
        self._open.append(module)

    def left(self, module: Module, output: Any) -> None:
        if module in self._open:
            del self._open[len(self._open) - 1 - self._open[::-1].index(module) :]
        for tensor in floats_in(output):
            self._note(tensor, module, "output")

    def origin(self) -> Origin | None:
        """Return the start of the spell that holds the first NaN, or else lasts to the end."""
        start = None
        for total, module, place in self._events:
            value = total.item()
            start = None if math.isfinite(value) else start or (module, place)
            if math.isnan(value):
                break
        if start is None:
            return None
        module, place = start
        own = [weight for weight in own_parameters(module).values() if weight is not None]
        is_in_weights = place != "input" and not all(weight.isfinite().all() for weight in own)
        return self._origin(module, "weights" if is_in_weights else place)

    def _note(self, tensor: torch.Tensor, module: Module, place: str) -> None:
        if tensor is not self._latest() or (place == "output" and not own_modules(module)):
            self._latest = weakref.ref(tensor)
            self._events.append((_total(tensor), module, place))

    def _origin(self, module: Module, place: str) -> Origin:
        return Origin(path := self._modules[id(module)][0], label_of(path, module), place)


class _BackwardTrace(Trace):
    """Also notes the gradient of each tensor that enters a module, or that a part hands to one."""

    def __init__(self, layers: LayerMap) -> None:
        super().__init__(layers)
        self._users: dict[tuple[Any, int], list[Module]] = {}
        self._broken: list[list[Module]] = []

    def entered(self, module: Module, args: Args, kwargs: dict[str, Any] | None) -> None:
        super().entered(module, args, kwargs)
        for tensor in floats_in(args):
            self._used_by(module, tensor)

    def left(self, module: Module, output: Any) -> None:
        super().left(module, output)
        for tensor in floats_in(output) if self._open else ():
            self._used_by(self._open[-1], tensor)

    def backward_origin(self) -> Origin | None:
        return self._origin(self._broken[0][0], "backward") if self._broken else None

    def _used_by(self, module: Module, tensor: torch.Tensor) -> None:
        """The last module to be handed a tensor answers for its gradient."""
        if tensor.grad_fn is None:
            return
        key = tensor.grad_fn, tensor.output_nr
        if key in self._users:
            self._users[key][0] = module
            return
        user = self._users[key] = [module]
        tensor.register_hook(lambda gradient: self._check(user, gradient))

    def _check(self, user: list[Module], gradient: torch.Tensor | None) -> None:
        if gradient is not None and not _total(gradient).isfinite():
            self._broken.append(user)


def _is_copy(given: Any, column: Any) -> bool:
    if not (isinstance(given, Tensor | torch.Tensor) and isinstance(column, Tensor)):
        return False
    data = to_torch(given)
    return torch.equal(data, column._data.to(data.dtype))


class FirstCall(CallTap):
    """Keeps what is needed to make a step's call of the network again, and then steps aside."""

    def __init__(self, layers: LayerMap, is_sampled: bool) -> None:
        self.is_blind = layers.is_compiled and not is_sampled  # Its hooks would slow the step.
        super().__init__(layers.modules, layers.has_torch_modules and not self.is_blind)
        self.module: Module | None = None
        self._layers = layers

    def entered(self, module: Module, args: Args, kwargs: dict[str, Any] | None) -> None:
        if self.module is not None:
            return
        self.remove()
        self.module, self._args, self._kwargs = module, args, kwargs or {}
        self._precision, self._random = scope.precision, self._layers.generator.get_state()
        kind = self._layers.device_kind
        self._autocast = torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind)
        if kwargs is None:
            # By way of the base class, since TorchScript hides this method.
            keep = Module.register_forward_hook(
                module, self._keep, with_kwargs=True, always_call=True
            )
            self._handles.append(keep)

    def columns_in(self, batch: Sequence[Any]) -> list[int] | None:
        """Return which of a batch's columns the call was given, if it was given nothing else."""
        if self.module is None or self._kwargs:
            return None
        columns = [
            next((place for place, each in enumerate(batch) if _is_copy(arg, each)), -1)
            for arg in self._args
        ]
        return None if -1 in columns else columns

    def assume(self, earlier: "FirstCall", columns: Sequence[Any]) -> None:
        """Expect a call like an earlier one. With no tap in its way, the step can be replayed."""
        self.remove()
        self.module, self._kwargs = earlier.module, {}
        self._args = tuple(
            column if isinstance(arg, Tensor) else to_torch(column).to(arg.dtype)
            for arg, column in zip(earlier._args, columns, strict=True)
        )
        self._precision, self._autocast = earlier._precision, earlier._autocast
        self._random = self._layers.generator.get_state()

    def replay(self) -> Origin | None:
        """Run forward and backward again with every layer traced, and change nothing."""
        if self.module is None:
            return None
        weights = [w for w in torch.nn.Module.parameters(self.module) if w.requires_grad]
        with left_as_found(self.module), contextlib.ExitStack() as stack:
            stack.callback((trace := _BackwardTrace(self._layers)).remove)
            self._layers.generator.set_state(self._random)
            with self._as_it_was():
                outputs = list(floats_in(self.module(*self._args, **self._kwargs)))
            trace.remove()
            live = [output for output in outputs if output.requires_grad]
            if not (live and weights):
                return trace.origin()
            origin, seeds = trace.origin(), [torch.rand_like(output) for output in live]
            # Also where the origin is known by now: other ranks may wait in this backward pass.
            gradients = torch.autograd.grad(live, weights, seeds, allow_unused=True)
            return origin or trace.backward_origin() or self._last_with_broken(weights, gradients)

    def _keep(self, module: Module, args: Args, kwargs: dict[str, Any], output: Any) -> None:
        self._kwargs = kwargs
        self.remove()

    @contextlib.contextmanager
    def _as_it_was(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(recording(None))
            stack.enter_context(torch.enable_grad())
            stack.enter_context(in_precision(self._precision))
            if self._autocast:
                stack.enter_context(torch.autocast(self._layers.device_kind, self._autocast))
            if isinstance(self.module, Cell) and self._precision is not None:
                stack.enter_context(lent_to(self.module, self._precision))
            yield

    def _last_with_broken(self, weights: list[Any], gradients: Any) -> Origin | None:
        pairs = zip(weights, gradients, strict=True)
        broken = {id(w) for w, g in pairs if g is not None and not _total(g).isfinite()}
        for path, module in reversed(self._layers.modules.values()):
            if any(id(weight) in broken for weight in own_parameters(module).values()):
                return Origin(path, label_of(path, module), "backward")
        return None


def _total(tensor: torch.Tensor) -> torch.Tensor:
    """Return a number that is finite if the elements are."""
    return readable(tensor).sum()
