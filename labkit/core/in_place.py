"""The methods of `Tensor` that end in an underscore. Each is `x[...] = result`, and returns `x`."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from labkit.core.bindings import Wrapper, method
from labkit.core.methods import Methods
from labkit.kernels import arithmetic, random_draws
from labkit.runtime.dtypes import as_dtype


def _in_place(name: str, compute: Callable[..., Any] | None = None) -> Callable[..., Any]:
    def change(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = Wrapper._wrap(self._stored)
        result = (compute or getattr(type(before), name))(before, *args, **kwargs)
        if result.shape != self.shape:
            raise ValueError(f"{name}_: shape {self.shape} cannot hold a result of {result.shape}.")
        if not torch.can_cast(result._data.dtype, before._data.dtype):
            kinds = as_dtype(before._data.dtype), result.dtype
            raise TypeError("{}_: a tensor of {} cannot hold a result of {}.".format(name, *kinds))
        del before  # Otherwise the assignment would see an alias, and copy.
        self[...] = result
        return self

    change.__name__, change.__qualname__ = f"{name}_", f"Tensor.{name}_"
    if like := compute or getattr(Methods, name, None):
        vars(change)["__signature__"] = inspect.signature(like)
    change.__doc__ = f"Do `{name}` in place, under the rules of item assignment."
    return change


def _copied(x: torch.Tensor, src: Any, non_blocking: bool = False) -> torch.Tensor:
    return arithmetic.as_tensor(src, x.dtype, x.device).expand_as(x)


def _filled(x: torch.Tensor, value: Any) -> torch.Tensor:
    return _copied(x, value)


def _uniform(x: torch.Tensor, from_: float = 0, to: float = 1) -> torch.Tensor:
    return torch.empty_like(x).uniform_(from_, to)


def _normal(x: torch.Tensor, mean: float = 0, std: float = 1) -> torch.Tensor:
    return torch.empty_like(x).normal_(mean, std)


def _bernoulli(x: torch.Tensor, p: Any = 0.5) -> torch.Tensor:
    return random_draws.bernoulli(x, p, None)


class InPlaceMethods(Methods):
    __slots__ = ()

    add_ = _in_place("add")
    sub_ = _in_place("sub")
    mul_ = _in_place("mul")
    div_ = _in_place("div")
    floor_divide_ = _in_place("floor_divide")
    remainder_ = _in_place("remainder")
    addmm_ = _in_place("addmm")
    clamp_ = _in_place("clamp")
    exp_ = _in_place("exp")
    log_ = _in_place("log")
    floor_ = _in_place("floor")
    sign_ = _in_place("sign")
    tanh_ = _in_place("tanh")
    sigmoid_ = _in_place("sigmoid")
    erfinv_ = _in_place("erfinv")
    masked_fill_ = _in_place("masked_fill")
    masked_scatter_ = _in_place("masked_scatter")
    index_add_ = _in_place("index_add")
    index_fill_ = _in_place("index_fill")
    index_put_ = _in_place("index_put")
    scatter_ = _in_place("scatter")
    scatter_add_ = _in_place("scatter_add")
    fill_diagonal_ = _in_place("fill_diagonal")
    copy_ = _in_place("copy", method(_copied))
    fill_ = _in_place("fill", method(_filled))
    zero_ = _in_place("zero", method(lambda x: torch.zeros_like(x)))
    uniform_ = _in_place("uniform", method(_uniform))
    normal_ = _in_place("normal", method(_normal))
    bernoulli_ = _in_place("bernoulli", method(_bernoulli))
