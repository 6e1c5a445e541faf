"""Clear errors for tensor operations that have failed, or would go wrong silently."""

import re
import traceback
from typing import Any

import torch

from labkit.core.scope import scope


def refuse_within_autograd_function(tensor_type: type) -> None:
    """`Function.apply` hands a labkit tensor to `forward` untracked, which cuts its gradient."""
    if not scope.recording or torch.compiler.is_compiling():
        return
    for frame, _ in traceback.walk_stack(None):
        is_apply = frame.f_code is torch.autograd.Function.apply.__code__
        if is_apply and any(isinstance(arg, tensor_type) for arg in frame.f_locals["args"]):
            raise TypeError(
                "A torch.autograd.Function needs torch tensors: write "
                "Tensor(MyFunction.apply(x.astorch()))."
            )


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
