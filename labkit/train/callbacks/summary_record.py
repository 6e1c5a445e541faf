"""Summaries of a run, as event files that TensorBoard opens."""

import os
import re
import textwrap
import urllib.parse
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch

from labkit.core.cell import Cell
from labkit.core.scope import scope
from labkit.core.tensor import Tensor
from labkit.ops.summaries import _checked_summary
from labkit.runtime import checks

_KINDS = ("scalar", "tensor", "histogram", "image")
_HISTOGRAM_BINS = 64


class SummaryRecord:
    """Write scalars, histograms, images and tensors for `tensorboard --logdir <log_dir>`.

    `record` writes what `add_value` was given, and the latest value of each summary operator.

    Args:
        file_prefix, file_suffix: Both go at the end of the file's name, whose start TensorBoard
            decides.
        network: Its layers are written as text.
        max_file_size: Stop writing, with a warning, once the file has so many bytes.
        raise_exception: Accepted. A failure always raises.
        export_options: `{"tensor_format": "npy"}` also saves each tensor, under `export/tensor`.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder, SummaryRecord(folder) as summary:
    ...     summary.add_value("scalar", "loss", Tensor(0.5))
    ...     summary.record(step=1)
    True
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str],
        file_prefix: str = "events",
        file_suffix: str = "_MS",
        network: Cell | None = None,
        max_file_size: int | None = None,
        raise_exception: bool = False,
        export_options: dict[str, Any] | None = None,
    ) -> None:
        from torch.utils.tensorboard import SummaryWriter  # It takes a while to import.

        owner = "SummaryRecord"
        self._folder = checks.path(owner, "log_dir", log_dir).resolve()
        for name, part in {"file_prefix": file_prefix, "file_suffix": file_suffix}.items():
            if not re.fullmatch(r"[\w.-]*", checks.instance(owner, name, part, str)):
                raise ValueError(checks.complaint(owner, name, "letters, digits, _, . or -", part))
        if max_file_size is not None:
            checks.integer(owner, "max_file_size", max_file_size, 0)
        self._max_file_size = max_file_size
        checks.boolean(owner, "raise_exception", raise_exception)
        self._exports_tensors = exports_tensors(owner, export_options)
        self._folder.mkdir(parents=True, exist_ok=True)
        before = set(self._folder.iterdir())
        self._writer: Any = SummaryWriter(
            self._folder, filename_suffix=f".{file_prefix}{file_suffix}"
        )
        self._file = max(
            set(self._folder.iterdir()) - before, key=lambda p: f".{os.getpid()}." in p.name
        )
        self._pending: dict[tuple[str, str], torch.Tensor] = {}
        self._mode = "train"
        self._has_described = self._is_full = False
        if network is not None:
            self._describe(network)

    @property
    def log_dir(self) -> str:
        """The path of the event file."""
        return str(self._file)

    def set_mode(self, mode: str) -> None:
        """Say whether the values are of `"train"` or of `"eval"`, whose names get `eval/` first."""
        self._mode = checks.one_of("SummaryRecord", "mode", mode, ("train", "eval"))

    def add_value(self, plugin: str, name: str, value: Tensor) -> None:
        """Keep a `"scalar"`, `"histogram"`, `"image"` batch or `"tensor"` for the next `record`."""
        owner = "SummaryRecord.add_value"
        checks.one_of(owner, "plugin", plugin, _KINDS)
        checks.instance(owner, "name", name, str)
        data = checks.instance(owner, "value", value, Tensor)._stored
        self._pending[plugin, name] = _checked_summary(owner, plugin, name, data)

    def record(
        self,
        step: int,
        train_network: Cell | None = None,
        plugin_filter: Callable[[str], bool] | None = None,
    ) -> bool:
        """Write the waiting values of the kinds that `plugin_filter` passes. Tell if it did."""
        if self._writer is None:
            raise ValueError("SummaryRecord: it is closed, so nothing more can be recorded.")
        checks.integer("SummaryRecord.record", "step", step)
        values, self._pending, scope.summaries = scope.summaries | self._pending, {}, {}
        if self._has_filled_its_file():
            return False
        if train_network is not None:
            self._describe(train_network)
        for (kind, name), data in values.items():
            if plugin_filter is None or plugin_filter(kind):
                self._write(kind, name if self._mode == "train" else f"eval/{name}", data, step)
        return True

    def flush(self) -> None:
        if self._writer is not None:
            self._writer.flush()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._writer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _write(self, kind: str, name: str, data: torch.Tensor, step: int) -> None:
        array = Tensor(data).asnumpy()
        if kind == "scalar":
            self._writer.add_scalar(name, float(array.item()), step)
        elif kind == "image":
            self._writer.add_images(name, _as_pixels(array), step)
        elif kind == "histogram":
            if (finite := array[np.isfinite(array)].astype(np.float64)).size:
                self._writer.add_histogram(name, finite, step, _edges(finite))
        else:
            self._writer.add_tensor(name, torch.from_numpy(array), step)
            if self._exports_tensors:
                folder = self._folder / "export" / "tensor"
                folder.mkdir(parents=True, exist_ok=True)
                np.save(folder / f"{urllib.parse.quote(name, safe='')}_{step}.npy", array)

    def _write_text(self, name: str, text: str, step: int = 0) -> None:
        # TensorBoard reads Markdown, in which an indented block stays as it is.
        self._writer.add_text(name, textwrap.indent(text, "    ", lambda line: True), step)

    def _describe(self, network: Cell) -> None:
        if not self._has_described:
            self._write_text(
                "network", repr(checks.instance("SummaryRecord", "network", network, Cell))
            )
        self._has_described = True

    def _has_filled_its_file(self) -> bool:
        if self._max_file_size is not None and not self._is_full:
            self.flush()
            self._is_full = self._file.stat().st_size >= self._max_file_size
            if self._is_full:
                warnings.warn(
                    f"{self._file} has reached max_file_size, and gets no more.", stacklevel=3
                )
        return self._is_full


def exports_tensors(owner: str, options: Any) -> bool:
    options = {} if options is None else checks.instance(owner, "export_options", options, dict)
    for key, value in options.items():
        checks.one_of(owner, "a key of export_options", key, ("tensor_format",))
        checks.one_of(owner, key, value, ("npy", None))
    return options.get("tensor_format") is not None


def _edges(values: Any) -> Any:
    """NumPy refuses to cut a range that is narrow for its size, as that of one diverged weight."""
    low, high = values.min(), values.max()
    margin = 0 if low < high else max(0.5, abs(low) / 1000)
    return np.unique(np.linspace(low - margin, high + margin, _HISTOGRAM_BINS + 1))


def _as_pixels(images: Any) -> Any:
    """Values within [0, 1] or [0, 255] keep their meaning; any others are stretched to fit."""
    images = np.nan_to_num(images.astype(np.float32), posinf=0, neginf=0)
    low, high = images.min(), images.max()
    if low < 0 or high > 255:
        images = (images - low) * (255 / ((high - low) or 1))
    elif high <= 1:
        images = images * 255
    return images.round().astype(np.uint8)
