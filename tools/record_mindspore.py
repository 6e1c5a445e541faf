"""Record real MindSpore's results for tests/parity/cases.py.

Run it from the project's root, in an environment of its own:

    pip install mindspore==2.10.0 "numpy<2"
    python -m tools.record_mindspore
"""

import mindspore
import mindspore.dataset
import numpy as np

from tests.parity.cases import CASES, run_case


def main() -> None:
    mindspore.set_device("CPU")
    results = {
        f"{title} #{index}": array
        for title in CASES
        for index, array in enumerate(run_case(title, mindspore))
    }
    np.savez_compressed(f"tests/data/mindspore-{mindspore.__version__}.npz", **results)


if __name__ == "__main__":
    main()
