import pickle
import re
import subprocess
import sys
import tempfile
from multiprocessing.connection import Listener
from pathlib import Path

import cloudpickle
import pytest

from labkit.runtime.barrier import OutOfStepError
from labkit.runtime.settings import settings

PATIENCE = 90


class Ranks:
    """Real processes under `labkit run --nproc`."""

    def __init__(self, count):
        self.count, self._launcher, self._connections = count, None, []

    def __call__(self, function, warns=None):
        """Return what each rank's call returned."""
        results = self.outcomes(function, warns)
        for result in sorted(results, key=lambda each: isinstance(each, OutOfStepError)):
            if isinstance(result, BaseException):
                raise result
        return results

    def outcomes(self, function, warns=None):
        """Return what each returned or raised. Any warning must match `warns`, and one must."""
        if self._launcher is None:
            self._start()
        for connection in self._connections:
            connection.send(settings.device_target)
            connection.send_bytes(cloudpickle.dumps(function))
        try:
            assert all(each.poll(PATIENCE) for each in self._connections), "The ranks hang."
            replies = [pickle.loads(each.recv_bytes()) for each in self._connections]
        except BaseException:
            self.close()
            raise
        results, messages = [reply[0] for reply in replies], [m for r in replies for m in r[1]]
        assert not [each for each in messages if not (warns and re.search(warns, each))]
        assert messages or not warns, results
        return results

    def _start(self):
        with tempfile.TemporaryDirectory() as folder, Listener(f"{folder}/socket") as listener:
            listener._listener._socket.settimeout(PATIENCE)
            program = Path(__file__).with_name("serving.py")
            command = ["-m", "labkit", "run", "--nproc", str(self.count), program, listener.address]
            self._launcher = subprocess.Popen([sys.executable, *command])
            connections = [listener.accept() for _ in range(self.count)]
        self._connections = sorted(connections, key=lambda each: each.recv())

    def close(self):
        if self._launcher is not None:
            self._launcher.kill()  # Its ranks follow.
            self._launcher.wait()
        for connection in self._connections:
            connection.close()
        self._launcher, self._connections = None, []


@pytest.fixture(scope="session")
def pair():
    yield (ranks := Ranks(2))
    ranks.close()


@pytest.fixture(scope="module")
def four():
    yield (ranks := Ranks(4))
    ranks.close()
