"""Losses that score a predicted distribution: divergence, counts, noise and alignments."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from labkit.core.tensor import Tensor, wrap
from labkit.kernels import losses
from labkit.kernels.alignment import checked_lengths
from labkit.kernels.bounds import is_free_to_read, nan_where
from labkit.kernels.precision import in_float32
from labkit.layers.base import broadcasts_to
from labkit.layers.losses import LossBase
from labkit.runtime import checks
from labkit.runtime.devices import sent

Lengths = Tensor | Sequence[int]


class KLDivLoss(LossBase):
    """labels·(log labels − logits), for logits that are log-probabilities.

    The reduction `"batchmean"` divides the sum by the batch's size, which gives the divergence.
    """

    _reductions = (*LossBase._reductions, "batchmean")

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        predicted, target = self._matching(logits, labels)
        if self.reduction == "batchmean" and not predicted.dim():
            self._wrong_shape("with a batch axis", predicted, "logits")
        return wrap(in_float32(losses.divergence, predicted, target, self.reduction))


class PoissonNLLLoss(LossBase):
    """λ − target·log λ, where the input is log λ, or else λ. `full` adds Stirling's log target!."""

    def __init__(
        self, log_input: bool = True, full: bool = False, eps: float = 1e-8, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.log_input = checks.flag(self._kind, "log_input", log_input)
        self.full = checks.flag(self._kind, "full", full)
        self.eps = checks.number(self._kind, "eps", eps, minimum=0)

    def construct(self, input: Tensor, target: Tensor) -> Tensor:
        def by_element(rate: torch.Tensor, count: torch.Tensor) -> torch.Tensor:
            options = self.log_input, self.full
            return F.poisson_nll_loss(rate, count, *options, eps=self.eps, reduction="none")

        return self._reduced(by_element, *self._matching(input, target))


class GaussianNLLLoss(LossBase):
    """(log v + (logits − labels)²/v)/2, where v = max(var, eps). `full` adds log(2π)/2.

    `var` broadcasts to the logits, or lacks their last axis.
    """

    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.full = checks.boolean(self._kind, "full", full)
        self.eps = checks.number(self._kind, "eps", eps, above=0)

    def construct(self, logits: Tensor, labels: Tensor, var: Tensor) -> Tensor:
        mean, target = self._in_one_type(logits, labels)
        variance = self._floats(var, role="var")
        if mean.dim() and variance.shape == mean.shape[:-1]:
            variance = variance[..., None]
        for role, data in (("labels", target), ("var", variance)):
            if not broadcasts_to(data, mean):
                self._wrong_shape(f"that broadcasts to the logits' {tuple(mean.shape)}", data, role)
        return self._reduced(losses.gaussian, mean, target, variance, self.full, self.eps)


class CTCLoss(LossBase):
    """−log of the probability of all alignments of (T, N, C) log-probabilities with the targets.

    Targets are (N, S), or joined end to end. One sequence may come without its batch axis.
    `"mean"` divides each loss by its target's length first. `zero_infinity` gives a target that
    cannot be aligned the loss 0. Lengths are read on the host: on a GPU, pass tuples.
    """

    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__(reduction)
        self.blank = checks.integer(self._kind, "blank", blank, 0)
        self.zero_infinity = checks.flag(self._kind, "zero_infinity", zero_infinity)

    def construct(
        self, log_probs: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths
    ) -> Tensor:
        given = self._floats(log_probs, role="log_probs")
        scores = given[:, None] if given.dim() == 2 else given
        if scores.dim() != 3 or scores.shape[2] <= self.blank:
            expected = f"of shape (T, N, C) or (T, C), with a class for the blank {self.blank}"
            self._wrong_shape(expected, given, "log_probs")
        steps, batch, classes = scores.shape
        labels = self._integers(targets, "targets").long()
        if given.dim() == 2 and labels.dim() == 1:
            labels = labels[None]
        if labels.dim() != 1 and labels.shape[:-1] != (batch,):
            self._wrong_shape(f"of shape ({batch}, S), or joined in one axis", labels, "targets")
        durations = self._lengths("input_lengths", input_lengths, batch, steps)
        sizes = self._lengths("target_lengths", target_lengths, batch, labels.shape[-1])
        if labels.dim() == 1 and len(labels) != sum(sizes):
            self._wrong_shape(f"of {sum(sizes)} labels, the sum of the lengths", labels, "targets")
        if is_free_to_read(labels):
            self._check_targets(labels, sizes, classes)
        options = self.blank, self.reduction, self.zero_infinity
        # Torch's kernel would read outside its input for a label out of range.
        inside = labels.clamp(0, classes - 1)
        loss = in_float32(F.ctc_loss, scores, inside, durations, sizes, *options)
        if not labels.is_cpu:
            loss = nan_where(_used(labels != inside, sizes).any(), loss)
        return wrap(loss.squeeze(0) if given.dim() == 2 else loss)

    def _lengths(self, name: str, lengths: Lengths, batch: int, most: int) -> list[int]:
        values = self._integers(lengths, name).tolist() if isinstance(lengths, Tensor) else lengths
        return checked_lengths(self._label, name, values, batch, most)

    def _check_targets(self, labels: torch.Tensor, sizes: list[int], classes: int) -> None:
        try:
            losses.check_labels(_used(labels, sizes), classes)
        except losses.LabelRangeError as error:
            raise ValueError(f"{self._label}: {error}") from None


def _used(targets: torch.Tensor, sizes: list[int]) -> torch.Tensor:
    """Zero what lies past the end of each target."""
    if targets.dim() == 1:
        return targets
    is_used = torch.arange(targets.shape[1]) < torch.tensor(sizes)[:, None]
    return targets * sent(is_used, targets.device)
