"""See and steer neural-network training in Jupyter, with MindSpore's API on torch."""

import importlib as _importlib
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from labkit import (
    amp,
    communication,
    context,
    dataset,
    diagnostics,
    dtype,
    log,
    nn,
    ops,
    quant,
    runs,
    train,
)
from labkit.core.hints import JitConfig
from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.sparse import COOTensor, RowTensor
from labkit.core.tensor import Tensor
from labkit.exporting import export, load
from labkit.ops.autodiff.gradients import get_grad, grad, value_and_grad
from labkit.ops.autodiff.jacobians import jacfwd, jacrev, jvp, vjp, vmap
from labkit.ops.composite import jit
from labkit.ops.composite import jit as ms_function
from labkit.runs import displays as _displays
from labkit.runs.run import Run
from labkit.runs.store import Runs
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
from labkit.runtime.parallel import (
    ParallelMode,
    get_auto_parallel_context,
    reset_auto_parallel_context,
    set_auto_parallel_context,
)
from labkit.runtime.seeds import get_seed, set_seed
from labkit.runtime.settings import GRAPH_MODE, PYNATIVE_MODE, get_context, set_context, set_device
from labkit.train.callbacks import attachments as _attachments
from labkit.train.callbacks.attachments import attach
from labkit.train.callbacks.base import Callback
from labkit.train.callbacks.monitors import LossMonitor, TimeMonitor
from labkit.train.callbacks.summary_collector import SummaryCollector
from labkit.train.callbacks.summary_record import SummaryRecord
from labkit.train.checkpoints.callback import ModelCheckpoint
from labkit.train.checkpoints.config import CheckpointConfig
from labkit.train.checkpoints.parameters import load_param_into_net
from labkit.train.checkpoints.serialization import load_checkpoint, save_checkpoint
from labkit.train.data.dataset_helper import DatasetHelper, connect_network_with_dataset, data_sink
from labkit.train.distributed.strategies import shard_strategies
from labkit.train.model import Model
from labkit.train.profiler import Profiler
from labkit.train.step.scale_managers import (
    DynamicLossScaleManager,
    FixedLossScaleManager,
    LossScaleManager,
)

__version__ = "0.1.0"

__all__ = [
    "GRAPH_MODE",
    "PYNATIVE_MODE",
    "COOTensor",
    "Callback",
    "CheckpointConfig",
    "DatasetHelper",
    "DynamicLossScaleManager",
    "FixedLossScaleManager",
    "JitConfig",
    "LossMonitor",
    "LossScaleManager",
    "Model",
    "ModelCheckpoint",
    "ParallelMode",
    "Parameter",
    "ParameterTuple",
    "Profiler",
    "RowTensor",
    "Run",
    "Runs",
    "SummaryCollector",
    "SummaryRecord",
    "Sweep",
    "Tensor",
    "TimeMonitor",
    "WatchedRun",
    "amp",
    "attach",
    "bfloat16",
    "bool_",
    "communication",
    "complex64",
    "complex128",
    "connect_network_with_dataset",
    "context",
    "data_sink",
    "dataset",
    "diagnostics",
    "dtype",
    "export",
    "float16",
    "float32",
    "float64",
    "get_auto_parallel_context",
    "get_context",
    "get_grad",
    "get_seed",
    "grad",
    "int8",
    "int16",
    "int32",
    "int64",
    "jacfwd",
    "jacrev",
    "jit",
    "jvp",
    "launch",
    "load",
    "load_checkpoint",
    "load_param_into_net",
    "log",
    "ms_function",
    "nn",
    "ops",
    "quant",
    "reset_auto_parallel_context",
    "runs",
    "save_checkpoint",
    "set_auto_parallel_context",
    "set_context",
    "set_device",
    "set_seed",
    "shard_strategies",
    "sweep",
    "train",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "value_and_grad",
    "vjp",
    "vmap",
    "watch",
]


if _TYPE_CHECKING:
    from labkit.integrations.watch import watch
    from labkit.integrations.watched_run import WatchedRun
    from labkit.launching.function import launch
    from labkit.sweeps.result import Sweep
    from labkit.sweeps.sweep import sweep

# These are imported only when they are asked for.
_LAZY_MODULES = "analysis", "compat", "hapi", "mindrecord", "models", "numpy", "privacy", "widgets"
_LAZY_NAMES = {
    "launch": "launching.function",
    "sweep": "sweeps.sweep",
    "Sweep": "sweeps.result",
    "watch": "integrations.watch",
    "WatchedRun": "integrations.watched_run",
}


def __getattr__(name: str) -> _Any:
    if name in _LAZY_MODULES:
        return _importlib.import_module(f"labkit.{name}")
    if name in _LAZY_NAMES:
        return getattr(_importlib.import_module(f"labkit.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module 'labkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_LAZY_MODULES, "__version__"]


def load_ipython_extension(ipython: _Any) -> None:
    """`%load_ext labkit` serves `import mindspore` in the profile that the cells call for."""
    __getattr__("compat").install()


def unload_ipython_extension(ipython: _Any) -> None:
    __getattr__("compat").uninstall()


def _new_follower(attached: list[_Any]) -> _Any:
    return _importlib.import_module("labkit.integrations.own_loops").Follower(attached)


def _new_browser(kept: Runs) -> _Any:
    return _importlib.import_module("labkit.widgets.run_browser").KeptRunsBrowser(kept)


_displays.new_browser = _new_browser
_displays.new_plot = lambda: __getattr__("widgets").LivePlot()
_attachments.new_follower = _new_follower
