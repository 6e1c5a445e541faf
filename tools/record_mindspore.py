"""Record real MindSpore's results for the families in tests/parity/cases/, by default all.

Run it from the project's root, in an environment of its own for each profile:

    pip install mindspore==2.10.0 "numpy<2"                 # The current profile
    pip install mindspore==2.0.0 "numpy<1.24" "pillow<10"   # The classic one, on Python 3.9
    python -m tools.record_mindspore [FAMILY ...]
"""

import sys

import mindspore
import mindspore.dataset
import numpy as np

from tests.parity.table import FAMILIES, RELEASES, cases_of, recording_of, run_case


def record(family: str, profile: str) -> list[str]:
    """Store the family's results, unless cases fail; return those."""
    results, failures = {}, []
    for title in cases_of(family, profile):
        try:
            found = run_case(family, profile, title, mindspore)
        except Exception as error:
            failures.append(f"{title}: {type(error).__name__}: {error}"[:400])
            continue
        results.update({f"{title} #{index}": array for index, array in enumerate(found)})
    if results and not failures:
        path = recording_of(family, profile)
        path.parent.mkdir(exist_ok=True)
        np.savez_compressed(path, **results)
    return failures


def main() -> None:
    profile = {release: name for name, release in RELEASES.items()}[mindspore.__version__]
    mindspore.set_context(device_target="CPU")
    failures = [each for family in sys.argv[1:] or FAMILIES for each in record(family, profile)]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
