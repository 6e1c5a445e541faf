"""Cases that run unchanged on labkit and on real MindSpore. Each returns a list of arrays.

A family is a module of `cases/` with a `Table` named `CASES`. `ms` is either package. A family
with names that only a served program has, such as `mint`, makes its table with `is_served=True`.
`tools/record_mindspore.py` stores MindSpore's results. MindSpore 2.0 runs them on Python 3.9.
"""

import functools
import importlib
import zlib
from pathlib import Path

import numpy as np

FAMILIES = sorted(path.stem for path in (Path(__file__).parent / "cases").glob("*.py"))
# The release that each profile is compared with.
RELEASES = {"classic": "2.0.0", "current": "2.10.0"}


class Table:
    def __init__(self, is_served=False):
        self.is_served = is_served
        self.cases = {profile: {} for profile in RELEASES}

    def add(self, kind, name, run, *arguments, profiles=("current",), **options):
        shown = [*map(repr, arguments), *(f"{key}={value!r}" for key, value in options.items())]
        title = f"{kind} {name}({', '.join(shown)})"
        for profile in profiles:
            assert title not in self.cases[profile], title
            self.cases[profile][title] = functools.partial(run, name, arguments, options)


def table_of(family):
    return importlib.import_module(f"tests.parity.cases.{family}").CASES


def cases_of(family, profile):
    return table_of(family).cases[profile]


def recording_of(family, profile):
    return Path(__file__).parents[1] / "data" / f"mindspore-{RELEASES[profile]}" / f"{family}.npz"


def run_case(family, profile, title, ms):
    random = np.random.RandomState(zlib.crc32(title.encode()))
    return [np.asarray(each) for each in cases_of(family, profile)[title](ms, random)]


def normal(random, *shape):
    return random.standard_normal(shape).astype(np.float32)


def arrays(tensors):
    return [tensor.asnumpy().copy() for tensor in tensors]


def flattened(nest):
    """The arrays of a nest, with the length of each tuple, so that its structure is compared."""
    if isinstance(nest, (tuple, list)):
        return [len(nest), *(array for item in nest for array in flattened(item))]
    return [nest.asnumpy() if hasattr(nest, "asnumpy") else nest]
