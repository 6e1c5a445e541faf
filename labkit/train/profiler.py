"""Where a program's time goes, by layer and by kernel."""

import atexit
import csv
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

import torch

from labkit.core.cell import Cell
from labkit.core.scope import scope
from labkit.runtime import checks
from labkit.runtime.settings import compute_device

# They choose among the counters of MindSpore's own profiler, and cannot change a result.
_OTHER_OPTIONS = (
    *("aicore_metrics", "ascend_job_id", "data_process", "data_simplification", "is_detail"),
    *("is_show_op_path", "job_id", "l2_cache", "op_time", "optypes_not_deal", "parallel_strategy"),
    *("profile_communication", "profile_framework", "subgraph", "sync_enable", "timeline_limit"),
)
_COLUMNS = ("name", "calls", "total_us", "self_us", "device_us", "self_bytes")


class Profiler:
    """Time every layer and kernel from now until `analyse()`, with torch's profiler.

    Args:
        output_path: `analyse` writes `profiler/timeline.json`, for Perfetto or Chrome's tracing
            page, and `profiler/operators.csv` there.
        start_profile: With False, wait for `start()`.
        profile_memory: Also count the bytes that each operator allocates.
        max_calls: Stop, with a warning, after so many calls of layers. Programs often profile
            their whole run, and each call takes some kilobytes.
    """

    _running: ClassVar["Profiler | None"] = None

    def __init__(
        self,
        output_path: str | os.PathLike[str] = "./data",
        start_profile: bool = True,
        profile_memory: bool = False,
        max_calls: int = 20_000,
        **options: Any,
    ) -> None:
        owner = "Profiler"
        for name in options.keys() - set(_OTHER_OPTIONS):
            raise TypeError(
                f"Profiler has no option {name!r}.{checks.suggestion(name, _OTHER_OPTIONS)}"
            )
        self._folder = checks.path(owner, "output_path", output_path).resolve() / "profiler"
        self._counts_memory = checks.boolean(owner, "profile_memory", profile_memory)
        self._calls_left = checks.integer(owner, "max_calls", max_calls, 1)
        self._profile: torch.profiler.profile | None = None
        self._is_running = self._has_written = False
        self._depth = 0
        if checks.boolean(owner, "start_profile", start_profile):
            self.start()

    def start(self) -> None:
        if self._profile is not None:
            raise RuntimeError("This Profiler has been started already. Make a new one.")
        if (other := Profiler._running) is not None:  # With two at once, torch's crashes Python.
            warnings.warn("Another Profiler was still running, and is now stopped.", stacklevel=3)
            other.stop()
        kinds = torch.profiler.ProfilerActivity
        activities = {kinds.CPU, getattr(kinds, compute_device().type.upper(), kinds.CPU)}
        self._profile = torch.profiler.profile(
            activities=activities, profile_memory=self._counts_memory, acc_events=True
        )
        self._profile.start()
        self._is_running, Profiler._running = True, self
        atexit.register(self.stop)
        scope.call_taps += (self._timed,)
        scope.update_taps += (self._timed,)

    def stop(self) -> None:
        if self._profile is None:
            raise RuntimeError("This Profiler has not been started.")
        if self._is_running:
            self._is_running, Profiler._running = False, None
            atexit.unregister(self.stop)
            scope.call_taps = tuple(tap for tap in scope.call_taps if tap != self._timed)
            scope.update_taps = tuple(tap for tap in scope.update_taps if tap != self._timed)
            self._profile.stop()

    def analyse(self) -> Path:
        """Stop, write the two files, and return their folder."""
        self.stop()
        assert self._profile is not None
        self._folder.mkdir(parents=True, exist_ok=True)
        if not self._has_written:  # Torch gives the timeline once.
            self._profile.export_chrome_trace(str(self._folder / "timeline.json"))
        self._has_written = True
        events = sorted(self._profile.key_averages(), key=lambda each: -each.self_cpu_time_total)
        with open(self._folder / "operators.csv", "w", newline="", encoding="utf-8") as file:
            table = csv.writer(file)
            table.writerow(_COLUMNS)
            for each in events:
                times = each.cpu_time_total, each.self_cpu_time_total, each.device_time_total
                table.writerow(
                    [
                        each.key,
                        each.count,
                        *map(round, times),
                        each.self_cpu_memory_usage + each.self_device_memory_usage,
                    ]
                )
        return self._folder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.analyse()

    def _timed(self, cell: Cell, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._calls_left -= 1
        self._depth += 1
        try:
            # A word goes first, so that no spreadsheet reads a layer's name as a formula.
            with torch.profiler.record_function(f"layer {cell._label}"):
                return run(*args, **kwargs)
        finally:
            self._depth -= 1
            if self._calls_left <= 0 and not self._depth and self._is_running:
                warnings.warn(
                    "The Profiler has reached max_calls, and records no more.", stacklevel=2
                )
                self.stop()
