"""Making, describing, rearranging, picking from and scattering into tensors."""

import numpy as np

from tests.parity.expressions import BOTH, CLASSIC, CURRENT, Expressions
from tests.parity.table import Table, normal

CASES = Table()
compare = Expressions(
    CASES,
    nd=lambda random: np.int32([[0, 1], [2, 3], [1, 1], [2, 0]]),  # Places in m.
    e=lambda random: np.int32([[2, 0, 1, 1], [0, 1, 2, 0]]),  # Rows of m, none twice in a column.
    z=lambda random: normal(random, 4, 8, 2, 4),
)

compare.gradients(
    BOTH,
    """
    ops.Reshape()(c, (4, -1))  ops.reshape(h, (12,))  ops.ExpandDims()(m, -1)  ops.expand_dims(m, 1)
    ops.unsqueeze(m, 0)  ops.Squeeze(1)(y)  ops.Squeeze()(y)  ops.squeeze(y, (-2,))
    ops.Flatten()(x)  ops.Flatten()(v)  ops.flatten(x, start_dim=1, end_dim=2)  ops.flatten(c)
    ops.ravel(c)  ops.Transpose()(c, (2, 0, 1))  ops.transpose(c, (-1, 1, 0))
    ops.permute(c, (1, 0, 2))  ops.swapaxes(c, 0, -1)  ops.swapdims(c, 0, 1)
    ops.moveaxis(x, (0, 1), (-1, 0))  ops.movedim(c, 0, 2)  ops.t(m)  ops.Tile()(m, (2, 1, 2))
    ops.tile(h, (1, 2))  ops.BroadcastTo((2, 3, 4, -1))(y)  ops.broadcast_to(v, (2, 4))
    ops.repeat_elements(m, 2, 1)  ops.repeat_interleave(m, 2, 0)  ops.atleast_2d(v)
    ops.atleast_3d(m)  ops.atleast_1d(v)  ops.Concat(-1)((m, n))  ops.concat([m, s])
    ops.cat((h, h), 1)  ops.Stack(-1)([m, n])  ops.stack((m, n), 1)  ops.hstack((m, n))
    ops.vstack((m, s))  ops.dstack((m, n))  ops.column_stack((v, s))  ops.Unstack(-1)(m)
    ops.unstack(c, 1)  ops.unbind(m)  ops.Split(-1, 2)(m)  ops.split(m, 3, 1)  ops.split(m, (1, 2))
    ops.chunk(m, 2, 1)  ops.tensor_split(m, 3, 1)  ops.vsplit(s, 2)  ops.hsplit(m, (1, 3))
    ops.dsplit(c, 2)  ops.slice(c, (0, 1, 2), (1, 2, 2))  ops.narrow(m, 1, 1, 2)
    ops.strided_slice(c, (0, -1, 1), (2, 3, 3), (1, 1, 1), shrink_axis_mask=2)
    ops.ReverseV2([0, -1])(c)  ops.reverse(m, (1,))  ops.flip(c, (0, 2))  ops.fliplr(m)
    ops.flipud(m)  ops.ReverseSequence(2, 1)(c, k + 1)  ops.reverse_sequence(m.T, k + 2, 0, 1)
    ops.rot90(m, 3, (0, 1))  ops.Pad(((1, 0), (2, 3)))(m)  ops.pad(c, (1, 2, 0, 1), value=3)
    ops.pad(c, (2, 1), 'reflect')  ops.pad(x, (1, 0, 2, 1), 'replicate')
    ops.pad(c, (1, 2), 'circular')  ops.pad(m, (-1, 2))
    ops.MirrorPad()(x, T([[0, 0], [0, 0], [1, 2], [3, 0]]))
    ops.MirrorPad('SYMMETRIC')(m, T([[1, 3], [2, 0]]))  ops.PadV3('edge')(c, T([1, 2]))
    ops.Padding(3)(m[:, :1])  ops.padding(m[:, :1], 2)  ops.DepthToSpace(2)(z)
    ops.SpaceToDepth(2)(z)  ops.pixel_shuffle(z, 2)  ops.pixel_unshuffle(z, 2)
    ops.SpaceToBatchND((2, 3), ((1, 1), (0, 1)))(x)
    ops.space_to_batch_nd(x, [2, 1], [[0, 0], [1, 0]])
    ops.BatchToSpaceND((2, 2), ((1, 0), (0, 2)))(z)
    ops.batch_to_space_nd(z, [1, 2], [[0, 0], [1, 1]])  ops.Tril(1)(c)  ops.tril(m, -1)
    ops.Triu(-1)(c)  ops.triu(h, 1)  ops.Diag()(m)  ops.diag(v)  ops.DiagPart()(s)
    ops.diag_embed(m, 1)  ops.diagflat(v, -1)  ops.diagonal(c, 1, 1, 2)  ops.Gather()(c, e, -1)
    ops.gather(h, k, 0)  ops.Gather(1)(c, e, 1)  ops.gather(c, e, 2, 1)  ops.GatherD()(m, 0, e)
    ops.gather_d(m[:2], -1, e)  ops.gather_elements(m, 0, e - 3)  ops.GatherNd()(m, nd)
    ops.gather_nd(c[0], e[..., None])  ops.index_select(m, 1, k)  ops.Select()(b, m, n)
    ops.select(b, m, 2.0)  ops.where(b, v, n)  ops.MaskedSelect()(m, b)  ops.masked_select(c, b)
    ops.MaskedFill()(c, b, T(2.0))  ops.masked_fill(h, b, 0.5)  ops.ScatterNd()(nd // 2, v, (3, 4))
    ops.scatter_nd(k[:, None], m, (5, 4))  ops.TensorScatterUpdate()(m, nd, v)
    ops.TensorScatterAdd()(m, nd // 2, v)  ops.TensorScatterSub()(m, nd, v)
    ops.TensorScatterMul()(m, nd, v)  ops.TensorScatterDiv()(m, nd, p[0])
    ops.TensorScatterMin()(m, nd, v)  ops.TensorScatterMax()(m, nd, v)
    ops.tensor_scatter_elements(m, e, n[:2])  ops.scatter(m, 0, e, n[:2])
    ops.UnsortedSegmentSum()(m, k // 2, 3)  ops.UnsortedSegmentProd()(m, k // 2, 3)
    ops.UnsortedSegmentMin()(m, k // 2, 2)  ops.UnsortedSegmentMax()(m, k // 2, 2)
    ops.index_fill(m, 1, k[:2], 2.0)  ops.matrix_diag(m, 1)
    ops.MatrixDiagV3('LEFT_RIGHT')(m, T([-1, 1], ms.int32), k[0] * 2, k[0] + 3, T(9.0))
    ops.matrix_diag_part(c, T([-2, 1], ms.int32), T(9.0))  ops.MatrixDiagPartV3()(c, k[2], T(0.0))
    ops.matrix_set_diag(s, m, T([-1, 1], ms.int32), 'RIGHT_RIGHT')
    ops.MatrixSetDiagV3()(s, v, k[1])  ops.Identity()(m)  ops.Cast()(h, ms.float32)
    ops.cast(m, ms.float16)
    """,
)
compare.gradients(CLASSIC, "ops.Slice()(m, (1, 1), (2, -1))")
compare.values(
    BOTH,
    """
    ops.Zeros()((2, 3), ms.int32)  ops.Ones()(2, ms.float16)  ops.zeros((2, 1))
    ops.ones((), ms.bool_)  ops.zeros_like(i)  ops.ones_like(h, dtype=ms.int32)
    ops.fill(ms.int32, (2,), 3)  ops.full((2,), 3)  ops.full((2,), 0.5, dtype=ms.float16)
    ops.full_like(i, 2)  ops.FillV2()(T([2, 1]), T(1.5))  ops.Eps()(h)  ops.Eye()(2, 3, ms.int32)
    ops.eye(2)  ops.arange(3)  ops.arange(1, 2, 0.3)  ops.arange(5, 0, -2, dtype=ms.float16)
    ops.range(T(0.0), T(1.0), T(0.1))  ops.LinSpace()(T(1.0), T(3.0), 5)  ops.linspace(0, 1, 1)
    ops.logspace(T(0.0), T(2.0), 3, 2)  ops.Meshgrid()((j, k))
    ops.meshgrid(v, v[:2], v[:3], indexing='ij')  ops.one_hot(k, 4, T(2.0), T(-1.0), 0)
    ops.OneHot(1)(e - 1, 2, T(1, ms.int32), T(0, ms.int32))  ops.sequence_mask(e)
    ops.sequence_mask(k, 4)  ops.shape(c)  ops.TensorShape()(c)  ops.dyn_shape(m)  ops.Rank()(c)
    ops.rank(m)  ops.Size()(c)  ops.size(m)  ops.numel(m)  str(ops.dtype(h))
    ops.cast(m * 3, ms.int32)  ops.Cast()(2, ms.float32)  ops.ScalarToTensor()(3, ms.int32)
    ops.scalar_to_tensor(3)  ops.TupleToArray()((1, 2))  ops.tuple_to_array((1.5, 2.0))
    ops.identity(m)  ops.InvertPermutation()((2, 0, 1))  ops.Tile()(b, (2, 1))  ops.Tile()(v, ())
    ops.Concat(1)((b, b))  ops.Concat()((m, m[:0]))  ops.ParallelConcat()((m[:1], n[:1]))
    ops.expand(y, T([3, 2, 5]))  ops.Gather()(b, k[0], 1)  ops.Gather()(i, k - 2, 0)
    ops.GatherNd()(b, nd)  ops.Gather()(i.astype(ms.uint32), k, 0)
    ops.EmbeddingLookup()(m, e * 2, 1)  ops.Select()(b, i, -i)
    ops.StridedSlice()(x, (0, 2, -1), (2, 0, -9), (1, -1, -2))
    ops.StridedSlice(1, 2)(m, (2, 1), (3, 2), (1, 2))  ops.UniqueConsecutive(True, True)(e[0])
    ops.InplaceUpdateV2()(m, k[:2], n[:2])  ops.NonZero()(i)  ops.nonzero(b)  ops.argwhere(m > 0)
    ops.Unique()(i.ravel())  ops.unique(m.round().ravel())  ops.UniqueWithPad()(e[0], 9)
    ops.unique_with_pad(e[1], 0)  ops.unique_consecutive(e[0], True, True)
    ops.MatrixBandPart()(c, 1, 0)  ops.matrix_band_part(i, -1, 1)
    ops.PadV3('constant', False)(m, T([1, 0, 2, 1]), T(2.0))  ops.tensor_scatter_update(i, nd, j)
    ops.tensor_scatter_add(i, nd, j)  ops.tensor_scatter_sub(i, nd, j)
    ops.tensor_scatter_mul(i, nd, j)  ops.tensor_scatter_div(i, nd, j)
    ops.tensor_scatter_min(i, nd, j)  ops.tensor_scatter_max(i, nd, j)
    ops.TensorScatterElements(-1, 'add')(m, e, n[:2])
    ops.IndexFill()(m, T(0, ms.int32), k[:1], T(2.0))  ops.InplaceAdd((2, 0))(m, n[:2])
    ops.inplace_add(m, n[:1], 1)  ops.InplaceSub((2, 0))(m, n[:2])  ops.inplace_sub(m, n[:1], 1)
    ops.InplaceUpdate((2, 0))(m, n[:2])  ops.inplace_update(m, n[:1], 1)
    ops.unsorted_segment_sum(i, k - 1, 3)  ops.unsorted_segment_prod(i, k, 4)
    ops.unsorted_segment_min(i, k, 4)  ops.unsorted_segment_max(m, k, 4)
    ops.unsorted_segment_sum(c[:, :2].swapaxes(1, 2), e, 3)
    """,
)
compare.values(
    CLASSIC,
    """
    ops.Range()(k[1], k[0] * 4, k[0])  ops.ScalarCast()(2.5, ms.int32)
    ops.scalar_cast(2, ms.float32)  ops.ScalarToArray()(2.0)  ops.scalar_to_array(2)
    ops.Gather()(m, k + 2, 0)
    """,
)
compare.values(CURRENT, "ops.repeat_interleave(i, [1, 0, 2], 0)")
compare.refusals(
    BOTH,
    """
    ops.Zeros()((2, 1.5), ms.int32)  ops.Ones()((-1,), ms.int32)  ops.Eye()(2.0, 2, ms.int32)
    ops.Shape()(1)  ops.Range()(k[1], k[0], k[1])  ops.Meshgrid('yx')
    ops.OneHot(3)(k, 2, T(1.0), T(0.0))  ops.InvertPermutation()((0, 0))  ops.Reshape()(m, (5, -1))
    ops.Reshape()(m, 12)  ops.ExpandDims()(m, 3)  ops.Squeeze(0.5)  ops.Transpose()(m, (0, 0))
    ops.Tile()(m, (1.5, 1))  ops.BroadcastTo((3, 5))(m)  ops.BroadcastTo((-1, 4))(v)
    ops.Concat(2)((m, n))  ops.Stack()((m, s))  ops.Stack()((m, i))  ops.Unstack(2)(m)
    ops.Split(0, 2)(m)  ops.SplitV((1, 1), 1, 2)(m)  ops.Slice()(m, (0, 0), (4, 1))
    ops.StridedSlice()(m, (0,), (1,), (0,))  ops.ReverseV2((0, 0))(m)
    ops.ReverseSequence(0, 0)(m, k)  ops.Pad(((1, 1),))(m)  ops.Pad(1)  ops.MirrorPad('EDGE')
    ops.DepthToSpace(1)  ops.DepthToSpace(2)(x)  ops.SpaceToDepth(2)(x)  ops.DiagPart()(m)
    ops.Gather()(m, k, 2)  ops.Gather()(m, v, 0)  ops.GatherNd()(m, e)  ops.Select()(i, m, n)
    ops.ScatterNd()(nd, m, (3, 4))  ops.ScatterAdd()(P(m), k, s)  ops.ScatterAdd(1)
    ops.UnsortedSegmentSum()(m, j, 5)  ops.Assign()(P(m), s)
    """,
)
compare.refusals(
    CLASSIC,
    """
    ops.Squeeze(0)(m)  ops.Concat()((m, i))  ops.Split(0, 0)  ops.StridedSlice(ellipsis_mask=3)
    ops.MaskedSelect()(m, i)
    """,
)
