"""`labkit run`: a script whose imports of `mindspore` are served, alone or as several ranks."""

import argparse
import builtins
import pkgutil
import runpy
import signal
import sys
import types
from pathlib import Path
from typing import Any

from labkit.compat import service
from labkit.compat.evidence import Reader
from labkit.compat.profiles import Choice, choose
from labkit.compat.startup.sitecustomize import InstallOnDemand
from labkit.runtime.job import started_size


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="run a script, serving its imports of mindspore",
        usage="%(prog)s [--profile {classic,current}] [--nproc N] (SCRIPT | -m MODULE) "
        "[ARGUMENT ...]",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--profile",
        choices=("classic", "current"),
        help="behave as MindSpore 1.x and 2.0 do, or as 2.10 does. By default the names that the "
        "program uses decide",
    )
    parser.add_argument("--nproc", type=int, metavar="N", help="run it as N ranks on this machine")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module by name")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the script and its arguments")
    parser.set_defaults(act=lambda options: _start(parser, options))


def _start(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    program = options.program[options.program[:1] == ["--"] :]
    if not program:
        parser.error("name the script to run")
    if not options.is_module and not Path(program[0]).exists():
        parser.error(f"there is no file {program[0]}")
    if program[0].endswith(".ipynb"):
        parser.error("to run a notebook, open it and put '%load_ext labkit' in its first cell")
    if options.nproc is not None and options.nproc < 1:
        parser.error("--nproc must be at least 1")
    if options.nproc is not None and started_size() > 1:
        parser.error("leave out --nproc: another launcher has started the ranks")
    task = program, options.is_module, _choice_for(program[0], options)
    return _run_here(*task) if options.nproc is None else _run_as_ranks(task, options.nproc)


def _choice_for(program: str, options: argparse.Namespace) -> Choice | None:
    """Return None for a program that shows no import of `mindspore`, as one for labkit itself."""
    if options.profile is not None:
        return Choice.named(options.profile)
    reader = Reader()
    choice = choose(reader.read_program(program, options.is_module))
    if not reader.has_imports:
        return None
    print(choice.account("--profile"), file=sys.stderr)
    return choice


def _run_as_ranks(task: tuple[Any, ...], count: int) -> int:
    from labkit.launching.ranks import run_ranks

    try:
        _, failure = run_ranks("labkit run", _run, task, count)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    if failure is not None:
        print(f"labkit: {failure.account}", file=sys.stderr)
    return 0 if failure is None else failure.status


def _run_here(program: list[str], is_module: bool, choice: Choice | None) -> int:
    try:
        _run(program, is_module, choice)
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals["__name__"] in (__name__, "runpy"):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    return 0


def _run(program: list[str], is_module: bool, choice: Choice | None) -> None:
    """Run it as `python` would: as `__main__`, with its own folder first on the path."""
    if choice is None:
        service.serve_children()
        sys.meta_path.insert(0, InstallOnDemand)
    else:
        service.start(choice)
    sys.argv, path = program, Path(program[0])
    is_folder = not is_module and path.is_dir()
    if is_folder or not sys.flags.safe_path:
        folder = Path.cwd() if is_module else path.resolve() if is_folder else path.resolve().parent
        sys.path[: not sys.flags.safe_path] = [str(folder)]
        _warn_of_hidden_modules(folder, path)
    # It stays `__main__` to the end, for its threads and exit handlers; `runpy.run_path` would not.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    if is_module or is_folder:
        name = program[0] if is_module else "__main__"
        runpy._run_module_as_main(name, is_module)  # type: ignore[attr-defined]
    else:
        module.__file__ = str(path.absolute())
        code = compile(path.read_bytes(), module.__file__, "exec", dont_inherit=True)
        exec(code, vars(module))


def _warn_of_hidden_modules(folder: Path, script: Path) -> None:
    """A program's own `queue.py` loses to the one that is imported already."""
    for each in pkgutil.iter_modules([str(folder)]):
        spec = getattr(sys.modules.get(each.name), "__spec__", None)
        if spec is None or not spec.has_location or each.name in ("__main__", script.stem):
            continue
        if folder not in Path(spec.origin).resolve().parents[:2]:
            print(
                f"labkit: 'import {each.name}' will give {spec.origin}, which labkit has loaded, "
                f"and not the one in {folder}. To use that one, rename it.",
                file=sys.stderr,
            )
