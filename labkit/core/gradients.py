"""Recording a forward pass, and taking its gradients."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from labkit.core import functions, integers, tensor_hooks
from labkit.core.parameter import Parameter, write_behind
from labkit.core.scope import Displaced, recording, scope
from labkit.core.shared_methods import all_buffers
from labkit.core.tensor import Tensor, to_torch, unwrap_all, wrap
from labkit.runtime.devices import widened
from labkit.runtime.torch_internals import pytree

Gradients = list[torch.Tensor | None]

functions.accept_labkit_tensors()


class Mutable(tuple[Any, ...]):
    """A tuple of tensors that has a gradient. A plain one among the inputs counts as a constant."""


class CannotVectorise(RuntimeError):
    """Tells `vmap` that its function must be run a sample at a time."""


def refuse_vectorising() -> None:
    """Torch's vmap can neither record a pass nor step into a backward one."""
    if scope.is_vectorised:
        raise CannotVectorise


def places_of(args: Iterable[Any]) -> list[Any]:
    """Return for each argument its place in `inputs`: a number, a tuple of them, or None."""
    counter = itertools.count()

    def place(value: Any) -> Any:
        if isinstance(value, Mutable):
            return tuple(each for each in map(place, value) if each is not None)
        return next(counter) if isinstance(value, Tensor) else None

    return [place(arg) for arg in args]


@dataclasses.dataclass(slots=True)
class RecordedPass:
    """A forward pass with its autograd graph."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[torch.Tensor]  # One for each Tensor among the arguments, if they are tracked.
    output: Any
    displaced: Displaced
    # Of a kept pass: ids of the parameters' tensors that it read, and of those that its cell holds.
    read: set[int] = dataclasses.field(default_factory=set)
    held: set[int] | None = None

    def used(self, cell: torch.nn.Module, parameter: Parameter) -> bool:
        if self.held is None:  # Torch modules and running statistics are read unseen.
            self.held = set(map(id, (*torch.nn.Module.parameters(cell), *all_buffers(cell))))
        key = id(parameter._leaf)
        return key in self.read or key in self.held or parameter in self.displaced

    def was_given(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        return (
            len(args) == len(self.args)
            and kwargs.keys() == self.kwargs.keys()
            and all(map(_same, args, self.args))
            and all(_same(value, self.kwargs[key]) for key, value in kwargs.items())
        )

    def detached_output(self) -> Any:
        return unwrap_all(self.output, lambda data: wrap(data.detach()))

    def gradients(
        self,
        inputs: Sequence[torch.Tensor],
        weights: Sequence[Parameter],
        sens: Any = None,
        create_graph: bool = False,
    ) -> Gradients:
        """Return gradients of the inputs, then of the weights: None where no gradient flows.

        `sens` is the gradient of the output: ones by default, a number, or a matching nest.
        """
        # A weight that was assigned to during the pass has had several tensors.
        held = [(*self.displaced.get(weight, ()), weight._leaf) for weight in weights]
        sources = [*((each,) for each in inputs), *held]
        try:
            outputs, seeds = _starting_points(self.output, sens)
            wanted = [tensor for source in sources for tensor in source if tensor.requires_grad]
            if not outputs or not wanted:
                return [None] * len(sources)
            found = torch.autograd.grad(
                outputs, wanted, seeds, create_graph=create_graph, allow_unused=True
            )
        finally:
            self.close()
        if scope.on_loss is not None and weights:
            scope.on_loss(self.output)
        if scope.on_gradients is not None:
            scope.on_gradients([*outputs, *(each for each in found if each is not None)])
        if len(wanted) == len(sources) == sum(map(len, sources)):
            return list(found)
        by_id = dict(zip(map(id, wanted), found, strict=True))
        return [_total(by_id.get(id(tensor)) for tensor in source) for source in sources]

    def close(self) -> None:
        write_behind(self.displaced)


def record_pass(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    track_inputs: bool,
    track_integers: bool = False,
) -> RecordedPass:
    """Run a function so that gradients of its weights, and if asked its inputs, can be taken."""
    refuse_vectorising()
    displaced: Displaced = {}
    inputs: list[torch.Tensor] = []
    following = integers.shadows_followed() if track_integers else contextlib.nullcontext()
    try:
        with recording(displaced), torch.enable_grad(), following:
            if track_inputs:
                given = [_tracked(arg, inputs) for arg in args]
                output = function(*given, **{k: _tracked(arg, inputs) for k, arg in kwargs.items()})
            else:
                output = function(*args, **kwargs)
            if isinstance(output, Parameter):  # Outside the scope it would read as detached.
                output = wrap(output._data)
            elif not isinstance(output, Tensor):
                output = unwrap_all(output, wrap)
    except BaseException:
        write_behind(displaced)
        raise
    return RecordedPass(args, kwargs, inputs, output, displaced)


def recorded_pass(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], asked: list[Any]
) -> RecordedPass:
    """Return the pass that this cell has just kept for these arguments, or record a new one.

    `asked` holds the arguments whose gradients will be taken.
    """
    has_integers = bool(asked) and holds_integers(asked)
    if scope.kept_passes and isinstance(function, torch.nn.Module):
        kept = scope.kept_passes.pop(function, None)
        is_usable = not (scope.recording or has_integers)
        if kept is not None and is_usable and kept.was_given(args, kwargs):
            return kept
        if kept is not None:
            kept.close()
    return record_pass(function, args, kwargs, bool(asked), has_integers)


def tracked_in(args: Iterable[Any]) -> list[torch.Tensor]:
    """Return the tensors among some arguments, in the order of `places_of`."""
    found = []
    for arg in args:
        found += [arg._data] if isinstance(arg, Tensor) else []
        found += tracked_in(arg) if isinstance(arg, Mutable) else []
    return found


def holds_integers(args: Iterable[Any]) -> bool:
    return any(map(integers.is_integer, tracked_in(args)))


def zeros_for_none(
    gradients: Iterable[torch.Tensor | None], sources: Iterable[torch.Tensor]
) -> tuple[Tensor, ...]:
    """Return gradients as MindSpore gives them: zeros for what the output does not depend on."""
    return tuple(
        wrap(torch.zeros_like(source) if gradient is None else gradient)
        for gradient, source in zip(gradients, sources, strict=True)
    )


def _total(gradients: Iterable[torch.Tensor | None]) -> torch.Tensor | None:
    found = [gradient for gradient in gradients if gradient is not None]
    return sum(found[1:], found[0]) if found else None


def _tracked(value: Any, inputs: list[torch.Tensor]) -> Any:
    """Add a tensor to those to differentiate by, and return a copy that may be written to."""
    if isinstance(value, Mutable):
        return Mutable(_tracked(each, inputs) for each in value)
    if not isinstance(value, Tensor):
        return value
    data = value._data
    if scope.follows_integers and integers.is_integer(data):
        outer = integers.shadow_or_self(data)
        inputs.append(outer.clone() if outer.requires_grad else widened(data).requires_grad_())
        return wrap(integers.with_shadow(data.clone(), inputs[-1]))
    if data.requires_grad:  # A view of its own, so that a tensor passed twice gets two gradients.
        inputs.append(data.view_as(data))
    else:
        inputs.append(data.detach().requires_grad_(data.is_floating_point() or data.is_complex()))
        tensor_hooks.hand_on(data, inputs[-1])
    return wrap(inputs[-1].clone())


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, tuple) and isinstance(right, tuple):
        return len(left) == len(right) and all(map(_same, left, right))
    return left is right or (isinstance(left, int | float | str) and repr(left) == repr(right))


def _starting_points(output: Any, sens: Any) -> tuple[list[torch.Tensor], list[Any]]:
    """Return the outputs that depend on something, and the gradient that each starts from."""
    outputs = [output._data] if isinstance(output, Tensor) else _torch_leaves(output)
    outputs = list(map(integers.shadow_or_self, outputs))
    if not outputs:
        raise TypeError(
            f"A gradient needs a function that returns a Tensor, but got {type(output).__name__}."
        )
    if sens is None or isinstance(sens, int | float):
        live = [data for data in outputs if data.requires_grad]
        if sens in (None, 1):  # None is torch's quicker way to say 1, for a scalar.
            return live, [torch.ones_like(data) if data.dim() else None for data in live]
        return live, [torch.full_like(data, sens) for data in live]
    seeds = [to_torch(seed) for seed in pytree.tree_leaves(sens)]
    if isinstance(sens, torch.Tensor):  # A loss scale, which serves every output.
        seeds *= len(outputs)
    if len(seeds) != len(outputs) or any(
        seed.shape != data.shape and seed.numel() != 1
        for seed, data in zip(seeds, outputs, strict=True)
    ):
        raise ValueError(
            f"'sens' must match the output's shapes {[tuple(data.shape) for data in outputs]}, "
            f"but has {[tuple(seed.shape) for seed in seeds]}."
        )
    pairs = [pair for pair in zip(outputs, seeds, strict=True) if pair[0].requires_grad]
    return [data for data, _ in pairs], [
        (seed if seed.shape == data.shape else seed.reshape(()).expand_as(data)).to(data.dtype)
        for data, seed in pairs
    ]


def _torch_leaves(nest: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(nest) if isinstance(leaf, torch.Tensor)]
