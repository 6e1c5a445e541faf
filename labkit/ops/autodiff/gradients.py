"""Operators that take or block gradients."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from labkit.core import integers
from labkit.core.bridge import as_cell
from labkit.core.cell import Cell
from labkit.core.gradients import (
    Mutable,
    RecordedPass,
    places_of,
    recorded_pass,
    tracked_in,
    zeros_for_none,
)
from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.replicas import mirrored
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, unwrap_all, wrap, wrap_all
from labkit.kernels.tracing import tensors_in
from labkit.runtime import checks
from labkit.runtime.job import job
from labkit.runtime.pitfalls import refuse
from labkit.runtime.settings import is_served
from labkit.runtime.torch_internals import pytree


class GradOperation:
    """Turn a function or cell into the function that gives its gradients.

    By default the result is the gradient of the first input. The backward pass starts from ones
    for every output element. What the output does not depend on gets zeros.

    Args:
        get_all: Return a tuple over the inputs.
        get_by_list: Return a tuple over the given weights, or over a cell's own. With `get_all`,
            return (inputs, weights).
        sens_param: Take the output's gradient as an extra last argument.

    >>> square = lambda x: x * x
    >>> print(GradOperation()(square)(Tensor([1.0, 3.0])))
    [2. 6.]
    """

    def __init__(
        self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False
    ) -> None:
        self.get_all = checks.boolean("GradOperation", "get_all", get_all)
        self.get_by_list = checks.boolean("GradOperation", "get_by_list", get_by_list)
        self.sens_param = checks.boolean("GradOperation", "sens_param", sens_param)

    def __call__(
        self, fn: Callable[..., Any], weights: Parameter | Iterable[Parameter] | None = None
    ) -> Callable[..., Any]:
        fn = _on_labkit_tensors("GradOperation", fn)
        if self.get_by_list and weights is None:
            expected = "a Cell, unless 'weights' are given"
            weights = checks.instance("GradOperation", "fn", fn, Cell, expected).trainable_params()
        elif not self.get_by_list and weights is not None:
            refuse("GradOperation gives no gradients of 'weights' without get_by_list=True.")
            weights = None
        chosen = _as_weights(weights)

        def gradient_function(*args: Any, **kwargs: Any) -> Any:
            of_inputs, of_weights = self._differentiate(fn, chosen, args, kwargs)
            if not self.get_by_list:
                return of_inputs if self.get_all else of_inputs[0]
            by_list = of_weights[0] if isinstance(weights, Parameter) else of_weights
            return (of_inputs, by_list) if self.get_all else by_list

        return gradient_function

    def _differentiate(
        self,
        fn: Callable[..., Any],
        weights: ParameterTuple,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        args, sens = _split_off_sens(args, kwargs, self.sens_param)
        given = [*args, *kwargs.values()]
        count = len(given) if self.get_all else 0 if self.get_by_list else 1
        if not (self.get_all or self.get_by_list):
            _check_input("GradOperation", "the first input", next(iter(given), None))
        forward = recorded_pass(fn, args, kwargs, given[:count])
        places = [place for place in places_of(given)[:count] if place is not None]
        return _gradients(forward, places, weights, sens)


def value_and_grad(
    fn: Callable[..., Any],
    grad_position: int | tuple[int, ...] | None = 0,
    weights: Parameter | Iterable[Parameter] | None = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Callable[..., tuple[Any, Any]]:
    """Turn a function or cell into one that gives (its output, its gradients).

    Args:
        grad_position: Which inputs to differentiate by. Several give a tuple.
        weights: Which parameters to differentiate by. With inputs too, gradients are a pair.
        has_aux: Differentiate only the first of the function's outputs.
        return_ids: Give each gradient as (input's position or parameter's name, gradient).
        sens_param: Take the output's gradient as an extra last argument.

    >>> w = Parameter([3.0], "w")
    >>> loss, (of_w,) = value_and_grad(lambda x: (w * x) ** 2, None, [w])(Tensor([2.0]))
    >>> loss.item(), of_w.item()
    (36.0, 24.0)
    """
    owner = "grad"
    fn, chosen = _on_labkit_tensors(owner, fn), _as_weights(weights)
    for name, flag in {
        "has_aux": has_aux,
        "return_ids": return_ids,
        "sens_param": sens_param,
    }.items():
        checks.boolean(owner, name, flag)
    listed = grad_position if isinstance(grad_position, tuple) else (grad_position,)
    positions = (
        []
        if grad_position is None
        else [checks.integer(owner, "grad_position", each, 0) for each in listed]
    )
    if not positions and weights is None:
        raise ValueError("grad: give 'grad_position' or 'weights', or there is nothing to return.")

    def with_gradients(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        args, sens = _split_off_sens(args, kwargs, sens_param)
        given = [*args, *kwargs.values()]
        for position in positions:
            checks.integer(owner, "grad_position", position, maximum=len(given) - 1)
            _check_input(owner, f"input {position}", given[position])
        nested = _is_nested()
        forward = recorded_pass(fn, args, kwargs, [given[each] for each in positions])
        value = forward.output if nested else forward.detached_output()
        if has_aux:
            if not isinstance(value, tuple | list) or len(value) < 2:
                forward.close()
                raise ValueError("grad: with has_aux=True, 'fn' must return two outputs or more.")
            forward.output = forward.output[0]
        places = places_of(given)
        by_input: Any
        by_weight: Any
        by_input, by_weight = _gradients(forward, [places[i] for i in positions], chosen, sens)
        if return_ids:
            by_input = tuple(zip(positions, by_input, strict=True))
            by_weight = tuple(zip((weight.name for weight in chosen), by_weight, strict=True))
        by_input = by_input[0] if len(positions) == 1 else by_input
        by_weight = by_weight[0] if isinstance(weights, Parameter) else by_weight
        if weights is None:
            return value, by_input
        return value, (by_input, by_weight) if positions else by_weight

    return with_gradients


def grad(
    fn: Callable[..., Any],
    grad_position: int | tuple[int, ...] | None = 0,
    weights: Parameter | Iterable[Parameter] | None = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Callable[..., Any]:
    """As `value_and_grad`, giving only the gradients; with `has_aux`, (gradients, other outputs).

    >>> print(grad(grad(lambda x: x**3))(Tensor(2.0)))
    12.0
    """
    both = value_and_grad(fn, grad_position, weights, has_aux, return_ids, sens_param)

    def gradient_function(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, tuple(value[1:])) if has_aux else gradients

    return gradient_function


def get_grad(gradients: tuple[Any, ...], identifier: int | Parameter) -> Tensor:
    """Find an input's or a parameter's gradient in what `grad` gives with `return_ids`."""
    if not isinstance(identifier, int | Parameter):
        expected = "an input's position or a Parameter"
        raise TypeError(checks.complaint("get_grad", "identifier", expected, identifier))
    wanted = identifier.name if isinstance(identifier, Parameter) else identifier
    pending = [checks.instance("get_grad", "gradients", gradients, tuple)]
    for entry in pending:
        if entry and isinstance(entry[0], int | str) and entry[0] == wanted:
            return entry[1]
        pending += [each for each in entry if isinstance(each, tuple)]
    raise RuntimeError(f"get_grad: there is no gradient for {wanted!r}. Was return_ids set?")


def stop_gradient(value: Any) -> Any:
    """Return the same values, through which no gradient flows.

    >>> print(GradOperation()(lambda x: x * stop_gradient(x))(Tensor([3.0])))
    [3.]
    """
    if isinstance(value, Parameter):
        return wrap(value._data.detach().clone())
    return unwrap_all(wrap_all(value), lambda data: wrap(data.detach()))


def _check_input(owner: str, name: str, value: Any) -> None:
    if not isinstance(value, Mutable):
        checks.instance(owner, name, value, Tensor, "a Tensor, or a tuple of them made mutable")


def _as_weights(weights: Parameter | Iterable[Parameter] | None) -> ParameterTuple:
    if isinstance(weights, ParameterTuple):
        return weights
    if weights is None:
        return ParameterTuple(())
    return ParameterTuple([weights] if isinstance(weights, Parameter) else weights)


def _on_labkit_tensors(owner: str, fn: Any) -> Callable[..., Any]:
    if isinstance(fn, torch.nn.Module):
        return as_cell(fn, owner, "fn")
    return checks.function(owner, "fn", fn, "a function or a Cell")


def _split_off_sens(
    args: tuple[Any, ...], kwargs: dict[str, Any], is_expected: bool
) -> tuple[tuple[Any, ...], Any]:
    args = tuple(wrap(arg) if isinstance(arg, torch.Tensor) else arg for arg in args)
    if not is_expected:
        return args, None
    if "sens" in kwargs:
        return args, kwargs.pop("sens")
    if not args:
        raise TypeError("With sens_param=True, pass the output's gradient as the last argument.")
    return args[:-1], args[-1]


def _is_nested() -> bool:
    """Tell whether the gradient being taken will itself be differentiated."""
    return scope.recording and torch.is_grad_enabled()


def _gradients(
    forward: RecordedPass, places: list[Any], weights: ParameterTuple, sens: Any
) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    flat, structure = pytree.tree_flatten(tuple(places))
    inputs = [forward.inputs[place] for place in flat]
    found = forward.gradients(inputs, weights, sens, create_graph=_is_nested())
    given = tracked_in((*forward.args, *forward.kwargs.values())) if flat else []
    likes = [given[place] for place in flat]
    for at, (like, gradient) in enumerate(zip(likes, found, strict=False)):
        if gradient is not None and integers.is_integer(like):
            found[at] = _of_an_integer(like, gradient, forward.output)
    gradients = zeros_for_none(found, [*likes, *(weight._leaf for weight in weights)])
    of_weights = gradients[len(inputs) :]
    if job.size > 1 and weights:
        of_weights = tuple(map(wrap, mirrored([each._data for each in of_weights], weights)))
    return pytree.tree_unflatten(gradients[: len(inputs)], structure), of_weights


def _of_an_integer(like: torch.Tensor, gradient: torch.Tensor, output: Any) -> torch.Tensor:
    """MindSpore drops the fraction, which only a function with a float output can have."""
    keeps_type = is_served() or all(map(integers.is_integer, tensors_in(output)))
    values = gradient.detach().to(like.dtype if keeps_type else torch.float32)
    return integers.with_shadow(values, gradient)
