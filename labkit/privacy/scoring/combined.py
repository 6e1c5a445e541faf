"""The default score, which joins calibrated RMIA to what similar rows reveal.

A model is surer or less sure than others over whole regions of its inputs, by the luck of its
training. That luck hides the lift which one row gets from being a member. A row's neighbours show
the luck, so it can be taken out. How far to trust them is learned by attacking the references,
whose members are known; the target's are never used.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from scipy.special import expit

from labkit.dataset.blocks import Column
from labkit.dataset.padding import Pad
from labkit.privacy.scoring import attacks
from labkit.privacy.scoring.attacks import TEMPERATURE
from labkit.runtime.dtypes import Array

ReadInputs = Callable[[Array], list[Column]]

_GROUP_ROWS = 1024  # A row's neighbours come from so many of its class. The cost is cubic in this.
_MOST_FEATURES = 1024
_NOISE = 0.5  # A row's own variance, as a share of that which it has in common with its neighbours.
_NEGLIGIBLE_SQUARE = 1e-3
_ROWS_READ_AT_ONCE = 128
_ROWS_SCORED_AT_ONCE = 1 << 16


def combined(
    signals: Array,
    trained_on: Array,
    groups: Array,
    read: ReadInputs,
    seed: int,
    are_errors: bool = False,
) -> Array:
    """`signals` holds the target's, and then those of the references, in pairs.

    The references may follow once more, averaged over their last epochs. The signals are
    calibrated log-odds, or a regression's errors in units of a usual one.
    """
    random = np.random.default_rng(seed)
    corrected = np.empty_like(signals)
    for rows in _groups(groups, random):
        values = signals[:, rows]
        corrected[:, rows] = values - _shared_with_neighbours(values, _sketch(read, rows))
    count, references = len(groups), np.arange(len(trained_on))
    views = range(1, len(signals), len(references))[::-1]
    features_of = _evidence_of_errors if are_errors else _evidence

    def evidence(model: int, others: Array, rows: Array) -> Array:
        each = (np.ix_(np.append(model, others + first), rows) for first in views)
        known = trained_on[np.ix_(others, rows)]
        return np.hstack([features_of(signals[at], corrected[at], known) for at in each])

    spans = np.array_split(np.arange(count), -(-count // _ROWS_SCORED_AT_ONCE))
    of_target = np.concatenate([evidence(0, references, rows) for rows in spans])
    if len(references) == 2:  # No pair is left to attack the other with.
        return of_target[:, :2].mean(axis=1)
    sample = random.permutation(count)[: attacks.MOST_FITTED_ROWS // len(references)]
    known = [
        evidence(k + 1, references[references // 2 != k // 2], sample) for k in references.tolist()
    ]
    return attacks.fitted_log_odds(np.concatenate(known), trained_on[:, sample].ravel(), of_target)


def _evidence(calibrated: Array, corrected: Array, trained_on: Array) -> Array:
    """Return features of the first model, given the others, as (rows, features)."""
    inside, outside = attacks.means_in_and_out(corrected[1:], trained_on)
    lift = corrected[0] - (inside + outside) / 2
    difficulty = expit(-calibrated[1:].mean(axis=0) / TEMPERATURE)
    features = [
        attacks.rmia(calibrated[0], calibrated[1:], TEMPERATURE),
        attacks.rmia(corrected[0], corrected[1:], TEMPERATURE),
        lift,
        lift * (inside - outside),
        lift * difficulty,
    ]
    return np.stack(features, axis=1)


def _evidence_of_errors(errors: Array, corrected: Array, trained_on: Array) -> Array:
    """Training on a row pulls its error towards 0, the more the larger it is."""
    inside, outside = attacks.means_in_and_out(corrected[1:], trained_on)
    usual = (inside + outside) / 2
    lift, squares = corrected[0] - usual, np.square(errors, dtype=float) + _NEGLIGIBLE_SQUARE
    features = [
        lift * (inside - outside),
        lift * -usual,
        lift * -np.sign(usual),
        np.abs(usual) - np.abs(corrected[0]),
        np.log(squares[1:].mean(axis=0) / squares[0]),
        np.log(squares[0]),
    ]
    return np.stack(features, axis=1)


def _groups(labels: Array, random: np.random.Generator) -> Iterator[Array]:
    """Cut large classes at random: a row's position would give its membership away."""
    for rows in attacks.class_groups(labels):
        parts = max(1, round(len(rows) / _GROUP_ROWS))
        yield from map(np.sort, np.array_split(random.permutation(rows), parts))


def _sketch(read: ReadInputs, rows: Array) -> torch.Tensor:
    """Return the rows' inputs as short vectors, with about the same distances between them."""
    parts = []
    for some in np.array_split(rows, -(-len(rows) // _ROWS_READ_AT_ONCE)):
        numeric = [_as_table(x) for x in read(some) if x[0].dtype.kind in "biuf"]
        flat = np.concatenate([np.zeros((len(some), 1)), *numeric], axis=1, dtype=np.float32)
        values = torch.from_numpy(flat).nan_to_num_(0, 0, 0)
        if (width := values.shape[1]) > _MOST_FEATURES:  # Fold it up, with random signs.
            signs = np.random.default_rng(0).choice([-1, 1], width).astype(np.float32)
            values = torch.nn.functional.pad(
                values * torch.from_numpy(signs), (0, -width % _MOST_FEATURES)
            )
            values = values.reshape(len(some), -1, _MOST_FEATURES).sum(dim=1)
        parts.append(values)
    widest = max(each.shape[1] for each in parts)
    return torch.cat([torch.nn.functional.pad(p, (0, widest - p.shape[1])) for p in parts])


def _as_table(column: Column) -> Array:
    if isinstance(column, list):
        column = Pad().apply("input", [row.ravel() for row in column])
    return np.reshape(column, (len(column), -1))


def _shared_with_neighbours(log_odds: Array, inputs: torch.Tensor) -> Array:
    """Predict each model's departure from the average at each row, from the other rows.

    This is Gaussian-process regression, whose leave-one-out predictions have a closed form.
    """
    values = torch.from_numpy(log_odds)
    average = values.mean(dim=0)
    departures = values - average
    inputs, trend = _unit_spread(inputs), _unit_spread(average[:, None])
    halved_norms = inputs.square().sum(dim=1) / 2
    kernel = (
        (inputs @ inputs.T).sub_(halved_norms).sub_(halved_norms[:, None]).clamp_(-30, 0).exp_()
    )
    kernel.addmm_(trend, trend.T).add_(1).diagonal().add_(_NOISE)
    precision = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
    return (departures - departures @ precision / precision.diagonal()).numpy()


def _unit_spread(vectors: torch.Tensor) -> torch.Tensor:
    """Centre the vectors, and scale them to a mean square length of 1."""
    tiny = torch.finfo(vectors.dtype).tiny
    vectors = vectors / vectors.abs().max().clamp(min=tiny)  # So that no square overflows.
    centred = vectors - vectors.mean(dim=0)
    return centred / centred.square().sum(dim=1).mean().sqrt().clamp(min=1e-6)
