"""Aligning labels with steps, for CTC. Scores are (T, N, C); lengths are read on the host."""

from typing import Any

import torch
import torch.nn.functional as F

from labkit.kernels import losses
from labkit.kernels.reductions import Pair
from labkit.runtime import checks
from labkit.runtime.torch_internals import ctc_loss_and_table

_IMPOSSIBLE = -1e30  # A logarithm. Unlike -inf, it has finite gradients.


def checked_lengths(owner: str, name: str, given: Any, batch: int, most: int) -> list[int]:
    lengths = checks.int_tuple(owner, name, given, batch, 0)
    if max(lengths) > most:
        raise ValueError(checks.complaint(owner, name, f"at most {most}", given))
    return list(lengths)


def dense_targets(
    rows: torch.Tensor, labels: torch.Tensor, batch: int, blank: int, collapse: bool
) -> tuple[torch.Tensor, list[int]]:
    """Return (N, S) targets and their lengths, from each label and the sequence it belongs to."""
    rows, order = rows.sort(stable=True)
    labels = labels[order]
    is_kept = labels < blank
    if collapse:
        is_kept[1:] &= (labels[1:] != labels[:-1]) | (rows[1:] != rows[:-1])
    sizes = rows[is_kept].bincount(minlength=batch)
    targets = labels.new_zeros(batch, max(int(sizes.max()), 1))
    targets[_within(sizes, targets.shape[1])] = labels[is_kept]
    return targets, sizes.tolist()


def loss_and_gradient(
    logits: torch.Tensor, targets: torch.Tensor, durations: list[int], sizes: list[int], merge: bool
) -> Pair:
    """Return each sequence's loss, and its gradient for the logits. The last class is blank."""
    is_on_record = logits.requires_grad and torch.is_grad_enabled()
    with torch.enable_grad():
        free = logits.clone() if is_on_record else logits.detach().requires_grad_()
        arguments = free.log_softmax(2), targets, durations, sizes
        if merge:
            loss = ctc_loss_and_table(*arguments, logits.shape[2] - 1, True)[0]
        else:
            loss = _loss_without_merging(*arguments)
        (gradient,) = torch.autograd.grad(loss.sum(), free, retain_graph=is_on_record)
    return loss if is_on_record else loss.detach(), gradient


def _loss_without_merging(
    scores: torch.Tensor, targets: torch.Tensor, durations: list[int], sizes: list[int]
) -> torch.Tensor:
    """Sum over alignments in which each label takes exactly one step."""
    ends, counts = targets.new_tensor(durations), targets.new_tensor(sizes)
    # The log-probability of having given so many labels.
    given = F.pad(scores.new_zeros(len(targets), 1), (0, targets.shape[1]), value=_IMPOSSIBLE)
    for time, step in enumerate(scores):
        advanced = F.pad(given[:, :-1] + step.gather(1, targets), (1, 0), value=_IMPOSSIBLE)
        # The second derivative of logaddexp overflows.
        either = torch.stack([advanced, given + step[:, -1:]]).logsumexp(0)
        given = torch.where(ends[:, None] > time, either, given)
    return (-given.gather(1, counts[:, None])[:, 0]).masked_fill(counts > ends, torch.inf)


def loss_and_forward_variables(
    scores: torch.Tensor,
    targets: torch.Tensor,
    durations: list[int],
    sizes: list[int],
    blank: int,
    zero_infinity: bool,
) -> Pair:
    """Return each sequence's loss, and its (T, 2S + 1) table of log-probabilities."""
    steps, _, classes = scores.shape
    ends, counts = targets.new_tensor(durations), targets.new_tensor(sizes)
    targets = targets * _within(counts, targets.shape[1])
    losses.check_labels(targets, classes)  # Torch's kernel would read outside its input.
    loss, table = ctc_loss_and_table(scores, targets, durations, sizes, blank, zero_infinity)
    width = 2 * targets.shape[1] + 1
    table = F.pad(table.detach(), (0, width - table.shape[2]))
    is_written = _within(ends, steps)[:, :, None] & _within(2 * counts + 1, width)[:, None]
    if zero_infinity:
        loss = loss.masked_fill(loss == torch.inf, 0)
    return loss, table.masked_fill(~is_written, -torch.inf)


def best_paths(scores: torch.Tensor, durations: list[int], merge: bool) -> tuple[torch.Tensor, ...]:
    best, labels = scores.transpose(0, 1).max(2)
    is_step = _within(labels.new_tensor(durations), len(scores))
    is_kept = is_step & (labels != scores.shape[2] - 1)
    if merge:
        is_kept[:, 1:] &= labels[:, 1:] != labels[:, :-1]
    sizes = is_kept.sum(1)
    shape = labels.new_tensor([len(labels), int(sizes.max())])
    total = best.masked_fill(~is_step, 0).sum(1, keepdim=True)
    return _within(sizes, len(scores)).nonzero(), labels[is_kept], shape, -total


def _within(lengths: torch.Tensor, width: int) -> torch.Tensor:
    return torch.arange(width, device=lengths.device) < lengths[:, None]
