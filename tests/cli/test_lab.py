import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from labkit.cli import course, lab, main

ROOT = Path(__file__).parents[2]
FIRST = "notebooks/01-first-model.ipynb"


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A course of two files, which a test can change as a new release would."""
    folder = tmp_path / "release"
    folder.mkdir()
    for name in "ab":
        (folder / name).write_text("first")
    monkeypatch.setattr(course, "originals", lambda: [(f"docs/{n}", folder / n) for n in "ab"])
    return folder


def test_an_upgrade_renews_only_what_the_user_left_alone(release, tmp_path):
    copy = tmp_path / "copy"
    assert course.copy_to(copy) == (["docs/a", "docs/b"], [])
    assert course.copy_to(copy) == ([], [])
    (copy / "docs/a").write_text("mine")
    for text in ("second", "third"):
        for name in "ab":
            (release / name).write_text(text)
        assert course.copy_to(copy) == (["docs/b"], ["docs/a"])
        assert [(copy / "docs" / name).read_text() for name in "ab"] == ["mine", text]
    (copy / "docs/a").unlink()
    assert course.copy_to(copy) == (["docs/a"], [])


@pytest.mark.parametrize(
    ("record", "written"),
    [
        ((ROOT / "tests/data/copied-format-1.json").read_bytes(), ["docs/a", "docs/b"]),
        *((text, ["docs/b"]) for text in (b"", b"[]", b"\xff", b'{"format": 2, "sha256": {}}')),
    ],
)
def test_only_a_sound_record_lets_a_file_be_replaced(release, tmp_path, record, written):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a").write_text("older")
    (tmp_path / ".copied.json").write_bytes(record)
    assert course.copy_to(tmp_path).written == written


def test_nothing_is_written_through_a_link_or_over_a_folder(release, tmp_path):
    (tmp_path / "docs/a").mkdir(parents=True)
    (tmp_path / "docs/b").symlink_to(tmp_path / "elsewhere")
    assert course.copy_to(tmp_path) == ([], ["docs/a", "docs/b"])
    assert not (tmp_path / "elsewhere").exists()


def test_it_opens_the_index_and_passes_options_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lab, "_become", lambda command: command)
    command = main(["lab", "--folder", "my course", "--port", "8890"])
    assert f"--ServerApp.root_dir={tmp_path}" in command
    assert "--LabApp.default_url=/lab/tree/my%20course/notebooks/00-index.ipynb" in command
    assert command[-2:] == ["--port", "8890"]
    assert (tmp_path / "my course" / FIRST).read_bytes() == (ROOT / FIRST).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["lab", "--copy-only", "--port=1"], "starts no JupyterLab"),
        (["lab", "--copy-only", "--folder", __file__], "Choose another --folder"),
        (["doctor", "--port=1"], "unrecognized arguments"),
    ],
)
def test_bad_arguments(arguments, words, capsys):
    with pytest.raises(SystemExit):
        main(arguments)
    assert words in capsys.readouterr().err


def test_without_jupyterlab_it_gives_the_command_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    with pytest.raises(SystemExit):
        main(["lab"])
    message = capsys.readouterr().err
    assert f"{sys.executable} -m pip install " in message and "'jupyterlab>=" in message
    assert "labkit[" not in message and not list(tmp_path.iterdir())


def test_a_wheel_holds_every_file_and_copies_the_course(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site, work = tmp_path / "site", tmp_path / "work"
    shutil.unpack_archive(wheel, site, "zip")
    work.mkdir()
    files = (p for p in ROOT.glob("labkit/**/*") if p.is_file() and "__pycache__" not in p.parts)
    wanted = {"labkit/py.typed", *(path.relative_to(ROOT).as_posix() for path in files)}
    with zipfile.ZipFile(wheel) as archive:
        assert wanted <= set(archive.namelist())
    (site / "labkit/course" / FIRST).write_text(json.dumps("from the wheel"))
    command = [sys.executable, "-m", "labkit", "lab", "--copy-only"]
    subprocess.run(command, cwd=work, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    copy = work / "labkit-tutorials"
    assert json.loads((copy / FIRST).read_text()) == "from the wheel"
    for name in (course.INDEX, "notebooks/classic_lenet.py", "docs/reference/labkit.nn.md"):
        assert (copy / name).read_bytes() == (ROOT / name).read_bytes()
