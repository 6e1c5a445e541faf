"""`labkit doctor`: what a bug report needs to say about this installation."""

import os
import platform
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

import labkit
from labkit.runtime import extras
from labkit.runtime.devices import free_memory, is_gpu, name_of
from labkit.runtime.settings import compute_device

_LIBRARIES = ("numpy", "pandas", "matplotlib", "opencv-python-headless", "protobuf")
_JUPYTER = ("jupyterlab", "ipykernel", "ipywidgets", "anywidget")
_PAGE_EXTENSIONS = ("anywidget", "@jupyter-widgets/jupyterlab-manager")


class Fault(Exception):
    """What a check has found, in words for the user."""


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "doctor",
        help="print versions, and try the device and the live controls",
        description="Print what a bug report needs. The status is 1 if something does not work.",
    )
    parser.set_defaults(act=lambda options: _report())


def version_line() -> str:
    python = platform.python_version()
    return f"labkit {labkit.__version__} (torch {torch.__version__}, Python {python})"


def _report() -> int:
    print(version_line())
    checks: dict[str, Callable[[], str]] = {
        "Installed in": lambda: str(Path(labkit.__file__).parent),
        "Python": lambda: sys.executable,
        "System": lambda: f"{platform.platform()}, {os.cpu_count()} cores",
        "Libraries": lambda: _versions(_LIBRARIES),
        "Jupyter": lambda: _versions(_JUPYTER),
        "Extras": lambda: ", ".join(map(_extra, ("lab", "export", "pretrained"))),
        "Device": _device,
        "GPU training": _gpu_training,
        "Widgets": _page_extensions,
        "Live controls": _live_controls,
    }
    faults = 0
    for name, check in checks.items():
        try:
            result = check()
        except Exception as error:  # One broken part must not hide the rest of the report.
            result, faults = f"PROBLEM: {error if isinstance(error, Fault) else repr(error)}", 1
        print(f"{name:<14} {result}", flush=True)
    return faults


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _versions(packages: tuple[str, ...]) -> str:
    return ", ".join(f"{each} {_version(each) or 'absent'}" for each in packages)


def _extra(name: str) -> str:
    packages = [extras.package_of(each) for each in extras.requirements(name)]
    return f"{name} {'yes' if packages and all(map(_version, packages)) else 'no'}"


def _device() -> str:
    device = compute_device()
    ones = torch.ones(2, 2, device=device)
    (ones @ ones).cpu()  # A build without kernels for this GPU fails only here.
    if is_gpu(device):
        build = f", CUDA {torch.version.cuda}" if device.type == "cuda" else ""
        return f"{name_of(device)}, {free_memory(device) / 2**30:.1f} GiB free{build}"
    if os.environ.get("LABKIT_DEVICE"):
        why = "LABKIT_DEVICE says so"
    else:
        is_built = torch.accelerator.current_accelerator() is not None
        why = "torch finds no GPU" if is_built else "this torch is built for no GPU"
    return f"{device}, {torch.get_num_threads()} thread(s): {why}"


def _gpu_training() -> str:
    if not is_gpu(compute_device()):
        return "not tried, since labkit computes on the CPU"
    from labkit.cli.gpu_trial import faults_in_training

    faults, summary = faults_in_training()
    if faults:
        raise Fault(f"{'; '.join(faults)}. For a full report, run `make gpu-check` in a clone.")
    return summary


def _page_extensions() -> str:
    if _version("jupyterlab") is None:
        return "the page's side is not checked, since JupyterLab is not in this environment"
    from jupyter_core.paths import jupyter_path

    folders = [Path(each) for each in jupyter_path("labextensions")]
    for name in _PAGE_EXTENSIONS:
        if not any((folder / name).is_dir() for folder in folders):
            command = extras.pip_command("--force-reinstall", "anywidget", "jupyterlab_widgets")
            raise Fault(f"JupyterLab lacks the extension {name}. Run: {command}")
    return "JupyterLab has their extensions"


def _live_controls() -> str:
    if _version("ipykernel") is None:
        return f"not tried, since there is no Jupyter kernel. For one: {extras.command_for('lab')}"
    from labkit.cli.stop_trial import stop_arrives

    if not stop_arrives():
        raise Fault(
            "Stop does not reach a running cell with this ipykernel; labkit knows versions 6 and "
            "7. The plot and Jupyter's Interrupt still work."
        )
    return "work: Stop ended a run in a new kernel. Front ends other than JupyterLab may differ"
