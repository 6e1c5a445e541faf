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


both_profiles = pytest.mark.parametrize("profile", ["classic", "current"])


@both_profiles
def test_a_value_may_overlap_its_place(profile):
    lk.set_context(profile=profile)
    array = np.arange(9.0).reshape(3, 3)
    for x in (tensor := Tensor(array), array):
        x[:, 1:] = x[:, :-1]
        x[:] = x.T
    np.testing.assert_array_equal(tensor, array)


@both_profiles
def test_a_write_to_an_earlier_piece_counts_on_and_off_the_record(profile):
    def edited(w):
        y = w * 1
        row = y[0]
        y[1] = 0.0
        row[0] = 7.0
        return y.sum()

    lk.set_context(profile=profile)
    w = Tensor([[2.0, 3.0], [4.0, 5.0]])
    value, gradient = lk.value_and_grad(edited)(w)
    assert (edited(w).item(), value.item(), gradient.tolist()) == (10, 10, [[0, 1], [0, 0]])


@both_profiles
def test_a_buffer_can_be_filled_from_itself(profile):
    def powers(w):
        buffer = Tensor(np.ones((3, 2), np.float32))
        for row in (1, 2):
            buffer[row] = buffer[row - 1] * w
        return buffer

    lk.set_context(profile=profile)
    assert lk.grad(powers)(Tensor([1.0, 2.0])).tolist() == [1 + 2 * 1, 1 + 2 * 2]


@both_profiles
def test_a_chained_write_reaches_a_parameter_in_any_precision(profile):
    class Writes(lk.nn.Cell):
        def construct(self, x):
            self.w[0][1] = self.w[0][1] + 1
            return x

    lk.set_context(profile=profile)
    net = Writes()
    net.w = lk.Parameter([[2049.0, 0.0]])
    lk.grad(net)(Tensor(1.0))
    net.to_float(lk.float16)(Tensor(1.0))
    assert net.w.tolist() == [[2049, 2]]


def test_a_tensor_that_shares_nothing_is_filled_without_copies():
    x = Tensor(np.zeros((3, 2)))
    place = x.astorch().data_ptr()
    x[0] = 1
    x[1] = x[0] + 1
    x[2][1] = 3
    assert (x.astorch().data_ptr(), x.tolist()) == (place, [[1, 1], [2, 2], [0, 3]])


@pytest.mark.cpu
def test_a_tensor_of_row_numbers_treats_a_missing_row_as_gather_does(as_mindspore):
    x, rows = Tensor([[1.0, 2.0], [3.0, 4.0]]), Tensor([-1, 2, 0])
    with pytest.warns(UserWarning, match="reads as zero"):
        assert x[rows].asnumpy().tolist() == [[3, 4], [0, 0], [1, 2]]
    with pytest.warns(UserWarning, match="reads as zero"):
        assert lk.grad(lambda x: x[rows].sum())(x).asnumpy().tolist() == [[1, 1], [1, 1]]
    lk.set_context(profile="current")
    with pytest.raises(IndexError, match="index 2 is outside"):
        x[rows]
