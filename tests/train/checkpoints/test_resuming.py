import gc
import os
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import labkit as lk
from labkit import CheckpointConfig, ModelCheckpoint, nn
from labkit.dataset import GeneratorDataset
from labkit.runtime import seeds
from labkit.train import EarlyStopping, History, LearningRateScheduler
from labkit.train.checkpoints import callback
from labkit.widgets import LivePlot
from tests.dataset.processes import live_workers
from tests.train.checkpoints import runs
from tests.train.checkpoints.runs import IMAGES, LABELS, dataset, outcome

SAMPLES = Path(__file__).parents[2] / "data" / "checkpoints"
VALID = IMAGES, LABELS
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def workers_ended():
    """torch waits five seconds for each persistent worker that the garbage collector finds."""
    gc.disable()
    yield
    for worker in live_workers():
        worker.terminate()
        worker.join()
    gc.enable()


class Crash(Exception):
    pass


class At(lk.Callback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def step_begin(self, run_context):
        if run_context.original_args().cur_step_num == self.step:
            self.action()


def crash():
    raise Crash


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


def saver(folder, steps=1, **options):
    return ModelCheckpoint("run", folder, CheckpointConfig(steps, **options))


def plain_model():
    net = runs.network()
    return lk.Model(
        net, nn.CrossEntropyLoss(), nn.Momentum(net.trainable_params(), 0.1, 0.9), {"acc"}
    )


def torch_model():
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Dropout(0.2), torch.nn.Linear(16, 2))
    return lk.Model(net, torch.nn.CrossEntropyLoss(), torch.optim.AdamW(net.parameters()), {"acc"})


class Noisy(torch.utils.data.Dataset):
    def __len__(self):
        return 56

    def __getitem__(self, index):
        return torch.from_numpy(IMAGES[index]) + torch.randn(1), int(LABELS[index])


def stream():
    for index in np.random.permutation(len(IMAGES)):
        yield IMAGES[index], LABELS[index]


SET_UPS = {
    "everything": (runs.model, dataset, {}),
    "arrays": (plain_model, lambda: VALID, {"batch_size": 8}),
    "stream": (plain_model, lambda: GeneratorDataset(stream, ["x", "y"]).shuffle(9).batch(8), {}),
    "endless": (plain_model, lambda: dataset().repeat(), {}),
    "sinking": (plain_model, dataset, {"sink_size": 6}),
    "torch": (torch_model, lambda: DataLoader(Noisy(), 8, shuffle=True), {}),
    "persistent": (
        torch_model,
        lambda: DataLoader(
            list(zip(IMAGES, LABELS, strict=True)), 8, True, num_workers=1, persistent_workers=True
        ),
        {},
    ),
    "generator": (
        torch_model,
        lambda: DataLoader(Noisy(), 8, shuffle=True, generator=torch.Generator().manual_seed(1)),
        {},
    ),
}


def fit(set_up, callbacks=(), epochs=3, seed=0, **options):
    make_model, make_data, own = SET_UPS[set_up]
    lk.set_seed(seed)
    model = make_model()
    model.fit(epochs, make_data(), VALID, callbacks=list(callbacks), **own, **options)
    return model


@pytest.mark.parametrize("step", [2, 7, 8, 9, 13])
@pytest.mark.parametrize("set_up", SET_UPS)
def test_a_crashed_run_goes_on_bit_for_bit(set_up, step, tmp_path):
    if set_up == "sinking":
        with warnings.catch_warnings(action="ignore"):  # If there is no GPU.
            lk.set_context(device_target="GPU", mode=lk.PYNATIVE_MODE)
    with pytest.raises(Crash):
        fit(set_up, [saver(tmp_path), At(step, crash)], resume=tmp_path)
    assert outcome(fit(set_up, [saver(tmp_path)], resume=tmp_path)) == outcome(fit(set_up))


@pytest.mark.parametrize("step", [3, 8, 11, 24])
@pytest.mark.parametrize("set_up", ["everything", "arrays"])
def test_an_interrupt_loses_no_step(set_up, step, tmp_path):
    histories = History(), History(), History()
    with pytest.raises(KeyboardInterrupt):
        fit(set_up, [At(step, interrupt), histories[0]], resume=tmp_path)
    resumed = fit(set_up, [At(step, crash), histories[1]], resume=tmp_path)
    assert outcome(resumed) == outcome(fit(set_up, [histories[2]]))
    assert histories[1].history == histories[2].history
    assert resumed.history.seconds.is_monotonic_increasing


def test_an_interrupt_during_validation(tmp_path):
    class InValidation(lk.Callback):
        def on_eval_step_end(self, run_context):
            interrupt()

    def run(*callbacks, **options):
        lk.set_seed(0)
        model, loader = torch_model(), DataLoader(Noisy(), 8, shuffle=True)
        model.fit(2, loader, loader, callbacks=list(callbacks), **options)
        return outcome(model)

    with pytest.raises(KeyboardInterrupt):
        run(InValidation(), resume=tmp_path)
    assert run(resume=tmp_path) == run()


@pytest.mark.cpu
@pytest.mark.parametrize("rounds", [4, pytest.param(20, marks=pytest.mark.slow)])
@pytest.mark.fork
def test_killed_processes_resume_to_the_same_weights(rounds, tmp_path):
    """Half of the kills wait for a save to be under way."""
    command = [sys.executable, "-W", "ignore", "-m", runs.__name__, tmp_path, str(rounds)]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "LABKIT_DEVICE": "cpu"}
    environment["CUDA_VISIBLE_DEVICES"] = ""  # Beside a GPU, autograd refuses to run in a fork.
    root = Path(__file__).parents[3]
    printed = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    matches, in_a_save, leftovers = map(int, printed.stdout.split())
    assert (matches, leftovers) == (rounds, 0) and in_a_save >= rounds // 2


def test_the_same_cell_again_and_again(tmp_path):
    model = fit("arrays", resume=tmp_path, epochs=2)
    before = outcome(model)
    model.fit(2, VALID, VALID, callbacks=At(1, crash), batch_size=8, resume=tmp_path)
    assert outcome(model) == outcome(fit("arrays", resume=tmp_path, epochs=2)) == before
    plot = LivePlot()
    longer = fit("arrays", [plot], epochs=4, resume=tmp_path)
    assert outcome(longer) == outcome(fit("arrays", epochs=4)) and longer._course.passes == 4
    assert "step 32/32  ·  resumed at 16" in plot._chart._progress()["text"]
    assert max(line.get_xdata()[-1] for line in plot.figure().axes[0].lines) == 32
    assert min(line.get_xdata()[0] for line in plot.figure().axes[0].lines) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "resume-3_8.ckpt",
        "resume-4_8.ckpt",
    ]
    with pytest.raises(ValueError, match="from epoch 4, past the 2"):
        fit("arrays", epochs=2, resume=tmp_path)


def test_a_run_without_a_seed_keeps_its_order_of_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(seeds, "_latest", seeds.Seeding())
    first, second = plain_model(), plain_model()
    first.train(2, dataset(), saver(tmp_path, 5, keep_checkpoint_max=9))
    for name in ("run-2_2", "run-2_7", "run-2_8"):
        (tmp_path / f"{name}.ckpt").unlink()
    second.train(2, dataset(), resume=tmp_path)
    assert outcome(second) == outcome(first)


@pytest.mark.parametrize("format", ["ckpt", "safetensors"])
@pytest.mark.parametrize("is_first_run_resumable", [True, False])
def test_what_callbacks_change_is_kept(format, is_first_run_resumable, tmp_path):
    class Halving(lk.Callback):
        def epoch_begin(self, run_context):
            momentum = run_context.original_args().optimizer.momentum
            momentum.set_data(momentum / 2)

        def epoch_end(self, run_context):
            run_context.original_args().network[1].weight.requires_grad = False

    def callbacks():
        decay = LearningRateScheduler(lambda rate, step: rate * 0.9)
        return [Halving(), saver(tmp_path, format=format), decay]

    with pytest.raises(Crash):
        fit(
            "arrays",
            [At(12, crash), *callbacks()],
            resume=tmp_path if is_first_run_resumable else None,
        )
    assert outcome(fit("arrays", callbacks(), resume=tmp_path)) == outcome(
        fit("arrays", callbacks())
    )


def test_early_stopping_remembers(tmp_path):
    def run(*callbacks, **options):
        stop = EarlyStopping(min_delta=0.5, patience=3, restore_best_weights=True)
        return outcome(fit("arrays", [*callbacks, stop], epochs=9, **options))

    with pytest.raises(Crash):
        run(At(20, crash), resume=tmp_path)
    assert run(resume=tmp_path) == run(resume=tmp_path) == run()


def test_a_damaged_checkpoint_is_passed_over(tmp_path):
    with pytest.raises(Crash):
        fit("arrays", [saver(tmp_path), At(7, crash)])
    cut, flipped = tmp_path / "run-1_6.ckpt", tmp_path / "run-1_5.ckpt"
    cut.write_bytes(cut.read_bytes()[:-30])
    data = bytearray(flipped.read_bytes())
    data[200] ^= 1
    flipped.write_bytes(data)
    for name, old, new in (("1_4", b"H\x01\x00", b"H\x01\x01"), ("1_3", b"stamp", b"stamq")):
        path = tmp_path / f"run-{name}.ckpt"
        path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.warns(UserWarning, match="passes over") as caught:
        resumed = fit("arrays", [At(2, crash)], resume=tmp_path)
    assert len(caught) == 4 and outcome(resumed) == outcome(fit("arrays"))


def test_the_newest_is_found_under_a_drifting_prefix_in_a_copied_folder(tmp_path):
    folder = tmp_path / "a"
    for step in (15, 4):
        with pytest.raises(Crash):
            fit("arrays", [At(step, crash), saver(folder, keep_checkpoint_max=1)])
    assert sorted(path.name for path in folder.iterdir()) == ["run-2_6.ckpt", "run_1-1_3.ckpt"]
    os.utime(folder / "run_1-1_3.ckpt", (0, 0))
    with pytest.raises(Crash):
        fit("arrays", [At(4, crash)], resume=folder)


def test_another_set_up_is_noticed(tmp_path):
    with pytest.raises(Crash):
        fit("arrays", [At(5, crash), saver(tmp_path / "a")])
    for number, (error, message, model, data) in enumerate(
        [
            (RuntimeError, "another network or optimizer", runs.model(), dataset()),
            (
                ValueError,
                "epoch of 8 steps, but an epoch now has 2",
                plain_model(),
                (IMAGES, LABELS),
            ),
        ]
    ):
        with pytest.raises(error, match=message):
            model.train(2, data, resume=shutil.copytree(tmp_path / "a", tmp_path / str(number)))


def test_files_of_other_runs_are_never_removed(tmp_path):
    fit("arrays", epochs=4, resume=tmp_path)
    fit("arrays", [ModelCheckpoint("resume", tmp_path, CheckpointConfig(4))], epochs=1)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    fit("arrays", epochs=5, resume=tmp_path)
    assert len(before) == 4 and all(path.read_bytes() == data for path, data in before.items())


def test_a_users_rare_saves_lose_no_more_than_a_minute(tmp_path, monkeypatch):
    with pytest.raises(Crash):
        late = At(5, lambda: monkeypatch.setattr(callback, "_RESUME_SECONDS", 0))
        fit("arrays", [saver(tmp_path, 1000), late, At(6, crash)], resume=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["resume-1_5.ckpt"]


def test_a_state_that_cannot_be_saved_fails_before_training(tmp_path):
    class Keeper(lk.Callback):
        load_state_dict = print

        def state_dict(self):
            return {1, 2}

    with pytest.raises(TypeError, match="of Keeper"):
        fit("arrays", [Keeper(), At(1, crash)], resume=tmp_path)


def test_weights_without_a_run_are_not_silently_ignored(tmp_path):
    lk.save_checkpoint(runs.network(), tmp_path / "best")
    with pytest.warns(UserWarning, match=r"best\.ckpt holds weights but no run"):
        fit("arrays", resume=tmp_path)


def test_a_folder_that_cannot_be_written_fails_before_training(tmp_path):
    (tmp_path / "file").touch()
    folder = tmp_path / "file" / "below"
    for callbacks, resume in (([saver(folder)], None), ([], folder)):
        with pytest.raises(OSError, match="training has not started"):
            fit("arrays", [At(1, crash), *callbacks], resume=resume)


@pytest.mark.parametrize("format", ["ckpt", "safetensors"])
def test_a_run_of_format_1_goes_on(format, tmp_path):
    """The sample stops after 3 of 4 steps, each of which halves the distance from w to 1."""
    shutil.copy(SAMPLES / f"format-1.{format}", tmp_path)
    net = nn.Dense(1, 1, "zeros", has_bias=False)
    model = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.25))
    data = np.ones((2, 1)), np.ones((2, 1))
    model.fit(2, data, data, callbacks=At(3, crash), batch_size=1, resume=tmp_path)
    assert model.history.loss.tolist() == [1, 1 / 4, 1 / 16, 1 / 64]
    assert model.history.val_loss.dropna().tolist() == [1 / 16, 1 / 256]
    assert net.weight.item() == 15 / 16
