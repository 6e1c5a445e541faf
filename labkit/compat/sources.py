"""Finding the Python code in scripts and notebooks."""

import ast
import json
import os
import re
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path

_SUFFIXES = (".py", ".ipynb")
# The cell magics whose body is Python.
_PYTHON_MAGICS = re.compile(r"%%(time|timeit|capture|prun|debug|(write)?file\s.*\.py)\b")
_MAGIC = re.compile(r"(\s*)(?:(?:[\w.]+(?:\s*,\s*[\w.]+)*\s*=\s*)?[!%]|\?|[\w.]+\?+\s*$)")


def files_in(path: Path) -> Iterator[Path]:
    """Yield a file, or the scripts and notebooks of a folder, but for hidden ones and packages'."""
    if not path.is_dir():
        yield path
        return
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or Path(folder, name, "pyvenv.cfg").exists())
        )
        yield from (
            Path(folder, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES)
        )


def pieces_of(path: Path) -> list[tuple[int | None, str | bytes]]:
    """Return (cell number, code) for a notebook's code cells, or (None, code) for a script."""
    content = path.read_bytes()
    if path.suffix.lower() != ".ipynb":
        return [(None, content)]
    try:
        return [
            (number, "".join(cell["source"]))
            for number, cell in enumerate(json.loads(content)["cells"], 1)
            if cell["cell_type"] == "code"
        ]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"it is no notebook of format 4 ({error})") from error


def parse(code: str | bytes) -> ast.Module:
    """Parse a script's bytes, or a cell's text with IPython's additions, keeping line numbers."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(code)
        except SyntaxError:
            if isinstance(code, bytes):
                raise
            return ast.parse(_without_magics(code))


def _without_magics(cell: str) -> str:
    first = cell.lstrip()
    if first.startswith("%%") and not _PYTHON_MAGICS.match(first):
        return ""
    lines, is_continued = [], False
    for line in cell.split("\n"):
        magic = None if is_continued else _MAGIC.match(line)
        lines.append("" if is_continued else f"{magic[1]}pass" if magic else line)
        is_continued = bool(magic or is_continued) and line.endswith("\\")
    return textwrap.dedent("\n".join(lines))
