"""The files of a kept run, in format 1. docs/runs.md describes them for other readers."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from labkit.formats.atomic import PARTIAL_SUFFIX, replacing
from labkit.runs.history import COLUMNS, StepTable
from labkit.runs.media import Media

FORMAT = 1
SUMMARY, LABELS, LOCK = "run.json", "labels.json", "writer.lock"
STEPS, FIGURES, IMAGES = "steps.csv", "figures.jsonl", "images"
STEPS_HEADER = ",".join(("step", *COLUMNS)) + "\n"
ID = re.compile(r"[0-9a-f]{12}")

_NONE = type(None)
_SUMMARY_TYPES: dict[str, Any] = {
    **dict.fromkeys(("name", "status"), str),
    **dict.fromkeys(("settings", "results", "origin"), dict),
    **dict.fromkeys(("findings", "steering", "changes"), list),
    **dict.fromkeys(("steps_before", "steps_resumed", "first_step"), int),
    **dict.fromkeys(("total_steps", "epoch", "last_epoch"), (int, _NONE)),
    **dict.fromkeys(("started", "updated"), (int, float)),
    "parent": (str, _NONE),
}
_LABEL_TYPES = {"name": str, "note": str, "deleted": bool}
# Nine digits give a float32 back exactly, and `repr` a float64.
_ROW = "%d,%d,%r,%.9g,%.6f,%.9g,%d\n"


class DamagedRunError(ValueError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(path, str(cause))

    def __str__(self) -> str:
        return "{} cannot be read: {}. The other runs are unharmed.".format(*self.args)


def write_json(path: Path, content: Mapping[str, Any], is_durable: bool = True) -> None:
    """Waiting for the disk is spared where the file is soon written again."""
    data = json.dumps(content, default=str).encode()
    if is_durable:
        with replacing(path) as file:
            file.write(data)
    else:
        (partial := path.with_suffix(PARTIAL_SUFFIX)).write_bytes(data)
        partial.replace(path)


def read_summary(folder: Path) -> dict[str, Any]:
    summary = _read_json(path := folder / SUMMARY)
    if isinstance(version := summary.get("format"), int) and version > FORMAT:
        raise DamagedRunError(path, f"it is in format {version}, so upgrade labkit")
    for name, kind in _SUMMARY_TYPES.items():
        if not isinstance(summary.get(name, ...), kind):
            raise DamagedRunError(path, f"its {name!r} is missing or wrong")
    if not (summary["parent"] is None or ID.fullmatch(summary["parent"])):
        raise DamagedRunError(path, "its 'parent' is no id")
    return summary


def read_labels(folder: Path) -> dict[str, Any]:
    """Return what readers have added to a run. Most runs have no such file."""
    labels = _read_json(folder / LABELS) if (folder / LABELS).exists() else {}
    return {n: labels[n] for n, kind in _LABEL_TYPES.items() if isinstance(labels.get(n), kind)}


def lines_of_steps(table: StepTable, steps_done: int) -> str:
    columns = [table.column(name)[steps_done:].tolist() for name in COLUMNS]
    text = "".join(
        map(_ROW.__mod__, zip(range(steps_done + 1, len(table) + 1), *columns, strict=True))
    )
    return text if table.has_loss else re.sub(r"(?m)^(\d+,\d+,)nan", r"\1", text)


def line_of_figure(step: int, name: str, kind: str, content: float | str) -> str:
    """`kind` is "value", "text" or "image"."""
    return json.dumps({"step": step, "name": name, kind: content}) + "\n"


def read_steps(folder: Path, first_step: int) -> dict[str, Any]:
    """Return the columns of the steps that the run has stored, which begin with `first_step`."""
    header, _, rows = _whole_lines(path := folder / STEPS).partition(b"\n")
    has_loss = not re.match(rb"\d+,\d+,,", rows)  # An empty cell means none, and "nan" is a value.
    try:
        if header and header.decode().strip() != STEPS_HEADER.strip():
            raise ValueError(f"its first line is not {STEPS_HEADER.strip()}")
        lines = (rows if has_loss else rows.replace(b",,", b",nan,")).split()
        table = np.loadtxt(lines, delimiter=",", ndmin=2) if lines else np.empty((0, 7))
        columns = dict(zip(("step", *COLUMNS), table.T, strict=True))
        is_whole = np.isfinite(columns["epoch"]).all()
        if not (is_whole and np.array_equal(columns["step"], first_step + np.arange(len(table)))):
            raise ValueError("steps are missing or out of order")
    except ValueError as error:
        raise DamagedRunError(path, str(error).partition(";")[0].rstrip(".")) from None
    return {name: columns[name] for name in COLUMNS if has_loss or name != "loss"}


def read_figures(folder: Path) -> Iterator[tuple[int, str, float] | Media]:
    path = folder / FIGURES
    for number, line in enumerate(_whole_lines(path).splitlines(), 1):
        try:
            match json.loads(line):
                case {"step": int(step), "name": str(name), "value": int() | float() as value}:
                    yield step, name, value
                case {"step": int(step), "name": str(name), "text": str(text)}:
                    yield Media(step, name, text)
                case {"step": int(step), "name": str(name), "image": str(file)} if re.fullmatch(
                    rf"{IMAGES}/\d+\.png", file
                ):
                    yield Media(step, name, folder / file)
                case _:
                    raise ValueError
        except ValueError:
            raise DamagedRunError(path, f"line {number} is no figure") from None


def _whole_lines(path: Path) -> bytes:
    """The last line may be half-written, by a writer that is at work or that was killed."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise DamagedRunError(path, error.strerror) from None
    return data[: data.rfind(b"\n") + 1]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DamagedRunError(path, getattr(error, "strerror", None) or "it is no JSON") from None
    if not isinstance(content, dict):
        raise DamagedRunError(path, "it holds no object")
    return content
