"""Record real MindSpore's results for the programs in tests/parity/programs/, by default all.

Run it from the project's root, in an environment of its own:

    pip install mindspore==2.10.0 "numpy<2"
    python -m tools.record_programs [PROGRAM ...]
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import mindspore
import numpy as np

from tests.parity.whole_programs import PROGRAMS, recording_of, run_program


def main() -> None:
    # labkit serves this version number too, but must never be its own judge.
    if "labkit" in sys.modules or mindspore.__version__ != "2.10.0":
        sys.exit("Run this with real MindSpore 2.10.0.")
    mindspore.set_device("CPU")
    for program in sys.argv[1:] or PROGRAMS:
        # MindSpore leaves files in the working folder.
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            results = run_program(program, Path(folder))
        path = recording_of(program)
        path.parent.mkdir(exist_ok=True)
        np.savez_compressed(path, **results)


if __name__ == "__main__":
    main()
