"""Running a cell in another floating-point type than that of its stored weights."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch

from labkit.core.scope import in_precision, scope
from labkit.core.tensor import Tensor, wrap
from labkit.core.torch_calls import autocast
from labkit.runtime.torch_internals import pytree

if TYPE_CHECKING:
    from labkit.core.cell import Cell


@dataclasses.dataclass(frozen=True)
class Precision:
    """The types that a cell computes in. Its parts inherit them, but for `exceptions`."""

    dtype: torch.dtype  # Inputs are converted to it, and parameters read as it.
    products: torch.dtype  # That of `@`, and of torch's autocast around torch code.
    output: torch.dtype | None = None
    exceptions: tuple[tuple[tuple[type, ...], "Precision"], ...] = ()

    def for_part(self, cell: "Cell") -> "Precision":
        for kinds, precision in self.exceptions:
            if isinstance(cell._module_that_runs, kinds):
                return precision
        return self._inherited

    @functools.cached_property
    def _inherited(self) -> "Precision":
        return dataclasses.replace(self, output=None)


def run_in_precision(cell: "Cell", run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `run` in the cell's own precision, or else in the one that it inherits."""
    precision, around = cell._precision, scope.precision
    if cell._is_exact:
        precision = None
    elif around is not None and not cell._has_own_precision:
        precision = around.for_part(cell)
    if precision is None:
        with in_precision(None):
            return run(*args, **kwargs)
    with in_precision(precision), autocast(None):  # A torch module may be the caller.
        if _converts_inputs(cell, precision, args):
            args = tuple(convert(arg, precision.dtype) for arg in args)
            kwargs = {key: convert(arg, precision.dtype) for key, arg in kwargs.items()}
        output = run(*args, **kwargs)
        return output if precision.output is None else convert(output, precision.output)


def convert(value: Any, dtype: torch.dtype) -> Any:
    """Convert the floating-point tensors of a nest."""
    if isinstance(value, Tensor):
        is_done = value.dtype.torch is dtype or not value.dtype.torch.is_floating_point
        return value if is_done else wrap(value._data.to(dtype))
    if not isinstance(value, tuple | list | dict):
        return value
    leaves, structure = pytree.tree_flatten(value, lambda leaf: isinstance(leaf, Tensor))
    converted = [convert(leaf, dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    if all(new is old for new, old in zip(converted, leaves, strict=True)):
        return value  # The very list or dict, which the cell may be meant to fill.
    return pytree.tree_unflatten(converted, structure)


@contextlib.contextmanager
def lent_to(cell: "Cell", precision: Precision) -> Iterator[None]:
    """Give a cell a precision of its own, for a while."""
    before = cell._precision, cell._has_own_precision
    vars(cell).update(_precision=precision, _has_own_precision=True)
    try:
        yield
    finally:
        vars(cell).update(_precision=before[0], _has_own_precision=before[1])


def _converts_inputs(cell: "Cell", precision: Precision, args: tuple[Any, ...]) -> bool:
    if cell._widens_by_itself and args and isinstance(args[0], Tensor):
        return args[0].dtype.torch is not precision.output  # There and back only costs copies.
    return not cell._only_passes_inputs_on
