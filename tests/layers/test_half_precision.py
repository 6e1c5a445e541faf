"""Every family runs in 16 bits on the CPU, forward and backward, and stays near float32."""

import copy

import pytest
import torch
from torch.utils._pytree import tree_leaves

from labkit import Tensor, nn
from tests.devices import on_device

SEQUENCES, IMAGES, VOLUMES, ROWS = (2, 4, 6), (2, 4, 4, 6), (2, 4, 3, 4, 6), (4, 3)
CLASSES, SIGNS = torch.tensor([0, 2, 1, 2]), torch.tensor([1, -1, -1, 1])
PLAIN = """ReLU ReLU6 LeakyReLU PReLU ELU CELU SeLU GELU FastGelu SiLU Mish HSwish HSigmoid
    LogSigmoid Sigmoid Tanh Softsign Tanhshrink Hardtanh SoftShrink HShrink Softmax LogSoftmax
    Softmin Softmax2d GLU Dropout2d"""
PAIRED = """MSELoss L1Loss MAELoss RMSELoss HuberLoss SmoothL1Loss BCEWithLogitsLoss KLDivLoss
    SoftMarginLoss MultiLabelSoftMarginLoss HingeEmbeddingLoss DiceLoss MultiClassDiceLoss
    FocalLoss PoissonNLLLoss CrossEntropyLoss SoftmaxCrossEntropyWithLogits"""


def cases():
    """Yield (class name, arguments, inputs), where a shape stands for floating-point input."""
    for axes, shape in enumerate((SEQUENCES, IMAGES, VOLUMES), 1):
        for name in ("Conv{}d", "Conv{}dTranspose"):
            yield name.format(axes), (4, 2, 2, 2), [shape]
        for name in ("MaxPool{}d", "AvgPool{}d"):
            yield name.format(axes), (2, 1, "same"), [shape]
        for name in ("AdaptiveAvgPool", "AdaptiveMaxPool", "ReflectionPad", "ReplicationPad"):
            yield f"{name}{axes}d", (2,), [shape]
        for name in ("BatchNorm{}d", "InstanceNorm{}d"):
            yield name.format(axes), (4,), [shape]
        yield f"ConstantPad{axes}d", (1, 0.5), [shape]
    yield from ((name, (0.0,) * (name == "Dropout2d"), [IMAGES]) for name in PLAIN.split())
    yield from ((name, (), [ROWS, ROWS]) for name in PAIRED.split())
    for name in ("RNN", "GRU", "LSTM"):
        yield name, (6, 3, 2), [SEQUENCES]
        yield name, (6, 3, 1, True, True, 0.0, True), [SEQUENCES, None, torch.tensor([4, 2])]
        yield f"{name}Cell", (3, 2), [ROWS]
    yield "LSTMCell", (6, 3, True, False), [SEQUENCES, (1, 4, 3), (1, 4, 3), (120, 1, 1)]
    yield "Dense", (6, 2), [SEQUENCES]
    yield "GroupNorm", (2, 4), [IMAGES]
    yield "LayerNorm", ((6,),), [IMAGES]
    yield "RReLU", (0.25, 0.25), [IMAGES]
    yield "Threshold", (0, 2), [IMAGES]
    yield "PixelShuffle", (2,), [IMAGES]
    yield "Unfold", [(1, 2, 2, 1)] * 3, [IMAGES]
    yield "Pad", (((1, 2), (2, 0)), "SYMMETRIC"), [ROWS]
    yield "Embedding", (3, 2, False, "ones"), [CLASSES]
    yield "EmbeddingLookup", (3, 2, "ones", "CPU", "batch_slice", None, 1.0), [CLASSES]
    weight = Tensor([1.0, 2.0, 3.0])
    yield "NLLLoss", (weight,), [ROWS, CLASSES]
    yield "FocalLoss", (weight,), [ROWS, CLASSES[:, None]]
    yield "MultiMarginLoss", (2, 1.0, "mean", weight), [ROWS, CLASSES]
    yield "SoftmaxCrossEntropyWithLogits", (True,), [ROWS, CLASSES]
    yield "CosineEmbeddingLoss", (), [ROWS, ROWS, SIGNS]
    yield "MarginRankingLoss", (), [(4,), (4,), SIGNS]
    yield "TripletMarginLoss", (), [ROWS] * 3
    yield "GaussianNLLLoss", (), [ROWS, ROWS, torch.ones(ROWS)]
    yield "CTCLoss", (), [(5, 2, 3), torch.tensor([[1, 2], [2, 2]]), (5, 4), (2, 1)]


def outputs_and_gradients(layer, inputs, drawn, dtype):
    layer, (inputs, drawn) = copy.deepcopy(layer).to(dtype), on_device((inputs, drawn))
    floats = {index: values.to(dtype).requires_grad_() for index, values in drawn.items()}
    outputs = tree_leaves(layer(*(floats.get(index, x) for index, x in enumerate(inputs))))
    total = sum((y.flatten().cpu() * torch.arange(y.numel()).cos()).sum() for y in outputs)
    sources = [*floats.values(), *(p for p in layer.parameters() if p.requires_grad)]
    return [*outputs, *torch.autograd.grad(total, sources, materialize_grads=True)]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("name", "arguments", "inputs"), list(cases()))
def test_results_keep_the_type_and_stay_near(name, arguments, inputs, dtype):
    layer = getattr(nn, name)(*arguments).set_train().to(dtype)
    shapes = inputs[:1] if name == "CTCLoss" else inputs  # Its other tuples are lengths.
    drawn = {i: torch.randn(x).to(dtype) for i, x in enumerate(shapes) if isinstance(x, tuple)}
    exact = outputs_and_gradients(layer, inputs, drawn, torch.float32)
    for found, wanted in zip(
        outputs_and_gradients(layer, inputs, drawn, dtype), exact, strict=True
    ):
        assert found.dtype is dtype
        assert (found - wanted).norm() <= 8 * torch.finfo(dtype).eps * (wanted.norm() + 1)


@pytest.mark.parametrize("kind", [nn.BatchNorm2d, nn.InstanceNorm2d])
def test_half_precision_input_meets_float32_statistics(kind):
    layer, x = kind(4).set_train(), on_device(300 * torch.randn(IMAGES)).half().requires_grad_()
    output = layer(x)
    torch.testing.assert_close(output, kind(4).set_train()(x.float()).half())
    assert torch.autograd.grad(output.sum(), x)[0].isfinite().all()
    assert 1000 < layer.moving_variance.min().item() < torch.inf


def test_the_sums_of_dice_do_not_overflow():
    ones = torch.ones(100_000, dtype=torch.float16)
    assert nn.DiceLoss()(ones / 2, ones).item() == pytest.approx(1 - 1 / 1.25, abs=1e-3)
