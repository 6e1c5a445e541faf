"""The view that a run gets unasked: a plot in a notebook, a bar on a terminal, or none."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from labkit.runs.progress_bar import ProgressBar
from labkit.runs.view import View
from labkit.runtime.job import job
from labkit.runtime.notebook import in_notebook

# These are set by the packages above, which this one cannot import.
new_plot: Callable[[], View] = ProgressBar
new_relay: Callable[[list[View]], View] | None = None  # In the first rank of a notebook's `launch`.

_is_hidden = ContextVar("is_hidden", default=False)


@contextlib.contextmanager
def hidden() -> Iterator[None]:
    """For work that trains many models, and shows its own progress."""
    token = _is_hidden.set(True)
    try:
        yield
    finally:
        _is_hidden.reset(token)


def are_hidden() -> bool:
    return _is_hidden.get()


def with_default(views: list[View], progress: bool) -> list[View]:
    """Add the default display, if `progress` asks for it and no view takes its place."""
    if are_hidden() or job.rank:
        return views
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
