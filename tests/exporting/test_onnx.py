import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import labkit as lk
from labkit import Tensor, models, nn, ops, quant

from .mindir_cases import STEPS, labelled
from .networks import CONVOLUTIONAL, TEXTUAL, assert_close, images, outputs_of, with_statistics

pytestmark = pytest.mark.filterwarnings("error:export")
QUICK = ("LeNet5", "ResNet-18", "LSTM", "BertClassifier")  # The exporter takes seconds for each.


def each_of(names):
    cases = [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in names]
    return pytest.mark.parametrize("name", cases)


def run(path, inputs):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, dict(zip((e.name for e in session.get_inputs()), inputs, strict=True)))


def assert_it_agrees(path, net, inputs):
    found, expected = run(path, inputs), outputs_of(net, inputs)
    print(f"{max(np.abs(a - b).max() for a, b in zip(found, expected, strict=True)):.1e}")
    assert_close(found, expected)


def ports(values):
    return {
        v.name: [d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim] for v in values
    }


@each_of(CONVOLUTIONAL)
def test_onnx_runtime_gives_what_an_image_network_gives(name, tmp_path):
    build, inputs = CONVOLUTIONAL[name]
    net = with_statistics(build(), inputs(16))
    path = lk.export(net, *inputs(1), file_name=tmp_path / "net.onnx", dynamic_axes=[0])
    onnx.checker.check_model(path, full_check=True)
    for rows in (1, 5):
        assert_it_agrees(path, net, inputs(rows))


@each_of(TEXTUAL)
def test_onnx_runtime_gives_what_a_text_network_gives(name, tmp_path):
    build, inputs = TEXTUAL[name]
    net, has_loop = build(), name == "BertTagger"  # Its CRF loops over the tokens.
    axes = [0] if has_loop else [0, 1]
    path = lk.export(net, *inputs(2), file_name=tmp_path / "net.onnx", dynamic_axes=axes)
    for rows, length in ((1, 7), (5, 7 if has_loop else 12)):
        assert_it_agrees(path, net, inputs(rows, length))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet50", "bert"])
def test_pretrained_networks_at_full_size(name, tmp_path):
    if name == "bert":
        net = models.Bert(pretrained=True)
        inputs = models.BertPreprocessor(pretrained=True)(["It runs anywhere.", "Does it?"])
    else:
        net, inputs = models.resnet50(pretrained=True), images(3, 224, 2)
    assert_it_agrees(lk.export(net, *inputs, file_name=tmp_path / "net.onnx"), net, inputs)


def test_declared_inputs_free_the_sides_of_images_under_same_padding(tmp_path):
    net = nn.SequentialCell(nn.Conv2d(3, 4, 3, 2), nn.Conv2d(4, 4, 2), nn.MaxPool2d(3, 2, "same"))
    net.set_inputs(Tensor(shape=[None, 3, None, None], dtype=lk.float32))
    path = lk.export(net, *images(3, 16, 1), file_name=tmp_path / "net.onnx", input_names=["image"])
    graph = onnx.load(path).graph
    assert ports(graph.input) == {"image": ["batch", 3, "image_axis_2", "image_axis_3"]}
    for height, width in ((9, 14), (20, 11)):
        assert_it_agrees(path, net, [images(3, 20, 3)[0][..., :height, :width].copy()])


@pytest.mark.cpu
def test_names_nests_flags_and_a_torch_module(tmp_path):
    class Module(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 2)

        def forward(self, pair, is_negated):
            y = self.layer(pair[0] + 2 * pair[1])
            return {"y": -y if is_negated else y, "sum": y.sum(1)}

    module, x = Module(), torch.ones(4, 3)
    names = {"input_names": ["a", "b"], "output_names": ["y", "sum"]}
    path = lk.export(module, (x, x), True, file_name=tmp_path / "m.onnx", dynamic_axes=[0], **names)
    graph = onnx.load(path).graph
    assert ports(graph.input) == {"a": ["batch", 3], "b": ["batch", 3]}
    assert ports(graph.output) == {"y": ["batch", 2], "sum": ["batch"]}
    assert {each.name for each in graph.initializer} >= {"layer.weight", "layer.bias"}
    assert b".py" not in path.read_bytes()
    a, b = torch.randn(2, 5, 3)
    expected = [each.detach().numpy() for each in module((a, b), True).values()]
    assert_close(run(path, [a.numpy(), b.numpy()]), expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"num_bits": 4, "per_channel": (True, False), "symmetric": True, "narrow_range": True}],
    ids=["default", "4 bits"],
)
def test_a_quantised_network_has_int8_weights_and_rounds_alike(options, tmp_path):
    net = nn.SequentialCell(
        nn.Conv2dBnAct(4, 8, 3, has_bn=True, activation="relu"),
        nn.Flatten(),
        nn.DenseBnAct(8 * 81, 5),
    )
    inputs = images(4, 9, 64)
    net = quant.convert_quant_network(with_statistics(net, inputs), **options)
    quant.calibrate(net, (inputs[0] / 2,))  # So that some values are out of range.
    path = lk.export(net, *inputs, file_name=tmp_path / "net.onnx", quant_mode="QUANT")
    weights = [each for each in onnx.load(path).graph.initializer if len(each.dims) > 1]
    assert [each.data_type for each in weights] == [onnx.TensorProto.INT8] * 2
    (found,), (expected,) = run(path, inputs), outputs_of(net, inputs)
    level = np.diff(np.unique(expected)).min()
    assert np.abs(found - expected).max() < 1.01 * level
    assert np.isclose(found, expected, atol=1e-5).mean() > 0.8


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (ops.eig, NotImplementedError, r"ONNX cannot hold eig \(torch's linalg_eig\)"),
        (lambda x: x if x.sum() > 0 else -x, NotImplementedError, "reading a tensor's values"),
        (lambda x: Tensor(x.asnumpy() + 1), NotImplementedError, "reading a tensor's values"),
        (lambda x: sum(row for row in x), ValueError, "must have its example's size"),
        (lambda x: x if x.shape[0] % 2 else -x, ValueError, "computes differently"),
        (lambda x: x * 2 if x.shape[0] > 100 else x + 1, ValueError, "at the size .*101"),
    ],
    ids=["operator", "branch", "numpy", "loop", "branch on a size", "branch on a far size"],
)
def test_what_it_cannot_hold_is_named_and_leaves_no_file(function, error, words, tmp_path, capfd):
    with pytest.raises(error, match=words):
        lk.export(function, ops.rand(3, 2, 2), file_name=tmp_path / "f.onnx", dynamic_axes=[0])
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_a_training_step_is_refused(tmp_path):
    with pytest.raises(NotImplementedError, match="changes its weights"):
        lk.export(STEPS["LeNet, Adam"][0](), *labelled(2, 0), file_name=tmp_path / "step.onnx")


def test_a_number_may_come_first_and_a_slice_may_reach_beyond_the_example(tmp_path):
    def function(x):
        return 0.5 * x[:, :5], 1.5 + x.int(), 2.5 - x

    x = np.arange(16, dtype="f").reshape(2, 8)
    path = lk.export(function, x[:, :3], file_name=tmp_path / "f.onnx", dynamic_axes=[1])
    assert_close(run(path, [x]), [0.5 * x[:, :5], 1.5 + x, 2.5 - x])
