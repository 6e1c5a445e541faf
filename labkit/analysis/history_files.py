"""Several histories as one table, and that as a CSV file, which may pass through a spreadsheet."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.formats import numerals
from labkit.formats.lines import TextFile
from labkit.formats.tables import Options, Table
from labkit.runs import history as log
from labkit.runtime import checks

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 2  # Of the file. Format 1 lacks the column of notes.

_OWNER = "Comparison"
_RUN = "run"
_NOTES = "labkit"  # In each run's first row, as JSON: the format, the settings and the columns.
_OWN_COLUMNS = (_RUN, _NOTES, "step", *log.COLUMNS, log.VALIDATION_LOSS)

Histories = Mapping[str, "pd.DataFrame"]


def joined(histories: Histories) -> "pd.DataFrame":
    """Put the histories one after another, behind a column `run`."""
    import pandas as pd

    headings = _headings(histories)
    renamed = {name: each.rename(columns=headings) for name, each in histories.items()}
    return pd.concat(renamed, names=[_RUN]).reset_index(0).reset_index(drop=True)


def parted(frame: "pd.DataFrame") -> dict[str | None, "pd.DataFrame"]:
    """Undo `joined`. A frame whose rows name no runs is one history, without a name."""
    if not _names_runs(frame):
        return {None: frame}
    parts = frame.groupby(_RUN, sort=False, dropna=False)
    return {str(name): _restored(str(name), part.drop(columns=_RUN)) for name, part in parts}


def write_csv(histories: Histories, path: str | os.PathLike[str] | None) -> str | None:
    """Write the file, or without a path return its text. No name can act as a formula."""
    frame, headings = joined(histories), _headings(histories)
    frame[_NOTES] = [
        cell
        for history in histories.values()
        for cell in (_notes(history, headings), *[""] * (len(history) - 1))
    ]
    frame = frame.rename(columns=_as_text)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(_as_text)
    return frame.to_csv(path, index=False)


def read_csv(path: Path) -> "pd.DataFrame":
    """Read a history as pandas, `write_csv` or a spreadsheet saves it."""
    import pandas as pd

    try:
        return pd.DataFrame(dict(_columns(path)))
    except ValueError as error:
        error.add_note(
            f"{_OWNER} has no options for reading. Correct the file, or read it with "
            "pandas.read_csv and give the DataFrame."
        )
        raise


def _headings(histories: Histories) -> dict[str, str]:
    """Give a metric that has the name of one of the table's own columns another, as `run_2`."""
    headings = {str(name): str(name) for history in histories.values() for name in history}
    for name in {_RUN, _NOTES} & headings.keys():
        spellings = (f"{name}_{count}" for count in range(2, len(headings) + 2))
        headings[name] = next(each for each in spellings if each not in headings)
    return headings


def _notes(history: "pd.DataFrame", headings: Mapping[str, str]) -> str:
    notes = {
        "format": FORMAT,
        "settings": {str(k): v for k, v in history.attrs.get("settings", {}).items()},
        "columns": {headings[name]: name for name in map(str, history)},
    }
    return json.dumps(notes, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))


def _names_runs(frame: "pd.DataFrame") -> bool:
    """Tell a column `run` of names, which may be numbers, from a metric of that name."""
    import pandas as pd

    if _RUN not in frame or frame.empty:
        return False
    runs = frame[_RUN]
    if not pd.api.types.is_numeric_dtype(runs) or _has_notes(frame):
        return True
    starts_again = "step" in frame and frame["step"].duplicated().any()
    is_grouped = runs.nunique() == 1 or (frame.columns[0] == _RUN and runs.duplicated().any())
    return bool(runs.notna().all() and (starts_again or is_grouped))


def _has_notes(frame: "pd.DataFrame") -> bool:
    return _NOTES in frame and any(isinstance(cell, str) for cell in frame[_NOTES])


def _restored(name: str, part: "pd.DataFrame") -> "pd.DataFrame":
    """Return a run with its own columns, and with what its notes say."""
    columns, attrs = {"loss": "loss"}, part.attrs  # Without notes, an empty loss is kept.
    if _has_notes(part):
        cells = [cell for cell in part[_NOTES] if isinstance(cell, str) and cell.strip()]
        part = part.drop(columns=_NOTES)
        if cells:
            columns, settings = _from_notes(name, cells[0])
            attrs = {"labkit_format": log.FORMAT, "settings": settings}
    kept = [heading for heading in part if heading in columns or part[heading].notna().any()]
    part = part[kept].rename(columns=columns).infer_objects()
    if "epoch" in part and part["epoch"].dtype == float and (part["epoch"] % 1 == 0).all():
        part = part.astype({"epoch": int})  # Another run's empty cells made it float.
    part.attrs = attrs
    return part


def _from_notes(name: str, cell: str) -> tuple[dict[str, str], dict[str, Any]]:
    try:
        notes = json.loads(cell)
        if notes["format"] <= FORMAT:
            return {k: str(v) for k, v in notes["columns"].items()}, dict(notes["settings"])
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError(
            f"{_OWNER}: the cell {_NOTES!r} of {name!r} is damaged: {checks.describe(cell)}. Clear "
            "it to read the run without its settings."
        ) from None
    raise ValueError(f"{_OWNER}: the history of {name!r} was written by a newer labkit.")


def _columns(path: Path) -> Iterator[tuple[str, Any]]:
    table = Table(TextFile(path), Options(known_names=("step", "loss"), fills_short_rows=True))
    names = _column_names(table.names)
    mark = table.decimal_of([at for at, name in enumerate(names) if name != _RUN])
    records = [record for group in table.groups(on_totals=None) for record in group]
    rows = list(map(table.cells_of, records))
    texts = {name: [row[at] for row in rows] for at, name in enumerate(names)}
    if table.has_index:
        del texts[names[0]]
    if (row := _row_of_totals(texts, mark)) is not None:
        raise ValueError(
            f"{_OWNER}: {path}, line {records[row].line} is no step of a run: its step is "
            f"{checks.describe(texts['step'][row])}. If it holds totals or a remark, remove it."
        )
    # Names of runs stay as they are written, even if they are numbers.
    has_names = _RUN in texts and (names[table.has_index] == _RUN or not _are_numbers(texts[_RUN]))
    has_notes = _NOTES in texts and not _are_numbers(texts[_NOTES])
    for name, cells in texts.items():
        if (name == _RUN and has_names) or (name == _NOTES and has_notes):
            yield name, list(map(_from_text, cells))
            continue
        try:
            yield name, _typed(cells, mark)
        except numerals.CellError as error:
            problem = str(error).partition(". ")[0]
            place = f"{path}, line {records[error.row].line}, column {name!r}"
            shown = checks.describe(cells[error.row])
            raise ValueError(f"{_OWNER}: {place}: {shown} {problem}.") from None


def _row_of_totals(texts: Mapping[str, list[str]], mark: str | None) -> int | None:
    """Find a row without a step, or a last one whose step is the others' sum or mean."""
    steps, losses = (numerals.amounts(texts.get(n, []), mark or ".") for n in ("step", "loss"))
    if np.isnan(steps).any():
        return int(np.isnan(steps).argmax())
    earlier = steps[:-1]
    if len(earlier) > 3 and (np.diff(earlier) > 0).all():
        is_total = steps[-1] in (earlier.sum(), earlier.mean())
    else:  # Few steps, or those of several runs, may add up by chance.
        is_total = len(losses) > 3 and len(earlier) > 2 and steps[-1] == earlier.sum()
        is_total = is_total and abs(losses[-1] - losses[:-1].sum()) < 0.01 * abs(losses[-1])
    return len(earlier) if is_total else None


def _column_names(headings: tuple[str, ...]) -> list[str]:
    """`Loss` is the loss, unless that has a column of its own, or labkit wrote the headings."""
    names = list(map(_from_text, headings))
    is_as_written = {_RUN, "step", "loss", _NOTES} <= set(names)
    for at, name in enumerate(() if is_as_written else names):
        plain = name.lower().replace(" ", "_")
        # Past the first column and an index, `Run` is a metric's name.
        if plain in _OWN_COLUMNS and plain not in names and (plain != _RUN or at < 2):
            names[at] = plain
    return names


def _are_numbers(cells: list[str]) -> bool:
    return any(map(numerals.is_number, cells)) and all(
        numerals.is_number(cell) or numerals.is_missing(cell) for cell in cells
    )


def _typed(cells: list[str], mark: str | None) -> Any:
    words = [cell.strip().lower() for cell in cells]
    if {"true", "false"} & set(words) and set(words) <= {"true", "false", ""}:
        return [word == "true" if word else math.nan for word in words]
    try:
        values = numerals.as_floats(cells, math.nan, mark)
    except numerals.CellError:
        if any(word.lstrip("+-−.$")[:1].isdigit() for word in words):
            raise  # As text, the column would vanish from the plots.
        return [_from_text(cell) or math.nan for cell in cells]
    is_whole = all(word.lstrip("-").isdecimal() and len(word) < 16 for word in words)
    return values.astype(np.int64) if is_whole else values


def _as_text(value: Any) -> Any:
    is_risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r", "'"))
    return f"'{value}" if is_risky else value


def _from_text(text: str) -> str:
    return text[1:] if _as_text(text[1:]) == text else text
