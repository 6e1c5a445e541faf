"""Finding the files of a program's own modules, without importing any."""

import ast
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

from labkit.compat.paths import ROOTS

_OF_LIBRARIES = {"site-packages", "dist-packages"}


def search_folders(start: Path) -> list[Path]:
    """Return where a program's modules may be. Many put the folder above theirs on the path."""
    standard = Path(sysconfig.get_path("stdlib"))
    folders = (each.resolve() for each in (start, *map(Path, sys.path), Path.cwd(), start.parent))
    return [
        folder
        for folder in dict.fromkeys(folders)
        if folder.name not in _OF_LIBRARIES and not folder.is_relative_to(standard)
    ]


def files_of_module(name: str, folders: Sequence[Path]) -> list[Path]:
    """Return what importing a dotted name would run: its packages' files, and its own."""
    for folder in folders:
        found, place = [], folder
        for part in filter(None, name.split(".")):
            place = place / part
            if (package := place / "__init__.py").is_file():
                found.append(package)
            elif (module := place.with_name(f"{part}.py")).is_file():
                return [*found, module]
        if found:
            return found
    return []


def imported_files(tree: ast.Module, file: Path | None, folders: Sequence[Path]) -> Iterator[Path]:
    """Yield the files that a module or a cell imports, anywhere in it."""
    parents = [] if file is None else list(file.parents)
    for level, name in _imports_in(tree):
        top = name.partition(".")[0]
        if level:
            yield from files_of_module(name, parents[level - 1 : level])
        elif top not in (*ROOTS, "labkit") and top not in sys.stdlib_module_names:
            own_package = [each.parent for each in parents if each.name == top]
            yield from files_of_module(name, [*folders, *own_package, *parents[:1]])


def _imports_in(tree: ast.Module) -> Iterator[tuple[int, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)
