"""Run the tests and the benchmarks that need a GPU, within ten minutes, and write one report.

It needs pytest and hypothesis, but neither Jupyter nor a network. Each part runs in processes of
its own, so that a failure, or a GPU that an assertion has spoilt, ends nothing else.
"""

import argparse
import contextlib
import dataclasses
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parent.parent
SUITE = ROOT / "tests/gpu/suite.txt"
MODELS = "MLP", "LeNet-5", "ResNet-18", "LSTM", "BERT, small"
PLAIN = "Plain torch"
PEERS = PLAIN, "Hand-tuned torch", "Compiled torch"
LEAST_GAIN = {"MLP": 5, "LeNet-5": 5}  # Over the plain loop.
_SHARE_FOR_TESTS, _MOST_PROCESSES = 0.35, 8
_SECONDS_FOR_TURNS = 20  # Of a model's time. The rest is for its contenders' first epochs.


@dataclasses.dataclass
class Section:
    title: str
    lines: list[str]
    has_passed: bool

    def __str__(self) -> str:
        verdict = "passed" if self.has_passed else "FAILED"
        return "\n".join([f"## {self.title}: {verdict}", "", *self.lines, ""])


class Job:
    """A Python process, and those that it starts."""

    def __init__(self, folder: Path, name: str, *arguments: object, threads: str = "") -> None:
        self._log = folder / f"{name}.log"
        environment = os.environ | ({"OMP_NUM_THREADS": threads} if threads else {})
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                stdout=log,
                stderr=subprocess.STDOUT,
                cwd=ROOT,
                env=environment,
                start_new_session=True,
            )

    def finish(self, deadline: float) -> tuple[bool, str]:
        """Return whether it has ended well and in time, and what it has printed."""
        note = ""
        try:
            self._process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            note = "\nIt ran out of time."
            self._process.send_signal(signal.SIGINT)  # pytest then reports what it has run.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.wait() == 0 and not note, self._log.read_text(errors="replace") + note


def suite_files() -> list[str]:
    """A real device is quick enough for the whole of each file that the suite takes a test from."""
    return list(dict.fromkeys(line.partition("::")[0] for line in SUITE.read_text().splitlines()))


def start_tests(folder: Path, name: str, device: str, *arguments: str) -> tuple[Job, Path]:
    results = folder / f"{name}.xml"
    options = "-q", "--tb=short", "--continue-on-collection-errors", f"--junitxml={results}"
    command = "-m", "pytest", f"--device={device}", "-pno:cacheprovider", *options, *arguments
    return Job(folder, name, *command, threads="1"), results


def tests_section(title: str, jobs: list[tuple[Job, Path]], deadline: float) -> Section:
    counts, details, has_passed = {"passed": 0, "failed": 0, "skipped": 0}, [], True
    for job, results in jobs:
        is_well, printed = job.finish(deadline)
        has_passed &= is_well
        failures = []
        for case in ElementTree.parse(results).iter("testcase") if results.exists() else ():
            if problems := case.findall("failure") + case.findall("error"):
                name = f"{case.get('classname')}::{case.get('name')}"
                failures += [f"`{name}`", *quoted(problems[0].text or "", 12)]
            is_skipped = case.find("skipped") is not None
            counts["failed" if problems else "skipped" if is_skipped else "passed"] += 1
        is_explained = is_well or (failures and "ran out of time" not in printed)
        details += failures + ([] if is_explained else quoted(printed, 12))
    summary = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
    return Section(title, [f"{summary}.", "", *details], has_passed)


def speed_section(folder: Path, device: str, deadline: float) -> Section:
    rows = [["Model", "labkit", *PEERS, "Plain over labkit", "labkit over the best", "Target"]]
    rows.append(["---"] * len(rows[0]))
    details = []
    for number, model in enumerate(MODELS):
        seconds = (deadline - time.monotonic()) / (len(MODELS) - number)
        options = "--rounds", 5, "--patience", max(seconds - _SECONDS_FOR_TURNS, 0)
        chosen = "--device", device, "--models", model, "--only", "labkit", *PEERS
        job = Job(folder, model, "-m", "benchmarks.training", *chosen, *options)
        is_well, printed = job.finish(time.monotonic() + seconds)
        times = step_times(model, printed)
        rows.append(judged(model, times))
        if not is_well or len(times) <= len(PEERS):
            details += [f"{model}:", *quoted(printed, 25)]
    table = [f"| {' | '.join(row)} |" for row in rows]
    method = "Milliseconds for a step, as medians of 5 epochs that the contenders take in turns."
    has_passed = all(row[-1] == "met" for row in rows[2:])
    return Section("Speed", [method, "", *table, "", *details], has_passed)


def step_times(model: str, printed: str) -> dict[str, float]:
    found = re.findall(rf"^\| {re.escape(model)} \| (.+?) \| ([\d.]+) ", printed, re.MULTILINE)
    return {name: float(milliseconds) for name, milliseconds in found}


def judged(model: str, times: dict[str, float]) -> list[str]:
    """Return a model's row of the report."""
    cells = [f"{times[name]:.3f}" if name in times else "failed" for name in ("labkit", *PEERS)]
    if not {"labkit", PLAIN} <= times.keys():
        return [model, *cells, "", "", "not measured"]
    gain = times[PLAIN] / times["labkit"]
    ratio = times["labkit"] / min(times[name] for name in PEERS if name in times)
    verdict = "met" if gain >= LEAST_GAIN.get(model, 0) and ratio <= 1 else "missed"
    if verdict == "met" and "failed" in cells:
        verdict = "met without a peer"
    return [model, *cells, f"{gain:.2f}", f"{ratio:.2f}", verdict]


def quoted(text: str, lines: int) -> list[str]:
    return ["", *(f"    {line}" for line in text.strip().splitlines()[-lines:]), ""]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--seconds", type=float, default=570, help="for everything")
    parser.add_argument("--rehearse", action="store_true", help="simulate, and time the CPU")
    options = parser.parse_args()
    began, sections = time.monotonic(), []
    import torch

    from labkit.cli.doctor import version_line
    from labkit.runtime.devices import is_gpu, name_of
    from labkit.runtime.settings import compute_device

    device = torch.device("cpu") if options.rehearse else compute_device()
    if not (options.rehearse or is_gpu(device)):
        parser.error("torch finds no GPU. `labkit doctor` tells why.")
    heading = f"# labkit on {'a simulated GPU' if options.rehearse else name_of(device)}"

    def add(section: Section) -> None:
        sections.append(section)
        print(section, flush=True)
        took = f"{version_line()}, {os.cpu_count()} cores, {time.monotonic() - began:.0f} s."
        options.report.write_text("\n".join([heading, "", took, "", *map(str, sections)]), "utf-8")

    with tempfile.TemporaryDirectory() as name:
        folder, kind = Path(name), "sim" if options.rehearse else "gpu"
        files, count = suite_files(), min(os.cpu_count() or 1, _MOST_PROCESSES)
        neutral = "-m", "not slow and not browser and not cuda"
        jobs = [
            start_tests(folder, f"part-{n}", kind, *neutral, *files[n::count]) for n in range(count)
        ]
        of_cuda = (
            start_tests(folder, "cuda", kind, "-m", "cuda", *files)
            if device.type == "cuda"
            else None
        )
        deadline = began + _SHARE_FOR_TESTS * options.seconds
        add(tests_section("Tests on the device", jobs, deadline))
        if of_cuda is not None:
            add(tests_section("CUDA graphs and NCCL", [of_cuda], deadline))
        add(speed_section(folder, str(device), began + options.seconds))
    print(f"The report is in {options.report}.")
    return 0 if all(section.has_passed for section in sections) else 1


if __name__ == "__main__":
    sys.exit(main())
