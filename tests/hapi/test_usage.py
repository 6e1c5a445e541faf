"""The four ways in which Paddle's own programs were seen to use its Model."""

import numpy as np
import onnxruntime
import pytest
import torch

from labkit import Tensor, export, hapi, nn
from labkit.hapi import CrossEntropyLoss, InputSpec, Model
from labkit.models import LeNet5
from tests.hapi.helpers import Rows, weights

FEATURES = np.random.RandomState(0).rand(4, 20).astype(np.float32)
IMAGES = np.random.RandomState(0).rand(6, 1, 32, 32).astype(np.float32)
CLASSES = np.array([[3], [0], [9], [3], [1], [2]])
SPECS = [InputSpec([None, 20], "float32", "x")], [InputSpec([None, 1], "int64", "label")]


def summed_loss_and_gradients(net):
    weight, bias = (each.numpy(force=True).astype(float) for each in net.parameters())
    shares = np.exp(FEATURES @ weight.T + bias)
    shares /= shares.sum(1, keepdims=True)
    errors = shares - np.eye(10)[CLASSES[:4, 0]]
    return -np.log(shares[range(4), CLASSES[:4, 0]]).sum(), [errors.T @ FEATURES, errors.sum(0)]


@pytest.mark.parametrize("layer", [nn.Dense, torch.nn.Linear])
def test_train_batch_returns_the_loss_from_before_its_update(layer):
    hapi.set_device("cpu")
    net = layer(20, 10)
    expected, gradients = summed_loss_and_gradients(net)
    model = Model(net, *SPECS)
    model.prepare(
        hapi.SGD(0.001, parameter_list=net.parameters()), CrossEntropyLoss(reduction="sum")
    )
    before = weights(model)
    (loss,) = model.train_batch([FEATURES], [CLASSES[:4]])
    np.testing.assert_allclose(loss.flatten(), [expected], rtol=1e-6)
    moves = -0.001 * np.concatenate([each.ravel() for each in gradients])
    np.testing.assert_allclose(weights(model) - before, moves, atol=1e-7)


@pytest.mark.parametrize("layer", [nn.Dense, torch.nn.Linear])
@pytest.mark.parametrize("is_torchs", [False, True])
def test_gradients_add_up_until_an_update_leaves_zeros(layer, is_torchs):
    net = layer(20, 10)
    optimizer = hapi.SGD(learning_rate=0.001, parameter_list=net.parameters())
    optimizer = torch.optim.SGD(net.parameters(), 0.001) if is_torchs else optimizer
    for level, tolerance in ((None, 1e-5), ("O1", 1e-2)):
        model = Model(net, *SPECS)
        model.prepare(optimizer, CrossEntropyLoss(reduction="sum"), amp_configs=level)
        (expected, once), before = summed_loss_and_gradients(net), weights(model)
        for times in (1, 2, 0):
            (loss,) = model.train_batch([FEATURES], [CLASSES[:4]], update=not times)
            assert loss == pytest.approx(expected, abs=tolerance)
            for parameter, gradient in zip(net.parameters(), once, strict=True):
                np.testing.assert_allclose(
                    parameter.grad.numpy(force=True), times * gradient, atol=tolerance
                )
        moves = -0.003 * np.concatenate([each.ravel() for each in once])
        np.testing.assert_allclose(weights(model) - before, moves, atol=tolerance / 100)


def test_pure_half_precision_trains_float32_weights():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LABKIT_DEVICE", "cpu")
        hapi.set_device("gpu")
        net, seen = LeNet5(), []
        convolution = next(c for _, c in net.cells_and_names() if isinstance(c, nn.Conv2d))
        convolution.register_forward_hook(lambda cell, inputs, output: seen.append(output.dtype))
        model = Model(net, InputSpec([None, 1, 32, 32], "float32", "x"), SPECS[1][0])
        optimizer = hapi.Adam(0.001, parameters=model.parameters(), multi_precision=True)
        options = {"level": "O2", "use_fp16_guard": False}
        model.prepare(optimizer, CrossEntropyLoss(reduction="sum"), amp_configs=options)
        (exact,), before = model.eval_batch([IMAGES], [CLASSES]), weights(model)
        (loss,) = model.train_batch([IMAGES], [CLASSES])
    assert list(map(str, seen)) == ["Float32", "Float16"]
    assert loss == pytest.approx(exact, rel=1e-2)
    assert weights(model).dtype == np.float32
    assert abs(weights(model) - before).max() == pytest.approx(
        0.001, rel=1e-3
    )  # Adam's first step.


FIRST_USES = {
    "fit": lambda model: model.fit(Rows(IMAGES, CLASSES), batch_size=4, verbose=0),
    "train_batch": lambda model: model.train_batch([IMAGES[:1]], [CLASSES[:1]]),
    "eval_batch": lambda model: model.eval_batch([IMAGES[:1]], [CLASSES[:1]]),
    "predict_batch": lambda model: model.predict_batch([IMAGES[:1]]),
    "none, but a spec": lambda model: None,
}


@pytest.mark.parametrize("use", FIRST_USES)
def test_a_model_for_inference_takes_its_shapes_from_a_spec_or_a_batch(use, tmp_path):
    net = nn.SequentialCell(
        nn.Conv2d(1, 2, 5, 4), nn.Dropout(p=0.5), nn.Flatten(), nn.Dense(128, 10)
    )
    model = Model(net, InputSpec([None, 1, 32, 32], "float32", "x") if "spec" in use else None)
    model.prepare(hapi.Adam(parameter_list=model.parameters()), CrossEntropyLoss(reduction="sum"))
    FIRST_USES[use](model)
    (folder := tmp_path / ".deployed").mkdir()
    model.save(str(folder), training=False)
    session = onnxruntime.InferenceSession(f"{folder}.onnx")
    (found,) = session.run(None, {"x" if "spec" in use else "input_0": IMAGES[:5]})
    np.testing.assert_allclose(found, net.set_train(False)(Tensor(IMAGES[:5])).asnumpy(), atol=1e-5)


@pytest.mark.cpu
def test_any_axis_of_a_spec_can_be_free(tmp_path):
    model = Model(torch.nn.Embedding(9, 2), InputSpec([1, None], "int64", "words"))
    model.save(tmp_path / "table", training=False)
    session = onnxruntime.InferenceSession(tmp_path / "table.onnx")
    (found,) = session.run(None, {"words": np.array([[8, 0, 3]])})
    np.testing.assert_array_equal(found[0], model.network.weight.detach()[[8, 0, 3]])


def test_without_shapes_there_is_no_model_for_inference(tmp_path):
    with pytest.raises(RuntimeError, match="needs the shapes of the inputs"):
        Model(nn.Dense(2, 2)).save(tmp_path / "net", training=False)
    assert not list(tmp_path.iterdir())


def test_export_takes_the_model_too(tmp_path):
    model = Model(nn.Dense(20, 2, "ones", "zeros"))
    path = export(model, Tensor(FEATURES), file_name=tmp_path / "sums.onnx", input_names=["x"])
    (found,) = onnxruntime.InferenceSession(path).run(None, {"x": FEATURES})
    np.testing.assert_allclose(found[:, 0], FEATURES.sum(1), rtol=1e-5)
