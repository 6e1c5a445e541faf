"""Histories as CSV files, which may pass through a spreadsheet."""

import contextlib
import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_OWNER = "Comparison"
_OWN_COLUMNS = ("run", "step", "epoch", "loss", "lr", "seconds", "loss_scale", "overflow")
_NUMBER = r"|nan|[-+]?(inf|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)"


def write_csv(frame: "pd.DataFrame", path: str | os.PathLike[str] | None) -> str | None:
    """Write the file, or without a path return its text. No name can act as a formula."""
    frame = frame.rename(columns=_as_text)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(_as_text)
    return frame.to_csv(path, index=False)


def read_csv(path: Path) -> "pd.DataFrame":
    """Read a history as pandas, `to_csv` or a spreadsheet saves it."""
    import pandas as pd

    try:
        text = path.read_text("utf-8-sig")
        separator = max(",;\t", key=text.lstrip().partition("\n")[0].count)
        frame = pd.read_csv(io.StringIO(text), sep=separator, dtype=str, keep_default_na=False)
    except ValueError as error:
        raise ValueError(
            f"{_OWNER}: {path} is not a history saved as UTF-8 CSV: {error}"
        ) from error
    frame = frame.rename(columns=_column_name)
    frame = frame.loc[(frame != "").any(axis=1), ~frame.columns.str.startswith("Unnamed: ")]
    return frame.apply(lambda cells: _typed(path, cells, has_decimal_commas=separator != ","))


def _column_name(heading: str) -> str:
    name = _from_text(heading).strip()
    return name.lower() if name.lower() in _OWN_COLUMNS else name


def _typed(path: Path, cells: "pd.Series[str]", has_decimal_commas: bool) -> "pd.Series[Any]":
    if cells.name == "run":
        return cells.map(_from_text)
    words = cells.str.strip().str.lower()
    if words.isin(["true", "false", ""]).all() and (words != "").any():
        return words == "true"
    words = words.str.replace(",", ".") if has_decimal_commas else words
    for kind in (int, float):
        with contextlib.suppress(ValueError, OverflowError):
            return words.replace("", "nan").map(kind)
    if words.str.match(r"[-+.]?\d").any():  # As text, the column would vanish from the plots.
        row = (~words.str.fullmatch(_NUMBER)).argmax()
        raise ValueError(
            f"{_OWNER}: in {path}, {cells.name!r} must hold plain numbers, but row {row + 1} has "
            f"{cells.iloc[row]!r}."
        )
    return cells


def _as_text(value: Any) -> Any:
    is_risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r", "'"))
    return f"'{value}" if is_risky else value


def _from_text(text: str) -> str:
    return text[1:] if _as_text(text[1:]) == text else text
