import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import labkit as lk
from labkit import nn
from labkit.communication import get_rank
from tests.distributed.common import (
    assert_same,
    at_step,
    model_of,
    network,
    on_rank,
    shard,
    together,
    values,
)

pytestmark = pytest.mark.skipif(not Path("/proc").is_dir(), reason="it looks into /proc")

SCRIPT = """
import os, sys, time
import mindspore as ms
from mindspore.communication import get_rank, init
from tests.distributed.common import *

init()
together()
ms.set_seed(0)
ms.set_context(default_init="fan_in")
folder, ending = sys.argv[1:]
open(f"{folder}/{os.getpid()}.pid", "w").close()
net = network()
model_of(net).train(2, shard(), callbacks=[ms.ModelCheckpoint("net", folder)])
print("trained on", get_rank(), flush=True)
if get_rank() == 1:
    eval(ending)
elif ending != "None":
    time.sleep(600)
"""


def processes_in(folder):
    return [int(path.stem) for path in folder.glob("*.pid")]


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("It never came about.")


def assert_all_end(processes):
    def has_ended(number):
        try:
            return Path(f"/proc/{number}/stat").read_text().rpartition(") ")[2][0] == "Z"
        except OSError:
            return True

    assert processes
    wait_until(lambda: all(map(has_ended, processes)))


def listening_addresses():
    """Of this process, as /proc writes them."""
    links = (path for path in Path("/proc/self/fd").iterdir() if path.exists())
    own = {os.readlink(path) for path in links}
    files = (Path(f"/proc/net/{name}") for name in ("tcp", "tcp6"))
    rows = (line.split() for f in files if f.exists() for line in f.read_text().splitlines()[1:])
    return {row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}


def test_ranks_listen_on_loopback_only(pair):
    for addresses in pair(listening_addresses):
        assert addresses and addresses <= {"0100007F", "00000000000000000000000001000000"}


def test_a_dead_rank_ends_the_job_and_the_checkpoints_stay(tmp_path):
    def program():
        together()
        worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        for number in (os.getpid(), worker.pid):
            (tmp_path / f"{number}.pid").touch()
        die = at_step(5, lambda _: os.kill(os.getpid(), signal.SIGKILL))
        saver = lk.ModelCheckpoint("net", tmp_path, lk.CheckpointConfig(2))
        model_of(network()).train(9, shard(), [*on_rank(1, on_train_step_end=die), saver])

    with pytest.raises(RuntimeError, match="Rank 1 died of signal 9"):
        lk.launch(program, nproc=2)
    assert_all_end(processes_in(tmp_path))
    assert sorted(path.name for path in tmp_path.glob("*.ckpt")) == ["net-1_2.ckpt", "net-1_4.ckpt"]
    assert lk.load_checkpoint(tmp_path / "net-1_4.ckpt")["global_step"].item() == 4


def test_what_cannot_be_launched_raises_at_once():
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"cannot pickle '_thread.lock'"):
        lk.launch(lambda: lock, 2)
    with pytest.raises(ValueError, match="'nproc' must be at least 1"):
        lk.launch(print, 0)
    with pytest.raises(TypeError, match="'function' must be a function"):
        lk.launch(None, 2)


@pytest.mark.slow
def test_context_output_and_a_result_of_slices(capsys):
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.dense = nn.Dense(4, 4).shard(((1, 1), (2, 1)))

        def construct(self, x):
            return self.dense(x)

    def program(epochs):
        print("hello from", get_rank())
        model_of(net := Net()).train(epochs, shard())
        return (net, lk.Tensor([1], lk.uint32)) if get_rank() == 0 else None

    together("semi_auto_parallel")
    lk.set_context(default_init="normal")
    net, _ = lk.launch(program, 2, args=(2,))
    assert sorted(capsys.readouterr().out.splitlines()) == ["[rank 1] hello from 1", "hello from 0"]
    assert type(net) is Net and not net.dense.weight.sliced
    assert_same(values(net), values(program(2)[0]))


@pytest.mark.slow
def test_an_error_is_raised_again_while_another_rank_is_busy(tmp_path):
    def program():
        (tmp_path / f"{os.getpid()}.pid").touch()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        lk.ops.AllReduce()(lk.Tensor(1.0))
        return {}["missing"] if get_rank() else time.sleep(600)

    with pytest.raises(KeyError, match="missing") as caught:
        lk.launch(program, 2)
    assert caught.value.__notes__[0].startswith("Rank 1 failed:\nTraceback")
    assert 'return {}["missing"] if get_rank()' in caught.value.__notes__[0]
    assert_all_end(processes_in(tmp_path))


@pytest.mark.slow
def test_an_interrupt_saves_the_run(tmp_path):
    def program(parent):
        together()
        interrupt = at_step(3, lambda _: os.kill(parent, signal.SIGINT))
        model_of(network()).train(
            10**6, shard(), on_rank(0, on_train_step_end=interrupt), resume=tmp_path
        )

    with pytest.raises(KeyboardInterrupt):
        lk.launch(program, 2, (os.getpid(),))
    assert max(lk.load_checkpoint(p)["global_step"].item() for p in tmp_path.glob("*.ckpt")) >= 3


LAUNCHERS = {
    "labkit": [sys.executable, "-m", "labkit", "run", "--nproc", "2"],
    "torchrun": [
        *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
        *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
        *("-m", "labkit", "run"),
    ],
    "mpirun": ["mpirun", "--allow-run-as-root", "-n", "2", sys.executable, "-m", "labkit", "run"],
}


def started(launcher, folder, ending):
    if shutil.which(LAUNCHERS[launcher][0]) is None:
        pytest.skip(f"there is no {launcher}")
    (folder / "script.py").write_text(SCRIPT)
    return subprocess.Popen(
        [*LAUNCHERS[launcher], folder / "script.py", folder, ending],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@pytest.mark.slow
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_launcher_trains_as_one_process_does(tmp_path, launcher):
    job = started(launcher, tmp_path, "None")
    output, _ = job.communicate(timeout=120)
    assert job.returncode == 0 and output.count("trained on") == 2, output
    model_of(net := network()).train(2, shard())
    saved = lk.load_checkpoint(tmp_path / "net-2_6.ckpt")
    for name, value in values(net).items():
        np.testing.assert_allclose(saved[name], value, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher", "ending", "status", "text"),
    [
        ("labkit", "1 / 0", 1, "ZeroDivisionError"),
        ("labkit", "sys.exit(7)", 7, "Rank 1 exited with status 7"),
        ("labkit", "os._exit(0)", 1, "Rank 1 ended half-way"),
        ("torchrun", "1 / 0", 1, "ZeroDivisionError"),
        ("mpirun", "1 / 0", 1, "ZeroDivisionError"),
    ],
)
def test_a_failure_ends_the_command(tmp_path, launcher, ending, status, text):
    job = started(launcher, tmp_path, ending)
    output, _ = job.communicate(timeout=120)
    assert job.returncode == status and text in output, output
    assert_all_end(processes_in(tmp_path))
    assert (tmp_path / "net-2_6.ckpt").exists()


@pytest.mark.slow
def test_ranks_do_not_outlive_their_launcher(tmp_path):
    with started("labkit", tmp_path, "time.sleep(600)") as job:
        wait_until((tmp_path / "net-2_6.ckpt").exists)
        job.kill()
    assert_all_end(processes_in(tmp_path))
