"""Starting the ranks, passing on what they print, and ending them all when one fails."""

import codecs
import contextlib
import multiprocessing
import os
import pickle
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import torch

from labkit.launching.failure import Failure
from labkit.launching.relay import Receiver
from labkit.runtime.interrupts import deferred_interrupt
from labkit.runtime.job import STORE_VARIABLE, started_size
from labkit.runtime.notebook import in_notebook
from labkit.workers.task import Task

_POLL_SECONDS = 0.05
# After a failure: for the others to finish a checkpoint; and then, to heed SIGTERM.
_GRACE_SECONDS, _TERMINATION_SECONDS = 3.0, 2.0


def run_ranks(
    owner: str, function: Callable[..., Any], args: tuple[Any, ...], count: int
) -> tuple[bytes, Failure | None]:
    """Return rank 0's pickled result, and the failure that ended the job, if one did."""
    if os.name != "posix":
        raise NotImplementedError(f"{owner} needs Linux or macOS. Start the ranks with torchrun.")
    if started_size() > 1:
        raise RuntimeError(f"{owner}: this process is one of {started_size()} ranks already.")
    task = Task(owner, function, args)
    with contextlib.ExitStack() as stack:
        task_file = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="labkit-")), "task")
        task_file.write_bytes(pickle.dumps(task))
        ranks = _Ranks()
        stack.callback(ranks.close)
        with deferred_interrupt(ranks.interrupt):
            for number in range(count):
                ranks.start(number, count, task_file)
            ranks.wait()
    return ranks.result, min(ranks.failures, key=lambda each: each.is_consequence, default=None)


class _Rank:
    def __init__(self, number: int, count: int, task_file: Path) -> None:
        self.number, self.has_ended, self.has_reported = number, False, False
        self.channel, theirs = multiprocessing.Pipe()
        code = (
            f"import sys; sys.path[:] = {[str(each) for each in sys.path]!r}; "
            "from labkit.launching.rank import main; "
            f"main({theirs.fileno()}, {str(task_file)!r}, {in_notebook()})"
        )
        # Rank 0 writes straight to a terminal, where it draws its bar.
        is_direct = number == 0 and (sys.stdout, sys.stderr) == (sys.__stdout__, sys.__stderr__)
        output = None if is_direct else subprocess.PIPE
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", code],
                env=_environment(number, count, task_file.with_name("store")),
                stdin=None if is_direct else subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Its workers can then be ended with it.
            )

    def signal_all(self, number: int) -> None:
        if not self.has_ended:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)


class _Echo:
    """Passes on one stream of a rank. The lines of ranks other than 0 say whose they are."""

    def __init__(self, pipe: IO[bytes], stream: str, rank: int) -> None:
        self._pipe, self._stream, self._rank = pipe, stream, rank
        self._decoder, self._unfinished = codecs.getincrementaldecoder("utf-8")("replace"), ""

    def __call__(self) -> bool:
        data = os.read(self._pipe.fileno(), 1 << 16)
        text = self._unfinished + self._decoder.decode(data, final=not data)
        if self._rank:
            *lines, self._unfinished = (text + "\n" * bool(text and not data)).split("\n")
            text = "".join(f"[rank {self._rank}] {line}\n" for line in lines)
        if text:
            print(text, end="", file=getattr(sys, self._stream), flush=True)
        return bool(data)


class _Ranks:
    def __init__(self) -> None:
        self.result = b""
        self.failures: list[Failure] = []  # In the order in which they became known.
        self._ranks: list[_Rank] = []
        self._selector = selectors.DefaultSelector()
        self._deadline = float("inf")
        self._has_terminated = self._is_interrupted = False
        self._receiver = Receiver(self._tell_first_rank)

    def start(self, number: int, count: int, task_file: Path) -> None:
        self._ranks.append(rank := _Rank(number, count, task_file))
        self._selector.register(rank.channel, selectors.EVENT_READ, lambda: self._hear(rank))
        for name in ("stdout", "stderr"):
            if (pipe := getattr(rank.process, name)) is not None:
                self._selector.register(pipe, selectors.EVENT_READ, _Echo(pipe, name, number))

    def wait(self) -> None:
        while not all(rank.has_ended for rank in self._ranks):
            self._poll(_POLL_SECONDS)
            self._receiver.refresh()
        end = time.monotonic() + _TERMINATION_SECONDS  # A daemon may have inherited a pipe.
        while self._selector.get_map() and time.monotonic() < end and self._read(_POLL_SECONDS):
            pass

    def interrupt(self) -> None:
        self._is_interrupted = True
        for rank in self._ranks:
            rank.process.send_signal(signal.SIGINT)

    def close(self) -> None:
        for rank in self._ranks:
            rank.signal_all(signal.SIGKILL)
        for rank in self._ranks:
            rank.process.wait()
            rank.channel.close()
            for pipe in filter(None, (rank.process.stdout, rank.process.stderr)):
                pipe.close()
        self._selector.close()
        # A run that is still shown has been broken off.
        self._receiver.close(KeyboardInterrupt() if self._is_interrupted else ChildProcessError())

    def _poll(self, seconds: float) -> None:
        self._read(seconds)
        for rank in self._ranks:
            if not rank.has_ended and (code := rank.process.poll()) is not None:
                rank.signal_all(signal.SIGKILL)
                rank.has_ended = True
                while rank.channel.poll() and self._hear(rank):
                    pass
                has_failed = any(each.rank == rank.number for each in self.failures)
                if code and not (has_failed or self._has_terminated):
                    self._fail(Failure.of_exit(rank.number, code))
                elif not (rank.has_reported or self.failures):
                    self._fail(Failure(rank.number, 1, f"Rank {rank.number} ended half-way."))
        if time.monotonic() > self._deadline:
            for rank in self._ranks:
                rank.signal_all(signal.SIGKILL if self._has_terminated else signal.SIGTERM)
            self._has_terminated, self._deadline = True, time.monotonic() + _TERMINATION_SECONDS

    def _read(self, seconds: float) -> bool:
        ready = self._selector.select(seconds)
        for key, _ in ready:
            if not key.data():
                self._selector.unregister(key.fileobj)
        return bool(ready)

    def _hear(self, rank: _Rank) -> bool:
        try:
            kind, content = rank.channel.recv()
        except (EOFError, OSError):
            return False
        if kind == "failed":
            rank.has_reported = True
            self._fail(content)
        elif kind == "returned":
            rank.has_reported, self.result = True, self.result if rank.number else content
        else:
            self._receiver.hear(kind, content)
        return True

    def _fail(self, failure: Failure) -> None:
        self.failures.append(failure)
        self._deadline = min(self._deadline, time.monotonic() + _GRACE_SECONDS)

    def _tell_first_rank(self, message: Any) -> None:
        with contextlib.suppress(OSError):
            self._ranks[0].channel.send(message)


def _environment(rank: int, count: int, store: Path) -> dict[str, str]:
    """With the variables that scripts for torchrun and for MindSpore's launchers read."""
    threads = max(1, torch.get_num_threads() // count)
    return {
        **os.environ,
        **dict.fromkeys(("RANK", "LOCAL_RANK", "RANK_ID", "DEVICE_ID"), str(rank)),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "RANK_SIZE", "DEVICE_NUM"), str(count)),
        **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads)),
        STORE_VARIABLE: str(store),
    }
