"""Comparing, constraining and aligning sequences of tokens."""

import math

import torch
import torch.nn.functional as F

from labkit.kernels.bounds import checked
from labkit.ops.base import Operator
from labkit.ops.inputs import Floats, Integers, Ints, Numbers
from labkit.ops.requirements import require_one_type, require_rank, require_shape
from labkit.runtime import checks
from labkit.runtime.devices import widened


class EditDistance(Operator):
    """The Levenshtein distances between the last axes of two sparse tensors, as float32.

    Each is given as (indices, values, shape). `normalize` divides by the truth's length.
    """

    normalize: bool = True

    def compute(
        self,
        hypothesis_indices: Integers,
        hypothesis_values: Numbers,
        hypothesis_shape: Ints,
        truth_indices: Integers,
        truth_values: Numbers,
        truth_shape: Ints,
    ) -> torch.Tensor:
        require_one_type(self.name, hypothesis_values=hypothesis_values, truth_values=truth_values)
        if len(truth_shape) != len(hypothesis_shape) or len(truth_shape) < 2:
            expected = "as long as 'hypothesis_shape', with 2 axes or more"
            raise ValueError(checks.complaint(self.name, "truth_shape", expected, truth_shape))
        shape = tuple(map(max, hypothesis_shape, truth_shape))[:-1]
        guess, guessed = self._rows("hypothesis", hypothesis_indices, hypothesis_values, shape)
        truth, lengths = self._rows("truth", truth_indices, truth_values, shape)
        steps = torch.arange(truth.shape[1] + 1, device=truth.device)
        costs = steps.expand(len(truth), -1)
        for place, token in enumerate(guess.unbind(1)):
            best = torch.minimum(costs[:, 1:] + 1, costs[:, :-1] + (truth != token[:, None]))
            # Insertions run along the row, at 1 each.
            best = (F.pad(best, (1, 0), value=place + 1) - steps).cummin(1).values + steps
            costs = best.where(place < guessed[:, None], costs)
        found = costs.gather(1, lengths[:, None])[:, 0].float()
        return ((found / lengths).where(found > 0, 0) if self.normalize else found).reshape(shape)

    def _rows(
        self, name: str, indices: torch.Tensor, values: torch.Tensor, shape: tuple[int, ...]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the sequences, padded to one length, and their own lengths."""
        require_rank(self.name, f"{name}_values", values, 1)
        require_shape(self.name, f"{name}_indices", indices, len(values), len(shape) + 1)
        indices = indices.long()
        if ((indices[:, :-1] < 0) | (indices[:, :-1] >= indices.new_tensor(shape))).any():
            raise ValueError(f"{self.name}: '{name}_indices' reach outside the shapes.")
        strides = indices.new_tensor([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
        by_place = indices[:, -1].argsort(stable=True)
        rows, order = (indices[by_place, :-1] * strides).sum(1).sort(stable=True)
        lengths = rows.bincount(minlength=math.prod(shape))
        places = torch.arange(len(rows), device=rows.device) - (lengths.cumsum(0) - lengths)[rows]
        padded = values.new_zeros(len(lengths), int(lengths.max()))
        return padded.index_put((rows, places), values[by_place][order]), lengths


class NoRepeatNGram(Operator):
    """Give the least possible score to each token that would repeat an n-gram of its beam."""

    ngram_size: int = 1

    def __post_init__(self) -> None:
        checks.integer(self.name, "ngram_size", self.ngram_size, 1)

    def compute(self, state_seq: Integers, log_probs: Floats) -> torch.Tensor:
        require_rank(self.name, "state_seq", state_seq, 3)
        require_shape(self.name, "log_probs", log_probs, *state_seq.shape[:2], "V")
        checks.integer(self.name, "ngram_size", self.ngram_size, 1, state_seq.shape[2])
        grams = state_seq.long().unfold(2, self.ngram_size, 1)
        repeats = (grams[..., :-1] == grams[:, :, -1:, 1:]).all(-1)
        tokens = checked(self.name, grams, grams[..., -1], log_probs.shape[2])
        counts = grams.new_zeros(log_probs.shape).scatter_add(2, tokens, repeats.long())
        return log_probs.masked_fill(counts > 0, torch.finfo(log_probs.dtype).min)


class RNNTLoss(Operator):
    """Return Graves's transducer loss for each row, and its gradient for `acts`.

    `acts` are logits of shape (B, T, U, V), and `labels` have the shape (B, U − 1).
    """

    blank_label: int = 0

    def compute(
        self, acts: Floats, labels: Integers, input_lengths: Integers, label_lengths: Integers
    ) -> tuple[torch.Tensor, torch.Tensor]:
        require_rank(self.name, "acts", acts, 4)
        batch, frames, places, classes = acts.shape
        require_shape(self.name, "labels", labels, batch, places - 1)
        require_shape(self.name, "input_lengths", input_lengths, batch)
        require_shape(self.name, "label_lengths", label_lengths, batch)
        checks.integer(self.name, "blank_label", self.blank_label, 0, classes - 1)
        is_outside = (input_lengths < 1) | (input_lengths > frames)
        if (is_outside | (label_lengths < 0) | (label_lengths >= places)).any():
            raise ValueError(f"{self.name}: the lengths do not fit 'acts' of {tuple(acts.shape)}.")
        is_label = torch.arange(places - 1, device=acts.device) < label_lengths[:, None]
        wanted = checked(self.name, acts, labels.long().where(is_label, 0), classes)
        wanted = wanted[:, None, :, None].expand(-1, frames, -1, 1)
        ends = torch.arange(batch, device=acts.device), input_lengths.long() - 1

        def losses(logits: torch.Tensor) -> torch.Tensor:
            scores = widened(logits).log_softmax(3)
            blanks = scores[..., self.blank_label]
            emitted = F.pad(scores.gather(3, wanted)[..., 0].cumsum(2), (1, 0))
            leaving = [emitted[:, 0] + blanks[:, 0]]
            for frame in range(1, frames):
                arrived = (leaving[-1] - emitted[:, frame]).logcumsumexp(1) + emitted[:, frame]
                leaving.append(arrived + blanks[:, frame])
            return -torch.stack(leaving, 1)[*ends, label_lengths.long()].to(logits.dtype)

        costs, pull_back, *_ = torch.func.vjp(losses, acts)
        return costs, pull_back(torch.ones_like(costs))[0].detach()
