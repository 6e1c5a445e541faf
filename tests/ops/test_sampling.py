"""Random operators, against their distributions."""

import copy
import itertools

import numpy as np
import pytest
from scipy import stats

import labkit as lk
from labkit import Tensor, ops

COUNT = 4000
SHAPE = (COUNT,)
TWO, THREE = Tensor(2.0), Tensor(3.0)
WEIGHTS = Tensor([1.0, 0.0, 3.0])
WEIGHTED = stats.rv_discrete(values=([0, 1, 2], [0.25, 0, 0.75]))
ZEROS = np.zeros(SHAPE, np.float32)


@pytest.fixture(autouse=True)
def seeded():
    lk.set_seed(0)


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda: ops.StandardNormal()(SHAPE), stats.norm()),
        (lambda: ops.UniformReal(1, 2)(SHAPE), stats.uniform()),
        (lambda: ops.StandardLaplace()(SHAPE), stats.laplace()),
        (lambda: ops.TruncatedNormal()(Tensor([COUNT])), stats.truncnorm(-2, 2)),
        (lambda: ops.Gamma()(SHAPE, TWO, THREE), stats.gamma(2, scale=3)),
        (lambda: ops.RandomGamma()(Tensor([COUNT]), TWO), stats.gamma(2)),
        (lambda: ops.standard_normal(SHAPE, 3), stats.norm()),
        (lambda: ops.standard_laplace(SHAPE), stats.laplace()),
        (lambda: ops.normal(SHAPE, TWO, 3), stats.norm(2, 3)),
        (lambda: ops.normal((1,), ZEROS, TWO), stats.norm(0, 2)),
        (lambda: ops.laplace(SHAPE, TWO, THREE), stats.laplace(2, 3)),
        (lambda: ops.uniform(SHAPE, -TWO, THREE), stats.uniform(-2, 5)),
        (lambda: ops.gamma(SHAPE, THREE, TWO, seed=5), stats.gamma(3, scale=2)),
        (lambda: ops.random_gamma(SHAPE, THREE), stats.gamma(3)),
        (lambda: ops.rand(COUNT), stats.uniform()),
        (lambda: ops.randn(SHAPE), stats.norm()),
        (lambda: ops.rand_like(ZEROS), stats.uniform()),
        (lambda: ops.randn_like(ZEROS), stats.norm()),
        (lambda: Tensor(ZEROS).uniform_(2, 3), stats.uniform(2, 1)),
        (lambda: Tensor(ZEROS).normal_(2, 3), stats.norm(2, 3)),
    ],
)
def test_continuous_law(draw, law):
    found = draw()
    assert (found.shape, found.dtype) == (SHAPE, lk.float32)
    assert stats.kstest(found.asnumpy(), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("draw", "law", "dtype"),
    [
        (lambda: ops.UniformInt()(SHAPE, Tensor(1), Tensor(5)), stats.randint(1, 5), lk.int32),
        (lambda: ops.uniform(SHAPE, 1, 5, dtype=lk.int32), stats.randint(1, 5), lk.int32),
        (lambda: ops.randint(2, 4, SHAPE), stats.randint(2, 4), lk.int64),
        (lambda: ops.randint_like(np.int8(ZEROS), 2, 4), stats.randint(2, 4), lk.int8),
        (lambda: ops.Poisson()(SHAPE, TWO), stats.poisson(2), lk.int32),
        (lambda: ops.poisson(SHAPE, THREE), stats.poisson(3), lk.int32),
        (lambda: ops.RandomPoisson()(SHAPE, TWO), stats.poisson(2), lk.int64),
        (lambda: ops.random_poisson(SHAPE, TWO), stats.poisson(2), lk.float32),
        (lambda: ops.Bernoulli()(ZEROS, 0.2), stats.bernoulli(0.2), lk.float32),
        (lambda: ops.bernoulli(np.int8(ZEROS), TWO / 3), stats.bernoulli(2 / 3), lk.int8),
        (lambda: Tensor(ZEROS).bernoulli(), stats.bernoulli(0.5), lk.float32),
        (lambda: Tensor(ZEROS).bernoulli_(0.9), stats.bernoulli(0.9), lk.float32),
        (lambda: ops.Multinomial(dtype=lk.int64)(WEIGHTS, COUNT), WEIGHTED, lk.int64),
        (lambda: ops.multinomial(WEIGHTS, COUNT), WEIGHTED, lk.int32),
        (lambda: WEIGHTS.multinomial(COUNT), WEIGHTED, lk.int32),
        (lambda: ops.RandomCategorical()(WEIGHTS.log()[None], COUNT, 4), WEIGHTED, lk.int64),
        (lambda: ops.random_categorical(WEIGHTS.log()[None], COUNT), WEIGHTED, lk.int64),
    ],
)
def test_discrete_law(draw, law, dtype):
    found = draw()
    assert (found.size, found.dtype) == (COUNT, dtype)
    shares = np.bincount(found.asnumpy().ravel().astype(int), minlength=20) / COUNT
    np.testing.assert_allclose(shares, law.pmf(range(20)), atol=0.03)


def test_a_seeded_operator_has_a_sequence_of_its_own():
    one, same, other = ops.UniformReal(1), ops.UniformReal(1), ops.UniformReal(0, 1)
    first = one((3,)).tolist()
    assert same((3,)).tolist() == first != other((3,)).tolist()
    assert copy.deepcopy(one)((3,)).tolist() == one((3,)).tolist() != first


@pytest.mark.parametrize("seed", [None, 5])
def test_set_seed_starts_a_functions_sequence_again(seed):
    first, second = (ops.rand(3, seed=seed).tolist() for _ in range(2))
    lk.set_seed(0)
    assert ops.rand(3, seed=seed).tolist() == first != second


def test_shuffles_keep_every_row():
    rows = Tensor(np.arange(40).reshape(20, 2))
    for found in (ops.RandomShuffle()(rows), ops.shuffle(rows, 1), rows[ops.randperm(20)]):
        assert sorted(found.tolist()) == rows.tolist() != found.tolist()
    padded = ops.Randperm(5, -7)(Tensor([3])).tolist()
    assert (sorted(padded[:3]), padded[3:]) == ([0, 1, 2], [-7, -7])
    assert sorted(ops.multinomial(WEIGHTS, 2, False).tolist()) == [0, 2]


def test_a_choice_takes_true_elements_evenly_and_marks_its_padding():
    mask = Tensor([[False, True, True], [True, False, False]])
    places, is_valid = ops.RandomChoiceWithMask(8)(mask)
    assert (places.dtype, is_valid.tolist()) == (lk.int32, [True] * 3 + [False] * 5)
    assert (
        sorted(places[:3].tolist()) + places[3:].tolist() == [[0, 1], [0, 2], [1, 0]] + [[0, 0]] * 5
    )
    columns = [ops.choice_with_mask(mask, 1)[0][0, 1].item() for _ in range(300)]
    assert stats.chisquare(np.bincount(columns)).pvalue > 1e-3


def test_candidates_come_as_often_as_their_expected_counts_say():
    classes = Tensor([[0], [1], [2], [3]])
    chances = np.diff(np.log(np.arange(1, 6))) / np.log(5)
    for (drawn, true, own), wanted in [
        (ops.LogUniformCandidateSampler(1, COUNT, False, 4)(classes), chances),
        (ops.log_uniform_candidate_sampler(classes, 1, COUNT, False, 4, 7), chances),
        (ops.UniformCandidateSampler(1, COUNT, False, 4)(classes), np.full(4, 0.25)),
    ]:
        np.testing.assert_allclose(true.asnumpy().ravel(), wanted * COUNT, 1e-6)
        np.testing.assert_allclose(own.asnumpy(), wanted[drawn.asnumpy()] * COUNT, 1e-6)
        np.testing.assert_allclose(np.bincount(drawn) / COUNT, wanted, atol=0.03)


def test_unique_candidates_count_the_tries_that_they_took():
    """Three of four classes take 1 + 4/3 + 2 tries on average."""
    sampler = ops.UniformCandidateSampler(1, 3, True, 4)
    draws = [sampler(Tensor([[0]])) for _ in range(300)]
    assert all(len(set(drawn.tolist())) == 3 for drawn, _, _ in draws)
    counts = np.float64([true.item() for _, true, _ in draws])
    tries = np.where(counts == 0.75, 3, np.log1p(-counts) / np.log(0.75))
    assert tries.mean() == pytest.approx(13 / 3, abs=0.3)


def test_accidental_hits_can_be_found_or_left_out():
    true, candidates = [[1, 2], [0, 4], [3, 3]], [0, 1, 2, 3, 4]
    rows, places, weights = ops.ComputeAccidentalHits(2)(Tensor(true), Tensor(candidates))
    assert rows.tolist() == [0, 0, 1, 1, 2, 2]
    assert places.tolist() == list(itertools.chain(*true))
    assert set(weights.tolist()) == {np.finfo(np.float32).min}
    drawn, _, _ = ops.uniform_candidate_sampler(Tensor([[1], [3]]), 1, 2, True, 4, 0, True)
    assert sorted(drawn.tolist()) == [0, 2]


@pytest.mark.parametrize(
    ("action", "error"),
    [
        (lambda: ops.StandardNormal(-1), ValueError),
        (lambda: ops.UniformReal(0.5), TypeError),
        (lambda: ops.UniformReal()((-1, 2)), ValueError),
        (lambda: ops.UniformInt()((2,), Tensor(3), Tensor(3)), ValueError),
        (lambda: ops.RandomChoiceWithMask(0), ValueError),
        (lambda: ops.RandomChoiceWithMask()(WEIGHTS), TypeError),
        (lambda: ops.RandomCategorical(lk.float32), TypeError),
        (lambda: ops.UniformCandidateSampler(1, 5, True, 4), ValueError),
        (lambda: ops.uniform((2,), TWO, THREE, dtype=lk.float16), TypeError),
        (lambda: ops.bernoulli(WEIGHTS, 1.5), ValueError),
        (lambda: ops.rand(2, dtype=lk.int32), ValueError),
    ],
)
def test_refusals(action, error):
    with pytest.raises(error):
        action()
