"""Whole programs that run unchanged on labkit and on real MindSpore 2.10.

Each module of `programs/` imports `mindspore`, and has a `main(folder)` that trains for some steps
and returns arrays by name. `tools/record_programs.py` stores what MindSpore returns.
"""

import importlib
import zlib
from pathlib import Path

import numpy as np

PROGRAMS = sorted(path.stem for path in Path(__file__).with_name("programs").glob("*.py"))


def recording_of(program):
    return Path(__file__).parents[1] / "data" / "mindspore-2.10.0" / "programs" / f"{program}.npz"


def run_program(program, folder):
    results = importlib.import_module(f"tests.parity.programs.{program}").main(folder)
    return {name: np.asarray(value) for name, value in results.items()}


def with_known_weights(net):
    """Draw each weight from its name, since the two frameworks' generators differ."""
    import mindspore

    for weight in net.trainable_params():
        noise = np.random.RandomState(zlib.crc32(weight.name.encode())).randn(*weight.shape)
        if weight.ndim > 1:
            values = noise / np.sqrt(np.prod(weight.shape[1:]))
        else:
            values = 0.1 * noise + weight.name.endswith("gamma")
        weight.set_data(mindspore.Tensor(values.astype(np.float32)))
    return net


def weights_of(net):
    return {f"weight {each.name}": each.asnumpy().copy() for each in net.get_parameters()}
