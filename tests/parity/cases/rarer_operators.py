"""Operators on sparse matrices, sequences, patches, segments and spectra, and other rare ones."""

import importlib
import types

import numpy as np

from tests.parity.expressions import BOTH, CURRENT, Expressions
from tests.parity.table import Table, arrays, normal


class WithUnlisted(Expressions):
    """Adds `rare`: the operators, with those that MindSpore keeps only in its inner modules."""

    def _scope(self, text, ms, random):
        names, inputs = super()._scope(text, ms, random)
        modules = [ms.ops]
        if ms.__name__ == "mindspore":
            for inner in ("", ".array_ops"):
                modules.append(importlib.import_module(f"mindspore.ops.operations{inner}"))
        members = {name: value for each in modules for name, value in vars(each).items()}
        return {**names, "rare": types.SimpleNamespace(**members)}, inputs


CASES = Table()
compare = WithUnlisted(
    CASES,
    w=lambda random: (normal(random, 3, 4) + 1j * normal(random, 3, 4)).astype(np.complex64),
    vol=lambda random: normal(random, 1, 2, 4, 5, 6),
    taps=lambda random: normal(random, 2, 3, 2, 2, 2),
    at=lambda random: np.int32([[0, 1], [1, 0], [1, 2], [2, 3]]),
    ids=lambda random: np.int32([0, 0, 2]),
    seq=lambda random: random.randint(0, 2, (2, 3, 6)).astype(np.int32),
    img=lambda random: normal(random, 2, 4, 5, 5),
    ker=lambda random: normal(random, 6, 2, 2, 3),
    off=lambda random: normal(random, 2, 36, 3, 3),
    cols=lambda random: normal(random, 2, 3, 4, 6),
    tops=lambda random: normal(random, 1, 2, 2, 2),
    spots=lambda random: np.int64([[[[0, 3], [9, 14]], [[5, 2], [8, 15]]]]),
    box=lambda random: random.uniform(0, 1, (12, 4)).astype(np.float32),
)
GUESS = "T([[0, 0, 0], [1, 0, 0], [1, 0, 1], [1, 1, 0]]), T([1.0, 2, 3, 1]), T([2, 2, 2])"
TRUTH = "T([[0, 1, 0], [1, 0, 0], [1, 0, 1], [1, 0, 2], [1, 1, 0]]), "
TRUTH += "T([1.0, 4, 2, 3, 1]), T([2, 2, 3])"
DEFORMING = "(1, 1, 2, 1), (1, 0, 1, 1), None, (1, 1, 1, 2), 2, 2"
SPARSE = "ms.COOTensor(at, v, (3, 4))"
SAMPLES = "_random_samples=T(np.linspace(0.1, 0.9, 6, dtype='f')"

compare.gradients(
    BOTH,
    f"""
    ops.SparseToDense()(at, v, (3, 4))  ops.SparseTensorDenseMatmul()(at, v, (3, 4), s)
    ops.SparseTensorDenseMatmul(True)(at, v, (3, 4), m)
    nn.SparseTensorDenseMatmul(False, True)(at, v, (3, 4), m)
    rare.CheckNumerics()(m)  ops.IdentityN()((m, v))  rare.StopGradient()(m) * m
    ops.ExtractVolumePatches((2, 2, 3), (1, 2, 2), 'VALID')(vol)
    ops.ExtractVolumePatches(3, 2, 'SAME')(vol)
    ops.Im2Col((2, 3), 2, (2, 1), 1)(x)  ops.Col2Im(2, 1, 0, (2, 1))(cols, T([4, 4], ms.int32))
    ops.deformable_conv2d(img, ker, off, (2, 3), {DEFORMING})
    rare.SegmentSum()(m, ids)  rare.SegmentMean()(m, ids)  rare.SegmentMax()(m, ids)
    rare.SegmentMin()(m, ids)
    ops.MaskedScatter()(m, b, n)  rare.IndexPut(1)(m, v[:3], [k, ids])
    rare.IndexPut()(m, v[:3], [k, ids])
    ops.adjoint(c)
    ops.ConjugateTranspose()(c, (2, 0, 1))  ops.Expand()(y, T([2, 3, 4, 5], ms.int32))
    ops.block_diag(m, v, s)  ops.mirror_pad(m, T([[1, 2], [0, 3]]), 'SYMMETRIC')
    ops.MaxUnpool2D(2)(tops, spots)  ops.MaxUnpool2D(2, 2, 0, (1, 2, 5, 5))(tops, spots)
    ops.MaxUnpool2D(2, data_format='NHWC')(tops, spots)
    ops.MaxUnpool3D(2)(tops[:, :, None], spots[:, :, None])
    ops.conv3d_transpose(vol, taps, 'pad', 1, 2, output_padding=1)
    ops.MultiMarginLoss(2, 0.5, 'none')(m, k.astype(ms.int64), v)
    """,
)
compare.values(
    BOTH,
    f"""
    {SPARSE}.to_dense()  nn.SparseToDense()({SPARSE})  {SPARSE}.astype(ms.float16).to_tuple()
    ({SPARSE}.size, {SPARSE}.ndim)  ms.COOTensor(at // 2, v, (3, 4)).to_dense()
    ops.SparseToDense()(at, j, (3, 4))  ops.SparseTensorDenseMatmul(True, True)(at, j, (4, 4), i)
    ops.DataFormatDimMap()(i % 8 - 4)  ops.DataFormatDimMap('NCHW', 'NHWC')(k)
    ops.EditDistance()({GUESS}, {TRUTH})  ops.EditDistance(False)({GUESS}, {TRUTH})
    ops.NoRepeatNGram()(seq, c)  ops.NoRepeatNGram(3)(seq, c)  ops.NoRepeatNGram(2)(seq, c)
    ops.ExtractVolumePatches(2, 2, 'VALID')((vol * 9).astype(ms.int32))
    ops.col2im(cols, T([3, 4], ms.int32), [2, 2], [2, 1], [1, 0], [1, 2])
    rare.SegmentMean()(i, ids)  rare.SegmentMax()(h, ids)  rare.SegmentProd()(i, ids)
    ops.InplaceIndexAdd(0)(P(m), ids, n)  ops.inplace_index_add(P(s), ids, m.T, 1)
    ops.TrilIndices(4, 3, -1)()  ops.TriuIndices(3, 4, 1, ms.int64)()  ops.tril_indices(3, 4, 1)
    ops.triu_indices(3, 3, dtype=ms.int32)  ops.UnravelIndex()(j * 2, T([3, 4], ms.int32))
    ops.UnravelIndex()(T(7), T([3, 4]))  rare.LowerBound()(T([[1, 2, 2, 3]], ms.int32), j[None])
    rare.UpperBound(ms.int64)(T([[1, 2, 2, 3]], ms.int32), j[None])
    ops.Bincount()(j, T(4, ms.int32), v)  ops.LogSpace(4, 2)(T(1.0), T(3.0))
    ops.FillDiagonal(9.0, True)(ops.concat((m.T, n.T)))  ops.FillDiagonal(2.5)(i)
    ops.ChannelShuffle(2)(img)  ops.adjoint(w)  ops.ConjugateTranspose()(w, (1, 0))
    ops.view_as_real(w)  ops.cartesian_prod(j, k)  ops.combinations(v, 3)
    ops.combinations(k, with_replacement=True)  (ops.is_tensor(m), ops.is_tensor(1))
    (ops.is_floating_point(h), ops.is_floating_point(i), ops.is_complex(w), ops.is_complex(m))
    ops.bartlett_window(T(6))  ops.blackman_window(T(5), False, dtype=ms.float64)
    ops.blackman_window(T(4))  ops.hamming_window(6, False, 0.6, 0.4)  ops.hann_window(6)
    ops.hann_window(3, False)  ops.kaiser_window(6, beta=3.0)
    ops.kaiser_window(5, False)
    ops.fft(w)  ops.ifft(w, 3, norm='forward')
    ops.ifft2(w, (2, 5))  ops.ifftn(w, norm='ortho')  ops.fftn(w, dim=(0,))  ops.fft2(w)
    ops.fft(w, 6, 0, 'ortho')  ops.channel_shuffle(img, 2)  rare.SegmentProd()(m, ids)
    ops.stft(x.reshape(2, -1), 8)  ops.stft(x.reshape(-1), 8, 5, 4, v, False, normalized=True)
    ops.stft(c.reshape(-1), 6, 3, pad_mode='CONSTANT', onesided=False, return_complex=True)
    ops.lstsq(m.T, s)  ops.lstsq(m, n)  ops.lstsq(m.T, v)
    ops.lu_solve(m.T, s + 4 * ops.eye(4, 4, ms.float32), T([2, 3, 3, 4], ms.int32))
    ops.fractional_max_pool2d(x[:1], 2, (3, 3), None, True, {SAMPLES}.reshape(1, 3, 2)))
    ops.fractional_max_pool2d(x[:1], 1, None, (0.8, 0.7), {SAMPLES}.reshape(1, 3, 2)))
    ops.fractional_max_pool3d(vol, 1, (3, 3, 4), None, True, {SAMPLES}.reshape(1, 2, 3)))
    """,
)
compare.refusals(
    BOTH,
    """
    ops.Assert(1.5)  rare.CheckNumerics()(i)  ops.IdentityN()(m)  ops.DataFormatDimMap('HWC')
    ops.DataFormatDimMap()(m)  ops.EditDistance(1)  ops.NoRepeatNGram(0)
    ops.NoRepeatNGram(7)(seq, c)
    ops.NoRepeatNGram()(c, c)  ops.ExtractVolumePatches(2, 1, 'full')
    ops.ExtractVolumePatches(2, 1, 'VALID')(x)  ops.SparseToDense()(at, m, (3, 4))
    ops.SparseToDense()(m, v, (3, 4))  ops.SparseTensorDenseMatmul()(at, v, (3, 4), m)
    ops.SparseTensorDenseMatmul(1)  ms.COOTensor(at, v[:3], (3, 4))  rare.SegmentSum()(m, k)
    ops.FillDiagonal(1.0)(v)  ops.channel_shuffle(x, 2)  ops.view_as_real(m)
    ops.UpsampleNearest3D()(vol)  ops.hann_window(-1)  ops.lstsq(m, s)  ops.fft(w, norm='half')
    """,
)
compare.gradients(
    CURRENT,
    """
    ops.UpsampleNearest3D()(vol, [5, 7, 3], None)
    ops.UpsampleNearest3D()(vol, None, [1.5, 2.0, 0.7])
    ops.UpsampleTrilinear3D(True)(vol, [5, 7, 3], None)
    ops.UpsampleTrilinear3D()(vol, None, [1.5, 1.3, 0.7])
    """,
)
compare.values(CURRENT, "ops.fft(m, 6, 0, 'ortho')  ops.fft2(h)  ops.fft(i)  ops.ifftn(c)")


def fused_cast_case(name, arguments, options, ms, random):
    """What MindSpore's kernel returns is undefined, so the variables are compared."""
    dtype, global_norm = arguments
    values = normal(random, 3, 4).astype(dtype), normal(random, 3, 4), normal(random, 3, 4) ** 2
    variables = [ms.Parameter(ms.Tensor(each), f"v{n}") for n, each in enumerate(values)]
    gradient = ms.Tensor(normal(random, 3, 4), ms.float16)
    operator = ms.ops.operations if ms.__name__ == "mindspore" else ms.ops
    update = getattr(operator, name)()
    update(*variables, 0.1, 0.9, 0.99, 1e-3, 0.2, gradient, global_norm)[0].asnumpy()
    return arrays(variables)


for settings in (("float32", 2.0), ("float16", 0.0)):
    CASES.add("update", "FusedCastAdamWeightDecay", fused_cast_case, *settings, profiles=BOTH)
