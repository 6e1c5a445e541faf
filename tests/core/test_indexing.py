import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import labkit as lk
from labkit import Tensor


@st.composite
def array_and_index(draw):
    """Any of NumPy's kinds of index, mixed: basic ones, int arrays and lists, and one mask."""
    shape = draw(arrays.array_shapes(max_dims=4, max_side=4))
    array = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    if draw(st.booleans()):
        return array, draw(arrays.basic_indices(shape, allow_newaxis=True))
    index = []
    for size in shape[: draw(st.integers(1, len(shape)))]:
        position = st.integers(-size, size - 1)
        pair = st.lists(position, min_size=2, max_size=2)
        kinds = [position, st.slices(size), pair, pair.map(lambda p: np.int32(p)[:, None])]
        if size > 1:
            kinds.append(st.permutations([True] * 2 + [False] * (size - 2)).map(np.array))
        index += [None] * draw(st.integers(0, 1)) + [draw(st.one_of(kinds))]
    return array, tuple(index)


def as_tensors(index):
    items = index if isinstance(index, tuple) else (index,)
    return tuple(Tensor(item) if isinstance(item, np.ndarray) else item for item in items)


@settings(max_examples=300)
@given(array_and_index())
def test_reading_and_its_gradient_match_numpy(case):
    array, index = case
    np.testing.assert_array_equal(Tensor(array)[index].asnumpy(), array[index], strict=True)
    times_read = np.zeros_like(array)
    np.add.at(times_read, index, 1)
    np.testing.assert_array_equal(
        lk.grad(lambda x: x[as_tensors(index)])(Tensor(array)), times_read
    )


@settings(max_examples=300)
@given(array_and_index(), st.booleans())
def test_assignment_matches_numpy(case, is_number):
    array, index = case
    tensor, value = Tensor(array), -1.0 if is_number else -np.asarray(array[index]) - 1
    tensor[as_tensors(index)] = array[index] = value
    np.testing.assert_array_equal(tensor, array)


def test_gradients_flow_into_assigned_values_and_not_to_what_they_replace():
    def overwrite(x, a, b):
        x[::-2] = (a * 2, b * 3)
        return x * Tensor([1.0, 10.0, 100.0])

    found = lk.grad(overwrite, (0, 1, 2))(Tensor([0.0] * 3), Tensor(1.0), Tensor(1.0))
    assert [each.tolist() for each in found] == [[0, 10, 0], 200, 3]


def test_bytes_are_positions_and_an_empty_list_picks_nothing():
    x = Tensor([10, 11, 12])
    assert (x[np.uint8([2, 0])].tolist(), x[[]].tolist(), x[range(2)].tolist()) == (
        [12, 10],
        [],
        [10, 11],
    )


@pytest.mark.parametrize(
    ("index", "words"),
    [
        (5, "out of bounds"),
        ((0, 0, 0), r"Too many indices .* \(2, 3\)"),
        (1.0, "but got 1.0"),
        ("a", "but got 'a'"),
        ([0.5], "a tensor of torch.float"),
        ((..., ...), "only one"),
        (np.array([True, False, True]), "shape of the mask"),
    ],
)
def test_bad_indices(index, words):
    x = Tensor(np.ones((2, 3)))
    with pytest.raises(IndexError, match=words):
        x[index]
    with pytest.raises(IndexError, match=words):
        x[index] = 0


@pytest.mark.parametrize("index", [0, [0], (0, slice(None, None, -1))])
def test_a_value_of_the_wrong_shape_changes_nothing(index):
    x = Tensor(np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"shape \(2,\) does not broadcast"):
        x[index] = [7, 8]
    assert x.sum() == 6
