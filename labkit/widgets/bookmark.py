"""`Bookmark`: where a live output belongs in its notebook, for a page that has lost track of it."""

import itertools
from typing import Any

import anywidget
import traitlets
from IPython.core.getipython import get_ipython

from labkit.analysis.style import PICTURE_WIDTH
from labkit.widgets.assets import static_text
from labkit.widgets.displayable import Bundle, jupyterlab_request

_numbers = itertools.count()


class Bookmark(anywidget.AnyWidget):
    """A widget that is never displayed. A reloaded page loads it all the same, and runs its script.

    It lasts until the notebook is saved with the final output, or until its cell is run again.
    """

    _esm = static_text("snapshot.js", "bookmark.js")
    _css = static_text("bookmark.css")

    origin = traitlets.Dict().tag(sync=True)  # The page and the cell that started the run.
    mark = traitlets.Dict().tag(sync=True)  # Names the output, in its metadata.
    live = traitlets.Dict().tag(sync=True)
    final = traitlets.Dict(default_value=None, allow_none=True).tag(sync=True)
    width = traitlets.Int(PICTURE_WIDTH).tag(sync=True)

    def __init__(self, request: dict[str, Any], live: Bundle) -> None:
        header = request["header"]
        super().__init__(
            origin={"page": header["session"], "cell": request["metadata"].get("cellId")},
            mark={"request": header["msg_id"], "number": next(_numbers)},
            live=live,
        )
        self.on_msg(lambda widget, message, buffers: self._take_in(message))
        shell: Any = get_ipython()
        self._events = shell.events
        self._events.register("pre_run_cell", self._notice_cell)

    def _take_in(self, message: Any) -> None:
        if message == "saved":
            self._retire()
        else:  # A page that was still loading when the run ended has missed that.
            self.send_state("final")

    def _notice_cell(self, info: Any) -> None:
        if getattr(info, "cell_id", None) == self.origin["cell"]:
            self._retire()

    def _retire(self) -> None:
        if self.comm is not None:
            self._events.unregister("pre_run_cell", self._notice_cell)
            self.layout.close()
            self.close()


def new_bookmark(live: Bundle) -> Bookmark | None:
    """Return a bookmark for an output of the running cell, or None in other front ends."""
    request = jupyterlab_request()
    return None if request is None else Bookmark(request, live)
