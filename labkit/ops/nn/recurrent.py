"""Recurrent operators over (T, N, features) sequences. Each has a gate order of its own."""

import torch

from labkit.kernels import recurrent
from labkit.ops.base import Operator
from labkit.ops.inputs import Floats, Integers
from labkit.ops.requirements import require_shape
from labkit.ops.settings import Count, Fraction, StrictFloat, Word
from labkit.runtime import checks
from labkit.runtime.settings import settings

_Results = tuple[torch.Tensor, ...]


class LSTM(Operator):
    """Return (output, h, c, and two placeholders) of (input, h, c, w). Gates are i, f, g, o.

    The flat `w` holds all matrices and then all biases: two for each layer and direction as on
    MindSpore's GPU, or one as on its CPU.
    """

    input_size: int
    hidden_size: int
    num_layers: int
    has_bias: bool
    bidirectional: bool
    dropout: StrictFloat
    proj_size: Count = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("input_size", "hidden_size", "num_layers"):
            checks.integer(self.name, name, getattr(self, name), 1)
        checks.number(self.name, "dropout", self.dropout, minimum=0, maximum=1)
        checks.unsupported(self.name, proj_size=self.proj_size or None)
        self.num_directions = 1 + self.bidirectional

    def compute(self, input: Floats, h: Floats, c: Floats, w: Floats) -> _Results:
        require_shape(self.name, "input", input, "T", "N", self.input_size)
        directions, hidden = 1 + self.bidirectional, self.hidden_size
        for name, state in (("h", h), ("c", c)):
            shape = directions * self.num_layers, input.shape[1], hidden
            require_shape(self.name, name, state, *shape)
        layout = recurrent.FlatLayout(
            self.input_size, hidden, self.num_layers, directions, self.has_bias
        )
        if w.numel() not in layout.sizes:
            expected = f"of {' or '.join(map(str, layout.sizes))} values"
            raise ValueError(checks.complaint(self.name, "w", expected, w))
        weights = layout.split(w, settings.device_target == "GPU")
        output, final = recurrent.run(
            recurrent.LSTM, input, (h, c), weights, directions, self.dropout
        )
        return output, *final, input.new_zeros(1, 1), input.new_zeros(1, 1)


class _Unrolled(Operator):
    def __post_init__(self) -> None:
        """Refuse the settings that MindSpore's kernels take only one value of."""
        super().__post_init__()
        given = vars(self)
        for name, only in _ONLY_CHOICES.items():
            checks.one_of(self.name, name, given.get(name, only), (only,))
        changed = [
            name for name, usual in _ONLY_DEFAULTS.items() if given.get(name, usual) != usual
        ]
        checks.unsupported(self.name, **{name: given[name] for name in changed})


_ONLY_CHOICES = {"cell_type": "LSTM", "direction": "UNIDIRECTIONAL", "activation": "tanh"}
_ONLY_DEFAULTS = {
    "cell_depth": 1,
    "use_peephole": False,
    "keep_prob": 1,
    "cell_clip": -1,
    "num_proj": 0,
    "time_major": True,
    "state_is_tuple": True,
}


class DynamicRNN(_Unrolled):
    """An LSTM whose weight is (input + hidden, 4·hidden), with the gates i, j, f, o.

    Returns (y, h, c, i, j, f, o, tanh c), each for every step. Here j is the new content.
    """

    cell_type: str = "LSTM"
    direction: str = "UNIDIRECTIONAL"
    cell_depth: int = 1
    use_peephole: bool = False
    keep_prob: Fraction = 1.0
    cell_clip: StrictFloat = -1.0
    num_proj: Count = 0
    time_major: bool = True
    activation: str = "tanh"
    forget_bias: StrictFloat = 0.0
    is_training: bool = True

    def compute(
        self,
        x: Floats,
        w: Floats,
        b: Floats,
        seq_length: Integers | None,
        init_h: Floats,
        init_c: Floats,
    ) -> _Results:
        checks.unsupported(self.name, seq_length=seq_length)
        require_shape(self.name, "x", x, "T", "N", "I")
        require_shape(self.name, "init_h", init_h, 1, x.shape[1], "H")
        require_shape(self.name, "init_c", init_c, *init_h.shape)
        h, *others = _lstm(self, x, w, b, init_h[0], init_c[0])
        return h.to(b.dtype), h.to(x.dtype), *(each.to(b.dtype) for each in others)


class BasicLSTMCell(_Unrolled):
    """One step of `DynamicRNN` on (N, input). Returns (c, h, i, j, f, o, tanh c)."""

    keep_prob: Fraction = 1.0
    forget_bias: StrictFloat = 1.0
    state_is_tuple: bool = True
    activation: Word = "tanh"

    def compute(self, x: Floats, h: Floats, c: Floats, w: Floats, b: Floats) -> _Results:
        require_shape(self.name, "x", x, "N", "I")
        require_shape(self.name, "h", h, len(x), "H")
        require_shape(self.name, "c", c, *h.shape)
        new_h, *others = (each[0] for each in _lstm(self, x[None], w, b, h, c))
        new_c, *gates = (each.to(c.dtype) for each in others)
        return new_c, new_h.to(h.dtype), *gates


def _lstm(operator: DynamicRNN | BasicLSTMCell, *inputs: torch.Tensor) -> _Results:
    x, w, b, h, c = _widened(*inputs)
    hidden = h.shape[1]
    require_shape(operator.name, "w", w, x.shape[2] + hidden, 4 * hidden)
    require_shape(operator.name, "b", b, 4 * hidden)
    return recurrent.lstm_with_gates(x, w, b, (h, c), operator.forget_bias)


class DynamicGRUV2(_Unrolled):
    """A GRU whose weights are (input, 3·hidden) and (hidden, 3·hidden). Biases may be None.

    Returns (y, h, update, reset, new, the state's term of new), each for every step. Without
    `reset_after`, the reset gate scales the state before its product with the weight.
    """

    direction: Word = "UNIDIRECTIONAL"
    cell_depth: int = 1
    keep_prob: StrictFloat = 1.0
    cell_clip: StrictFloat = -1.0
    num_proj: Count = 0
    time_major: bool = True
    activation: Word = "tanh"
    gate_order: Word = "rzh"
    reset_after: bool = True
    is_training: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.one_of(self.name, "gate_order", self.gate_order, ("rzh", "zrh"))

    def compute(
        self,
        x: Floats,
        weight_input: Floats,
        weight_hidden: Floats,
        bias_input: Floats | None,
        bias_hidden: Floats | None,
        seq_length: Integers | None,
        init_h: Floats,
    ) -> _Results:
        checks.unsupported(self.name, seq_length=seq_length)
        require_shape(self.name, "x", x, "T", "N", "I")
        require_shape(self.name, "init_h", init_h, x.shape[1], "H")
        hidden = init_h.shape[1]
        require_shape(self.name, "weight_input", weight_input, x.shape[2], 3 * hidden)
        require_shape(self.name, "weight_hidden", weight_hidden, hidden, 3 * hidden)
        given = bias_input, bias_hidden
        biases = [x.new_zeros(3 * hidden) if each is None else each for each in given]
        for bias in biases:
            require_shape(self.name, "bias", bias, 3 * hidden)
        x, h, *weights = _widened(x, init_h, weight_input, weight_hidden, *biases)
        results = recurrent.gru_with_gates(
            x, h, weights, self.gate_order == "rzh", self.reset_after
        )
        dtype = next(each for each in (*given, init_h) if each is not None).dtype
        return tuple(each.to(dtype) for each in (results[0], *results))


def _widened(*tensors: torch.Tensor) -> list[torch.Tensor]:
    dtype = torch.promote_types(tensors[0].dtype, torch.float32)
    return [each.to(dtype) for each in tensors]
