"""Losses and the LSTM, as operators."""

import numpy as np

from tests.parity.expressions import BOTH, CLASSIC, CURRENT, Expressions
from tests.parity.table import Table, normal

CASES = Table()
compare = Expressions(
    CASES,
    seq=lambda random: normal(random, 5, 2, 4),
    at=lambda random: np.int64([[0, 0], [0, 1], [0, 2], [1, 0], [1, 1]]),
    labels=lambda random: np.int32([1, 1, 0, 2, 3]),
    steps=lambda random: np.int32([5, 3]),
    targets=lambda random: np.int32([[1, 1, 2], [3, 0, 0]]),
    state=lambda random: normal(random, 4, 2, 2),
    flat=lambda random: normal(random, 224, 1, 1) / 2,
)
SOFT = "T(np.linspace(0, 1, 12, dtype='f').reshape(3, 4))"
WEIGHT = "T([1.0, 2.0, 0.5, 3.0], ms.float32)"

compare.gradients(
    BOTH,
    f"""
    ops.SigmoidCrossEntropyWithLogits()(m * 9, {SOFT})  ops.SmoothL1Loss(0.5)(m, n)
    ops.smooth_l1_loss(m, n, 2.0, 'mean')  ops.SparseSoftmaxCrossEntropyWithLogits()(m, k)
    ops.BinaryCrossEntropy()(u, {SOFT}, None)  ops.binary_cross_entropy(u, {SOFT}, {SOFT}, 'sum')
    ops.BCEWithLogitsLoss('none')(m, {SOFT}, {WEIGHT}, {WEIGHT})
    ops.binary_cross_entropy_with_logits(m, {SOFT}, {SOFT}, {WEIGHT})
    ops.NLLLoss()(m, k, {WEIGHT})  ops.NLLLoss('none')(m, k, {WEIGHT})
    ops.KLDivLoss('batchmean')(m, {SOFT})  ops.kl_div(m, {SOFT}, 'none')
    ops.cross_entropy(m, k)  ops.cross_entropy(m, k, {WEIGHT}, 0, 'sum')  ops.cross_entropy(m, u)
    ops.cross_entropy(m, k, label_smoothing=0.2)  ops.nll_loss(m, k, label_smoothing=0.2)
    ops.nll_loss(c, T([[0, 1, 2, 1]] * 2, ms.int32), reduction='none')
    ops.mse_loss(m, v)  ops.l1_loss(m, n, 'sum')  ops.huber_loss(m, n, 'none', 0.5)
    ops.hinge_embedding_loss(m, b.astype('float32') * 2 - 1, 0.5)  ops.cosine_similarity(m, n, -1)
    ops.margin_ranking_loss(m, n, b.astype('float32') * 2 - 1, 0.5)
    ops.cosine_embedding_loss(m, n, T([1, -1, -1], ms.int32), -0.5)
    ops.multilabel_soft_margin_loss(m, u, reduction='none')
    ops.multi_margin_loss(m, k.astype(ms.int64), 2, 1, {WEIGHT})
    ops.gaussian_nll_loss(m, n, p, True)
    ops.CTCLoss()(seq, at, labels, steps)  ops.CTCLoss(True)(seq, at, labels, steps)
    ops.CTCLoss(ctc_merge_repeated=False)(seq, at, labels, steps)
    ops.CTCLossV2()(ops.log_softmax(seq), targets, (5, 3), (3, 1))
    ops.LSTM(4, 2, 1, False, False, 0.0)(seq, state[:1], state[1:2], flat[:48])[:3]
    """,
)
compare.gradients(
    CURRENT,
    """
    ops.LSTM(4, 2, 1, True, True, 0.0)(seq, state[:2], state[2:], flat[:112])[:3]
    ops.LSTM(2, 2, 2, True, False, 0.0)(seq[..., :2], state[:2], state[2:], flat[:80])[:3]
    """,
)
compare.values(
    BOTH,
    f"""
    ops.SparseSoftmaxCrossEntropyWithLogits(True)(m, k)  ops.mse_loss(i, j)
    ops.SmoothL1Loss()(h, h * 2)  ops.CTCGreedyDecoder()(seq, steps)
    ops.ctc_greedy_decoder(seq, steps, False)  ops.nll_loss(m, k, {WEIGHT}, 0, 'mean', 0.3)
    ops.ctc_loss(ops.log_softmax(seq), targets, steps, T([3, 1], ms.int32))
    """,
)
compare.refusals(
    BOTH,
    """
    ops.BinaryCrossEntropy('all')  ops.SigmoidCrossEntropyWithLogits()(m, v)  ops.CTCLoss(1)
    ops.NLLLoss()(m, v[:3], v)  ops.SparseSoftmaxCrossEntropyWithLogits()(m, j)
    ops.LSTM(0, 2, 1, True, False, 0.0)  ops.LSTM(4, 2, 1, True, False, 2.0)
    """,
)
compare.refusals(CLASSIC, "ops.SmoothL1Loss(-1.0)  ops.SmoothL1Loss()(m, v)")
