"""What another process is sent, so that it works as this one would."""

import dataclasses
import functools
import linecache
from collections.abc import Callable
from typing import Any

from labkit.core import dialect
from labkit.dataset import config
from labkit.runs import origin
from labkit.runs.folders import folder_to_keep_in
from labkit.runtime import parallel, seeds
from labkit.runtime.serialization import packed, unpacked
from labkit.runtime.settings import get_context, set_context, settings
from labkit.workers import pickling


class Task:
    """A call, with the context in which it was asked for."""

    def __init__(self, owner: str, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        try:
            self._call = packed((function, args), pickling)
        except Exception as error:
            raise TypeError(
                f"{owner}: the function, its arguments and the variables that it uses are copied "
                f"to each process, but one cannot be: {error}. Make that one within the function."
            ) from error
        self._settings, self._dialect = dataclasses.asdict(settings), dialect.current
        self._settings["runs"] = str(folder_to_keep_in() or "") or False
        self._source = origin.source_path()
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
        dialect.current, origin.inherited_source = self._dialect, self._source
        set_context(deterministic=settings.deterministic)

    def run(self) -> Any:
        return self.opened()()

    def opened(self) -> Callable[..., Any]:
        """Take on the context, and return the function with its arguments."""
        linecache.cache.update(self._sources)
        device_id = get_context("device_id")
        function, args = unpacked(self._call)
        self._settings["device_id"] = device_id
        self.take_on_settings()  # Importing `mindspore` has set a profile's defaults.
        parallel.set_auto_parallel_context(**self._declared)
        config.set_num_parallel_workers(self._workers)
        if self._seed is not None:
            seeds.set_seed(self._seed)
        if self._data_seed not in (None, self._seed):
            config.set_seed(self._data_seed)
        return functools.partial(function, *args)
