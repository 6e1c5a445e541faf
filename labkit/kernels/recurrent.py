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
warnings.filterwarnings(
    "ignore", "RNN module weights are not part of single", module=with_wide_sums.__module__
)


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


@dataclasses.dataclass(frozen=True)
class FlatLayout:
    """An LSTM's weights in one tensor: all matrices, and then all biases.

    cuDNN goes layer by layer and direction by direction, and has two biases. MindSpore's CPU
    kernel puts all input matrices first, and has one bias.
    """

    input_size: int
    hidden_size: int
    layers: int
    directions: int
    has_bias: bool

    @property
    def sizes(self) -> tuple[int, ...]:
        """How many values there may be."""
        rows = 4 * self.hidden_size
        matrices = rows * sum(width + self.hidden_size for width in self._input_widths)
        bias = rows * len(self._input_widths)
        return (matrices + bias, matrices + 2 * bias) if self.has_bias else (matrices,)

    @property
    def _input_widths(self) -> list[int]:
        later = [self.directions * self.hidden_size] * (self.layers - 1)
        return [width for width in (self.input_size, *later) for _ in range(self.directions)]

    def split(self, flat: torch.Tensor, is_cudnn: bool) -> list[Weights]:
        """Return the weights for `run`. `is_cudnn` counts only if there are no biases to tell."""
        rows, inputs, hidden = 4 * self.hidden_size, self._input_widths, self.hidden_size
        count = len(inputs)
        if self.has_bias:
            is_cudnn = flat.numel() == self.sizes[1]
        in_turn = [width for each in inputs for width in (each, hidden)]
        sizes = [rows * width for width in (in_turn if is_cudnn else inputs + [hidden] * count)]
        *parts, biases = flat.reshape(-1).split([*sizes, flat.numel() - sum(sizes)])
        parts = [part.view(rows, -1) for part in parts]
        kinds: list[Any] = [parts[::2], parts[1::2]] if is_cudnn else [parts[:count], parts[count:]]
        if self.has_bias:
            total = biases.view(count, -1, rows).sum(1)
            kinds += [total, torch.zeros_like(total)]
        return list(zip(*kinds, strict=True))


def lstm_with_gates(
    x: torch.Tensor, w: torch.Tensor, b: torch.Tensor, state: State, forget_bias: float
) -> State:
    """Return (h, c, i, j, f, o, tanh c) of every step. The fused kernel shows only h."""
    w_input, w_hidden = w.tensor_split([x.shape[2]])
    (h, c), steps = state, []
    for from_input in x @ w_input + b:
        i, j, f, o = torch.addmm(from_input, h, w_hidden).chunk(4, 1)
        i, j, f, o = i.sigmoid(), j.tanh(), (f + forget_bias).sigmoid(), o.sigmoid()
        c = f * c + i * j
        squashed = c.tanh()
        h = o * squashed
        steps.append((h, c, i, j, f, o, squashed))
    return tuple(map(torch.stack, zip(*steps, strict=True)))


def gru_with_gates(
    x: torch.Tensor, h: torch.Tensor, weights: Weights, reset_first: bool, reset_after: bool
) -> State:
    """Return (h, update, reset, new, the state's term of new) of every step."""
    w_input, w_hidden, b_input, b_hidden = weights
    cut = [2 * h.shape[1]]
    (w_gates, w_new), (b_gates, b_new) = w_hidden.tensor_split(cut, 1), b_hidden.tensor_split(cut)
    steps = []
    for from_input in x @ w_input + b_input:
        x_gates, x_new = from_input.tensor_split(cut, 1)
        gates = torch.addmm(x_gates + b_gates, h, w_gates).sigmoid().chunk(2, 1)
        reset, update = gates if reset_first else gates[::-1]
        term = torch.addmm(b_new, h if reset_after else reset * h, w_new)
        new = (x_new + (reset * term if reset_after else term)).tanh()
        h = new.lerp(h, update)
        steps.append((h, update, reset, new, term))
    return tuple(map(torch.stack, zip(*steps, strict=True)))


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
    if lengths is None and (x.is_cpu or not dropout):
        return _fused(unit, x, state, weights, directions, dropout)
    if lengths is None:  # cuDNN's dropout has a state of its own, which no checkpoint can hold.
        return _layer_by_layer(unit, x, state, weights, directions, dropout)
    # Torch's packed sequences would need the lengths on the host.
    lengths = lengths.long().clamp(0, x.shape[0])
    times = torch.arange(x.shape[0], device=x.device)[:, None]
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


def _layer_by_layer(
    unit: Recurrence,
    x: torch.Tensor,
    state: State,
    weights: Sequence[Weights],
    directions: int,
    dropout: float,
) -> tuple[torch.Tensor, State]:
    finals = []
    for first in range(0, len(weights), directions):
        own = slice(first, first + directions)
        x, start = torch.dropout(x, dropout, first > 0), tuple(each[own] for each in state)
        x, final = _fused(unit, x, start, weights[own], directions, 0.0)
        finals.append(final)
    return x, tuple(map(torch.cat, zip(*finals, strict=True)))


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
    # While it exports, torch 2.11 gives the final states an axis too many.
    return output, tuple(each.reshape(state[0].shape) for each in final)
