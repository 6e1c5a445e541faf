"""Attention, the Transformer, and other layers with several inputs."""

import numpy as np

from tests.parity.cases.layers import randomise
from tests.parity.expressions import BOTH, CURRENT, Expressions
from tests.parity.table import Table, flattened, normal

CASES = Table()
EPS = 1e-12  # MindSpore's CPU kernel for LayerNorm's gradient uses this, whatever is set.
CAUSAL = np.triu(np.ones((3, 3), bool), 1)
PADDING = np.array([[0, 0, 0, 1, 1], [0, 0, 0, 0, 0]], bool)


def add(name, shapes, *arguments, call=None, profiles=BOTH, **options):
    """Compare the outputs, the gradients of inputs and weights, and the weights' names."""

    def run(name, arguments, options, ms, random):
        layer = getattr(ms.nn, name)(*arguments, **options)
        names = randomise(layer, ms, random, -0.5, 0.5)
        inputs = [ms.Tensor(normal(random, *shape)) for shape in shapes]
        extra = {k: ms.Tensor(v) if np.ndim(v) else v for k, v in (call or {}).items()}
        result = layer(*inputs, **extra)
        is_tuple = isinstance(result, tuple)
        sens = ms.Tensor(normal(random, *(result[0] if is_tuple else result).shape))

        def weighted(*tensors):
            found = layer(*tensors, **extra)
            return (found[0] if is_tuple else found) * sens

        weights = ms.ParameterTuple(layer.trainable_params())
        gradients = ms.ops.GradOperation(True, True)(weighted, weights)(*inputs)
        return [*flattened((result, gradients)), names]

    CASES.add(f"attention {list(call or ())}", name, run, *arguments, profiles=profiles, **options)


add(
    "MultiheadAttention",
    [(3, 2, 4), (5, 2, 4), (5, 2, 4)],
    4,
    2,
    call={"key_padding_mask": PADDING},
)
add("MultiheadAttention", [(3, 4)] * 3, 4, 1, call={"attn_mask": CAUSAL, "need_weights": False})
add(
    "MultiheadAttention",
    [(2, 3, 4), (2, 5, 3), (2, 5, 6)],
    *(4, 2, 0.0, False, True, True, 3, 6, True),
    call={"average_attn_weights": False},
    profiles=CURRENT,
)
add("TransformerEncoderLayer", [(3, 2, 4)], 4, 2, 6, 0.0, "gelu", EPS, call={"src_mask": CAUSAL})
add(
    "TransformerDecoderLayer",
    [(2, 3, 4), (2, 5, 4)],
    4,
    2,
    6,
    0.0,
    layer_norm_eps=EPS,
    batch_first=True,
    norm_first=True,
)
# Its parts are a TransformerEncoder and a TransformerDecoder.
add(
    "Transformer",
    [(5, 2, 4), (3, 2, 4)],
    *(4, 2, 2, 1, 6, 0.0),
    layer_norm_eps=EPS,
    call={"tgt_mask": CAUSAL, "src_key_padding_mask": PADDING, "memory_key_padding_mask": PADDING},
)

compare = Expressions(
    CASES,
    f=lambda random: np.int32([[0, 0, 2, 2], [1, 1, 1, 0], [2, 1, 0, 0]]),
    at=lambda random: random.permutation(12).reshape(3, 4) % 2 + np.arange(4) * 2,
)
compare.gradients(
    CURRENT,
    """
    nn.LPPool1d(2, 3, 1)(c)  nn.LPPool2d(3, (2, 3), (1, 2), True)(x.abs())  nn.MaxUnpool1d(2)(m, at)
    nn.MaxUnpool2d((1, 2))(m[None, None], at[None, None] + T([[0], [9], [18]]), (1, 1, 3, 9))
    nn.MaxUnpool3d((1, 1, 2))(m[:, None, None], at[:, None, None])  nn.LRN(1, 2.0, 0.5, 0.75)(x)
    nn.SampledSoftmaxLoss(2, 4, 1, (k[:2], p[:, :1], p[0, :2]))(s, v, k, m)  nn.Upsample((6, 3))(x)
    nn.Upsample(None, 2.0, 'bilinear', True, True)(x)
    """,
)
compare.values(
    CURRENT,
    """
    nn.MultiFieldEmbeddingLookup(4, 4, 4, s, 'DEVICE', sparse=False)(f[::-1], m, f)
    nn.MultiFieldEmbeddingLookup(4, 4, 4, s, operator='MEAN')(f[::-1], m * b, f)
    nn.MultiFieldEmbeddingLookup(4, 4, 3, s, operator='MAX')(f[::-1], m * b, f)
    """,
)
compare.refusals(BOTH, "nn.MultiheadAttention(5, 2)  nn.SampledSoftmaxLoss(5, 4)")
