"""On a GPU the checks see plain steps late. They must find what they find on the CPU."""

import contextlib

import numpy as np
import pytest

import labkit as lk
from labkit import Model, nn
from labkit.analysis import GradientRecorder
from labkit.dataset import NumpySlicesDataset

pytestmark = pytest.mark.gpu

X = np.random.default_rng(0).normal(size=(480, 4)).astype(np.float32)
Y = X @ np.float32([[1], [2], [3], [4]])
STEP = 33  # No step from 21 to 49 is sampled.


class Spoiling(lk.Callback):
    def on_train_step_end(self, run_context):
        if (params := run_context.original_args()).cur_step_num == STEP - 1:
            params.network[2].weight.set_data(float("inf"))


def run(target, x=X, is_inspected=True, callbacks=(), **options):
    lk.set_context(device_target=target)
    lk.set_seed(0)
    net = nn.SequentialCell(nn.Dense(4, 8), nn.ReLU(), nn.Dense(8, 1))
    model = Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.01), **options)
    recorder, data = GradientRecorder(), NumpySlicesDataset((x, Y), shuffle=False).batch(8)
    with contextlib.suppress(FloatingPointError):
        model.train(1, data, [*callbacks, *[recorder] * is_inspected])
    return [(each.kind, each.layer, each.step) for each in model.run.findings], recorder.frame


def with_a_row_of(value):
    x = X.copy()
    x[(STEP - 1) * 8 + 3] = value
    return x


def test_a_healthy_run_has_the_same_samples():
    (expected, theirs), (found, ours) = run("CPU"), run("GPU")
    assert found == expected == []
    assert ours.step.tolist() == theirs.step.tolist()
    np.testing.assert_allclose(ours.grad_norm, theirs.grad_norm, rtol=1e-3)


@pytest.mark.parametrize("options", [{"x": with_a_row_of(np.nan)}, {"callbacks": [Spoiling()]}])
def test_a_nan_is_traced_to_the_same_step_and_layer(options):
    (expected, theirs), (found, ours) = run("CPU", **options), run("GPU", **options)
    assert found == expected and [(kind, step) for kind, _, step in found] == [("non_finite", STEP)]
    counts = [each[each.step == STEP].non_finite_gradients.tolist() for each in (ours, theirs)]
    assert counts[0] == counts[1] and sum(counts[0])


@pytest.mark.parametrize("is_inspected", [False, True])
def test_the_row_behind_a_spike_is_found(is_inspected):
    options = {"x": with_a_row_of(60), "is_inspected": is_inspected, "clip_grad_norm": 5.0}
    found, expected = (run(target, **options)[0] for target in ("GPU", "CPU"))
    assert found == expected and STEP in [step for _, _, step in found]


def test_a_skipped_step_is_no_fault():
    def scaled():
        return {"amp_level": "O2", "loss_scale_manager": lk.amp.DynamicLossScaleManager(2**8, 4, 5)}

    assert run("GPU", **scaled())[0] == run("CPU", **scaled())[0] == []
