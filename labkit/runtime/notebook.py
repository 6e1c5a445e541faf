"""Whether labkit runs in a notebook, and in which."""

import os
import sys


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def notebook_path() -> str | None:
    """Jupyter's server tells a kernel in one way, and VS Code in another."""
    variables = sys.modules["IPython"].get_ipython().user_ns
    return variables.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
