"""The device's queue of work. Kernels run at once, but the host must act as if they had not."""

import collections
import threading

import torch


class Stream:
    """Counts kernels, reports each wait, and holds back copies to the host until they are due."""

    def __init__(self):
        self.launched = 0
        self.finished = 0  # As far as the host can know.
        self.listeners = []  # Each is called with the cause of a wait.
        self._copies = collections.deque()
        self._lock = threading.Lock()

    def wait(self, cause):
        """The host stands still until all work is done, and the device then runs dry."""
        for listener in self.listeners:
            listener(cause)
        self.finish(self.launched)

    def copy_later(self, target, source):
        """Until then the target holds rubbish, which gives away whoever reads it too soon."""
        self.launched += 1
        self._copies.append((self.launched, target, source.clone()))
        target.fill_(torch.nan if target.is_floating_point() else 101)

    def finish(self, count):
        with self._lock:
            self.finished = max(self.finished, count)
            while self._copies and self._copies[0][0] <= count:
                _, target, source = self._copies.popleft()
                target.data.copy_(source)


streams = Stream(), Stream()
