"""The forms in which an optimizer is given gradients, and the one that its rule needs."""

from typing import Any

import torch

from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, to_torch
from labkit.kernels.bounds import for_reading, nan_where


def is_sparse(gradient: Any) -> bool:
    """Whether a gradient lists only some rows: a `RowTensor`, or a sparse tensor of torch's."""
    return hasattr(gradient, "dense_shape") or to_torch(gradient).is_sparse


def as_torch(gradient: Any) -> torch.Tensor:
    if isinstance(gradient, Tensor) or not hasattr(gradient, "dense_shape"):
        return to_torch(gradient)
    values, rows = to_torch(gradient.values), to_torch(gradient.indices)
    rows, is_outside = for_reading("RowTensor", values, rows, gradient.dense_shape[0])
    values = values if is_outside is None else nan_where(is_outside.any(), values)
    return values.new_zeros(gradient.dense_shape).index_add_(0, rows, values)


def laid_out_like(owner: str, gradient: torch.Tensor, parameter: Parameter) -> torch.Tensor:
    weight = parameter._leaf
    if gradient.shape != weight.shape:
        raise ValueError(
            f"{owner}: expected a gradient of shape {parameter.shape} for "
            f"'{parameter.name}', but got shape {tuple(gradient.shape)}."
        )
    if gradient.is_sparse:
        gradient = gradient.to_dense()
    if gradient.stride() == weight.stride() and gradient.dtype is weight.dtype:
        return gradient
    return torch.empty_like(weight).copy_(gradient)
