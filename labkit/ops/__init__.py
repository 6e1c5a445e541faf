"""Operators, as classes and as functions."""

# Packed, since a line for each name would fill dozens of screens.
# ruff: noqa: I001, RUF022
# fmt: off
from labkit.ops.nn.activations import (
    CeLU, Elu, FastGeLU, GLU, GeLU, HShrink, HSigmoid, HSwish, LogSoftmax, Mish, PReLU, ReLU, ReLU6,
    ReLUV2, SeLU, Sigmoid, SoftShrink, Softmax, Softplus, Softsign, Tanh, celu, elu, fast_gelu,
    gelu, glu, gumbel_softmax, hardshrink, hardsigmoid, hardswish, hardtanh, leaky_relu,
    log_softmax, logsigmoid, mish, prelu, relu, relu6, rrelu, selu, sigmoid, silu, softmax, softmin,
    softplus, softshrink, softsign, swiglu, tanh, tanhshrink, threshold,
)
from labkit.ops.nn.adaptive_pooling import (
    AdaptiveAvgPool2D, AdaptiveAvgPool3D, AdaptiveMaxPool2D, AdaptiveMaxPool3D, adaptive_avg_pool1d,
    adaptive_avg_pool2d, adaptive_avg_pool3d, adaptive_max_pool1d, adaptive_max_pool2d,
    adaptive_max_pool3d,
)
from labkit.ops.optim.adaptive_steps import (
    Adam, AdamNoUpdateParam, AdamWeightDecay, ApplyAdaMax, ApplyAdadelta, ApplyAdagrad,
    ApplyAdagradDA, ApplyAdagradV2, ApplyAdamWithAmsgrad, ApplyCenteredRMSProp, ApplyFtrl,
    ApplyProximalAdagrad, ApplyRMSProp, FusedCastAdamWeightDecay,
)
from labkit.ops.nn.affine import BiasAdd, Dense, bias_add, bidense, dense
from labkit.ops.math.arithmetic import (
    Abs, AccumulateNV2, Add, AddN, Addcdiv, Addcmul, Ceil, Div, DivNoNan, Floor, FloorDiv, FloorMod,
    Fmax, Fmin, Gcd, Heaviside, Inv, Lcm, Lerp, Maximum, Minimum, Mod, Mul, MulNoNan, NanToNum, Neg,
    NextAfter, RealDiv, Reciprocal, Rint, Round, Sign, SquaredDifference, Sub, Trunc, TruncateDiv,
    TruncateMod, Xdivy, abs, absolute, accumulate_n, add, addcdiv, addcmul, addn, ceil, copysign,
    div, divide, floor, floor_div, floor_divide, floor_mod, fmax, fmin, fmod, frac, gcd, heaviside,
    inv, lcm, lerp, maximum, minimum, mul, multiply, nan_to_num, neg, negative, nextafter, positive,
    reciprocal, remainder, round, sgn, sign, sub, subtract, true_divide, trunc, truncate_div,
    truncate_mod, xdivy,
)
from labkit.ops.array.assignment import Assign, AssignAdd, AssignSub, assign, assign_add, assign_sub
from labkit.ops.nn.attention import scaled_dot_product_attention
from labkit.ops.array.bands import (
    MatrixDiagPartV3, MatrixDiagV3, MatrixSetDiagV3, matrix_diag, matrix_diag_part, matrix_set_diag,
)
from labkit.ops.array.blocks import (
    BatchToSpace, BatchToSpaceND, ChannelShuffle, DepthToSpace, SpaceToBatch, SpaceToBatchND,
    SpaceToDepth, batch_to_space_nd, channel_shuffle, pixel_shuffle, pixel_unshuffle,
    space_to_batch_nd,
)
from labkit.ops.random.candidates import (
    ComputeAccidentalHits, LogUniformCandidateSampler, UniformCandidateSampler,
    log_uniform_candidate_sampler, uniform_candidate_sampler,
)
from labkit.ops.math.clipping import clamp, clip, clip_by_global_norm, clip_by_norm, clip_by_value
from labkit.ops.distributed.collectives import (
    AllGather, AllReduce, Broadcast, ReduceOp, ReduceScatter,
)
from labkit.ops.math.complex_numbers import (
    Angle, Complex, ComplexAbs, Conj, ConjugateTranspose, Imag, Polar, Real, adjoint, angle, conj,
    imag, isreal, polar, real, view_as_real,
)
from labkit.ops.composite import (
    Depend, HyperMap, Map, MultitypeFuncGraph, Partial, add_flags, depend, partial,
)
from labkit.ops.nn.convolution import (
    Conv2D, Conv2DBackpropInput, Conv2DTranspose, Conv3D, Conv3DTranspose, DepthwiseConv2dNative,
    conv1d, conv2d, conv3d, conv3d_transpose, conv_transpose2d,
)
from labkit.ops.math.counts import (
    Bincount, ConfusionMatrix, DataFormatDimMap, LowerBound, TrilIndices, TriuIndices, UnravelIndex,
    UpperBound, cartesian_prod, combinations, tril_indices, triu_indices,
)
from labkit.ops.array.creation import (
    Eps, Eye, Fill, FillV2, LinSpace, LogSpace, Meshgrid, OneHot, Ones, OnesLike, Range, Zeros,
    ZerosLike, arange, eps, eye, fill, full, full_like, linspace, logspace, meshgrid, one_hot, ones,
    ones_like, range, sequence_mask, vander, zeros, zeros_like,
)
from labkit.ops.nn.ctc import CTCGreedyDecoder, CTCLoss, CTCLossV2, ctc_greedy_decoder, ctc_loss
from labkit.ops.optim.descent import (
    ApplyAddSign, ApplyGradientDescent, ApplyKerasMomentum, ApplyMomentum, ApplyPowerSign,
    ApplyProximalGradientDescent, FusedWeightScaleApplyMomentum, SGD,
)
from labkit.ops.array.properties import (
    Cast, DType, Identity, InvertPermutation, IsInstance, IsSubClass, Rank, SameTypeShape,
    ScalarCast, ScalarToArray, ScalarToTensor, Shape, Size, TensorShape, TupleToArray, cast,
    deepcopy, dtype, dyn_shape, identity, is_complex, is_floating_point, is_tensor,
    mixed_precision_cast, numel, rank, scalar_cast, scalar_to_array, scalar_to_tensor, shape, size,
    tuple_to_array, type_as,
)
from labkit.ops.image.detection import (
    BoundingBoxDecode, BoundingBoxEncode, CheckValid, IOU, NMSWithMask, NonMaxSuppressionV3,
    ROIAlign, bounding_box_decode, bounding_box_encode, check_valid, iou,
)
from labkit.ops.array.diagonals import (
    Diag, DiagPart, MatrixBandPart, Tril, Triu, block_diag, diag, diag_embed, diagflat, diagonal,
    matrix_band_part, tril, triu,
)
from labkit.ops.nn.dropout import (
    Dropout, Dropout2D, Dropout3D, DropoutDoMask, DropoutGenMask, dropout, dropout1d, dropout2d,
    dropout3d,
)
from labkit.ops.math.elementary import (
    ACos, Acosh, Asin, Asinh, Atan, Atan2, Atanh, Cos, Cosh, Exp, Expm1, Hypot, Log, Log1p, Pow,
    Rsqrt, Sin, Sinc, Sinh, Sqrt, Square, Tan, Xlogy, acos, acosh, arccos, arccosh, arcsin, arcsinh,
    arctan, arctan2, arctanh, asin, asinh, atan, atan2, atanh, cos, cosh, deg2rad, exp, exp2, expm1,
    float_power, hypot, ldexp, log, log10, log1p, log2, logaddexp, logaddexp2, pow, pows, rad2deg,
    rsqrt, sin, sinc, sinh, sqrt, square, tan, xlogy,
)
from labkit.ops.array.fill import (
    FillDiagonal, Fills, IndexAdd, IndexFill, IndexPut, InplaceAdd, InplaceIndexAdd, InplaceSub,
    InplaceUpdate, InplaceUpdateV2, MaskedScatter, TensorScatterElements, diagonal_scatter,
    index_add, index_fill, inplace_add, inplace_index_add, inplace_sub, inplace_update, scatter,
    select_scatter, slice_scatter, tensor_scatter_elements,
)
from labkit.ops.nn.fractional_pooling import fractional_max_pool2d, fractional_max_pool3d
from labkit.ops.autodiff.gradients import (
    GradOperation, get_grad, grad, stop_gradient, value_and_grad,
)
from labkit.ops.guards import Assert, CheckNumerics, IdentityN, StopGradient
from labkit.ops.autodiff.hooks import HookBackward, InsertGradientOf
from labkit.ops.autodiff.jacobians import jacfwd, jacrev, jvp, vjp, vmap
from labkit.ops.array.concatenation import (
    Concat, ParallelConcat, Split, SplitV, Stack, Unstack, cat, chunk, column_stack, concat, dsplit,
    dstack, hsplit, hstack, row_stack, split, stack, tensor_split, unbind, unstack, vsplit, vstack,
)
from labkit.ops.optim.lars import LARSUpdate, Lars
from labkit.ops.math.linear_algebra import (
    Cholesky, CholeskyInverse, CholeskySolve, Cross, LogMatrixDeterminant, MatrixDeterminant,
    MatrixExp, MatrixInverse, MatrixPower, MatrixSolve, MatrixTriangularSolve, Qr, Svd, Trace,
    cholesky, cholesky_inverse, cholesky_solve, cross, det, eig, eigvals, inverse, logdet, lstsq,
    lu_solve, matrix_exp, matrix_power, matrix_solve, pinv, qr, slogdet, svd, trace,
)
from labkit.ops.math.logic import (
    ApproximateEqual, BitwiseAnd, BitwiseOr, BitwiseXor, Equal, EqualCount, Greater, GreaterEqual,
    Invert, IsClose, IsFinite, IsInf, IsNan, LeftShift, Less, LessEqual, LogicalAnd, LogicalNot,
    LogicalOr, LogicalXor, NotEqual, PopulationCount, RightShift, approximate_equal, bitwise_and,
    bitwise_left_shift, bitwise_or, bitwise_right_shift, bitwise_xor, eq, equal, ge, greater,
    greater_equal, gt, invert, isclose, isfinite, isinf, isnan, isneginf, isposinf, le, less,
    less_equal, logical_and, logical_not, logical_or, logical_xor, lt, ne, not_equal,
    population_count, signbit,
)
from labkit.ops.nn.loss_functions import (
    binary_cross_entropy, binary_cross_entropy_with_logits, cosine_similarity, cross_entropy,
    gaussian_nll_loss, huber_loss, kl_div, l1_loss, mse_loss, multilabel_soft_margin_loss, nll_loss,
    smooth_l1_loss, soft_margin_loss,
)
from labkit.ops.nn.losses import (
    BCEWithLogitsLoss, BinaryCrossEntropy, KLDivLoss, NLLLoss, SigmoidCrossEntropyWithLogits,
    SmoothL1Loss, SoftMarginLoss, SoftmaxCrossEntropyWithLogits,
    SparseSoftmaxCrossEntropyWithLogits,
)
from labkit.ops.nn.margin_losses import (
    MultiMarginLoss, MultilabelMarginLoss, TripletMarginLoss, cosine_embedding_loss,
    hinge_embedding_loss, margin_ranking_loss, multi_margin_loss, multilabel_margin_loss,
    triplet_margin_loss,
)
from labkit.ops.nn.normalization import (
    BatchNorm, L2Normalize, LRN, LayerNorm, RmsNorm, batch_norm, group_norm, layer_norm, lrn,
    rms_norm,
)
from labkit.ops.math.norms import (
    Cdist, EuclideanNorm, L2Loss, LpNorm, Pdist, Renorm, SquareSumAll, cdist, dist, matrix_norm,
    norm, pdist, renorm, vector_norm,
)
from labkit.ops.autodiff.overflow import (
    FloatStatus, NPUAllocFloatStatus, NPUClearFloatStatus, NPUClearFloatStatusV2, NPUGetFloatStatus,
    NPUGetFloatStatusV2,
)
from labkit.ops.array.pads import MirrorPad, Pad, PadV3, Padding, mirror_pad, pad, padding
from labkit.ops.image.patches import (
    Col2Im, ExtractImagePatches, ExtractVolumePatches, Im2Col, col2im, deformable_conv2d, fold,
    unfold,
)
from labkit.ops.array.gather import (
    EmbeddingLookup, Gather, GatherD, GatherNd, MaskedFill, MaskedSelect, NonZero, Select,
    SparseGatherV2, Unique, UniqueConsecutive, UniqueWithPad, argwhere, embedding, gather, gather_d,
    gather_elements, gather_nd, index_select, is_nonzero, masked_fill, masked_select, nonzero,
    select, take, unique, unique_consecutive, unique_with_pad, where,
)
from labkit.ops.nn.pooling import (
    AvgPool, AvgPool3D, MaxPool, MaxPool3D, MaxPool3DWithArgmax, MaxPoolWithArgmax,
    MaxPoolWithArgmaxV2, avg_pool1d, avg_pool2d, avg_pool3d, lp_pool1d, lp_pool2d, max_pool2d,
    max_pool3d,
)
from labkit.ops.primitive import (
    Primitive, PrimitiveWithCheck, PrimitiveWithInfer, constexpr, prim_attr_register,
)
from labkit.ops.math.products import (
    BatchMatMul, Einsum, Ger, MatMul, addbmm, addmm, addmv, addr, baddbmm, batch_dot, bmm, dot,
    einsum, ger, inner, kron, matmul, mm, mv, outer, tensor_dot, vecdot,
)
from labkit.ops.array.sort import (
    Bucketize, InTopK, NthElement, SearchSorted, Sort, TopK, argsort, bucketize, intopk, msort,
    searchsorted, sort, top_k, topk,
)
from labkit.ops.nn.recurrent import BasicLSTMCell, DynamicGRUV2, DynamicRNN, LSTM
from labkit.ops.math.reductions import (
    ArgMaxWithValue, ArgMinWithValue, Argmax, Argmin, CountNonZero, CumProd, CumSum, Cummax, Cummin,
    CumulativeLogsumexp, ReduceAll, ReduceAny, ReduceMax, ReduceMean, ReduceMin, ReduceProd,
    ReduceStd, ReduceSum, all, amax, amin, aminmax, any, argmax, argmin, count_nonzero, cummax,
    cummin, cumprod, cumsum, logcumsumexp, logsumexp, max, mean, min, nanmean, nansum, prod,
    reduce_max, reduce_mean, reduce_min, reduce_sum, std, std_mean, sum, var, var_mean,
)
from labkit.ops.summaries import (
    HistogramSummary, ImageSummary, Print, ScalarSummary, TensorSummary, print_,
)
from labkit.ops.image.resize import (
    ResizeBicubic, ResizeBilinear, ResizeBilinearV2, ResizeLinear1D, ResizeNearestNeighbor,
    ResizeNearestNeighborV2, UpsampleNearest3D, UpsampleTrilinear3D, interpolate, upsample,
)
from labkit.ops.random.classes import (
    Bernoulli, Gamma, Multinomial, Poisson, RandomCategorical, RandomChoiceWithMask, RandomGamma,
    RandomPoisson, RandomShuffle, Randperm, StandardLaplace, StandardNormal, TruncatedNormal,
    UniformInt, UniformReal,
)
from labkit.ops.random.functions import (
    bernoulli, choice_with_mask, gamma, laplace, multinomial, normal, poisson, rand, rand_like,
    randint, randint_like, randn, randn_like, random_categorical, random_gamma, random_poisson,
    randperm, shuffle, standard_laplace, standard_normal, uniform,
)
from labkit.ops.array.scatter import (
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
from labkit.ops.math.segments import (
    SegmentMax, SegmentMean, SegmentMin, SegmentProd, SegmentSum, UnsortedSegmentMax,
    UnsortedSegmentMin, UnsortedSegmentProd, UnsortedSegmentSum, unsorted_segment_max,
    unsorted_segment_min, unsorted_segment_prod, unsorted_segment_sum,
)
from labkit.ops.array.sequences import EditDistance, NoRepeatNGram, RNNTLoss
from labkit.ops.array.shapes import (
    BroadcastTo, Expand, ExpandDims, Flatten, Reshape, Squeeze, Tile, Transpose, atleast_1d,
    atleast_2d, atleast_3d, broadcast_to, expand, expand_as, expand_dims, flatten, moveaxis,
    movedim, permute, ravel, repeat_elements, repeat_interleave, reshape, squeeze, swapaxes,
    swapdims, t, tile, transpose, unsqueeze, view_as,
)
from labkit.ops.array.slices import (
    ReverseSequence, ReverseV2, Roll, Slice, StridedSlice, flip, fliplr, flipud, narrow, reverse,
    reverse_sequence, roll, rot90, slice, strided_slice,
)
from labkit.ops.math.sparse_matrices import SparseTensorDenseMatmul, SparseToDense
from labkit.ops.optim.sparse_steps import (
    FusedSparseAdam, FusedSparseFtrl, FusedSparseLazyAdam, FusedSparseProximalAdagrad,
    SparseApplyAdadelta, SparseApplyAdagrad, SparseApplyAdagradV2, SparseApplyFtrl,
    SparseApplyFtrlV2, SparseApplyProximalAdagrad, SparseApplyRMSProp,
)
from labkit.ops.math.special import (
    BesselI0, BesselI0e, BesselI1, BesselI1e, BesselJ0, BesselJ1, BesselK0, BesselK0e, BesselK1,
    BesselK1e, BesselY0, BesselY1, Digamma, Erf, Erfc, Erfinv, Igamma, Igammac, Lgamma, Logit,
    Mvlgamma, Polygamma, Zeta, bessel_i0, bessel_i0e, bessel_i1, bessel_i1e, bessel_j0, bessel_j1,
    bessel_k0, bessel_k0e, bessel_k1, bessel_k1e, bessel_y0, bessel_y1, digamma, erf, erfc, erfinv,
    i0, igamma, igammac, lgamma, logit, mvlgamma, polygamma, zeta,
)
from labkit.ops.math.spectra import (
    bartlett_window, blackman_window, fft, fft2, fftfreq, fftn, fftshift, hamming_window,
    hann_window, hfft, hfft2, hfftn, ifft, ifft2, ifftn, ifftshift, ihfft, ihfft2, ihfftn, irfft,
    irfft2, irfftn, kaiser_window, rfft, rfft2, rfftfreq, rfftn, stft,
)
from labkit.ops.nn.split_batch_norm import BNTrainingReduce, BNTrainingUpdate
from labkit.ops.math.statistics import (
    Histogram, HistogramFixedWidth, Median, Quantile, bincount, cov, diff, histc, median, nanmedian,
    nanquantile, quantile, trapz,
)
from labkit.ops.nn.unpooling import (
    MaxUnpool2D, MaxUnpool3D, max_unpool1d, max_unpool2d, max_unpool3d,
)
from labkit.ops.image.warps import (
    AffineGrid, CropAndResize, GridSampler2D, GridSampler3D, affine_grid, crop_and_resize,
    grid_sample,
)
from labkit.ops.loops import ForiLoop, Scan, WhileLoop

__all__ = [
    "ACos", "Abs", "AccumulateNV2", "Acosh", "Adam", "AdamNoUpdateParam", "AdamWeightDecay",
    "AdaptiveAvgPool2D", "AdaptiveAvgPool3D", "AdaptiveMaxPool2D", "AdaptiveMaxPool3D", "Add",
    "AddN", "Addcdiv", "Addcmul", "AffineGrid", "AllGather", "AllReduce", "Angle", "ApplyAdaMax",
    "ApplyAdadelta", "ApplyAdagrad", "ApplyAdagradDA", "ApplyAdagradV2", "ApplyAdamWithAmsgrad",
    "ApplyAddSign", "ApplyCenteredRMSProp", "ApplyFtrl", "ApplyGradientDescent",
    "ApplyKerasMomentum", "ApplyMomentum", "ApplyPowerSign", "ApplyProximalAdagrad",
    "ApplyProximalGradientDescent", "ApplyRMSProp", "ApproximateEqual", "ArgMaxWithValue",
    "ArgMinWithValue", "Argmax", "Argmin", "Asin", "Asinh", "Assert", "Assign", "AssignAdd",
    "AssignSub", "Atan", "Atan2", "Atanh", "AvgPool", "AvgPool3D", "BCEWithLogitsLoss",
    "BNTrainingReduce", "BNTrainingUpdate", "BasicLSTMCell", "BatchMatMul", "BatchNorm",
    "BatchToSpace", "BatchToSpaceND", "Bernoulli", "BesselI0", "BesselI0e", "BesselI1", "BesselI1e",
    "BesselJ0", "BesselJ1", "BesselK0", "BesselK0e", "BesselK1", "BesselK1e", "BesselY0",
    "BesselY1", "BiasAdd", "BinaryCrossEntropy", "Bincount", "BitwiseAnd", "BitwiseOr",
    "BitwiseXor", "BoundingBoxDecode", "BoundingBoxEncode", "Broadcast", "BroadcastTo", "Bucketize",
    "CTCGreedyDecoder", "CTCLoss", "CTCLossV2", "Cast", "Cdist", "CeLU", "Ceil", "ChannelShuffle",
    "CheckNumerics", "CheckValid", "Cholesky", "CholeskyInverse", "CholeskySolve", "Col2Im",
    "Complex", "ComplexAbs", "ComputeAccidentalHits", "Concat", "ConfusionMatrix", "Conj",
    "ConjugateTranspose", "Conv2D", "Conv2DBackpropInput", "Conv2DTranspose", "Conv3D",
    "Conv3DTranspose", "Cos", "Cosh", "CountNonZero", "CropAndResize", "Cross", "CumProd", "CumSum",
    "Cummax", "Cummin", "CumulativeLogsumexp", "DType", "DataFormatDimMap", "Dense", "Depend",
    "DepthToSpace", "DepthwiseConv2dNative", "Diag", "DiagPart", "Digamma", "Div", "DivNoNan",
    "Dropout", "Dropout2D", "Dropout3D", "DropoutDoMask", "DropoutGenMask", "DynamicGRUV2",
    "DynamicRNN", "EditDistance", "Einsum", "Elu", "EmbeddingLookup", "Eps", "Equal", "EqualCount",
    "Erf", "Erfc", "Erfinv", "EuclideanNorm", "Exp", "Expand", "ExpandDims", "Expm1",
    "ExtractImagePatches", "ExtractVolumePatches", "Eye", "FastGeLU", "Fill", "FillDiagonal",
    "FillV2", "Fills", "Flatten", "FloatStatus", "Floor", "FloorDiv", "FloorMod", "Fmax", "Fmin",
    "ForiLoop", "FusedCastAdamWeightDecay", "FusedSparseAdam", "FusedSparseFtrl",
    "FusedSparseLazyAdam", "FusedSparseProximalAdagrad", "FusedWeightScaleApplyMomentum", "GLU",
    "Gamma", "Gather", "GatherD", "GatherNd", "Gcd", "GeLU", "Ger", "GradOperation", "Greater",
    "GreaterEqual", "GridSampler2D", "GridSampler3D", "HShrink", "HSigmoid", "HSwish", "Heaviside",
    "Histogram", "HistogramFixedWidth", "HistogramSummary", "HookBackward", "HyperMap", "Hypot",
    "IOU", "Identity", "IdentityN", "Igamma", "Igammac", "Im2Col", "Imag", "ImageSummary", "InTopK",
    "IndexAdd", "IndexFill", "IndexPut", "InplaceAdd", "InplaceIndexAdd", "InplaceSub",
    "InplaceUpdate", "InplaceUpdateV2", "InsertGradientOf", "Inv", "Invert", "InvertPermutation",
    "IsClose", "IsFinite", "IsInf", "IsInstance", "IsNan", "IsSubClass", "KLDivLoss", "L2Loss",
    "L2Normalize", "LARSUpdate", "LRN", "LSTM", "Lars", "LayerNorm", "Lcm", "LeftShift", "Lerp",
    "Less", "LessEqual", "Lgamma", "LinSpace", "Log", "Log1p", "LogMatrixDeterminant", "LogSoftmax",
    "LogSpace", "LogUniformCandidateSampler", "LogicalAnd", "LogicalNot", "LogicalOr", "LogicalXor",
    "Logit", "LowerBound", "LpNorm", "Map", "MaskedFill", "MaskedScatter", "MaskedSelect", "MatMul",
    "MatrixBandPart", "MatrixDeterminant", "MatrixDiagPartV3", "MatrixDiagV3", "MatrixExp",
    "MatrixInverse", "MatrixPower", "MatrixSetDiagV3", "MatrixSolve", "MatrixTriangularSolve",
    "MaxPool", "MaxPool3D", "MaxPool3DWithArgmax", "MaxPoolWithArgmax", "MaxPoolWithArgmaxV2",
    "MaxUnpool2D", "MaxUnpool3D", "Maximum", "Median", "Meshgrid", "Minimum", "MirrorPad", "Mish",
    "Mod", "Mul", "MulNoNan", "MultiMarginLoss", "MultilabelMarginLoss", "Multinomial",
    "MultitypeFuncGraph", "Mvlgamma", "NLLLoss", "NMSWithMask", "NPUAllocFloatStatus",
    "NPUClearFloatStatus", "NPUClearFloatStatusV2", "NPUGetFloatStatus", "NPUGetFloatStatusV2",
    "NanToNum", "Neg", "NextAfter", "NoRepeatNGram", "NonMaxSuppressionV3", "NonZero", "NotEqual",
    "NthElement", "OneHot", "Ones", "OnesLike", "PReLU", "Pad", "PadV3", "Padding",
    "ParallelConcat", "Partial", "Pdist", "Poisson", "Polar", "Polygamma", "PopulationCount", "Pow",
    "Primitive", "PrimitiveWithCheck", "PrimitiveWithInfer", "Print", "Qr", "Quantile", "RNNTLoss",
    "ROIAlign", "RandomCategorical", "RandomChoiceWithMask", "RandomGamma", "RandomPoisson",
    "RandomShuffle", "Randperm", "Range", "Rank", "ReLU", "ReLU6", "ReLUV2", "Real", "RealDiv",
    "Reciprocal", "ReduceAll", "ReduceAny", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceOp",
    "ReduceProd", "ReduceScatter", "ReduceStd", "ReduceSum", "Renorm", "Reshape", "ResizeBicubic",
    "ResizeBilinear", "ResizeBilinearV2", "ResizeLinear1D", "ResizeNearestNeighbor",
    "ResizeNearestNeighborV2", "ReverseSequence", "ReverseV2", "RightShift", "Rint", "RmsNorm",
    "Roll", "Round", "Rsqrt", "SGD", "SameTypeShape", "ScalarCast", "ScalarSummary",
    "ScalarToArray", "ScalarToTensor", "Scan", "ScatterAdd", "ScatterDiv", "ScatterMax",
    "ScatterMin", "ScatterMul", "ScatterNd", "ScatterNdAdd", "ScatterNdDiv", "ScatterNdMax",
    "ScatterNdMin", "ScatterNdMul", "ScatterNdSub", "ScatterNdUpdate", "ScatterNonAliasingAdd",
    "ScatterSub", "ScatterUpdate", "SeLU", "SearchSorted", "SegmentMax", "SegmentMean",
    "SegmentMin", "SegmentProd", "SegmentSum", "Select", "Shape", "Sigmoid",
    "SigmoidCrossEntropyWithLogits", "Sign", "Sin", "Sinc", "Sinh", "Size", "Slice", "SmoothL1Loss",
    "SoftMarginLoss", "SoftShrink", "Softmax", "SoftmaxCrossEntropyWithLogits", "Softplus",
    "Softsign", "Sort", "SpaceToBatch", "SpaceToBatchND", "SpaceToDepth", "SparseApplyAdadelta",
    "SparseApplyAdagrad", "SparseApplyAdagradV2", "SparseApplyFtrl", "SparseApplyFtrlV2",
    "SparseApplyProximalAdagrad", "SparseApplyRMSProp", "SparseGatherV2",
    "SparseSoftmaxCrossEntropyWithLogits", "SparseTensorDenseMatmul", "SparseToDense", "Split",
    "SplitV", "Sqrt", "Square", "SquareSumAll", "SquaredDifference", "Squeeze", "Stack",
    "StandardLaplace", "StandardNormal", "StopGradient", "StridedSlice", "Sub", "Svd", "Tan",
    "Tanh", "TensorScatterAdd", "TensorScatterDiv", "TensorScatterElements", "TensorScatterMax",
    "TensorScatterMin", "TensorScatterMul", "TensorScatterSub", "TensorScatterUpdate",
    "TensorShape", "TensorSummary", "Tile", "TopK", "Trace", "Transpose", "Tril", "TrilIndices",
    "TripletMarginLoss", "Triu", "TriuIndices", "Trunc", "TruncateDiv", "TruncateMod",
    "TruncatedNormal", "TupleToArray", "UniformCandidateSampler", "UniformInt", "UniformReal",
    "Unique", "UniqueConsecutive", "UniqueWithPad", "UnravelIndex", "UnsortedSegmentMax",
    "UnsortedSegmentMin", "UnsortedSegmentProd", "UnsortedSegmentSum", "Unstack", "UpperBound",
    "UpsampleNearest3D", "UpsampleTrilinear3D", "WhileLoop", "Xdivy", "Xlogy", "Zeros", "ZerosLike",
    "Zeta", "abs", "absolute", "accumulate_n", "acos", "acosh", "adaptive_avg_pool1d",
    "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d", "adaptive_max_pool2d",
    "adaptive_max_pool3d", "add", "add_flags", "addbmm", "addcdiv", "addcmul", "addmm", "addmv",
    "addn", "addr", "adjoint", "affine_grid", "all", "amax", "amin", "aminmax", "angle", "any",
    "approximate_equal", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "argmax", "argmin", "argsort", "argwhere", "asin", "asinh", "assign", "assign_add",
    "assign_sub", "atan", "atan2", "atanh", "atleast_1d", "atleast_2d", "atleast_3d", "avg_pool1d",
    "avg_pool2d", "avg_pool3d", "baddbmm", "bartlett_window", "batch_dot", "batch_norm",
    "batch_to_space_nd", "bernoulli", "bessel_i0", "bessel_i0e", "bessel_i1", "bessel_i1e",
    "bessel_j0", "bessel_j1", "bessel_k0", "bessel_k0e", "bessel_k1", "bessel_k1e", "bessel_y0",
    "bessel_y1", "bias_add", "bidense", "binary_cross_entropy", "binary_cross_entropy_with_logits",
    "bincount", "bitwise_and", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "blackman_window", "block_diag", "bmm", "bounding_box_decode",
    "bounding_box_encode", "broadcast_to", "bucketize", "cartesian_prod", "cast", "cat", "cdist",
    "ceil", "celu", "channel_shuffle", "check_valid", "choice_with_mask", "cholesky",
    "cholesky_inverse", "cholesky_solve", "chunk", "clamp", "clip", "clip_by_global_norm",
    "clip_by_norm", "clip_by_value", "col2im", "column_stack", "combinations", "concat", "conj",
    "constexpr", "conv1d", "conv2d", "conv3d", "conv3d_transpose", "conv_transpose2d", "copysign",
    "cos", "cosh", "cosine_embedding_loss", "cosine_similarity", "count_nonzero", "cov",
    "crop_and_resize", "cross", "cross_entropy", "ctc_greedy_decoder", "ctc_loss", "cummax",
    "cummin", "cumprod", "cumsum", "deepcopy", "deformable_conv2d", "deg2rad", "dense", "depend",
    "det", "diag", "diag_embed", "diagflat", "diagonal", "diagonal_scatter", "diff", "digamma",
    "dist", "div", "divide", "dot", "dropout", "dropout1d", "dropout2d", "dropout3d", "dsplit",
    "dstack", "dtype", "dyn_shape", "eig", "eigvals", "einsum", "elu", "embedding", "eps", "eq",
    "equal", "erf", "erfc", "erfinv", "exp", "exp2", "expand", "expand_as", "expand_dims", "expm1",
    "eye", "fast_gelu", "fft", "fft2", "fftfreq", "fftn", "fftshift", "fill", "flatten", "flip",
    "fliplr", "flipud", "float_power", "floor", "floor_div", "floor_divide", "floor_mod", "fmax",
    "fmin", "fmod", "fold", "frac", "fractional_max_pool2d", "fractional_max_pool3d", "full",
    "full_like", "gamma", "gather", "gather_d", "gather_elements", "gather_nd", "gaussian_nll_loss",
    "gcd", "ge", "gelu", "ger", "get_grad", "glu", "grad", "greater", "greater_equal",
    "grid_sample", "group_norm", "gt", "gumbel_softmax", "hamming_window", "hann_window",
    "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "heaviside", "hfft", "hfft2", "hfftn",
    "hinge_embedding_loss", "histc", "hsplit", "hstack", "huber_loss", "hypot", "i0", "identity",
    "ifft", "ifft2", "ifftn", "ifftshift", "igamma", "igammac", "ihfft", "ihfft2", "ihfftn", "imag",
    "index_add", "index_fill", "index_select", "inner", "inplace_add", "inplace_index_add",
    "inplace_sub", "inplace_update", "interpolate", "intopk", "inv", "inverse", "invert", "iou",
    "irfft", "irfft2", "irfftn", "is_complex", "is_floating_point", "is_nonzero", "is_tensor",
    "isclose", "isfinite", "isinf", "isnan", "isneginf", "isposinf", "isreal", "jacfwd", "jacrev",
    "jvp", "kaiser_window", "kl_div", "kron", "l1_loss", "laplace", "layer_norm", "lcm", "ldexp",
    "le", "leaky_relu", "lerp", "less", "less_equal", "lgamma", "linspace", "log", "log10", "log1p",
    "log2", "log_softmax", "log_uniform_candidate_sampler", "logaddexp", "logaddexp2",
    "logcumsumexp", "logdet", "logical_and", "logical_not", "logical_or", "logical_xor", "logit",
    "logsigmoid", "logspace", "logsumexp", "lp_pool1d", "lp_pool2d", "lrn", "lstsq", "lt",
    "lu_solve", "margin_ranking_loss", "masked_fill", "masked_select", "matmul", "matrix_band_part",
    "matrix_diag", "matrix_diag_part", "matrix_exp", "matrix_norm", "matrix_power",
    "matrix_set_diag", "matrix_solve", "max", "max_pool2d", "max_pool3d", "max_unpool1d",
    "max_unpool2d", "max_unpool3d", "maximum", "mean", "median", "meshgrid", "min", "minimum",
    "mirror_pad", "mish", "mixed_precision_cast", "mm", "moveaxis", "movedim", "mse_loss", "msort",
    "mul", "multi_margin_loss", "multilabel_margin_loss", "multilabel_soft_margin_loss",
    "multinomial", "multiply", "mv", "mvlgamma", "nan_to_num", "nanmean", "nanmedian",
    "nanquantile", "nansum", "narrow", "ne", "neg", "negative", "nextafter", "nll_loss", "nonzero",
    "norm", "normal", "not_equal", "numel", "one_hot", "ones", "ones_like", "outer", "pad",
    "padding", "partial", "pdist", "permute", "pinv", "pixel_shuffle", "pixel_unshuffle", "poisson",
    "polar", "polygamma", "population_count", "positive", "pow", "pows", "prelu",
    "prim_attr_register", "print_", "prod", "qr", "quantile", "rad2deg", "rand", "rand_like",
    "randint", "randint_like", "randn", "randn_like", "random_categorical", "random_gamma",
    "random_poisson", "randperm", "range", "rank", "ravel", "real", "reciprocal", "reduce_max",
    "reduce_mean", "reduce_min", "reduce_sum", "relu", "relu6", "remainder", "renorm",
    "repeat_elements", "repeat_interleave", "reshape", "reverse", "reverse_sequence", "rfft",
    "rfft2", "rfftfreq", "rfftn", "rms_norm", "roll", "rot90", "round", "row_stack", "rrelu",
    "rsqrt", "scalar_cast", "scalar_to_array", "scalar_to_tensor", "scaled_dot_product_attention",
    "scatter", "scatter_add", "scatter_div", "scatter_max", "scatter_min", "scatter_mul",
    "scatter_nd", "scatter_nd_add", "scatter_nd_div", "scatter_nd_max", "scatter_nd_min",
    "scatter_nd_mul", "scatter_nd_sub", "scatter_nd_update", "scatter_sub", "scatter_update",
    "searchsorted", "select", "select_scatter", "selu", "sequence_mask", "sgn", "shape", "shuffle",
    "sigmoid", "sign", "signbit", "silu", "sin", "sinc", "sinh", "size", "slice", "slice_scatter",
    "slogdet", "smooth_l1_loss", "soft_margin_loss", "softmax", "softmin", "softplus", "softshrink",
    "softsign", "sort", "space_to_batch_nd", "split", "sqrt", "square", "squeeze", "stack",
    "standard_laplace", "standard_normal", "std", "std_mean", "stft", "stop_gradient",
    "strided_slice", "sub", "subtract", "sum", "svd", "swapaxes", "swapdims", "swiglu", "t", "take",
    "tan", "tanh", "tanhshrink", "tensor_dot", "tensor_scatter_add", "tensor_scatter_div",
    "tensor_scatter_elements", "tensor_scatter_max", "tensor_scatter_min", "tensor_scatter_mul",
    "tensor_scatter_sub", "tensor_scatter_update", "tensor_split", "threshold", "tile", "top_k",
    "topk", "trace", "transpose", "trapz", "tril", "tril_indices", "triplet_margin_loss", "triu",
    "triu_indices", "true_divide", "trunc", "truncate_div", "truncate_mod", "tuple_to_array",
    "type_as", "unbind", "unfold", "uniform", "uniform_candidate_sampler", "unique",
    "unique_consecutive", "unique_with_pad", "unsorted_segment_max", "unsorted_segment_min",
    "unsorted_segment_prod", "unsorted_segment_sum", "unsqueeze", "unstack", "upsample",
    "value_and_grad", "vander", "var", "var_mean", "vecdot", "vector_norm", "view_as",
    "view_as_real", "vjp", "vmap", "vsplit", "vstack", "where", "xdivy", "xlogy", "zeros",
    "zeros_like", "zeta",
]
