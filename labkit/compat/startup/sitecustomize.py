"""Serves `mindspore` in each Python that a program starts, once that asks for it.

`labkit.compat.install` puts this folder first on PYTHONPATH. Nothing heavy is imported here, since
most such processes never need labkit.
"""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any


class InstallOnDemand:
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in ("mindspore", "mindarmour"):
            return None
        sys.meta_path.remove(cls)
        from labkit.compat import facade, install

        install()
        return facade.Finder.find_spec(name)


def _run_the_one_that_this_hides() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    others = [path for path in sys.path if os.path.abspath(path) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    # Another environment may hold the real MindSpore, and may not hold labkit.
    if os.environ.get("LABKIT_COMPAT_PREFIX") == sys.prefix:
        sys.meta_path.insert(0, InstallOnDemand)
    _run_the_one_that_this_hides()
