"""Letting a `torch.autograd.Function` take labkit tensors.

Its `apply` tracks only torch's, and offers no hook for others. It would run `forward` and never
call `backward`, so a gradient reversal would do nothing, in silence.
"""

from typing import Any

from labkit.core.tensor import Tensor, wrap_all
from labkit.runtime.torch_internals import FunctionBase


def _apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
    apply = super(FunctionBase, cls).apply
    if not any(isinstance(each, Tensor) for each in args):
        return apply(*args, **kwargs)
    return wrap_all(apply(*(e._data if isinstance(e, Tensor) else e for e in args), **kwargs))


def accept_labkit_tensors() -> None:
    """Patched in the base, it serves an earlier `f = MyFunction.apply` as well."""
    FunctionBase.apply = classmethod(_apply)
