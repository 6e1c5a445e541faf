import itertools

import numpy as np
import pytest

import labkit as lk
from labkit import CheckpointConfig, ModelCheckpoint, load_checkpoint, nn
from labkit.train.checkpoints import callback

DATA = np.ones((128, 1)), np.ones((128, 1))  # Four steps an epoch.
pytestmark = pytest.mark.filterwarnings("error")


def train(saver, epochs=2, data=DATA, **options):
    net = nn.Dense(1, 1)
    lk.Model(net, nn.MSELoss(), nn.Momentum(net.trainable_params(), 0.1, 0.9)).train(
        epochs, data, saver, **options
    )
    return net


def names(folder):
    return sorted(path.stem for path in folder.iterdir())


def test_the_defaults_keep_the_last_five_steps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = train(saver := ModelCheckpoint())
    assert names(tmp_path) == ["CKP-1_4", "CKP-2_1", "CKP-2_2", "CKP-2_3", "CKP-2_4"]
    saved = load_checkpoint(saver.latest_ckpt_file_name)
    assert saved["weight"].item() == net.weight.item() and "moments.weight" in saved


def test_it_saves_every_so_many_steps_and_at_the_end_and_overwrites_nothing(tmp_path):
    saver = ModelCheckpoint("net", tmp_path, CheckpointConfig(3, keep_checkpoint_max=2))
    for each in (saver, saver, ModelCheckpoint("net", tmp_path, CheckpointConfig(9))):
        train(each)
    assert names(tmp_path) == ["net-2_2", "net-2_4", "net_1-2_2", "net_1-2_4", "net_2-2_4"]


def test_savers_that_share_a_folder_keep_apart(tmp_path):
    by_function = ModelCheckpoint("n", lambda run: tmp_path, CheckpointConfig(4))
    train([ModelCheckpoint("n", tmp_path, CheckpointConfig(1, keep_checkpoint_max=1)), by_function])
    assert names(tmp_path) == ["n-2_4", "n_1-1_4", "n_1-2_4"]


def test_appended_counters_a_chosen_network_and_functions_for_names(tmp_path):
    config = CheckpointConfig(
        4,
        saved_network=nn.Dense(2, 2, has_bias=False),
        append_info=["step_num", {"epoch_num": 10, "x": "y"}],
    )
    train(ModelCheckpoint(lambda run: f"e{run.cur_epoch_num}", lambda run: tmp_path / "in", config))
    saved = load_checkpoint(tmp_path / "in" / "e2")
    assert names(tmp_path / "in") == ["e1", "e2"] and len(saved) == 4
    assert (saved["epoch_num"].item(), saved["step_num"].item(), saved["x"]) == (12, 8, "y")


def test_saving_and_keeping_by_the_clock(tmp_path, monkeypatch):
    class Clock(lk.Callback):
        now = 0

        def step_begin(self, run_context):
            self.now += 20

        def monotonic(self):
            return self.now

    monkeypatch.setattr(callback, "time", clock := Clock())
    train([clock, ModelCheckpoint("n", tmp_path, CheckpointConfig(0, 40, 0, 2))], epochs=4)
    assert names(tmp_path) == ["n-1_2", "n-2_4", "n-4_2", "n-4_4"]  # At 40, 160, 280 and 320 s.


def test_a_breakpoint_is_saved_on_request(tmp_path):
    steps = itertools.count(1)

    class Failing(lk.Callback):
        def step_end(self, run_context):
            assert next(steps) < 3

    with pytest.raises(AssertionError):
        train([Failing(), ModelCheckpoint("n", tmp_path, CheckpointConfig(9, exception_save=True))])
    assert load_checkpoint(tmp_path / "n-1_3_breakpoint")["global_step"].item() == 3


def test_it_serves_a_loop_of_ones_own(tmp_path):
    saver = ModelCheckpoint("n", tmp_path, CheckpointConfig(2))
    params = lk.train.callbacks.base.CallbackParams(train_network=nn.Dense(1, 1), batch_num=3)
    context = lk.train.RunContext(params)
    saver.begin(context)
    for step in range(1, 6):
        params.update(cur_step_num=step, cur_epoch_num=(step - 1) // 3 + 1)
        saver.step_end(context)
    saver.end(context)
    assert names(tmp_path) == ["n-1_2", "n-2_1", "n-2_2"]


def test_bad_settings():
    for error, call in [
        (ValueError, lambda: ModelCheckpoint("a/b")),
        (TypeError, lambda: ModelCheckpoint(config={})),
        (ValueError, lambda: CheckpointConfig(0, 0, 0, 0)),
        (ValueError, lambda: CheckpointConfig(-1)),
        (TypeError, lambda: CheckpointConfig(append_info=["loss"])),
        (ValueError, lambda: CheckpointConfig(save_checkpoint_seconds=30)),
    ]:
        with pytest.raises(error):
            call()
