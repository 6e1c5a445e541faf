"""Torch's kernels in MindSpore 2.10's operators. Each function has its kernel's arguments."""

from labkit.exporting.translations import arranging, elementwise, sums, windows
from labkit.exporting.translations.table import TRANSLATIONS

__all__ = ["TRANSLATIONS", "arranging", "elementwise", "sums", "windows"]
