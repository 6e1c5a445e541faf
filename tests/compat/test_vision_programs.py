"""What programs for detection, segmentation and classification rely on."""

import io
import warnings

import numpy as np
import PIL.Image
import pytest

import labkit as lk
from labkit import Tensor, nn, ops
from labkit.dataset import vision

pytestmark = pytest.mark.usefixtures("served")


def test_identity_is_a_class_among_the_operations_and_a_function_elsewhere():
    from mindspore.ops import functional, operations

    x = Tensor([1.0, 2.0])
    assert operations.identity()(x) is x
    assert functional.identity(x) is x


@pytest.mark.parametrize("to_pil", [False, True])
def test_a_file_read_as_signed_bytes_is_decoded(to_pil):
    pixels = np.arange(36, dtype=np.uint8).reshape(3, 4, 3) * 7
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "PNG")
    decoded = vision.Decode(to_pil)(np.frombuffer(file.getvalue(), np.int8))
    np.testing.assert_array_equal(np.asarray(decoded), pixels)


def test_a_range_stands_for_a_tuple():
    x = Tensor(np.ones((2, 3, 4), np.float32))
    assert ops.ReduceSum()(x, range(2)).tolist() == [6] * 4
    assert x.sum(range(1, 3)).tolist() == [12] * 2
    assert ops.transpose(x, range(2, -1, -1)).shape == (4, 3, 2)
    assert ops.tuple_to_array(range(3)).tolist() == [0, 1, 2]


def test_a_type_may_be_named_as_it_is_printed():
    for dtype in (lk.int32, lk.uint8, lk.float16, lk.bool_):
        assert Tensor([1.0]).astype(str(dtype)).dtype is dtype


def test_boost_settings_are_taken_while_boost_is_off():
    net, settings = nn.Dense(2, 2), {"grad_freeze": {"total_steps": 5}}
    parts = net, nn.MSELoss(), nn.SGD(net.trainable_params())
    model = lk.Model(*parts, boost_level="O0", boost_config_dict=settings)
    assert model.predict(Tensor([[1.0, 2.0]])).shape == (1, 2)
    with pytest.raises(NotImplementedError, match="boost_level"):
        lk.Model(*parts, boost_level="O1", boost_config_dict=settings)


def test_an_optimizer_that_unscales_by_itself_draws_no_warning():
    class Own(nn.Optimizer):
        def __init__(self, weights):
            super().__init__(0.1, weights)
            self.reciprocal_scale = Tensor(1 / 1000)

    net, manager = nn.Dense(2, 2), lk.amp.FixedLossScaleManager(1000, False)
    with warnings.catch_warnings(action="error"):
        lk.Model(net, nn.MSELoss(), Own(net.trainable_params()), loss_scale_manager=manager)
    with pytest.warns(UserWarning, match="stay multiplied"):
        lk.Model(net, None, nn.SGD(net.trainable_params()), loss_scale_manager=manager)
