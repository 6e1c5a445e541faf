"""The figure class of all static pictures. Importing this module imports matplotlib."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import Formatter

from labkit.analysis.style import notebook_png


class WholeValues(Formatter):
    """Labels each tick with its value. A common factor or offset would print over the heading."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}"

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        if len(values) < 2 or values[0] == values[1]:
            return [self(value) for value in values]
        # Two more places than the spacing has are enough for ticks such as 0.25, and drop noise.
        places = 2 - math.floor(math.log10(abs(values[1] - values[0])))
        rounded = [round(float(value), places) + 0.0 for value in values]
        is_tiny, is_huge = max(map(abs, rounded)) < 1e-3, max(map(abs, rounded)) >= 1e7
        return [
            (
                np.format_float_scientific(value, trim="-", exp_digits=1).replace("+", "")
                if value and (is_tiny or is_huge)
                else np.format_float_positional(value, trim="-")
            ).replace("-", "\N{MINUS SIGN}")
            for value in rounded
        ]


class Picture(Figure):
    """Shows in a notebook without pyplot, and finds fonts for names in any script."""

    def draw(self, renderer: Any) -> None:
        missing = "".join(sorted({c for text in self.findobj(Text) for c in _add_fonts(text)}))
        if not missing:
            self._draw_with_room(renderer)
            return
        if missing != vars(self).get("_warned_of"):  # One saving may draw twice.
            self._warned_of = missing
            message = f"No font that matplotlib knows has {missing!r}, so the plot shows boxes."
            warnings.warn(message, stacklevel=1)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self._draw_with_room(renderer)

    def _draw_with_room(self, renderer: Any) -> None:
        """Narrow the panels whose tick labels would be cut off at the left edge."""
        for axes in self.axes if self.get_layout_engine() is None else ():
            labels = axes.yaxis.get_tightbbox(renderer)
            if labels is not None and labels.x0 < 0:
                left, bottom, width, height = axes.get_position().bounds
                lacking = min((2 - labels.x0) / self.bbox.width, width / 2)
                axes.set_position((left + lacking, bottom, width - lacking, height))
        super().draw(renderer)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return notebook_png(self)


def _add_fonts(text: Text) -> set[str]:
    """Add fonts for the characters that a text's own lacks. Return those that none has."""
    unusual = {each for each in text.get_text() if not each.isascii()}
    if not unusual:
        return unusual
    own = font_manager.findfont(text.get_fontproperties())
    found = {each: _family_with(each) for each in sorted(unusual) if not _has(own, each)}
    families = [*text.get_fontfamily(), *filter(None, found.values())]
    text.set_fontfamily(list(dict.fromkeys(families)))
    return {each for each, family in found.items() if family is None}


@functools.cache
def _family_with(character: str) -> str | None:
    upright = [
        font
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and "Last Resort" not in font.name  # That has only boxes.
    ]
    upright.sort(key=lambda font: ("Sans" not in font.name, font.name))
    return next((font.name for font in upright if _has(font.fname, character)), None)


def _has(font_file: str, character: str) -> bool:
    try:
        return bool(font_manager.get_font(font_file).get_char_index(ord(character)))
    except (OSError, RuntimeError):  # matplotlib's list may name a font that is gone.
        return False
