"""Streams and events. All streams share one queue, so work is done in the order of the program."""

import time
from typing import Any

import torch

from labkit.runtime import checks, devices
from labkit.runtime.settings import compute_device


class Event:
    """A point in the device's work, which can be waited for and timed."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._is_timed = checks.boolean("Event", "enable_timing", enable_timing)
        checks.boolean("Event", "blocking", blocking)
        self._mark: Any = None  # A GPU's event, or the CPU's time.

    def record(self, stream: "Stream | None" = None) -> None:
        """Mark the end of the work that has been queued so far."""
        _check_stream("record", stream)
        if devices.is_gpu(device := compute_device()):
            self._mark = torch.Event(device, enable_timing=self._is_timed)
            self._mark.record(torch.accelerator.current_stream(device))
        else:
            self._mark = time.perf_counter()

    def wait(self, stream: "Stream | None" = None) -> None:
        """Make later work wait for it, as it does anyway."""
        _check_stream("wait", stream)

    def synchronize(self) -> None:
        """Wait until the device has come so far."""
        if not isinstance(self._mark, float | None):
            self._mark.synchronize()

    def query(self) -> bool:
        """Tell whether the device has come so far."""
        return isinstance(self._mark, float | None) or self._mark.query()

    def elapsed_time(self, end_event: "Event") -> float:
        """Return the milliseconds until a later event."""
        both = self, checks.instance("elapsed_time", "end_event", end_event, Event)
        if not all(each._is_timed and each._mark is not None for each in both):
            raise RuntimeError("elapsed_time: both events need enable_timing=True, and a record().")
        if isinstance(self._mark, float):
            return 1000 * (end_event._mark - self._mark)
        end_event.synchronize()
        return self._mark.elapsed_time(end_event._mark)


class Stream:
    """A name for the device's one queue."""

    def __init__(self, priority: int = 0) -> None:
        self.priority = checks.integer("Stream", "priority", priority)

    def record_event(self, event: Event | None = None) -> Event:
        """Record an event, by default a new one, and return it."""
        event = Event() if event is None else checks.instance("record_event", "event", event, Event)
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Make later work wait for an event, as it does anyway."""
        checks.instance("wait_event", "event", event, Event)

    def wait_stream(self, stream: "Stream") -> None:
        """Make later work wait for another stream, as it does anyway."""
        checks.instance("wait_stream", "stream", stream, Stream)

    def synchronize(self) -> None:
        """Wait until the device has done its work."""
        synchronize()

    def query(self) -> bool:
        """Tell whether the device has done its work."""
        return self.record_event().query()


_default, _communication = Stream(), Stream()
_current = [_default]


class StreamCtx:
    """Within its `with` block, `current_stream` is this one."""

    def __init__(self, ctx_stream: Stream) -> None:
        self.stream = checks.instance("StreamCtx", "ctx_stream", ctx_stream, Stream)

    def __enter__(self) -> None:
        _current.append(self.stream)

    def __exit__(self, *exception: object) -> None:
        _current.pop()


def current_stream() -> Stream:
    """Return the stream that was last chosen."""
    return _current[-1]


def default_stream() -> Stream:
    """Return the stream that is current at first."""
    return _default


def communication_stream() -> Stream:
    """Return the stream of the collectives."""
    return _communication


def set_cur_stream(stream: Stream) -> None:
    """Choose the `current_stream`."""
    _current[-1] = checks.instance("set_cur_stream", "stream", stream, Stream)


def synchronize() -> None:
    """Wait until the device has done its work."""
    devices.synchronize(compute_device())


def _check_stream(owner: str, stream: Stream | None) -> None:
    if stream is not None:
        checks.instance(owner, "stream", stream, Stream)
