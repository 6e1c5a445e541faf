"""Letting a `torch.autograd.Function` take labkit tensors.

Its `apply` tracks only torch's, and offers no hook for others. It would run `forward` and never
call `backward`, so a gradient reversal would do nothing, in silence.
"""

from typing import Any

import torch

from labkit.core.tensor import Tensor, wrap_all

# `Function.apply` ends in this class's. Patched here, it serves `f = MyFunction.apply` as well.
_BASE: Any = torch.autograd.Function.__mro__[1]


def _apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
    apply = super(_BASE, cls).apply
    if not any(isinstance(each, Tensor) for each in args):
        return apply(*args, **kwargs)
    return wrap_all(apply(*(e._data if isinstance(e, Tensor) else e for e in args), **kwargs))


def accept_labkit_tensors() -> None:
    _BASE.apply = classmethod(_apply)
