"""Cross-entropy over a sample of a large vocabulary."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from labkit.core.tensor import Tensor, wrap
from labkit.kernels import losses
from labkit.kernels.bounds import for_reading, nan_where, refuse_outside
from labkit.layers.losses import LossBase
from labkit.runtime import checks
from labkit.runtime.devices import sent


class SampledSoftmaxLoss(LossBase):
    """Cross-entropy among each row's true classes and `num_sampled` others, drawn uniformly.

    The scores are `logits·weightsᵀ + biases`, less the log of each class's expected count.

    Args:
        sampled_values: In place of a draw, (classes, the true ones' counts, their own counts).
        remove_accidental_hits: Draw none of the batch's true classes, as far as others remain.
        seed: Above 0, the layer draws from a generator of its own.
    """

    def __init__(
        self,
        num_sampled: int,
        num_classes: int,
        num_true: int = 1,
        sampled_values: Sequence[Tensor] | None = None,
        remove_accidental_hits: bool = True,
        seed: int = 0,
        reduction: str = "none",
    ) -> None:
        super().__init__(reduction)
        owner = self._kind
        self.num_classes = checks.integer(owner, "num_classes", num_classes, 1)
        self.num_sampled = checks.integer(owner, "num_sampled", num_sampled, 1, num_classes)
        self.num_true = checks.integer(owner, "num_true", num_true, 1, num_classes)
        self.remove_accidental_hits = checks.boolean(
            owner, "remove_accidental_hits", remove_accidental_hits
        )
        self.seed = checks.integer(owner, "seed", seed, 0)
        self._generator = torch.Generator().manual_seed(seed) if seed else None
        if not isinstance(sampled_values, tuple | list | None):
            raise TypeError(checks.complaint(owner, "sampled_values", "a tuple", sampled_values))
        if sampled_values is not None and len(sampled_values) != 3:
            raise ValueError(checks.complaint(owner, "sampled_values", "three", sampled_values))
        self.sampled_values = sampled_values

    def construct(self, weights: Tensor, biases: Tensor, labels: Tensor, logits: Tensor) -> Tensor:
        table = self._floats(weights, role="weights")
        offsets, x = self._floats(biases, table, "biases"), self._floats(logits, table, "logits")
        true = self._integers(labels, "labels").long()
        if table.dim() != 2 or x.shape[1:] != table.shape[1:]:
            self._wrong_shape(f"of shape (N, D), for weights {tuple(table.shape)}", x, "logits")
        if true.numel() != len(x) * self.num_true:
            self._wrong_shape(f"of shape ({len(x)}, {self.num_true})", true, "labels")
        true = true.reshape(len(x), self.num_true)
        true, is_outside = self._within(table, offsets, true)
        if self.sampled_values is None:  # Equal expected counts cancel in the softmax.
            drawn, true_shift, drawn_shift = self._draw(true), x.new_zeros(()), x.new_zeros(())
        else:
            drawn, *counts = (self._tensor(each, "sampled_values") for each in self.sampled_values)
            true_shift, drawn_shift = (count.log().to(x.dtype) for count in counts)
        right = (table[true] * x[:, None]).sum(-1) + offsets[true] - true_shift
        drawn, is_stray = self._within(table, offsets, drawn.long())
        wrong = nan_where(is_stray, F.linear(x, table[drawn], offsets[drawn]) - drawn_shift)
        right = nan_where(is_outside, right)
        loss = torch.cat([right, wrong], 1).logsumexp(1) - right.mean(1)
        return wrap(losses.reduce(loss, self.reduction))

    def _within(
        self, table: torch.Tensor, offsets: torch.Tensor, classes: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        count = min(self.num_classes, len(table), len(offsets))
        if classes.is_cpu:  # Its kernel would count a negative one from the end.
            refuse_outside(self._kind, (classes < 0) | (classes >= count), classes, (count,))
        return for_reading(self._kind, table, classes, count)

    def _draw(self, true: torch.Tensor) -> torch.Tensor:
        device = true.device if self._generator is None else "cpu"
        keys = sent(
            torch.rand(self.num_classes, generator=self._generator, device=device), true.device
        )
        if self.remove_accidental_hits:
            keys[true] -= 1
        return keys.topk(self.num_sampled).indices
