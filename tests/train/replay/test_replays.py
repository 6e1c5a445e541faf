"""A replayed run equals the eager one, bit for bit."""

from functools import partial

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import amp, models, nn, ops
from labkit.analysis import GradientRecorder
from labkit.train.replay import players

from .runs import DATA, AtStep, explained, model_of, network, trained

RATES = np.linspace(0.02, 0.001, 39).tolist()
OPTIMIZERS = {
    "Momentum": partial(nn.Momentum, learning_rate=RATES, momentum=0.9, weight_decay=0.01),
    "LARS": lambda weights: nn.LARS(nn.Momentum(weights, RATES, 0.9), use_clip=True),
    "FTRL": nn.FTRL,
    "AdaFactor": nn.AdaFactor,
    "Rprop": nn.Rprop,
    "a schedule cell": partial(nn.SGD, learning_rate=nn.CosineDecayLR(0.001, 0.1, 30)),
} | {
    name: partial(getattr(nn, name), learning_rate=RATES)
    for name in (
        *("SGD", "Adam", "AdamWeightDecay", "LazyAdam", "AdaMax", "Lamb", "RMSProp", "Adagrad"),
        *("Adadelta", "ProximalAdagrad", "ASGD"),
    )
}
WHOLE, PASSES = "were replayed whole", "passes were replayed"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("optimizer", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_each_optimizer_with_dropout_batchnorm_a_schedule_and_the_multiplier(optimizer):
    def slider():
        return [AtStep({20}, lambda net, run: setattr(run.writer.controls, "multiplier", 0.25))]

    assert f"26 {WHOLE}" in explained(lambda: model_of(network(), optimizer), 3, slider)


def test_a_dynamic_loss_scale_that_overflows_under_replay():
    def build():
        scale = amp.DynamicLossScaleManager(2**10, 16, 3)
        return model_of(network(), amp_level="O2", loss_scale_manager=scale)

    assert WHOLE in explained(build)
    assert trained("on", build).history.overflow[15:].any()


def test_a_momentum_that_a_callback_changes():
    def change(net, run):
        run.original_args().optimizer.momentum.set_data(0.2)

    said = explained(
        lambda: model_of(network(), OPTIMIZERS["Momentum"]), 3, lambda: [AtStep({16}, change)]
    )
    assert WHOLE in said


def test_the_short_last_batch_gets_a_tape_of_its_own():
    assert f"{12 * 13 - 2 * 10} {WHOLE}" in explained(lambda: model_of(network()), 12)


def test_a_gradient_that_is_not_finite_stops_the_run_and_spares_the_weights():
    images = DATA[0].copy()
    images[90] = np.nan
    batches = [
        (x, y)
        for x, y in zip(
            images[:96].reshape(24, 4, 1, 6, 6), DATA[1][:96].reshape(24, 4), strict=True
        )
    ]
    lk.set_context(capture="on")
    model = model_of(network())
    with pytest.raises(FloatingPointError, match="step 23"):
        model.train(1, batches)
    assert "replayed" in model.explain()
    assert all(each.isfinite().all() for each in model.train_network.get_parameters())


def test_a_bad_label_under_replay_gets_the_layers_error():
    lk.set_context(capture="on")
    batches = [(DATA[0][:4], np.array([0, 1, 2, 3 * (step == 20)])) for step in range(24)]
    model = model_of(network())
    with pytest.raises(ValueError, match="CrossEntropyLoss"):
        model.train(1, batches)
    assert WHOLE in model.explain()


def test_a_hand_written_step_with_clipping_and_a_summary():
    class Clipped(nn.TrainOneStepCell):
        def construct(self, *inputs):
            loss = self.network(*inputs)
            gradients = self.grad(self.network, self.weights)(*inputs, ops.ones_like(loss))
            self.optimizer(ops.clip_by_global_norm(gradients, 0.1))
            ops.ScalarSummary()("loss", loss)
            return loss

    def build():
        net = network()
        with_loss = nn.WithLossCell(net, nn.CrossEntropyLoss())
        return lk.Model(Clipped(with_loss, nn.Adam(net.trainable_params())))

    def check(net, run):
        assert lk.core.scope.scope.summaries["scalar", "loss"] == run.writer.latest[0]

    assert WHOLE in explained(build, 3, lambda: [AtStep(range(40), check)])


def test_a_torch_module_with_a_torch_optimizer_has_its_passes_replayed():
    def build():
        layers = torch.nn.Conv2d(1, 2, 3), torch.nn.BatchNorm2d(2), torch.nn.Flatten()
        net = torch.nn.Sequential(*layers, torch.nn.Dropout(), torch.nn.Linear(32, 3))
        return model_of(net, torch.optim.AdamW)

    said = explained(build, 3, lambda: [AtStep({15}, lambda net, run: net.trainable_params())])
    assert f"{PASSES} 26 times" in said and "because a torch optimizer" in said


def test_accumulated_batches_have_their_passes_replayed():
    assert PASSES in explained(lambda: model_of(network(), accumulate_grad_batches=3))


def test_a_recurrent_network():
    class Reader(nn.Cell):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(6, 3, 2, batch_first=True, dropout=0.1)

        def construct(self, x):
            return self.lstm(x[:, 0])[0][:, -1]

    assert WHOLE in explained(lambda: model_of(Reader()))


def test_bert():
    config = models.BertConfig(
        vocab_size=20, hidden_size=8, num_layers=1, num_heads=2, intermediate_size=8
    )
    data = np.random.default_rng(0).integers(0, 20, (99, 5)), DATA[1]
    assert WHOLE in explained(lambda: model_of(models.BertClassifier(3, config)), data=data)


def test_an_inspectors_sampled_steps_run_eagerly_and_it_sees_the_same():
    recorders = []

    def watch():
        recorders.append(GradientRecorder(every=10))
        return recorders[-1:]

    said = explained(lambda: model_of(network()), 4, watch)
    assert PASSES in said and "an inspector looks" in said and "Some ran eagerly" in said
    assert recorders[0].frame.equals(recorders[1].frame) and len(recorders[0].frame)


@pytest.mark.parametrize(
    ("player", "words"),
    [
        (lambda play: lambda inputs: [each * 2 for each in play(inputs)], "gave other results"),
        (lambda play: lambda inputs: play(inputs)[99], "has failed with IndexError"),
        (lambda play: 1 / 0, "has failed with ZeroDivisionError"),
    ],
    ids=["wrong", "fails after writing", "cannot be made"],
)
def test_any_failure_falls_back_to_eager(player, words, monkeypatch):
    real = players.kernel_by_kernel
    monkeypatch.setattr(players, "kernel_by_kernel", lambda recorded: player(real(recorded)))
    said = explained(lambda: model_of(network()))
    assert "All ran eagerly" in said and words in said


def test_it_says_why_it_has_not_tried():
    assert "not trained yet" in model_of(network()).explain()
    assert "capture is off" in trained("off", lambda: model_of(network()), 1).explain()
    assert "on a CPU" in repr(trained("auto", lambda: model_of(network()), 9).explain())


@pytest.mark.slow
def test_level_o2_compiles_the_passes_with_inductor():
    lk.set_context(jit_level="O2")
    said = explained(lambda: model_of(network(), nn.SGD), capture="auto", tolerance=1e-4)
    assert PASSES in said and "Inductor" in said


@pytest.mark.gpu
@pytest.mark.cuda
@pytest.mark.parametrize("level", ["O0", "O2"])
@pytest.mark.parametrize("optimizer", ["Momentum", "Adam", "Lamb"])
def test_a_cuda_graph_trains_as_eager_steps_do(optimizer, level):
    lk.set_context(deterministic="ON")
    try:
        said = explained(
            lambda: model_of(network(), OPTIMIZERS[optimizer], amp_level=level), tolerance=1e-3
        )
    finally:
        lk.set_context(deterministic="OFF")
    assert f"{WHOLE} as a CUDA graph" in said


def test_an_inspector_finds_where_a_nan_began_in_a_replayed_step():
    def spoil(net, run):
        net[6].weight.set_data(float("inf"))

    recorder = GradientRecorder(every=100)
    lk.set_context(capture="on")
    model = model_of(network())
    with pytest.raises(FloatingPointError):
        model.train(3, DATA, [recorder, AtStep({30}, spoil)], batch_size=8)
    assert PASSES in model.explain()
    assert [each.layer for each in recorder.findings if each.kind == "non_finite"] == ["6"]
