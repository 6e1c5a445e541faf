"""The figure class of all static pictures. Importing this module imports matplotlib."""

import functools
import warnings
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from labkit.analysis.style import notebook_png


class Picture(Figure):
    """Shows in a notebook without pyplot, and finds fonts for names in any script."""

    def draw(self, renderer: Any) -> None:
        missing = "".join(sorted({c for text in self.findobj(Text) for c in _add_fonts(text)}))
        if not missing:
            super().draw(renderer)
            return
        if missing != vars(self).get("_warned_of"):  # One saving may draw twice.
            self._warned_of = missing
            message = f"No font that matplotlib knows has {missing!r}, so the plot shows boxes."
            warnings.warn(message, stacklevel=1)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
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
