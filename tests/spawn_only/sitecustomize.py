"""Leave Python only the start method `spawn`, as on Windows.

`pytest --spawn-only` runs this file and puts its folder on PYTHONPATH, so that every new
interpreter runs it too.
"""

import multiprocessing
import multiprocessing.context
import os

for name in ("fork", "forkpty"):
    vars(os).pop(name, None)

# Python has no public way to take a start method away.
for name in ("fork", "forkserver"):
    multiprocessing.context._concrete_contexts.pop(name, None)
multiprocessing.context._default_context._default_context = multiprocessing.get_context("spawn")
multiprocessing.context.DefaultContext.get_all_start_methods = lambda self: ["spawn"]
multiprocessing.get_all_start_methods = lambda: ["spawn"]
