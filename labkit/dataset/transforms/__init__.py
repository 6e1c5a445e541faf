"""Transforms for any kind of column."""

from labkit.dataset.transforms.containers import Compose, RandomApply, RandomChoice, RandomOrder
from labkit.dataset.transforms.containers import flatten_operations as flatten_operations
from labkit.dataset.transforms.shapes import Concatenate, Duplicate, PadEnd, Slice
from labkit.dataset.transforms.values import Fill, Mask, OneHot, Relational, TypeCast, Unique

__all__ = [
    "Compose",
    "Concatenate",
    "Duplicate",
    "Fill",
    "Mask",
    "OneHot",
    "PadEnd",
    "RandomApply",
    "RandomChoice",
    "RandomOrder",
    "Relational",
    "Slice",
    "TypeCast",
    "Unique",
]
