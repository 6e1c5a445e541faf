"""The life of a process that labkit has started as a rank."""

import contextlib
import functools
import os
import pickle
import queue
import shutil
import signal
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch.distributed as dist

from labkit import communication
from labkit.launching.failure import Failure
from labkit.launching.relay import Relay
from labkit.runs import displays
from labkit.runtime import barrier
from labkit.runtime.job import RankLostError, is_loss, job
from labkit.runtime.serialization import packed
from labkit.workers import pickling
from labkit.workers.task import Task


def main(descriptor: int, task_file: str, has_notebook: bool) -> None:
    os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rank, launcher = int(os.environ["RANK"]), Connection(descriptor)
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    folder = Path(task_file).parent
    threading.Thread(target=_listen, args=(launcher, inbox, folder), daemon=True).start()

    def send(message: tuple[str, Any]) -> None:
        try:
            launcher.send(message)
        except OSError:
            _end_as_an_orphan(folder)

    if has_notebook and rank == 0:
        displays.new_relay = functools.partial(Relay, send, inbox)
    process = os.getpid()
    try:
        result = _run(pickle.loads(Path(task_file).read_bytes()), rank)
    except BaseException as error:
        if os.getpid() != process:  # The program has forked, and this is its child.
            raise
        if isinstance(error, SystemExit) and isinstance(error.code, int):
            failure = Failure.of_exit(rank, error.code % 256 or 1)
        else:
            failure = Failure.of_error(rank, error, is_loss(error))
        send(("failed", failure))
        sys.exit(failure.status)
    if os.getpid() == process:
        send(("returned", result))


def _run(task: Task, rank: int) -> bytes:
    task.take_on_settings()
    communication.init()
    process = os.getpid()
    try:
        result = task.run()
    except SystemExit as stop:
        if stop.code not in (None, 0):
            raise
        result = None
    try:
        pickled = packed(result if rank == 0 else None, pickling)
    except Exception as error:
        error.add_note("The function has finished, but its result cannot be sent back.")
        raise
    if job.size > 1 and dist.is_initialized() and os.getpid() == process:
        with contextlib.suppress(RankLostError):
            barrier.leave()
    return pickled


def _listen(launcher: Connection, inbox: "queue.SimpleQueue[Any]", folder: Path) -> None:
    with contextlib.suppress(EOFError, OSError):
        while True:
            inbox.put(launcher.recv())
    _end_as_an_orphan(folder)


def _end_as_an_orphan(folder: Path) -> None:
    """If the launcher dies, however it does, the rank ends itself and its workers."""
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)
