"""The cells that join a network to its loss."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from labkit.core.bridge import TorchCell, as_cell
from labkit.core.cell import Cell
from labkit.core.precision import Precision, convert
from labkit.core.scope import in_precision, scope
from labkit.core.tensor import Tensor, unwrap_all, wrap_all
from labkit.optim.updater import Updater
from labkit.runtime import checks, dtypes
from labkit.runtime.settings import compute_device
from labkit.train.data.features import call_network
from labkit.train.data.labels import fitted, task_of
from labkit.train.step.outputs import logits_in


class WithLossCell(Cell):
    """`loss_fn(backbone(data), label)`. With more inputs, the last one is the label."""

    _only_passes_inputs_on = _takes_the_label = True
    _class_weights: Any = None  # Of the latest call of `fit`.

    def __init__(self, backbone: torch.nn.Module, loss_fn: Callable[..., Any]) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = backbone = as_cell(backbone, "WithLossCell", "backbone")
        self._loss_fn = _as_loss("WithLossCell", loss_fn, backbone)
        self.training = backbone.training

    @property
    def backbone_network(self) -> Cell:
        return self._backbone

    _inner_network = backbone_network

    def construct(self, *inputs: Any) -> Any:
        data, label = _data_and_label(inputs)
        outputs = for_the_loss(self._loss_fn, call_network(self._backbone, data))
        label = fitted(as_given(self._loss_fn), outputs, label)
        return _loss(self._loss_fn, outputs, label, self._class_weights)


class WithEvalCell(Cell):
    """Return (loss, outputs, label), the three things that metrics need."""

    _only_passes_inputs_on = _takes_the_label = True

    def __init__(
        self, network: torch.nn.Module, loss_fn: Callable[..., Any], add_cast_fp32: bool = False
    ) -> None:
        super().__init__(auto_prefix=False)
        self._network = network = as_cell(network, "WithEvalCell", "network")
        self._loss_fn = _as_loss("WithEvalCell", loss_fn, network)
        self.add_cast_fp32 = checks.boolean("WithEvalCell", "add_cast_fp32", add_cast_fp32)

    @property
    def _inner_network(self) -> Cell:
        return self._network

    def construct(self, *inputs: Any) -> tuple[Any, Any, Any]:
        data, label = _data_and_label(inputs)
        outputs = for_the_loss(self._loss_fn, call_network(self._network, data))
        if self.add_cast_fp32:
            outputs, label = convert((outputs, label), torch.float32)
        fitting = fitted(as_given(self._loss_fn), outputs, label)
        return _loss(self._loss_fn, outputs, fitting), outputs, label


def as_given(loss_fn: Any) -> Any:
    """Return the user's own object, from what a cell of this module holds as its `_loss_fn`."""
    given = loss_fn.loss_fn if isinstance(loss_fn, _TorchLoss) else loss_fn
    return given._module_that_runs if isinstance(given, Cell) else given


def class_weights_of(step: Cell) -> Any:
    return getattr(getattr(step, "network", None), "_class_weights", None)


def for_the_loss(loss_fn: Any, outputs: Any) -> Any:
    """A built-in loss gets the logits of an output object. The user's own gets all of it."""
    logits = logits_in(outputs)
    if logits is outputs or (task := task_of(as_given(loss_fn))).classifies is None:
        return outputs
    if task.classifies and task.threshold is None and logits.ndim == 3:
        raise ValueError(
            "Model: a built-in loss cannot tell how these logits for each token go with their "
            "labels. Leave 'loss_fn' out, so that the network computes its own, or write one."
        )
    return logits


def _loss(loss_fn: Callable[..., Any], outputs: Any, label: Any, weights: Any = None) -> Any:
    """Under a level of mixed precision any loss is float32, whatever its class."""
    for tap in scope.score_taps:
        tap(loss_fn, outputs, label)
    compute = loss_fn if weights is None else functools.partial(weights.loss, loss_fn)
    with scope.around_loss or contextlib.nullcontext():
        if scope.precision is None or not scope.precision.exceptions:
            return compute(outputs, label)
        with in_precision(Precision(torch.float32, torch.float32)):
            return compute(convert(outputs, torch.float32), label)


def _data_and_label(inputs: tuple[Any, ...]) -> tuple[tuple[Any, ...], Any]:
    if len(inputs) < 2:
        raise ValueError(
            f"A loss function needs data and a label, but the batch has {len(inputs)} column(s). "
            "For a network that computes its own loss, leave out 'loss_fn'."
        )
    return inputs[:-1], inputs[-1]


def _as_loss(owner: str, loss_fn: Any, network: Cell) -> Callable[..., Any]:
    """Return something to call with labkit tensors. A torch module's function expects torch's."""
    if not callable(loss_fn) or isinstance(loss_fn, type | Updater):
        raise TypeError(checks.complaint(owner, "loss_fn", "a loss, such as nn.MSELoss()", loss_fn))
    if isinstance(loss_fn, Cell):
        return loss_fn
    function = loss_fn.func if isinstance(loss_fn, functools.partial) else loss_fn
    is_torchs = getattr(function, "__module__", "").startswith("torch.")
    if is_torchs or isinstance(loss_fn, torch.nn.Module) or isinstance(network, TorchCell):
        return _TorchLoss(loss_fn)
    return loss_fn


class _TorchLoss(Cell):
    _only_passes_inputs_on = True

    def __init__(self, loss_fn: Callable[..., Any]) -> None:
        super().__init__(auto_prefix=False)
        self.loss_fn = _on_the_device(loss_fn)

    def construct(self, outputs: Any, *labels: Any) -> Any:
        inputs = (outputs, *map(_as_torch_label, labels))
        if isinstance(self.loss_fn, Cell):
            return self.loss_fn(*inputs)
        return wrap_all(self.loss_fn(*unwrap_all(inputs, torch.Tensor.contiguous)))


def _on_the_device(loss_fn: Callable[..., Any]) -> Callable[..., Any]:
    """The classes' weights go where the network has gone."""
    device = compute_device()
    if isinstance(loss_fn, torch.nn.Module):
        return loss_fn.to(device)
    if not isinstance(loss_fn, functools.partial):
        return loss_fn
    moved = {
        name: value.to(device)
        for name, value in loss_fn.keywords.items()
        if isinstance(value, torch.Tensor) and value.device != device
    }
    return functools.partial(loss_fn, **moved) if moved else loss_fn


def _as_torch_label(label: Any) -> Any:
    """Datasets give int32 labels, by MindSpore's custom; torch's losses want int64."""
    is_narrow = isinstance(label, Tensor) and label.dtype in (dtypes.int32, dtypes.uint32)
    return label.astype(dtypes.int64) if is_narrow else label
