"""What programs for MindSpore 2.10 use. The expected values are that release's."""

import numpy as np
import pytest
import torch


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


@pytest.mark.filterwarnings("ignore:No GPU")
@pytest.mark.parametrize("target", ["CPU", "Ascend"])
def test_callbacks_find_the_step_one_level_down_while_data_is_sunk(ms, target, tmp_path):
    ms.set_context(device_target=target)
    net, seen = ms.nn.Dense(1, 1), []
    model = ms.Model(net, ms.nn.MSELoss(), ms.nn.SGD(net.trainable_params()))
    x = ms.ops.ones((2, 1)).asnumpy()
    callbacks = [
        ms.train.LambdaCallback(on_train_epoch_end=lambda run: seen.append(run.original_args())),
        ms.ModelCheckpoint("net", str(tmp_path)),
    ]
    model.train(
        1, ms.dataset.NumpySlicesDataset((x, x)).batch(2), callbacks, dataset_sink_mode=True
    )
    found = seen[0].train_network
    assert (found if target == "CPU" else found.network) is model.train_network
    assert {"weight", "bias"} <= ms.load_checkpoint(str(tmp_path / "net-1_1.ckpt")).keys()
