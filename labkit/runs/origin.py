"""Where a run comes from: what a reader needs to repeat it."""

import functools
import os
import platform
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from labkit.runtime.devices import name_of
from labkit.runtime.notebook import in_notebook, notebook_path
from labkit.runtime.seeds import get_seed
from labkit.runtime.settings import compute_device

inherited_source: str | None = None  # In a process that works for another.


def origin_now(device: torch.device | None = None) -> dict[str, Any]:
    source, device = source_path(), device or compute_device()
    return {
        "seed": None if (seed := get_seed()) is None else int(seed),
        "device": name_of(device),
        "source": source,
        "commit": _commit_near(source),
        "versions": {
            "labkit": sys.modules["labkit"].__version__,
            "torch": str(torch.__version__),
            "numpy": np.__version__,
            "python": platform.python_version(),
        },
    }


def source_path() -> str | None:
    """Return the notebook or the script that is running, where that can be told."""
    if inherited_source or in_notebook():
        return inherited_source or notebook_path()
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    return script and os.path.abspath(script)


def _commit_near(source: str | None) -> str | None:
    try:
        for start in (*([Path(source).parent] if source else []), Path.cwd()):
            for folder in (start, *start.parents):
                if (folder / ".git").exists():
                    log = folder / ".git/logs/HEAD"  # It grows whenever the commit changes.
                    return _commit_in(folder, log.stat().st_size if log.exists() else time.time())
    except (OSError, subprocess.SubprocessError):  # There is no git, or no commit yet.
        pass
    return None


@functools.lru_cache(maxsize=1)
def _commit_in(repository: Path, stamp: float) -> str:
    command = "git", "rev-parse", "--verify", "HEAD"
    found = subprocess.run(command, cwd=repository, capture_output=True, check=True, timeout=5)
    return found.stdout.decode().strip()
