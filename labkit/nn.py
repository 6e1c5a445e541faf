"""Cells, layers, losses, optimizers and metrics."""

from labkit.core.cell import Cell
from labkit.layers.activations import (
    ELU,
    GELU,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    ReLU6,
    Sigmoid,
    Softmax,
    Tanh,
)
from labkit.layers.basic import Dense, Dropout, Embedding, Flatten, Identity
from labkit.layers.containers import CellList, SequentialCell
from labkit.layers.convolution import Conv1d, Conv2d
from labkit.layers.losses import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    L1Loss,
    LossBase,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
    SoftmaxCrossEntropyWithLogits,
)
from labkit.layers.normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from labkit.layers.pooling import AdaptiveAvgPool2d, AvgPool2d, MaxPool2d
from labkit.optim.adam import Adam
from labkit.optim.optimizer import Optimizer
from labkit.optim.sgd import SGD, Momentum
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
from labkit.train.step import TrainOneStepCell, WithEvalCell, WithLossCell

__all__ = [
    "ELU",
    "GELU",
    "MAE",
    "MSE",
    "SGD",
    "Accuracy",
    "Adam",
    "AdaptiveAvgPool2d",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Cell",
    "CellList",
    "Conv1d",
    "Conv2d",
    "CrossEntropyLoss",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "Identity",
    "L1Loss",
    "LayerNorm",
    "LeakyReLU",
    "LogSoftmax",
    "Loss",
    "LossBase",
    "MSELoss",
    "MaxPool2d",
    "Metric",
    "Momentum",
    "NLLLoss",
    "Optimizer",
    "ReLU",
    "ReLU6",
    "SequentialCell",
    "Sigmoid",
    "SmoothL1Loss",
    "Softmax",
    "SoftmaxCrossEntropyWithLogits",
    "Tanh",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "TrainOneStepCell",
    "WithEvalCell",
    "WithLossCell",
]
