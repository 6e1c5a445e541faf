"""Writing the Python version of CIFAR-10 as MindRecord files."""

import io
import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from labkit.dataset.files.folders import as_folder, entries, parsing
from labkit.mindrecord import FileWriter
from labkit.runtime import checks

_OWNER = "Cifar10ToMR"
_SCHEMA = {"id": {"type": "int64"}, "label": {"type": "int64"}, "data": {"type": "bytes"}}
_NUMPY_MODULES = ("numpy", "numpy.core.multiarray", "numpy._core.multiarray")


class Cifar10ToMR:
    """Write the training rows to `destination`, and the test rows to that name with `_test`.

    A row has an `id`, a `label`, and the bytes of a JPEG file as `data`.
    """

    def __init__(self, source: str | os.PathLike[str], destination: str | os.PathLike[str]) -> None:
        self.source = as_folder(_OWNER, source)
        self.destination = checks.path(_OWNER, "destination", destination)
        self._batches = {}
        for ending, start in (("", "data_batch_"), ("_test", "test_batch")):
            names = [name for name in entries(self.source)[1] if name.startswith(start)]
            if not names:
                raise FileNotFoundError(f"{_OWNER}: {self.source} has no file {start}*.")
            self._batches[f"{self.destination}{ending}"] = [self.source / name for name in names]

    def transform(self, fields: list[str] | None = None) -> None:
        """Write both files, with an index of these fields."""
        for destination, paths in self._batches.items():
            rows = [row for path in paths for row in _rows(path)]
            writer = FileWriter(destination)
            writer.add_schema(_SCHEMA)
            if fields:
                writer.add_index(fields)
            writer.write_raw_data([{"id": number, **row} for number, row in enumerate(rows)])
            writer.commit()


class _ArraysOnly(pickle.Unpickler):
    """A pickle can run any code. This one can only build arrays and plain values."""

    def find_class(self, module: str, name: str) -> Any:
        if module in _NUMPY_MODULES and name in ("ndarray", "dtype", "_reconstruct"):
            rebuild = np.empty(0).__reduce__()[0]  # Its module differs between NumPy's releases.
            return rebuild if name == "_reconstruct" else getattr(np, name)
        if (module, name) == ("_codecs", "encode"):  # How Python 3 writes bytes for Python 2.
            return str.encode
        raise ValueError(f"it holds a {module}.{name}, which is no part of CIFAR-10")


def _rows(path: Path) -> list[dict[str, Any]]:
    import cv2

    with parsing(_OWNER, path):
        try:
            batch = _ArraysOnly(io.BytesIO(path.read_bytes()), encoding="bytes").load()
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(f"it is not of the Python version ({error})") from error
        images = batch[b"data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return [
            {"label": int(label), "data": cv2.imencode(".jpeg", image[..., ::-1])[1].tobytes()}
            for image, label in zip(images, batch[b"labels"], strict=True)
        ]
