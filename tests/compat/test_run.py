import os
import subprocess
import sys
from pathlib import Path

import pytest

from labkit.cli import main

TRAIN = """\
import multiprocessing, subprocess, sys
import mindspore as ms
from neighbour import WORD

def work(x):
    return int(ms.Tensor(x) + 1), ms.get_context("profile")

if __name__ == "__main__":
    print(WORD, sys.argv[1:], flush=True)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(work, [1]), flush=True)
    child = "import os, sys; print('torch' in sys.modules, os.environ.get('OWN_SITE'))"
    subprocess.run([sys.executable, "-c", child + "; import mindspore.nn as nn; print(nn)"])
    sys.exit(3)
"""


def labkit(folder, *arguments, path=()):
    paths = [*map(str, path), str(Path(__file__).parents[2])]
    return subprocess.run(
        [sys.executable, "-m", "labkit", *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        timeout=240,
    )


def test_a_script_its_workers_and_its_children(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "train.py").write_text(TRAIN)
    (tmp_path / "src" / "neighbour.py").write_text("WORD = 'hello'")
    site = "import os, sys\nif sys.argv == ['-c']: os.environ['OWN_SITE'] = 'ran'"
    (tmp_path / "sitecustomize.py").write_text(site)
    arguments = "run --profile current src/train.py --profile x -m --help -- y".split()  # noqa: SIM905
    done = labkit(tmp_path, *arguments, path=[tmp_path])
    assert done.stdout.splitlines() == [
        "hello ['--profile', 'x', '-m', '--help', '--', 'y']",
        "[(2, 'current')]",
        "False ran",
        "<module 'mindspore.nn', served by labkit>",
    ], done.stderr
    assert done.returncode == 3


def test_a_module_that_fails_shows_only_its_own_frames(tmp_path):
    (tmp_path / "job.py").write_text("import mindspore\nprint(__name__)\n1 / 0")
    done = labkit(tmp_path, "run", "-m", "job")
    assert (done.returncode, done.stdout) == (1, "__main__\n")
    assert done.stderr.count("File ") == 1 and "ZeroDivisionError" in done.stderr


def test_a_module_stays_main_and_a_hidden_neighbour_is_named(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "queue.py").touch()
    (tmp_path / "app" / "__main__.py").write_text(
        "import atexit, pickle\nclass A: pass\n"
        "atexit.register(lambda: print(__builtins__.len(pickle.dumps(A())) > 0))"
    )
    module, folder = labkit(tmp_path, "run", "-m", "app"), labkit(tmp_path, "run", "app")
    assert module.stdout == folder.stdout == "True\n"
    assert "'import queue' will give" in folder.stderr and not module.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "name the script"), (["absent.py"], "no file absent.py"), (["a.ipynb"], "%load_ext")],
)
def test_bad_commands(tmp_path, monkeypatch, capsys, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.ipynb").touch()
    with pytest.raises(SystemExit, match="2"):
        main(["run", *arguments])
    assert words in capsys.readouterr().err
