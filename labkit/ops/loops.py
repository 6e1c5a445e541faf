"""Loops that MindSpore's compiler can keep rolled up. Here they are plain Python."""

from collections.abc import Callable, Sequence
from typing import Any

from labkit.ops.primitive import Primitive
from labkit.runtime import checks


class _Loop(Primitive):
    def __init__(self) -> None:
        super().__init__(type(self).__name__)


class WhileLoop(_Loop):
    """Replace a value by `loop_func(value)` while `cond_func(value)` holds, and return it."""

    def __call__(
        self, cond_func: Callable[[Any], Any], loop_func: Callable[[Any], Any], init_val: Any
    ) -> Any:
        value = init_val
        while cond_func(value):
            value = loop_func(value)
        return value


class ForiLoop(_Loop):
    """Replace a value by `loop_func(i, value)` for each i from `lower` up to `upper`."""

    def __call__(
        self,
        lower: Any,
        upper: Any,
        loop_func: Callable[[int, Any], Any],
        init_val: Any,
        unroll: bool = True,
    ) -> Any:
        checks.boolean(self.name, "unroll", unroll)
        value = init_val
        for step in range(lower, upper):
            value = loop_func(step, value)
        return value


class Scan(_Loop):
    """Run `carry, y = loop_func(carry, x)` over `xs`, or `length` times. Return (carry, each y)."""

    def __call__(
        self,
        loop_func: Callable[[Any, Any], tuple[Any, Any]],
        init: Any,
        xs: Sequence[Any] | None,
        length: int | None = None,
        unroll: bool = True,
    ) -> tuple[Any, list[Any]]:
        checks.boolean(self.name, "unroll", unroll)
        if xs is None:
            xs = [None] * checks.integer(self.name, "length", length, 0)
        elif length not in (None, len(xs)):
            raise ValueError(checks.complaint(self.name, "length", f"None or {len(xs)}", length))
        carry, outputs = init, []
        for x in xs:
            carry, y = loop_func(carry, x)
            outputs.append(y)
        return carry, outputs
