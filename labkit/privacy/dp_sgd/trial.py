"""Trying a network on a few rows before it trains, for whatever would void the guarantee.

Clipping bounds a row's own gradient. That bounds what the row can change only if no other row's
gradient depends on it, and if it leaves no trace in the network by another way.
"""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from labkit.core.cell import Cell
from labkit.core.modes import modes_kept
from labkit.core.scope import scope
from labkit.core.state import left_as_found
from labkit.privacy.dp_sgd.clipping import Tapped, tapped_pass
from labkit.privacy.dp_sgd.objective import (
    Columns,
    Objective,
    Weights,
    recorded,
    rows_at,
    single_rows,
    tensors_of,
)
from labkit.runtime.seeds import generator_states, set_generator_states
from labkit.train.data.batch import rows_in
from labkit.train.step.loss_cells import as_given

OWNER = "Private training"
TRIED_ROWS = 32
_FIRST = 0, 1, 2, 3, 4
# Each replaces some of the first rows, and keeps the others in their places.
_VARIANTS = (0, 5, 2, 6, 7), (8, 1, 9, 3, 4)


class Plan(NamedTuple):
    tapped: frozenset[int]  # The weights whose uses show each row's gradient.
    is_summed: bool  # Otherwise the loss is a mean over the rows.
    loss: torch.Tensor  # Of a row, on average.


def plan_for(objective: Objective, batch: Columns, weights: Weights) -> Plan:
    """Find out how to get the rows' gradients, or raise. This changes nothing."""
    _check_layers(objective)
    check_rows_come_first(batch, TRIED_ROWS)
    with unwatched(), left_as_found(objective.network):
        _check_keeps_nothing(objective, batch)
        with modes_kept(objective.network), torch.no_grad():
            objective.network.set_train(False)  # So that dropout does not blur the comparisons.
            reduction = _reduction(objective, batch)
        _fill_zeros(weights)
        return Plan(_tapped_weights(objective, batch, weights), *reduction)


def check_rows_come_first(batch: Columns, rows: int) -> None:
    if any(each.shape[:1] != (rows,) for each in tensors_of(batch)):
        shapes = ", ".join(str(tuple(each.shape)) for each in tensors_of(batch))
        raise ValueError(
            f"{OWNER} needs the rows on the first axis of each column, but a batch of {rows} has "
            f"the shapes {shapes}. Put the rows first, and rearrange them within the network."
        )


def _check_layers(objective: Objective) -> None:
    for path, cell in objective.network.cells_and_names():
        layer = cell._module_that_runs
        if not any("BatchNorm" in kind.__name__ for kind in type(layer).__mro__):
            continue
        uses_the_batch = getattr(layer, "use_batch_statistics", None)
        if layer.training if uses_the_batch is None else uses_the_batch:
            name = path.removeprefix("_backbone").lstrip(".")
            raise ValueError(
                f"{OWNER} cannot use BatchNorm ('{name}'): it mixes the rows of a batch, and keeps "
                "their statistics without noise. Use GroupNorm or LayerNorm in its place. To keep "
                "pretrained statistics fixed, give it use_batch_statistics=False, or keep a layer "
                "that lacks that setting in eval mode."
            )
    loss = as_given(objective.loss_fn)
    is_weighted = hasattr(loss, "ignore_index") and getattr(loss, "weight", None) is not None
    if is_weighted and loss.reduction == "mean":
        raise ValueError(
            f"{OWNER} needs a loss that does not couple the rows, but a mean with class weights "
            "divides by the weights of all of them. Give the loss reduction='sum'; with SGD, "
            "divide the learning rate by the batch size."
        )


class _Lookups(TorchFunctionMode):
    """`max_norm` acts only once a vector has grown, so comparing weights would miss it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (F.embedding, F.embedding_bag) and kwargs["max_norm"] is not None:
            raise ValueError(
                f"{OWNER} cannot use an embedding with 'max_norm': it rescales just the vectors "
                "that were looked up, with no noise. Leave that out, and normalise its output."
            )
        return func(*args, **kwargs or {})


def _check_keeps_nothing(objective: Objective, batch: Columns) -> None:
    """Weights and buffers must be the same after passes over different rows."""
    network, marks = objective.network, []
    for rows in (_FIRST, _VARIANTS[0]):
        with left_as_found(network), _Lookups(), recorded(partial(objective, *_some(batch, rows))):
            held = Cell.parameters_and_names(network)
            marks.append({name: each._leaf.detach().abs().sum().item() for name, each in held})
    for name, mark in marks[0].items():
        if repr(mark) != repr(marks[1][name]):
            raise ValueError(
                f"{OWNER} cannot use a network that learns from its inputs without a gradient, but "
                f"running it changes '{name.removeprefix('_backbone.')}' with no noise. Turn that "
                "layer's running statistics off, or keep it out of training mode."
            )


def _fill_zeros(weights: Weights) -> None:
    """A gate or an adapter that starts at 0 would hide what its branch does later."""
    for weight in weights.values():
        if not weight.any():
            weight.detach().uniform_(0, weight.numel() ** -0.5 / 2 if weight.numel() else 0)


def _tapped_weights(objective: Objective, batch: Columns, weights: Weights) -> frozenset[int]:
    """Keep the weights for which a row's part of each use is the same among other rows."""
    generators = generator_states()

    def run(rows: Sequence[int]) -> Tapped | None:
        set_generator_states(generators)
        with left_as_found(objective.network):
            return tapped_pass(objective, _some(batch, rows), weights, is_trial=True)

    try:
        first, fewer, *variants = passes = [run(r) for r in (_FIRST, _FIRST[:3], *_VARIANTS)]
    except RuntimeError:  # As under gradient checkpointing. Rows can always run alone.
        return frozenset()
    if first is None or fewer is None:
        return frozenset()
    tapped = {number for use, _ in first.uses for number, _ in use.formulas}
    tapped -= set().union(*(each.missed for each in passes if each is not None))
    sizes = [_sizes_of_uses(first, len(_FIRST)), _sizes_of_uses(fewer, 3)]
    tapped = {number for number in tapped if sizes[0][number] == sizes[1].get(number)}
    for rows, other in zip(_VARIANTS, variants, strict=True):
        assert other is not None
        kept = [at for at, row in enumerate(rows) if row == _FIRST[at]]
        if not _are_close(first.losses[kept], other.losses[kept]):
            raise _mixing("changes with the other rows of its batch")
        ours, theirs = _parts_by_weight(first, kept), _parts_by_weight(other, kept)
        tapped = {
            number
            for number in tapped
            if len(ours[number]) == len(theirs.get(number, ()))
            and all(map(_are_close, ours[number], theirs[number]))
        }
    return frozenset(tapped)


def _sizes_of_uses(tapped: Tapped, rows: int) -> dict[int, list[float]]:
    sizes: dict[int, list[float]] = {}
    for use, _ in tapped.uses:
        for number, _formula in use.formulas:
            sizes.setdefault(number, []).append(use.length / rows)
    return sizes


def _parts_by_weight(tapped: Tapped, rows: list[int]) -> dict[int, list[torch.Tensor]]:
    parts: dict[int, list[torch.Tensor]] = {}
    for use, gradient in tapped.uses:
        own = [each.unflatten(0, (len(_FIRST), -1))[rows] for each in (use.input, gradient)]
        for number, _ in use.formulas:
            parts.setdefault(number, []).extend(own)
    return parts


def _reduction(objective: Objective, batch: Columns) -> tuple[bool, torch.Tensor]:
    """Tell a sum of the rows' losses from their mean, and refuse what is neither."""
    generators = generator_states()
    whole = objective(*batch).sum()
    is_random = not _are_close(whole, objective(*batch).sum())
    set_generator_states(generators)
    losses = objective.row_losses(batch)
    if losses is None:
        losses = torch.stack([objective(*row).sum() for row in single_rows(batch)])
    elif not is_random:
        alone = torch.stack([objective(*row).sum() for row in single_rows(batch)])
        counts = ~alone.isnan()  # A row whose labels are all ignored has no mean.
        if counts.all() and not _are_close(losses, alone, 2e-2):
            raise _mixing("is not what it has alone")
    mean, total = losses.nanmean(), losses.nansum()
    is_summed = bool((whole - total).abs() < (whole - mean).abs())
    if total == mean:  # As for a loss of 0, which tells nothing.
        is_summed = getattr(as_given(objective.loss_fn), "reduction", None) in ("sum", "none")
    labels = tensors_of(batch if objective.loss_fn is None else batch[-1:])
    has_tokens = any(t.dim() > 1 and t.shape[1] > 1 and not t.is_floating_point() for t in labels)
    known = losses[~losses.isnan()]
    # A mean over tokens weighs the rows by their lengths. Each row then counts with its own mean.
    is_by_token = has_tokens and len(known) and known.min() <= whole <= known.max()
    tolerance = 1e-3 if objective._level is None else 2e-2
    is_plain = _are_close(whole, total if is_summed else mean, tolerance)
    if not (is_plain or is_by_token or is_random or not whole.isfinite()):
        raise ValueError(
            f"{OWNER} needs a loss that does not couple the rows: the mean or the sum of a loss "
            f"for each. But {len(losses)} rows have the loss {whole:.5g} together, and {mean:.5g} "
            "on average alone. Use a loss for single rows, such as MSELoss in place of RMSELoss; "
            "contrastive losses cannot train privately."
        )
    return is_summed, mean


def _mixing(how: str) -> ValueError:
    return ValueError(
        f"{OWNER} needs rows that do not affect each other, but a row's loss {how}. Look for "
        "statistics or a softmax over the first axis, attention that is not batch_first, or a "
        "loss that couples the rows."
    )


def _some(batch: Columns, rows: Sequence[int]) -> Columns:
    return rows_at(batch, [row % rows_in(batch) for row in rows])


def _are_close(one: torch.Tensor, other: torch.Tensor, tolerance: float = 1e-4) -> bool:
    if one.shape != other.shape or not one.numel():
        return one.shape == other.shape
    if not one.is_floating_point():
        return torch.equal(one, other)
    one, other = one.float().nan_to_num(), other.float().nan_to_num()
    return bool((one - other).abs().max() <= tolerance * one.abs().max())


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    before: Any = scope.score_taps, scope.call_taps
    scope.score_taps = scope.call_taps = ()
    try:
        yield
    finally:
        scope.score_taps, scope.call_taps = before
