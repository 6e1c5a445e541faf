"""Losses that want a margin: between classes, or between distances."""

import contextlib
from collections.abc import Callable

import torch

from labkit.core.tensor import Tensor, wrap
from labkit.kernels import losses
from labkit.layers.base import broadcasts_to
from labkit.layers.losses import LossBase
from labkit.runtime import checks


class SoftMarginLoss(LossBase):
    """log(1 + exp(−labels·logits)), for labels of 1 or −1."""

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self._reduced(losses.soft_margin, *self._matching(logits, labels))


class MultiLabelSoftMarginLoss(LossBase):
    """`BCEWithLogitsLoss` averaged over the classes of each row, before the reduction."""

    def __init__(self, weight: Tensor | None = None, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self._keep_constant("weight", weight)

    def construct(self, x: Tensor, target: Tensor) -> Tensor:
        scores, labels = self._matching(x, target)
        weight = self._elementwise_constant("weight", scores)
        return self._reduced(losses.multilabel_soft_margin, scores, labels, weight)


class MultiMarginLoss(LossBase):
    """weight[y]·Σ max(margin − x[y] + x[i], 0)ᵖ / C over the classes i ≠ y of (N, C) scores.

    A weight given in the call counts unless the constructor was given one.
    """

    def __init__(
        self, p: int = 1, margin: float = 1.0, reduction: str = "mean", weight: Tensor | None = None
    ) -> None:
        super().__init__(reduction)
        self.p = checks.integer(self._kind, "p", p, 1, 2)
        self.margin = checks.number(self._kind, "margin", margin)
        self._keep_constant("weight", weight)

    def construct(self, x: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        scores, labels = self._floats(x, role="logits"), self._integers(target, "labels")
        if scores.dim() != 2:
            self._wrong_shape("of shape (N, C)", scores, "logits")
        self._at_labels(scores, labels)  # Checks the labels.
        options = self.p, self.margin, self._class_weight(scores, weight)
        return self._reduced(losses.multi_margin, scores, labels, *options)


class MultilabelMarginLoss(LossBase):
    """Σ max(0, 1 − x[label] + x[other])/C. A row of `target` lists labels up to its first −1."""

    def construct(self, x: Tensor, target: Tensor) -> Tensor:
        scores, labels = self._floats(x), self._integers(target, "target").long()
        if scores.dim() not in (1, 2):
            self._wrong_shape("of shape (C,) or (N, C)", scores)
        if labels.shape != scores.shape:
            self._wrong_shape(f"of the input's shape {tuple(scores.shape)}", labels, "target")
        return self._reduced(losses.multilabel_margin, scores, labels)


class HingeEmbeddingLoss(LossBase):
    """logits where labels are 1, and max(margin − logits, 0) where they are −1."""

    def __init__(self, margin: float = 1.0, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.margin = checks.number(self._kind, "margin", margin)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self._reduced(losses.hinge, *self._matching(logits, labels), self.margin)


class _Comparing(LossBase):
    def _alike(self, **inputs: Tensor) -> list[torch.Tensor]:
        """Check floating-point inputs of one shape, and return them in the widest type."""
        found = {role: self._floats(each, role=role) for role, each in inputs.items()}
        first_role, first = next(iter(found.items()))
        dtype = first.dtype
        for role, data in found.items():
            if data.shape != first.shape:
                self._wrong_shape(f"of {first_role}'s shape {tuple(first.shape)}", data, role)
            dtype = torch.promote_types(dtype, data.dtype)
        return [data.to(dtype) for data in found.values()]


class MarginRankingLoss(_Comparing):
    """max(margin − target·(input1 − input2), 0): a target of 1 wants `input1` to be the larger."""

    def __init__(self, margin: float = 0.0, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.margin = checks.number(self._kind, "margin", margin)

    def construct(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        first, second = self._alike(input1=input1, input2=input2)
        signs = self._tensor(target, "target")
        if not broadcasts_to(signs, first):
            self._wrong_shape(f"of input1's shape {tuple(first.shape)}", signs, "target")
        return self._reduced(losses.ranking, first, second, signs.to(first.dtype), self.margin)


class CosineEmbeddingLoss(_Comparing):
    """1 − cos where labels are 1, and max(cos − margin, 0) where they are −1, along axis 1."""

    def __init__(self, margin: float = 0.0, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.margin = checks.number(self._kind, "margin", margin, minimum=-1, maximum=1)

    def construct(self, logits_x1: Tensor, logits_x2: Tensor, labels: Tensor) -> Tensor:
        first, second = self._alike(logits_x1=logits_x1, logits_x2=logits_x2)
        self._require_axis(first, 1)
        signs, shape = self._tensor(labels, "labels"), (len(first), *first.shape[2:])
        if signs.shape != shape:
            self._wrong_shape(f"of shape {shape}", signs, "labels")
        return self._reduced(losses.cosine_embedding, first, second, signs, self.margin)


class TripletMarginLoss(LossBase):
    """max(d(x, positive) − d(x, negative) + margin, 0), where d(a, b) = ‖a − b + eps‖ₚ by sample.

    With `swap`, d(positive, negative) stands in for the second distance where it is smaller.
    A margin given in the call counts unless the constructor set one other than 1.
    """

    def __init__(
        self,
        p: int = 2,
        swap: bool = False,
        eps: float = 1e-6,
        reduction: str = "mean",
        margin: float | Tensor = 1.0,
    ) -> None:
        super().__init__(reduction)
        self.p = checks.integer(self._kind, "p", p, 0)
        self.swap = checks.flag(self._kind, "swap", swap)
        self.eps = checks.number(self._kind, "eps", eps)
        self.margin = float(self._margin(margin))

    def _margin(self, margin: float | Tensor) -> float | torch.Tensor:
        if not isinstance(margin, Tensor):
            return checks.number(self._label, "margin", margin)
        if margin.shape:
            self._wrong_shape("of shape ()", margin._data, "margin")
        return margin._data

    def construct(
        self, x: Tensor, positive: Tensor, negative: Tensor, margin: float | Tensor = 1.0
    ) -> Tensor:
        wanted = self._margin(margin) if self.margin == 1 else self.margin
        anchor = self._floats(x)
        triplet = [anchor, self._floats(positive, anchor, "positive")]
        triplet.append(self._floats(negative, anchor, "negative"))
        shapes = [tuple(each.shape) for each in triplet]
        with contextlib.suppress(RuntimeError):
            triplet = list(torch.broadcast_tensors(*triplet))
        if triplet[0].dim() < 2 or any(each.shape != triplet[0].shape for each in triplet):
            raise ValueError(
                f"{self._label}: expected inputs that broadcast to one shape (N, D, ...), "
                f"but got shapes {', '.join(map(str, shapes))}."
            )
        return self._reduced(losses.triplet, *triplet, wanted, self.p, self.eps, self.swap)


class TripletMarginWithDistanceLoss(LossBase):
    """`TripletMarginLoss` with any function of two tensors as d; by default ‖a − b‖₂ on axis 1."""

    def __init__(
        self,
        distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
        swap: bool = False,
        reduction: str = "mean",
        margin: float = 1.0,
    ) -> None:
        super().__init__(reduction)
        chosen = _euclidean if distance_function is None else distance_function
        self.distance_function = checks.function(self._kind, "distance_function", chosen)
        self.swap = checks.boolean(self._kind, "swap", swap)
        self.margin = checks.number(self._kind, "margin", margin)

    def construct(self, x: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        for role, given in {"input": x, "positive": positive, "negative": negative}.items():
            self._tensor(given, role)
        near, far = (self.distance_function(x, other)._data for other in (positive, negative))
        if self.swap:
            far = torch.minimum(far, self.distance_function(positive, negative)._data)
        return self.get_loss(wrap((near - far + self.margin).relu()))


def _euclidean(first: Tensor, second: Tensor) -> Tensor:
    return wrap(torch.linalg.vector_norm((first - second)._data, dim=1))
