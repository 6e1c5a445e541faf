"""The `labkit` command."""

import argparse
import runpy
import sys
import types
from collections.abc import Sequence
from pathlib import Path

import labkit
from labkit import compat


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="labkit", description="Run MindSpore programs on torch.")
    parser.add_argument("--version", action="version", version=labkit.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        help="run a script, serving its imports of mindspore",
        usage="%(prog)s [--profile {classic,current}] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        allow_abbrev=False,
    )
    run.add_argument(
        "--profile",
        choices=("classic", "current"),
        default="classic",
        help="behave as MindSpore 1.x and 2.0 do (the default), or as 2.10 does",
    )
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module by its name")
    run.add_argument("program", nargs=argparse.REMAINDER, help="the script and its arguments")
    check = commands.add_parser("check", help="list the MindSpore names that labkit lacks")
    check.add_argument("paths", nargs="+", metavar="PATH", help="a script, notebook or folder")
    options = parser.parse_args(arguments)
    if options.command == "check":
        for path in options.paths:
            if not Path(path).expanduser().exists():
                check.error(f"there is no file or folder {path}")
        return _check(options.paths)
    program = options.program[options.program[:1] == ["--"] :]
    if not program:
        run.error("name the script to run")
    if not options.is_module and not Path(program[0]).exists():
        run.error(f"there is no file {program[0]}")
    if program[0].endswith(".ipynb"):
        run.error("to run a notebook, open it and put '%load_ext labkit' in its first cell")
    compat.install(options.profile)
    return _run(program, options.is_module)


def _run(program: list[str], is_module: bool) -> int:
    """Run it as `python` would: as `__main__`, with its own folder first on the path."""
    sys.argv = program
    if not sys.flags.safe_path:
        sys.path[0] = str(Path.cwd() if is_module else Path(program[0]).resolve().parent)
    try:
        if is_module:
            runpy.run_module(program[0], run_name="__main__", alter_sys=True)
        else:
            _run_script(Path(program[0]))
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals["__name__"] in (__name__, "runpy"):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    return 0


def _run_script(path: Path) -> None:
    """Unlike `runpy`, leave the script as `__main__`, for its threads and exit handlers."""
    if path.is_dir():
        runpy.run_path(str(path), run_name="__main__")
        return
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = str(path.absolute())
    exec(compile(path.read_bytes(), module.__file__, "exec", dont_inherit=True), vars(module))


def _check(paths: list[str]) -> int:
    findings = [finding for path in paths for finding in compat.check(path)]
    for finding in findings:
        print(finding)
    lacking = {finding.name for finding in findings} - {""}
    unread = sum(not finding.name for finding in findings)
    summary = (
        f"labkit lacks {len(lacking)} name(s)." if lacking else "No MindSpore name is missing."
    )
    print(summary + f" {unread} file(s) or cell(s) could not be read." * bool(unread))
    return int(bool(findings))
