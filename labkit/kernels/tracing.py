"""What is shared by all that records the kernels which torch calls."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from labkit.runtime.torch_internals import (
    count_dispatch_modes,
    current_dispatch_mode,
    declared_arguments,
    is_batched,
    pytree,
)

_READERS = {"numpy", "tolist", "__array__", "__dlpack__", "__repr__", "__format__"}
_BUILDERS = {"tensor", "as_tensor", "asarray", "new_tensor"}  # They read tensors in a list.
_BATCH_NORMS = ("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm")


def is_possible_to_read(x: torch.Tensor) -> bool:
    """An exported graph must hold for other values than these, and `vmap` allows no look."""
    if x.is_meta or torch.compiler.is_compiling() or is_batched(x):
        return False
    return not count_dispatch_modes() or getattr(current_dispatch_mode(), "keeps_checks", False)


class NoticingReads(TorchFunctionMode):
    """Reports tensors whose values leave torch by a way that passes its dispatcher by."""

    def __init__(self, report: Callable[[list[torch.Tensor]], Any]) -> None:
        super().__init__()
        self._report = report

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _READERS:
            self._report(tensors_in(args[:1]))
        elif name in _BUILDERS and (
            listed := tensors_in([e for e in args if type(e) in (tuple, list)])
        ):
            self._report(listed)
        return func(*args, **(kwargs or {}))


def declared_writes(kernel: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
    """Return the arguments whose values a kernel says that it changes."""
    if torch.Tag.inplace_view in kernel.tags:  # It changes a shape, and no values.
        return []
    declared = declared_arguments(kernel)
    given = dict(zip((each.name for each in declared), args, strict=False)) | kwargs
    return tensors_in(
        [given.get(e.name) for e in declared if e.alias_info and e.alias_info.is_write]
    )


def all_writes(kernel: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
    """BatchNorm also moves its statistics, without saying so."""
    if kernel.overloadpacket.__name__ in _BATCH_NORMS and args[5]:
        return tensors_in(args[3:5])
    return declared_writes(kernel, args, kwargs)


def tensors_in(nest: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(nest) if isinstance(leaf, torch.Tensor)]
