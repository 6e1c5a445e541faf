import copy
import io
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import labkit as lk
from labkit import Model, amp, nn, ops
from labkit.analysis import GradientRecorder
from labkit.analysis.style import as_png
from labkit.diagnostics import measures
from tests.analysis import networks
from tests.analysis.networks import adam, images, mlp, train

BATCH = [(torch.linspace(-1, 2, 24).reshape(8, 3), torch.linspace(0, 1, 16).reshape(8, 2))]


def small():
    return nn.SequentialCell(nn.Dense(3, 6), nn.ReLU(), nn.Dense(6, 2))


@pytest.mark.cpu
def test_the_frame_holds_what_torch_computes():
    net = small()
    w1, b1, w2, b2 = (p.astorch().detach().clone().requires_grad_() for p in net.get_parameters())
    x, y = BATCH[0]
    hidden = F.linear(x, w1, b1)
    F.mse_loss(F.linear(hidden.relu(), w2, b2), y).backward()
    gradient, weight = torch.cat([w1.grad.ravel(), b1.grad]), torch.cat([w1.ravel(), b1]).detach()

    recorder, _ = train(
        net, lambda net: nn.SGD(net.trainable_params(), 0.5), 1, data=BATCH, loss=nn.MSELoss()
    )
    frame = recorder.frame.set_index("layer")
    assert (frame.index.tolist(), frame.type.tolist()) == (
        ["0", "1", "2"],
        ["Dense", "ReLU", "Dense"],
    )
    expected = {
        "step": 1,
        "grad_norm": gradient.norm(),
        "weight_norm": weight.norm(),
        "update_ratio": 0.5 * gradient.norm() / weight.norm(),
        "activation_mean": hidden.mean(),
        "activation_std": hidden.std(correction=0),
        "dead_share": (hidden <= 0).all(0).float().mean(),
        "non_finite_gradients": 0,
        "non_finite_weights": 0,
        "non_finite_activations": 0,
    }
    assert frame.loc["0"].drop("type").to_dict() == pytest.approx(
        {k: float(torch.as_tensor(v).detach()) for k, v in expected.items()}, rel=1e-5
    )
    assert np.isnan(frame.grad_norm["1"])
    for of, values in {"gradients": gradient, "weights": weight, "activations": hidden}.items():
        counts, edges = np.histogram(values.detach().double(), measures.BINS)
        found = recorder.histogram("0", of)
        np.testing.assert_allclose(found.share, counts / counts.sum(), rtol=1e-3)
        np.testing.assert_allclose(found.left, edges[:-1], atol=1e-6)


class Scaled(nn.Cell):
    """A hand-written step, whose optimizer unscales."""

    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.network = nn.WithLossCell(net, nn.MSELoss())
        self.optimizer = nn.SGD(net.trainable_params(), loss_scale=512)

    def construct(self, *inputs):
        loss = self.network(*inputs)
        take = ops.GradOperation(get_by_list=True, sens_param=True)
        self.optimizer(take(self.network, self.optimizer.parameters)(*inputs, 512.0))
        return loss


def scaled_model(net, **options):
    return Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()), **options)


@pytest.mark.parametrize(
    "build",
    [
        lambda net: scaled_model(net, amp_level="O2"),
        lambda net: scaled_model(net, loss_scale_manager=amp.FixedLossScaleManager(512)),
        lambda net: Model(Scaled(net)),
    ],
)
def test_gradients_are_unscaled_and_skipped_steps_are_not_sampled(build):
    def first_sample(build):
        lk.set_seed(0)
        model = build(small())
        model.train(15, BATCH, recorder := GradientRecorder())
        skipped = model.history.get("overflow", np.zeros(1)).sum()
        assert recorder.frame.step.min() == skipped + 1
        return recorder.frame.head(3).set_index("layer").grad_norm.to_dict()

    assert first_sample(build) == pytest.approx(first_sample(scaled_model), rel=5e-3, nan_ok=True)


@pytest.mark.parametrize(
    "build",
    [
        networks.residual,
        networks.Recurrent,
        networks.Attention,
        networks.Functional,
        networks.Gated,
        lambda: nn.SequentialCell(mlp(2), nn.Dropout(0.5)),
    ],
)
@pytest.mark.parametrize("level", ["O0", "O2"])
def test_watching_changes_no_bit(build, level):
    def state(callbacks):
        lk.set_seed(0)
        _, model = train(build(), adam(), 1, callbacks, amp_level=level)
        tensors = [*model.train_network.state_dict().values(), torch.get_rng_state()]
        return [tensor.numpy(force=True).tobytes() for tensor in tensors]

    assert state(GradientRecorder(3)) == state([])


def test_tracing_a_nan_changes_no_bit_either():
    def state(callbacks):
        lk.set_seed(0)
        x, y = (array.copy() for array in images())
        x[7] = np.inf
        net = nn.SequentialCell(networks.residual(1), nn.Dropout(0.5))
        train(net, None, 2, callbacks, (x, y), amp_level="O2")
        return [parameter.asnumpy().tobytes() for parameter in net.get_parameters()]

    assert state(recorder := GradientRecorder()) == state([])
    assert [finding.kind for finding in recorder.findings] == ["non_finite"]


@pytest.mark.parametrize(
    ("every", "steps"), [(None, [1, 2, 5, 10, 20, 50, 100, 200]), (70, [1, 70, 140])]
)
def test_which_steps_are_sampled(every, steps):
    recorder, _ = train(small(), None, 200, GradientRecorder(every), BATCH, nn.MSELoss())
    assert recorder.frame.step.unique().tolist() == steps


def test_memory_is_bounded_and_the_whole_run_is_still_covered():
    recorder, _ = train(
        small(), None, 301, GradientRecorder(1, max_samples=16), BATCH, nn.MSELoss()
    )
    steps = recorder.frame.step.unique()
    assert (8 <= len(steps) <= 16, steps[0], steps[-1]) == (True, 1, 301)
    assert len(set(np.diff(steps[:-1]))) == 1


def test_one_recorder_goes_on_with_its_model_and_starts_afresh_with_another():
    recorder, model = train(mlp(1), epochs=1, recorder=GradientRecorder(15))
    model.train(1, images(), recorder)
    assert recorder.frame.step.unique().tolist() == [1, 15, 21, 30]
    train(mlp(2), epochs=1, recorder=recorder)
    assert recorder.frame.step.unique().tolist() == [1, 15]


@pytest.mark.filterwarnings("ignore:No GPU")
def test_sinking_hides_no_step():
    lk.set_context(mode=lk.GRAPH_MODE, device_target="GPU")
    scaled_model(small()).train(
        1, BATCH * 4, recorder := GradientRecorder(1), dataset_sink_mode=True
    )
    assert recorder.frame.step.unique().tolist() == [1, 2, 3, 4]


class Awkward(torch.nn.Module):
    """A layer used twice, an in-place ReLU, outputs in a dict, and weights that layers share."""

    def __init__(self):
        super().__init__()
        self.twice, self.relu = torch.nn.Linear(3, 3), torch.nn.ReLU(inplace=True)
        self.tied, self.rnn = torch.nn.Linear(3, 3), torch.nn.GRU(3, 2)
        self.tied.weight = self.twice.weight
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, x):
        self.outputs = []
        for _ in range(2):
            x = self.twice(x)
            self.outputs.append(x.detach().clone())
            x = self.relu(x)
        return {"count": torch.tensor(1), "scores": self.rnn(self.tied(x))[0] * self.gain}


def test_awkward_networks():
    net = Awkward()
    recorder, _ = train(net, None, 1, data=BATCH, loss=lambda out, y: F.mse_loss(out["scores"], y))
    frame = recorder.frame.set_index("layer")
    assert frame.index.tolist() == ["", "twice", "relu", "tied", "rnn"]
    both = torch.cat(net.outputs)
    assert frame.activation_mean["twice"] == pytest.approx(both.mean().item(), rel=1e-5)
    assert frame.activation_std["twice"] == pytest.approx(both.std(correction=0).item(), rel=1e-5)
    assert frame.activation_std.notna().all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_non_finite_gradients_are_counted_and_can_be_drawn(bad):
    recorder, _ = train(mlp(2, nn.Tanh, after={1: networks.amplify_gradient(bad)}), epochs=1)
    first = recorder.frame.query("step == 1").set_index("layer")
    assert first.non_finite_gradients[["block1.fc", "block2.fc"]].tolist() == [197 * 32, 0]
    assert recorder.frame.query("step == 2").non_finite_activations.max() == 32 * 32
    assert as_png(recorder.figure()).startswith(b"\x89PNG")


@pytest.mark.cpu
@pytest.mark.parametrize("build", [networks.Convolutional, networks.Functional])
def test_a_watched_network_can_be_copied_saved_and_exported(build):
    class Copying(lk.Callback):
        def step_begin(self, run_context):  # After the recorder's, so its hooks are in place.
            torch.save(net, file := io.BytesIO())
            for each in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
                assert not any(m._forward_hooks or m._forward_pre_hooks for m in each.modules())
            assert b"analysis.origin" not in file.getvalue()
            torch.export.export(net, (torch.ones(2, 1, 14, 14),))

    net, recorder = build(), GradientRecorder(1)
    train(net, None, 1, [recorder, Copying()], tuple(column[:64] for column in images()))
    assert (recorder.frame.step.max(), recorder.findings) == (2, [])


@pytest.mark.parametrize("build", [networks.Convolutional, networks.Functional])
def test_an_error_in_a_step_leaves_no_hook(build):
    net = build()
    with pytest.raises((ValueError, RuntimeError)):
        train(net, data=(np.ones((4, 5, 14, 14)), np.ones(4, int)))
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in net.modules())


def test_a_failure_of_its_own_does_not_end_the_run(monkeypatch):
    monkeypatch.setattr(measures, "moments", lambda values: 1 / 0)
    with pytest.warns(UserWarning, match="GradientRecorder failed and has stopped"):
        _, model = train(mlp(1))
    assert len(model.history) == 40


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ("block2", ["block2.fc", "block2.act"]),
        (["*1.fc", "head"], ["block1.fc", "head"]),
        (nn.ReLU, ["block1.act", "block2.act"]),
        (lambda path, cell: path.startswith("h"), ["head"]),
    ],
)
def test_a_filter_chooses_layers(layers, expected):
    recorder, _ = train(mlp(2), recorder=GradientRecorder(layers=layers))
    assert (recorder.frame.layer.unique().tolist(), recorder.findings) == (expected, [])


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_what_cannot_be_watched_is_refused_before_any_step():
    with pytest.raises(ValueError, match=r"matches no layer.*Did you mean 'head'.*'block1.fc'"):
        train(mlp(1), recorder=GradientRecorder(layers="haed"))
    with pytest.raises(ValueError, match="is TorchScript, so hooks cannot see"):
        train(torch.jit.script(networks.Functional()))
    with pytest.raises(ValueError, match="holds none"):
        Model(small()).train(1, [BATCH[0][:1]], GradientRecorder())


def test_bad_arguments_and_questions():
    for options, error in [({"every": 0}, ValueError), ({"layers": 3}, TypeError)]:
        with pytest.raises(error, match="but got"):
            GradientRecorder(**options)
    fresh = GradientRecorder()
    assert (len(fresh.frame), fresh.findings, str(fresh)) == (0, [], "No step has been sampled.")
    with pytest.raises(RuntimeError, match="has sampled no step"):
        fresh.figure()
    recorder, _ = train(mlp(1), epochs=1)
    with pytest.raises(KeyError, match="Did you mean 'head'"):
        recorder.histogram("heat")
    with pytest.raises(ValueError, match="no finite weights"):
        recorder.histogram("flatten", "weights")


def test_a_compiled_module_is_measured_as_the_plain_one_is():
    frames = []
    for wrap in (lambda module: module, lambda module: torch.compile(module, backend="eager")):
        lk.set_seed(0)
        frames.append(train(wrap(networks.Functional()))[0].frame)
    assert frames[0].equals(frames[1]) and len(frames[0])
