"""Telling the release from a program's names. What each release has was seen on 2.0 and 2.10."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import labkit as lk
from labkit import compat
from labkit.compat import notebook
from labkit.compat.evidence import Reader
from labkit.compat.profiles import choose

IMPORTS = "import mindspore as ms\nfrom mindspore import nn, ops\n"
OLD = "import mindspore.dataset.vision.c_transforms as CV\n"
CURRENT, CLASSIC, BETWEEN = ("current", "fan_in"), ("classic", "normal"), ("classic", "fan_in")


def cell(body):
    return f"class Net(nn.Cell):\n    def construct(self, x):\n        {body}\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(**files):
    for name, code in files.items():
        path = Path(name.replace("___", "/") + ".py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(code)


def chosen(*arguments):
    choice = choose(Reader().read_program(*arguments))
    return (choice.profile, choice.default_init), choice.reason


def in_force():
    return lk.get_context("profile"), lk.get_context("default_init")


@pytest.mark.parametrize(
    ("code", "expected", "words"),
    [
        ("nn.Dense(1, 1)", CURRENT, "no name points"),
        ("nn.Dropout(p=0.2), nn.CrossEntropyLoss()", CURRENT, "train.py:3 uses nn."),
        ("ms.set_device('CPU'); nn.Dropout(keep_prob=0.8)", CURRENT, "set_device, which 2.0 lacks"),
        ("from mindspore import mint", CURRENT, "mint"),
        ("nn.layer.basic.Dense(1, 1, dtype=ms.float16)", CURRENT, "Dense(dtype=)"),
        (OLD, CLASSIC, "c_transforms, which 2.10 lacks"),
        ("ops.ResizeBilinear if hasattr(ops, 'ResizeBilinear') else None", CURRENT, "no name"),
        ("if ms.__version__ < '2':\n    ms.ms_function", CURRENT, "no name"),
        ("try:\n    import a\nexcept ImportError:\n    ms.ms_function", CURRENT, "no name"),
        ("if hasattr(list, 'x'):\n    ms.ms_function", CLASSIC, "ms_function"),
        ("nn.SoftmaxCrossEntropyWithLogits(is_grad=False)", CLASSIC, "is_grad"),
        ("from mindspore.ops import operations as P\nP.ResizeBilinear((2, 2))", CLASSIC, "Resize"),
        ("nn.Dropout(keep_prob=0.8)", BETWEEN, "keep_prob"),
        (OLD + "nn.Dropout(p=0.2)", BETWEEN, "lacks, and train.py:4 uses nn.Dropout(p=)"),
        (f"try:\n    {OLD}except ImportError:\n    pass", CURRENT, "no name points"),
        ("ms_function = 1; nn = object(); nn.Dropout(keep_prob=1)", CURRENT, "no name points"),
        (OLD + "_, guess = scores.max(1)", CURRENT, ".max(1)"),
        (OLD + "left, _ = ms.load_param_into_net(net, saved)", CURRENT, "the pair from load_param"),
        (OLD + "x.transpose(0, 1)", CURRENT, ".transpose(0, 1)"),
        (OLD + cell("return x.min(-1)[0]"), CURRENT, ".min(-1)"),
        (cell("x = x.max(1)") + "ms.set_device('CPU')", BETWEEN, ".max(1)"),
        (cell("return x.repeat(2, 0)"), BETWEEN, ".repeat(2, 0)"),
        (cell("both = x.max(1); return both[0]"), CURRENT, "no name points"),
        (cell("return x.max(1) + x.max(0)[0]"), CURRENT, "but train.py:5 uses .max(1)"),
        # NumPy's arrays and torch's tensors say nothing.
        (OLD + "width, height = points.max(0); x.transpose(1, 0)", CLASSIC, "c_transforms"),
        (OLD + "import torch\n_, guess = scores.max(1)", CLASSIC, "c_transforms"),
        (cell("return mnp.max(0, x)"), CURRENT, "no name points"),
        ("best = scores.max(1)", CURRENT, "no name points"),
    ],
)
def test_clues(code, expected, words):
    write(train=IMPORTS + code)
    found, reason = chosen("train.py")
    assert found == expected and words in reason


@pytest.mark.parametrize(
    "program", [("app/train.py",), ("app",), ("app", True), ("app.train", True)]
)
def test_the_programs_own_modules_are_read_and_no_others(program):
    write(
        app___train="from src import data\nimport broken, absent",
        app___broken="def (",
        app___unused=IMPORTS + "v, i = x.max(1)",
        src___data="def read():\n    from . import steps",
        src___steps=f"from src import data\n{OLD}",
    )
    Path("app/__main__.py").write_text("from app.train import *")
    reason = "src/steps.py:2 uses dataset.vision.c_transforms, which 2.10 lacks"
    assert chosen(*program) == (CLASSIC, reason)


def python(*arguments):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), done.stderr.splitlines()


def test_a_beginners_lenet_learns_under_plain_labkit_run():
    write(
        lenet=IMPORTS
        + """
import sys
from mindspore.dataset import MnistDataset, vision
ms.set_seed(1)
def read(usage):
    steps = [vision.Rescale(1 / 255, 0), vision.HWC2CHW()]
    data = MnistDataset(sys.argv[1], usage).map(steps, "image")
    return data.map(ms.dataset.transforms.TypeCast(ms.int32), "label").batch(32)
net = nn.SequentialCell(
    nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2, 2),
    nn.Conv2d(6, 16, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten(),
    nn.Dense(400, 120), nn.ReLU(), nn.Dropout(p=0.2), nn.Dense(120, 84), nn.ReLU(),
    nn.Dense(84, 10),
)
optimizer = nn.Momentum(net.trainable_params(), 0.01, 0.9)
model = ms.train.Model(net, nn.CrossEntropyLoss(), optimizer, {"acc"})
model.train(2, read("train"))
print(model.eval(read("test"))["acc"])
"""
    )
    sample = Path(lk.dataset.__file__).with_name("fashion_sample")
    out, errors = python("-m", "labkit", "run", "lenet.py", sample)
    assert float(out[-1]) > 0.45  # Guessing gives 0.1.
    assert errors == [
        "labkit chose the current profile (MindSpore 2.10), because lenet.py:14 uses "
        "nn.Dropout(p=), as programs for 2.x do. --profile overrides this."
    ]


def test_a_labkit_program_is_left_alone_and_a_script_that_it_starts_speaks_for_itself():
    write(
        launcher="import labkit, subprocess, sys\n"
        "print(labkit.Tensor([1, 2]).mean(), labkit.get_context('profile'), flush=True)\n"
        "subprocess.run([sys.executable, 'old.py'])\n"
        "print(__import__('mindspore').__version__)",
        old=f"{IMPORTS}{OLD}print(ms.get_context('default_init'))",
    )
    out, errors = python("-m", "labkit", "run", "launcher.py")
    assert out == ["1.5 classic", "normal", "2.10.0"]
    assert [line.split()[3] for line in errors] == ["classic", "current"]


def test_install_reads_the_running_script(monkeypatch, capsys):
    write(train=OLD)
    monkeypatch.setattr(sys.modules["__main__"], "__file__", "train.py", raising=False)
    monkeypatch.setattr(notebook, "running_shell", lambda: None)
    try:
        compat.install()
        assert in_force() == CLASSIC and "train.py:1 uses" in capsys.readouterr().err
        compat.install("current")
        compat.install()
        assert in_force() == CURRENT and not capsys.readouterr().err
    finally:
        compat.uninstall()


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a cell, and return the lines that it prints."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it.
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    for name in ("ps1", "ps2", "ps3"):  # With these, libraries take the process for interactive.
        monkeypatch.setattr(sys, name, "", raising=False)
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))

    def run(code, cell_id=None):
        shell.run_cell(code, store_history=True, cell_id=cell_id).raise_error()
        return capsys.readouterr().out.splitlines()

    yield run
    compat.uninstall()
    InteractiveShell.clear_instance()


def test_a_notebook_chooses_at_its_first_call(run):
    assert run("%load_ext labkit\n" + IMPORTS) == run(OLD) == []
    (line,) = run("net = nn.Dense(400, 50)")
    assert line.startswith("labkit chose the classic") and "again" not in line
    assert float(run("print(net.weight.std())")[0]) == pytest.approx(0.01, rel=0.05)


def test_the_cell_that_loads_the_extension_counts(run):
    assert run(f"%load_ext labkit\n{IMPORTS}{OLD}print(ms.get_context('profile'))")[1] == "classic"


def test_later_clues_change_the_choice_and_an_edit_takes_them_back(run):
    run("%load_ext labkit\n" + IMPORTS + "x = ms.Tensor([[1, 5], [3, 2]])")
    (line,) = run("layer = nn.Dropout(keep_prob=0.8)", "second")
    assert in_force() == BETWEEN and "Run the earlier cells again" in line
    run("layer = nn.Dropout(p=0.2)", "second")
    assert in_force() == CURRENT
    run(OLD)
    assert run("v, i = x.max(1); print(i)")[1:] == [str(np.array([1, 0]))]


def test_each_script_that_is_run_gets_its_own_profile(run):
    show = "print(ms.get_context('profile'))"
    write(**{"old one": IMPORTS + OLD + show, "old": IMPORTS + OLD + show})
    run("%load_ext labkit\nname = 'old one.py'")
    assert run(f"%%writefile new.py\n{IMPORTS}ms.set_device('CPU')\n{show}") == ["Writing new.py"]
    for line, profile in [
        ('-i "{name}" new.py', "classic"),
        ("new", "current"),
        ("-m old", "classic"),
    ]:
        said, shown = run(f"%run {line}")
        assert shown == profile and f"the {profile} profile" in said and "again" not in said


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("lk.compat.install('current')", CURRENT),
        ("lk.set_context(profile='classic')", BETWEEN),
        ("lk.set_context(default_init='normal')", CLASSIC),
    ],
)
def test_what_the_user_sets_stays(run, choice, expected):
    run(f"%load_ext labkit\nimport labkit as lk\n{choice}")
    for code in (IMPORTS + "nn.Dropout(keep_prob=0.8)", OLD, "nn.Dropout(p=0.2)"):
        run(code)
    assert in_force() == expected
