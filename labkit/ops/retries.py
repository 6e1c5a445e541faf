"""A second try at calls that torch refuses and MindSpore takes. The usual call pays nothing."""

import re
from collections.abc import Callable
from typing import Any

import torch

from labkit.core.scope import scope
from labkit.core.tensor import Tensor
from labkit.kernels.arithmetic import WIDE_UNSIGNED, overflowed, signed
from labkit.runtime.torch_internals import pytree

# Runs the kernel with each of its arguments, and each item of a list, passed through a function.
Run = Callable[[Callable[[Any], Any]], Any]
_LACKS_HALVES = re.compile(r"not implemented for '(Half|BFloat16)'|Low precision dtypes")


def retried(
    kernel: Callable[..., Any], inputs: list[Any], options: dict[str, Any], error: Exception
) -> Any:
    """Return the result for converted arguments, or None if no conversion helps."""
    leaves, layout = pytree.tree_flatten((inputs, options), lambda leaf: isinstance(leaf, Tensor))
    if any(isinstance(each, Tensor) for each in leaves):
        return None  # A kernel that is given labkit's own tensor writes to it: not twice.

    def run(convert: Callable[[Any], Any]) -> Any:
        args, kwargs = pytree.tree_unflatten(map(convert, leaves), layout)
        return kernel(*args, **kwargs)

    types = {each.dtype for each in leaves if isinstance(each, torch.Tensor)}
    floats = {dtype for dtype in types if dtype.is_floating_point}
    unsigned = types.intersection(WIDE_UNSIGNED)
    try:
        if len(floats) > 1 and scope.precision is not None:  # Such as a constant in a half cell.
            return run(_converting(floats, scope.precision.dtype))
        if len(floats) == 1 and "without overflow" in str(error):
            return run(lambda each: overflowed(each, *floats))
        if len(floats) == 1 and _LACKS_HALVES.search(str(error)):
            return _in_float32(run, *floats)
        if len(unsigned) == 1 and isinstance(error, RuntimeError):
            return _on_signed_integers(run, *unsigned)
    except (RuntimeError, IndexError, TypeError):
        pass  # The first error is about what the caller gave.
    return None


def _converting(types: set[torch.dtype], target: torch.dtype) -> Callable[[Any], Any]:
    return lambda x: x.to(target) if isinstance(x, torch.Tensor) and x.dtype in types else x


def _in_float32(run: Run, half: torch.dtype) -> Any:
    """Torch has no linear algebra in half precision."""
    return pytree.tree_map(
        _converting({torch.float32}, half), run(_converting({half}, torch.float32))
    )


def _on_signed_integers(run: Run, unsigned: torch.dtype) -> Any:
    """Compute in int64, since torch has few kernels for uint16, uint32 and uint64."""

    def narrowed(x: Any) -> Any:
        is_unsigned = isinstance(x, torch.Tensor) and x.dtype is unsigned
        return signed(x).clamp_max(2**15 - 1).short() if is_unsigned else x

    def restored(result: Any, sample: Any) -> Any:
        follows_input = isinstance(sample, torch.Tensor) and sample.dtype is torch.int16
        return result.to(unsigned) if follows_input else result

    # No index or count is int16, so a run in that type shows which results have the input's.
    return pytree.tree_map(restored, run(signed), run(narrowed))
