"""Recurrent layers and cells."""

import functools

import numpy as np

from tests.parity.cases.layers import BOTH, randomise
from tests.parity.table import Table, arrays, normal

CASES = Table()
STEPS, BATCH, INPUTS, HIDDEN = 4, 3, 2, 5


def results_and_gradients(ms, layer, run, inputs):
    """What `run` returns, and the gradients of a sum that every result enters."""

    def leaves(nest):
        return [x for item in nest for x in leaves(item)] if isinstance(nest, tuple) else [nest]

    def total(*inputs):
        return sum((each * (each + 1)).sum() for each in leaves(run(*inputs)))

    found = arrays([*leaves(run(*inputs)), *ms.ops.GradOperation(get_all=True)(total)(*inputs)])
    if weights := ms.ParameterTuple(layer.trainable_params()):
        found += arrays(ms.ops.GradOperation(get_by_list=True)(total, weights)(*inputs))
    return found


def recurrent_case(has_state, lengths, name, arguments, options, ms, random):
    layer = getattr(ms.nn, name)(INPUTS, HIDDEN, *arguments, **options)
    names = randomise(layer, ms, random, -0.4, 0.4)  # Beyond 2 or so, MindSpore's tanh is rough.
    if name.endswith("Cell"):
        shape, leading = (BATCH,), ()
    else:
        shape = (BATCH, STEPS) if layer.batch_first else (STEPS, BATCH)
        leading = (layer.num_layers * (1 + layer.bidirectional),)
    states = has_state * (2 if name.startswith("LSTM") else 1)
    shapes = [(*shape, INPUTS), *[(*leading, BATCH, HIDDEN)] * states]
    rest = () if lengths is None else (ms.Tensor(np.int32(lengths)),)

    def run(x, *state):
        return layer(x, state[0] if states == 1 else state or None, *rest)

    inputs = [ms.Tensor(normal(random, *each)) for each in shapes]
    return [*results_and_gradients(ms, layer, run, inputs), names]


def recurrent(name, *arguments, state=True, lengths=None, **options):
    run = functools.partial(recurrent_case, state, lengths)
    CASES.add(f"state={state} lengths={lengths}", name, run, *arguments, **options)


for kind in ("RNN", "LSTM", "GRU"):
    recurrent(kind, state=False, profiles=BOTH)
    recurrent(kind, 2, bidirectional=True, profiles=BOTH)
    recurrent(kind, 2, False, True, 0.5)
    recurrent(kind, lengths=[2, 0, 9])
    recurrent(kind, 2, batch_first=True, bidirectional=True, lengths=[4, 1, 3])
    recurrent(kind, has_bias=False, bidirectional=True, state=False, lengths=[2, 3, 1])
    recurrent(f"{kind}Cell", profiles=BOTH)
    recurrent(f"{kind}Cell", False)
recurrent("RNN", nonlinearity="relu")
recurrent("RNN", nonlinearity="relu", bidirectional=True, lengths=[4, 1, 3])
recurrent("RNNCell", True, "relu")


def flat_weight_case(name, arguments, options, ms, random):
    """MindSpore 1's `LSTMCell` was one layer of the operator `LSTM`, which 2.x still has."""
    has_bias, bidirectional = arguments
    if ms.__name__ == "mindspore":
        operator = ms.ops.LSTM(INPUTS, HIDDEN, 1, has_bias, bidirectional, 0.0)
    else:
        operator = ms.nn.LSTMCell(INPUTS, HIDDEN, has_bias, False, 0.0, bidirectional)
    directions = 1 + bidirectional
    size = directions * 4 * HIDDEN * (INPUTS + HIDDEN + has_bias)
    shapes = [(STEPS, BATCH, INPUTS), *[(directions, BATCH, HIDDEN)] * 2, (size, 1, 1)]
    inputs = [ms.Tensor(normal(random, *each) / 2) for each in shapes]
    return results_and_gradients(ms, ms.nn.Cell(), lambda *x: tuple(operator(*x)[:3]), inputs)


for flags in ((True, False), (True, True), (False, True)):
    CASES.add("flat", "LSTMCell", flat_weight_case, *flags, profiles=BOTH)
