"""Ending what a library that tells of no errors has left open."""

import atexit
import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from labkit.runtime.notebook import in_notebook


@contextlib.contextmanager
def at_end_of_cell(action: Callable[[BaseException | None], None]) -> Iterator[None]:
    """If the cell or the program ends within the block, call `action` with what it raised."""

    def after_cell(result: Any) -> None:
        action(getattr(result, "error_in_exec", None))

    def after_program() -> None:
        action(getattr(sys, "last_value", None))

    with contextlib.ExitStack() as stack:
        atexit.register(after_program)
        stack.callback(atexit.unregister, after_program)
        if in_notebook():
            events = sys.modules["IPython"].get_ipython().events
            events.register("post_run_cell", after_cell)
            stack.callback(events.unregister, "post_run_cell", after_cell)
        yield
