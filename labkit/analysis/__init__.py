"""Computations on training, as DataFrames and matplotlib figures. They need no notebook."""

from labkit.analysis.findings import Finding
from labkit.analysis.recorder import GradientRecorder

__all__ = ["Finding", "GradientRecorder"]
