"""Values against NumPy itself. The types, which are MindSpore's, are among the parity cases."""

import numpy as np
import pytest

import labkit as lk
from labkit import Tensor
from labkit import numpy as lnp
from tests.parity.expressions import INPUTS

UNARY = """
    abs absolute fabs negative positive sign signbit square sqrt cbrt reciprocal exp exp2 expm1 log
    log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh deg2rad
    radians rad2deg floor ceil trunc fix rint isnan isinf isfinite isposinf isneginf logical_not
    around round copy ravel
"""
BINARY = """
    add subtract multiply divide true_divide floor_divide remainder mod fmod power float_power
    maximum minimum hypot arctan2 copysign heaviside logaddexp logaddexp2 equal not_equal less
    less_equal greater greater_equal logical_and logical_or logical_xor divmod
"""
BITWISE = "gcd lcm bitwise_and bitwise_or bitwise_xor"
REDUCTIONS = "sum mean std var amax amin max min ptp count_nonzero"
SKIPPING = "nansum nanmean nanstd nanvar nanmax nanmin"
COPYING = ("edge", "wrap", "reflect", "symmetric", "maximum", "minimum", "mean", "median")
# Two spaces separate one call from the next. `g` is a matrix with gaps.
CALLS = """
    array([[1, 2]], ndmin=3)  array([v, v])  asarray([1.5, 2], 'int32')  zeros((2, 3))  ones(2)
    zeros_like(m, shape=(2,))  ones_like(i)  full((2, 4), v)  full_like(m, 3)  arange(5)
    arange(1, 2, 0.3)  arange(5, 0, -2)  arange(3, 1)  linspace(0, 1, 4, False, True)
    linspace(v, 3, 5, axis=1)  linspace(2, 3, 1)  logspace(0, 2, 3, base=2.0)  geomspace(-1, -8, 4)
    geomspace(p, 9, 3, axis=-1)  eye(3, 4, 1)  identity(2)  tri(3, 4, -1)  bartlett(5)  blackman(4)
    hamming(3)  hanning(6)  meshgrid(v, k)  meshgrid(v, k, j, sparse=True)  ix_(k, j)
    meshgrid(v, k, indexing='ij')  indices((2, 3))  indices((2, 3), sparse=True)  mgrid[0:2, 1:4]
    mgrid[0:1:3j]  ogrid[:2, 0:1:3j]  diag_indices(2, 3)  tril_indices(3, 1, 4)  triu_indices(3, -1)
    tril_indices_from(m)  triu_indices_from(m, 1)  unravel_index(j, (2, 3), 'F')
    ravel_multi_index((j, j), (3, 4), 'wrap', 'F')  ravel_multi_index((j, j), (3, 4), 'clip')
    size(m, 1)  reshape(m, (2, -1))  expand_dims(m, (0, -1))  squeeze(y, 1)  squeeze(y)
    transpose(c)  transpose(m, (0, 1))  swapaxes(c, 0, -1)  moveaxis(x, (0, 1), (-1, 0))
    rollaxis(x, 1, 4)  rollaxis(x, -1, 1)  atleast_1d(1)  atleast_2d(v, m)  atleast_3d(m)
    broadcast_to(v, (2, 4))  broadcast_arrays(m, v)  tile(m, 2)  tile(v, (2, 1))  repeat(m, 2)
    repeat(m, (1, 0, 2), 0)  flip(c)  flip(c, (0, -1))  flipud(m)  fliplr(m)  roll(m, 5)
    roll(m, 1, (0, 1))  roll(m, (1, -1), 1)  rot90(c, 3, (2, 0))  tril(c, 1)  triu(v)  diag(m, 1)
    diag(v, -1)  diagflat(m, 1)  diagonal(c, 1, 2, 0)  concatenate((m, i), 1)  concatenate(c, 1)
    concatenate((m, v), None)  append(m, v)  stack([m, n], -1)  vstack((m, v))  hstack((v, j))
    dstack((m, n))  column_stack((m, k))  array_split(m, 3, 1)  split(m, (1, 3), 1)  vsplit(m, 3)
    hsplit(m, 2)  dsplit(c, 2)  apply_along_axis(lambda r: r[:, None] * r[:2], 1, c)
    apply_along_axis(lambda r: r.sum(), 0, m)  apply_over_axes(lambda t, a: t.sum(a), c, (0, 2))
    where(b, m, 0)  where(i, v, n)  select([b, m > 0], [m, n], 5)  take(m, k)
    piecewise(v, [v < 0, v < 0.5], [1, lambda t: -t, 7])  take(m, j, 0, mode='wrap')
    take_along_axis(m, -k[:, None], 1)  choose(k, [k, 2 * k, 7], mode='clip')  isin(i, j)
    searchsorted([1, 2, 2, 3], j, 'right')  digitize(i, [-3, 0, 4])  digitize(i, [4, 0, -3], True)
    isscalar(1.5)  isclose(g, g + 0.05, 0.1, 0, True)  array_equal(g, g, True)  array_equal(m, v)
    array_equiv(v, [v, v])  array_equiv(v, k)  invert(i)  bitwise_not(b)  around(m, 1)
    around(i * 7, -1)  clip(m, -0.5, v)  clip(i, None, 2)  sum(m, 0, initial=2)  sum(m, ())
    amax(m, 1, initial=0, where=b)  amin(m[:0], 0, initial=3)  argmax(m)  argmin(c, -2)
    average(m, 0, k, True)  average(m, weights=p)  std(m, 1, ddof=1)  nanvar(g, 1, ddof=1)
    cumsum(m)  cumprod(i, 1)  nancumsum(g, 0)  trace(c, 1, 1, 2)  matmul(c, s)  matmul(i, j)
    dot(c, x[:, :, :, :2])  dot(m, v)  dot(m, 2)  inner(c, m)  outer(m, k)  tensordot(c, m)
    tensordot(c, m, ([2, 1], [1, 0]))  tensordot(v, k, 0)  kron(m.T, v)  cross(m, n, axis=0)
    cross(m[:, :2], n[:, :2])  cross(m[:, :2], k)  correlate(v, k)  correlate(v[:2], v, 'same')
    correlate(k, v, 'full')  convolve(k, v, 'same')  convolve(v, v[:2], 'same')  convolve(j, k)
    diff(m, 2, prepend=1)  diff(i, axis=0, append=i)  ediff1d(m, 1, [2, 3])  gradient(m)
    gradient(m, 0.5, axis=1, edge_order=2)  interp(m, [-1, 0, 0.5], k, right=9)  unwrap(9 * m)
    unwrap(9 * m, 5, 0)  vander(v, 3)  vander(k, increasing=True)  polyval(v, m)  polyadd(v, k)
    polysub(k, v)  polymul(v, j)  polyder(v, 2)  polyint(v, 2, [1, 2])  cov(m, n, False)  cov(v)
    cov(m, ddof=0, fweights=j, aweights=p[0])  corrcoef(m, v)  bincount(j, v, 7)  histogram(m, 3)
    histogram(i, [-5, 0, 1, 9], weights=p, density=True)  histogram_bin_edges(m, 4, (0, 1))
    histogram2d(m[0], n[0], (2, 3))  histogramdd(m.T, 2, density=True)  pad(m, 1)
    pad(m, ((1, 0), (2, 3)), constant_values=(4, 5))  pad(i, 2, 'mean', stat_length=(1, 2))
    pad(m, (3, 2), 'linear_ramp', end_values=(1, 2))  pad(m, 5, 'reflect', reflect_type='odd')
"""
ELSEWHERE = {  # NumPy has these under other names.
    "norm(c)": "linalg.norm(c)",
    "norm(m, 1, -1, True)": "linalg.norm(m, 1, -1, True)",
    "norm(c, 'inf', (2, 1))": "linalg.norm(c, np.inf, (2, 1))",
    "norm(m, 'fro')": "linalg.norm(m, 'fro')",
    "multi_dot([m, s, v])": "linalg.multi_dot([m, s, v])",
    "matrix_power(s, 3)": "linalg.matrix_power(s, 3)",
    "sometrue(b, 1)": "any(b, 1)",
    "in1d(i, j, True)": "isin(i.ravel(), j, invert=True)",
    "asfarray(i)": "asarray(i, float)",
    "empty((2, 1))": "zeros((2, 1))",
    "empty_like(i)": "zeros_like(i)",
    "trapz(m, v)": "sum((m[:, 1:] + m[:, :-1]) / 2 * np.diff(v), 1)",
}
SAME = [
    *(f"{name}({x})" for name in UNARY.split() for x in ("m", "g + 1")),
    *(f"{name}({x})" for name in BINARY.split() for x in ("p, v", "j, 2", "-1.5, j")),
    *(f"{name}(i, j)" for name in BITWISE.split()),
    *(f"{name}({x})" for name in REDUCTIONS.split() for x in ("i", "c, (0, -1), keepdims=True")),
    *(f"{name}({x})" for name in SKIPPING.split() for x in ("g", "g, 0, keepdims=True")),
    *(f"pad(m, ((1, 7), (5, 0)), {mode!r})" for mode in COPYING),
    *(call for line in CALLS.strip().splitlines() for call in line.strip().split("  ")),
]


def leaves(nest):
    if isinstance(nest, (tuple, list)):
        return [leaf for item in nest for leaf in leaves(item)]
    return [np.asarray(nest, float)]


@pytest.fixture(scope="module")
def arrays():
    random = np.random.RandomState(0)
    drawn = {name: draw(random) for name, draw in INPUTS.items()}
    return {**drawn, "g": np.where(np.eye(3, 4) + np.eye(1, 4), np.float32("nan"), drawn["m"])}


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(("ours", "theirs"), [*zip(SAME, SAME, strict=True), *ELSEWHERE.items()])
def test_values(ours, theirs, arrays):
    tensors = {name: Tensor(array) for name, array in arrays.items()}
    found = leaves(eval(f"np.{ours}", {"np": lnp, **tensors}))
    for actual, wanted in zip(
        found, leaves(eval(f"np.{theirs}", {"np": np, **arrays})), strict=True
    ):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5, strict=True)


def test_constants_and_types():
    assert (lnp.pi, lnp.e, lnp.inf, lnp.newaxis) == (np.pi, np.e, np.inf, np.newaxis)
    assert np.isnan(lnp.nan)
    assert (lnp.int_, lnp.uint, lnp.float_) == (lk.int32, lk.uint32, lk.float32)
    assert lnp.array_str(lnp.arange(2)) == "[0 1]"
    assert lnp.array([2**40]).tolist() == [2**40]


def test_random_numbers_follow_the_seed_and_their_distributions():
    lk.set_seed(1)
    normal, uniform, whole = lnp.randn(100, 100), lnp.rand((100, 100)), lnp.randint(2, 5, 100)
    assert (normal.mean().item(), normal.std().item()) == pytest.approx((0, 1), abs=0.04)
    assert (uniform.mean().item(), uniform.var().item()) == pytest.approx((1 / 2, 1 / 12), abs=0.01)
    assert set(whole.tolist()) == {2, 3, 4}
    lk.set_seed(1)
    assert lnp.array_equal(lnp.randn(100, 100), normal)


def test_a_list_of_tensors_keeps_their_gradients_and_must_be_rectangular():
    x = Tensor([1.0, 2.0])
    assert lk.grad(lambda x: lnp.array([[x[0], 5], x * x]))(x).tolist() == [3, 4]
    with pytest.raises(ValueError, match="of one shape"):
        lnp.array([x, x[:1]])


@pytest.mark.parametrize("profile", ["classic", "current"])
def test_complex_numbers_keep_their_imaginary_parts(profile):
    lk.set_context(profile=profile)
    z = np.complex64([[1 + 2j, 3], [1j, 1]])
    for name, inputs in {"sum": [z], "trace": [z], "correlate": z, "convolve": z}.items():
        found = getattr(lnp, name)(*map(Tensor, inputs))
        np.testing.assert_allclose(found, getattr(np, name)(*inputs), err_msg=name)


def test_a_trace_is_summed_in_the_type_that_is_asked_for():
    assert lnp.trace(Tensor(np.float16([[6e4, 0], [0, 6e4]])), dtype=lk.float32).item() == 12e4


def test_a_gradient_passes_by_floor_division():
    assert lk.grad(lambda x: lnp.floor_divide(x, 2.0) + x)(Tensor([3.0])).tolist() == [1]


def test_mindspores_keywords():
    assert lnp.negative(a=Tensor([1])).tolist() == [-1]
    assert lnp.empty_like(prototype=Tensor([1, 2])).shape == (2,)
