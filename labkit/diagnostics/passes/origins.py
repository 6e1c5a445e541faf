"""Finding the layer that first produced a NaN or an infinity."""

import contextlib
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.state import left_as_found
from labkit.diagnostics.evidence import Origin
from labkit.diagnostics.layers import LayerMap, label_of
from labkit.diagnostics.measures import floats_in, readable
from labkit.diagnostics.passes.calls import Call, Calls, uncompiled
from labkit.diagnostics.taps import Args, Module, NestingTap
from labkit.runtime.seeds import generators_restored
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
    """Run a training pass to see how it calls the network, trace that, and change nothing."""
    layers = LayerMap("Model", network, None)
    with left_as_found(network), uncompiled(layers), contextlib.ExitStack() as stack:
        stack.callback((tap := Calls(layers)).remove)
        forward()
    return origin_in_calls(tap.take(), layers)


def origin_in_inputs(calls: Sequence[Call], layers: LayerMap) -> Origin | None:
    """Look at what the network was given from outside."""
    fresh = [call for call in calls if call.is_fresh]
    for call in fresh:
        named = [*((f"input {at}", e) for at, e in enumerate(call.args, 1)), *call.kwargs.items()]
        for at, (name, value) in enumerate(named):
            # Later inputs are often masks, which hold -inf by design.
            tensors = [each if not at else each.clamp(min=0) for each in floats_in(value)]
            if (found := first_bad_input(tensors)) is not None:
                which = name if at < len(call.args) else f"the argument '{name}'"
                same = [each for each in fresh if each.module is call.module]
                detail = f"row {found[0]} of {which}" if len(named) > 1 else f"row {found[0]}"
                if len(same) > 1:
                    detail += f", in call {same.index(call) + 1} of the step's {len(same)}"
                return Origin(*layers.place_of(call.module), "input", f" ({detail})")
    return None


def origin_in_calls(calls: Sequence[Call], layers: LayerMap) -> Origin | None:
    """Run each call forward and backward again with every layer traced, and change nothing."""
    in_backward = None
    with left_as_found(*{call.module: None for call in calls}):
        for call in calls:
            forward, backward = _traced(call, layers)
            if forward is not None:
                return forward
            in_backward = in_backward or backward
    return in_backward


def _traced(call: Call, layers: LayerMap) -> tuple[Origin | None, Origin | None]:
    weights = [w for w in torch.nn.Module.parameters(call.module) if w.requires_grad]
    trace = _BackwardTrace(layers)
    try:
        outputs = list(floats_in(call.again(layers, with_gradients=True)))
    finally:
        trace.remove()
    live, origin = [output for output in outputs if output.requires_grad], trace.origin()
    if not (live and weights):
        return origin, None
    with generators_restored():
        seeds = [torch.rand_like(output) for output in live]
    # Also where the origin is known by now: other ranks may wait in this backward pass.
    gradients = torch.autograd.grad(live, weights, seeds, allow_unused=True)
    pairs = zip(weights, gradients, strict=True)
    broken = {id(w) for w, g in pairs if g is not None and not _total(g).isfinite()}
    last = (
        Origin(path, label_of(path, module), "backward")
        for path, module in reversed(layers.modules.values())
        if any(id(weight) in broken for weight in own_parameters(module).values())
    )
    return origin, trace.backward_origin() or next(last, None)


class Trace(NestingTap):
    """Notes, in order, whether what enters and leaves each module is finite."""

    def __init__(self, layers: LayerMap) -> None:
        super().__init__(layers)
        # The sum of a tensor, and whose doing it would be if that were not finite.
        self._events: list[tuple[torch.Tensor, Module, str]] = []
        self._latest: Callable[[], torch.Tensor | None] = lambda: None
        self._uncompiled = uncompiled(layers)

    def remove(self) -> None:
        super().remove()
        self._uncompiled.close()

    def entered(self, module: Module, args: Args, kwargs: dict[str, Any] | None) -> None:
        # Only the first input: later ones are often masks, which hold -inf by design.
        for tensor in floats_in(args[:1]):
            self._note(tensor, *((self._open[-1], "code") if self._open else (module, "input")))
        super().entered(module, args, kwargs)

    def left(self, module: Module, output: Any) -> None:
        super().left(module, output)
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
        return Origin(*self._layers.place_of(module), place)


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


def _total(tensor: torch.Tensor) -> torch.Tensor:
    """Return a number that is finite if the elements are."""
    return readable(tensor).sum()
