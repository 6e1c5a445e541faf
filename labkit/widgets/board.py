"""What the views between runs are made of: stock controls over a matplotlib figure."""

import html
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import anywidget
import ipywidgets
import traitlets

from labkit.analysis.style import BROKEN, PICTURE_WIDTH, VALIDATION, as_png, drawn_at, width_for
from labkit.widgets.assets import static_text
from labkit.widgets.displayable import Displayable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class CopyButton(anywidget.AnyWidget):
    """Copies `text`."""

    _esm = static_text("buttons.js")

    label = traitlets.Unicode().tag(sync=True)
    text = traitlets.Unicode().tag(sync=True)


class PrivateContent(anywidget.AnyWidget):
    """Shows the HTML that `content` returns, on a click. No saved notebook holds it."""

    _esm = static_text("private.js")

    subject = traitlets.Unicode().tag(sync=True)

    def __init__(self, subject: str, content: Callable[[], str]) -> None:
        super().__init__(subject=subject)
        self.on_msg(lambda *_: self.send({"html": content()}))

    def outdate(self) -> None:
        """The views that are open ask again. Nothing private goes to those that are closed."""
        self.send({})


class _Frame(anywidget.AnyWidget):
    """Unseen. It keeps keys from the notebook's shortcuts, and reports the board's width."""

    _esm = static_text("mounting.js", "board.js")
    _css = static_text("board.css")


class Board(Displayable):
    """A subclass defines `figure`, and lays out its controls in `_build`."""

    def __init__(self) -> None:
        layout = {"width": "100%", "max_width": f"{PICTURE_WIDTH}px", "margin": "2px 0"}
        self._picture = ipywidgets.Image(format="png", layout=layout)
        self._notes = text_area()
        self._box: ipywidgets.VBox | None = None
        self._width = PICTURE_WIDTH

    def figure(self) -> "Figure":
        raise NotImplementedError

    def _widget(self) -> ipywidgets.VBox:
        if self._box is None:
            frame = _Frame()
            frame.on_msg(lambda widget, message, buffers: self._resize(message))
            layout = {"max_width": f"{PICTURE_WIDTH}px"}
            self._box = ipywidgets.VBox([frame, *self._build()], layout=layout)
            self._box.add_class("lk-board")
        self._redraw()
        return self._box

    def _png(self) -> bytes:
        return bytes(self._picture.value) if self._picture.layout.visibility == "visible" else b""

    def _caption(self) -> str:
        return self._notes.value

    def _build(self) -> list[Any]:
        raise NotImplementedError

    def _refresh(self) -> list[str]:
        """Bring what is shown beside the figure up to date, and return warnings."""
        return []

    def _redraw_on(self, controls: Iterable[Any]) -> None:
        for control in controls:
            control.observe(lambda _: self._redraw(), "value")

    def _resize(self, message: Any) -> None:
        match message:
            case {"width": int(column)} if width_for(column) != self._width:
                self._width = width_for(column)
                self._redraw()

    def _redraw(self) -> None:
        try:
            notes, color = self._refresh(), VALIDATION
            with drawn_at(self._width):
                self._picture.value = as_png(self.figure())
            self._picture.layout.visibility = "visible"
        except ValueError as error:  # Jupyter would hide it in its log.
            notes, color = [str(error)], BROKEN
            self._picture.layout.visibility = "hidden"
        style = f"border-left: 3px solid {color}; padding-left: 8px; line-height: 1.5"
        self._notes.value = "".join(
            f'<div role="alert" style="{style}">{html.escape(note)}</div>' for note in notes
        )
        self._update_stand_ins()


def text_area() -> ipywidgets.HTML:
    """Return an HTML widget in which MathJax leaves users' dollar signs alone."""
    return ipywidgets.HTML().add_class("tex2jax_ignore").add_class("mathjax_ignore")


def row(*controls: Any) -> ipywidgets.HBox:
    return ipywidgets.HBox(controls, layout={"flex_flow": "row wrap"})


def log_axis_box() -> ipywidgets.Checkbox:
    return ipywidgets.Checkbox(
        description="Log axis",
        indent=False,
        layout={"width": "100px", "margin": "2px 2px 2px 20px"},
    )
