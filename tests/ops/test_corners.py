"""Results that must not share memory, and calls whose errors no recording can show."""

import numpy as np
import pytest

import labkit.numpy as mnp
from labkit import Parameter, Tensor, float16, nn, ops


def test_a_write_to_the_array_of_a_broadcast_tensor_changes_one_element():
    row = Tensor([1.0, 2.0])
    array = ops.broadcast_to(row, (2, 2)).asnumpy()
    array[0, 0] = 0
    assert array.tolist() == [[0, 2], [1, 2]]
    assert row.tolist() == [1, 2]


@pytest.mark.parametrize("spread", [ops.Meshgrid(), lambda pair: mnp.meshgrid(*pair)])
def test_a_grid_does_not_follow_the_updates_of_a_parameter(spread):
    weight = Parameter(Tensor([3.0, 4.0]))
    _, rows = spread((Tensor([1.0]), weight))
    weight.set_data(0.0)
    assert rows.tolist() == [[3], [4]]


@pytest.mark.parametrize("kind", [TypeError, ValueError])
def test_an_empty_list_cannot_be_stacked(kind):
    with pytest.raises(kind, match="at least one Tensor"):
        ops.stack([])


def test_one_hot_takes_single_values():
    with pytest.raises(ValueError, match="on_value"):
        ops.one_hot(Tensor([0, 1]), 2, Tensor([1.0, 2.0]), Tensor(0.0))


def test_sums_of_unsigned_integers_do_not_wrap():
    array = np.uint16([65535, 65535])
    assert mnp.cumsum(Tensor(array)).tolist() == np.cumsum(array).tolist()


def test_flags_leave_a_function_as_it_is_unless_they_set_its_type():
    assert ops.add_flags(has_effect=True)(abs) is abs
    with pytest.raises(NotImplementedError, match="to_float"):
        ops.add_flags(fp16=True)


def test_a_primitive_with_a_check_keeps_its_settings():
    class Scale(ops.PrimitiveWithCheck):
        @ops.prim_attr_register
        def __init__(self, factor=2):
            pass

    assert (Scale(3).name, Scale(3).factor) == ("Scale", 3)


def test_a_half_precision_cell_converts_a_constant_that_an_operator_would_refuse():
    class Shifted(nn.Cell):
        def construct(self, x):
            return ops.BiasAdd()(x, Tensor([1.0, 2.0]))

    x = Tensor([[3.0, 4.0]])
    found = Shifted().to_float(float16)(x)
    assert (found.dtype, found.tolist()) == (float16, [[4, 6]])
    with pytest.raises(TypeError, match="one type"):
        Shifted()(x.astype(float16))


def test_a_number_too_large_for_a_parameter_becomes_infinite():
    assert Parameter(Tensor([1.0], float16)).set_data(-1e9).tolist() == [-np.inf]
