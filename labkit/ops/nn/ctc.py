"""Connectionist temporal classification: losses over all alignments, and decoding."""

from typing import Literal

import torch

from labkit.kernels import alignment, losses
from labkit.kernels.alignment import checked_lengths
from labkit.kernels.precision import in_float32
from labkit.kernels.reductions import Pair
from labkit.ops.base import Operator, function
from labkit.ops.inputs import Floats, Integers, Ints
from labkit.ops.requirements import choice, require_shape
from labkit.runtime import checks


class CTCLoss(Operator):
    """Return (a loss for each sequence, its gradient) of (T, N, C) logits. The last class is blank.

    `labels_indices` holds the (sequence, position) of each label; a blank among the labels ends
    its sequence. Labels that cannot be aligned give an infinite loss and no gradient.
    """

    preprocess_collapse_repeated: bool = False
    ctc_merge_repeated: bool = True
    ignore_longer_outputs_than_inputs: bool = False

    def compute(
        self,
        x: Floats,
        labels_indices: Integers,
        labels_values: Integers,
        sequence_length: Ints,
    ) -> Pair:
        require_shape(self.name, "x", x, "T", "N", "C")
        require_shape(self.name, "labels_values", labels_values, "L")
        require_shape(self.name, "labels_indices", labels_indices, len(labels_values), 2)
        steps, batch, classes = x.shape
        durations = checked_lengths(self.name, "sequence_length", sequence_length, batch, steps)
        rows, labels = labels_indices[:, 0].long(), labels_values.long()
        if ((rows < 0) | (rows >= batch) | (labels < 0)).any():
            raise ValueError(
                f"{self.name}: labels must not be negative, and each must belong to one of "
                f"the {batch} sequences."
            )
        targets, sizes = alignment.dense_targets(
            rows, labels, batch, classes - 1, self.preprocess_collapse_repeated
        )
        is_long = [size > duration for size, duration in zip(sizes, durations, strict=True)]
        if any(is_long) and not self.ignore_longer_outputs_than_inputs:
            raise ValueError(
                f"{self.name}: sequence {is_long.index(True)} has more labels than steps. "
                "To skip such sequences, set ignore_longer_outputs_than_inputs=True."
            )
        arguments = targets, durations, sizes, self.ctc_merge_repeated
        loss, gradient = in_float32(alignment.loss_and_gradient, x, *arguments)
        return loss.masked_fill(torch.tensor(is_long, device=x.device), 0), gradient


class CTCLossV2(Operator):
    """Return (a loss for each sequence, the forward log-probabilities of its alignments).

    The inputs are those of `ctc_loss`. As in MindSpore, the only reduction is "none".
    """

    blank: int = 0
    reduction: str = "none"
    zero_infinity: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        choice(self.name, "reduction", self.reduction, ("none",))

    def compute(
        self, log_probs: Floats, targets: Integers, input_lengths: Ints, target_lengths: Ints
    ) -> Pair:
        require_shape(self.name, "log_probs", log_probs, "T", "N", "C")
        steps, batch, classes = log_probs.shape
        require_shape(self.name, "targets", targets, batch, "S")
        checks.integer(self.name, "blank", self.blank, 0, classes - 1)
        durations = checked_lengths(self.name, "input_lengths", input_lengths, batch, steps)
        sizes = checked_lengths(
            self.name, "target_lengths", target_lengths, batch, targets.shape[1]
        )
        arguments = targets.long(), durations, sizes, self.blank, self.zero_infinity
        return in_float32(alignment.loss_and_forward_variables, log_probs, *arguments)


class CTCGreedyDecoder(Operator):
    """Take each step's best class of (T, N, C) scores, and drop blanks, the last class.

    Returns (each label's (sequence, position), the labels, their dense shape, −Σ best scores).
    """

    merge_repeated: bool = True

    def compute(self, inputs: Floats, sequence_length: Ints) -> tuple[torch.Tensor, ...]:
        require_shape(self.name, "inputs", inputs, "T", "N", "C")
        steps, batch, _ = inputs.shape
        durations = checked_lengths(self.name, "sequence_length", sequence_length, batch, steps)
        return alignment.best_paths(inputs.detach(), durations, self.merge_repeated)


@function
def ctc_loss(
    log_probs: Floats,
    targets: Integers,
    input_lengths: Ints,
    target_lengths: Ints,
    blank: int = 0,
    reduction: Literal["none", "mean", "sum"] = "mean",
    zero_infinity: bool = False,
) -> Pair:
    """Return (loss, forward log-probabilities) of (T, N, C) log-probabilities and (N, S) targets.

    `"mean"` divides each loss by its target's length first.
    """
    operator = CTCLossV2(blank, "none", zero_infinity)
    loss, forward = operator.compute(log_probs, targets, input_lengths, target_lengths)
    if reduction == "mean":
        loss = loss / loss.new_tensor(target_lengths).clamp_min(1)
    return losses.reduce(loss, reduction), forward


@function
def ctc_greedy_decoder(
    inputs: Floats, sequence_length: Ints, merge_repeated: bool = True
) -> tuple[torch.Tensor, ...]:
    """`CTCGreedyDecoder` as a function."""
    return CTCGreedyDecoder(merge_repeated).compute(inputs, sequence_length)
