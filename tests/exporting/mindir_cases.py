"""What is written to MINDIR in the tests. Between them, the cases use every translation."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F

from labkit import Parameter, Tensor, amp, models, nn, ops

from .networks import images


def _torchs(function):
    class Module(torch.nn.Module):
        def forward(self, x):
            return function(x)

    return Module


def _with_random_statistics(layer):
    for parameter in layer.get_parameters():
        parameter.set_data(ops.rand(*parameter.shape) + 0.5)
    return layer


def _parts(*builds):
    class Each(nn.Cell):
        def __init__(self):
            super().__init__()
            self.parts = nn.CellList([build() for build in builds])

        def construct(self, x):
            return tuple(part(x) for part in self.parts)

    return Each


_UNARY = "relu sigmoid tanh exp neg abs erf sin cos floor sign round square"
_ACTIVATIONS = "hardswish hardsigmoid silu relu6 hardtanh gelu elu softplus mish"

# Each is given images of the shape (N, 4, 9, 9).
OPERATORS = {
    "unary": _torchs(lambda x: tuple(getattr(torch, name)(x) for name in _UNARY.split())),
    "roots": _torchs(lambda x: ((y := x * x + 1).log(), y.sqrt(), y.rsqrt(), 1 / y, 2**x, y**0.3)),
    "activations": _torchs(lambda x: tuple(getattr(F, name)(x) for name in _ACTIVATIONS.split())),
    "slopes": _parts(partial(nn.LeakyReLU, 0.1), partial(nn.LeakyReLU, 3.0), partial(nn.PReLU, 4)),
    "arithmetic": _torchs(
        lambda x: (1 - x, x.sub(x.exp(), alpha=2), x // 0.3, x.maximum(x[:, :1]), x.minimum(-x))
    ),
    "clamps": _torchs(lambda x: (x.clamp(-0.2, 0.3), x.clamp(max=0.1), x.clamp_min(0.5))),
    "comparisons": _torchs(
        lambda x: (x < 0, x <= 0.1, x > -x, x >= 1, x.int() == 0, x.int() != 0.5)
    ),
    "logic": _torchs(
        lambda x: ((a := x > 0) & (b := x < 1), a | b, ~a, a.logical_and(x), a.any(1), a.all(1))
    ),
    "choices": _torchs(lambda x: (torch.where(x > 0, x, 0.5), x.masked_fill(x[:, :1] > 0, 2))),
    "types": _torchs(lambda x: (x.half().float(), x.long() + 0.5, (x > 0) * 2, x.int() * 3)),
    "fills": _torchs(lambda x: (torch.ones_like(x), torch.full_like(x, 3), x.clone().zero_())),
    "in place": _torchs(lambda x: (y := x + 1, y.view(x.shape[0], -1).relu_(), y.mul_(2))[2]),
    "constants": _torchs(
        lambda x: (
            x * torch.arange(9).to(x.device) + torch.eye(9).index_fill(0, _ZERO, 2).to(x.device)
        )
    ),
    "shapes": _torchs(
        lambda x: (x.flatten(1), x[:, None], x.permute(0, 3, 1, 2), x.mT, x[:, :1].expand_as(x))
    ),
    "slices": _torchs(lambda x: (x[:, 1:3], x[..., ::2], x[:, -1], x[:, 2, :-3], *x.chunk(2, 2))),
    "joins": _torchs(lambda x: (torch.cat([x, x.int()], 1), torch.stack(x.unbind(1), -1))),
    "padding": _torchs(lambda x: (F.pad(x, (1, 0, 2, 3), value=0.5), F.pad(x, (-1, 2, 1, -3)))),
    "mirrors": _torchs(
        lambda x: tuple(F.pad(x, (1, 0, 2, 3), mode) for mode in ("reflect", "replicate"))
    ),
    "tiles": _torchs(
        lambda x: (x.repeat(1, 2, 1, 3), F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 3))
    ),
    "sums of bools": _torchs(lambda x: ((x > 1) + (x < 0), torch.ones_like(x > 0))),
    "flips": _torchs(lambda x: x.flip(1, -1)),
    "extremes": _torchs(lambda x: (*x.max(1), *x.max(-1, True), *x.aminmax(dim=2))),
    "one axis": _parts(
        lambda: nn.SequentialCell(_torchs(lambda x: x.flatten(2))(), nn.Conv1d(4, 3, 4, 2))
    ),
    "picks": _torchs(
        lambda x: (
            x.index_select(2, _ZERO.to(x.device)),
            x.gather(1, x.argmax(1, keepdim=True)),
            F.embedding(x.argmax(-1), torch.eye(9, device=x.device)),
        )
    ),
    "reductions": _torchs(
        lambda x: (x.sum((1, 2)), x.mean(-1, True), x.amax(1), x.amin((2, 3)), x.logsumexp(1))
    ),
    "softmax": _torchs(lambda x: (x.softmax(1), x.log_softmax(-1))),
    "products": _torchs(
        lambda x: (x @ x.mT, x @ torch.eye(9, device=x.device)[:, :3], F.normalize(x))
    ),
    "convolutions": _parts(
        partial(nn.Conv2d, 4, 6, (2, 3), 2, has_bias=True),
        partial(nn.Conv2d, 4, 4, 3, pad_mode="pad", padding=2, dilation=2, group=4),
        partial(nn.Conv2d, 4, 6, 3, (1, 2), "pad", (0, 1, 2, 0), group=2),
        partial(nn.Conv2dTranspose, 4, 3, 3, 2, has_bias=True),
    ),
    "norms": _parts(
        lambda: _with_random_statistics(nn.BatchNorm2d(4)),
        lambda: nn.SequentialCell(nn.Flatten(), _with_random_statistics(nn.BatchNorm1d(324))),
        lambda: _with_random_statistics(nn.LayerNorm((9,))),
        lambda: _with_random_statistics(nn.GroupNorm(2, 4)),
        _torchs(lambda x: F.batch_norm(x.flatten(2), x.new_ones(4), x.new_ones(4))),
    ),
    "pooling": _torchs(
        lambda x: (
            F.max_pool2d(x, 2),
            F.max_pool2d(x - 9, 3, 2, 1),
            F.max_pool2d(x, (2, 4), ceil_mode=True),
            F.avg_pool2d(x, 2),
            F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
            F.avg_pool2d(x, 4, 2, 1, ceil_mode=True),
            F.adaptive_avg_pool2d(x, 1),
            F.adaptive_avg_pool2d(x, (4, 2)),
        )
    ),
    "same pooling": _parts(
        partial(nn.MaxPool2d, 2, 2, "same"), partial(nn.AvgPool2d, 2, 2, "same")
    ),
    "resizing": _torchs(
        lambda x: (
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, (13, 5)),
            F.interpolate(x, (13, 5), mode="bilinear"),
            F.interpolate(x, (13, 5), mode="bilinear", align_corners=True),
        )
    ),
}
_ZERO = torch.tensor([0])


def _step(net, optimizer, **loss):
    with_loss = nn.WithLossCell(net, nn.SoftmaxCrossEntropyWithLogits(reduction="mean", **loss))
    return nn.TrainOneStepCell(with_loss, optimizer(net.trainable_params())).set_train()


def _small_resnet():
    return models.resnet18(10, in_channels=1, width=1 / 16, zero_init_residual=False)


def _scaled_step():
    net, scale = models.LeNet5(), amp.FixedLossScaleManager(64, drop_overflow_update=False)
    optimizer = nn.SGD(net.trainable_params(), 0.01, loss_scale=64.0)
    loss_fn = nn.MSELoss()
    return amp.build_train_network(net, optimizer, loss_fn, loss_scale_manager=scale).set_train()


class Swap(nn.Cell):
    """Returns one weight's old value, and gives it the other's."""

    def __init__(self):
        super().__init__()
        self.a, self.b = Parameter(Tensor([1.0, 2.0])), Parameter(Tensor([3.0, 4.0]))

    def construct(self, x, label):
        old = self.a.value()
        ops.assign(self.a, self.b)
        ops.assign(self.b, old + label.mean())
        return old


class Dropping(nn.Cell):
    """Returns the share that dropout keeps, and the share that two masks keep, in sixteenths."""

    def __init__(self):
        super().__init__()
        self.calls = Parameter(Tensor(0.0))

    def construct(self, x, label):
        ops.assign_add(self.calls, 1.0)
        one, other = (ops.dropout(x * 0 + 0.75, 0.25) for _ in range(2))
        return (one.mean() * 16).round(), ((one * other).mean() * 16).round()


def _pooling_step():
    def pool(x):
        wide = F.avg_pool2d(x[:, 1:3], 3, 2, 1, count_include_pad=False)
        return (
            F.avg_pool2d(wide * x[:, -1, None, ::2, 8:24].detach(), 4).flatten(1) * x[:, 0, 1, :1]
        )

    net = nn.SequentialCell(nn.Conv2d(1, 4, 3), _torchs(pool)(), nn.Dense(32, 10))
    return _step(net, partial(nn.SGD, learning_rate=1.0))


def _down_and_up_step():
    net = nn.SequentialCell(
        nn.Conv2d(1, 4, 1),
        nn.Conv2d(4, 4, 3, 2, group=4),
        nn.MaxPool2d(3, 2, "same"),
        nn.Conv2dTranspose(4, 2, 3, 2, has_bias=True),
        nn.Flatten(),
        nn.Dense(512, 10),
    )
    return _step(net, partial(nn.SGD, learning_rate=0.3))


class Overflowing(nn.Cell):
    """A step with a dynamic scale, whose first gradient is not a number in one place."""

    def __init__(self):
        super().__init__()
        self.calls = Parameter(Tensor(-1.0), requires_grad=False)
        net = nn.SequentialCell(nn.Flatten(), nn.Dense(1024, 10))
        parts = nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params(), 0.1)
        self.step = nn.TrainOneStepWithLossScaleCell(
            *parts, nn.DynamicLossScaleUpdateCell(64, 2, 2)
        )

    def construct(self, x, label):
        spoilt = label + (self.calls + (ops.arange(10) != 4)).sqrt()
        ops.assign_add(self.calls, 1.0)
        loss, overflow, scale = self.step(x, spoilt)
        return ops.where(overflow, 0.0, loss), overflow, scale


def labelled(rows, seed, is_sparse=False):
    labels = np.random.default_rng(seed).integers(0, 10, rows).astype(np.int32)
    (x,) = images(1, 32, rows + seed)
    return x[:rows], labels if is_sparse else np.eye(10, dtype="f")[labels]


def _decayed(parameters):
    return nn.Momentum(parameters, [0.02, 0.01, 0.005, 0.001], 0.9, 0.01, use_nesterov=True)


# (the step, whether its labels are class numbers)
STEPS = {
    "LeNet, Adam": (lambda: _step(models.LeNet5(), nn.Adam), False),
    "LeNet, a schedule": (lambda: _step(models.LeNet5(), _decayed, sparse=True), True),
    "LeNet, a fixed scale": (_scaled_step, False),
    "ResNet": (lambda: _step(_small_resnet(), partial(nn.SGD, learning_rate=1e-4)), False),
    "swap": (Swap, False),
    "down and up": (_down_and_up_step, False),
    "dropout": (Dropping, False),
    "pooling and slices": (_pooling_step, False),
    "a dynamic scale": (Overflowing, False),
}
