"""labkit against results recorded from real MindSpore."""

import functools
import importlib
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import compat, nn
from labkit.dataset import NumpySlicesDataset
from labkit.runtime.devices import has_float64
from labkit.runtime.settings import compute_device
from tests.parity.expressions import Expressions
from tests.parity.table import FAMILIES, RELEASES, cases_of, recording_of, run_case, table_of

pytestmark = pytest.mark.usefixtures("as_mindspore")

DATA = Path(__file__).parents[1] / "data"
ALL = [(f, p, title) for f in FAMILIES for p in RELEASES for title in cases_of(f, p)]
EXPRESSIONS = [
    (f, p, title)
    for f, p, title in ALL
    if isinstance(getattr(cases_of(f, p)[title].func, "__self__", None), Expressions)
]


IN_FLOAT64 = r"float64|double|float_power|astype\(float\)|_window|pinv|lstsq"


@pytest.fixture
def package(family):
    """What the family's cases get as `ms`."""
    if not table_of(family).is_served:
        yield lk
        return
    compat.install("current")
    yield importlib.import_module("mindspore")
    compat.uninstall()


@functools.cache
def recorded(family, profile):
    by_title = {}
    with np.load(recording_of(family, profile)) as file:
        for key, array in file.items():
            by_title.setdefault(key.rpartition(" #")[0], []).append(array)
    return by_title


@pytest.mark.filterwarnings("ignore:.*drops the fraction")
@pytest.mark.parametrize(("family", "profile", "title"), ALL)
def test_case(family, profile, title, package):
    lk.set_context(profile=profile)
    if not has_float64(compute_device()) and re.search(IN_FLOAT64, title):
        pytest.skip("this device has no float64")
    if "dataset_sink_mode=True" in title:  # MindSpore was recorded on a CPU, which never sinks.
        lk.set_context(device_target="CPU")
    expected = recorded(family, profile)[title]
    for actual, wanted in zip(run_case(family, profile, title, package), expected, strict=True):
        if wanted.dtype.kind == "U":
            assert actual.tolist() == wanted.tolist()
            continue
        relative = 2e-3 if wanted.dtype == np.float16 else 2e-5
        np.testing.assert_allclose(actual, wanted, rtol=relative, atol=1e-5, strict=True)


@pytest.mark.cpu
@pytest.mark.filterwarnings("ignore:.*drops the fraction")
@pytest.mark.parametrize("family", sorted({case[0] for case in EXPRESSIONS}))
def test_no_expression_makes_a_tensor_on_torchs_default_device(family, package):
    """On a GPU such a tensor would be on the CPU. Here it has no values, so reading it fails."""
    for title, profile in {title: p for f, p, title in EXPRESSIONS if f == family}.items():
        lk.set_context(profile=profile, device_target="CPU")
        with torch.device("meta"):
            found = run_case(family, profile, title, package)
        wanted = recorded(family, profile)[title]
        assert [each.shape for each in found] == [each.shape for each in wanted], title


class Recorded(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 4, 3, pad_mode="valid")
        self.bn = nn.BatchNorm2d(4)
        self.relu = nn.ReLU()
        self.flatten = nn.Flatten()
        self.fc = nn.Dense(144, 3)

    def construct(self, x):
        return self.fc(self.flatten(self.relu(self.bn(self.conv(x)))))


@pytest.mark.parametrize("mode", [lk.GRAPH_MODE, lk.PYNATIVE_MODE])
def test_a_training_run_ends_at_mindspores_weights(mode):
    lk.set_context(mode=mode)
    run = np.load(DATA / "checkpoints" / "mindspore-2.10.0" / "train_expected.npz")
    net = Recorded()
    for parameter in net.get_parameters():
        parameter.set_data(run[f"init/{parameter.name}"])
    optimizer = nn.Momentum(net.trainable_params(), 0.05, 0.9)
    model = lk.Model(net, nn.SoftmaxCrossEntropyWithLogits(True, "mean"), optimizer)
    model.train(2, NumpySlicesDataset((run["x"], run["y"]), shuffle=False).batch(4))

    state = {f"param/{p.name}": p.asnumpy() for p in model.train_network.get_parameters()}
    assert state.keys() == {key for key in run if key.startswith("param/")}
    for name, values in state.items():
        np.testing.assert_allclose(values, run[name], rtol=0, atol=1e-5, err_msg=name)
    np.testing.assert_allclose(model.predict(run["x"]), run["logits"], rtol=0, atol=1e-5)
