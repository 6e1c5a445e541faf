"""Computations on training, as DataFrames and matplotlib figures. They need no notebook."""

from labkit.analysis.comparison import Comparison
from labkit.analysis.examples import ExampleRecorder
from labkit.analysis.rate_search import RateSearch, find_lr
from labkit.analysis.rates import learning_rates
from labkit.analysis.recorder import GradientRecorder
from labkit.runs.findings import Finding

__all__ = [
    "Comparison",
    "ExampleRecorder",
    "Finding",
    "GradientRecorder",
    "RateSearch",
    "find_lr",
    "learning_rates",
]
