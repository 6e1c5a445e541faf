"""Operators."""

from labkit.ops.clipping import clip_by_global_norm, clip_by_norm, clip_by_value
from labkit.ops.composite import (
    HyperMap,
    Map,
    MultitypeFuncGraph,
    assign,
    assign_add,
    assign_sub,
    depend,
    partial,
)
from labkit.ops.gradients import GradOperation, grad, stop_gradient, value_and_grad
from labkit.ops.hooks import HookBackward, InsertGradientOf
from labkit.ops.lars import Lars

__all__ = [
    "GradOperation",
    "HookBackward",
    "HyperMap",
    "InsertGradientOf",
    "Lars",
    "Map",
    "MultitypeFuncGraph",
    "assign",
    "assign_add",
    "assign_sub",
    "clip_by_global_norm",
    "clip_by_norm",
    "clip_by_value",
    "depend",
    "grad",
    "partial",
    "stop_gradient",
    "value_and_grad",
]
