"""Listing how a network's operators are cut among devices."""

from collections.abc import Callable
from typing import Any

from labkit.core.cell import Cell
from labkit.core.rehearsal import rehearse
from labkit.core.scope import scope
from labkit.core.tensor import Tensor
from labkit.ops.distributed.sharding import calling_cell, noted_splits
from labkit.runtime import checks, parallel
from labkit.runtime.torch_internals import pytree


def shard_strategies(network: Cell, *inputs: Any) -> dict[str, list[list[int]]]:
    """Run a copy of the network, check its strategies, and return them in the order of the calls.

    Each lists into how many parts each axis of each input is cut. `VirtualDataset` stands for the
    network's inputs, and `VirtualOutput` for each array that it computes. An operator that is not
    listed works on each rank's own rows. One process will do, if it declares `device_num`.

    >>> import numpy as np
    >>> from labkit import nn, set_auto_parallel_context
    >>> set_auto_parallel_context(parallel_mode="semi_auto_parallel")
    >>> net = nn.SequentialCell(nn.Dense(4, 6).shard(((1, 1), (2, 1))), nn.ReLU())
    >>> shard_strategies(net, Tensor(np.ones((8, 4), np.float32)))["Default/0/MatMul-op1"]
    [[1, 1], [2, 1]]
    """
    checks.instance("shard_strategies", "network", network, Cell)
    if not parallel.is_automatic():
        raise RuntimeError(
            "shard_strategies: strategies count only in the parallel modes 'semi_auto_parallel' "
            f"and 'auto_parallel', but the mode is '{parallel.mode()}'."
        )
    return strategies_of(network, inputs, {})


def strategies_of(
    network: Any, inputs: tuple[Any, ...], named: dict[str, Any]
) -> dict[str, list[list[int]]]:
    parts = 1 if parallel.is_full_batch() else parallel.declared.get("device_num")
    found: list[tuple[str, Any]] = []

    def by_rows(tensor: Tensor) -> list[int]:
        return [parts, *[1] * (tensor.ndim - 1)]

    def run(copy: Any, /, *args: Any, **kwargs: Any) -> None:
        paths = (
            {id(c): path for path, c in copy.cells_and_names()} if isinstance(copy, Cell) else {}
        )

        def tap(cell: Cell, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            token = calling_cell.set(paths.get(id(cell), calling_cell.get()))
            try:
                return call(*args, **kwargs)
            finally:
                calling_cell.reset(token)

        scope.call_taps += (tap,)  # Until the rehearsal ends.
        given = _arrays_in((args, kwargs))
        with noted_splits() as splits:
            outputs = _arrays_in(copy(*args, **kwargs))
        found.append(("VirtualDataset", list(map(by_rows, given))))
        for split in splits:
            name = "/".join(filter(None, (*split.path.split("."), split.operator)))
            found.append((name, list(map(list, split.strategy))))
        computed = (each for each in outputs if not any(each is one for one in given))
        found.extend(("VirtualOutput", [by_rows(each)]) for each in computed)

    rehearse(run, (network, *inputs), named)
    return {f"Default/{name}-op{number}": cuts for number, (name, cuts) in enumerate(found)}


def _arrays_in(nest: Any) -> list[Tensor]:
    leaves = pytree.tree_leaves(nest, lambda each: isinstance(each, Tensor))
    return [each for each in leaves if isinstance(each, Tensor) and each.ndim]
