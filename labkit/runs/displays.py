"""The views that a run gets unasked: its keeper, and a live plot or a bar on a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from labkit.runs.folders import folder_to_keep_in
from labkit.runs.keeper import Keeper
from labkit.runs.progress_bar import ProgressBar
from labkit.runs.view import View
from labkit.runtime.job import job
from labkit.runtime.notebook import in_notebook

# These are set by the packages above, which this one cannot import.
new_plot: Callable[[], View] = ProgressBar
new_relay: Callable[[list[View]], View] | None = None  # In the first rank of a notebook's `launch`.
new_browser: Callable[[Any], Any]  # For `Runs`.

_replacement: ContextVar[Callable[[], list[View]] | None] = ContextVar("views", default=None)


@contextlib.contextmanager
def hidden(new_views: Callable[[], list[View]] = list) -> Iterator[None]:
    """For work that trains many models, and shows its own progress. Each run gets `new_views`."""
    token = _replacement.set(new_views)
    try:
        yield
    finally:
        _replacement.reset(token)


def are_hidden() -> bool:
    return _replacement.get() is not None


def with_default(views: list[View], progress: bool) -> list[View]:
    """Add a keeper if runs are kept, and the default display if `progress` asks for it."""
    if (new_views := _replacement.get()) is not None:
        return [*new_views(), *views]
    if job.rank:
        return views
    folder = folder_to_keep_in()
    return [*([] if folder is None else [Keeper(folder)]), *with_display(views, progress)]


def with_display(views: list[View], progress: bool) -> list[View]:
    own = [each for each in views if each._shows_progress]
    if new_relay is not None:
        return [*views, new_relay(own)] if progress or own else views
    if not progress:
        return views
    if not in_notebook():
        is_terminal = all(stream and stream.isatty() for stream in (sys.stdout, sys.stderr))
        return [*views, ProgressBar()] if is_terminal else views
    try:
        return views if own else [*views, new_plot()]
    except ImportError:  # Without the widget libraries, a bar still works.
        return [*views, ProgressBar()]
