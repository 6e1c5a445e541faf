"""Keeping a notebook's tracebacks to the lines that a user can act on."""

import os
from types import TracebackType

from labkit.runtime.notebook import in_notebook

_PLUMBING = ("labkit.", "torch.", "contextlib")


class ShortTracebacks:
    """A notebook prints many lines for each frame, and a step runs some twenty frames deep.

    The outermost frame stays, the user's own, and the one that raised.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, frames: TracebackType | None) -> None:
        if not in_notebook() or os.environ.get("LABKIT_FULL_TRACEBACK"):
            return
        while frames is not None and (after := frames.tb_next) is not None:
            module = after.tb_frame.f_globals.get("__name__", "")
            if after.tb_next is not None and module.startswith(_PLUMBING):
                frames.tb_next = after.tb_next
            else:
                frames = after
