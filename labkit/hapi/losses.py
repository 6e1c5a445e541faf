"""Paddle's cross-entropy, whose classes lie along the last axis."""

from typing import Any

import torch
import torch.nn.functional as F

from labkit.core.tensor import Tensor, wrap
from labkit.layers.losses import LossBase
from labkit.runtime import checks
from labkit.runtime.torch_internals import own_buffers


class CrossEntropyLoss(LossBase):
    """−Σ p·log softmax(input), for class numbers of shape (N,) or (N, 1), or probabilities p.

    Args:
        weight: One for each class. A row counts Σ p·weight times, in the mean's divisor too.
        ignore_index: Rows of this class have no loss. As in Paddle, an unweighted mean leaves them
            out of its divisor only if the index is not negative.
        soft_label: Labels are probabilities, in the input's shape.
        axis: Where the classes lie.
        use_softmax: If False, the input holds probabilities.
        label_smoothing: ε in p ← (1 − ε)·p + ε/C.
        name: A label, which changes nothing.

    >>> print(f"{CrossEntropyLoss(reduction='sum')(Tensor([[0.0, 0.0]]), Tensor([[1]])):.4f}")
    0.6931
    """

    def __init__(
        self,
        weight: Any = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        soft_label: bool = False,
        axis: int = -1,
        use_softmax: bool = True,
        label_smoothing: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__(reduction)
        owner = self._kind
        self._keep_constant("weight", None if weight is None else Tensor(weight))
        self.ignore_index = checks.integer(owner, "ignore_index", ignore_index)
        self.soft_label = checks.boolean(owner, "soft_label", soft_label)
        self.axis = checks.integer(owner, "axis", axis)
        self.use_softmax = checks.boolean(owner, "use_softmax", use_softmax)
        self.label_smoothing = checks.number(
            owner, "label_smoothing", label_smoothing, minimum=0, maximum=1
        )
        self.name = name
        if soft_label and ignore_index != -100:
            raise ValueError(f"{owner}: soft labels have no class for 'ignore_index' to name.")

    def construct(self, input: Tensor, label: Tensor) -> Tensor:
        scores, labels = self._floats(input), self._tensor(label, "label")
        self._require_axis(scores, self.axis)
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        keeps_axis = labels.dim() == scores.dim() or self.label_smoothing > 0  # As in Paddle.
        is_soft = self.soft_label or (
            self.label_smoothing > 0 and labels.is_floating_point() and labels.shape == scores.shape
        )
        if is_soft and labels.shape != scores.shape:
            self._wrong_shape(f"of the input's shape {tuple(scores.shape)}", labels, "label")
        scores = scores.movedim(self.axis, -1)
        if self.use_softmax:
            logs = scores.log_softmax(-1)
        else:
            logs = scores.clamp_min(torch.finfo(scores.dtype).tiny).log()
        table = logs.reshape(-1, logs.shape[-1])
        if is_soft:
            shares = labels.movedim(self.axis, -1).reshape(table.shape).to(table.dtype)
            losses, counts = self._of_shares(table, shares)
        else:
            losses, counts = self._of_classes(table, self._classes(labels, logs.shape[:-1]))
        if self.reduction == "none":
            losses = losses.reshape(logs.shape[:-1])
            return wrap(losses.unsqueeze(self.axis) if keeps_axis else losses)
        if self.reduction == "sum":
            return wrap(losses.sum())
        if self.ignore_index < 0 and own_buffers(self)["weight"] is None:
            return wrap(losses.mean())
        return wrap(losses.sum() / counts.sum().clamp_min(1e-12))

    def _classes(self, labels: torch.Tensor, rows: torch.Size) -> torch.Tensor:
        self._integers(labels, "label", " For probabilities, pass soft_label=True.")
        classes = labels.squeeze(self.axis) if labels.dim() == len(rows) + 1 else labels
        if classes.shape != rows:
            self._wrong_shape(f"with a class for each of {tuple(rows)} rows", labels, "label")
        return classes.reshape(-1).long()

    def _of_classes(
        self, table: torch.Tensor, classes: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each row's weighted loss, and its weight."""
        losses = self._checked_class_loss(table, classes, "none", ignored=self.ignore_index)
        is_kept, known = classes != self.ignore_index, classes.clamp(0, table.shape[1] - 1)
        if self.label_smoothing:
            smoothed, counts = self._of_shares(table, F.one_hot(known, table.shape[1]).to(table))
            # On a GPU, a label out of range shows as NaN in `losses`.
            return (smoothed + 0 * losses) * is_kept, counts * is_kept
        weight = self._class_weight(table)
        counts = is_kept.to(table) if weight is None else weight[known] * is_kept
        return losses * counts, counts

    def _of_shares(
        self, table: torch.Tensor, shares: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        shares = (1 - self.label_smoothing) * shares + self.label_smoothing / table.shape[1]
        losses = -(shares * table.clamp_min(torch.finfo(table.dtype).min)).sum(1)
        weight = self._class_weight(table)
        counts = torch.ones_like(losses) if weight is None else shares @ weight
        return losses * counts, counts
