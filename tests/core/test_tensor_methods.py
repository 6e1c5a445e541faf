"""The methods that MindSpore took from torch and does not run on a CPU, against torch's."""

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import Parameter, Tensor, nn
from labkit.common.initializer import One
from tests.devices import on_device

X, Y = torch.rand(2, 3, 3, generator=torch.Generator().manual_seed(0))
ROWS, PLACES = torch.tensor([2, 0, 1]), torch.tensor([[2, 0, 1]])
CALLS = {
    **dict.fromkeys(["add_", "sub_", "mul_", "div_", "floor_divide_", "remainder_"], (Y,)),
    **dict.fromkeys(["exp_", "log_", "floor_", "sign_", "tanh_", "sigmoid_", "erfinv_"], ()),
    **dict.fromkeys(["zero_", "detach", "angle"], ()),
    "addmm_": (Y, Y),
    "clamp_": (0.25, 0.5),
    "copy_": (Y[0],),
    "fill_": (2,),
    "fill_diagonal_": (2,),
    "masked_fill_": (Y > 0.5, 2),
    "masked_scatter_": (Y > 0.5, Y),
    "index_add_": (1, ROWS, Y),
    "index_fill_": (0, ROWS[:1], 2),
    "index_put_": ((ROWS, ROWS), Y[0]),
    "scatter_": (0, PLACES, Y),
    "scatter_add_": (0, PLACES, Y),
    "fmin": (Y,),
    "roll": (1, 1),
    "new_full": ((2,), 3),
    "quantile": (0.3, 1),
    "nanquantile": (0.3,),
    "kthvalue": (2,),
}


@pytest.mark.parametrize("profile", ["classic", "current"])
@pytest.mark.parametrize(("name", "arguments"), CALLS.items(), ids=CALLS)
def test_as_in_torch(name, arguments, profile):
    lk.set_context(profile=profile)
    ours, theirs = Tensor(X.clone()), X.clone()
    found, expected = getattr(ours, name)(*on_device(arguments)), getattr(theirs, name)(*arguments)
    np.testing.assert_allclose(found, expected, 1e-6)
    np.testing.assert_allclose(ours.asnumpy(), theirs, 1e-6)


def test_bitwise_not_flips_the_bits_that_the_operator_takes_as_truth():
    x = Tensor([5, 0])
    assert (x.bitwise_not().tolist(), (~x).tolist()) == ([-6, -1], [False, True])


def test_an_in_place_method_reaches_a_row_and_a_parameter_and_keeps_gradients():
    x, weight = Tensor([[1.0], [2.0]]), Parameter([1.0])
    x[1].add_(3)
    weight.mul_(4)
    assert (x.tolist(), weight.tolist()) == ([[1], [5]], [4])
    assert lk.grad(lambda x: x.exp().mul_(3))(Tensor(0.0)).item() == 3


def test_an_in_place_method_refuses_what_does_not_fit():
    x = Tensor([1, 2])
    with pytest.raises(TypeError, match="Int64 cannot hold a result of Float32"):
        x.mul_(0.5)
    with pytest.raises(ValueError, match=r"\(2,\) cannot hold"):
        x.add_(Tensor([[1], [2]]))
    assert x.tolist() == [1, 2]


@pytest.mark.float64
def test_a_cell_sees_a_parameter_that_was_assigned_or_converted():
    layer = nn.Dense(1, 1, has_bias=False)
    layer.weight.assign_value(Tensor([[2.0]]))
    assert layer.weight.set_dtype(lk.float64) is lk.float64
    assert layer(Tensor([[3.0]], lk.float64)).tolist() == [[6]]


def test_an_initializer_has_run_already():
    x = Tensor(shape=(2,), dtype=lk.int32, init=One())
    assert x.init_data().tolist() == x.to_tensor().tolist() == [1, 1]


def test_a_constant_argument_is_refused_since_it_would_change_gradients():
    with pytest.raises(NotImplementedError, match="const_arg"):
        Tensor(1.0, const_arg=True)
