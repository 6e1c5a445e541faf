"""Going back to a step. What is expected is what the first run was seen to hold at that step."""

import copy
import gc
import random
import weakref

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import labkit as lk
from labkit import Tensor, nn, ops, train
from labkit.dataset import GeneratorDataset, NumpySlicesDataset
from labkit.runs import View
from labkit.train import RewindError
from labkit.train.rewinding import snapshots, timeline

X = np.random.default_rng(0).standard_normal((22, 3), np.float32)
Y = X[:, :1] * 2
DATA = X, Y


def bits(model):
    held = [each.asnumpy() for each in model.train_network.get_parameters()]
    optimizer = getattr(model.train_network.optimizer, "optimizer", None)
    for state in optimizer.state.values() if optimizer else ():
        held += [np.asarray(Tensor(each)) for each in state.values()]
    held += torch.get_rng_state().numpy(), np.random.get_state()[1], np.array(random.getstate()[1])
    return [each.tobytes() for each in held]


class Witness(lk.Callback):
    """Sees only the runs that the user starts."""

    _is_rewound = False

    def __init__(self, model):
        self.model, self.seen = model, {}

    def step_end(self, context):
        self.seen[len(context.run.history)] = bits(self.model)


class Noisy(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense, self.normal, self._calls = nn.Dense(3, 1), ops.StandardNormal(seed=3), 0

    def construct(self, x):
        self._calls += self.training
        noise = self.normal(x.shape) + ops.standard_normal(x.shape, seed=5)
        return self.dense(x + noise / self._calls)


def cells(rate=0.01, **options):
    net = nn.SequentialCell(nn.Dense(3, 4), nn.BatchNorm1d(4), nn.Dropout(p=0.5), nn.Dense(4, 1))
    return lk.Model(net, nn.MSELoss(), nn.Adam(net.trainable_params(), rate), **options)


def modules():
    layers = torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout()
    net = torch.nn.Sequential(*layers, torch.nn.Linear(4, 1))
    return lk.Model(net, torch.nn.MSELoss(), torch.optim.Adam(net.parameters(), 0.01))


def loader(**options):
    rows = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    return torch.utils.data.DataLoader(rows, 4, shuffle=True, **options)


def batches():
    return NumpySlicesDataset(DATA, shuffle=True).batch(4)


class Counting(lk.Callback):
    def __init__(self):
        self.count, self.losses = 0, []

    def step_end(self, context):
        run = context.original_args()
        self.count += 1
        self.losses.append(float(run.net_outputs))
        if self.count == 14:
            run.optimizer.learning_rate.set_data(0.1)


class OwnScheduler(lk.Callback):
    def begin(self, context):
        self.scheduler = torch.optim.lr_scheduler.StepLR(context.original_args().optimizer, 7)

    def step_end(self, context):
        self.scheduler.step()


def scheduled(model):
    scheduler = torch.optim.lr_scheduler.StepLR(model._optimizer, 2)
    return [train.LambdaCallback(on_train_epoch_end=lambda _: scheduler.step())]


def noisy():
    return lk.Model(net := Noisy(), nn.MSELoss(), nn.SGD(net.trainable_params(), 0.01))


def drawing(model):
    return [train.LambdaCallback(on_train_epoch_begin=lambda _: torch.rand(3))]


def plateau(model):
    return [train.ReduceLROnPlateau(patience=1, min_delta=10), train.EarlyStopping(patience=9)]


class Remembering(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.state = torch.nn.LSTMCell(3, 1), (torch.zeros(4, 1), torch.zeros(4, 1))

    def forward(self, x):
        state = self.lstm(x, [each[: len(x)].to(x.device) for each in self.state])
        if self.training and len(x) == 4:
            self.state = tuple(each.detach() for each in state)
        return state[0]


def remembering():
    net = Remembering()
    return lk.Model(net, torch.nn.MSELoss(), torch.optim.Adam(net.parameters(), 0.1))


class Augmented(torch.utils.data.Dataset):
    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        return torch.tensor(X[row]) + torch.randn(3), Y[row]


class Lookahead(lk.Callback):
    """Keeps an average in place, in `kind` of array, and now and then moves the weight to it."""

    def __init__(self, model, kind):
        self.weight, self.rng = (
            model.predict_network.trainable_params()[0],
            np.random.default_rng(0),
        )
        self.average = {"weight": kind(self.weight.asnumpy().copy())}

    def step_end(self, context):
        average = self.average["weight"]
        new = (np.asarray(average) + self.weight.asnumpy()) / 2
        average[...] = torch.tensor(new) if isinstance(average, torch.Tensor) else new
        if self.rng.random() < 0.3:
            self.weight.set_data(new)


class SavingLookahead(Lookahead):
    def state_dict(self):
        return {"average": self.average, "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state):
        self.average, self.rng.bit_generator.state = state["average"], state["rng"]


def growing():
    net = torch.nn.Sequential(torch.nn.Linear(3, 4).requires_grad_(False), torch.nn.Linear(4, 1))
    return lk.Model(net, torch.nn.MSELoss(), torch.optim.Adam(net[1].parameters(), 0.01))


def unfreezing(model):
    def unfreeze(context):
        if context.original_args().cur_epoch_num == 3 and len(model._optimizer.param_groups) == 1:
            first = model.network[0].requires_grad_(True)
            model._optimizer.add_param_group({"params": list(first.parameters())})

    return [train.LambdaCallback(on_train_epoch_begin=unfreeze)]


SET_UPS = {
    "a recurrent state": (remembering, loader, None),
    "augmentation and dropout": (
        modules,
        lambda: torch.utils.data.DataLoader(Augmented(), 4),
        None,
    ),
    "an average in an array": (cells, batches, lambda model: [Lookahead(model, np.array)]),
    "an average in a tensor": (modules, loader, lambda model: [Lookahead(model, torch.tensor)]),
    "an average in a state_dict": (cells, batches, lambda m: [SavingLookahead(m, lk.Parameter)]),
    "a group that is added": (growing, loader, unfreezing),
    "cells": (cells, batches, None),
    "modules": (modules, loader, None),
    "a loader's own generator": (modules, lambda: loader(generator=torch.Generator()), None),
    "a list": (cells, lambda: [(X[i : i + 4], Y[i : i + 4]) for i in range(0, 22, 4)], None),
    "a loss scale": (
        lambda: cells(loss_scale_manager=lk.DynamicLossScaleManager(2.0**126, 4, 3)),
        batches,
        None,
    ),
    "a list of rates": (lambda: cells(np.linspace(0.1, 0.01, 24).tolist()), batches, None),
    "accumulation": (lambda: cells(accumulate_grad_batches=2), batches, None),
    "seeded operators": (noisy, batches, None),
    "a rate function": (
        cells,
        batches,
        lambda _: [train.LearningRateScheduler(lambda r, _: r * 0.9)],
    ),
    "a plateau": (cells, batches, plateau),
    "a callback that counts": (cells, batches, lambda _: [Counting()]),
    "a callback that draws": (cells, batches, drawing),
    "a torch scheduler": (modules, loader, scheduled),
    "a scheduler made in begin": (modules, loader, lambda _: [OwnScheduler()]),
}


@pytest.fixture(params=["few snapshots", "many snapshots"])
def density(request, monkeypatch):
    monkeypatch.setattr(snapshots, "_SHARE_OF_TIME", 1e-9 if "few" in request.param else 1e9)
    monkeypatch.setattr(timeline, "MOST_SNAPSHOTS", 8)


def without_time(history):
    return history.drop(columns="seconds")


@pytest.mark.filterwarnings("error:The weights and the optimizer")
@pytest.mark.parametrize("name", SET_UPS)
def test_any_step_comes_back_and_the_branch_ends_on_the_same_bits(name, density):
    build, data, callbacks = SET_UPS[name]
    model = build()
    witness = Witness(model)
    model.fit(4, data(), data(), callbacks=[*(callbacks(model) if callbacks else ()), witness])
    first, history, end, seen = model.run, model.history, bits(model), dict(witness.seen)
    in_epoch = len(history) // 4
    for step in (len(history), 1, 2 * in_epoch, len(history) - 1, in_epoch + 1):
        model.rewind(step)
        assert bits(model) == seen[step]
        assert model.history.loss.tolist() == history.loss[:step].tolist()
    for step in (2 * in_epoch, in_epoch + 2, 0):
        model.rewind(step)
        model.predict(X[:4]), np.random.rand(), torch.rand(1)
        model.resume()
        assert bits(model) == end
        pd.testing.assert_frame_equal(without_time(model.history), without_time(history))
        assert (model.run.parent, model.run.steps_before) == (first.id, step)
        assert (model.run.status, model.run.steps_done) == ("finished", len(history))
    pd.testing.assert_frame_equal(first.history, history)


class Slider(lk.Callback):
    """Stands in for the user at the plot, who acts only once."""

    _is_rewound = False

    def __init__(self, **by_step):
        self.by_step = {int(name[1:]): wishes for name, wishes in by_step.items()}

    def step_end(self, context):
        vars(context.writer.controls).update(self.by_step.pop(context.writer.steps, {}))


def test_changes_of_the_rate_are_repeated_unless_another_is_given(density):
    witness = Witness(model := cells())
    model.train(3, batches(), [Slider(_4={"multiplier": 5}, _11={"multiplier": 0.5}), witness])
    rates, end, seen = model.history.lr.tolist(), bits(model), dict(witness.seen)
    assert rates == pytest.approx([0.01] * 4 + [0.05] * 7 + [0.005] * 7)
    for step in (15, 11, 7, 4, 2):
        model.rewind(step)
        assert bits(model) == seen[step]
        model.resume()
        assert (bits(model), model.history.lr.tolist()) == (end, rates)
    model.rewind(7)
    model.resume(multiplier=0.1, name="gentle", settings={"try": 2})
    assert model.history.lr.tolist() == pytest.approx(rates[:7] + [0.001] * 11)
    assert (model.run.name, model.run.settings["try"]) == ("gentle", 2)
    assert model.run.settings["rate_changes"] == "×5 after step 4, ×0.1 after step 7"


@pytest.mark.parametrize("build", [cells, modules])
def test_what_the_user_changes_after_a_rewind_holds(build):
    (model := build()).train(2, batches())
    model.rewind(3)
    if build is cells:
        model._optimizer.learning_rate.set_data(0.0)
    else:
        model._optimizer.param_groups[0]["lr"] = 0.0
    weight = model.predict_network.trainable_params()[0]
    weight.set_data(np.ones((4, 3), np.float32))
    model.resume()
    assert model.history.lr[3:].eq(0).all() and (weight.asnumpy() == 1).all()
    assert model.run.settings["learning_rate"] == 0
    model.rewind(3)  # The step belongs to the first run, and not to the changed branch.
    model.resume()
    assert model.history.lr.tolist() == pytest.approx([0.01] * 12)


def test_a_new_seed_gives_the_branch_other_draws():
    (model := cells()).train(2, batches())
    losses = model.history.loss
    model.rewind(3)
    lk.set_seed(1)
    model.resume()
    assert model.history.loss.eq(losses).tolist() == [True] * 3 + [False] * 9


@settings(max_examples=12)
@given(
    st.lists(st.tuples(st.sampled_from(["train", "resume", "stay"]), st.floats(0, 1)), max_size=5)
)
def test_every_step_of_the_history_can_be_reached_after_any_mix_of_calls(actions):
    witness = Witness(model := cells())
    model.train(1, DATA, witness, batch_size=8)
    for action, share in actions:
        model.rewind(step := 1 + round(share * (len(model.history) - 1)))
        assert bits(model)[:-3] == witness.seen[step][:-3]
        if action == "train":
            model.train(2, (X, Y), witness, batch_size=8)
        elif action == "resume":
            model.resume(multiplier=0.5 + share)
        assert model.history.step.tolist() == list(range(1, len(model.history) + 1))


def test_a_rewind_repeats_no_print_no_file_and_no_entry(tmp_path, capsys, density):
    class Best(lk.Callback):
        count = 0

        def epoch_end(self, context):
            self.count += 1
            lk.save_checkpoint(context.original_args().network, tmp_path / "best.ckpt")
            torch.save(self.count, tmp_path / "best.pt")

    outside, counting = [], Counting()
    noting = train.LambdaCallback(on_train_step_end=lambda _: outside.append(1))
    saver = lk.ModelCheckpoint("net", tmp_path, lk.CheckpointConfig(2, keep_checkpoint_max=99))
    (model := cells()).train(
        3, batches(), [lk.LossMonitor(), best := Best(), noting, counting, saver]
    )
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    capsys.readouterr()
    model.rewind(9)
    assert capsys.readouterr().out == "" and len(outside) == 18
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files
    assert (counting.losses, best.count) == (model.history.loss.tolist(), 1)
    model.resume(multiplier=3)
    del files[tmp_path / "best.ckpt"], files[tmp_path / "best.pt"]
    assert {path: path.read_bytes() for path in files} == files
    assert len(list(tmp_path.iterdir())) > len(files) + 3


def a_stream():
    rng = np.random.default_rng(0)
    rows = lambda: ((rng.standard_normal(3, np.float32), np.ones(1, np.float32)) for _ in range(24))  # noqa: E731
    return GeneratorDataset(rows, ["x", "y"]).batch(4)


class Drifting(nn.Dense):
    """Like a kernel that is not deterministic: too little to show in a loss."""

    rng = np.random.default_rng(0)

    def construct(self, x):
        tiny = self.bias * float(self.rng.uniform(1e-12, 2e-12))
        return super().construct(x) * 0 + 1 + tiny


def drifting():
    net = Drifting(3, 1, bias_init="zeros")
    return lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))


@pytest.mark.parametrize(
    ("build", "data", "cause"),
    [
        (cells, a_stream, "now has the loss"),
        (cells, lambda: iter(list(batches())), "was an iterator"),
        (drifting, batches, "after step 6 the weights are not what they were"),
    ],
)
def test_what_cannot_be_exact_is_refused_and_the_steps_in_reach_are_named(
    build, data, cause, monkeypatch
):
    monkeypatch.setattr(snapshots, "_SHARE_OF_TIME", 1e-9)
    (model := build()).train(1, data())
    before = bits(model)
    with pytest.raises(RewindError, match=f"{cause}.* can be reached: 0, 6") as caught:
        model.rewind(3)
    assert (bits(model), len(model.history), caught.value.steps) == (before, 6, (0, 6))


@pytest.mark.parametrize("data", [a_stream, lambda: iter(list(batches()))])
def test_a_snapshot_of_a_stream_is_reached_with_a_word_about_the_data(data):
    model, rows = cells(), data()
    before = bits(model)
    model.train(1, rows)
    with pytest.warns(UserWarning, match="training on will not repeat the run"):
        model.rewind(0)
    assert bits(model) == before


def test_an_interrupt_in_a_replay_leaves_the_model_as_it_was(monkeypatch):
    monkeypatch.setattr(snapshots, "_SHARE_OF_TIME", 1e-9)

    class Interrupting(Counting):
        def step_end(self, context):
            super().step_end(context)
            if is_over and self.count == 3:
                raise KeyboardInterrupt

    is_over = False
    (model := cells()).train(2, batches(), callback := Interrupting())
    is_over, before = True, bits(model)
    with pytest.raises(KeyboardInterrupt):
        model.rewind(5)
    assert (bits(model), len(model.history), callback.count) == (before, 12, 12)


def test_the_error_for_a_nan_offers_the_step_before_the_blow_up():
    net = nn.Dense(3, 1)
    model = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), [0.02] * 60 + [3.0] * 140))
    with pytest.raises(FloatingPointError, match=r"model\.rewind\(6[01]\)") as caught:
        model.train(200, DATA)
    with pytest.raises(RewindError, match="no step that was taken whole"):
        model.rewind(len(model.history))
    model.rewind(caught.value.last_healthy_step)
    model.resume(multiplier=0.1)
    assert len(model.history) == 200 and model.history.loss.iloc[-1] < 1e-6


@pytest.mark.cpu
def test_after_a_bad_row_the_last_healthy_step_is_the_one_before():
    rows = [(X[:4], Y[:4])] * 5 + [(X[:4] * np.nan, Y[:4])]
    with pytest.raises(FloatingPointError, match=r"model\.rewind\(5\)"):
        cells().train(1, rows)


def test_snapshots_keep_to_the_budget_and_are_denser_near_the_present(monkeypatch):
    monkeypatch.setattr(snapshots, "_SHARE_OF_TIME", 1e9)
    net = nn.SequentialCell(nn.Dense(3, 25_000), nn.Dense(25_000, 1))  # 125,001 float32.
    model = lk.Model(net, nn.MSELoss(), torch.optim.SGD(net.parameters(), 1e-6))
    lk.set_context(rewind_memory="10MB")
    model.train(300, (X[:1], Y[:1]))
    steps = [each.step for each in model._course.timeline.legs[0].snapshots]
    assert 15 <= len(steps) <= 10 * 2**20 // 500_004 and (steps[0], steps[-1]) == (0, 300)
    gaps = np.diff(steps)
    assert gaps[:5].mean() > 2 * gaps[-5:].mean() and gaps.max() < 45


@pytest.mark.parametrize("budget", [100, 0])
def test_a_model_that_is_too_large_keeps_none_and_the_setting_is_named(budget):
    lk.set_context(rewind_memory=budget)
    (model := cells()).train(1, batches())
    with pytest.raises(RewindError, match=r"set_context\(rewind_memory="):
        model.rewind(3)


def test_only_the_latest_data_is_kept_in_memory_and_a_copy_takes_none():
    (model := cells()).train(1, data := batches())
    model.train(1, batches())
    held, data = weakref.ref(data), None
    gc.collect()
    assert held() is None
    with pytest.raises(RewindError, match=r"6 to 12\. Earlier runs .* other data"):
        model.rewind(3)
    with pytest.raises(RewindError, match="a copy of a model"):
        copy.deepcopy(model).rewind(8)


def test_a_rewind_from_the_controls_goes_on_paused_within_the_same_call():
    class User(View):
        def __init__(self):
            self.runs = []

        def open(self, run, controls):
            self.controls = controls
            self.runs.append(run)

        def update(self, run, events):
            if run.status == "paused":
                assert len(run.history) == 3
                self.controls.multiplier, self.controls.pause = 0.1, False

    slider = Slider(_2={"multiplier": 2}, _5={"multiplier": 9}, _8={"rewind": 3, "stop": True})
    (model := cells()).train(2, batches(), [slider, user := User()], name="try")
    first, branch = user.runs
    assert (first.status, len(first.history), branch.name) == ("stopped", 8, "try from step 3")
    assert model.history.lr.tolist() == pytest.approx([0.01, 0.01, 0.02] + [0.001] * 9)
    assert [(step, len(table)) for step, table in branch.abandoned] == [(3, 8)]


def test_a_run_that_was_resumed_from_a_folder_can_be_rewound_and_saves_on(tmp_path):
    cells().train(1, batches(), resume=tmp_path)
    (model := cells()).train(3, batches(), resume=tmp_path)
    with pytest.raises(RewindError, match="6 to 18"):
        model.rewind(5)
    model.rewind(9)
    model.resume(multiplier=0.5, callbacks=Slider(_14={"stop": True}))
    (again := cells()).train(3, batches(), resume=tmp_path)
    assert again.history.loss[:14].tolist() == model.history.loss.tolist()
    assert again.history.lr.tolist() == pytest.approx([0.01] * 9 + [0.005] * 9)


def test_calls_out_of_turn_say_what_to_do():
    model = cells()
    with pytest.raises(RewindError, match="has not trained yet"):
        model.rewind(0)
    with pytest.raises(RuntimeError, match="a callback cannot rewind it"):
        model.train(1, batches(), train.LambdaCallback(on_train_end=lambda _: model.rewind(1)))
    with pytest.raises(RuntimeError, match=r"call model.rewind\(6\)"):
        model.resume()
    with pytest.raises(RewindError, match="0 to 6"):
        model.rewind(7)
    with pytest.raises(TypeError, match="'step'"):
        model.rewind(2.5)


def test_a_checkpoint_also_knows_how_far_seeded_operators_have_drawn(tmp_path):
    class Seeded(Noisy):
        def construct(self, x):
            return self.dense(x + self.normal(x.shape) + ops.standard_normal(x.shape, seed=5))

    def losses(epochs, **options):
        lk.set_seed(0)
        model = lk.Model(net := Seeded(), nn.MSELoss(), nn.SGD(net.trainable_params(), 0.01))
        model.train(epochs, batches(), **options)
        return model.history.loss.tolist()

    losses(1, resume=tmp_path)
    assert losses(2, resume=tmp_path) == losses(2)


def test_a_rewind_leaves_alone_what_others_have_changed_since():
    class Noting(lk.Callback):
        def __init__(self, name, teacher=None):
            self.name, self.results, self.teacher = name, results, teacher

        def step_end(self, context):
            self.results.setdefault(self.name, []).append(1)

    results, first, second = {}, cells(), cells()
    first.train(1, DATA, Noting("first", second.network), batch_size=4)
    second.train(1, DATA, Noting("second"), batch_size=4)
    theirs = bits(second)[:-3]
    first.rewind(2)
    assert results.keys() == {"first", "second"} and bits(second)[:-3] == theirs
    first.resume()
    assert results == {"first": [1] * 6, "second": [1] * 6}


def test_an_averaged_copy_of_the_network_is_rewound_too():
    class Averaging(lk.Callback):
        def __init__(self, network):
            self.network, self.averaged = network, torch.optim.swa_utils.AveragedModel(network)

        def step_end(self, context):
            self.averaged.update_parameters(self.network)

    (model := modules()).train(2, loader(), averaging := Averaging(model.network))
    end = copy.deepcopy(averaging.averaged.state_dict())
    model.rewind(5)
    assert averaging.averaged.n_averaged == 5
    model.resume()
    torch.testing.assert_close(averaging.averaged.state_dict(), end, rtol=0, atol=0)


def test_the_last_step_of_a_call_is_from_before_the_changes_that_followed():
    witness = Witness(model := cells())
    model.train(1, DATA, witness, batch_size=8)
    model._optimizer.learning_rate.set_data(0.5)
    model.train(1, DATA, batch_size=8)
    model.rewind(3)
    assert bits(model) == witness.seen[3]
    model.rewind(2)
    with pytest.raises(RuntimeError, match="Log after resuming"):
        model.run.log(test_loss=1)


def test_a_module_that_steps_its_own_optimizer_is_rewound_with_it():
    class Whole(torch.nn.Linear):
        def forward(self, x, y):
            with torch.enable_grad():
                self.optimizer.zero_grad()
                (loss := (super().forward(x) - y).square().mean()).backward()
            self.optimizer.step()
            return loss.detach()

    net = Whole(3, 1)
    net.optimizer = torch.optim.Adam(net.parameters(), 0.1)
    (model := lk.Model(net)).train(2, loader())
    end = net.weight.tolist()
    model.rewind(5)
    model.resume()
    assert net.weight.tolist() == end
