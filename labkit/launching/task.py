"""What a rank is sent, and what it reports when it fails."""

import dataclasses
import linecache
import pickle
import signal
import traceback
from collections.abc import Callable
from typing import Any

import cloudpickle

from labkit.core import dialect
from labkit.dataset import config
from labkit.launching import pickling
from labkit.runtime import parallel, seeds
from labkit.runtime.serialization import packed, unpacked
from labkit.runtime.settings import get_context, set_context, settings

_INNER_MODULES = ("labkit.launching.rank", "labkit.cli.run", "runpy")


class Task:
    """A call, with the context in which it was asked for."""

    def __init__(self, owner: str, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        try:
            self._call = packed((function, args), pickling)
        except Exception as error:
            raise TypeError(
                f"{owner}: the function, its arguments and the variables that it uses are copied "
                f"to each rank, but one cannot be: {error}. Make that one within the function."
            ) from error
        self._settings, self._dialect = dataclasses.asdict(settings), dialect.current
        self._declared = {
            key: value
            for key, value in parallel.declared.given.items()
            if key not in ("device_num", "global_rank")
        }
        self._seed, self._data_seed = seeds.get_seed(), config.get_seed()
        self._workers = config.get_num_parallel_workers()
        # A cell's source is in no file, and tracebacks should show it.
        self._sources = {
            name: entry
            for name, entry in linecache.cache.items()
            if len(entry) == 4 and entry[1] is None and all(type(e) is str for e in entry[2])
        }

    def take_on_settings(self) -> None:
        for name, value in self._settings.items():
            setattr(settings, name, value)
        dialect.current = self._dialect
        set_context(deterministic=settings.deterministic)

    def run(self) -> Any:
        linecache.cache.update(self._sources)
        device_id = get_context("device_id")
        function, args = unpacked(self._call)
        self.take_on_settings()  # Importing `mindspore` has set a profile's defaults.
        settings.device_id = device_id
        parallel.set_auto_parallel_context(**self._declared)
        config.set_num_parallel_workers(self._workers)
        if self._seed is not None:
            seeds.set_seed(self._seed)
        if self._data_seed not in (None, self._seed):
            config.set_seed(self._data_seed)
        return function(*args)


@dataclasses.dataclass(frozen=True)
class Failure:
    rank: int
    status: int  # As a shell gives it.
    account: str  # A traceback, or a sentence.
    error: bytes | None = None
    is_consequence: bool = False  # Of another rank's end.

    @classmethod
    def of_exit(cls, rank: int, code: int) -> "Failure":
        if code > 0:
            return cls(rank, code, f"Rank {rank} exited with status {code}.")
        hint = " The machine may have run out of memory." if code == -signal.SIGKILL else ""
        name = signal.strsignal(-code)
        return cls(rank, 128 - code, f"Rank {rank} died of signal {-code} ({name}).{hint}")

    @classmethod
    def of_error(cls, rank: int, error: BaseException, is_consequence: bool) -> "Failure":
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, *_INNER_MODULES):
            frames = frames.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
        try:
            pickled = cloudpickle.dumps(error)
        except Exception:
            pickled = None
        status = 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
        return cls(rank, status, f"Rank {rank} failed:\n{text}", pickled, is_consequence)

    def as_error(self) -> BaseException:
        """Return the rank's own exception if it can be made again here."""
        try:
            error = pickle.loads(self.error or b"")
        except Exception:
            return RuntimeError(self.account)
        error.add_note(self.account)
        return error
