"""Installing the simulated device, in this process and in those that it starts."""

import os
import sys
from pathlib import Path

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_FOLDER = Path(__file__).parent


def install():
    """Torch cannot take a device away again, so this lasts for the process."""
    if hasattr(torch, "sim"):
        return
    from tests.simulator import autocast, backend, kernels

    _setup_privateuseone_for_python_backend("sim", backend)
    torch.autograd.set_multithreading_enabled(False)
    backend.has_float64 = not os.environ.get("SIM_LACKS_FLOAT64")
    backend.fill_gaps()
    kernels.register()
    autocast.register()


def install_everywhere(has_float64):
    """In a new process, `import torch` calls the entry point that it finds in `autoload`."""
    os.environ["SIM_LACKS_FLOAT64"] = "" if has_float64 else "1"
    install()
    sys.path.append(str(_FOLDER / "autoload"))  # Workers are given this process's path.
    paths = _FOLDER / "autoload", _FOLDER.parent.parent, os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(str(each) for each in paths if each)
