"""The sum of the rows' gradients, each scaled down to a largest norm."""

import collections
from typing import NamedTuple

import torch

from labkit.privacy.dp_sgd.objective import (
    Columns,
    Objective,
    Weights,
    gradients_of,
    recorded,
    rows_at,
)
from labkit.privacy.dp_sgd.row_gradients import Built, RowGradients, Term
from labkit.privacy.dp_sgd.taps import Taps, Use
from labkit.train.data.batch import rows_in

_MOST_BUILT_VALUES = 1 << 25


class Clipped(NamedTuple):
    sums: dict[int, torch.Tensor]  # For the weights that got a gradient.
    losses: torch.Tensor
    norms: torch.Tensor  # Before clipping.


class Tapped(NamedTuple):
    losses: torch.Tensor
    uses: list[tuple[Use, torch.Tensor]]  # Each with the gradient of its output.
    missed: set[int]  # The weights that were used in other ways too.


def clipped_sum(
    objective: Objective,
    columns: Columns,
    weights: Weights,
    tapped: Weights,
    clip: float,
    most_rows: int | None,
) -> Clipped:
    """The `tapped` weights need one pass over the rows together. For the rest each runs alone."""
    rows = rows_in(columns)
    built = sum(each.numel() for number, each in weights.items() if number not in tapped)
    size = max(1, min(most_rows or rows, _MOST_BUILT_VALUES // max(built, 1)))
    if rows <= size:
        return _of_some(objective, columns, weights, tapped, clip)
    sums: dict[int, torch.Tensor] = {}
    losses, norms = [], []
    for first in range(0, rows, size):
        some = _of_some(
            objective, rows_at(columns, slice(first, first + size)), weights, tapped, clip
        )
        sums |= {n: sums[n].add_(each) if n in sums else each for n, each in some.sums.items()}
        losses.append(some.losses)
        norms.append(some.norms)
    return Clipped(sums, torch.cat(losses), torch.cat(norms))


def tapped_pass(objective: Objective, columns: Columns, weights: Weights) -> Tapped | None:
    """None if the rows' losses cannot be had from one pass."""
    taps = Taps(weights, rows_in(columns))
    with recorded(lambda: objective.row_losses(columns, taps)) as losses:
        if losses is None:
            return None
        found = gradients_of(losses, [*weights.values(), *(use.edge for use in taps.uses)])
    missed = {number for number, each in zip(weights, found, strict=False) if each is not None}
    pairs = zip(taps.uses, found[len(weights) :], strict=True)
    return Tapped(losses.detach(), [(use, each) for use, each in pairs if each is not None], missed)


def _of_some(
    objective: Objective, columns: Columns, weights: Weights, tapped: Weights, clip: float
) -> Clipped:
    terms: dict[int, list[Term]] = collections.defaultdict(list)
    together = tapped_pass(objective, columns, tapped) if tapped else None
    rest = dict(weights)
    if together is not None:
        losses = together.losses
        rest = {n: each for n, each in weights.items() if n not in tapped or n in together.missed}
        while together.uses:  # Each gradient is freed as soon as it has served.
            use, gradient = together.uses.pop()
            for number, term in use.terms(gradient):
                terms[number].append(term)
    if rest:
        losses, built = objective.own_gradients(columns, rest)
        for number, values in zip(rest, built, strict=True):
            wide = torch.promote_types(values.dtype, torch.float32)
            terms[number] = [Built(values.reshape(len(values), -1).to(wide))]
    gradients = {n: RowGradients(terms.pop(n), weights[n].shape) for n in list(terms)}
    squares = [each.squared_norms() for each in gradients.values()]
    norms = sum(squares, torch.zeros_like(losses)).sqrt()
    factors = clip / norms.clamp_min(clip)
    return Clipped({n: each.weighted_sum(factors) for n, each in gradients.items()}, losses, norms)
