"""A widget during a run: it is served between steps, outlasts a reload, and ends as a picture."""

import os
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
import traitlets
from IPython.display import display

from labkit.analysis.style import PICTURE_WIDTH, as_png, drawn_at, width_for
from labkit.runs.run import Run
from labkit.runtime.settings import compute_device
from labkit.widgets.bookmark import Bookmark, new_bookmark
from labkit.widgets.displayable import picture_bundle, picture_metadata, widget_bundle
from labkit.widgets.pump import Pump, find_pump

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_told: weakref.WeakKeyDictionary[Run, str] = weakref.WeakKeyDictionary()


class LiveOutput:
    """One output of a notebook. If anything about it fails, it warns and stops; the run goes on.

    It is due a refresh every `usual` seconds. Where training fills every core, a browser on the
    same machine draws at its expense, so that grows to `when_crowded`.

    Some front ends and kernels deliver nothing from the page while a cell runs. So the widget gets
    a trait `is_unheard`, which holds until a message has come through or the run has ended.
    Meanwhile its view hides whatever needs the kernel.
    """

    def __init__(self, text: str, usual: float, when_crowded: float) -> None:
        self.has_failed = self._is_heard = False
        self.pump: Pump | None = None
        self._text, self._usual, self._when_crowded = text, usual, when_crowded
        self._widget: Any = None
        self._display: Any = None
        self._bookmark: Bookmark | None = None
        self._width = PICTURE_WIDTH
        self._opened_at = self._next_refresh = time.monotonic()

    @property
    def age(self) -> float:
        return time.monotonic() - self._opened_at

    def serve(self, widget: Any) -> None:
        self._widget, self.pump = widget, find_pump(widget.model_id)
        widget.add_traits(is_unheard=traitlets.Bool(True).tag(sync=True))

    def open(self, widget: Any) -> None:
        bundle = widget_bundle(widget, self._text)
        widget.on_msg(lambda widget, message, buffers: self._take_in(message))
        self._bookmark = new_bookmark(bundle)
        if self._bookmark is None:
            # The picture will have the same. For an update with other metadata, VS Code writes all
            # of the cell's outputs anew, and loses those that are still on their way.
            metadata: dict[str, Any] = {"image/png": {"width": PICTURE_WIDTH}}
        else:
            metadata = {"labkit": self._bookmark.mark}
        self._display = display(bundle, raw=True, metadata=metadata, display_id=True)

    def draw(self, figure: Callable[[], "Figure"]) -> bytes:
        """Return a PNG of what `figure` makes, laid out for the width that the view has."""
        with drawn_at(self._width):
            return as_png(figure())

    def poll(self) -> None:
        if self.pump is not None:
            self.pump.poll()
        if self._is_heard and self._widget.is_unheard:
            self._widget.is_unheard = False

    def is_due_a_refresh(self) -> bool:
        return time.monotonic() >= self._next_refresh

    def note_refresh(self) -> None:
        cores = os.cpu_count() or 1
        is_crowded = compute_device().type == "cpu" and torch.get_num_threads() >= cores
        longest = self._when_crowded if is_crowded else self._usual
        # A young run changes fast, so it is refreshed often even when crowded.
        self._next_refresh = time.monotonic() + min(max(self.age / 2, self._usual), longest)

    def close(self) -> None:
        if self.pump is not None:
            self.pump.close()
        if self._widget is not None:
            self._widget.is_unheard = False

    def end_as(self, png: bytes, otherwise: str) -> None:
        """Leave the picture, or without one a text, in place of the widget.

        A page that was reloaded misses this update, and gets it from the bookmark.
        """
        if self._display is None:
            return
        bundle = picture_bundle(png, self._text if png else otherwise)
        metadata = picture_metadata(png)
        if self._bookmark is not None:
            metadata["labkit"] = self._bookmark.mark | {"isFinal": True}
        self._display.update(bundle, metadata=metadata, raw=True)
        if self._bookmark is not None:
            self._bookmark.final = {"data": bundle, "metadata": metadata}

    def add_verdict(self, run: Run) -> None:
        """Leave a run's findings as text, to be copied or read aloud; once, whoever asks."""
        if self._display is not None and _told.get(run) != run.id:
            _told[run] = run.id
            display(run.verdict)

    def _take_in(self, message: Any) -> None:
        self._is_heard = True  # This may be another thread, so `poll` tells the page.
        match message:
            case {"width": int(column)} if self._bookmark is not None:  # `open` says why.
                self._width = width_for(column)
                if self._bookmark.final is None:
                    self._bookmark.width = self._width

    @contextmanager
    def never_ending_the_run(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.has_failed = True
            name = self._text.removesuffix("()")
            warnings.warn(f"{name} failed and has stopped updating: {error!r}", stacklevel=3)
