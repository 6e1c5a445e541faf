"""What programs for detection, segmentation and classification rely on."""

import io

import numpy as np
import PIL.Image
import pytest

from labkit import Tensor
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
