"""Training: the step, `Model`, callbacks and metrics."""

from labkit.train.callbacks import Callback, RunContext
from labkit.train.metrics import (
    MAE,
    MSE,
    Accuracy,
    Loss,
    Metric,
    Top1CategoricalAccuracy,
    Top5CategoricalAccuracy,
    TopKCategoricalAccuracy,
)
from labkit.train.model import Model
from labkit.train.monitors import LossMonitor, TimeMonitor
from labkit.train.rate_callback import LearningRateScheduler

__all__ = [
    "MAE",
    "MSE",
    "Accuracy",
    "Callback",
    "LearningRateScheduler",
    "Loss",
    "LossMonitor",
    "Metric",
    "Model",
    "RunContext",
    "TimeMonitor",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TopKCategoricalAccuracy",
]
