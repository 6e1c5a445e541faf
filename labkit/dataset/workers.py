"""Running a function over items in worker processes, in order."""

import collections
import contextlib
import inspect
import itertools
import multiprocessing
import os
import random
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_ITEMS_AHEAD = 2  # For each worker.
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)
_work: Callable[[Any], Any]


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    """Yield `function(item)` for each item. Workers run ahead, and end with the iterator."""
    if workers > 1 and sys.platform != "linux":
        warnings.warn("Data workers need Linux; reading in this process instead.", stacklevel=2)
        workers = 1
    if workers == 1:  # Not `map`, which would take a stray StopIteration for the end of the data.
        return (function(item) for item in items)
    return _in_workers(function, iter(items), workers)


def warn_of_own_generator(code: Any) -> None:
    """Warn if a function or object that workers will run holds a random generator of its own."""
    held = [*getattr(code, "__dict__", {}).values()]
    if inspect.isfunction(code):
        with contextlib.suppress(ValueError):  # A variable that is not bound yet.
            reached = inspect.getclosurevars(code)
            held += [*reached.nonlocals.values(), *reached.globals.values()]
    if any(isinstance(value, _GENERATORS) for value in held):
        warnings.warn(
            f"{getattr(code, '__name__', type(code).__name__)} holds its own random generator. "
            "Each worker gets a copy of it on each pass, so its draws will repeat. Use the "
            "functions of np.random, random or torch, which labkit seeds for each batch.",
            stacklevel=2,
        )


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
