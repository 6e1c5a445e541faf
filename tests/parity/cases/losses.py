import functools

import numpy as np

from tests.parity.table import Table, arrays, normal

CASES = Table()
BOTH = ("classic", "current")


def loss_case(labels, name, arguments, options, ms, random):
    options = {k: ms.Tensor(np.float32(v)) if "weight" in k else v for k, v in options.items()}
    loss = getattr(ms.nn, name)(*arguments, **options)
    logits = random.uniform(0.05, 0.95, (4, 3)) if name == "BCELoss" else normal(random, 4, 3)
    target = random.uniform(size=(4, 3)).astype(np.float32) if labels is None else np.int32(labels)
    inputs = ms.Tensor(logits.astype(np.float32)), ms.Tensor(target)
    return arrays([loss(*inputs), ms.ops.GradOperation()(loss)(*inputs)])


def loss(labels, name, *arguments, **options):
    CASES.add(f"loss {labels}", name, functools.partial(loss_case, labels), *arguments, **options)


CLASSES = [0, 2, 1, 2]
loss(None, "SoftmaxCrossEntropyWithLogits", profiles=BOTH)
for reduction in ("none", "mean", "sum"):
    loss(CLASSES, "SoftmaxCrossEntropyWithLogits", True, reduction, profiles=BOTH)
    loss(CLASSES, "CrossEntropyLoss", weight=[1, 2, 3], ignore_index=1, reduction=reduction)
loss([0, -1, 1, 2], "SoftmaxCrossEntropyWithLogits", True, profiles=BOTH)
loss(CLASSES, "CrossEntropyLoss", label_smoothing=0.2)
loss(CLASSES, "NLLLoss", weight=[1, 2, 3])
for plain in ("CrossEntropyLoss", "MSELoss", "L1Loss", "SmoothL1Loss", "BCELoss"):
    loss(None, plain)
loss(None, "SmoothL1Loss", 0.3, "sum")
loss(None, "BCEWithLogitsLoss", weight=[1, 2, 3], pos_weight=[3, 1, 2])
for plain in ("MSELoss", "SmoothL1Loss", "BCEWithLogitsLoss", "CrossEntropyLoss"):
    loss(None, plain, profiles=("classic",))
loss(None, "BCEWithLogitsLoss")

# How to draw an input of each kind.
DRAWS = {
    "x": lambda random, shape: normal(random, *shape),
    "share": lambda random, shape: random.uniform(0.05, 1, shape).astype(np.float32),
    "sign": lambda random, shape: random.choice(np.float32([-1, 1]), shape),
    "bit": lambda random, shape: random.choice(np.float32([0, 0.5, 1]), shape),
    "count": lambda random, shape: random.randint(0, 5, shape).astype(np.float32),
    "class": lambda random, shape: random.randint(0, 3, shape).astype(np.int64),
    "wrapping": lambda random, shape: random.randint(-3, 3, shape).astype(np.int32),
}


def general_case(kinds, name, arguments, options, ms, random):
    """The loss, and its gradient for each input of the kind "x", and for the first."""
    options = {k: ms.Tensor(np.float32(v)) if "weight" in k else v for k, v in options.items()}
    loss = getattr(ms.nn, name)(*arguments, **options)
    inputs = [ms.Tensor(DRAWS[kind](random, shape)) for kind, *shape in kinds]
    wanted = tuple(i for i, (kind, *_) in enumerate(kinds) if kind == "x" or not i)
    return arrays([loss(*inputs), *(ms.grad(loss, position)(*inputs) for position in wanted)])


def general(kinds, name, *arguments, **options):
    CASES.add(f"loss {kinds}", name, functools.partial(general_case, kinds), *arguments, **options)


X, SIGNS, SHARES, MAPS = ("x", 4, 3), ("sign", 4, 3), ("share", 4, 3), (2, 3, 2, 4)
general([X, ("x", 3)], "MAELoss")
general([X, X], "RMSELoss")
general([X, X], "HuberLoss")
general([X, ("x", 4, 1)], "HuberLoss", "none", 0.4)
for reduction in ("none", "mean", "sum", "batchmean"):
    general([X, ("bit", 4, 3)], "KLDivLoss", reduction)
for options in ({}, {"reduction": "none"}):
    general([X, SIGNS], "HingeEmbeddingLoss", 0.5, **options)
    general([X, X, SIGNS], "MarginRankingLoss", 0.3, **options)
    general([X, X, ("sign", 4)], "CosineEmbeddingLoss", -0.2, **options)
    general([X, ("bit", 4, 3)], "MultiLabelSoftMarginLoss", weight=[1, 2, 3], **options)
    general([X, ("class", 4)], "MultiMarginLoss", **options)
    general([X, ("class", 4, 1)], "FocalLoss", **options)
    general([("x", *MAPS), ("share", *MAPS)], "FocalLoss", weight=[1, 2, 3], gamma=0.5, **options)
    general([X, ("count", 4, 3)], "PoissonNLLLoss", **options)
    general([X, X, ("share", 4)], "GaussianNLLLoss", **options)
general([X, SIGNS], "HingeEmbeddingLoss")
general([X, X, SIGNS], "MarginRankingLoss")
general([("x", 4, 3, 2), ("x", 4, 3, 2), ("sign", 4, 2)], "CosineEmbeddingLoss")
general([X, ("class", 4)], "MultiMarginLoss", 2, 0.7, "sum", weight=[1, 2, 3])
general([("x", *MAPS), ("wrapping", 2, 1, 2, 4)], "FocalLoss", weight=[1, 2, 3], reduction="none")
general([SHARES, ("count", 4, 3)], "PoissonNLLLoss", False, True)
general([X, X, SHARES], "GaussianNLLLoss", full=True, eps=0.3)
general([SHARES, ("bit", 4, 3)], "DiceLoss")
general([SHARES, SHARES], "DiceLoss", 0.5)
general([("x", *MAPS), ("bit", *MAPS)], "MultiClassDiceLoss")
general(
    [X, SHARES],
    "MultiClassDiceLoss",
    weights=[[1, 4], [2, 5], [3, 6]],
    ignore_indiex=1,
    activation="sigmoid",
)


def ctc_case(name, arguments, options, ms, random):
    loss = ms.nn.CTCLoss(*arguments, **options)
    scores = normal(random, 6, 3, 5)
    log_probs = ms.Tensor(scores - np.log(np.exp(scores).sum(2, keepdims=True)))
    rest = [
        ms.Tensor(np.int32(x)) for x in ([[1, 1, 2], [3, 2, 0], [2, 0, 0]], [6, 4, 5], [3, 2, 1])
    ]
    return arrays([loss(log_probs, *rest), ms.ops.GradOperation()(loss)(log_probs, *rest)])


for reduction in ("none", "mean", "sum"):
    CASES.add("ctc", "CTCLoss", ctc_case, 4, reduction)
