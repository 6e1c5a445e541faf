import json

import pytest

from labkit import compat
from labkit.cli import main

SCRIPT = """\
import mindspore as ms, mindspore.nn.nothing
import mindspore.ops.operations as P
from mindspore import context, nn, Tensr
from mindspore.dataset.vision import *
raise SystemExit("This is never run.")

def build(ms):
    late.Absent(ms.anything)
    return nn.Conv2d(1, 2, 3, paddin=1), Inter.SHARPEST

class Net(nn.Cell):
    nn = None
    def construct(self, x):
        return P.Reshap()(x).nothing + nn.thor()

O = ms.ops
O.Imagined, ms.float32.torch, ms.Tensor.from_numpy, "nn.Quoted"
context.set_context(mode=0, device_targt="CPU", **{})
from mindspore import ops as late
from .mindspore import local
"""


def found(path):
    return [(each.cell, each.line, each.name) for each in compat.check(path)]


def test_a_script(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    assert [each[1:] for each in found(tmp_path)] == [
        (1, "mindspore.nn.nothing"),
        (3, "mindspore.Tensr"),
        (8, "mindspore.ops.Absent"),
        (9, "mindspore.dataset.vision.Inter.SHARPEST"),
        (9, "mindspore.nn.Conv2d(paddin=)"),
        (14, "mindspore.nn.thor"),
        (14, "mindspore.ops.operations.Reshap"),
        (17, "mindspore.ops.Imagined"),
        (18, "mindspore.context.set_context(device_targt=)"),
    ]


def test_a_notebook_with_magics_and_a_broken_cell(tmp_path):
    cells = [
        ("markdown", "mindspore.NotCode"),
        (
            "code",
            "%pwd\n!pip install \\\n  x\nfiles = !ls\nfrom mindspore import nn\nnn.Dense?",
        ),
        ("code", ["%%time\n", "if True:\n", "    %pwd\n", "    nn.Absent\n"]),
        ("code", "%%bash\necho (nn.Shell"),
        ("code", "\ndef broken(:"),
        ("code", "x = (5\n  % nn.Modulus)"),
    ]
    notebook = {"cells": [{"cell_type": kind, "source": source} for kind, source in cells]}
    (tmp_path / "lesson.ipynb").write_text(json.dumps(notebook))
    expected = [(3, 4, "mindspore.nn.Absent"), (5, 2, ""), (6, 2, "mindspore.nn.Modulus")]
    assert found(tmp_path / "lesson.ipynb") == expected


def test_encodings_and_folders_that_are_passed_over(tmp_path):
    text = "# coding: gbk\r\n# 训练\r\nfrom mindspore import Absent\r\n"
    for name in ("src/a.py", ".git/b.py", "env/c.py", "env/pyvenv.cfg", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode("gbk"))
    assert found(tmp_path) == [(None, 3, "mindspore.Absent")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.py", b"print 1"),
        ("a.py", b"x = '\xff'"),
        ("a.py", b"\0"),
        ("a.ipynb", b"{"),
        ("a.IPYNB", b"[]"),
    ],
)
def test_unreadable_code_is_reported(tmp_path, capsys, name, content):
    (tmp_path / name).write_bytes(content)
    assert main(["check", str(tmp_path)]) == 1
    assert f"{name}:1: not checked" in capsys.readouterr().out


def test_the_command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.py").write_text("from mindspore import nn\nnn.Dense(1, 2, has_bias=False)")
    (tmp_path / "bad.py").write_text("\nfrom mindspore.nn import Dence")
    assert (main(["check", "good.py"]), main(["check", "good.py", "bad.py"])) == (0, 1)
    assert capsys.readouterr().out.splitlines() == [
        "No MindSpore name is missing.",
        "bad.py:2: labkit lacks mindspore.nn.Dence. Did you mean 'Dense'?",
        "labkit lacks 1 name(s).",
    ]
    with pytest.raises(SystemExit):
        main(["check", "absent.py"])
    assert "there is no file or folder absent.py" in capsys.readouterr().err


def test_a_folder_without_code_does_not_pass(tmp_path):
    assert "no script or notebook" in str(*compat.check(tmp_path))


def test_optional_imports_and_a_comprehensions_own_names(tmp_path):
    lines = [
        "from mindspore import nn",
        "try:",
        "    from mindspore import Optional",
        "    nn.InTry",
        "except ImportError:",
        "    from mindspore import Fallback",
        "try:",
        "    from mindspore import Needed",
        "except ImportError:",
        "    raise SystemExit",
        "[nn.own for nn in nn.Source]",
        "nn.After",
    ]
    (tmp_path / "a.py").write_text("\n".join(lines))
    found = [each.name.rpartition(".")[2] for each in compat.check(tmp_path)]
    assert found == ["InTry", "Fallback", "Needed", "Source", "After"]


def test_the_names_of_mindspore_2(tmp_path):
    (tmp_path / "train.py").write_text(
        "from mindspore import boost, device_context, hal, mint, runtime\n"
        "from mindspore.experimental.optim.lr_scheduler import StepLR\n"
        "import mindspore.nn.probability.distribution as msd\n"
        "mint.linalg.qr, mint.nn.functional.relu_, hal.Event, runtime.set_memory, msd.Normal\n"
        "device_context.gpu.op_precision.conv_allow_tf32, mint.nn.AvgPool2d(2, ceil_mode=True)\n"
        "mint.nn.Conv2d(1, 2, 3, has_bias=True), StepLR(None, steps=3), boost.LessBN\n"
    )
    assert [name for *_, name in found(tmp_path)] == [
        "mindspore.boost.LessBN",
        "mindspore.experimental.optim.lr_scheduler.StepLR(steps=)",
        "mindspore.mint.nn.Conv2d(has_bias=)",
    ]
