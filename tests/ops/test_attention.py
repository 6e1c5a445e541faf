import numpy as np
import pytest
from scipy.special import softmax

import labkit as lk
from labkit import Tensor, ops

Q, K, V = (
    np.random.default_rng(0).normal(size=shape).astype(np.float32)
    for shape in ((2, 3, 4, 8), (2, 3, 5, 8), (2, 3, 5, 6))
)
ALLOWED = np.array([True, False, True, True, False])


def attend(mask=None, dtype=lk.float32, **options):
    inputs = (Tensor(each, dtype) for each in (Q, K, V))
    mask = None if mask is None else Tensor(mask)
    return ops.scaled_dot_product_attention(*inputs, mask, **options).asnumpy()


def formula(added):
    return softmax(Q @ K.swapaxes(2, 3) / np.sqrt(8) + added, axis=-1) @ V


@pytest.mark.parametrize(("dtype", "tolerance"), [(lk.float32, 1e-5), (lk.float16, 1e-2)])
@pytest.mark.parametrize(
    ("mask", "added"),
    [(None, 0), (ALLOWED, np.where(ALLOWED, 0, -np.inf)), (np.arange(5.0), np.arange(5.0))],
)
def test_attention_follows_its_formula(mask, added, dtype, tolerance):
    np.testing.assert_allclose(attend(mask, dtype), formula(added), atol=tolerance)


def test_a_query_that_may_see_nothing_gets_zeros():
    assert not attend(np.zeros((4, 5), bool)).any()


def test_dropout_changes_the_result_but_not_its_mean():
    draws = np.array([attend(dropout_p=0.3) for _ in range(400)])
    assert draws.std(0).mean() > 0.1
    np.testing.assert_allclose(draws.mean(0), formula(0), atol=0.25)


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="attn_mask"):
        attend(ALLOWED.astype(np.int32))
    with pytest.raises(ValueError, match="dropout_p"):
        attend(dropout_p=1.0)
    with pytest.raises(ValueError, match="one width"):
        ops.scaled_dot_product_attention(Tensor(Q), Tensor(V), Tensor(V))
