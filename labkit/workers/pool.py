"""`Pool`: many calls of one function, in worker processes or on the user's executor."""

import multiprocessing
import os
import platform
import secrets
import signal
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, Self

import torch

from labkit.runtime import checks
from labkit.runtime.devices import is_gpu
from labkit.runtime.serialization import packed, unpacked
from labkit.runtime.settings import compute_device, settings
from labkit.workers import pickling
from labkit.workers.task import Task

_functions: dict[str, Callable[..., Any]] = {}  # Those that this process has at hand, by pool.
# Seeds and settings belong to a process, so an executor's threads must take turns.
_turn = threading.RLock()
_is_own_worker = False


class SetUpError(RuntimeError):
    """No job can work as the pool is set up, so the one that raises this is not to blame."""


class Pool:
    """Submit at most `size` jobs at a time, and pass each finished future to `result_of`.

    Args:
        workers: How many jobs run at once. By default there is one for each GPU, or else for each
            core. With 0, they run in this process.
        jobs: How many there will be at most.
    """

    def __init__(
        self, owner: str, function: Callable[..., Any], workers: Any, executor: Any, jobs: int
    ) -> None:
        from loky import cpu_count

        check_workers(owner, workers, executor)
        self._gpus, cores = _gpu_count(), cpu_count(only_physical_cores=True)
        self.size = max(1, min(usual_size() if workers is None else workers, jobs))
        self._threads, self._executor = max(1, cores // self.size), executor
        self._token, self._function = secrets.token_hex(8), function
        self._task = None if workers == 0 or not jobs else Task(owner, function, ())
        # An executor for each worker, so that one's death ends no other's job.
        self._own: list[Any] = [None] * self.size
        self._slots: dict[Future[Any], int] = {}

    def __enter__(self) -> Self:
        _functions[self._token] = self._function
        return self

    def __exit__(self, *exception: object) -> None:
        del _functions[self._token]
        for future in self._slots if self._executor is not None else ():
            future.cancel()
        for each in filter(None, self._own):
            each.shutdown(kill_workers=True)

    def submit(self, *args: Any) -> "Future[Any]":
        """The arguments are plain values. Whatever else a job needs belongs in the function."""
        slot = min(set(range(self.size)) - set(self._slots.values()))
        future: Future[Any] = Future()
        if self._task is None:
            future.set_result(self._function(*args))
        else:
            home = platform.node(), os.getpid(), self._threads
            executor = self._executor or self._own[slot]
            task: Task | None = self._task
            if executor is None:
                executor = self._own[slot] = self._new_worker(slot)
            elif self._executor is None:
                task = None  # It has the function, and the data with it.
            future = executor.submit(_work, self._token, task, args, home)
        self._slots[future] = slot
        return future

    def result_of(self, future: "Future[Any]") -> Any:
        from loky import BrokenProcessPool

        slot = self._slots.pop(future)
        if isinstance(future.exception(), BrokenProcessPool) and self._own[slot] is not None:
            self._own[slot].shutdown(kill_workers=True)
            self._own[slot] = None
        with pickling.classes_kept():
            return future.result() if self._task is None else unpacked(future.result())

    def _new_worker(self, slot: int) -> Executor:
        from loky import ProcessPoolExecutor

        gpu = (settings.device_id + slot) % self._gpus if self._gpus else None
        names = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"
        threads = dict.fromkeys(names, str(self._threads))
        method = (
            multiprocessing.get_start_method(True) or multiprocessing.get_all_start_methods()[0]
        )
        context = os.getpid(), gpu, method
        return ProcessPoolExecutor(1, initializer=_begin, initargs=context, env=threads)


def usual_size() -> int:
    from loky import cpu_count

    return _gpu_count() or int(cpu_count(only_physical_cores=True))


def _gpu_count() -> int:
    return torch.accelerator.device_count() if is_gpu(compute_device()) else 0


def check_workers(owner: str, workers: Any, executor: Any) -> None:
    if workers is not None:
        checks.integer(owner, "workers", workers, int(executor is not None))
    if executor is not None and not isinstance(executor, Executor):
        expected = "a concurrent.futures executor, such as a Dask client's get_executor()"
        raise TypeError(checks.complaint(owner, "executor", expected, executor))


def _begin(parent: int, gpu: int | None, start_method: str) -> None:
    global _is_own_worker
    _is_own_worker = True
    multiprocessing.set_start_method(start_method, force=True)  # A DataLoader cannot use loky's.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what an interrupt means.
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    if gpu is not None:
        settings.device_id = gpu
        torch.accelerator.set_device_index(gpu)


def _end_with(parent: int) -> None:
    import psutil

    try:
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    finally:
        os._exit(1)


def _work(
    token: str, task: Task | None, args: tuple[Any, ...], home: tuple[str, int, int]
) -> bytes:
    machine, parent, threads = home
    with _turn:
        function = _functions.get(token)
        if machine == platform.node() and parent != os.getpid():
            is_forked = function is not None and task is not None  # OpenMP hangs after a fork.
            torch.set_num_threads(1 if is_forked else min(threads, torch.get_num_threads()))
        if function is None:
            assert task is not None
            try:
                function = task.opened()
            except Exception:
                raise SetUpError(
                    f"A worker cannot load the work:\n{traceback.format_exc()}"
                ) from None
            if _is_own_worker:  # Another's outlives the pool, and would keep the data.
                _functions[token] = function
        return packed(function(*args), pickling)
