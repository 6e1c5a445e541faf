"""Whole Jacobians, their products with vectors, and mapping a function over an axis.

The derivatives come from recorded passes, as those of `grad` do. So they obey a cell's `bprop` and
hooks, and can be nested with `grad` in either order.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.gradients import CannotVectorise, holds_integers, places_of, record_pass
from labkit.core.integers import shadow_or_self
from labkit.core.parameter import Parameter
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, unwrap_all, wrap_all
from labkit.ops.autodiff.gradients import _as_weights, _is_nested, _on_labkit_tensors
from labkit.runtime import checks
from labkit.runtime.torch_internals import broadcast_to_leaves, pytree

Positions = int | tuple[int, ...]
Tensors = Sequence[torch.Tensor]


class _Pass:
    """A forward pass through which many vectors can be sent."""

    def __init__(self, owner: str, fn: Any, args: tuple[Any, ...], has_aux: bool) -> None:
        self.owner, self.is_nested = owner, _is_nested()
        checks.boolean(owner, "has_aux", has_aux)
        args = wrap_all(args)
        forward = record_pass(_on_labkit_tensors(owner, fn), args, {}, True, holds_integers(args))
        forward.close()
        self.inputs, output, rest = forward.inputs, forward.output, []
        if has_aux:
            if not isinstance(output, tuple | list) or len(output) < 2:
                raise ValueError(
                    f"{owner}: with has_aux=True, 'fn' must return two outputs or more."
                )
            output, rest = output[0], [output[1] if len(output) == 2 else tuple(output[1:])]
        self.outputs, self._structure = pytree.tree_flatten(unwrap_all(output))
        for each in self.outputs:
            checks.instance(owner, "the output of fn", each, torch.Tensor, "a Tensor")
        self.values, self.outputs = self.outputs, list(map(shadow_or_self, self.outputs))
        self.aux = self.given_out(rest)

    def given_out(self, nest: Any) -> Any:
        return unwrap_all(
            wrap_all(nest), lambda data: wrap_all(data if self.is_nested else data.detach())
        )

    def for_each_output(self, values: Iterable[Any]) -> Any:
        return self.given_out(pytree.tree_unflatten(list(values), self._structure))

    def vectors(self, name: str, given: Any, likes: Tensors) -> Tensors:
        found = pytree.tree_leaves(unwrap_all(given))
        for each in found:
            checks.instance(self.owner, name, each, torch.Tensor, "a Tensor, or a tuple of them")
        shapes = [tuple(like.shape) for like in likes]
        if [tuple(each.shape) for each in found] != shapes:
            raise ValueError(checks.complaint(self.owner, name, f"of shapes {shapes}", given))
        return [each.to(like.dtype) for each, like in zip(found, likes, strict=True)]

    def transposed(self, inputs: Tensors) -> tuple[Tensors, Tensors]:
        """Return (Jᵀu, u). Going backward through that is going forward through the pass."""
        seeds = [torch.zeros_like(each, requires_grad=each.requires_grad) for each in self.outputs]
        return _pull(self.outputs, inputs, seeds, on_record=True), seeds


def _pull(
    outputs: Tensors, sources: Tensors, seeds: Tensors, on_record: bool, batch: tuple[int, ...] = ()
) -> list[torch.Tensor]:
    """Return the sources' gradients, zeros where none flows. `batch` is the seeds' extra axis."""
    live = [pair for pair in zip(outputs, seeds, strict=True) if pair[0].requires_grad]
    wanted, found = [each for each in sources if each.requires_grad], {}
    if live and wanted:
        starts, vectors = zip(*live, strict=True)
        gradients = torch.autograd.grad(
            starts,
            wanted,
            vectors,
            True,
            on_record,
            allow_unused=True,
            is_grads_batched=bool(batch),
        )
        found = dict(zip(map(id, wanted), gradients, strict=True))
    return [
        each.new_zeros((*batch, *each.shape)) if found.get(id(each)) is None else found[id(each)]
        for each in sources
    ]


def _rows(output: torch.Tensor, sources: Tensors, on_record: bool) -> list[torch.Tensor]:
    """Return the derivatives of an output by each source, with the output's axes first."""
    size = output.numel()
    basis = torch.eye(size, device=output.device).to(output.dtype).reshape(size, *output.shape)
    found = _pull([output], sources, [basis], on_record, (size,))
    return [each.reshape(output.shape + each.shape[1:]) for each in found]


def vjp(
    fn: Callable[..., Any],
    *inputs: Tensor,
    weights: Parameter | Iterable[Parameter] | None = None,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """Return (the output, a function from its gradient to a tuple of the inputs' gradients).

    With `weights`, that function gives (the inputs' gradients, the weights').

    >>> _, backward = vjp(lambda x: x * x, Tensor([1.0, 3.0]))
    >>> print(*backward(Tensor([1.0, 10.0])))
    [ 2. 60.]
    """
    run = _Pass("vjp", fn, inputs, has_aux)
    sources = [*run.inputs, *(weight._leaf for weight in _as_weights(weights))]

    def gradients(*sens: Any) -> Any:
        seeds = run.vectors("the output's gradient", sens, run.outputs)
        found = run.given_out(tuple(_pull(run.outputs, sources, seeds, run.is_nested)))
        of_inputs, of_weights = found[: len(run.inputs)], found[len(run.inputs) :]
        if weights is None:
            return of_inputs
        return of_inputs, of_weights[0] if isinstance(weights, Parameter) else of_weights

    return run.for_each_output(run.values), gradients, *run.aux


def jvp(fn: Callable[..., Any], inputs: Any, v: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return (the output, its change for the change `v` of the inputs)."""
    run = _Pass(
        "jvp", fn, tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), has_aux
    )
    vectors = run.vectors("v", v, run.inputs)
    try:
        changes = _pull(*run.transposed(run.inputs), vectors, run.is_nested)
    except RuntimeError as error:
        changes = [
            torch.stack(
                [torch.tensordot(b, u, u.dim()) for b, u in zip(row, vectors, strict=True)]
            ).sum(0)
            for row in _rows_instead(error, run, run.inputs)
        ]
    return run.for_each_output(run.values), run.for_each_output(changes), *run.aux


def jacrev(fn: Callable[..., Any], grad_position: Positions = 0, has_aux: bool = False) -> Any:
    """Turn a function into the one that gives its Jacobian, by rows."""
    return _jacobian("jacrev", _by_rows, fn, grad_position, has_aux)


def jacfwd(fn: Callable[..., Any], grad_position: Positions = 0, has_aux: bool = False) -> Any:
    """Turn a function into the one that gives its Jacobian, by columns."""
    return _jacobian("jacfwd", _by_columns, fn, grad_position, has_aux)


def _by_rows(run: _Pass, inputs: Tensors) -> Iterable[Tensors]:
    return [_rows(output, inputs, run.is_nested) for output in run.outputs]


def _by_columns(run: _Pass, inputs: Tensors) -> Iterable[Tensors]:
    pulled, seeds = run.transposed(inputs)

    def columns(of: torch.Tensor) -> Tensors:
        return [
            block.permute((*range(of.dim(), block.dim()), *range(of.dim())))
            for block in _rows(of, seeds, run.is_nested)
        ]

    try:
        return list(zip(*map(columns, pulled), strict=True))
    except RuntimeError as error:
        return _rows_instead(error, run, inputs)


def _rows_instead(error: RuntimeError, run: _Pass, inputs: Tensors) -> Iterable[Tensors]:
    """Torch cannot go backward through the backward pass of a few operators, such as HSigmoid."""
    if "derivative for" not in str(error):
        raise error
    return _by_rows(run, inputs)


def _jacobian(
    owner: str,
    blocks: Callable[[_Pass, Tensors], Iterable[Tensors]],
    fn: Callable[..., Any],
    grad_position: Positions,
    has_aux: bool,
) -> Callable[..., Any]:
    checks.function(owner, "fn", fn, "a function or a Cell")
    checks.boolean(owner, "has_aux", has_aux)
    listed = grad_position if isinstance(grad_position, tuple) else (grad_position,)
    positions = [checks.integer(owner, "grad_position", each, 0) for each in listed]

    def jacobian(*args: Any) -> Any:
        args = wrap_all(args)
        for position in positions:
            checks.integer(owner, "grad_position", position, maximum=len(args) - 1)
            checks.instance(owner, f"input {position}", args[position], Tensor)
        run, places = _Pass(owner, fn, args, has_aux), places_of(args)
        found = blocks(run, [run.inputs[places[position]] for position in positions])
        result = run.for_each_output(tuple(row) if len(row) > 1 else row[0] for row in found)
        return (result, *run.aux) if has_aux else result

    return jacobian


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Turn a function of one sample into one of a batch. An axis of None is an input to share.

    A `CellList` gives each sample a cell of its own. It, and a function that takes gradients, run a
    sample at a time.
    """
    checks.function("vmap", "fn", fn, "a function or a Cell")
    ins, outs = (tuple(each) if isinstance(each, list) else each for each in (in_axes, out_axes))
    is_ensemble = isinstance(fn, Cell) and type(fn).construct is Cell.construct
    if is_ensemble and isinstance(fn, Iterable):
        return lambda *inputs: _one_by_one(list(fn), inputs, ins, outs)
    at_once = torch.func.vmap(
        lambda *inputs: unwrap_all(fn(*wrap_all(inputs))), ins, outs, "different"
    )

    def mapped(*inputs: Any) -> Any:
        before, scope.is_vectorised = scope.is_vectorised, True
        try:
            return wrap_all(at_once(*unwrap_all(inputs)))
        except CannotVectorise:
            if before:
                raise
        finally:
            scope.is_vectorised = before
        return _one_by_one(fn, inputs, ins, outs)

    return mapped


def _one_by_one(fn: Any, inputs: tuple[Any, ...], ins: Any, outs: Any) -> Any:
    """Run a function on each sample, or each of a list of cells on its own."""
    leaves, structure = pytree.tree_flatten(unwrap_all(inputs))
    pairs = list(zip(leaves, _axes("in_axes", ins, structure), strict=True))
    sizes = {leaf.shape[axis] for leaf, axis in pairs if axis is not None}
    sizes |= {len(fn)} if isinstance(fn, list) else set()
    if len(sizes) != 1:
        raise ValueError(f"vmap: the mapped axes must have one size, but have {sorted(sizes)}.")
    results = []
    for i, run in enumerate(fn if isinstance(fn, list) else [fn] * sizes.pop()):
        sample = [leaf if axis is None else leaf.select(axis, i) for leaf, axis in pairs]
        results.append(unwrap_all(run(*wrap_all(pytree.tree_unflatten(sample, structure)))))
    structure = pytree.tree_structure(results[0])
    columns = zip(*map(pytree.tree_leaves, results), strict=True)
    joined = [
        column[0] if axis is None else torch.stack(column, axis)
        for column, axis in zip(columns, _axes("out_axes", outs, structure), strict=True)
    ]
    return wrap_all(pytree.tree_unflatten(joined, structure))


def _axes(name: str, axes: Any, structure: pytree.TreeSpec) -> list[int | None]:
    found = broadcast_to_leaves(axes, structure)
    if found is None:
        raise ValueError(checks.complaint("vmap", name, "one axis, or one for each tensor", axes))
    return found
