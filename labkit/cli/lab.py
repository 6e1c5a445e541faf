"""`labkit lab`: the tutorials, copied here and opened in JupyterLab."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

from labkit.cli import course
from labkit.runtime import extras


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "lab",
        help="copy the tutorials here, and open them in JupyterLab",
        description="Copy the tutorials and the manual, and open them in JupyterLab. A file that "
        "you have changed is never replaced.",
        epilog="Other options, such as --no-browser or --port=8890, go to JupyterLab.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--folder", default="labkit-tutorials", help="where to copy them (default: %(default)s)"
    )
    parser.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    parser.set_defaults(act=lambda options: _open(parser, options), passed_on=[])


def _open(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    if options.copy_only and options.passed_on:
        parser.error(f"--copy-only starts no JupyterLab to take {' '.join(options.passed_on)}")
    folder = Path(options.folder).expanduser()
    try:
        if not options.copy_only:
            extras.require("jupyterlab", "lab", "Opening the tutorials")
        outcome = course.copy_to(folder)
    except ModuleNotFoundError as error:
        parser.exit(1, f"labkit: {error}\n")
    except OSError as error:
        parser.exit(1, f"labkit: cannot copy the tutorials: {error}. Choose another --folder.\n")
    print(f"The tutorials are in {folder}; {len(outcome.written)} file(s) were written.")
    if outcome.kept:
        print("These differ from labkit's, and are kept. Delete one to get it anew.")
        print(*(f"  {place}" for place in outcome.kept), sep="\n")
    return 0 if options.copy_only else _become(_jupyterlab_command(folder, options.passed_on))


def _jupyterlab_command(folder: Path, more: list[str]) -> list[str]:
    """Serve the current folder if it holds the copy, so that the user's own files are at hand."""
    folder = folder.resolve()
    root = Path.cwd() if folder.is_relative_to(Path.cwd()) else folder
    # Jupyter refuses root unless told otherwise, and containers often have no other user.
    as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    index = quote((folder / course.INDEX).relative_to(root).as_posix())
    options = [f"--ServerApp.root_dir={root}", f"--LabApp.default_url=/lab/tree/{index}"]
    options += [each for each in as_root if each not in more]
    # -P keeps a user's own `random.py` or the like from hiding what JupyterLab imports.
    return [sys.executable, "-P", "-m", "jupyterlab", *options, *more]


def _become(command: list[str]) -> int:
    """Hand this process over, with its signals, and with this environment's commands on PATH."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    environment = os.environ | {"PATH": path}
    sys.stdout.flush()
    if os.name == "posix":
        os.execve(command[0], command, environment)
    return subprocess.call(command, env=environment)
