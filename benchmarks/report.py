"""Interleaving contenders, and reporting medians."""

import os
import platform
import re
import statistics
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path


def interleaved(names: Sequence[str], rounds: int) -> Iterator[str]:
    """Yield every name once a round, each round starting one further on."""
    for number in range(rounds):
        start = number % len(names)
        yield from (*names[start:], *names[:start])


def spread(values: Sequence[float], digits: int = 2) -> str:
    median, low, high = (f(values) for f in (statistics.median, min, max))
    return f"{median:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def ratios(values: Sequence[float], baseline: Sequence[float]) -> list[float]:
    """Compare round by round, so that a slow spell of the machine hits both sides."""
    return [value / base for value, base in zip(values, baseline, strict=True)]


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(_machine())
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |")


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor()
    return f"{processor}, {os.cpu_count()} cores, torch {version('torch')}; median (range)"


def megabytes(field: str) -> float:
    """Return this process's memory on Linux: `VmRSS` now, or `VmHWM` at its peak."""
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def reset_peak() -> float:
    """Start measuring the peak anew, and return the megabytes in use."""
    Path("/proc/self/clear_refs").write_text("5")
    return megabytes("VmRSS")
