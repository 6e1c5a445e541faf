"""PaddlePaddle's high-level `Model`, over labkit's training step and loop."""

from labkit.hapi.callbacks import Callback
from labkit.hapi.clipping import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
from labkit.hapi.device import set_device
from labkit.hapi.losses import CrossEntropyLoss
from labkit.hapi.metrics import Accuracy, Metric
from labkit.hapi.model import Model
from labkit.hapi.optimizers import SGD, Adam, AdamW, Momentum
from labkit.hapi.specs import InputSpec

__all__ = [
    "SGD",
    "Accuracy",
    "Adam",
    "AdamW",
    "Callback",
    "ClipGradByGlobalNorm",
    "ClipGradByNorm",
    "ClipGradByValue",
    "CrossEntropyLoss",
    "InputSpec",
    "Metric",
    "Model",
    "Momentum",
    "set_device",
]
