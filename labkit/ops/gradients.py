"""Operators that take or block gradients."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from labkit.core.bridge import as_cell
from labkit.core.gradients import recorded_pass, zeros_for_none
from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, unwrap_all, wrap, wrap_all
from labkit.runtime import checks


class GradOperation:
    """Turn a function or cell into the function that gives its gradients.

    By default the result is the gradient of the first input. The backward pass starts from ones
    for every output element. What the output does not depend on gets zeros.

    Args:
        get_all: Return a tuple over the inputs.
        get_by_list: Return a tuple over the given weights; with `get_all`, (inputs, weights).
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
        if not callable(fn):
            raise TypeError(checks.complaint("GradOperation", "fn", "a function or a Cell", fn))
        if self.get_by_list == (weights is None):
            raise ValueError("GradOperation: give 'weights' if, and only if, get_by_list=True.")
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
        args = tuple(wrap(arg) if isinstance(arg, torch.Tensor) else arg for arg in args)
        sens = None
        if self.sens_param and "sens" in kwargs:
            sens = kwargs.pop("sens")
        elif self.sens_param:
            if not args:
                raise TypeError("GradOperation: with sens_param=True, pass the sensitivity last.")
            args, sens = args[:-1], args[-1]
        given = [*args, *kwargs.values()]
        count = len(given) if self.get_all else 0 if self.get_by_list else 1
        if not (self.get_all or self.get_by_list):
            checks.instance("GradOperation", "the first input", next(iter(given), None), Tensor)
        nested = scope.recording and torch.is_grad_enabled()
        forward = recorded_pass(_on_labkit_tensors(fn), args, kwargs, track_inputs=count > 0)
        inputs = forward.inputs[:count]
        found = forward.gradients(inputs, weights, sens, create_graph=nested)
        gradients = zeros_for_none(found, [*inputs, *(weight._leaf for weight in weights)])
        return gradients[: len(inputs)], gradients[len(inputs) :]


def stop_gradient(value: Any) -> Any:
    """Return the same values, through which no gradient flows.

    >>> print(GradOperation()(lambda x: x * stop_gradient(x))(Tensor([3.0])))
    [3.]
    """
    return unwrap_all(wrap_all(value), lambda data: wrap(data.detach()))


def _as_weights(weights: Parameter | Iterable[Parameter] | None) -> ParameterTuple:
    if isinstance(weights, ParameterTuple):
        return weights
    if weights is None:
        return ParameterTuple(())
    return ParameterTuple([weights] if isinstance(weights, Parameter) else weights)


def _on_labkit_tensors(fn: Callable[..., Any]) -> Callable[..., Any]:
    return as_cell(fn, "GradOperation", "fn") if isinstance(fn, torch.nn.Module) else fn
