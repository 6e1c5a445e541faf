"""Operators that pass a value on, and show or replace its gradient."""

from collections.abc import Callable
from typing import Any

from labkit.core.hooks import intercept
from labkit.core.tensor import Tensor
from labkit.runtime import checks


class HookBackward:
    """Give `hook_fn` a tuple of the inputs' gradients. What it returns, unless None, flows on.

    `cell_id` only labels the operator.

    >>> from labkit.ops import grad
    >>> hook = HookBackward(lambda gradients: print("passing", gradients[0]))
    >>> _ = grad(lambda x: hook(x) * 3)(Tensor(1.0))
    passing 3.0
    """

    def __init__(self, hook_fn: Callable[..., Any], cell_id: str = "") -> None:
        self.hook_fn = checks.function("HookBackward", "hook_fn", hook_fn)
        self.cell_id = checks.instance("HookBackward", "cell_id", cell_id, str)

    def __call__(self, *inputs: Tensor) -> Any:
        return intercept(inputs[0] if len(inputs) == 1 else inputs, "HookBackward", self.hook_fn)


class InsertGradientOf:
    """Replace a tensor's gradient by `f(gradient)`, unless that is None.

    >>> from labkit.ops import grad
    >>> reverse = InsertGradientOf(lambda gradient: -gradient)
    >>> print(grad(lambda x: reverse(x) * 3)(Tensor(1.0)))
    -3.0
    """

    def __init__(self, f: Callable[[Tensor], Any]) -> None:
        self.f = checks.function("InsertGradientOf", "f", f)

    def __call__(self, x: Tensor) -> Tensor:
        checks.instance("InsertGradientOf", "x", x, Tensor)
        return intercept(x, "InsertGradientOf", lambda gradients: self.f(gradients[0]))
