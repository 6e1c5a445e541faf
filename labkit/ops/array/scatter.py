"""Writing at the places that indices name: into a variable, a copy, or a new tensor.

Of several updates that overwrite one place, the last wins on the CPU, and any one on a GPU.
`use_locking` has no effect, since operators run one after another.
"""

from collections.abc import Callable

import torch

from labkit.core.tensor import Tensor
from labkit.kernels import selection
from labkit.kernels.selection import Combination
from labkit.ops.array.assignment import overwrite
from labkit.ops.base import Operator, function
from labkit.ops.forms import Function, calls, published
from labkit.ops.inputs import Integers, Ints
from labkit.runtime import checks

_VERBS = {
    "update": "Overwrite",
    "add": "Add to",
    "sub": "Subtract from",
    "mul": "Multiply",
    "div": "Divide",
    "min": "Lower",
    "max": "Raise",
}


def _changing(name: str, how: Combination, write: Callable[..., torch.Tensor]) -> Function:
    def kernel(
        input_x: Tensor, indices: Integers, updates: torch.Tensor, use_locking: bool = False
    ) -> torch.Tensor:
        changed = write(name, input_x._stored, indices, updates, how)
        overwrite(input_x, changed)
        return changed

    places = "rows, by number" if write is selection.scatter else "slices, by coordinates"
    return published(kernel, name, f"{_VERBS[how]} a variable's {places}, in place.")


def _by_rows(how: Combination) -> Function:
    return _changing(f"scatter_{how}", how, selection.scatter)


def _by_coordinates(how: Combination) -> Function:
    return _changing(f"scatter_nd_{how}", how, selection.scatter_nd)


def _on_a_copy(how: Combination) -> Function:
    name = f"tensor_scatter_{how}"

    def kernel(input_x: torch.Tensor, indices: Integers, updates: torch.Tensor) -> torch.Tensor:
        return selection.scatter_nd(name, input_x, indices, updates, how)

    return published(kernel, name, f"{_VERBS[how]} slices of a copy, by coordinates.")


scatter_update = _by_rows("update")
scatter_add = _by_rows("add")
scatter_sub = _by_rows("sub")
scatter_mul = _by_rows("mul")
scatter_div = _by_rows("div")
scatter_min = _by_rows("min")
scatter_max = _by_rows("max")

scatter_nd_update = _by_coordinates("update")
scatter_nd_add = _by_coordinates("add")
scatter_nd_sub = _by_coordinates("sub")
scatter_nd_mul = _by_coordinates("mul")
scatter_nd_div = _by_coordinates("div")
scatter_nd_min = _by_coordinates("min")
scatter_nd_max = _by_coordinates("max")

tensor_scatter_update = _on_a_copy("update")
tensor_scatter_add = _on_a_copy("add")
tensor_scatter_sub = _on_a_copy("sub")
tensor_scatter_mul = _on_a_copy("mul")
tensor_scatter_div = _on_a_copy("div")
tensor_scatter_min = _on_a_copy("min")
tensor_scatter_max = _on_a_copy("max")


@function
def scatter_nd(indices: Integers, updates: torch.Tensor, shape: Ints) -> torch.Tensor:
    """Add slices into zeros, at the coordinates along the last axis of `indices`."""
    if any(size < 1 for size in shape):
        raise ValueError(checks.complaint("scatter_nd", "shape", "sizes above 0", shape))
    return selection.scatter_nd("scatter_nd", updates.new_zeros(shape), indices, updates, "add")


class ScatterNd(Operator):
    """Add slices into zeros, by (coordinates, updates, shape)."""

    compute = calls(scatter_nd)


class _InPlace(Operator):
    use_locking: bool = False


class ScatterNonAliasingAdd(Operator):
    """Add to a variable's slices, by coordinates."""

    compute = calls(scatter_nd_add)


class ScatterUpdate(_InPlace):
    """Overwrite a variable's rows, by (variable, row numbers, updates)."""

    use_locking: bool = True
    compute = calls(scatter_update)


class ScatterAdd(_InPlace):
    """Add to a variable's rows, by (variable, row numbers, updates)."""

    compute = calls(scatter_add)


class ScatterSub(_InPlace):
    """Subtract from a variable's rows, by (variable, row numbers, updates)."""

    compute = calls(scatter_sub)


class ScatterMul(_InPlace):
    """Multiply a variable's rows, by (variable, row numbers, updates)."""

    compute = calls(scatter_mul)


class ScatterDiv(_InPlace):
    """Divide a variable's rows, by (variable, row numbers, updates)."""

    compute = calls(scatter_div)


class ScatterMin(_InPlace):
    """Lower a variable's rows, by (variable, row numbers, updates)."""

    compute = calls(scatter_min)


class ScatterMax(_InPlace):
    """Raise a variable's rows, by (variable, row numbers, updates)."""

    compute = calls(scatter_max)


class ScatterNdUpdate(_InPlace):
    """Overwrite a variable's slices, by (variable, coordinates, updates)."""

    use_locking: bool = True
    compute = calls(scatter_nd_update)


class ScatterNdAdd(_InPlace):
    """Add to a variable's slices, by (variable, coordinates, updates)."""

    compute = calls(scatter_nd_add)


class ScatterNdSub(_InPlace):
    """Subtract from a variable's slices, by (variable, coordinates, updates)."""

    compute = calls(scatter_nd_sub)


class ScatterNdMul(_InPlace):
    """Multiply a variable's slices, by (variable, coordinates, updates)."""

    compute = calls(scatter_nd_mul)


class ScatterNdDiv(_InPlace):
    """Divide a variable's slices, by (variable, coordinates, updates)."""

    compute = calls(scatter_nd_div)


class ScatterNdMin(_InPlace):
    """Lower a variable's slices, by (variable, coordinates, updates)."""

    compute = calls(scatter_nd_min)


class ScatterNdMax(_InPlace):
    """Raise a variable's slices, by (variable, coordinates, updates)."""

    compute = calls(scatter_nd_max)


class TensorScatterUpdate(Operator):
    """Overwrite slices of a copy, by (x, coordinates, updates)."""

    compute = calls(tensor_scatter_update)


class TensorScatterAdd(Operator):
    """Add to slices of a copy, by (x, coordinates, updates)."""

    compute = calls(tensor_scatter_add)


class TensorScatterSub(Operator):
    """Subtract from slices of a copy, by (x, coordinates, updates)."""

    compute = calls(tensor_scatter_sub)


class TensorScatterMul(Operator):
    """Multiply slices of a copy, by (x, coordinates, updates)."""

    compute = calls(tensor_scatter_mul)


class TensorScatterDiv(Operator):
    """Divide slices of a copy, by (x, coordinates, updates)."""

    compute = calls(tensor_scatter_div)


class TensorScatterMin(Operator):
    """Lower slices of a copy, by (x, coordinates, updates)."""

    compute = calls(tensor_scatter_min)


class TensorScatterMax(Operator):
    """Raise slices of a copy, by (x, coordinates, updates)."""

    compute = calls(tensor_scatter_max)
