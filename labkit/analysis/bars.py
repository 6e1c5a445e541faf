"""The progress bar of work that is no single run."""

import sys
from typing import Any

from tqdm import tqdm

from labkit.runtime.notebook import in_notebook


def progress_bar(title: str, total: int, is_shown: bool, **options: Any) -> "tqdm[Any]":
    is_watched = in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        desc=title,
        total=total,
        bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left",
        file=sys.stdout if in_notebook() else sys.stderr,  # Jupyter shows stderr as an error.
        mininterval=0.5 if is_watched else 30,
        disable=not is_shown,
        **options,
    )
