"""Clear errors for tensor operations that have failed."""

import re
from typing import Any

import torch


def explain_shapes(symbol: str, left: Any, right: Any, error: RuntimeError) -> None:
    shapes = [tuple(getattr(side, "shape", ())) for side in (left, right)]
    try:
        if symbol == "@":
            torch.matmul(*(torch.empty(shape, device="meta") for shape in shapes))
        else:
            torch.broadcast_shapes(*shapes)
    except RuntimeError:
        need = "inner sizes that match" if symbol == "@" else "shapes that broadcast"
        raise ValueError(
            f"'{symbol}' needs {need}, but got {shapes[0]} and {shapes[1]}."
        ) from error


def explain_axis(data: torch.Tensor, error: IndexError) -> None:
    """Raise ValueError, as MindSpore does, where torch has found no such axis."""
    if axis := re.match(r"Dimension out of range .* but got (-?\d+)", str(error)):
        raise ValueError(f"A tensor of shape {tuple(data.shape)} has no axis {axis[1]}.") from error
