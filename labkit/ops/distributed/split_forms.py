"""Matrix products and lookups, described so that a strategy can split them.

Each returns None unless it has computed in parts. So does input that the operator will refuse.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch

from labkit.core.parameter import Parameter
from labkit.core.products import multiplied
from labkit.core.tensor import Tensor, wrap
from labkit.kernels.selection import rows_or_zeros
from labkit.ops.distributed.sharding import Labels, Strategy, check_fit, run_split
from labkit.runtime import checks, dtypes


def product(
    owner: str, strategy: Strategy, a: Tensor, b: Tensor, transposes: tuple[bool, bool]
) -> Tensor | None:
    _check(owner, strategy, a, b)
    is_flipped_a, is_flipped_b = transposes
    if a.shape[-2 if is_flipped_a else -1] != b.shape[-1 if is_flipped_b else -2]:
        return None
    labels_a = (*_batch_labels(a, b, "a"), *(("k", "m") if is_flipped_a else ("m", "k")))
    labels_b = (*_batch_labels(b, a, "b"), *(("n", "k") if is_flipped_b else ("k", "n")))
    batch = tuple(f"batch {number}" for number in range(max(a.ndim, b.ndim) - 2, 0, -1))

    def kernel(place: Mapping[str, int], x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        x, y = x.mT if is_flipped_a else x, y.mT if is_flipped_b else y
        return multiplied(owner, torch.matmul, x, y)

    inputs = (a, labels_a, strategy[0]), (b, labels_b, strategy[1])
    return run_split(owner, strategy, kernel, inputs, (*batch, "m", "n"))


def lookup(
    owner: str, strategy: Strategy, table: Tensor, ids: Tensor, axis: int = 0
) -> Tensor | None:
    """An id outside the table gives zeros. The strategy may treat the ids as one long row."""
    flat = wrap(ids._data.long().reshape(-1))
    _check(owner, strategy, table, flat if len(strategy[-1:] and strategy[-1]) == 1 else ids)
    labels = tuple(f"table {number}" for number in range(table.ndim))

    def kernel(place: Mapping[str, int], part: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        first = place.get(labels[axis], 0) * part.shape[axis]
        return rows_or_zeros(part.movedim(axis, 0), wanted - first).movedim(0, axis)

    inputs = (table, labels, strategy[0]), (flat, ("ids",), (math.prod(strategy[1]),))
    rows = run_split(owner, strategy, kernel, inputs, (*labels[:axis], "ids", *labels[axis + 1 :]))
    shape = (*table.shape[:axis], *ids.shape, *table.shape[axis + 1 :])
    return None if rows is None else wrap(rows._data.reshape(shape))


def is_lookup(inputs: tuple[Any, ...]) -> bool:
    """Tell whether they are a table, ids and an int."""
    return (
        len(inputs) == 3
        and isinstance(inputs[0], Tensor)
        and isinstance(inputs[1], Tensor)
        and inputs[1].dtype in (dtypes.int32, dtypes.int64)
        and checks.is_int(inputs[2])
    )


def _check(owner: str, strategy: Strategy, *tensors: Tensor) -> None:
    if [len(cuts) for cuts in strategy] != [each.ndim for each in tensors]:
        shapes = " and ".join(str(each.shape) for each in tensors)
        raise ValueError(
            f"{owner}: the strategy {strategy} needs a number for each axis of its two inputs, of "
            f"the shapes {shapes}."
        )
    check_fit(owner, strategy, tensors)


def _batch_labels(x: Tensor, other: Tensor, name: str) -> Labels:
    """An axis that is broadcast has a label of its own."""

    def is_broadcast(number: int) -> bool:
        is_longer = number + 2 <= other.ndim and other.shape[-2 - number] != 1
        return x.shape[-2 - number] == 1 and (is_longer or isinstance(x, Parameter))

    numbers = range(x.ndim - 2, 0, -1)
    return tuple(f"{name if is_broadcast(number) else 'batch'} {number}" for number in numbers)
