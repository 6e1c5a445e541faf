"""Finding a browser. It is apart from jupyterlab.py so that tests run where Jupyter is absent."""

import shutil


def find_chromium() -> str | None:
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)
