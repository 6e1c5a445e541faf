import numpy as np
import pytest
import torch

import labkit as lk
from labkit import Tensor, nn, ops, quant
from labkit.exporting.recording import aten
from labkit.exporting.translations import TRANSLATIONS

from .mindir_cases import STEPS, labelled

X = Tensor(np.random.default_rng(0).normal(size=(4, 3)).astype("f"))


def loaded(path):
    return nn.GraphCell(lk.load(path))


@pytest.mark.parametrize(
    ("given", "file_format", "written"),
    [
        ("net", "MINDIR", "net.mindir"),
        ("net.mindir", "MINDIR", "net.mindir"),
        ("net.v2", "mindir", "net.v2.mindir"),
        ("new/folder/net.mindir", None, "new/folder/net.mindir"),
    ],
)
def test_the_files_name(given, file_format, written, tmp_path):
    path = lk.export(nn.ReLU(), X, file_name=str(tmp_path / given), file_format=file_format)
    assert [each for each in tmp_path.rglob("*") if not each.is_dir()] == [path]
    assert path == tmp_path / written


def test_training_is_off_in_the_file_and_on_again_afterwards(tmp_path):
    net = nn.SequentialCell(nn.BatchNorm1d(3), nn.Dropout(p=0.5), nn.ReLU()).set_train()
    net[2].set_train(False)
    path = lk.export(lk.Model(net), X, file_name=tmp_path / "net.mindir")
    assert [cell.training for cell in net] == [True, True, False]
    np.testing.assert_allclose(loaded(path)(X), np.maximum(X.asnumpy(), 0), atol=1e-4)


def test_training_is_off_in_a_cell_that_a_function_calls(tmp_path):
    dropout = nn.Dropout(p=0.5).set_train()
    path = lk.export(lambda x: dropout(x) + 1, X, file_name=tmp_path / "f.mindir")
    assert dropout.training
    np.testing.assert_allclose(loaded(path)(X), X.asnumpy() + 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["LeNet, a schedule", "ResNet", "swap"])
def test_a_step_trains_on_as_if_it_had_not_been_exported(name, tmp_path):
    def losses(is_exported):
        lk.set_seed(0)
        step, batch = STEPS[name][0](), labelled(4, 0, STEPS[name][1])
        if is_exported:
            lk.export(step, *batch, file_name=tmp_path / "step.mindir")
        found = [step(*map(Tensor, batch)).tolist() for _ in range(4)]
        return found, [each.tolist() for each in step.get_parameters()], ops.rand(1).item()

    assert losses(True) == losses(False)


def test_a_placeholder_is_an_input_with_free_axes(tmp_path):
    net, free = nn.Dense(3, 2), Tensor(shape=[None, 3], dtype=lk.float32)
    cell = loaded(lk.export(net, free, file_name=tmp_path / "net.mindir"))
    np.testing.assert_allclose(cell(X), net(X), atol=1e-6)


class Rebuilding(torch.nn.Module):
    def forward(self, x):
        return torch.tensor([x.sum(), x.mean()])


class Remembering(nn.Cell):
    def __init__(self):
        super().__init__()
        self.total = ops.zeros(3)

    def construct(self, x):
        self.total = self.total + x.sum(0)
        return self.total


@pytest.mark.parametrize("name", ["net.mindir", "net.onnx"])
def test_a_state_in_a_plain_attribute_is_refused_and_left_as_it_was(name, tmp_path):
    net = Remembering()
    with pytest.raises(NotImplementedError, match="reads its attribute 'total' and replaces it"):
        lk.export(net, X, file_name=tmp_path / name)
    assert net.total.tolist() == [0, 0, 0] and not list(tmp_path.iterdir())


class Sorting(nn.Cell):
    def construct(self, x):
        return ops.sort(x)[0]


@pytest.mark.parametrize(
    ("net", "options", "error", "words"),
    [
        (nn.SequentialCell(Sorting()), {}, NotImplementedError, r"sort \(.*\) in 0 \(Sorting\)"),
        (lambda x: x if x.sum() > 0 else -x, {}, NotImplementedError, "reading a tensor's values"),
        (lambda x: Tensor(x.asnumpy()), {}, NotImplementedError, "reading a tensor's values"),
        (lambda x: Tensor(x.tolist()), {}, NotImplementedError, "reading a tensor's values"),
        (lambda x: x * x[x > 0].shape[0], {}, NotImplementedError, "depends on the values"),
        (lambda x: x * len(ops.nonzero(x)), {}, NotImplementedError, "depends on the values"),
        (Rebuilding(), {}, NotImplementedError, "reading a tensor's values"),
        (lambda x: x + ops.rand(3), {}, NotImplementedError, "cannot write rand"),
        (lambda x: x.astype(lk.bfloat16), {}, NotImplementedError, "of type bfloat16"),
        (lambda x: x / x.shape[0], {"dynamic_axes": [0]}, ValueError, "with its batch size"),
        (lambda x: x[:9, 1], {"dynamic_axes": [0]}, ValueError, "cuts at one"),
        (lambda x: x[-9:], {"dynamic_axes": [0]}, ValueError, "cuts at one"),
        (lambda x: (x, 3), {}, TypeError, "outputs are tensors"),
        (nn.ReLU(), {"dynamic_axes": [1]}, NotImplementedError, "only the batch can be free"),
        (nn.ReLU(), {"dynamic_axes": [2]}, ValueError, "'dynamic_axes' must be"),
        (nn.ReLU(), {"dynamic_axes": {"x": 0}}, TypeError, "a list of axes"),
        (nn.ReLU(), {"input_names": ["a", "b"]}, ValueError, "1 different name"),
        (nn.ReLU(), {"output_names": ["y"]}, ValueError, "have no names"),
        (nn.ReLU(), {"file_format": "AIR"}, NotImplementedError, "needs Ascend's tools"),
        (nn.ReLU(), {"file_format": "TFLITE"}, ValueError, "'ONNX' or 'MINDIR'"),
        (nn.ReLU(), {"enc_key": b"0" * 16}, NotImplementedError, "'enc_key'"),
        (nn.ReLU(), {"dynamic_axis": [0]}, TypeError, "Did you mean 'dynamic_axes'"),
        (nn.ReLU(), {"quant_mode": "QUANT"}, ValueError, "not quantised"),
        (quant.convert_quant_network(nn.DenseBnAct(3, 2)), {}, ValueError, "has seen no data"),
        (nn.Dense(5, 2), {}, ValueError, "Dense"),
        (nn.ReLU, {}, TypeError, "the class ReLU itself"),
    ],
)
def test_an_error_says_why_and_leaves_the_older_file(net, options, error, words, tmp_path):
    path = tmp_path / "net.mindir"
    path.write_text("older")
    with pytest.raises(error, match=words):
        lk.export(net, X, file_name=path, **options)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "older"


def test_an_operator_that_it_lacks_is_no_matter_on_constants_or_unused(tmp_path):
    def function(x):
        ops.sort(x)
        return x * ops.sort(Tensor([3.0, 1.0, 2.0]))[0]

    cell = loaded(lk.export(function, X, file_name=tmp_path / "f.mindir"))
    np.testing.assert_allclose(cell(X), X.asnumpy() * [1, 2, 3], rtol=1e-6)


@pytest.mark.parametrize(("operator", "words"), [("Abs", "differs from"), ("Add", "fails to run")])
def test_a_faulty_file_does_not_replace_a_good_one(operator, words, tmp_path, monkeypatch, request):
    path = lk.export(nn.ReLU(), X, file_name=tmp_path / "net.mindir")
    good = path.read_bytes()
    monkeypatch.setitem(TRANSLATIONS, aten.relu, lambda b, x: b.op(operator, x))
    with pytest.raises(ValueError, match=f"{words}.*verify=False"):
        lk.export(nn.ReLU(), X, file_name=path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], good)
    assert lk.export(nn.ReLU(), X, file_name=path, verify=False).read_bytes() != good
    request.getfixturevalue("as_mindspore")
    with pytest.warns(UserWarning, match=words):
        assert lk.export(nn.ReLU(), X, file_name=tmp_path / "served.mindir").exists()


def test_a_normalisation_that_the_file_would_lack_is_refused(tmp_path):
    with pytest.raises(ValueError, match="normalise within the network"):
        lk.export(nn.ReLU(), X, file_name=tmp_path / "net.mindir", mean=127.5)


def test_nonquant_leaves_the_rounding_out(tmp_path, as_mindspore):
    net = nn.DenseBnAct(3, 2)
    expected = net(X).asnumpy()
    quant.convert_quant_network(net, num_bits=2)
    with pytest.warns(UserWarning, match="'mean' and 'std_dev' have no effect"):
        path = lk.export(net, X, file_name=tmp_path / "n.mindir", quant_mode="NONQUANT", mean=127.5)
    np.testing.assert_allclose(loaded(path)(X), expected, atol=1e-6)
