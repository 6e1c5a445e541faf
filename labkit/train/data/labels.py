"""Labels as people have them, in the shape and type that a known loss wants; and its task."""

import functools
from collections.abc import Collection
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

from labkit.core.tensor import Tensor, wrap
from labkit.kernels.bounds import is_free_to_read
from labkit.layers import losses
from labkit.runtime.settings import settings

_OF_LOGITS = (
    *(losses.BCEWithLogitsLoss, torch.nn.BCEWithLogitsLoss),
    F.binary_cross_entropy_with_logits,
)
_OF_QUANTITIES = (
    *(losses.MSELoss, losses.L1Loss, losses.MAELoss, losses.RMSELoss, losses.HuberLoss),
    *(torch.nn.MSELoss, torch.nn.L1Loss, torch.nn.HuberLoss, torch.nn.SmoothL1Loss),
    *(losses.SmoothL1Loss, F.mse_loss, F.l1_loss, F.huber_loss, F.smooth_l1_loss),
)
# Losses with a label for each output. One of the user's own may expect any shape.
_ELEMENTWISE = (
    *(losses.BCELoss, torch.nn.BCELoss, F.binary_cross_entropy),
    *(*_OF_LOGITS, *_OF_QUANTITIES),
)
_OF_CLASSES = (
    *(losses.CrossEntropyLoss, losses.NLLLoss, torch.nn.CrossEntropyLoss, torch.nn.NLLLoss),
    *(F.cross_entropy, F.nll_loss),
)
USUALLY_IGNORED = -100


def fitted(loss_fn: Any, outputs: Any, label: Any) -> Any:
    if not (isinstance(outputs, Tensor) and isinstance(label, Tensor)):
        return label
    scores, given, kind = outputs._data, label._data, _kind_of(loss_fn)
    is_sparse = kind is losses.SoftmaxCrossEntropyWithLogits and loss_fn.sparse
    if is_sparse or kind in _OF_CLASSES:
        return label if (data := _as_classes(scores, given)) is given else wrap(data)
    if kind in _ELEMENTWISE:
        return label if (data := _as_values(scores, given)) is given else wrap(data)
    return label


class Task(NamedTuple):
    """What a loss says about the outputs and the labels, for the metrics to go by."""

    ignored: int = USUALLY_IGNORED
    threshold: float | None = None  # Above which a single output means the second class.
    classifies: bool | None = None  # None if the loss does not tell.
    has_classes_first: bool = True  # On axis 1, as the built-in losses have them.
    has_classes_last: bool = False  # Known to be so, as for transformers' logits.


def task_of(loss_fn: Any, inner_losses: Collection[tuple[Any, int | None]] = ()) -> Task:
    """A loss of the user's own is known by the one function of torch's that it calls."""
    kind, is_built_in = _kind_of(loss_fn), True
    keywords = loss_fn.keywords if isinstance(loss_fn, functools.partial) else {}
    ignored = keywords.get("ignore_index", getattr(loss_fn, "ignore_index", None))
    if kind not in (*_ELEMENTWISE, *_OF_CLASSES, losses.SoftmaxCrossEntropyWithLogits):
        is_built_in = loss_fn is None or str(getattr(kind, "__module__", "")).startswith("labkit.")
        kind, inner = next(iter(inner_losses)) if len(inner_losses) == 1 else (None, None)
        ignored = inner if ignored is None else ignored
    return Task(
        ignored if isinstance(ignored, int) else USUALLY_IGNORED,
        0.0 if kind in _OF_LOGITS else 0.5 if kind in _ELEMENTWISE else None,
        None if kind is None else kind not in _OF_QUANTITIES,
        is_built_in,
    )


def _kind_of(loss_fn: Any) -> Any:
    if isinstance(loss_fn, functools.partial):
        return loss_fn.func
    return type(loss_fn) if isinstance(loss_fn, torch.nn.Module) else loss_fn


def _as_classes(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    if scores.dim() < 2 or labels.shape == scores.shape:  # A probability for each class.
        return labels
    wanted = scores.shape[:1] + scores.shape[2:]
    if labels.shape == (len(scores), 1, *scores.shape[2:]):
        labels = labels.squeeze(1)
    if labels.shape != wanted or labels.dtype in (torch.int32, torch.int64):
        return labels
    if not labels.is_floating_point():
        return labels.long()
    is_whole = labels == labels.round()
    if is_free_to_read(labels) and not is_whole.all():
        row = int((~is_whole).nonzero()[0, 0])
        raise ValueError(
            f"The loss needs class numbers, but row {row} of the batch has the label "
            f"{labels[~is_whole][0]:g}. To predict a quantity, use a loss such as MSELoss."
        )
    return labels.where(is_whole, scores.shape[1]).long()  # Out of range, so a GPU gives NaN.


def _as_values(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """(N, 1) against (N,) would broadcast into all N×N pairs, and the network learn the mean."""
    given, wanted = labels.shape, outputs.shape
    if (wanted == (*given, 1) or given == (*wanted, 1)) and not settings.broadcast_labels:
        labels = labels.reshape(wanted)
    is_other_type = not labels.is_floating_point() or labels.dtype is torch.float64
    if is_other_type and outputs.is_floating_point():
        return labels.to(torch.promote_types(outputs.dtype, torch.float32))
    return labels
