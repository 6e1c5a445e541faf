"""Packing a band of diagonals into rows, the uppermost first, and unpacking it.

`k` is one diagonal, or the lowest and the highest. `align` says to which side of its row a short
diagonal is pushed: first for those above the main one, then for those below.
"""

from typing import Annotated, Any, Literal, get_args

import torch

from labkit.ops.base import Operator, function
from labkit.ops.forms import calls
from labkit.ops.inputs import IntOrInts
from labkit.ops.settings import words
from labkit.runtime import checks
from labkit.runtime.devices import placed

_Align = Literal["RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"]
_Band = int | tuple[int, ...]


@function
def matrix_diag(
    x: torch.Tensor,
    k: IntOrInts = 0,
    num_rows: int = -1,
    num_cols: int = -1,
    padding_value: Any = 0,
    align: _Align = "RIGHT_LEFT",
) -> torch.Tensor:
    """Make matrices from a packed band. A size of −1 is the least that fits; both, a square."""
    low, high = _ends(k)
    rows, columns = x.size(-1) - min(high, 0), x.size(-1) + max(low, 0)
    if num_rows == num_cols == -1:
        rows = columns = max(rows, columns)
    shape = (rows if num_rows == -1 else num_rows, columns if num_cols == -1 else num_cols)
    filler = placed(padding_value, x.device, x.dtype).reshape(())
    return _unpacked(filler.expand(*x.shape[: -1 - (low < high)], *shape), x, k, align)


@function
def matrix_set_diag(
    x: torch.Tensor, diagonal: torch.Tensor, k: IntOrInts = 0, align: _Align = "RIGHT_LEFT"
) -> torch.Tensor:
    """Return a copy of matrices with a band replaced by a packed one."""
    return _unpacked(x, diagonal, k, align)


@function
def matrix_diag_part(
    x: torch.Tensor, k: IntOrInts = 0, padding_value: Any = 0, align: _Align = "RIGHT_LEFT"
) -> torch.Tensor:
    """Pack a band of each matrix."""
    places, shape = _places(x, k, align)
    filler = placed(padding_value, x.device, x.dtype).reshape(())
    packed = filler.expand(*x.shape[:-2], shape.numel() + 1)
    return packed.index_copy(-1, places, x.flatten(-2))[..., :-1].unflatten(-1, shape)


class _Aligned(Operator):
    align: Annotated[str, words(*get_args(_Align))] = "RIGHT_LEFT"


class MatrixDiagV3(_Aligned):
    """Make matrices by (packed band, k, rows, columns, filler)."""

    compute = calls(matrix_diag, "align")


class MatrixSetDiagV3(_Aligned):
    """Replace a band, by (matrices, packed band, k)."""

    compute = calls(matrix_set_diag, "align")


class MatrixDiagPartV3(_Aligned):
    """Pack a band, by (matrices, k, filler)."""

    compute = calls(matrix_diag_part, "align")


def _ends(k: _Band) -> tuple[int, int]:
    ends = (k,) if isinstance(k, int) else k
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ValueError(
            checks.complaint("matrix_diag", "k", "one diagonal, or (lowest, highest)", k)
        )
    return ends[0], ends[-1]


def _places(x: torch.Tensor, k: _Band, align: str) -> tuple[torch.Tensor, torch.Size]:
    """Return each element's flat place in the packed band, or one past it, and the band's shape."""
    (low, high), rows, columns = _ends(k), x.size(-2), x.size(-1)
    if low <= -rows or high >= columns:
        raise ValueError(f"A matrix of shape {(rows, columns)} has no diagonals {k}.")
    longest, count = min(rows + min(high, 0), columns - max(low, 0)), high - low + 1
    row, column = (
        torch.arange(rows, device=x.device)[:, None],
        torch.arange(columns, device=x.device),
    )
    diagonal = column - row
    length = torch.minimum(rows + diagonal.clamp_max(0), columns - diagonal.clamp_min(0))
    is_right = torch.where(diagonal > 0, align.startswith("RIGHT"), align.endswith("RIGHT"))
    places = (high - diagonal) * longest + row.minimum(column) + is_right * (longest - length)
    places = places.masked_fill((diagonal < low) | (diagonal > high), count * longest)
    return places.flatten(), torch.Size((count, longest) if count > 1 else (longest,))


def _unpacked(x: torch.Tensor, packed: torch.Tensor, k: _Band, align: str) -> torch.Tensor:
    places, shape = _places(x, k, align)
    if packed.shape != (expected := (*x.shape[:-2], *shape)):
        raise ValueError(
            f"The diagonals must be of shape {expected}, but are {tuple(packed.shape)}."
        )
    band = packed.flatten(-len(shape))[..., places.clamp_max(shape.numel() - 1)]
    return torch.where(places < shape.numel(), band, x.flatten(-2)).reshape(x.shape)
