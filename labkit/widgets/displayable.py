"""Displaying a view between runs, so that the saved notebook still shows it without a kernel."""

import base64
import secrets
import struct
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display, update_display

from labkit.analysis.style import PICTURE_DPI, PICTURE_WIDTH, PIXELS_PER_INCH
from labkit.runtime.notebook import in_notebook

Bundle = dict[str, Any]

# JupyterLab prefers a bundle's widget to its picture even when the widget is gone, and shows an
# error. So there the widget, the picture and its caption are three outputs in a row. These rules
# hide the last two beside a working widget, and else the error, which has the class named below.
# With ipywidgets 7, a working widget has that class too.
_WORKING = ".jp-OutputArea-child:has(.lk-board, .lk-view)"
_ONE_OR_THE_OTHER = f"""<style>
{_WORKING} + :has(+ * .lk-caption),
{_WORKING} + * + :has(.lk-caption),
.jp-OutputArea-child:has(> .jupyter-widgets):has(+ * + * .lk-caption):not({_WORKING})
{{ display: none }}
</style>"""


class Displayable:
    """A subclass supplies a widget, and the picture and caption that stand in for it."""

    _display_id: str | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _widget(self) -> Any:
        """Return the widget, or None if there is nothing to show."""
        raise NotImplementedError

    def _png(self) -> bytes:
        raise NotImplementedError

    def _caption(self) -> str:
        """Return HTML to go below the picture."""
        return ""

    def _repr_mimebundle_(self, **_: Any) -> tuple[Bundle, Bundle] | None:
        widget = self._widget()
        return None if widget is None else self._bundle_with(widget)

    def _bundle_with(self, widget: Any) -> tuple[Bundle, Bundle]:
        png = self._png()
        bundle = picture_bundle(png, repr(self)) | widget_bundle(widget, repr(self))
        return bundle, picture_metadata(png)

    def _ipython_display_(self) -> None:
        if not in_notebook() or (widget := self._widget()) is None:
            raise NotImplementedError  # IPython then prints it.
        if jupyterlab_request() is None:
            # Colab loads third-party widgets for what is displayed, but not for a cell's result.
            bundle, metadata = self._bundle_with(widget)
            display(bundle, raw=True, metadata=metadata)
            return
        if self._display_id is None:
            self._display_id = secrets.token_hex(8)
            widget.on_msg(lambda _, message, buffers: self._follow(widget, message))
        stand_ins = self._stand_ins()
        display(widget_bundle(widget, repr(self)), raw=True)
        for name, (bundle, metadata) in stand_ins.items():
            display(bundle, raw=True, metadata=metadata, display_id=name)

    def _follow(self, widget: Any, message: Any) -> None:
        """Keep the picture as the user has left the view."""
        if message == {"settled": True} and widget is self._widget():
            self._update_stand_ins()

    def _update_stand_ins(self) -> None:
        if self._display_id is not None:
            for name, (bundle, metadata) in self._stand_ins().items():
                update_display(bundle, raw=True, metadata=metadata, display_id=name)

    def _stand_ins(self) -> dict[str, tuple[Bundle, Bundle]]:
        classes = "lk-caption tex2jax_ignore mathjax_ignore"
        caption = f'<div class="{classes}" style="max-width: {PICTURE_WIDTH}px">'
        png, html = self._png(), f"{_ONE_OR_THE_OTHER}{caption}{self._caption()}</div>"
        return {
            f"{self._display_id} picture": (picture_bundle(png, repr(self)), picture_metadata(png)),
            f"{self._display_id} caption": ({"text/html": html}, {}),
        }


def widget_bundle(widget: Any, text: str) -> Bundle:
    view = {"version_major": 2, "version_minor": 1, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": view, "text/plain": text}


def picture_bundle(png: bytes, text: str) -> Bundle:
    picture = {"image/png": base64.b64encode(png).decode()} if png else {}
    return picture | {"text/plain": text}


def picture_metadata(png: bytes) -> Bundle:
    """Have a picture shown at the width that it was drawn for."""
    if not png:
        return {}
    (pixels,) = struct.unpack_from(">I", png, 16)  # The first field of a PNG's header.
    return {"image/png": {"width": round(pixels * PIXELS_PER_INCH / PICTURE_DPI)}}


def jupyterlab_request() -> dict[str, Any] | None:
    """Return the request to run this cell, if JupyterLab or Jupyter Notebook 7 sent it."""
    request = getattr(get_ipython(), "parent_header", {})
    # They send this setting with each cell.
    return request if "recordTiming" in request.get("metadata", {}) else None
