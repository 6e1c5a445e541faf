"""Noticing each time that the host stands still for the device, simulated or real."""

import contextlib
import re
import sys
import threading
import traceback
import warnings

import pytest
import torch

from labkit.runtime.settings import compute_device


@contextlib.contextmanager
def noting_waits():
    """Yield a list, which gets the place in labkit of each wait of this thread."""
    places, thread = [], threading.current_thread()

    def note(*_):
        if threading.current_thread() is thread:
            frames = traceback.walk_stack(sys._getframe())
            own = (
                f"{f.f_globals['__name__']}:{line}"
                for f, line in frames
                if "__name__" in f.f_globals
            )
            callers = (each for each in own if re.match(r"labkit\.(?!runtime)", each))
            places.append(next(callers, "the test"))

    kind = compute_device().type
    if kind not in ("sim", "cuda"):
        pytest.skip(f"torch cannot report the waits for {kind}")
    with _simulated(note) if kind == "sim" else _real(note):
        yield places


@contextlib.contextmanager
def _simulated(note):
    from tests.simulator.stream import streams

    for stream in streams:
        stream.listeners.append(note)
    try:
        yield
    finally:
        for stream in streams:
            stream.listeners.remove(note)


@contextlib.contextmanager
def _real(note):
    """CUDA reports no wait for an event, so this counts fewer than the simulation does."""
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda text, *_: "called a synchronizing" in str(text) and note()
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")
