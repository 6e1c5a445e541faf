"""`imports.txt` and `members.txt` list what public MindSpore projects use."""

import contextlib
import importlib
import os
import pickle
import pydoc
import re
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import labkit as lk
from labkit import compat, nn
from labkit.compat.area import LeftOut
from labkit.compat.paths import AREAS

HERE = Path(__file__).parent
IMPORTS = re.findall(r"^(\S+): (.*(?:\n .*)*)", (HERE / "imports.txt").read_text(), re.MULTILINE)
LEFT_OUT = {
    *("thor", "GraphData", "Custom", "Push", "Pull"),
    "build_searched_strategy",
    *("merge_sliced_parameter", "load_distributed_checkpoint"),
}


@pytest.mark.parametrize(("path", "names"), IMPORTS, ids=[path for path, _ in IMPORTS])
def test_each_name_imports_at_each_path(served, path, names):
    for name in names.split():
        found = {}
        exec(f"from {path} import {name} as value", found)
        assert isinstance(found["value"], LeftOut) == (name in LEFT_OUT), name


def test_a_model_without_thor_is_not_converted(served):
    from mindspore.train.train_thor import ConvertModelUtils

    net = nn.Dense(1, 1)
    optimizer = nn.SGD(net.trainable_params())
    model = lk.Model(net, nn.MSELoss(), optimizer)
    assert ConvertModelUtils().convert_to_thor_model(model, net, optimizer=optimizer) is model


def test_each_method_attribute_and_context_key_exists(served):
    import mindspore as ms

    net, seen = nn.Dense(1, 1), []
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    model = ms.Model(net, nn.MSELoss(), optimizer)
    data = ms.dataset.NumpySlicesDataset((np.float32([[1]]), np.float32([[1]]))).batch(1)
    model.train(1, data, ms.train.LambdaCallback(on_train_step_end=seen.append))
    owners = {
        "Cell": type("WithBprop", (nn.Cell,), {"bprop": None})(),
        "Tensor": ms.Tensor([[1.0]]),
        "Parameter": net.weight,
        "ParameterTuple": optimizer.parameters,
        "Optimizer": optimizer,
        "Model": model,
        "Dataset": data,
        "Callback": ms.Callback(),
        "RunContext": seen[0],
        "cb_params": seen[0].original_args(),
        "LossScaleManager": ms.FixedLossScaleManager(),
        "Primitive": ms.ops.Add(),
        "context.ParallelMode": ms.context.ParallelMode,
        "dataset.vision.Inter": ms.dataset.vision.Inter,
    }
    for row in (HERE / "members.txt").read_text().split():
        if setting := re.fullmatch(r"context\.set(\w+)\((\w+)=\)", row):
            value = getattr(ms.context, f"get{setting[1]}")(setting[2])
            getattr(ms.context, f"set{setting[1]}")(**{setting[2]: {} if value is None else value})
        else:
            owner, _, name = row.rpartition(".")
            assert hasattr(owners[owner], name), row


def test_every_path_imports_and_every_name_resolves(served):
    for path in AREAS:
        assert importlib.import_module(path).__name__ == path
    for area in set(AREAS.values()):
        assert all(area.get(name) is not None or name == "newaxis" for name in area.names())


def test_paths_share_labkits_objects(served):
    import mindspore.ops.operations as P
    from mindspore.dataset.vision import c_transforms, py_transforms
    from mindspore.nn.loss.loss import _Loss
    from mindspore.train.model import Model

    assert (Model, _Loss, P.TensorAdd) == (lk.Model, nn.LossBase, lk.ops.Add)
    assert c_transforms.Normalize is not py_transforms.Normalize
    assert pickle.loads(pickle.dumps(P.TensorAdd()))(lk.Tensor(1), 2).item() == 3


def test_a_star_import_a_reload_and_dir(served):
    found = {}
    exec("from mindspore.nn import *", found)
    module = importlib.reload(sys.modules["mindspore.nn"])
    assert found["Dense"] is module.Dense is nn.Dense
    assert {"Dense", "optim"} <= set(dir(module))


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        (
            "from mindspore.nn import Conv2D",
            ImportError,
            "lacks mindspore.nn.Conv2D. Did you mean 'Conv2d'",
        ),
        ("import mindspore; mindspore.ops.Reshap", AttributeError, "Did you mean 'Reshape'"),
        ("import mindspore.nn.optimiser", ModuleNotFoundError, "lacks mindspore.nn.optimiser"),
        ("from mindspore import SequentialCell", ImportError, "'mindspore.nn.SequentialCell'"),
        ("import mindspore.nn.Dense", ModuleNotFoundError, "from mindspore.nn import Dense"),
        ("from mindspore.nn import thor; thor()", NotImplementedError, "no THOR optimizer"),
        ("import mindspore; mindspore.ops.Push()", NotImplementedError, "no parameter servers"),
        (
            "import mindspore; mindspore.set_ps_context(enable_ps=True)",
            NotImplementedError,
            "servers",
        ),
        (
            "import mindspore; mindspore.dataset.GraphData('f')",
            NotImplementedError,
            "no graph data",
        ),
        ("import mindspore; mindspore.ops.Custom('f')", NotImplementedError, "compiled custom"),
    ],
)
def test_what_is_missing_says_so(served, code, error, words):
    with pytest.raises(error, match=re.escape(words)):
        exec(code, {})


def test_mindarmour_serves_membership_inference(served):
    from mindarmour import MembershipInference
    from mindarmour.privacy.evaluation import MembershipInference as Same

    assert MembershipInference is Same is lk.privacy.MembershipInference


def test_the_profile_decides_default_weights_and_the_version(served):
    import mindspore

    assert nn.Dense(400, 50).weight.std().item() == pytest.approx(0.01, rel=0.05)
    assert (mindspore.__version__, np.float) == ("2.0.0", float)
    assert isinstance([], importlib.import_module("collections").Iterable)
    compat.install("current")
    assert nn.Dense(400, 50).weight.max().item() == pytest.approx(1 / 20, rel=0.01)
    assert (mindspore.__version__, np.float) == ("2.10.0", float)


def test_the_real_package_is_left_alone(monkeypatch):
    real = types.ModuleType("mindspore")
    monkeypatch.setitem(sys.modules, "mindspore", real)
    finders = list(sys.meta_path)
    with pytest.raises(RuntimeError, match="real mindspore is already imported"):
        compat.install()
    assert (sys.modules["mindspore"], sys.meta_path) == (real, finders)
    assert lk.get_context("default_init") == "fan_in"


def test_uninstalling_leaves_no_trace(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "mine")
    before = dict(os.environ), list(sys.meta_path)
    for _ in range(2):
        compat.install()
    importlib.import_module("mindspore.nn")
    compat.uninstall()
    assert (dict(os.environ), sys.meta_path) == before
    assert "mindspore.nn" not in sys.modules and not hasattr(np, "float")


def test_the_ipython_extension():
    from IPython.core.extensions import ExtensionManager

    manager = ExtensionManager()
    manager._trait_values["shell"] = types.SimpleNamespace(builtin_trap=contextlib.nullcontext())
    manager.load_extension("labkit")
    assert importlib.import_module("mindspore").Tensor is lk.Tensor
    manager.unload_extension("labkit")
    assert "mindspore" not in sys.modules


def test_a_star_import_brings_no_builtin_or_module_that_mindspores_does_not(served):
    own = dict.fromkeys(["range", "max", "bool", "dataset", "train", "config"])
    for path in ("ops.operations", "ops.composite", "train.callback", "common.dtype", "dataset"):
        exec(f"from mindspore.{path} import *", found := dict(own))
        assert all(found[name] is None for name in own)
    exec("from mindspore.ops import *; from mindspore import *", found)
    assert found["max"] is lk.ops.max and found["nn"].Dense is nn.Dense


def test_tools_may_look_into_what_is_left_out(served):
    import mindspore.nn

    assert not hasattr(mindspore.nn.thor, "shape")
    assert "no THOR" in pydoc.render_doc(mindspore.nn.thor)


def test_the_extension_keeps_a_profile_that_was_installed(served):
    lk.compat.install("current")
    lk.load_ipython_extension(None)
    assert lk.get_context("profile") == "current"
