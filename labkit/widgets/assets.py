"""What the page is sent: scripts, styles and numbers."""

from pathlib import Path

import numpy as np

from labkit.runtime.dtypes import Array


def static_text(*names: str) -> str:
    """Join files into one, since anywidget loads none by a relative import."""
    folder = Path(__file__).parent / "static"
    return "\n".join((folder / name).read_text("utf-8") for name in names)


def float32_bytes(values: Array) -> bytes:
    """Encode values for the page. What float32 cannot hold becomes its largest number."""
    largest = float(np.finfo(np.float32).max)
    return values.clip(-largest, largest).astype("<f4").tobytes()
