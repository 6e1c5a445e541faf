"""See and steer neural-network training in Jupyter, with MindSpore's API on torch."""

import importlib as _importlib
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from labkit import amp, context, dataset, dtype, nn, ops, train
from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.tensor import Tensor
from labkit.ops.composite import jit
from labkit.ops.composite import jit as ms_function
from labkit.ops.gradients import grad, value_and_grad
from labkit.runtime.dtypes import (
    bfloat16,
    bool_,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from labkit.runtime.seeds import get_seed, set_seed
from labkit.runtime.settings import GRAPH_MODE, PYNATIVE_MODE, get_context, set_context
from labkit.train import progress as _progress
from labkit.train.callbacks import Callback
from labkit.train.checkpoints.callback import ModelCheckpoint
from labkit.train.checkpoints.config import CheckpointConfig
from labkit.train.checkpoints.matching import load_param_into_net
from labkit.train.checkpoints.saving import load_checkpoint, save_checkpoint
from labkit.train.model import Model
from labkit.train.monitors import LossMonitor, TimeMonitor
from labkit.train.scale_managers import (
    DynamicLossScaleManager,
    FixedLossScaleManager,
    LossScaleManager,
)

__version__ = "0.1.0"

__all__ = [
    "GRAPH_MODE",
    "PYNATIVE_MODE",
    "Callback",
    "CheckpointConfig",
    "DynamicLossScaleManager",
    "FixedLossScaleManager",
    "LossMonitor",
    "LossScaleManager",
    "Model",
    "ModelCheckpoint",
    "Parameter",
    "ParameterTuple",
    "Tensor",
    "TimeMonitor",
    "amp",
    "bfloat16",
    "bool_",
    "complex64",
    "complex128",
    "context",
    "dataset",
    "dtype",
    "float16",
    "float32",
    "float64",
    "get_context",
    "get_seed",
    "grad",
    "int8",
    "int16",
    "int32",
    "int64",
    "jit",
    "load_checkpoint",
    "load_param_into_net",
    "ms_function",
    "nn",
    "ops",
    "save_checkpoint",
    "set_context",
    "set_seed",
    "train",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "value_and_grad",
    "watch",
]


if _TYPE_CHECKING:
    from labkit.watching import watch


def __getattr__(name: str) -> _Any:
    """Import the tools for looking at training only when they are asked for."""
    if name in ("analysis", "mindrecord", "numpy", "privacy", "widgets"):
        return _importlib.import_module(f"labkit.{name}")
    if name == "watch":
        return _importlib.import_module("labkit.watching").watch
    raise AttributeError(f"module 'labkit' has no attribute {name!r}")


_progress.set_notebook_display(lambda: __getattr__("widgets").LivePlot())
