"""The sum of the rows' gradients, each scaled down to a largest norm."""

import collections
import math
from collections.abc import Sequence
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

Found = Sequence[torch.Tensor | None]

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


def tapped_pass(
    objective: Objective, columns: Columns, weights: Weights, is_trial: bool = False
) -> Tapped | None:
    """None if one pass cannot give the rows' losses, or tell whose gradient is whose.

    A network that sorts its rows may have found those of the trial in order. So where it could
    move rows, a second backward pass gives each loss a factor, by which its row is known again.
    """
    taps = Taps(weights, rows_in(columns))
    with recorded(lambda: objective.row_losses(columns, taps)) as losses:
        if losses is None:
            return None
        edges, is_checked = [use.edge for use in taps.uses], taps.may_move_rows and not is_trial
        if is_checked:
            factors = _distinct_factors(losses)
            marked = gradients_of(losses, edges, factors)
        found = gradients_of(losses, [*weights.values(), *edges])
    missed = {number for number, each in zip(weights, found, strict=False) if each is not None}
    of_uses = found[len(weights) :]
    if is_checked and not _are_in_order(of_uses, marked, factors, objective._level is None):
        return None
    pairs = zip(taps.uses, of_uses, strict=True)
    return Tapped(losses.detach(), [(use, each) for use, each in pairs if each is not None], missed)


def _distinct_factors(losses: torch.Tensor) -> torch.Tensor:
    """They lie between 1 and 16. The golden ratio keeps those of neighbours far apart."""
    places = torch.arange(len(losses), device=losses.device) * (math.sqrt(5) - 1) / 2
    return (16 ** (places % 1)).to(losses.dtype)


def _are_in_order(plain: Found, marked: Found, factors: torch.Tensor, is_precise: bool) -> bool:
    gaps, sizes = torch.zeros(2, len(factors), device=factors.device)
    for one, other in zip(plain, marked, strict=True):
        if one is not None and other is not None:
            one, other = (each.reshape(len(factors), -1).float() for each in (one, other))
            gaps += (other / factors[:, None] - one).square().sum(1)
            sizes += one.square().sum(1)
    return not (gaps > (1e-3 if is_precise else 3e-2) ** 2 * sizes).any()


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
