"""What programs for MindSpore 2.10 use. The expected values are that release's."""

import numpy as np
import pytest
import torch

from labkit import compat


@pytest.fixture
def ms():
    compat.install("current")
    import mindspore

    yield mindspore
    compat.uninstall()


def test_no_gradient_flows_through_data(ms):
    x, p = ms.Tensor([1.0, 2.0]), ms.Parameter([1.0, 2.0], "p")
    assert ms.grad(lambda x: x * x.data)(x).tolist() == [1, 2]
    assert ms.grad(lambda: p * p.data, None, p)().tolist() == [1, 2]
    ms.set_context(profile="classic")
    assert ms.grad(lambda: p * p.data, None, p)().tolist() == [2, 4]


@pytest.mark.parametrize("kind", ["Tensor", "Parameter"])
def test_writing_to_data(ms, kind):
    x = getattr(ms, kind)([1.0, 2.0])
    x.data[0] = 5
    x.data -= 1
    assert x.tolist() == [4, 1]
    x.data = ms.Tensor([1.0, 2.0, 3.0])
    assert x.tolist() == [1, 2, 3]


def test_no_grad_and_recompute(ms):
    def product(x):
        with ms._no_grad():
            doubled = x * 2
        return ms.recompute(ms.nn.ReLU(), x) * doubled

    assert ms.grad(product)(ms.Tensor([1.0, 2.0])).tolist() == [2, 4]


def test_devices_and_settings(ms, capsys):
    ms.set_device("CPU")
    x = ms.from_numpy(np.ones(2))
    assert ms.is_tensor(x) and x.to("CPU").device == ms.get_current_device().device_target == "CPU"
    for is_on in (True, False):
        ms.set_deterministic(is_on)
        assert torch.are_deterministic_algorithms_enabled() is is_on
    ms.set_recursion_limit(5)
    assert ms.get_context("max_call_depth") == 5
    ms.run_check()
    assert "[3. 8.]" in capsys.readouterr().out
