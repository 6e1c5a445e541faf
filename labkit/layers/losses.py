"""The base class of losses, and the usual ones for classification and regression."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.kernels import losses
from labkit.kernels.arrangement import can_broadcast
from labkit.kernels.precision import at_least_float32, in_float32
from labkit.layers.base import Layer, broadcasts_to
from labkit.ops.math.arithmetic import Mul
from labkit.ops.math.reductions import ReduceMean, ReduceSum
from labkit.runtime import checks
from labkit.runtime.devices import sent
from labkit.runtime.settings import compute_device, is_classic, is_served, settings
from labkit.runtime.torch_internals import own_buffers


class LossBase(Layer):
    """Base class of losses. A subclass computes elementwise losses and returns `get_loss` of them.

    Args:
        reduction: `"mean"`, `"sum"` or `"none"`.
    """

    _reductions: tuple[str, ...] = losses.REDUCTIONS
    # MindSpore's base class has these, and subclasses use them.
    reduce_mean, reduce_sum, mul = ReduceMean(), ReduceSum(), Mul()

    def __init__(self, reduction: str | None = "mean") -> None:
        super().__init__()
        chosen = "none" if reduction is None else reduction
        self.reduction = checks.one_of(self._kind, "reduction", chosen, self._reductions)
        self.reduce, self.average = chosen != "none", chosen != "sum"

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        is_constant = is_served() and name in vars(self).get("_constants", ()) and found is not None
        return wrap(found) if is_constant else found

    def get_loss(self, x: Tensor, weights: Any = 1.0) -> Tensor:
        """Weight and reduce elementwise losses, in float32 or better."""
        data = self._tensor(x)
        precise = wrap(at_least_float32(data))
        return wrap(losses.reduce((precise * weights)._data, self.reduction).to(data.dtype))

    def get_axis(self, x: Tensor) -> tuple[int, ...]:
        """Return all of a tensor's axes, to reduce over."""
        return tuple(range(self._tensor(x).dim()))

    def _reduced(self, formula: Callable[..., torch.Tensor], *inputs: Any) -> Tensor:
        """Reduce a formula's elementwise losses, all in float32 or better."""
        reduction = self.reduction
        return wrap(in_float32(lambda *wide: losses.reduce(formula(*wide), reduction), *inputs))

    def _class_loss(
        self, log_probabilities: torch.Tensor, labels: torch.Tensor, **options: Any
    ) -> Tensor:
        return wrap(self._checked_class_loss(log_probabilities, labels, self.reduction, **options))

    def _at_labels(self, scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Return the score of each label's class, where classes lie along axis 1."""
        return -self._checked_class_loss(scores, labels, "none")

    def _checked_class_loss(
        self, scores: torch.Tensor, labels: torch.Tensor, reduction: str, **options: Any
    ) -> torch.Tensor:
        shape = scores.shape
        if labels.shape != shape[:1] + shape[2:]:
            expected = f"of shape {(shape[0], *shape[2:])} for logits of shape {tuple(shape)}"
            self._wrong_shape(expected, labels, "labels")
        try:
            return losses.class_loss(scores, labels, reduction, **options)
        except losses.LabelRangeError as error:
            raise ValueError(f"{self._label}: {error}") from None

    def _class_weight(
        self, scores: torch.Tensor, otherwise: Tensor | None = None
    ) -> torch.Tensor | None:
        weight, classes = self._constant("weight", scores), scores.shape[1]
        if weight is None and otherwise is not None:
            weight = self._tensor(otherwise, "weight").to(scores.dtype)
        if weight is not None and weight.shape != (classes,):
            self._wrong_shape(f"of shape ({classes},), one for each class", weight, "weight")
        return weight

    def _matching(self, logits: Tensor, labels: Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        predicted, target = self._in_one_type(logits, labels)
        if target.shape != predicted.shape:
            self._wrong_shape(f"of the logits' shape {tuple(predicted.shape)}", target, "labels")
        return predicted, target

    def _in_one_type(self, logits: Tensor, labels: Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        predicted, target = self._floats(logits, role="logits"), self._tensor(labels, "labels")
        wider = torch.promote_types(predicted.dtype, target.dtype)
        return predicted.to(wider), target.to(wider)

    def _keep_constant(self, name: str, value: Any) -> None:
        """Store an optional tensor so that it follows the loss from device to device."""
        data = None if value is None else sent(to_torch(value), compute_device())
        torch.nn.Module.register_buffer(self, name, data, persistent=False)
        self._constants = (*vars(self).get("_constants", ()), name)

    def _constant(self, name: str, like: torch.Tensor) -> torch.Tensor | None:
        value = own_buffers(self)[name]
        return None if value is None else value.to(like.dtype)

    def _elementwise_constant(self, name: str, logits: torch.Tensor) -> torch.Tensor | None:
        value = self._constant(name, logits)
        if value is not None and not broadcasts_to(value, logits):
            self._wrong_shape(f"that broadcasts to the logits' {tuple(logits.shape)}", value, name)
        return None if value is None else value.expand_as(logits)


class SoftmaxCrossEntropyWithLogits(LossBase):
    """−Σ labels·log softmax(logits), for logits of shape (N, C).

    By default labels are rows of probabilities, and there is one loss for each row. With `sparse`
    they are class numbers of shape (N,); −1 stands for a row of zeros, but is an error with "mean".

    `is_grad` marks a program for MindSpore 0.x. There, sparse labels gave the mean by default.

    >>> loss = SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    >>> print(f"{loss(Tensor([[0.0, 0.0]]), Tensor([1])):.4f}")
    0.6931
    """

    def __init__(
        self, sparse: bool = False, reduction: str | None = None, *, is_grad: bool | None = None
    ) -> None:
        is_early_mean = is_grad is not None and sparse and reduction is None
        super().__init__("mean" if is_early_mean else reduction)
        self.sparse = checks.boolean(self._kind, "sparse", sparse)
        if is_grad is not None:
            checks.boolean(self._kind, "is_grad", is_grad)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        scores = self._floats(logits, role="logits")
        if scores.dim() != 2:
            self._wrong_shape("of shape (N, C)", scores, "logits")
        if self.sparse:
            classes = self._integers(labels, "labels", " For one-hot labels, use sparse=False.")
            if self.reduction == "mean":
                return self._class_loss(scores.log_softmax(1), classes)
            loss = self._class_loss(scores.log_softmax(1), classes, ignored=-1)
            return loss + losses.reduce(losses.unlabelled_pull(scores, classes), self.reduction)
        target = self._tensor(labels, "labels")
        if target.shape != scores.shape:
            expected = f"of the logits' shape {tuple(scores.shape)}"
            self._wrong_shape(expected, target, "labels", " For class numbers, use sparse=True.")
        each = losses.dense_softmax_cross_entropy(scores, target.to(scores.dtype))
        return wrap(losses.reduce(each, self.reduction))


class _ClassWeighted(LossBase):
    def __init__(
        self, weight: Tensor | None = None, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self._keep_constant("weight", weight)
        self.ignore_index = checks.integer(self._kind, "ignore_index", ignore_index)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        scores, target = self._floats(logits, role="logits"), self._tensor(labels, "labels")
        if scores.dim() >= 2:
            return self._of_batch(scores, target, self._class_weight(scores))
        if scores.dim() != 1 or target.shape not in ((), scores.shape):
            self._wrong_shape("of shape (N, C, ...), or (C,) for one label", scores, "logits")
        scores, target = scores[None], target[None]
        return self._of_batch(scores, target, self._class_weight(scores)).reshape(())

    def _of_batch(
        self, scores: torch.Tensor, target: torch.Tensor, weight: torch.Tensor | None
    ) -> Tensor:
        raise NotImplementedError


class NLLLoss(_ClassWeighted):
    """−weight[label]·logits[label], for log-probabilities of shape (N, C, ...) or (C,)."""

    def _of_batch(
        self, scores: torch.Tensor, target: torch.Tensor, weight: torch.Tensor | None
    ) -> Tensor:
        classes = self._integers(target, "labels")
        return self._class_loss(scores, classes, ignored=self.ignore_index, weight=weight)


class CrossEntropyLoss(_ClassWeighted):
    """`NLLLoss` of the log-softmax. Labels are class numbers, or probabilities like the logits."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, ignore_index, reduction)
        self.label_smoothing = checks.number(
            self._kind, "label_smoothing", label_smoothing, minimum=0, maximum=1
        )

    def _of_batch(
        self, scores: torch.Tensor, target: torch.Tensor, weight: torch.Tensor | None
    ) -> Tensor:
        smoothing = self.label_smoothing
        if target.is_floating_point() and target.shape == scores.shape:
            loss = F.cross_entropy(
                scores,
                target.to(scores.dtype),
                weight,
                reduction=self.reduction,
                label_smoothing=smoothing,
            )
            return wrap(loss)
        return self._class_loss(
            scores.log_softmax(1),
            self._integers(target, "labels"),
            ignored=self.ignore_index,
            weight=weight,
            smoothing=smoothing,
        )


class _Distance(LossBase):
    def _broadcast(self, logits: Tensor, labels: Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        predicted, target = self._in_one_type(logits, labels)
        if target.shape == predicted.shape:
            return predicted, target
        may_compare_all = settings.broadcast_labels or is_served()
        shorter, longer = sorted((predicted.shape, target.shape), key=len)
        if longer == (*shorter, 1) and not may_compare_all:
            return predicted, target.reshape(predicted.shape)
        if not can_broadcast(predicted.shape, target.shape):
            expected = f"that broadcast with the logits' shape {tuple(predicted.shape)}"
            self._wrong_shape(expected, target, "labels")
        left, right = torch.broadcast_tensors(predicted, target)
        if left.numel() > max(predicted.numel(), target.numel()):
            complaint = (
                f"{self._label}: logits of shape {tuple(predicted.shape)} and labels of shape "
                f"{tuple(target.shape)} broadcast to {tuple(left.shape)}, which compares every "
                "prediction with every label. Give them one shape."
            )
            if not may_compare_all:
                raise ValueError(complaint)
            warnings.warn(complaint, stacklevel=2)
        return left, right


class MSELoss(_Distance):
    """(logits − labels)²."""

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return wrap(F.mse_loss(*self._broadcast(logits, labels), reduction=self.reduction))


class L1Loss(_Distance):
    """|logits − labels|."""

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return wrap(F.l1_loss(*self._broadcast(logits, labels), reduction=self.reduction))


class MAELoss(L1Loss):
    """`L1Loss` by another name."""


class RMSELoss(_Distance):
    """The square root of the mean of (logits − labels)². Where that is 0, so is the gradient."""

    def __init__(self) -> None:
        super().__init__("mean")

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return wrap(in_float32(losses.root_mean_square_error, *self._broadcast(logits, labels)))


class HuberLoss(_Distance):
    """d²/2 where d = |logits − labels| < delta, else delta·(d − delta/2)."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction)
        self.delta = checks.number(self._kind, "delta", delta, above=0)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        pair = self._broadcast(logits, labels)
        return wrap(in_float32(F.huber_loss, *pair, self.reduction, self.delta))


class SmoothL1Loss(LossBase):
    """d²/(2·beta) where d = |logits − labels| < beta, else d − beta/2. Unreduced by default."""

    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.beta = checks.number(self._kind, "beta", beta, minimum=0)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        predicted, target = self._matching(logits, labels)
        return wrap(F.smooth_l1_loss(predicted, target, reduction=self.reduction, beta=self.beta))


class BCELoss(LossBase):
    """−weight·(y·log p + (1 − y)·log(1 − p)), for probabilities p.

    The default reduction is "mean"; for a served program in the classic profile it is "none".
    """

    def __init__(self, weight: Tensor | None = None, reduction: str | None = None) -> None:
        is_unreduced = reduction is None and is_served() and is_classic()
        if is_unreduced:
            warnings.warn(
                "BCELoss does not reduce by default in the classic profile, but takes the mean "
                "in MindSpore 2. Pass reduction='none' or reduction='mean'.",
                stacklevel=2,
            )
        super().__init__("none" if is_unreduced else reduction or "mean")
        self._keep_constant("weight", weight)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        predicted, target = self._matching(logits, labels)
        losses.check_probabilities(self._label, predicted)
        weight = self._elementwise_constant("weight", predicted)
        each = losses.binary_cross_entropy(predicted, target)
        return wrap(losses.reduce(each if weight is None else each * weight, self.reduction))


class BCEWithLogitsLoss(LossBase):
    """`BCELoss` of the sigmoid, computed stably. `pos_weight` scales the positive term."""

    def __init__(
        self,
        reduction: str = "mean",
        weight: Tensor | None = None,
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(reduction)
        self._keep_constant("weight", weight)
        self._keep_constant("pos_weight", pos_weight)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        scores, target = self._matching(logits, labels)
        weight = self._elementwise_constant("weight", scores)
        positive = self._elementwise_constant("pos_weight", scores)
        return wrap(losses.sigmoid_cross_entropy(scores, target, weight, positive, self.reduction))
