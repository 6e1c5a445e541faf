import copy
import inspect
import itertools
import operator
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import labkit as lk
from labkit import Parameter, ParameterTuple, Tensor


@pytest.mark.float64
@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.0, lk.float32),
        ([[1, 2.5]], lk.float32),
        (1, lk.int64),
        ([True], lk.bool_),
        (np.zeros(2), lk.float64),
        (np.float64(1), lk.float64),
        ([np.zeros(2)], lk.float64),
        (np.arange(3, dtype=">i4")[::-1], lk.int32),
    ],
)
def test_dtype_of_a_new_tensor(value, dtype):
    tensor = Tensor(value)
    assert tensor.dtype is dtype
    np.testing.assert_array_equal(tensor.asnumpy(), value)


@pytest.mark.parametrize("value", [None, "1", ["a"], [[1], [1, 2]], {1}])
def test_what_is_not_numbers_is_refused(value):
    with pytest.raises((TypeError, ValueError), match="but got"):
        Tensor(value)


@pytest.mark.cpu
def test_construction_copies_and_the_other_doors_share():
    array = np.zeros(2, np.float32)
    copied, shared = Tensor(array), Tensor.from_numpy(array)
    array[0] = 1
    torch.from_dlpack(shared)[1] = 2
    assert copied.tolist() == [0, 0]
    assert shared.asnumpy().tolist() == array.tolist() == [1, 2]


def test_augmented_assignment_leaves_an_alias_alone():
    x = alias = Tensor([1.0])
    x += 1
    assert (x.item(), alias.item()) == (2, 1)


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "ge", "eq", "ne"]


@pytest.mark.float64
@given(arrays.mutually_broadcastable_shapes(num_shapes=2, max_dims=3), st.sampled_from(ARITHMETIC))
def test_operators_match_numpy(shapes, name):
    apply, random = getattr(operator, name), np.random.default_rng(0)
    left, right = (np.asarray(random.uniform(1, 3, shape)) for shape in shapes.input_shapes)
    for a, b in [(Tensor(left), Tensor(right)), (left, Tensor(right)), (Tensor(left), right)]:
        np.testing.assert_allclose(apply(a, b).asnumpy(), apply(left, right))
    np.testing.assert_allclose(apply(2.5, Tensor(right)).asnumpy(), apply(2.5, right))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("sum", {"axis": (0, -1), "keepdims": True}),
        ("mean", {"axis": 1}),
        ("max", {"axis": 0}),
        ("min", {}),
        ("argmax", {"axis": -1}),
        ("argmin", {}),
        ("all", {"axis": 0}),
        ("any", {}),
        ("transpose", {}),
        ("squeeze", {}),
        ("flatten", {"order": "F"}),
    ],
)
def test_methods_match_numpy(method, options):
    array = np.random.default_rng(0).normal(size=(2, 1, 3))
    actual = getattr(Tensor(array), method)(**options).asnumpy()
    np.testing.assert_allclose(actual, getattr(array, method)(**options))


SIGNED = [lk.int8, lk.int16, lk.int32, lk.int64]
FLOATS = [lk.float16, lk.float32, lk.float64]
WIDE_UNSIGNED = [lk.uint16, lk.uint32, lk.uint64]
PROMOTABLE = [lk.uint8, *SIGNED, *FLOATS]


@pytest.mark.float64
@pytest.mark.parametrize("profile", ["classic", "current"])
def test_the_promotion_table(profile):
    """The later type in the list wins, but for uint8 with int8. A number keeps what it can."""
    lk.set_context(profile=profile)
    for left, right in itertools.product(PROMOTABLE, repeat=2):
        common = max(left, right, key=PROMOTABLE.index)
        common = lk.int16 if {left, right} == {lk.uint8, lk.int8} else common
        assert (Tensor([1], left) + Tensor([1], right)).dtype is common
    for dtype in PROMOTABLE:
        assert (Tensor([1], dtype) + 2).dtype is dtype
        assert (Tensor([1], dtype) + 2.0).dtype is (dtype if dtype in FLOATS else lk.float32)


@pytest.mark.float64
@pytest.mark.parametrize("dtype", WIDE_UNSIGNED)
def test_wide_unsigned_types_compute_only_among_themselves(dtype):
    x = Tensor([3, 60000], dtype)
    for other in (2, 2.0, *(Tensor([1], each) for each in PROMOTABLE)):
        with pytest.raises(TypeError, match="no common type"):
            x + other
    assert ((x // x).dtype, (x // x).tolist(), (x > 5).tolist()) == (dtype, [1, 1], [False, True])
    assert (x.max().item(), x.sum().item(), x.argmin().item()) == (60000, 60003, 0)


def test_a_comparison_does_not_wrap_its_number_round():
    pixels = Tensor(np.uint8([1, 200]))
    assert ((pixels > -1).tolist(), (pixels == 456).tolist()) == ([True, True], [False, False])
    assert pixels.clip(-5, 300).tolist() == [1, 200]


def test_repeat_tiles_in_the_current_profile_unless_an_axis_is_named():
    lk.set_context(profile="current")
    x = Tensor([1, 2])
    assert (x.repeat(2).tolist(), x.repeat(2, axis=0).tolist()) == ([1, 2, 1, 2], [1, 1, 2, 2])


def test_initial_takes_part_in_a_maximum():
    assert Tensor([1, 2]).max(initial=5).item() == np.max([1, 2], initial=5)


def test_methods_show_their_own_names_and_arguments():
    method = Tensor([1]).swapaxes
    assert method.__name__ == "swapaxes"
    assert list(inspect.signature(method).parameters) == ["axis0", "axis1"]


def test_a_truncating_division_warns(as_mindspore):
    with pytest.warns(UserWarning, match="drops the fraction"):
        Tensor([True, False]).sum() / 2
    with pytest.warns(UserWarning, match="drops the fraction"):
        assert Tensor([1, 2]).mean() == 1


@pytest.mark.filterwarnings("ignore:.*drops the fraction")
@pytest.mark.parametrize(
    ("profile", "quotient", "product", "total"),
    [("classic", 1, lk.float32, lk.int32), ("current", 1.5, lk.float16, lk.int64)],
)
def test_profiles_differ_in_arithmetic(profile, quotient, product, total, as_mindspore):
    lk.set_context(profile=profile)
    assert (Tensor(3) / Tensor(2)).item() == quotient
    assert (Tensor([1.0], lk.float16) * Tensor(2.0)).dtype is product
    assert Tensor([1, 2], lk.int32).sum().dtype is total


def test_profiles_differ_in_max_and_transpose(as_mindspore):
    x = Tensor([[1, 5], [3, 2]])
    assert (x.max(0).tolist(), x.transpose(0, 1).tolist()) == ([3, 5], [[1, 5], [3, 2]])
    lk.set_context(profile="current")
    assert [each.tolist() for each in x.max(0)] == [[3, 5], [1, 0]]
    assert x.transpose(0, 1).tolist() == [[1, 3], [5, 2]]


@pytest.mark.parametrize("profile", ["classic", "current"])
def test_a_keyword_tells_the_form_of_max_as_in_mindspore_2_10(profile):
    lk.set_context(profile=profile)
    x = Tensor([[1, 5], [3, 2]])
    assert x.max(-1, keepdims=True).tolist() == [[5], [3]]
    assert x.max(1, initial=4).tolist() == [5, 4]
    assert [each.tolist() for each in x.max(1, keepdim=True)] == [[[5], [3]], [[1], [0]]]


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda x: x + Tensor([1.0, 2.0]), ValueError, r"'\+' .* \(2, 3\) and \(2,\)"),
        (lambda x: x @ x, ValueError, r"inner sizes .* \(2, 3\) and \(2, 3\)"),
        (lambda x: x.reshape(4, -1), ValueError, r"\(4, -1\) cannot hold the 6 elements"),
        (lambda x: x.squeeze(0), ValueError, "axis 0 must have size 1"),
        (lambda x: x.sum(2), ValueError, r"shape \(2, 3\) has no axis 2"),
        (lambda x: x.sum(axis=0, dim=1), TypeError, "spellings of one argument"),
        (lambda x: x.transpose((0, 0)), ValueError, "name each axis"),
        (lambda x: x.broadcast_to((3, 3)), ValueError, r"\(2, 3\) does not broadcast"),
        (lambda x: x.take([6], mode="raise"), IndexError, "6 is outside the size"),
        (lambda x: x.split([1, 1], 1), ValueError, "add up to 3"),
        (lambda x: x.mul("2"), TypeError, "but got str"),
        (lambda x: x + x.astype(lk.uint16), TypeError, "Float32 and UInt16"),
        (lambda x: x.requires_grad_(), AttributeError, "requires_grad_"),
        (bool, ValueError, r"one element, but got shape \(2, 3\)"),
    ],
)
def test_errors_say_what_came(action, error, words):
    with pytest.raises(error, match=words):
        action(Tensor(np.ones((2, 3), np.float32)))


def test_shape_size_and_dtype_can_also_be_called():
    x = Tensor([[1, 2, 3]])
    assert (x.shape(), x.size(), x.dtype()) == (x.shape, x.size, x.dtype) == ((1, 3), 3, lk.int64)


@pytest.mark.cpu
def test_torch_and_numpy_functions_accept_it():
    x = Tensor([1.0, 3.0])
    joined = torch.cat([x, torch.ones(1)])
    assert isinstance(joined, Tensor)
    assert joined.tolist() == [1, 3, 1]
    assert np.mean(x) == 2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent(duplicate):
    originals = Tensor([1.0]), Parameter([1.0], "w", requires_grad=False)
    tensor, parameter = duplicate(originals)
    tensor[0] = parameter[0] = 2
    assert [each.item() for each in (*originals, tensor, parameter)] == [1, 1, 2, 2]
    assert (parameter.name, parameter.requires_grad) == ("w", False)


def test_set_data_keeps_shape_and_dtype():
    weight, count = Parameter([1.0, 2.0], "w"), Parameter(Tensor(0), "count")
    assert weight.set_data(np.array([3.0, 4.0])).dtype is lk.float32
    with pytest.raises(ValueError, match=r"'w'.*shape \(2,\).*shape \(3,\)"):
        weight.set_data(np.zeros(3))
    with pytest.raises(TypeError, match="'count' holds Int64"):
        count.set_data(0.5)
    assert weight.tolist() == [3, 4]


def test_cloned_tuple_has_prefixed_names_and_new_values():
    (clone,) = ParameterTuple([Parameter([1.0], "w")]).clone("moments", "zeros")
    assert (clone.name, clone.tolist()) == ("moments.w", [0])
