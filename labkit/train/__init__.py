"""Training: the step, `Model`, callbacks and metrics."""

from labkit.train.callbacks.base import Callback, LambdaCallback, RunContext
from labkit.train.callbacks.early_stopping import EarlyStopping
from labkit.train.callbacks.learning_rate import LearningRateScheduler, ReduceLROnPlateau
from labkit.train.callbacks.monitors import History, LossMonitor, TimeMonitor
from labkit.train.callbacks.summary_collector import SummaryCollector
from labkit.train.callbacks.summary_record import SummaryRecord
from labkit.train.checkpoints.callback import ModelCheckpoint
from labkit.train.checkpoints.config import CheckpointConfig
from labkit.train.checkpoints.parameters import load_param_into_net
from labkit.train.checkpoints.serialization import load_checkpoint, save_checkpoint
from labkit.train.data.dataset_helper import DatasetHelper, connect_network_with_dataset, data_sink
from labkit.train.metrics.basic import (
    MAE,
    MSE,
    Accuracy,
    Loss,
    Metric,
    Top1CategoricalAccuracy,
    Top5CategoricalAccuracy,
    TopKCategoricalAccuracy,
    rearrange_inputs,
)
from labkit.train.metrics.by_class import F1, ConfusionMatrix, Fbeta, Precision, Recall
from labkit.train.metrics.by_name import get_metric_fn, get_metrics, names
from labkit.train.metrics.masks import (
    ConfusionMatrixMetric,
    Dice,
    HausdorffDistance,
    MeanSurfaceDistance,
    RootMeanSquareDistance,
)
from labkit.train.metrics.scores import ROC, BleuScore, CosineSimilarity, Perplexity, auc
from labkit.train.model import Model
from labkit.train.rewinding.timeline import RewindError
from labkit.train.step.transforms import GradientTransform, StepGradients

__all__ = [
    "F1",
    "MAE",
    "MSE",
    "ROC",
    "Accuracy",
    "BleuScore",
    "Callback",
    "CheckpointConfig",
    "ConfusionMatrix",
    "ConfusionMatrixMetric",
    "CosineSimilarity",
    "DatasetHelper",
    "Dice",
    "EarlyStopping",
    "Fbeta",
    "GradientTransform",
    "HausdorffDistance",
    "History",
    "LambdaCallback",
    "LearningRateScheduler",
    "Loss",
    "LossMonitor",
    "MeanSurfaceDistance",
    "Metric",
    "Model",
    "ModelCheckpoint",
    "Perplexity",
    "Precision",
    "Recall",
    "ReduceLROnPlateau",
    "RewindError",
    "RootMeanSquareDistance",
    "RunContext",
    "StepGradients",
    "SummaryCollector",
    "SummaryRecord",
    "TimeMonitor",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "auc",
    "connect_network_with_dataset",
    "data_sink",
    "get_metric_fn",
    "get_metrics",
    "load_checkpoint",
    "load_param_into_net",
    "names",
    "rearrange_inputs",
    "save_checkpoint",
]
