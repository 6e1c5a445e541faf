"""Every planted fault is named with its layer, and a healthy run has no finding."""

import itertools

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import amp, nn, ops
from labkit.analysis import GradientRecorder
from labkit.common.initializer import Normal
from tests.analysis import networks
from tests.analysis.networks import Block, adam, images, mlp, momentum, train

PLACES = pytest.mark.parametrize(("depth", "at"), [(1, 1), (3, 2), (8, 1), (8, 6)])


def named(recorder, *kinds):
    return [(f.kind, f.layer) for f in recorder.findings if not kinds or f.kind in kinds]


def from_step(number, fault):
    steps = itertools.count(1)
    return lambda x: fault(x) if torch.is_grad_enabled() and next(steps) >= number else x


class Vigilant(GradientRecorder):
    """Remembers what it would have shown at any time."""

    ever = frozenset()

    def on_train_step_end(self, run_context):
        super().on_train_step_end(run_context)
        self.ever |= set(map(str, self.findings))


def warmed_up(net):
    return nn.AdamWeightDecay(net.trainable_params(), nn.WarmUpLR(1e-3, 10))


HEALTHY = {
    "convolutional": (networks.Convolutional, momentum(0.05), {}),
    "residual": (networks.residual, momentum(), {}),
    "deep residual from zero": (lambda: networks.residual(8, "zeros"), momentum(), {}),
    "LSTM": (networks.Recurrent, adam(0.01), {}),
    "GRU": (lambda: networks.Recurrent(nn.GRU), adam(0.01), {}),
    "unrolled": (networks.Unrolled, adam(), {}),
    "attention": (networks.Attention, warmed_up, {}),
    "functional": (networks.Functional, adam(), {}),
    "gated": (networks.Gated, adam(), {}),
    "frozen": (networks.frozen_body, adam(0.01), {}),
    "deep ReLU": (lambda: mlp(10), adam(), {}),
    "shallow sigmoid": (lambda: mlp(2, nn.Sigmoid, None), adam(0.01), {}),
    "tanh": (lambda: mlp(4, nn.Tanh, "XavierUniform"), momentum(), {}),
    "dynamic scale": (networks.residual, momentum(), {"amp_level": "O2"}),
    "summed loss": (lambda: mlp(2), momentum(1e-3), {"loss": nn.CrossEntropyLoss(reduction="sum")}),
    "LARS": (lambda: mlp(2), lambda net: nn.LARS(momentum(2.0)(net)), {}),
}


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 9))]
)
@pytest.mark.parametrize("every", [None, 1])
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_has_no_finding_at_any_time(name, every, seed):
    lk.set_seed(seed)
    build, optimizer, options = HEALTHY[name]
    recorder, model = train(build(), optimizer, 2 if every else 6, Vigilant(every), **options)
    assert (recorder.findings, recorder.ever) == ([], set())
    losses = model.history.loss
    assert every or losses.tail(20).mean() < 0.8 * losses.head(3).mean()


def test_a_perfect_fit_and_a_confident_output_are_healthy():
    x = np.float32([[-3], [3]] * 16)
    net = nn.SequentialCell(nn.Dense(1, 16), nn.ReLU(), nn.Dense(16, 1), nn.Sigmoid())
    loss = nn.BCELoss(reduction="mean")
    recorder, model = train(net, adam(0.1), 400, data=(x, np.float32(x > 0)), loss=loss)
    assert model.history.loss.iloc[-1] < 1e-5
    assert recorder.findings == []


@PLACES
def test_a_layer_that_gives_nan_at_once(depth, at):
    recorder, _ = train(mlp(depth, after={at: lambda x: (x - 1).log()}))
    assert named(recorder) == [("non_finite", "extra")]
    assert recorder.findings[0].step == 1


@PLACES
@pytest.mark.parametrize("level", ["O0", "O2"])
def test_an_infinity_on_a_step_that_is_not_sampled(depth, at, level):
    net = mlp(depth, after={at: from_step(33, lambda x: x + np.inf)})
    (finding,) = train(net, amp_level=level)[0].findings
    assert (finding.kind, finding.layer, finding.step) == ("non_finite", "extra", 33)
    assert "The output of extra (Apply) holds NaN or infinity" in finding.message


@PLACES
@pytest.mark.parametrize("level", ["O0", "O2"])
@pytest.mark.filterwarnings("ignore:.*overflowed")
def test_a_backward_pass_that_gives_nan(depth, at, level):
    net = mlp(depth, nn.Tanh, after={at: lambda x: (x - x).sqrt() + x})
    (finding,) = train(net, amp_level=level)[0].findings
    assert (finding.kind, finding.layer) == ("non_finite", "extra")
    assert "backward pass" in finding.message


def test_nan_from_the_data_the_weights_the_loss_and_a_blocks_own_code():
    def only(*arguments, **options):
        (finding,) = train(*arguments, **options)[0].findings
        assert finding.kind == "non_finite"
        return finding.layer, finding.message

    x, y = (array.copy() for array in images())
    x[100, 0, 3, 3] = np.nan
    layer, message = only(networks.Attention(), data=(x, y))
    assert (layer, "The input of the network" in message) == ("", True)

    net = networks.residual()
    net.block2.conv1.weight[0, 0, 0, 0] = np.nan
    layer, message = only(net)
    assert (layer, "The weights of" in message) == ("block2.conv1", True)

    layer, message = only(mlp(2), loss=lambda scores, labels: scores.log().mean())
    assert (layer, "but the loss" in message) == ("", True)

    net = mlp(3)
    net.block2.construct = lambda x: net.block2.act(net.block2.fc(x).log())
    layer, message = only(net)
    assert (layer, "between its parts" in message) == ("block2", True)


@pytest.mark.filterwarnings("ignore:.*overflowed")
def test_a_fixed_scale_that_always_overflows():
    manager = amp.FixedLossScaleManager(2**30)
    (finding,) = train(mlp(2), amp_level="O2", loss_scale_manager=manager)[0].findings
    assert "Lower the loss scale" in finding.message


@PLACES
def test_huge_initial_weights(depth, at):
    net = mlp(depth)
    net[at].fc.weight = net[at].fc.weight * 1e5
    assert named(train(net)[0], "exploding") == [("exploding", f"block{at}.fc")]


@pytest.mark.parametrize("depth", [6, 12])
def test_activations_that_grow_with_depth(depth):
    (finding, *_) = train(mlp(depth, weight_init=Normal(1.5)))[0].findings
    assert (finding.kind, finding.step, finding.layer[-3:]) == ("exploding", 1, ".fc")


@PLACES
def test_a_gradient_that_grows_on_its_way_back(depth, at):
    recorder, _ = train(mlp(depth, after={at: networks.amplify_gradient(1e7)}), adam())
    assert named(recorder, "exploding") == [("exploding", f"block{at}.fc")]


@pytest.mark.parametrize(
    "build", [lambda: mlp(2, nn.LeakyReLU), lambda: mlp(5), networks.Functional]
)
def test_a_rate_that_is_far_too_high(build):
    x, y = images()
    data = x, np.eye(10, dtype=np.float32)[y] * 10
    (finding,) = train(build(), momentum(30.0), data=data, loss=nn.MSELoss())[0].findings
    assert (finding.kind, finding.step < 10, finding.suggestion <= 0.1) == (
        "rate_too_high",
        True,
        True,
    )


@pytest.mark.parametrize("optimizer", [momentum(), adam(1e-4)])
@pytest.mark.parametrize(
    "build",
    [
        lambda: mlp(6, nn.Sigmoid, None),
        lambda: mlp(12, nn.Sigmoid, "XavierUniform"),
        lambda: mlp(60, nn.Sigmoid, None),  # Its first gradients underflow to 0.
        lambda: mlp(5, nn.Tanh, Normal(0.003)),
        lambda: mlp(3, after={1: networks.amplify_gradient(1e-7)}),
    ],
)
def test_vanishing_gradients(build, optimizer):
    assert named(train(build(), optimizer, 1)[0]) == [("vanishing", "block1.fc")]


@PLACES
@pytest.mark.parametrize("activation", [nn.ReLU, nn.GELU])
def test_dead_units(depth, at, activation):
    net = mlp(depth, activation)
    net[at].fc.bias = -50
    assert named(train(net)[0]) == [("dead_units", f"block{at}.fc")]


@pytest.mark.parametrize(
    ("build", "layer", "shift"),
    [
        (networks.Convolutional, "conv2", "bias"),
        (networks.Convolutional, "fc1", "bias"),
        (networks.residual, "block2.bn1", "beta"),
        (networks.Functional, "conv", "bias"),
        (networks.Functional, "fc", "bias"),
    ],
)
def test_dead_units_behind_shared_and_functional_activations(build, layer, shift):
    net = build()
    with torch.no_grad():
        dict(net.named_parameters())[f"{layer}.{shift}"].fill_(-50)
    assert named(train(net)[0]) == [("dead_units", layer)]


@pytest.mark.parametrize("activation", [nn.Sigmoid, nn.Tanh])
def test_saturated_units(activation):
    net = mlp(3, activation)
    net.block2.fc.weight = net.block2.fc.weight * 300
    (finding,) = (f for f in train(net, adam(1e-4))[0].findings if f.kind == "dead_units")
    assert (finding.layer, "saturate" in finding.message) == ("block2.fc", True)


@PLACES
@pytest.mark.parametrize(
    "cut", [ops.stop_gradient, lambda x: lk.Tensor(x.asnumpy()), lk.Tensor.round]
)
def test_layers_that_are_cut_off(depth, at, cut):
    recorder, _ = train(mlp(depth, nn.Tanh, after={at: cut}))
    assert named(recorder) == [("no_gradient", f"block{n}.fc") for n in range(1, at + 1)]


def test_a_layer_that_is_never_called_is_named_even_in_a_run_of_one_step():
    net = networks.Functional()
    net.spare = torch.nn.Linear(2, 2)
    data = tuple(column[:32] for column in images())
    (finding,) = train(net, lambda net: torch.optim.Adam(net.parameters()), 1, data=data)[
        0
    ].findings
    assert (finding.kind, finding.layer, finding.step) == ("no_gradient", "spare", 1)
    assert "never calls it" in finding.message


@PLACES
def test_a_layer_that_the_optimizer_lacks(depth, at):
    def without(net):
        return nn.Adam([p for p in net.trainable_params() if f"block{at}." not in p.name])

    recorder, _ = train(mlp(depth), without)
    assert named(recorder) == [("not_updated", f"block{at}.fc")]
    assert "weight and bias" in recorder.findings[0].message


def test_a_finding_goes_when_its_cause_does():
    net = mlp(2)
    net.block1.fc.bias = -50

    class Cure(Vigilant):
        def on_train_epoch_end(self, run_context):
            net.block1.fc.bias = 0

    recorder, _ = train(net, recorder=Cure(5))
    assert (len(recorder.ever), recorder.findings) == (1, [])


@pytest.mark.parametrize("depth", [2, 8])
def test_faults_that_begin_late_and_between_samples(depth):
    def from_call(number, fault):
        return {depth: from_step(number, fault)}

    def first(after, epochs=2):
        finding = train(mlp(depth, nn.Tanh, after=after), adam(1e-4), epochs)[0].findings[0]
        return finding.kind, finding.layer, finding.step

    assert first(from_call(37, lambda x: (x - x).sqrt() + x)) == ("non_finite", "extra", 37)
    assert first(from_call(37, networks.amplify_gradient(1e6)))[::2] == ("exploding", 37)
    kind, layer, step = first(from_call(37, ops.stop_gradient), 35)
    assert (kind, layer, 26 < step <= 37) == ("no_gradient", "block1.fc", True)


def test_gradients_that_grow_with_large_targets_are_healthy():
    x = np.random.randn(64, 8)
    net = nn.SequentialCell(nn.Dense(8, 32, activation="relu"), Block(32, nn.ReLU), nn.Dense(32, 1))
    recorder, _ = train(net, adam(0.01), 150, data=(x, 2e5 + 6e4 * x[:, :1]), loss=nn.MSELoss())
    norms = recorder.frame.groupby("step").grad_norm.max()
    assert (norms.max() > 100 * norms[1], recorder.findings) == (True, [])


class TwoHeads(nn.Cell):
    def __init__(self, first, second, join):
        super().__init__()
        self.first, self.second, self.join = first, second, join

    def construct(self, x):
        return self.join(self.first(x), self.second(x))


def test_a_cut_is_told_from_dead_units_beside_it():
    dead = mlp(1)
    dead.block1.fc.bias, dead.head.bias = -50, -1
    cut = nn.SequentialCell(nn.Flatten(), nn.Dense(196, 10, bias_init=-9))
    recorder, _ = train(TwoHeads(dead, cut, lambda a, b: a + ops.stop_gradient(b)))
    assert named(recorder) == [("dead_units", "first.block1.fc"), ("no_gradient", "second.1")]


def test_a_confident_output_is_healthy_when_another_head_follows():
    x = np.float32([[-3], [3]] * 16)
    net = TwoHeads(nn.Dense(1, 1, 9.0, activation="sigmoid"), nn.Dense(1, 1), lambda a, b: (a, b))
    loss = lambda outputs, y: sum(((each - y) ** 2).mean() for each in outputs)  # noqa: E731
    recorder, _ = train(net, adam(), 30, data=(x, np.float32(x > 0)), loss=loss)
    assert named(recorder, "dead_units") == []


def test_units_that_die_late_are_confirmed_soon():
    net = mlp(2)

    class Kill(lk.Callback):
        def epoch_end(self, run_context):
            if run_context.original_args().cur_epoch_num == 4:
                net.block2.fc.bias = -50

    train(net, None, 6, [recorder := GradientRecorder(), Kill()])
    assert named(recorder) == [("dead_units", "block2.fc")]
    assert recorder.frame.step.unique().tolist()[-3:] == [100, 105, 110]
