import dataclasses
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labkit as lk
from labkit import Tensor, nn, ops
from labkit.formats import mindir

from .networks import assert_close, outputs_of

DATA = Path(__file__).parents[1] / "data" / "mindir"
REAL = DATA / "mindspore-2.10.0.mindir"


@pytest.mark.parametrize("release", ["2.0.0", "2.10.0"])
def test_it_runs_mindspores_own_file(release):
    x, *expected = np.load(DATA / f"mindspore-{release}.npz").values()
    cell = nn.GraphCell(lk.load(DATA / f"mindspore-{release}"))
    assert_close(outputs_of(cell, [x]), expected)
    assert {p.name for p in cell.untrainable_params()} == {
        "stem.1.moving_mean",
        "stem.1.moving_variance",
    }


def test_a_file_of_version_3_from_labkit_still_runs():
    """It holds relu(x·[[1, −1], [2, 0]]ᵀ + [0, 1]), for any number of rows."""
    cell = nn.GraphCell(lk.load(DATA / "labkit-3.mindir"))
    assert cell(Tensor([[1.0, 2.0], [3.0, 1.0], [0.0, 0.0]])).tolist() == [[0, 3], [2, 7], [0, 1]]


def test_its_weights_can_be_replaced_and_trained():
    graph = lk.load(DATA / "labkit-3.mindir")
    cell = nn.GraphCell(graph, {"weight": ops.ones((2, 2))})
    x = Tensor([[1.0, 2.0]])
    assert cell(x).tolist() == [[3, 4]]
    nn.TrainOneStepCell(cell, nn.SGD(cell.trainable_params(), 0.25))(x)
    assert cell(x).tolist() == [[1.5, 2.5]]  # Each falls by 0.25·(1 + 4 + 1).
    assert nn.GraphCell(graph)(x).tolist() == [[0, 3]]
    with pytest.raises(ValueError, match="Did you mean 'weight'"):
        nn.GraphCell(graph, {"weights": ops.ones((2, 2))})


@pytest.mark.float64
@pytest.mark.parametrize(
    ("inputs", "error", "words"),
    [
        ((), TypeError, "takes 1 inputs, not 0"),
        ((np.ones((1, 3), "f"),), ValueError, r"of shape \(-1, 2\)"),
        ((np.ones((1, 2), "d"),), TypeError, "must be Float32"),
    ],
)
def test_it_checks_its_inputs(inputs, error, words):
    with pytest.raises(error, match=words):
        nn.GraphCell(lk.load(DATA / "labkit-3.mindir"))(*map(Tensor, inputs))


@pytest.mark.parametrize("operator", ["Unheard", "Print", "Custom", "jit"])
def test_an_operator_that_it_lacks_or_that_computes_nothing_is_named(operator):
    graph = lk.load(DATA / "labkit-3.mindir")
    graph.nodes[graph.output] = dataclasses.replace(graph.nodes[graph.output], operator=operator)
    with pytest.raises(NotImplementedError, match=operator):
        nn.GraphCell(graph)


@pytest.mark.parametrize(
    ("name", "data", "error", "words"),
    [
        ("a.mindir", b"", ValueError, "holds no graph"),
        ("a.mindir", b"some text", ValueError, "no MINDIR file"),
        ("a.mindir", REAL.read_bytes()[:-500], ValueError, "damaged"),
        ("a.mindir", REAL.read_bytes() + b"\x68\x04", NotImplementedError, "version 4"),
        ("a.mindir", REAL.read_bytes() + b"\x42\x00", NotImplementedError, "subgraphs"),
        ("a.onnx", b"", ValueError, "ONNX Runtime"),
        ("a.ckpt", b"", ValueError, "load_checkpoint"),
    ],
    ids=["empty", "text", "cut", "newer", "subgraph", "onnx", "checkpoint"],
)
def test_a_file_that_it_cannot_read_is_named(name, data, error, words, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(error, match=words) as raised:
        lk.load(tmp_path / name)
    assert name in str(raised.value)


@given(st.integers(0, REAL.stat().st_size - 1), st.integers(0, 255))
def test_a_changed_byte_gives_a_graph_or_a_plain_error(place, byte):
    data = bytearray(REAL.read_bytes())
    data[place] = byte
    try:
        graph = mindir.decode(bytes(data))
    except (ValueError, NotImplementedError) as error:
        assert str(error).startswith(("it", "the"))
    else:
        known = {*graph.inputs, *graph.weights, *graph.nodes}
        assert all(known.issuperset(node.inputs) for node in graph.nodes.values())
