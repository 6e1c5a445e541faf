import json
import os
import subprocess

import numpy as np
import pytest

import labkit as lk
from labkit import nn, quant

from .mindir_cases import OPERATORS, STEPS, labelled
from .networks import CONVOLUTIONAL, assert_close, images, outputs_of, with_statistics

JUDGE = """
import json, numpy as np, mindspore as ms
ms.set_context(mode=ms.GRAPH_MODE)
cell, found = ms.nn.GraphCell(ms.load("net.mindir")), []
for inputs in json.load(open("calls.json")):
    result = cell(*(ms.Tensor(np.array(*each)) for each in inputs))
    found += [each.asnumpy().copy() for each in (result if type(result) is tuple else [result])]
np.savez("found.npz", *found)
"""


def network_case(name, path):
    """Each kind of case writes a file, and returns calls with the outputs that they must give."""
    build, inputs = CONVOLUTIONAL[name]
    net = with_statistics(build(), inputs(16))
    lk.export(net, *inputs(1), file_name=path, dynamic_axes=[0])
    return [(inputs(rows), outputs_of(net, inputs(rows))) for rows in (1, 5)]


def operator_case(name, path):
    net = nn.SequentialCell(OPERATORS[name]())
    lk.export(net, *images(4, 9, 2), file_name=path, dynamic_axes=[0])
    return [(images(4, 9, 5), outputs_of(net, images(4, 9, 5)))]


def step_case(name, path):
    build, is_sparse = STEPS[name]
    step = build()
    lk.export(step, *labelled(32, 0, is_sparse), file_name=path)
    batches = [labelled(32, seed % 2, is_sparse) for seed in range(4)]
    return [(batch, outputs_of(step, batch)) for batch in batches]


def quantised_case(name, path):
    net = nn.SequentialCell(nn.Conv2dBnAct(4, 3, 3, has_bn=True, activation="relu"))
    net = quant.convert_quant_network(net, num_bits=4, per_channel=(True, False))
    quant.calibrate(net, images(4, 9, 8))
    lk.export(net, *images(4, 9, 2), file_name=path)
    return [(images(4, 9, 2), outputs_of(net, images(4, 9, 2)))]


CASES = {"quantised": quantised_case}
for table, case in ((CONVOLUTIONAL, network_case), (OPERATORS, operator_case), (STEPS, step_case)):
    CASES |= dict.fromkeys(table, case)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CASES)
def test_a_graph_cell_gives_what_the_network_gives(name, tmp_path):
    calls = CASES[name](name, tmp_path / "net.mindir")
    cell = nn.GraphCell(lk.load(tmp_path / "net.mindir"))
    for inputs, expected in calls:
        assert_close(outputs_of(cell, inputs), expected)


@pytest.mark.skipif("LABKIT_MINDSPORE_PYTHON" not in os.environ, reason="needs MindSpore 2.10")
@pytest.mark.parametrize("name", CASES)
def test_mindspore_gives_what_the_network_gives(name, tmp_path):
    calls = CASES[name](name, tmp_path / "net.mindir")
    plain = [[(each.tolist(), each.dtype.name) for each in inputs] for inputs, _ in calls]
    (tmp_path / "calls.json").write_text(json.dumps(plain))
    command = [os.environ["LABKIT_MINDSPORE_PYTHON"], "-c", JUDGE]
    judged = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert judged.returncode == 0, judged.stderr[-2000:]
    found = list(np.load(tmp_path / "found.npz").values())
    expected = [each for _, outputs in calls for each in outputs]
    assert_close(found, expected)
    gaps = [np.abs(a.astype(float) - b).max() for a, b in zip(found, expected, strict=True)]
    print(f"{name}: the largest difference is {max(gaps):.1e}")
