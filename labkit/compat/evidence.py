"""What in a program's source tells which release of MindSpore it was written for."""

import contextlib
import dataclasses
import enum
import functools
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from labkit.compat import local_imports, sources
from labkit.compat.idioms import idioms_in
from labkit.compat.names import NameReader


class Kind(enum.Enum):
    """A kind of clue, with what is said of it. `tools/record_releases.py` lists most names."""

    OLD_MEANING = "in the meaning that it had up to 2.0"
    NEW_MEANING = "in the meaning that it has in 2.10"
    REMOVED = "which 2.10 lacks"
    ADDED = "which 2.0 lacks"
    DEPRECATED = "which 2.0 had already deprecated"
    OF_2_X = "as programs for 2.x do"


@dataclasses.dataclass(frozen=True)
class Clue:
    kind: Kind
    what: str
    place: str

    def __str__(self) -> str:
        return f"{self.place} uses {self.what}, {self.kind.value}"


_RECORDED = {"2.10 lacks": Kind.REMOVED, "2.0 lacks": Kind.ADDED, "2.0 deprecates": Kind.DEPRECATED}
# Signatures and docstrings do not show these.
_BY_HAND = {
    Kind.REMOVED: """nn.SoftmaxCrossEntropyWithLogits(is_grad=)
        context.set_auto_parallel_context(mirror_mean=)""",
    Kind.DEPRECATED: "nn.Dropout(keep_prob=)",
    Kind.OF_2_X: """nn.Dropout(p=) nn.CrossEntropyLoss ops.cross_entropy value_and_grad
        ops.value_and_grad grad jit""",
}


class Reader:
    """Reads a program's pieces in turn, and with each the program's own modules that it imports."""

    def __init__(self) -> None:
        # Whether anything that it has read imports MindSpore, and calls into it.
        self.has_imports = self.has_calls = False
        self._names = NameReader()

    def read_cell(self, code: str) -> list[Clue]:
        clues, files = self._read(code, "a cell", None, folders := _folders_beside(None))
        return clues + self._read_files(files, folders)

    def read_program(self, name: str, is_module: bool = False) -> list[Clue]:
        """Read a script, a notebook, or a module or folder that is run as `__main__`."""
        path = Path(name).resolve()
        if is_module:
            everywhere = [Path.cwd(), *map(Path, sys.path)]
            files = local_imports.files_of_module(f"{name}.__main__", everywhere)
        else:
            files = [path / "__main__.py" if path.is_dir() else path]
        return self._read_files(files, _folders_beside(None if is_module else files[0]))

    def _read_files(self, files: Iterable[Path], folders: list[Path]) -> list[Clue]:
        clues, queue = [], list(dict.fromkeys(files))
        seen = set(queue)
        for file in queue:
            reader = Reader()
            with contextlib.suppress(OSError, ValueError):  # Running it will say what is wrong.
                for cell, code in sources.pieces_of(file):
                    place = os.path.relpath(file) + ("" if cell is None else f":cell {cell}")
                    found, imported = reader._read(code, place, file, folders)
                    clues += found
                    queue += [each for each in imported if each not in seen]
                    seen.update(imported)
            self.has_imports |= reader.has_imports
            self.has_calls |= reader.has_calls
        return clues

    def _read(
        self, code: str | bytes, place: str, file: Path | None, folders: list[Path]
    ) -> tuple[list[Clue], list[Path]]:
        try:
            uses = self._names.read(tree := sources.parse(code))
        except (SyntaxError, ValueError, RecursionError):
            return [], []
        self.has_calls |= any(use.name.endswith("()") for use in uses)
        self.has_imports |= self._names.has_imports
        found = [
            (kind, use.name.removeprefix("mindspore."), use.line)
            for use in uses
            if (kind := _kind_of(use.name)) and not use.is_for_some_releases
        ]
        if self._names.has_imports:
            found += [
                (Kind.OLD_MEANING if is_old else Kind.NEW_MEANING, what, line)
                for is_old, what, line in idioms_in(tree)
            ]
        clues = [
            Clue(kind, what, f"{place}:{line}" if file else place) for kind, what, line in found
        ]
        files = local_imports.imported_files(tree, file, folders)
        return clues, list(dict.fromkeys(each.resolve() for each in files))


def short_form(name: str) -> str:
    """Return `mindspore.nn.Dense` for `mindspore.nn.layer.basic.Dense`."""
    *modules, last = name.split(".")
    return ".".join([*modules[:2], last])


def _kind_of(name: str) -> Kind | None:
    return _table().get(name) or (_table().get(short_form(name)) if "=" in name else None)


@functools.cache
def _table() -> dict[str, Kind]:
    recorded = json.loads(Path(__file__).with_name("releases.json").read_bytes())
    return {
        f"{module}.{name}": kind
        for title, kind in _RECORDED.items()
        for module, names in recorded[title].items()
        for name in names.split()
    } | {f"mindspore.{name}": kind for kind, names in _BY_HAND.items() for name in names.split()}


def _folders_beside(script: Path | None) -> list[Path]:
    return local_imports.search_folders(Path.cwd() if script is None else script.parent)
