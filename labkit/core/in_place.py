"""The methods of `Tensor` that end in an underscore. Each is `x[...] = result`, and returns `x`."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from labkit.core.bindings import Wrapper, method
from labkit.core.methods import Methods
from labkit.kernels import arithmetic, method_forms, overloads, random_draws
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


def _bernoulli(x: torch.Tensor, p: Any = 0.5, *, generator: Any = None) -> torch.Tensor:
    return random_draws.bernoulli(x, p, random_draws.source_of(generator))


_add_slices = method(method_forms.index_add, "dim")


def _add_slices_in_place(
    x: Any, indices: Any, y: Any, axis: int, use_lock: bool = True, check_index_bound: bool = True
) -> Any:
    return x.index_add_(axis, indices, y)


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
    index_add_ = _in_place("index_add", _add_slices)
    index_copy_ = _in_place("index_copy", method(method_forms.index_copy))
    put_ = _in_place("put", method(method_forms.put))
    index_fill_ = _in_place("index_fill")
    index_put_ = _in_place("index_put")
    scatter_ = _in_place("scatter")
    scatter_add_ = _in_place("scatter_add", method(overloads.add_elements))
    fill_diagonal_ = _in_place("fill_diagonal")
    copy_ = _in_place("copy", method(_copied))
    fill_ = _in_place("fill", method(_filled))
    zero_ = _in_place("zero", method(lambda x: torch.zeros_like(x)))
    uniform_ = _in_place("uniform", method(random_draws.uniform_like))
    normal_ = _in_place("normal", method(random_draws.normal_like))
    exponential_ = _in_place("exponential", method(random_draws.exponential_like))
    random_ = _in_place("random", method(random_draws.integers_like))
    bernoulli_ = _in_place("bernoulli", method(_bernoulli))

    def index_add(self, *args: Any, **kwargs: Any) -> Any:
        """Add to the listed slices of a copy, by (dim, index, source, *, alpha=1).

        By (indices, y, axis) it adds **in place**, as `ops.index_add` does.
        """
        is_in_place = "y" in kwargs or (bool(args) and isinstance(args[0], Wrapper))
        return (_add_slices_in_place if is_in_place else _add_slices)(self, *args, **kwargs)
