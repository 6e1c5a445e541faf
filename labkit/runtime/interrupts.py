"""Holding back Ctrl-C, or Jupyter's Interrupt, until the step in hand is whole."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def deferred_interrupt(on_first: Callable[[], None]) -> Iterator[None]:
    """Call `on_first` at the first interrupt, and raise it at the end. A second raises at once."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    # A program that handles the signal itself keeps its handler.
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    interrupted = False

    def handle(*_: object) -> None:
        nonlocal interrupted
        if interrupted:
            raise KeyboardInterrupt
        interrupted = True
        on_first()

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupted:
        raise KeyboardInterrupt
