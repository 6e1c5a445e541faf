"""The levels of mixed precision: which parts of a network compute in which type."""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any

import torch

from labkit.core.bridge import as_cell
from labkit.core.cell import Cell
from labkit.core.precision import Precision, lent_to
from labkit.core.scope import forget_passes
from labkit.layers import activations, basic, convolution, normalization, recurrent
from labkit.layers.losses import LossBase
from labkit.runtime import checks, dtypes
from labkit.runtime.torch_internals import TorchLoss

LEVELS = ("O0", "O1", "O2", "O3", "auto")
HALF_TYPES = (dtypes.float16, dtypes.bfloat16)


@dataclasses.dataclass(frozen=True)
class Level:
    """A precision that a network has only while one step, or one Model, runs it."""

    network: Cell
    precision: Precision


def applied(level: Level | None) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if level is None else lent_to(level.network, level.precision)


def get_white_list() -> list[type]:
    """Return the layers that O1 runs in half precision."""
    return [
        *(convolution.Conv1d, convolution.Conv2d, convolution.Conv3d),
        *(convolution.Conv1dTranspose, convolution.Conv2dTranspose, convolution.Conv3dTranspose),
        *(recurrent.RNNCell, recurrent.LSTMCell, recurrent.GRUCell),
        *(basic.Dense, activations.PReLU),
    ]


def get_black_list() -> list[type]:
    """Return the layers that O2 keeps in float32."""
    return [
        normalization.BatchNorm1d,
        normalization.BatchNorm2d,
        normalization.BatchNorm3d,
        normalization.LayerNorm,
    ]


def half_only_in(
    network: Cell, kinds: Iterable[type], half: torch.dtype, products: bool
) -> Precision:
    """Return float32, but for these layers; with `products`, also for `@` and torch's code."""
    listed = (tuple(kinds), Precision(half, half, output=torch.float32))
    return _for_root(
        network, Precision(torch.float32, half if products else torch.float32, None, (listed,))
    )


def half_except_in(network: Cell, kinds: Iterable[type], half: torch.dtype) -> Precision:
    """Return half precision, but for these layers and for losses."""
    listed = (tuple(kinds), Precision(torch.float32, torch.float32, output=half))
    return _for_root(network, Precision(half, half, None, (listed,)))


def auto_mixed_precision(
    network: torch.nn.Module, amp_level: str = "O0", dtype: Any = dtypes.float16
) -> Cell:
    """Make a network run at a level of mixed precision from now on, and return it.

    Its outputs are float32. "auto" is O1 here, and "O0" ends an earlier level. A torch module comes
    back as a cell that runs it.

    >>> from labkit import Tensor, nn
    >>> net = auto_mixed_precision(nn.Dense(1, 1, "ones", has_bias=False), "O2")
    >>> net(Tensor([[2049.0]]))  # float16 has no odd number above 2048.
    Tensor(shape=[1, 1], dtype=Float32, value=[[2048.]])
    """
    owner = "auto_mixed_precision"
    cell = as_cell(network, owner, "network")
    half = checks.one_of(owner, "dtype", dtype, HALF_TYPES).torch
    level = checks.one_of(owner, "amp_level", amp_level, LEVELS)
    if level == "O0":
        return _given(cell, None) if cell._precision and cell._precision.output else cell
    if level in ("O1", "auto"):
        return _given(cell, half_only_in(cell, get_white_list(), half, products=True))
    return _given(cell, half_except_in(cell, get_black_list() if level == "O2" else (), half))


def custom_mixed_precision(
    network: torch.nn.Module,
    *,
    white_list: list[type] | None = None,
    black_list: list[type] | None = None,
    dtype: Any = dtypes.float16,
) -> Cell:
    """As `auto_mixed_precision`: half precision only in `white_list`, or all but `black_list`."""
    owner = "custom_mixed_precision"
    cell = as_cell(network, owner, "network")
    half = checks.one_of(owner, "dtype", dtype, HALF_TYPES).torch
    if (white_list is None) == (black_list is None):
        raise ValueError(f"{owner}: give one of 'white_list' and 'black_list'.")
    name, kinds = ("black_list", black_list) if white_list is None else ("white_list", white_list)
    if not isinstance(kinds, list | tuple) or not all(
        isinstance(kind, type) and issubclass(kind, Cell) for kind in kinds
    ):
        raise TypeError(checks.complaint(owner, name, "a list of Cell classes", kinds))
    if white_list and not any(
        isinstance(part, tuple(kinds)) for part in torch.nn.Module.modules(cell._module_that_runs)
    ):
        raise ValueError(f"{owner}: the network holds none of the layers in 'white_list'.")
    if white_list is None:
        return _given(cell, half_except_in(cell, kinds, half))
    return _given(cell, half_only_in(cell, kinds, half, products=False))


def _for_root(network: Cell, precision: Precision) -> Precision:
    losses = ((LossBase, TorchLoss), Precision(torch.float32, torch.float32))
    precision = dataclasses.replace(precision, exceptions=(*precision.exceptions, losses))
    return dataclasses.replace(precision.for_part(network), output=torch.float32)


def _given(cell: Cell, precision: Precision | None) -> Cell:
    _tell_parts(cell, precision)
    vars(cell).update(_precision=precision, _has_own_precision=precision is not None)
    forget_passes()
    return cell


def _tell_parts(cell: Cell, precision: Precision | None) -> None:
    """Parts may be called directly, as by a method `encode`."""
    for part in cell.name_cells().values():
        if not (part._has_own_precision or part._is_exact):
            own = precision and dataclasses.replace(precision.for_part(part), output=torch.float32)
            vars(part)["_precision"] = own
            _tell_parts(part, own)
