"""Operators, as classes and as functions."""

# Packed, since a line for each name would fill dozens of screens.
# ruff: noqa: I001, RUF022
# fmt: off
from labkit.ops.arithmetic import Add, Mul, Neg, add, mul, neg
from labkit.ops.arrays import (
    Cast, Concat, DType, Fill, Gather, OneHot, OnesLike, Reshape, Shape, Slice, Split, Transpose,
    ZerosLike, cast, fill, split,
)
from labkit.ops.assignment import Assign, AssignAdd, AssignSub, assign, assign_add, assign_sub
from labkit.ops.clipping import clip_by_global_norm, clip_by_norm, clip_by_value
from labkit.ops.composite import HyperMap, Map, MultitypeFuncGraph, depend, jit, partial
from labkit.ops.gradients import GradOperation, grad, stop_gradient, value_and_grad
from labkit.ops.hooks import HookBackward, InsertGradientOf
from labkit.ops.lars import Lars
from labkit.ops.neural import (
    AddN, Dropout, FastGeLU, GeLU, L2Normalize, ResizeBilinear, ResizeNearestNeighbor,
    SoftmaxCrossEntropyWithLogits, Softplus, dropout, gelu,
)
from labkit.ops.primitive import (
    Primitive, PrimitiveWithCheck, PrimitiveWithInfer, constexpr, prim_attr_register,
)
from labkit.ops.reductions import (
    ArgMaxWithValue, ArgMinWithValue, Argmax, Argmin, ReduceMax, ReduceMean, ReduceMin, ReduceSum,
    TopK,
)

__all__ = [
    "Add", "AddN", "ArgMaxWithValue", "ArgMinWithValue", "Argmax", "Argmin", "Assign", "AssignAdd",
    "AssignSub", "Cast", "Concat", "DType", "Dropout", "FastGeLU", "Fill", "Gather", "GeLU",
    "GradOperation", "HookBackward", "HyperMap", "InsertGradientOf", "L2Normalize", "Lars", "Map",
    "Mul", "MultitypeFuncGraph", "Neg", "OneHot", "OnesLike", "Primitive", "PrimitiveWithCheck",
    "PrimitiveWithInfer", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "Reshape",
    "ResizeBilinear", "ResizeNearestNeighbor", "Shape", "Slice", "SoftmaxCrossEntropyWithLogits",
    "Softplus", "Split", "TopK", "Transpose", "ZerosLike", "add", "assign", "assign_add",
    "assign_sub", "cast", "clip_by_global_norm", "clip_by_norm", "clip_by_value", "constexpr",
    "depend", "dropout", "fill", "gelu", "grad", "jit", "mul", "neg", "partial",
    "prim_attr_register", "split", "stop_gradient", "value_and_grad",
]
