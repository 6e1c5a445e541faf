import copy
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


def test_indexing_and_assignment_match_numpy():
    array = np.arange(12.0).reshape(3, 4)
    tensor, rows = Tensor(array), np.array([2, 0, 1], np.uint8)
    np.testing.assert_array_equal(tensor[Tensor(rows), 1:], array[rows, 1:])
    np.testing.assert_array_equal(tensor[rows], array[rows])
    tensor[tensor > 8] = array[array > 8] = -1
    tensor[0] = array[0] = [9, 8, 7, 6]
    np.testing.assert_array_equal(tensor, array)


def test_a_truncating_division_warns():
    with pytest.warns(UserWarning, match="drops the fraction"):
        Tensor([True, False]).sum() / 2


@pytest.mark.filterwarnings("ignore:.*drops the fraction")
@pytest.mark.parametrize(
    ("profile", "quotient", "product", "total"),
    [("classic", 1, lk.float32, lk.int32), ("current", 1.5, lk.float16, lk.int64)],
)
def test_profiles_differ_in_arithmetic(profile, quotient, product, total):
    lk.set_context(profile=profile)
    assert (Tensor(3) / Tensor(2)).item() == quotient
    assert (Tensor([1.0], lk.float16) * Tensor(2.0)).dtype is product
    assert Tensor([1, 2], lk.int32).sum().dtype is total


def test_profiles_differ_in_max_and_transpose():
    x = Tensor([[1, 5], [3, 2]])
    assert (x.max(0).tolist(), x.transpose(0, 1).tolist()) == ([3, 5], [[1, 5], [3, 2]])
    lk.set_context(profile="current")
    assert [each.tolist() for each in x.max(0)] == [[3, 5], [1, 0]]
    assert x.transpose(0, 1).tolist() == [[1, 3], [5, 2]]


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda x: x + Tensor([1.0, 2.0]), ValueError, r"'\+' .* \(2, 3\) and \(2,\)"),
        (lambda x: x @ x, ValueError, r"inner sizes .* \(2, 3\) and \(2, 3\)"),
        (lambda x: x.reshape(4, -1), ValueError, r"\(4, -1\) cannot hold the 6 elements"),
        (lambda x: x.squeeze(0), ValueError, "axis 0 must have size 1"),
        (lambda x: x + True, TypeError, "the bool True"),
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
