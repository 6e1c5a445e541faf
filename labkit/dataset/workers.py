"""Running a function over items in worker processes, in order."""

import collections
import itertools
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_ITEMS_AHEAD = 2  # For each worker.
_work: Callable[[Any], Any]


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    """Yield `function(item)` for each item. Workers run ahead, and end with the iterator."""
    if workers > 1 and sys.platform != "linux":
        warnings.warn("Data workers need Linux; reading in this process instead.", stacklevel=2)
        workers = 1
    return map(function, items) if workers == 1 else _in_workers(function, iter(items), workers)


def _in_workers(
    function: Callable[[Item], Result], items: Iterator[Item], workers: int
) -> Iterator[Result]:
    # Forked workers inherit the function, so one from a notebook, or a lambda, needs no pickling.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (function,))
    try:
        ahead = itertools.islice(items, workers * _ITEMS_AHEAD)
        pending = collections.deque(pool.submit(_call, item) for item in ahead)
        while pending:
            result = pending.popleft().result()
            pending.extend(pool.submit(_call, item) for item in itertools.islice(items, 1))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


def _start(function: Callable[[Any], Any]) -> None:
    global _work
    _work = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what an interrupt means.
    torch.set_num_threads(1)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)


def _call(item: Any) -> Any:
    return _work(item)
