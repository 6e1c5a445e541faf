"""`mint.linalg`."""

import torch

from labkit.compat.served.mint.binding import from_table, publish

_AS_IN_TORCH = {
    "inv": "input",
    "matrix_norm": "A, ord='fro', dim=(-2, -1), keepdim=False, *, dtype=None",
    "norm": "A, ord=None, dim=None, keepdim=False, *, dtype=None",
    "qr": "A, mode='reduced'",
    "vector_norm": "x, ord=2, dim=None, keepdim=False, *, dtype=None",
}

__all__ = publish(globals(), from_table(_AS_IN_TORCH, torch.linalg))
