"""Displaying a view between runs, so that the saved notebook still shows it without a kernel."""

import base64
import secrets
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display, update_display

from labkit.analysis.style import PICTURE_WIDTH

Bundle = dict[str, Any]
PICTURE_METADATA = {"image/png": {"width": PICTURE_WIDTH}}

# JupyterLab prefers a bundle's widget to its picture even when the widget is gone, and shows an
# error. So there the widget, the picture and its caption are three outputs in a row. These rules
# hide the last two beside a working widget, and else the error, which has the class named below.
_WORKING = ".jp-OutputArea-child:has(.lk-board, .lk-view)"
_ONE_OR_THE_OTHER = f"""<style>
{_WORKING} + :has(+ * .lk-caption),
{_WORKING} + * + :has(.lk-caption),
.jp-OutputArea-child:has(> .jupyter-widgets):has(+ * + * .lk-caption) {{ display: none }}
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
        if (widget := self._widget()) is None:
            return None
        bundle = picture_bundle(self._png(), repr(self)) | widget_bundle(widget, repr(self))
        return bundle, PICTURE_METADATA

    def _ipython_display_(self) -> None:
        if not _is_run_by_jupyterlab() or (widget := self._widget()) is None:
            raise NotImplementedError  # IPython then takes the bundle.
        self._display_id = self._display_id or secrets.token_hex(8)
        stand_ins = self._stand_ins()
        display(widget_bundle(widget, repr(self)), raw=True)
        for name, bundle in stand_ins.items():
            display(bundle, raw=True, metadata=PICTURE_METADATA, display_id=name)

    def _update_stand_ins(self) -> None:
        if self._display_id is not None:
            for name, bundle in self._stand_ins().items():
                update_display(bundle, raw=True, metadata=PICTURE_METADATA, display_id=name)

    def _stand_ins(self) -> dict[str, Bundle]:
        classes = "lk-caption tex2jax_ignore mathjax_ignore"
        caption = f'<div class="{classes}" style="max-width: {PICTURE_WIDTH}px">'
        return {
            f"{self._display_id} picture": picture_bundle(self._png(), repr(self)),
            f"{self._display_id} caption": {
                "text/html": f"{_ONE_OR_THE_OTHER}{caption}{self._caption()}</div>"
            },
        }


def widget_bundle(widget: Any, text: str) -> Bundle:
    view = {"version_major": 2, "version_minor": 1, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": view, "text/plain": text}


def picture_bundle(png: bytes, text: str) -> Bundle:
    picture = {"image/png": base64.b64encode(png).decode()} if png else {}
    return picture | {"text/plain": text}


def _is_run_by_jupyterlab() -> bool:
    """Go by a setting that it sends with each cell. Jupyter Notebook 7 is built on it."""
    request = getattr(get_ipython(), "parent_header", {})
    return "recordTiming" in request.get("metadata", {})
