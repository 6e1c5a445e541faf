"""Recurrent networks, on torch's fused kernels. Sequences are (T, N, features)."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch

from labkit.kernels.precision import with_wide_sums

# (h,), or (h, c) of an LSTM.
State = tuple[torch.Tensor, ...]
# Of one direction of one layer: (w_ih, w_hh), then (b_ih, b_hh) if there are biases.
Weights = Sequence[torch.Tensor]

# Added to a gate's input, this makes its sigmoid exactly 0 or 1. It fits in float16.
_SATURATING = 3e4

# Parameters are separate tensors, so cuDNN packs them on each call. Users cannot change that.
warnings.filterwarnings("ignore", "RNN module weights are not part of single", module=__name__)


@dataclasses.dataclass(frozen=True)
class Recurrence:
    """One kind of recurrent unit.

    `idling` has an entry for each gate: the way to push it so that the state comes to rest.
    """

    over_sequence: Callable[..., Any]
    one_step: Callable[..., Any]
    idling: tuple[int, ...]
    states: int = 1

    @property
    def gates(self) -> int:
        return len(self.idling)


TANH = Recurrence(torch.rnn_tanh, torch.rnn_tanh_cell, (0,))
RELU = Recurrence(torch.rnn_relu, torch.rnn_relu_cell, (-1,))
GRU = Recurrence(torch.gru, torch.gru_cell, (0, 0, 0))
LSTM = Recurrence(torch.lstm, torch.lstm_cell, (-1, 1, 0, 0), states=2)


def step(unit: Recurrence, x: torch.Tensor, state: State, weights: Weights) -> State:
    """Advance (N, hidden) states by one (N, features) input."""
    if unit.states == 1:
        return (with_wide_sums(unit.one_step, x, state[0], *weights),)
    return with_wide_sums(unit.one_step, x, state, *weights)


def run(
    unit: Recurrence,
    x: torch.Tensor,
    state: State,
    weights: Sequence[Weights],
    directions: int = 1,
    dropout: float = 0.0,
    lengths: torch.Tensor | None = None,
) -> tuple[torch.Tensor, State]:
    """Return the last layer's outputs, and the final (layers · directions, N, hidden) states.

    `weights` goes layer by layer, and within a layer forward first. Past its entry in `lengths`,
    a sequence's outputs are zero and its state stays.
    """
    if lengths is None:
        return _fused(unit, x, state, weights, directions, dropout)
    # Torch's packed sequences would need the lengths on the host.
    lengths = lengths.long().clamp(0, len(x))
    times = torch.arange(len(x), device=x.device)[:, None]
    is_past = (times >= lengths)[..., None]
    backwards = torch.where(times < lengths, lengths - 1 - times, times)[..., None]
    finals = []
    for first in range(0, len(weights), directions):
        x = torch.dropout(x, dropout, first > 0).masked_fill(is_past, 0)
        outputs = []
        for index in range(first, first + directions):
            start = tuple(each[index : index + 1] for each in state)
            inputs = x if index == first else x.gather(0, backwards.expand_as(x))
            output, final = _until(unit, inputs, start, weights[index], lengths, is_past)
            if index != first:
                output = output.gather(0, backwards.expand_as(output))
            outputs.append(output)
            finals.append(final)
        x = torch.cat(outputs, 2)
    return x.masked_fill(is_past, 0), tuple(map(torch.cat, zip(*finals, strict=True)))


def _until(
    unit: Recurrence,
    x: torch.Tensor,
    start: State,
    weights: Weights,
    lengths: torch.Tensor,
    is_past: torch.Tensor,
) -> tuple[torch.Tensor, State]:
    """Run one direction of one layer, and return each sequence's state at its own end.

    The kernel yields h for every step, but c only for the last. So `is_past` becomes one more
    input feature, which shuts an LSTM's input gate and opens its forget gate. It also keeps a
    ReLU's state from growing without bound.
    """
    if any(unit.idling):
        w_ih, *others = weights
        rows = len(w_ih) // unit.gates
        pushes = torch.cat([w_ih.new_full((rows, 1), way * _SATURATING) for way in unit.idling])
        x, weights = torch.cat([x, is_past.to(x.dtype)], 2), [torch.cat([w_ih, pushes], 1), *others]
    output, (h, *c) = _fused(unit, x, start, [weights], 1, 0.0)
    h = torch.cat([start[0], output]).gather(0, lengths[None, :, None].expand_as(h))
    return output, (h, *c)


def _fused(
    unit: Recurrence,
    x: torch.Tensor,
    state: State,
    weights: Sequence[Weights],
    directions: int,
    dropout: float,
) -> tuple[torch.Tensor, State]:
    state = tuple(each.contiguous() for each in state)
    output, *final = with_wide_sums(
        unit.over_sequence,
        x,
        state if unit.states > 1 else state[0],
        [weight for group in weights for weight in group],
        len(weights[0]) == 4,
        len(weights) // directions,
        dropout,
        # cuDNN has a backward pass only in its training mode.
        dropout > 0 or torch.is_grad_enabled(),
        directions == 2,
        False,
    )
    return output, tuple(final)
