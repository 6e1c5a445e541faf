"""Stepping into the backward pass: gradient hooks, and a cell's own `bprop`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import torch
from torch.utils.hooks import RemovableHandle

from labkit.core import integers
from labkit.core.gradients import refuse_vectorising
from labkit.core.scope import forget_passes, in_precision, recording, scope
from labkit.core.tensor import Tensor, to_torch, unwrap_all, wrap
from labkit.runtime import checks
from labkit.runtime.devices import widened
from labkit.runtime.settings import is_classic
from labkit.runtime.torch_internals import backward_hooks, backward_pre_hooks, pytree

if TYPE_CHECKING:
    from labkit.core.cell import Cell

Gradients = tuple[Tensor, ...]


class BackwardHooks:
    """Methods of `Cell`."""

    def register_backward_hook(self: Any, hook_fn: Callable[..., Any]) -> RemovableHandle:
        """Call a function with tuples of the gradients on both sides of this cell.

        In the classic profile it is given (id string, arriving at the output, leaving to the
        inputs); in the current one (cell, leaving, arriving). What it returns, unless None, leaves
        instead. The handle's `remove()` ends it.
        """
        return _added(self, backward_hooks(self), hook_fn)

    def register_backward_pre_hook(self: Any, hook_fn: Callable[..., Any]) -> RemovableHandle:
        """Call a function with (cell, the tuple of gradients that arrive at its output).

        What it returns, unless None, arrives instead. The handle's `remove()` ends it.
        """
        return _added(self, backward_pre_hooks(self), hook_fn)

    def _no_full_backward_hooks(self, *args: Any, **kwargs: Any) -> NoReturn:
        # Torch's versions, which a cell would inherit, cannot see into labkit tensors.
        raise NotImplementedError("On a cell, use register_backward_hook.")

    register_full_backward_hook = _no_full_backward_hooks
    register_full_backward_pre_hook = _no_full_backward_hooks


def _added(cell: "Cell", table: dict[int, Any], hook: Callable[..., Any]) -> RemovableHandle:
    handle = RemovableHandle(table)
    table[handle.id] = checks.function(cell._label, "hook_fn", hook)
    forget_passes()
    return handle


def intercept(
    value: Any,
    owner: str,
    on_gradients: Callable[[Gradients], Any],
    needed_by: Sequence[torch.Tensor] = (),
) -> Any:
    """Return a nest whose float tensors show their gradients, together, to `on_gradients`.

    What it returns, unless None, flows on instead. Autograd skips what the wanted gradients do
    not need; the call is made whenever one of `needed_by` is wanted.
    """
    if not scope.recording:
        return value
    refuse_vectorising()
    leaves, structure = pytree.tree_flatten(unwrap_all(value, wrap))
    places = [i for i, leaf in enumerate(leaves) if _is_float_tensor(leaf)]
    if not places:
        return value

    def backward(gradients: tuple[torch.Tensor, ...]) -> Sequence[torch.Tensor]:
        replaced = _call_in_backward(on_gradients, tuple(map(wrap, gradients)))
        return gradients if replaced is None else _one_for_each(owner, replaced, gradients)

    passed = _Intercept.apply(backward, len(places), *(leaves[i] for i in places), *needed_by)
    for place, tensor in zip(places, passed, strict=True):
        leaves[place] = tensor
    return pytree.tree_unflatten(leaves, structure)


def run_with_backward_hooks(cell: "Cell", run: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Call `run(*args)`, so that the cell's hooks see the gradients on both of its sides."""
    hooks = tuple(backward_hooks(cell).values())
    arriving: Gradients = ()
    owner = f"A backward hook of {cell._label}"

    def at_output(gradients: Gradients) -> None:
        nonlocal arriving
        arriving = gradients
        if tapped is args:  # No input takes a gradient, so there is no later moment.
            at_inputs(())

    def at_inputs(leaving: Gradients) -> Gradients:
        for hook in hooks:
            if is_classic():
                replaced = hook(f"{type(cell).__name__}({id(cell)})", arriving, leaving)
            else:
                replaced = hook(cell, leaving, arriving)
            if replaced is not None:
                leaving = tuple(map(wrap, _one_for_each(owner, replaced, unwrap_all(leaving))))
        return leaving

    weights = [parameter._leaf for parameter in cell.get_parameters() if parameter.requires_grad]
    tapped = intercept(args, owner, at_inputs, needed_by=weights)
    return intercept(run(*tapped), owner, at_output)


def run_with_bprop(cell: "Cell", *args: Any, **kwargs: Any) -> Any:
    """Call `construct` off the record, with `bprop(*inputs, out, dout)` as its backward pass."""
    if not scope.recording:
        return cell.construct(*args, **kwargs)
    refuse_vectorising()
    if kwargs:
        raise TypeError(f"{cell._label} has a bprop, so its inputs must be positional.")
    if getattr(cell, "internal_params", None):
        raise NotImplementedError(f"{cell._label}: labkit's bprop cannot give weights' gradients.")
    precision = scope.precision
    inputs, input_structure = pytree.tree_flatten(unwrap_all(args, wrap))
    places = [i for i, leaf in enumerate(inputs) if _takes_a_gradient(leaf)]
    with torch.no_grad():
        output = unwrap_all(cell.construct(*args), lambda data: wrap(data.detach()))
    outputs, structure = pytree.tree_flatten(output)
    if not all(isinstance(leaf, torch.Tensor) for leaf in outputs):
        raise TypeError(f"{cell._label} has a bprop, so it must return only Tensors.")

    def backward(saved: Sequence[torch.Tensor], douts: Sequence[torch.Tensor]) -> list[Any]:
        leaves = list(inputs)
        for place, tensor in zip(places, saved, strict=False):
            if _is_float_tensor(inputs[place]):
                leaves[place] = tensor
        given = pytree.tree_unflatten(leaves, input_structure)
        out, dout = (
            pytree.tree_unflatten(map(torch.Tensor.type_as, part, outputs), structure)
            for part in (saved[len(places) :], douts)
        )
        with in_precision(precision):
            found = _call_in_backward(cell.bprop, *given, out, dout)
        found = found if isinstance(found, tuple | list) else (found,)
        if len(found) != len(args):
            raise ValueError(
                f"{cell._label}: bprop must return {len(args)} gradient(s), one for each input, "
                f"but returned {len(found)}."
            )
        owner = f"{cell._label}: bprop"
        return [
            each for pair in zip(given, found, strict=True) for each in _for_input(owner, *pair)
        ]

    follows = scope.follows_integers
    floats = [widened(e) if follows and integers.is_integer(e) else e for e in outputs]
    sources = (integers.shadow_or_self(inputs[i]) for i in places)
    recorded = _OwnBackward.apply(lambda: floats, backward, *sources)
    results = [
        result if result.dtype is real.dtype else integers.with_shadow(real, result)
        for real, result in zip(outputs, recorded, strict=True)
    ]
    return pytree.tree_unflatten(results, structure)


def _for_input(owner: str, value: Any, gradient: Any) -> Sequence[torch.Tensor | None]:
    """Return what `bprop` gave for each tracked tensor of one input, which may be a nest."""
    likes = pytree.tree_leaves(value)
    if gradient is None or not any(map(_takes_a_gradient, likes)):
        return [None for like in likes if _takes_a_gradient(like)]
    found = pytree.tree_leaves(gradient)
    if len(found) != len(likes):
        raise ValueError(f"{owner} must return {len(likes)} gradient(s) for an input of that many.")
    return [
        None if each is None else _one_for_each(owner, each, [integers.shadow_or_self(like)])[0]
        for each, like in zip(found, likes, strict=True)
        if _takes_a_gradient(like)
    ]


def _is_float_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _takes_a_gradient(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and integers.shadow_or_self(value).is_floating_point()


def _call_in_backward(function: Callable[..., Any], *args: Any) -> Any:
    if not torch.is_grad_enabled():
        return function(*args)
    with recording(scope.displaced):  # A second-order gradient will pass through it.
        return function(*args)


def _one_for_each(owner: str, given: Any, likes: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Check the gradients that users' code returned."""
    listed = given if isinstance(given, tuple | list) else (given,)
    shapes = [tuple(like.shape) for like in likes]
    found = [
        tuple(each.shape) if isinstance(each, Tensor | torch.Tensor) else checks.describe(each)
        for each in listed
    ]
    if found != shapes:
        raise ValueError(f"{owner} must return gradients of shapes {shapes}, but returned {found}.")
    return [to_torch(each).to(like.dtype) for each, like in zip(listed, likes, strict=True)]


class _Intercept(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, backward: Any, count: int, *tensors: torch.Tensor) -> Any:
        ctx.run_backward, ctx.bystanders = backward, len(tensors) - count
        # Copies, because autograd forbids writing to a view that a Function returned.
        return tuple(tensor.clone() for tensor in tensors[:count])

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        return None, None, *ctx.run_backward(gradients), *[None] * ctx.bystanders


class _OwnBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, get_outputs: Any, backward: Any, *inputs: torch.Tensor) -> Any:
        outputs = tuple(tensor.clone() for tensor in get_outputs())
        ctx.run_backward = backward
        ctx.save_for_backward(*inputs, *outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        return None, None, *ctx.run_backward(ctx.saved_tensors, gradients)
