"""Whatever happens in a worker or to its parent, nothing hangs and no process is left."""

import multiprocessing
import os
import random
import signal
import sys
import threading
import time
import traceback
import types

import numpy as np
import pytest
import torch

import labkit as lk
from labkit.dataset import GeneratorDataset, NumpySlicesDataset
from labkit.dataset.workers import ordered_map
from tests.dataset.processes import live_workers

pytestmark = pytest.mark.fork


@pytest.fixture(autouse=True)
def ends_in_time_without_orphans():
    def give_up(*_):
        pytest.fail("The test hangs.")

    before = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(60)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, before)
    assert not live_workers()


def report_of(function, error):
    data = NumpySlicesDataset({"n": range(6)}, shuffle=False).map(function, num_parallel_workers=2)
    with pytest.raises(error) as caught:
        list(data)
    return "".join(traceback.format_exception(caught.value))


def is_running(process):
    try:
        with open(f"/proc/{process}/stat") as status:
            return status.read().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_an_error_shows_the_users_line_without_waiting_for_busy_workers():
    def fragile(n):
        return time.sleep(3600) if n else {}["lost"]

    assert 'if n else {}["lost"]' in report_of(fragile, KeyError)


def test_an_error_that_cannot_be_pickled_keeps_its_traceback():
    class Odd(Exception):
        pass

    def fragile(n):
        raise Odd("local class")

    assert 'raise Odd("local class")' in report_of(fragile, RuntimeError)


@pytest.mark.parametrize(
    ("end", "words"),
    [
        (lambda: os._exit(3), "exited with status 3"),
        (lambda: sys.exit(4), "SystemExit: 4"),
        (lambda: signal.raise_signal(signal.SIGKILL), "when memory runs out"),
        (lambda: signal.raise_signal(signal.SIGSEGV), "in doomed"),
    ],
)
def test_a_death_is_explained_while_another_worker_is_busy(end, words):
    def doomed(n):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        return end() if n == 1 or "Exit" in words else time.sleep(3600)

    assert words in report_of(doomed, RuntimeError)


def test_a_worker_killed_while_it_sends_is_noticed():
    results = ordered_map(lambda _: (os.getpid(), np.zeros(1 << 21)), range(6), 2)
    worker, _ = next(results)
    time.sleep(0.1)  # Its next result is larger than the socket holds.
    os.kill(worker, signal.SIGKILL)
    with pytest.raises(RuntimeError, match=f"process {worker}"):
        list(results)


def test_large_items_pass_both_ways_and_come_back_writable():
    results = list(ordered_map(np.negative, (np.full(1 << 19, n) for n in range(10)), 2))
    assert [result[-1] for result in results] == [-n for n in range(10)]
    assert all(result.flags.writeable for result in results)


def test_an_abandoned_pass_stops_busy_workers():
    results = ordered_map(lambda n: n and time.sleep(3600), range(6), 2)
    next(results)
    assert len(live_workers()) == 2
    del results


def test_a_worker_can_read_a_dataset_that_asks_for_workers():
    def total(count):
        return sum(ordered_map(abs, range(count), 2))

    assert list(ordered_map(total, [3, 4], 2)) == [3, 6]


@pytest.mark.parametrize("in_thread", [False, True])
def test_workers_end_when_their_parent_is_killed(in_thread):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def stuck(_):
        sender.send(os.getpid())
        # An endless sum never lets another thread run.
        return time.sleep(3600) if in_thread else sum(range(1 << 62))

    def read():
        list(ordered_map(stuck, range(2), 2))

    def read_in_thread():
        thread = threading.Thread(target=read)
        thread.start()
        thread.join()  # On its way out, the process would end its workers itself.

    parent = context.Process(target=read_in_thread if in_thread else read)
    parent.start()
    try:
        workers = [receiver.recv(), receiver.recv()]
    finally:
        parent.kill()
        parent.join()
    deadline = time.monotonic() + 20
    while (left := list(filter(is_running, workers))) and time.monotonic() < deadline:
        time.sleep(0.02)
    for worker in left:
        os.kill(worker, signal.SIGKILL)
    assert not left


SHARED = np.random.default_rng(0)


def drawn_by_a_helper():
    return sum(SHARED.random() for _ in range(2))


class Noisy:
    def __init__(self, draw):
        self.options = {"steps": [types.SimpleNamespace(draw=draw)]}

    def __len__(self):
        return 32

    def __getitem__(self, row):
        return self.options["steps"][0].draw()


def torch_draw(own):
    return lambda: torch.rand((), dtype=torch.float64, generator=own).item()


@pytest.mark.parametrize(
    "make",
    [
        lambda: GeneratorDataset(Noisy(np.random.RandomState(0).rand), "x", num_parallel_workers=2),
        lambda: GeneratorDataset(Noisy(random.Random(0).random), "x", num_parallel_workers=2),
        lambda: GeneratorDataset(Noisy(torch_draw(torch.Generator())), "x", num_parallel_workers=2),
        lambda: GeneratorDataset(lambda: iter(range(32)), "x").map(
            lambda _: drawn_by_a_helper(), num_parallel_workers=2
        ),
    ],
)
def test_a_generator_of_your_own_never_repeats_its_draws(make):
    def two_passes():
        lk.set_seed(3)
        data = make().batch(4).create_tuple_iterator(output_numpy=True)
        return [draw for _ in range(2) for (batch,) in data for draw in batch.tolist()]

    draws = two_passes()
    assert len(set(draws)) == 64 and draws == two_passes()


def test_generators_that_were_seeded_alike_stay_alike():
    first, second = np.random.default_rng(1), np.random.default_rng(1)
    data = NumpySlicesDataset({"n": range(4)})
    data = data.map(lambda _: first.random() == second.random(), num_parallel_workers=2)
    assert [bool(same) for (same,) in data] == [True] * 4
