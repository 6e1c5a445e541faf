"""The browser side of the gradient inspector: the state that it is sent."""

import math
from collections.abc import Callable
from typing import Any

import anywidget
import numpy as np
import traitlets

from labkit.analysis import style
from labkit.analysis.gradient_figures import HISTOGRAM_COLORS
from labkit.diagnostics.samples import FIGURES, Sample, SampleStore
from labkit.runs.findings import Finding
from labkit.widgets.assets import float32_bytes, static_text

_MOST_COLUMNS = 100


class InspectorView(anywidget.AnyWidget):
    """Layers are numbered in the order in which they run."""

    _esm = static_text("panel.js", "mounting.js", "layer_charts.js", "inspector.js")
    _css = static_text("shared.css", "inspector.css")

    colors = traitlets.Dict().tag(sync=True)
    state = traitlets.Dict().tag(sync=True)

    def __init__(self, store: SampleStore, on_request: Callable[[], None]) -> None:
        colors = {"line": style.TRAINING, "broken": style.BROKEN, "histograms": HISTOGRAM_COLORS}
        super().__init__(colors=colors)
        self.wanted: tuple[int, int] | None = None  # The layer and step of the histograms.
        self._store, self._on_request = store, on_request
        self.on_msg(lambda widget, message, buffers: self._take_in(message))

    def show(self, findings: list[Finding], layer: int, is_running: bool) -> None:
        store = self._store
        stride = math.ceil(len(store.samples) / _MOST_COLUMNS) or 1
        samples = [*store.samples[:-1:stride], *store.samples[-1:]]
        table = store.table(samples)
        counts = table[..., len(FIGURES) :].sum(-1, keepdims=True)
        values = np.concatenate([table[..., : len(FIGURES)], counts], -1)
        rows = {store.paths[position]: row for row, position in enumerate(store.order)}
        self.state = {
            "verdict": _verdict(len(findings), bool(samples), is_running),
            "findings": [vars(each) | {"layer": rows.get(each.layer)} for each in findings],
            "layers": [[store.paths[at] or "the network", store.kinds[at]] for at in store.order],
            "steps": [sample.step for sample in samples],
            "columns": [*FIGURES, "non_finite"],
            "values": float32_bytes(values),
            "layer": (row := store.order.index(layer)),
            "detail": self._detail(*(self.wanted or (row, samples[-1].step))) if samples else {},
        }

    def _detail(self, row: int, step: int) -> dict[str, Any]:
        sample: Sample = self._store.nearest(step)
        position = self._store.order[row]
        histograms = [
            None if math.isnan(low) else {"low": low, "high": high, "shares": shares.tolist()}
            for (low, high), shares in zip(
                sample.ranges[position].tolist(), sample.shares[position], strict=True
            )
        ]
        return {"layer": row, "step": sample.step, "histograms": histograms}

    def _take_in(self, message: Any) -> None:
        match message:
            case {"layer": int(row), "step": int(step)} if 0 <= row < len(self._store.order):
                self.wanted = row, step
                self._on_request()


def _verdict(count: int, has_samples: bool, is_running: bool) -> str:
    if count:
        return f"{count} fault{'s' * (count > 1)} found"
    if not has_samples:
        return "Waiting for the first step" if is_running else "No step was sampled"
    return "No fault found so far" if is_running else "No fault found"
