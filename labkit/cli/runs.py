"""`labkit runs`: the table of the kept runs."""

import argparse
from typing import Any

from labkit.runs.store import Runs
from labkit.runs.tables import differing


def add_command(commands: Any) -> None:
    parser = commands.add_parser("runs", help="print the table of the kept runs")
    parser.add_argument("folder", nargs="?", help="by default LABKIT_RUNS, or else labkit-runs")
    parser.add_argument("--all", action="store_true", help="also the settings that all runs share")
    parser.set_defaults(act=lambda options: _print(parser, options.folder, options.all))


def _print(parser: argparse.ArgumentParser, folder: str | None, is_whole: bool) -> int:
    try:
        runs = Runs(folder)
        table, settings = runs.table, [run.settings for run in runs._listed()]
    except OSError as error:
        parser.error(str(error))
    if table.empty:
        print(f"There are no runs in {runs.folder}.")
        return 0
    if not is_whole:
        shared = {name for each in settings for name in each} - {*differing(settings)}
        columns = [f"{n} (setting)" if f"{n} (setting)" in table else n for n in shared]
        table = table.drop(columns=columns).replace("", None).dropna(axis=1, how="all")
    texts = table.reset_index().astype(object).map(_as_text).rename(columns=_as_text)
    print(texts.to_string(index=False))
    return 0


def _as_text(value: Any) -> str:
    """A name must not be able to steer the terminal."""
    if value is None or value != value:
        return "-"
    is_fraction = isinstance(value, float) and not value.is_integer()
    text = (
        f"{value:.4g}"
        if is_fraction
        else f"{value:.0f}"
        if isinstance(value, float)
        else str(value)
    )
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
