"""Losses for classes of very different frequency, as in segmentation and detection."""

from typing import Any

import torch

from labkit.core.tensor import Tensor, wrap
from labkit.kernels import losses
from labkit.kernels.precision import in_float32
from labkit.layers.activations import LogSoftmax, Softmax, as_activation
from labkit.layers.losses import LossBase
from labkit.runtime import checks
from labkit.runtime.settings import is_served

_OVER_CLASSES = {"softmax": Softmax, "logsoftmax": LogSoftmax}
_SMOOTH = 1e-5


class DiceLoss(LossBase):
    """1 − 2·Σpy / (Σp² + Σy² + smooth), over all elements of probabilities p and labels y."""

    def __init__(self, smooth: float = _SMOOTH) -> None:
        super().__init__()
        self.smooth = checks.number(self._kind, "smooth", smooth, above=0)

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        return wrap(in_float32(losses.dice, *self._matching(logits, label), self.smooth))


class MultiClassDiceLoss(LossBase):
    """The mean over the classes, on axis 1, of each one's `DiceLoss` after an activation.

    Args:
        weights: Of shape (C, K), which gives K differently weighted losses.
        ignore_indiex: A class whose loss counts as 0. The spelling is MindSpore's.
    """

    def __init__(
        self,
        weights: Tensor | None = None,
        ignore_indiex: int | None = None,
        activation: Any = "softmax",
    ) -> None:
        super().__init__()
        kind = self._kind
        self._keep_constant("weights", weights)
        if weights is not None and self.weights.ndim != 2:
            raise ValueError(checks.complaint(kind, "weights", "of shape (C, K)", weights))
        self.ignore_indiex = ignore_indiex
        if ignore_indiex is not None:
            checks.integer(kind, "ignore_indiex", ignore_indiex)
        if isinstance(activation, str):
            names = ("softmax", "logsoftmax", "relu", "relu6", "tanh", "sigmoid")
            activation = checks.one_of(kind, "activation", activation.lower(), names)
            if activation in _OVER_CLASSES and not is_served():  # MindSpore's take the last axis.
                activation = _OVER_CLASSES[activation](1)
        self.activation = as_activation(kind, activation)

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        scores, target = self._matching(logits, label)
        if scores.dim() < 2:
            self._wrong_shape("of shape (N, C, ...)", scores, "logits")
        weights, classes = self._constant("weights", scores), scores.shape[1]
        if weights is not None and len(weights) != classes:
            self._wrong_shape(f"with a row for each of {classes} classes", weights, "weights")
        if self.activation is not None:
            scores = self.activation(wrap(scores))._data.to(target.dtype)
        return wrap(in_float32(self._mean_dice, scores, target, weights))

    def _mean_dice(
        self, scores: torch.Tensor, target: torch.Tensor, weights: torch.Tensor | None
    ) -> torch.Tensor:
        each = losses.dice(scores, target, _SMOOTH, (0, *range(2, scores.dim())))
        if self.ignore_indiex is not None:
            classes = torch.arange(len(each), device=each.device)
            each = each.masked_fill(classes == self.ignore_indiex, 0)
        return each.mean() if weights is None else (each[:, None] * weights).mean(0)


class FocalLoss(LossBase):
    """−weight·(1 − p)^gamma·log p, where p is the softmax of (N, C, ...) logits.

    Labels are class numbers of shape (N, 1, ...), or probabilities like the logits. Before the
    reduction, the loss is averaged over the positions: to shape (N,), or (N, C) for probabilities.
    """

    def __init__(
        self, weight: Tensor | None = None, gamma: float = 2.0, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self._keep_constant("weight", weight)
        if weight is not None and self.weight.ndim != 1:
            raise ValueError(checks.complaint(self._kind, "weight", "of shape (C,)", weight))
        self.gamma = checks.number(self._kind, "gamma", gamma)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        scores, target = self._floats(logits, role="logits"), self._tensor(labels, "labels")
        if scores.dim() < 2 or scores.shape[1] < 2:
            self._wrong_shape("of shape (N, C, ...) with two classes or more", scores, "logits")
        numbered = (len(scores), 1, *scores.shape[2:])
        if target.shape not in (numbered, scores.shape):
            self._wrong_shape(f"of shape {numbered} or {tuple(scores.shape)}", target, "labels")
        by_position = (each.unsqueeze(-1).flatten(2) for each in (scores, target))
        return self._reduced(self._focal, *by_position, self._class_weight(scores))

    def _focal(
        self, scores: torch.Tensor, target: torch.Tensor, weight: torch.Tensor | None
    ) -> torch.Tensor:
        log_p = scores.log_softmax(1)
        weighted = log_p if weight is None else log_p * weight[:, None]
        if target.shape[1] == 1:
            labels, classes = target[:, 0].long(), scores.shape[1]
            labels = torch.where((-classes <= labels) & (labels < 0), labels + classes, labels)
            log_p, weighted = self._at_labels(log_p, labels), self._at_labels(weighted, labels)
        else:
            weighted = weighted * target.to(scores.dtype)
        # With gamma below 1, the power's gradient at 0 would be infinite.
        miss = (-log_p.expm1()).clamp_min(torch.finfo(log_p.dtype).tiny)
        return -(miss.pow(self.gamma) * weighted).mean(-1)
