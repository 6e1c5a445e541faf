"""Losses, as classes. The functions are in `loss_functions`."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F

from labkit.kernels import losses
from labkit.kernels.bounds import nan_where
from labkit.kernels.precision import in_float32
from labkit.kernels.reductions import Pair
from labkit.ops.base import Operator
from labkit.ops.forms import inputs_also_spelled
from labkit.ops.inputs import Floats, Integers, Reals
from labkit.ops.requirements import choice, require_rank, require_shape
from labkit.ops.settings import Word
from labkit.runtime import checks
from labkit.runtime.settings import is_classic


def _like(owner: str, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    require_shape(owner, "labels", labels, *logits.shape)
    return labels.to(logits.dtype)


class SoftmaxCrossEntropyWithLogits(Operator):
    """Return (a loss for each row, its gradient `softmax − labels`) of (logits, dense labels)."""

    def compute(self, logits: Floats, labels: Reals) -> Pair:
        require_shape(self.name, "logits", logits, "N", "C")
        labels = _like(self.name, logits, labels)
        gradient = (logits.softmax(1) - labels).detach()
        return losses.dense_softmax_cross_entropy(logits, labels), gradient


class SparseSoftmaxCrossEntropyWithLogits(Operator):
    """The mean loss of (N, C) logits and class numbers; or, with `is_grad`, its gradient."""

    is_grad: bool = False

    def compute(self, logits: Floats, labels: Integers) -> torch.Tensor:
        require_shape(self.name, "logits", logits, "N", "C")
        require_shape(self.name, "labels", labels, len(logits))
        loss = losses.class_loss(logits.log_softmax(1), labels, "mean")
        if not self.is_grad:
            return loss
        is_label = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
        return nan_where(loss.isnan(), logits.softmax(1) - is_label.int()) / len(logits)


class SigmoidCrossEntropyWithLogits(Operator):
    """−y·log sigmoid(x) − (1 − y)·log sigmoid(−x), for each element."""

    def compute(self, logits: Floats, label: Reals) -> torch.Tensor:
        label = _like(self.name, logits, label).detach()
        return in_float32(losses.sigmoid_cross_entropy, logits, label, None, None, "none")


class SmoothL1Loss(Operator):
    """d²/(2·beta) where d = |logits − labels| < beta, else d − beta/2. Unreduced by default."""

    beta: float = 1.0
    reduction: str = "none"

    def __post_init__(self) -> None:
        checks.number(self.name, "beta", self.beta, minimum=0)
        self._reduction = choice(self.name, "reduction", self.reduction, losses.REDUCTIONS)

    @inputs_also_spelled(prediction="logits", target="labels")
    def compute(self, logits: Floats, labels: Reals) -> torch.Tensor:
        labels = _like(self.name, logits, labels)
        return F.smooth_l1_loss(logits, labels, reduction=self._reduction, beta=self.beta)


class _Reducing(Operator):
    _reductions: ClassVar[tuple[str, ...]] = losses.REDUCTIONS
    reduction: str = "mean"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._reduction = choice(self.name, "reduction", self.reduction, self._reductions)


class BinaryCrossEntropy(_Reducing):
    """−weight·(y·log p + (1 − y)·log(1 − p)), for probabilities p. `weight` may be None."""

    @inputs_also_spelled(input="logits", target="labels")
    def compute(self, logits: Floats, labels: Floats, weight: Floats | None = None) -> torch.Tensor:
        losses.check_probabilities(self.name, logits)
        labels = _like(self.name, logits, labels)
        each = losses.binary_cross_entropy(logits, labels.detach() if is_classic() else labels)
        if weight is not None:
            each = each * weight.detach().to(each.dtype).expand_as(each)
        return losses.reduce(each, self._reduction)


class BCEWithLogitsLoss(_Reducing):
    """`BinaryCrossEntropy` of the sigmoid. `pos_weight` scales the positive term."""

    @inputs_also_spelled(input="logits", target="label", posWeight="pos_weight")
    def compute(
        self,
        logits: Floats,
        label: Floats,
        weight: Floats | None = None,
        pos_weight: Floats | None = None,
    ) -> torch.Tensor:
        arguments = _like(self.name, logits, label), weight, pos_weight, self._reduction
        return in_float32(losses.sigmoid_cross_entropy, logits, *arguments)


class NLLLoss(_Reducing):
    """Return (−weight[label]·logits[label], the total weight) of (N, C) log-probabilities."""

    ignore_index: int = -100

    def compute(self, logits: Floats, labels: Integers, weight: Floats) -> Pair:
        require_rank(self.name, "logits", logits, 1, 2)
        logits, ignored = torch.atleast_2d(logits), self.ignore_index
        require_shape(self.name, "labels", labels, len(logits))
        require_shape(self.name, "weight", weight, logits.shape[1])
        weight = weight.detach()
        loss = losses.class_loss(logits, labels, self._reduction, ignored, weight.to(logits.dtype))
        return loss, losses.total_weight(labels, ignored, weight).to(weight.dtype)


class KLDivLoss(_Reducing):
    """labels·(log labels − logits). `"batchmean"` divides the sum by the batch's size."""

    _reductions = (*losses.REDUCTIONS, "batchmean")
    reduction: Word = "mean"

    def compute(self, logits: Floats, labels: Floats) -> Any:
        labels = _like(self.name, logits, labels).detach()
        return in_float32(losses.divergence, logits, labels, self._reduction)


class SoftMarginLoss(_Reducing):
    """log(1 + exp(−labels·logits)), for labels of 1 or −1."""

    @inputs_also_spelled(input="logits", target="labels")
    def compute(self, logits: Floats, labels: Floats) -> torch.Tensor:
        each = losses.soft_margin(logits, _like(self.name, logits, labels))
        return losses.reduce(each, self._reduction)
