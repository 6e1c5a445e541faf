"""Recurrent layers over whole sequences, and cells that take one step."""

import math
import warnings
from typing import Any

import torch

from labkit.core.initializer import Uniform, initializer
from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.tensor import Tensor, wrap
from labkit.kernels import recurrent
from labkit.kernels.recurrent import Recurrence, State, Weights
from labkit.layers.base import Layer
from labkit.runtime import checks, dtypes
from labkit.runtime.settings import settings

_KINDS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_LISTS = dict(zip(("w_ih_list", "w_hh_list", "b_ih_list", "b_hh_list"), _KINDS, strict=True))
_NONLINEARITIES = {"tanh": recurrent.TANH, "relu": recurrent.RELU}


class _Recurrent(Layer):
    _unit: Recurrence

    def _set_sizes(self, input_size: int, hidden_size: int, has_bias: bool) -> None:
        self.input_size = checks.integer(self._kind, "input_size", input_size, 1)
        self.hidden_size = checks.integer(self._kind, "hidden_size", hidden_size, 1)
        self.has_bias = checks.boolean(self._kind, "has_bias", has_bias)
        self._kinds = _KINDS if has_bias else _KINDS[:2]

    def _set_nonlinearity(self, name: str) -> None:
        self.nonlinearity = checks.one_of(self._kind, "nonlinearity", name, _NONLINEARITIES)
        self._unit = _NONLINEARITIES[name]

    def _set_sequence_options(self, batch_first: bool, dropout: float, bidirectional: bool) -> None:
        self.batch_first = checks.boolean(self._kind, "batch_first", batch_first)
        self.dropout = checks.number(self._kind, "dropout", dropout, minimum=0, below=1)
        self.bidirectional = checks.boolean(self._kind, "bidirectional", bidirectional)
        self._directions = 2 if bidirectional else 1

    def _add_weights(self, inputs_by_suffix: dict[str, int], dtype: Any) -> None:
        """Create the weights kind by kind, as MindSpore lists them."""
        rule, rows = Uniform(1 / math.sqrt(self.hidden_size)), self._unit.gates * self.hidden_size
        for kind in self._kinds:
            for suffix, inputs in inputs_by_suffix.items():
                columns = {"weight_ih": (inputs,), "weight_hh": (self.hidden_size,)}.get(kind, ())
                name = kind + suffix
                setattr(self, name, self._parameter(name, rule, (rows, *columns), dtype, name))

    def _weights(self, suffix: str) -> Weights:
        return [self._params[kind + suffix]._data for kind in self._kinds]

    def _time_first(self, x: Tensor, like: torch.Tensor | None = None) -> torch.Tensor:
        data = self._floats(x, like)
        time_axis = int(self.batch_first)
        if data.dim() != 3 or data.shape[2] != self.input_size or not data.shape[time_axis]:
            axes = "N, T" if self.batch_first else "T, N"
            self._wrong_shape(f"of shape ({axes}, {self.input_size})", data)
        return data.transpose(0, time_axis)

    def _state(self, hx: Any, like: torch.Tensor, *leading: int) -> State:
        """Check the state, which is zero if none is given."""
        shape = (*leading, self.hidden_size)
        if hx is None:
            return (like.new_zeros(shape),) * self._unit.states
        if self._unit.states == 1:
            hx = (hx,)
        elif not isinstance(hx, tuple | list) or len(hx) != 2:
            raise TypeError(checks.complaint(self._label, "hx", "a pair (h, c)", hx))
        state = tuple(self._floats(each, like, "state") for each in hx)
        for each in state:
            if each.shape != shape:
                self._wrong_shape(f"of shape {shape}", each, "state")
        return state

    def _as_given(self, state: State) -> Any:
        return wrap(state[0]) if self._unit.states == 1 else tuple(map(wrap, state))


class _Stacked(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        has_bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        self._set_sizes(input_size, hidden_size, has_bias)
        self.num_layers = checks.integer(self._kind, "num_layers", num_layers, 1)
        self._set_sequence_options(batch_first, dropout, bidirectional)
        if dropout and num_layers == 1:
            warnings.warn(
                f"{self._kind}: 'dropout' acts between layers, so with one it has no effect.",
                stacklevel=2,
            )
        inputs_by_suffix = {
            f"_l{layer}{direction}": self._directions * hidden_size if layer else input_size
            for layer in range(num_layers)
            for direction in ("", "_reverse")[: self._directions]
        }
        self._suffixes = tuple(inputs_by_suffix)
        self._add_weights(inputs_by_suffix, dtype)

    def construct(
        self, x: Tensor, hx: Any = None, seq_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        weights = [self._weights(suffix) for suffix in self._suffixes]
        data = self._time_first(x, weights[0][0])
        output, state = recurrent.run(
            self._unit,
            data,
            self._state(hx, data, len(weights), data.shape[1]),
            weights,
            self._directions,
            self.dropout if self.training else 0.0,
            None if seq_length is None else self._lengths(seq_length, data.shape[1]),
        )
        return wrap(output.transpose(0, int(self.batch_first))), self._as_given(state)

    def _lengths(self, seq_length: Tensor, batch: int) -> torch.Tensor:
        lengths = self._integers(seq_length, "seq_length")
        if lengths.shape != (batch,):
            self._wrong_shape(f"of shape ({batch},), one for each sequence", lengths, "seq_length")
        return lengths

    # MindSpore's `w_ih_list` and the like, through which programs read and replace the weights.
    def __getattr__(self, name: str) -> Any:
        if name in _LISTS:
            return ParameterTuple(self._params[slot] for slot in self._slots_of(name))
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _LISTS:
            super().__setattr__(name, value)
            return
        shapes = [parameter.shape for parameter in getattr(self, name)]
        given = [checks.instance(self._label, name, each, Parameter) for each in value]
        if (found := [parameter.shape for parameter in given]) != shapes:
            raise ValueError(checks.complaint(self._label, name, f"of shapes {shapes}", found))
        for slot, parameter in zip(self._slots_of(name), given, strict=True):
            setattr(self, slot, parameter)

    def _slots_of(self, list_name: str) -> list[str]:
        kind = _LISTS[list_name]
        return [kind + suffix for suffix in self._suffixes if kind in self._kinds]


class LSTM(_Stacked):
    """Long short-term memory, with torch's equations and its gate order (i, f, g, o).

    Call it with sequences of shape (T, N, input_size), or (N, T, input_size) with `batch_first`.
    `hx` is the first state (h, c), each (layers · directions, N, hidden_size), by default zeros.
    `seq_length` gives each sequence's length, cut to [0, T]: past it, outputs are zero.
    It returns the last layer's outputs and the final state.

    >>> lstm = LSTM(3, 8, batch_first=True, bidirectional=True)
    >>> output, (h, c) = lstm(Tensor(torch.ones(2, 5, 3)), seq_length=Tensor([5, 2]))
    >>> output.shape, h.shape
    ((2, 5, 16), (2, 2, 8))
    """

    _unit = recurrent.LSTM


class GRU(_Stacked):
    """Gated recurrent units, in the gate order (r, z, n). Used as `LSTM`, with the state h."""

    _unit = recurrent.GRU


class RNN(_Stacked):
    """h ← nonlinearity(w_ih·x + b_ih + w_hh·h + b_hh), with "tanh" or "relu". Used as `GRU`."""

    _unit = recurrent.TANH

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        has_bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        dtype: Any = dtypes.float32,
        *,
        nonlinearity: str = "tanh",
    ) -> None:
        options = has_bias, batch_first, dropout, bidirectional, dtype
        super().__init__(input_size, hidden_size, num_layers, *options)
        self._set_nonlinearity(nonlinearity)


class _Step(_Recurrent):
    def _build(self, input_size: int, hidden_size: int, has_bias: bool, dtype: Any) -> None:
        self._set_sizes(input_size, hidden_size, has_bias)
        if not has_bias:
            self.bias_ih = self.bias_hh = None
        self._add_weights({"": input_size}, dtype)

    def reset_parameters(self) -> None:
        """Draw all the weights again."""
        for weight in self.get_parameters():
            rule = Uniform(1 / math.sqrt(self.hidden_size))
            weight.set_data(initializer(rule, weight.shape, weight.dtype))

    def _step(self, x: Tensor, hx: Any) -> Any:
        weights = self._weights("")
        data = self._floats(x, weights[0])
        if data.dim() != 2 or data.shape[1] != self.input_size:
            self._wrong_shape(f"of shape (N, {self.input_size})", data)
        state = self._state(hx, data, len(data))
        return self._as_given(recurrent.step(self._unit, data, state, weights))


class RNNCell(_Step):
    """One step of `RNN`, from (N, input_size) and (N, hidden_size) to the next state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        has_bias: bool = True,
        nonlinearity: str = "tanh",
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        self._set_nonlinearity(nonlinearity)
        self._build(input_size, hidden_size, has_bias, dtype)

    def construct(self, x: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(x, hx)


class GRUCell(_Step):
    """One step of `GRU`, from (N, input_size) and (N, hidden_size) to the next state."""

    _unit = recurrent.GRU

    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool = True, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__()
        self._build(input_size, hidden_size, has_bias, dtype)

    def construct(self, x: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(x, hx)


class LSTMCell(_Step):
    """One step of `LSTM`: `cell(x, (h, c))` returns the next (h, c).

    In MindSpore 1 it was a whole layer with its weights passed in, and that works too:
    `cell(x, h, c, w)` returns (outputs, h, c) and two empty tensors. Given `batch_first` (also
    in the place of `dtype`), `dropout` or `bidirectional`, it has only that form, and no weights.
    """

    _unit = recurrent.LSTM

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        has_bias: bool = True,
        dtype: Any = dtypes.float32,
        dropout: float | None = None,
        bidirectional: bool | None = None,
        *,
        batch_first: bool | None = None,
    ) -> None:
        super().__init__()
        if isinstance(dtype, bool) and batch_first is None:
            batch_first, dtype = dtype, dtypes.float32
        dtypes.as_dtype(dtype, self._kind)
        self._set_sequence_options(batch_first or False, dropout or 0.0, bidirectional or False)
        if batch_first is None and dropout is None and bidirectional is None:
            self._build(input_size, hidden_size, has_bias, dtype)
        else:
            self._set_sizes(input_size, hidden_size, has_bias)

    def construct(
        self, x: Tensor, hx: Any = None, c: Tensor | None = None, w: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        if c is None and w is None:
            if not self._params:
                raise TypeError(
                    f"{self._label}: with 'batch_first', 'dropout' or 'bidirectional' it is the "
                    "layer of MindSpore 1, and expects (x, h, c, w). Or use LSTM."
                )
            return self._step(x, hx)
        data = self._time_first(x)
        state = self._state((hx, c), data, self._directions, data.shape[1])
        weights = self._split(self._floats(w, data, "flat weight"))
        output, final = recurrent.run(self._unit, data, state, weights, self._directions)
        output = output.transpose(0, int(self.batch_first))
        return tuple(map(wrap, (output, *final, data.new_empty(0), data.new_empty(0))))

    def _split(self, flat: torch.Tensor) -> list[Weights]:
        """Read the flat weights of MindSpore's CPU kernel, or of cuDNN, which has two biases."""
        layout = recurrent.FlatLayout(
            self.input_size, self.hidden_size, 1, self._directions, self.has_bias
        )
        if flat.numel() not in layout.sizes:
            self._wrong_shape(
                f"of {' or '.join(map(str, layout.sizes))} values", flat, "flat weight"
            )
        return layout.split(flat, is_cudnn=settings.device_target == "GPU")
