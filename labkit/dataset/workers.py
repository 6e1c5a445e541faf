"""Running a function over items in worker processes, in order.

`concurrent.futures` would not do: it cannot stop a busy worker, and it hangs when one is killed
while it sends a result. Here each worker has a socket of its own, and nothing is locked.
"""

import collections
import contextlib
import ctypes
import faulthandler
import itertools
import multiprocessing
import os
import pickle
import queue
import re
import signal
import socket
import struct
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
import torch

from labkit.dataset import config
from labkit.dataset.draws import Key
from labkit.dataset.generators import reseed_generators
from labkit.runtime.settings import keep_to_the_cpu

Item = TypeVar("Item")
Result = TypeVar("Result")

_CHECK_SECONDS = 0.1  # How often a waiting process looks whether the other side is alive.
_SOCKET_BYTES = 1 << 22
_PR_SET_PDEATHSIG = 1
_NEEDS_THE_GPU = re.compile(
    r"re-initialize \w+ in forked|CUDA error: initialization error|same device|two devices"
)


class WorkerTraceback(Exception):
    """The cause of an error that was raised in a worker; its text is the traceback there."""


def can_fork() -> bool:
    """macOS has `fork` too, but its system libraries can crash in the child."""
    return sys.platform == "linux" and "fork" in multiprocessing.get_all_start_methods()


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, key: Key = ()
) -> Iterator[Result]:
    """Yield `function(item)` for each item. Workers run ahead, and end with the iterator.

    With the `key` of a pass, their copies of users' own random generators are seeded for it.
    """
    if workers > 1 and not can_fork():
        warnings.warn("Data workers need Linux; reading in this process instead.", stacklevel=2)
        workers = 1
    if workers == 1 or multiprocessing.current_process().daemon:  # A worker can have none.
        # Not `map`, which would take a stray StopIteration for the end of the data.
        return (function(item) for item in items)
    return _in_workers(function, iter(items), workers, key)


def _in_workers(
    function: Callable[[Item], Result], items: Iterator[Item], count: int, key: Key
) -> Iterator[Result]:
    first = list(itertools.islice(items, max(count, config.get_prefetch_size())))
    with contextlib.ExitStack() as stack:
        team: list[_Worker] = []
        for _ in range(min(count, len(first))):
            team.append(_Worker(function, team, key))
            stack.callback(team[-1].stop)
        turns = itertools.cycle(team)
        pending = collections.deque((next(turns).give(item), item) for item in first)
        del first
        while pending:
            try:
                result = pending[0][0].result()
            except RuntimeError as error:
                if not _NEEDS_THE_GPU.search(str(error)):
                    raise
                break
            pending.popleft()
            pending.extend((next(turns).give(item), item) for item in itertools.islice(items, 1))
            yield result
    if pending:
        warnings.warn(
            "Data workers cannot reach the tensors on the GPU that this function uses; reading in "
            "this process instead. Give it NumPy arrays to keep the workers.",
            stacklevel=2,
        )
        yield from (function(item) for item in itertools.chain((e for _, e in pending), items))


class _Worker:
    """The parent's end of one worker."""

    def __init__(self, function: Callable[[Any], Any], team: list["_Worker"], key: Key) -> None:
        self._team = team
        self._parent = os.getpid()
        self._crash_report = tempfile.TemporaryFile()  # noqa: SIM115
        self._socket, far_end = socket.socketpair()
        self._socket.settimeout(_CHECK_SECONDS)
        # The kernel signals the end of the thread that forked, which may come before the pass's.
        is_main = threading.current_thread() is threading.main_thread()
        report = self._crash_report.fileno()
        arguments = (function, key, len(team), far_end, report, self._parent, is_main)
        # A fork inherits the function, so one from a notebook, or a lambda, needs no pickling.
        self._process = multiprocessing.get_context("fork").Process(
            target=_serve, args=arguments, daemon=True
        )
        with far_end:
            self._process.start()

    def give(self, item: Any) -> "_Worker":
        with self._explaining_an_end():
            _send(self._socket, _as_message(item), self._check_team)
        return self

    def result(self) -> Any:
        with self._explaining_an_end():
            value, failure = _receive(self._socket, self._check_team)
        if failure is None:
            return value
        raise _error_from(value, failure) from WorkerTraceback(f"\n{failure}")

    def stop(self) -> None:
        if os.getpid() != self._parent:  # A later fork collects its copy of the iterator.
            return
        self._process.kill()
        self._process.join()
        self._socket.close()
        self._crash_report.close()

    @contextlib.contextmanager
    def _explaining_an_end(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError):
            self._process.join(10 * _CHECK_SECONDS)
            raise self._death() from None

    def _check_team(self) -> None:
        for worker in self._team:
            if not worker._process.is_alive():
                raise worker._death() from None

    def _death(self) -> RuntimeError:
        code = self._process.exitcode
        if code is None:
            how = "closed its connection"
        elif code >= 0:
            how = f"exited with status {code}"
        elif code == -signal.SIGKILL:
            how = "was killed, as happens when memory runs out"
        else:
            how = f"died of signal {-code} ({signal.strsignal(-code)})"
        self._crash_report.seek(0)
        report = self._crash_report.read().decode(errors="replace")
        return RuntimeError(
            f"A data worker (process {self._process.pid}) {how}. With num_parallel_workers=1, "
            f"its work is done in this process.\n{report}".rstrip()
        )


def _error_from(pickled: bytes, failure: str) -> BaseException:
    with contextlib.suppress(Exception):  # Many exceptions do not survive pickling.
        error = pickle.loads(pickled)
        if isinstance(error, Exception):
            return error
    return RuntimeError(f"A data worker failed:\n{failure}")


def _serve(
    function: Callable[[Any], Any],
    key: Key,
    number: int,
    connection: socket.socket,
    crash_report: int,
    parent: int,
    dies_with_parent_thread: bool,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what an interrupt means.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if dies_with_parent_thread:  # This works even while native code holds the interpreter lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    faulthandler.enable(crash_report, all_threads=False)
    torch.set_num_threads(1)
    keep_to_the_cpu()
    if key:
        reseed_generators(function, key, number)
    connection.settimeout(None)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
    items: queue.SimpleQueue[Any] = queue.SimpleQueue()
    replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    # Threads move the messages, so that neither process waits for the other to read.
    _repeat_in_thread(lambda: items.put(_receive(connection)))
    _repeat_in_thread(lambda: _send(connection, replies.get()))
    _repeat_in_thread(lambda: time.sleep(_CHECK_SECONDS) if os.getppid() == parent else os._exit(1))
    while True:
        reply = _reply(function, items.get())
        with contextlib.suppress(Exception):  # A worker ends by being killed.
            sys.stdout.flush()
        replies.put(reply)


def _repeat_in_thread(action: Callable[[], Any]) -> None:
    def repeat() -> None:
        try:
            while True:
                action()
        finally:
            os._exit(1)

    threading.Thread(target=repeat, daemon=True).start()


def _reply(function: Callable[[Any], Any], item: Any) -> bytes:
    try:
        return _as_message((function(item), None))
    except BaseException as error:
        pickled = b""
        with contextlib.suppress(Exception):
            pickled = pickle.dumps(error)
        return _as_message((pickled, traceback.format_exc()))


def _as_message(value: Any) -> bytes:
    """Pickle a value. Its arrays' memory follows, after a table of the sizes of all parts."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
    parts = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
    # One write, since a sending thread waits for the interpreter lock before each.
    return b"".join([struct.pack(f"{len(parts) + 1}Q", len(parts), *map(len, parts)), *parts])


def _send(
    connection: socket.socket, message: bytes, on_wait: Callable[[], None] = lambda: None
) -> None:
    left = memoryview(message)
    while left:
        try:
            left = left[connection.send(left) :]
        except TimeoutError:
            on_wait()


def _receive(connection: socket.socket, on_wait: Callable[[], None] = lambda: None) -> Any:
    def read(size: int) -> memoryview:
        whole = left = np.empty(size, np.uint8).data
        while left:
            try:
                count = connection.recv_into(left, 0, socket.MSG_WAITALL)
            except TimeoutError:
                on_wait()
                continue
            if not count:
                raise EOFError
            left = left[count:]
        return whole

    (count,) = struct.unpack("Q", read(8))
    pickled, *buffers = map(read, struct.unpack(f"{count}Q", read(8 * count)))
    return pickle.loads(pickled, buffers=buffers)
