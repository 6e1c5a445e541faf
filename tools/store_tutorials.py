"""Run tutorials, and store them with small outputs that read well without a kernel.

    python -m tools.store_tutorials [NOTEBOOK ...]

It prints each one's time, and the peak memory of its kernel with any children.
"""

import base64
import contextlib
import io
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import nbformat
import psutil
from nbclient import NotebookClient
from PIL import Image

FOLDER = Path(__file__).parents[1] / "notebooks"
_WIDGET = "application/vnd.jupyter.widget-view+json"  # It would reopen as "model not found".
_INLINE = re.compile(r"(?<=data:image/png;base64,)[A-Za-z0-9+/=]+")


def store(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    options = {"store_widget_state": False, "record_timing": False, "coalesce_streams": True}
    client = NotebookClient(notebook, resources={"metadata": {"path": path.parent}}, **options)
    began = time.perf_counter()
    with peak_memory() as peak, tempfile.TemporaryDirectory() as runs:
        client.execute(env=os.environ | {"LABKIT_RUNS": runs})
    seconds = time.perf_counter() - began
    for cell in notebook.cells:
        for data in (output["data"] for output in cell.get("outputs", []) if "data" in output):
            data.pop(_WIDGET, None)
            if "image/png" in data:
                data["image/png"] = with_palette(data["image/png"])
            if "text/html" in data:
                data["text/html"] = _INLINE.sub(lambda png: with_palette(png[0]), data["text/html"])
    nbformat.write(notebook, path)
    size = path.stat().st_size // 1000
    print(f"{path.name:<36} {seconds:3.0f} s {peak[0] / 1e6:5.0f} MB in memory {size:4} kB saved")


def with_palette(encoded: str) -> str:
    picture, file = Image.open(io.BytesIO(base64.b64decode(encoded))), io.BytesIO()
    picture.quantize(256, Image.Quantize.FASTOCTREE).save(file, "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


@contextlib.contextmanager
def peak_memory() -> Iterator[list[int]]:
    peak, done = [0], threading.Event()

    def sample() -> None:
        while not done.wait(0.1):
            with contextlib.suppress(psutil.NoSuchProcess):
                children = psutil.Process().children(recursive=True)
                peak[0] = max(peak[0], sum(each.memory_info().rss for each in children))

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(FOLDER.glob("*.ipynb")):
        store(Path(name))
