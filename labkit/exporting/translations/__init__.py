"""Torch's kernels in MindSpore 2.10's operators. Each function has its kernel's arguments."""

from labkit.exporting.translations import elementwise, shapes, sums, windows
from labkit.exporting.translations.table import TRANSLATIONS

__all__ = ["TRANSLATIONS", "elementwise", "shapes", "sums", "windows"]
