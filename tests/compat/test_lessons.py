"""What teaching programs for MindSpore 1.x rely on."""

import numpy as np
import pytest

import labkit as lk
from labkit import compat
from labkit.dataset import NumpySlicesDataset


def test_capitalised_type_names_last_as_long_as_the_classic_profile(served):
    kinds = [np.zeros(1).astype(name).dtype for name in ("Float32", "UInt8", "Int64", "Bool")]
    assert kinds == [np.float32, np.uint8, np.int64, np.bool_]
    compat.uninstall()
    with pytest.raises(TypeError):
        np.dtype("Float32")


def test_a_graph_kernel_is_a_cell(served):
    from mindspore.nn import GraphKernel

    class Fused(GraphKernel):
        def construct(self, x):
            return x * x + 1

    x = lk.Tensor(3.0)
    assert (Fused()(x).item(), lk.grad(Fused())(x).item()) == (10, 6)


def test_iterators_have_get_next():
    data = NumpySlicesDataset({"x": np.arange(3)}, shuffle=False)
    named, plain = data.create_dict_iterator(), data.create_tuple_iterator()
    assert [row["x"].item() for row in (named.get_next(), next(named), named._get_next())] == [
        *range(3)
    ]
    assert plain.get_next()[0].item() == 0
