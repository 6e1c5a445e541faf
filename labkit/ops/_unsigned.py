"""Computing with uint16, uint32 and uint64, for which torch has few kernels."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from labkit.core.tensor import Tensor
from labkit.kernels.arithmetic import WIDE_UNSIGNED, signed


def on_signed_integers(
    kernel: Callable[..., Any], inputs: list[Any], options: dict[str, Any]
) -> Any:
    """Retry in int64 a call that torch has refused. Return None if that does not help."""
    leaves, layout = pytree.tree_flatten((inputs, options), lambda leaf: isinstance(leaf, Tensor))
    types = {each.dtype for each in leaves if _is_wide(each)}
    # A kernel that is given labkit's own tensor writes to it, and must not run twice.
    if len(types) != 1 or any(isinstance(each, Tensor) for each in leaves):
        return None
    (unsigned,) = types

    def run(convert: Callable[[torch.Tensor], torch.Tensor]) -> Any:
        converted = [convert(each) if _is_wide(each) else each for each in leaves]
        args, kwargs = pytree.tree_unflatten(converted, layout)
        return kernel(*args, **kwargs)

    def restored(result: Any, sample: Any) -> Any:
        follows_input = isinstance(sample, torch.Tensor) and sample.dtype is torch.int16
        return result.to(unsigned) if follows_input else result

    try:
        # No index or count is int16, so a run in that type shows which results have the input's.
        samples = run(lambda x: signed(x).clamp_max(2**15 - 1).short())
        return pytree.tree_map(restored, run(signed), samples)
    except (RuntimeError, IndexError):
        return None


def _is_wide(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in WIDE_UNSIGNED
