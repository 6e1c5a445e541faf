"""The translation of each kernel."""

from collections.abc import Callable
from typing import Any

from labkit.exporting.graph_builder import Translation
from labkit.exporting.recording import aten

TRANSLATIONS: dict[Any, Translation] = {}


def translates(*names: str) -> Callable[[Translation], Translation]:
    def enter(translation: Translation) -> Translation:
        TRANSLATIONS.update((getattr(aten, name), translation) for name in names)
        return translation

    return enter
