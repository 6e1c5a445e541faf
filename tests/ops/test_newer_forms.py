"""What MindSpore 2.10 has no CPU kernel for, against torch, NumPy or the formula."""

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import Tensor, ops

MATRIX = np.float32([[1, 5, 2, 0], [7, 3, 4, 1], [2, 2, 9, 3]])
ROWS = np.int64([[2, 0, 1, 0]])


@pytest.mark.parametrize(
    "compute",
    [
        lambda x, rows: x.std(dim=1),
        lambda x, rows: x.var(dim=0, keepdim=True),
        lambda x, rows: x.var(dim=None, correction=2),
        lambda x, rows: x.scatter_(0, rows, x[1:2].clone(), reduce="add"),
        lambda x, rows: x.scatter_(0, rows, value=3.0, reduce="multiply"),
        lambda x, rows: x.index_copy_(0, rows[0, :2], x[1:] * 2),
        lambda x, rows: x.put_(rows[0], x[1] * 2, accumulate=True),
        lambda x, rows: x.unique(return_counts=True)[1],
        lambda x, rows: x.repeat_interleave(rows[0], dim=1, output_size=3),
    ],
)
@pytest.mark.filterwarnings("ignore:The reduce argument")
def test_methods_are_torchs(compute):
    expected = compute(torch.tensor(MATRIX, device="cpu"), torch.tensor(ROWS, device="cpu"))
    np.testing.assert_allclose(compute(Tensor(MATRIX), Tensor(ROWS)), expected, rtol=1e-6)


def test_functions_follow_their_formulas():
    x, gate = Tensor(MATRIX), MATRIX[:, :2]
    np.testing.assert_array_equal(ops.take(x, Tensor([5, -1])), [3, 3])
    np.testing.assert_allclose(ops.swiglu(x), gate / (1 + np.exp(-gate)) * MATRIX[:, 2:], rtol=1e-6)
    normalized = MATRIX / np.sqrt((MATRIX**2).mean(1, keepdims=True) + 0.5) * MATRIX[0]
    np.testing.assert_allclose(ops.RmsNorm(0.5)(x, x[0])[0], normalized, rtol=1e-6)
    assert ops.type_as(x, Tensor([1])).dtype == lk.int64


def test_embedding_limits_the_rows_it_reads_and_leaves_padding_untrained():
    table, ids = lk.Parameter([[3.0, 4.0], [6.0, 8.0], [0.3, 0.4]]), Tensor([[0, 2], [2, 2]])
    lookup = lk.grad(lambda: ops.embedding(ids, table, 0, 1.0), None, [table])
    np.testing.assert_array_equal(lookup()[0], [[0, 0], [0, 0], [3, 3]])
    np.testing.assert_allclose(table, [[0.6, 0.8], [6, 8], [0.3, 0.4]], rtol=1e-5)
    with pytest.raises(IndexError):
        ops.embedding(Tensor([3]), table)


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda x: x.uniform(2, 4), 3),
        (lambda x: x.exponential_(4), 0.25),
        (lambda x: x.random_(1, 4), 2),
        (lambda x: x.log_normal(1.0, 0.5).log(), 1),
        (lambda x: (x.cauchy(2.0, 3.0) < 5).float(), 0.75),
    ],
)
def test_draws_have_their_means(draw, mean):
    assert draw(ops.zeros(4000)).mean().item() == pytest.approx(mean, abs=0.05)


def test_in_the_current_profile_a_tensor_holds_bernoullis_probabilities():
    lk.set_context(profile="current")
    assert Tensor([0.0, 1.0] * 20).bernoulli().tolist() == [0, 1] * 20


@pytest.mark.parametrize("name", ["uniform_", "normal_", "exponential_", "bernoulli_", "random_"])
def test_a_generator_decides_the_draw(name):
    def drawn(seed):
        generator = torch.Generator(ops.zeros(1).astorch().device).manual_seed(seed)
        return getattr(ops.zeros(50), name)(generator=generator).tolist()

    assert drawn(1) == drawn(1) != drawn(2)


def test_hooks_change_the_gradients_of_inputs_weights_and_what_lies_between():
    x, weight = Tensor(2.0), lk.Parameter(3.0)
    handles = x.register_hook(lambda g: g + 1), weight.register_hook(lambda g: -g)

    def product(x):
        y = x * weight
        y.register_hook(lambda g: g * 10)
        return y

    gradients = lk.grad(product, 0, weight)
    assert [each.item() for each in gradients(x)] == [31, -20]
    for handle in handles:
        handle.remove()
    assert [each.item() for each in gradients(x)] == [30, 20]


def test_a_labkit_program_keeps_the_plain_meanings():
    lk.set_context(profile="current")
    x = Tensor(MATRIX)
    assert ops.MaxPool([2, 2], data_format="nchw")(x[None, None]).shape == (1, 1, 2, 3)
    assert (ops.Dropout2D(1).keep_prob, ops.full((1,), 0.5).tolist()) == (1, [0.5])
    np.testing.assert_array_equal(x[[[0, 1], [2, 0]]], MATRIX[np.array([[0, 1], [2, 0]])])
    np.testing.assert_array_equal(x[[[0, 1], 2]], MATRIX[[0, 1], 2])
    assert x.argmax_with_value(None)[1].item() == MATRIX.argmax()


def test_a_served_program_is_told_when_full_drops_a_fraction(as_mindspore):
    with pytest.warns(UserWarning, match="cannot hold 1.5"):
        assert ops.full((2,), 1.5).tolist() == [1, 1]
