"""Showing a widget during a run: it is served between steps, and ends as a picture."""

import base64
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from IPython.display import display

from labkit.analysis.style import PICTURE_WIDTH, as_png
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import compute_device
from labkit.widgets.pump import Pump, find_pump

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Bundle = dict[str, Any]
PICTURE_METADATA = {"image/png": {"width": PICTURE_WIDTH}}


def static_text(*names: str) -> str:
    """Join files into one, since anywidget loads none by a relative import."""
    folder = Path(__file__).parent / "static"
    return "\n".join((folder / name).read_text("utf-8") for name in names)


def float32_bytes(values: Array) -> bytes:
    """Encode values for the page. What float32 cannot hold becomes its largest number."""
    largest = float(np.finfo(np.float32).max)
    return values.clip(-largest, largest).astype("<f4").tobytes()


def widget_bundle(widget: Any, text: str) -> Bundle:
    view = {"version_major": 2, "version_minor": 1, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": view, "text/plain": text}


def picture_bundle(png: bytes, text: str) -> Bundle:
    return {"image/png": base64.b64encode(png).decode(), "text/plain": text}


class Showing:
    """One output of a notebook. If anything about it fails, it warns and stops; the run goes on."""

    def __init__(self, text: str) -> None:
        self.has_failed = False
        self.pump: Pump | None = None
        self.text = text
        self._display: Any = None

    def serve(self, widget: Any) -> None:
        self.pump = find_pump(widget.model_id)

    def open(self, widget: Any) -> None:
        self._display = display(widget_bundle(widget, self.text), raw=True, display_id=True)

    def poll(self) -> None:
        if self.pump is not None:
            self.pump.poll()

    def end_as(self, figure: Callable[[], "Figure"] | None) -> None:
        """Leave the picture alone: beside a widget, a reopened notebook would show only an error.

        The widget stays open, for a page that was reloaded and misses this update.
        """
        if self.pump is not None:
            self.pump.close()
        if self._display is not None and figure is not None:
            bundle = picture_bundle(as_png(figure()), self.text)
            self._display.update(bundle, metadata=PICTURE_METADATA, raw=True)

    @contextmanager
    def never_ending_the_run(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.has_failed = True
            name = self.text.removesuffix("()")
            warnings.warn(f"{name} failed and has stopped updating: {error!r}", stacklevel=3)


def seconds_to_next_refresh(age: float, usual: float, when_crowded: float) -> float:
    """Where training fills every core, a browser on the same machine draws at its expense.

    A young run changes fast, so it is refreshed often even then.
    """
    is_crowded = compute_device().type == "cpu" and torch.get_num_threads() >= (os.cpu_count() or 1)
    return min(max(age / 2, usual), when_crowded if is_crowded else usual)
