"""A steady step never waits for the device, and an evaluation waits once."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

import labkit as lk
from labkit import Model, nn
from labkit.analysis import ExampleRecorder, GradientRecorder
from labkit.dataset import GeneratorDataset, NumpySlicesDataset
from labkit.widgets import GradientInspector, LivePlot
from tests.gpu.waiting import noting_waits

pytestmark = pytest.mark.gpu

ROWS = 4
X = np.random.default_rng(0).normal(size=(80 * ROWS, 6)).astype(np.float32)
Y = (X[:, :3].argmax(1)).astype(np.int32)
# The checks review a run at steps 40 and 80, and the inspector samples step 50.
STEADY = range(53, 79)


class Waits(lk.Callback):
    """For each step, the waits from its beginning to that of the next."""

    def __init__(self, places):
        self.places, self.marks = places, []

    def on_train_step_begin(self, run_context):
        self.marks.append(len(self.places))

    def on_train_step_end(self, run_context):
        run_context.run.log(noted=run_context.original_args().train_dataset_element[0].max())


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    """What happens only now and then falls within the steady steps, except for snapshots."""
    monkeypatch.setattr("labkit.runs.writer._REFRESH_SECONDS", 0)
    monkeypatch.setattr("labkit.analysis.examples._BATCHES_AT_ONCE", 5)
    monkeypatch.setattr("labkit.train.step.scale_managers._MOST_UNREAD", 5)
    monkeypatch.setattr("labkit.train.rewinding.snapshots._SHARE_OF_TIME", 1e-9)


def steady_waits(model, data=(X, Y), callbacks=()):
    size = ROWS if isinstance(data, tuple) else None
    with noting_waits() as places:
        model.train(1, data, [waits := Waits(places), *callbacks], batch_size=size)
    assert len(model.history) == 80 and np.isfinite(model.history.loss).all()
    return places[waits.marks[STEADY.start - 1] : waits.marks[STEADY.stop - 1]]


def classifier(optimizer=nn.Adam, metrics=None, loss=None, **options):
    net = nn.SequentialCell(
        nn.Dense(6, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(p=0.1), nn.Dense(8, 3)
    )
    loss = loss or nn.CrossEntropyLoss()
    return Model(net, loss, optimizer(net.trainable_params()), metrics, **options)


def test_a_wait_is_noticed():
    with noting_waits() as places:
        x = lk.Tensor([1.0, 2.0]) * 2
        assert not places
        assert x.sum().item() == 6
    assert len(places) == 1


@pytest.mark.parametrize("capture", ["off", "on"])
@pytest.mark.parametrize("level", ["O0", "O2"])
def test_with_every_tool_on(level, capture, tmp_path):
    lk.set_context(runs=tmp_path, capture=capture)
    scale = lk.amp.DynamicLossScaleManager(2**8) if level == "O2" else None
    model = classifier(amp_level=level, **({"loss_scale_manager": scale} if scale else {}))
    tools = [LivePlot(), inspector := GradientInspector(), examples := ExampleRecorder()]
    assert steady_waits(model, callbacks=tools) == []
    assert len(lk.Runs(tmp_path)[-1].history) == 80
    assert set(inspector.frame.step) >= {1, 2, 5, 10, 20, 50}
    assert examples.frame.label.tolist() == Y.tolist()


def test_with_the_inspector_on_replayed_passes():
    lk.set_context(capture="on")
    assert steady_waits(model := classifier(), callbacks=[GradientRecorder()]) == []
    assert "passes were replayed" in model.explain()


WITH_DEFAULTS = ["ASGD", "AdaFactor", "AdaMax", "Adadelta", "Adagrad", "FTRL", "LazyAdam"]
WITH_DEFAULTS += ["ProximalAdagrad"]
OPTIMIZERS = {
    "SGD": lambda w: nn.SGD(w, 0.01, 0.9, weight_decay=1e-4),
    "a list of rates": lambda w: nn.Momentum(w, [0.01] * 999, 0.9),
    "a schedule": lambda w: nn.AdamWeightDecay(w, nn.CosineDecayLR(0.0, 0.01, 99)),
    "RMSProp": lambda w: nn.RMSProp(w, 0.001),
    "Rprop": lambda w: nn.Rprop(w, 0.001, step_sizes=(1e-6, 0.001)),
    "Lamb": lambda w: nn.Lamb(w, 0.001),
    "LARS": lambda w: nn.LARS(nn.Momentum(w, 0.01, 0.9)),
    **{name: getattr(nn, name) for name in WITH_DEFAULTS},
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_with_each_optimizer(name):
    net = nn.Dense(6, 3)
    model = Model(net, nn.CrossEntropyLoss(), OPTIMIZERS[name](net.trainable_params()))
    assert steady_waits(model) == []


DATA = {
    "a dataset on the device": lambda: NumpySlicesDataset((X, Y)).batch(ROWS),
    "a generator": lambda: GeneratorDataset(lambda: zip(X, Y, strict=True), ["x", "y"]).batch(ROWS),
    "a DataLoader": lambda: DataLoader(TensorDataset(*map(torch.tensor, (X, Y))), ROWS),
}


@pytest.mark.parametrize("name", DATA)
def test_with_each_kind_of_data(name):
    model = classifier(clip_grad_norm=1.0)
    assert steady_waits(model, DATA[name](), [ExampleRecorder()]) == []


def test_with_accumulation():
    model = classifier(accumulate_grad_batches=2)
    assert steady_waits(model, (np.tile(X, (2, 1)), np.tile(Y, 2))) == []


class Reader(nn.Cell):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(9, 4), nn.Dense(4, 3)
        self.gru = nn.GRU(4, 4, 2, batch_first=True, dropout=0.1)

    def construct(self, ids):
        states = self.gru(self.words(ids))[0] * lk.Tensor([1.0, 2.0, 1.0, 2.0])
        return self.head(states[lk.ops.arange(len(ids)), ids[:, 0] % 2])


def test_with_lookups_and_constants():
    model = Model(net := Reader(), nn.CrossEntropyLoss(), nn.Adam(net.trainable_params()))
    assert steady_waits(model, (np.abs(X[:, :2] * 2).astype(int) % 9, Y)) == []


def test_an_evaluation_waits_once():
    model = classifier(metrics={"accuracy", "loss", "F1"})
    with noting_waits() as places:
        found = model.eval((X, Y), batch_size=ROWS)
    assert len(places) <= 1
    scores = torch.tensor(model.predict(X).asnumpy())
    assert found["accuracy"] == pytest.approx((scores.numpy().argmax(1) == Y).mean())
    assert found["loss"] == pytest.approx(
        F.cross_entropy(scores, torch.tensor(Y).long()).item(), rel=1e-3
    )
