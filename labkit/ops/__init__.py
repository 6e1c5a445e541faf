"""Operators, as classes and as functions."""

# Packed, since a line for each name would fill dozens of screens.
# ruff: noqa: I001, RUF022
# fmt: off
from labkit.ops.arithmetic import Add, Mul, Neg, add, mul, neg
from labkit.ops.assignment import Assign, AssignAdd, AssignSub, assign, assign_add, assign_sub
from labkit.ops.blocks import (
    BatchToSpace, BatchToSpaceND, DepthToSpace, SpaceToBatch, SpaceToBatchND, SpaceToDepth,
    batch_to_space_nd, pixel_shuffle, pixel_unshuffle, space_to_batch_nd,
)
from labkit.ops.clipping import clip_by_global_norm, clip_by_norm, clip_by_value
from labkit.ops.composite import HyperMap, Map, MultitypeFuncGraph, depend, jit, partial
from labkit.ops.creation import (
    Eps, Eye, Fill, FillV2, LinSpace, Meshgrid, OneHot, Ones, OnesLike, Range, Zeros, ZerosLike,
    arange, eye, fill, full, full_like, linspace, logspace, meshgrid, one_hot, ones, ones_like,
    range, sequence_mask, zeros, zeros_like,
)
from labkit.ops.description import (
    Cast, DType, Identity, InvertPermutation, IsInstance, IsSubClass, Rank, SameTypeShape,
    ScalarCast, ScalarToArray, ScalarToTensor, Shape, Size, TensorShape, TupleToArray, cast, dtype,
    dyn_shape, identity, mixed_precision_cast, numel, rank, scalar_cast, scalar_to_array,
    scalar_to_tensor, shape, size, tuple_to_array,
)
from labkit.ops.diagonals import (
    Diag, DiagPart, MatrixBandPart, Tril, Triu, diag, diag_embed, diagflat, diagonal,
    matrix_band_part, tril, triu,
)
from labkit.ops.gradients import GradOperation, grad, stop_gradient, value_and_grad
from labkit.ops.hooks import HookBackward, InsertGradientOf
from labkit.ops.joining import (
    Concat, ParallelConcat, Split, SplitV, Stack, Unstack, cat, chunk, column_stack, concat, dsplit,
    dstack, hsplit, hstack, split, stack, tensor_split, unbind, unstack, vsplit, vstack,
)
from labkit.ops.lars import Lars
from labkit.ops.margins import MirrorPad, Pad, PadV3, Padding, pad, padding
from labkit.ops.neural import (
    AddN, Dropout, FastGeLU, GeLU, L2Normalize, ResizeBilinear, ResizeNearestNeighbor,
    SoftmaxCrossEntropyWithLogits, Softplus, dropout, gelu,
)
from labkit.ops.picking import (
    EmbeddingLookup, Gather, GatherD, GatherNd, MaskedFill, MaskedSelect, NonZero, Select,
    SparseGatherV2, Unique, UniqueWithPad, argwhere, gather, gather_d, gather_elements, gather_nd,
    index_select, masked_fill, masked_select, nonzero, select, unique, unique_consecutive,
    unique_with_pad, where,
)
from labkit.ops.primitive import (
    Primitive, PrimitiveWithCheck, PrimitiveWithInfer, constexpr, prim_attr_register,
)
from labkit.ops.reductions import (
    ArgMaxWithValue, ArgMinWithValue, Argmax, Argmin, ReduceMax, ReduceMean, ReduceMin, ReduceSum,
    TopK,
)
from labkit.ops.scattering import (
    ScatterAdd, ScatterDiv, ScatterMax, ScatterMin, ScatterMul, ScatterNd, ScatterNdAdd,
    ScatterNdDiv, ScatterNdMax, ScatterNdMin, ScatterNdMul, ScatterNdSub, ScatterNdUpdate,
    ScatterNonAliasingAdd, ScatterSub, ScatterUpdate, TensorScatterAdd, TensorScatterDiv,
    TensorScatterMax, TensorScatterMin, TensorScatterMul, TensorScatterSub, TensorScatterUpdate,
    scatter_add, scatter_div, scatter_max, scatter_min, scatter_mul, scatter_nd, scatter_nd_add,
    scatter_nd_div, scatter_nd_max, scatter_nd_min, scatter_nd_mul, scatter_nd_sub,
    scatter_nd_update, scatter_sub, scatter_update, tensor_scatter_add, tensor_scatter_div,
    tensor_scatter_max, tensor_scatter_min, tensor_scatter_mul, tensor_scatter_sub,
    tensor_scatter_update,
)
from labkit.ops.segments import (
    IndexAdd, IndexFill, InplaceAdd, InplaceSub, InplaceUpdate, TensorScatterElements,
    UnsortedSegmentMax, UnsortedSegmentMin, UnsortedSegmentProd, UnsortedSegmentSum, index_add,
    index_fill, inplace_add, inplace_sub, inplace_update, scatter, tensor_scatter_elements,
    unsorted_segment_max, unsorted_segment_min, unsorted_segment_prod, unsorted_segment_sum,
)
from labkit.ops.shaping import (
    BroadcastTo, ExpandDims, Flatten, Reshape, Squeeze, Tile, Transpose, atleast_1d, atleast_2d,
    atleast_3d, broadcast_to, expand, expand_dims, flatten, moveaxis, movedim, permute, ravel,
    repeat_elements, repeat_interleave, reshape, squeeze, swapaxes, swapdims, t, tile, transpose,
    unsqueeze,
)
from labkit.ops.slicing import (
    ReverseSequence, ReverseV2, Roll, Slice, StridedSlice, flip, fliplr, flipud, narrow, reverse,
    reverse_sequence, roll, rot90, slice, strided_slice,
)

__all__ = [
    "Add", "AddN", "ArgMaxWithValue", "ArgMinWithValue", "Argmax", "Argmin", "Assign", "AssignAdd",
    "AssignSub", "BatchToSpace", "BatchToSpaceND", "BroadcastTo", "Cast", "Concat", "DType",
    "DepthToSpace", "Diag", "DiagPart", "Dropout", "EmbeddingLookup", "Eps", "ExpandDims", "Eye",
    "FastGeLU", "Fill", "FillV2", "Flatten", "Gather", "GatherD", "GatherNd", "GeLU",
    "GradOperation", "HookBackward", "HyperMap", "Identity", "IndexAdd", "IndexFill", "InplaceAdd",
    "InplaceSub", "InplaceUpdate", "InsertGradientOf", "InvertPermutation", "IsInstance",
    "IsSubClass", "L2Normalize", "Lars", "LinSpace", "Map", "MaskedFill", "MaskedSelect",
    "MatrixBandPart", "Meshgrid", "MirrorPad", "Mul", "MultitypeFuncGraph", "Neg", "NonZero",
    "OneHot", "Ones", "OnesLike", "Pad", "PadV3", "Padding", "ParallelConcat", "Primitive",
    "PrimitiveWithCheck", "PrimitiveWithInfer", "Range", "Rank", "ReduceMax", "ReduceMean",
    "ReduceMin", "ReduceSum", "Reshape", "ResizeBilinear", "ResizeNearestNeighbor",
    "ReverseSequence", "ReverseV2", "Roll", "SameTypeShape", "ScalarCast", "ScalarToArray",
    "ScalarToTensor", "ScatterAdd", "ScatterDiv", "ScatterMax", "ScatterMin", "ScatterMul",
    "ScatterNd", "ScatterNdAdd", "ScatterNdDiv", "ScatterNdMax", "ScatterNdMin", "ScatterNdMul",
    "ScatterNdSub", "ScatterNdUpdate", "ScatterNonAliasingAdd", "ScatterSub", "ScatterUpdate",
    "Select", "Shape", "Size", "Slice", "SoftmaxCrossEntropyWithLogits", "Softplus", "SpaceToBatch",
    "SpaceToBatchND", "SpaceToDepth", "SparseGatherV2", "Split", "SplitV", "Squeeze", "Stack",
    "StridedSlice", "TensorScatterAdd", "TensorScatterDiv", "TensorScatterElements",
    "TensorScatterMax", "TensorScatterMin", "TensorScatterMul", "TensorScatterSub",
    "TensorScatterUpdate", "TensorShape", "Tile", "TopK", "Transpose", "Tril", "Triu",
    "TupleToArray", "Unique", "UniqueWithPad", "UnsortedSegmentMax", "UnsortedSegmentMin",
    "UnsortedSegmentProd", "UnsortedSegmentSum", "Unstack", "Zeros", "ZerosLike", "add", "arange",
    "argwhere", "assign", "assign_add", "assign_sub", "atleast_1d", "atleast_2d", "atleast_3d",
    "batch_to_space_nd", "broadcast_to", "cast", "cat", "chunk", "clip_by_global_norm",
    "clip_by_norm", "clip_by_value", "column_stack", "concat", "constexpr", "depend", "diag",
    "diag_embed", "diagflat", "diagonal", "dropout", "dsplit", "dstack", "dtype", "dyn_shape",
    "expand", "expand_dims", "eye", "fill", "flatten", "flip", "fliplr", "flipud", "full",
    "full_like", "gather", "gather_d", "gather_elements", "gather_nd", "gelu", "grad", "hsplit",
    "hstack", "identity", "index_add", "index_fill", "index_select", "inplace_add", "inplace_sub",
    "inplace_update", "jit", "linspace", "logspace", "masked_fill", "masked_select",
    "matrix_band_part", "meshgrid", "mixed_precision_cast", "moveaxis", "movedim", "mul", "narrow",
    "neg", "nonzero", "numel", "one_hot", "ones", "ones_like", "pad", "padding", "partial",
    "permute", "pixel_shuffle", "pixel_unshuffle", "prim_attr_register", "range", "rank", "ravel",
    "repeat_elements", "repeat_interleave", "reshape", "reverse", "reverse_sequence", "roll",
    "rot90", "scalar_cast", "scalar_to_array", "scalar_to_tensor", "scatter", "scatter_add",
    "scatter_div", "scatter_max", "scatter_min", "scatter_mul", "scatter_nd", "scatter_nd_add",
    "scatter_nd_div", "scatter_nd_max", "scatter_nd_min", "scatter_nd_mul", "scatter_nd_sub",
    "scatter_nd_update", "scatter_sub", "scatter_update", "select", "sequence_mask", "shape",
    "size", "slice", "space_to_batch_nd", "split", "squeeze", "stack", "stop_gradient",
    "strided_slice", "swapaxes", "swapdims", "t", "tensor_scatter_add", "tensor_scatter_div",
    "tensor_scatter_elements", "tensor_scatter_max", "tensor_scatter_min", "tensor_scatter_mul",
    "tensor_scatter_sub", "tensor_scatter_update", "tensor_split", "tile", "transpose", "tril",
    "triu", "tuple_to_array", "unbind", "unique", "unique_consecutive", "unique_with_pad",
    "unsorted_segment_max", "unsorted_segment_min", "unsorted_segment_prod", "unsorted_segment_sum",
    "unsqueeze", "unstack", "value_and_grad", "vsplit", "vstack", "where", "zeros", "zeros_like",
]
