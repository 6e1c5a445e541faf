"""Set-up for the tests and the docstring examples alike."""

import dataclasses
import gc
import os
import runpy
import signal
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import settings as hypothesis_settings

from labkit.dataset.workers import can_fork
from labkit.runtime import parallel, seeds
from labkit.runtime.devices import has_float64
from labkit.runtime.settings import Settings, compute_device, settings
from tests.simulator import plugin as simulator
from tools.chromium import find_chromium

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis_settings.load_profile("seeded")

# A shell's background job inherits an ignored SIGINT, and tests of interrupts need it.
signal.signal(signal.SIGINT, signal.default_int_handler)
_RUNS_OF_TUTORIALS = tempfile.TemporaryDirectory(prefix="labkit-")


def pytest_addoption(parser):
    parser.addoption(
        "--require-browser", action="store_true", help="fail browser tests that would be skipped"
    )
    parser.addoption(
        "--device",
        choices=("cpu", "gpu", "sim", "sim-float32"),
        default="cpu",
        help="where the tests compute: sim is a simulated GPU, and sim-float32 one without float64",
    )
    parser.addoption(
        "--front-end",
        choices=("lab", "notebook"),
        default="lab",
        help="where the browser tests run: in JupyterLab, or in Notebook 7",
    )
    parser.addoption(
        "--spawn-only", action="store_true", help="take fork and forkserver away, as on Windows"
    )


def pytest_configure(config):
    if config.getoption("--spawn-only"):
        _leave_only_spawn()
    if (device := config.getoption("--device")).startswith("sim"):
        simulator.install_everywhere(has_float64=device == "sim")
    _choose_device(config)  # For the tensors that test modules make when they are imported.
    torch.backends.cudnn.allow_tf32 = False  # The tolerances are those of float32.
    if device == "gpu" and compute_device().type == "cpu":
        raise pytest.UsageError("torch finds no GPU. --device=sim simulates one.")


def _leave_only_spawn():
    folder = Path(__file__).parent / "tests" / "spawn_only"
    runpy.run_path(str(folder / "sitecustomize.py"))
    paths = str(folder), os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def _choose_device(config):
    if (device := config.getoption("--device")) == "cpu":
        settings.device_target = "CPU"
    elif device == "sim":  # Torch's current device is the first, so whatever assumes it shows.
        settings.device_id = 1


def pytest_collection_modifyitems(config, items):
    device = config.getoption("--device")
    unfit = {"gpu"} if device == "cpu" else {"cpu"}
    if device != "cpu" and compute_device().type != "cuda":
        unfit.add("cuda")
    if not has_float64(compute_device()):
        unfit.add("float64")
    if not can_fork():
        unfit.add("fork")
    left_out = {item for item in items if any(map(item.get_closest_marker, unfit))}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_ignore_collect(collection_path, config):
    """Import only files with the wanted mark: it is quicker."""
    mark = config.getoption("markexpr").removesuffix(" and not slow")
    if mark == "browser" and collection_path.is_file():
        return f"mark.{mark}".encode() not in collection_path.read_bytes() or None
    return None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Importing makes many objects and little garbage."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.enable()


def pytest_runtest_setup(item):
    os.environ.pop("LABKIT_RUNS", None)  # No test may write among the developer's own runs.
    if item.path.suffix == ".ipynb":
        os.environ["LABKIT_RUNS"] = f"{_RUNS_OF_TUTORIALS.name}/{item.path.stem}"
    if item.get_closest_marker("browser") and find_chromium() is None:
        pytest.skip("there is no Chromium on PATH")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_required = item.config.getoption("--require-browser") and item.get_closest_marker("browser")
    if report.skipped and is_required:
        report.outcome, report.longrepr = "failed", f"A browser test was skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="module", autouse=True)
def small_heap():
    """Hide earlier objects from the garbage collector, and from the search for torch schedulers."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def as_mindspore(fresh_context):
    """Keep MindSpore's pitfalls, as for a served program, and leave imports alone."""
    settings.is_served = True


@pytest.fixture(autouse=True)
def fresh_context(request):
    """Start each test from the default settings and one seed."""
    for name, value in dataclasses.asdict(Settings()).items():
        setattr(settings, name, value)
    _choose_device(request.config)
    parallel.reset_auto_parallel_context()
    with pytest.MonkeyPatch.context() as patch:
        # Seeding torch formats the whole stack three times, which takes longer than most tests.
        patch.setattr(sys, "tracebacklimit", 0, raising=False)
        seeds.set_seed(0)
