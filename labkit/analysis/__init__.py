"""Computations on training, as DataFrames and matplotlib figures. They need no notebook."""

from labkit.analysis.comparison import Comparison
from labkit.analysis.findings import Finding
from labkit.analysis.rate_search import RateSearch, find_lr
from labkit.analysis.rates import learning_rates
from labkit.analysis.recorder import GradientRecorder

__all__ = ["Comparison", "Finding", "GradientRecorder", "RateSearch", "find_lr", "learning_rates"]
