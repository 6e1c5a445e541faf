"""LiveOutput a widget during a run: it is served between steps, and ends as a picture."""

import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from IPython.display import display

from labkit.runtime.settings import compute_device
from labkit.widgets.displayable import PICTURE_METADATA, picture_bundle, widget_bundle
from labkit.widgets.pump import Pump, find_pump


class LiveOutput:
    """One output of a notebook. If anything about it fails, it warns and stops; the run goes on.

    It is due a refresh every `usual` seconds. Where training fills every core, a browser on the
    same machine draws at its expense, so that grows to `when_crowded`.
    """

    def __init__(self, text: str, usual: float, when_crowded: float) -> None:
        self.has_failed = False
        self.pump: Pump | None = None
        self._text, self._usual, self._when_crowded = text, usual, when_crowded
        self._display: Any = None
        self._opened_at = self._next_refresh = time.monotonic()

    @property
    def age(self) -> float:
        return time.monotonic() - self._opened_at

    def serve(self, widget: Any) -> None:
        self.pump = find_pump(widget.model_id)

    def open(self, widget: Any) -> None:
        self._display = display(widget_bundle(widget, self._text), raw=True, display_id=True)

    def poll(self) -> None:
        if self.pump is not None:
            self.pump.poll()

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

    def end_as(self, png: bytes, otherwise: str) -> None:
        """Leave the picture, or without one a text, in place of the widget.

        The widget stays open, for a page that was reloaded and misses this update.
        """
        if self._display is not None:
            bundle = picture_bundle(png, self._text if png else otherwise)
            self._display.update(bundle, metadata=PICTURE_METADATA, raw=True)

    @contextmanager
    def never_ending_the_run(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.has_failed = True
            name = self._text.removesuffix("()")
            warnings.warn(f"{name} failed and has stopped updating: {error!r}", stacklevel=3)
