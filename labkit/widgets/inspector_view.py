"""The browser side of the gradient inspector: the state that it is sent."""

import dataclasses
import math
from typing import Any

import anywidget
import numpy as np
import traitlets

from labkit.analysis import style
from labkit.analysis.gradient_figures import HISTOGRAM_COLORS, LONGEST_LABEL, MEASURES
from labkit.analysis.outline import Outline
from labkit.diagnostics.samples import FIGURES, Sample, SampleStore
from labkit.runs.findings import Verdict
from labkit.widgets.assets import float32_bytes, static_text

_MOST_COLUMNS = 100


@dataclasses.dataclass(frozen=True)
class Choices:
    """What the user looks at. None leaves the layer to the inspector, and follows the last step."""

    measure: str = "grad_norm"
    layer: int | None = None
    step: int | None = None
    block: str | None = None  # The name of the open one, or "".


class InspectorView(anywidget.AnyWidget):
    """Layers and blocks are numbered as in an `Outline`."""

    _esm = static_text("panel.js", "mounting.js", "layer_charts.js", "inspector.js")
    _css = static_text("shared.css", "inspector.css")

    colors = traitlets.Dict().tag(sync=True)
    measures = traitlets.Dict(MEASURES).tag(sync=True)
    state = traitlets.Dict().tag(sync=True)

    def __init__(self, store: SampleStore) -> None:
        colors = {"line": style.TRAINING, "broken": style.BROKEN, "histograms": HISTOGRAM_COLORS}
        super().__init__(colors=colors)
        self.choices = Choices()
        self._store, self._shown = store, (Verdict(), 0, True)
        self.on_msg(lambda widget, message, buffers: self._take_in(message))

    def show(self, verdict: Verdict, layer: int, is_running: bool) -> None:
        self._shown = verdict, layer, is_running
        store, samples, choices = self._store, self._samples(), self.choices
        outline = Outline(store, verdict)
        table, labels = outline.table(samples), outline.labels(LONGEST_LABEL)
        kinds = [store.kinds[at] for at in store.order]
        kinds += [f"{len(each)} layers" for each in outline.blocks.values()]
        counts = table[..., len(FIGURES) :].sum(-1, keepdims=True)
        values = np.concatenate([table[..., : len(FIGURES)], counts], -1)
        rows: dict[int | None, int] = {position: row for row, position in enumerate(store.order)}
        self.state = {
            "verdict": _headline(verdict, bool(samples), is_running),
            "details": [*verdict.notes, *verdict.details] if samples or verdict.findings else [],
            "findings": [
                {
                    "kind": e.kind,
                    "step": e.step,
                    "message": e.message,
                    "layer": rows.get(store.position_of(e.layer)),
                }
                for e in verdict.findings
            ],
            "entries": [
                {
                    "name": name,
                    "kind": kind,
                    "label": labels.get(at),
                    "layers": outline.blocks.get(at),
                }
                for at, (name, kind) in enumerate(zip(outline.names, kinds, strict=True))
            ],
            "rows": outline.rows(None),
            "frozen": outline.frozen_note,
            "steps": [sample.step for sample in samples],
            "columns": [*FIGURES, "non_finite"],
            "values": float32_bytes(values),
            "layer": store.order.index(layer),
            "choices": vars(choices),
            "detail": self._detail(*self.in_view(layer)) if samples else {},
        }

    def in_view(self, layer: int) -> tuple[Sample, int]:
        """Return the chosen sample and the position of the chosen layer, or else of this one."""
        samples, row, step = self._samples(), self.choices.layer, self.choices.step
        sample = samples[-1] if step is None else min(samples, key=lambda s: abs(s.step - step))
        return sample, layer if row is None else self._store.order[row]

    def _samples(self) -> list[Sample]:
        samples = self._store.samples
        stride = math.ceil(len(samples) / _MOST_COLUMNS) or 1
        return list(dict.fromkeys([*self._store.thinned(stride), *samples[-1:]]))

    def _detail(self, sample: Sample, position: int) -> dict[str, Any]:
        row = self._store.order.index(position)
        histograms = [
            None if math.isnan(low) else {"low": low, "high": high, "shares": shares.tolist()}
            for (low, high), shares in zip(
                sample.ranges[position].tolist(), sample.shares[position], strict=True
            )
        ]
        return {"layer": row, "step": sample.step, "histograms": histograms}

    def _take_in(self, message: Any) -> None:
        match message:
            case {
                "measure": str(measure),
                "layer": int() | None as row,
                "step": int() | None as step,
                "block": str() | None as block,
            } if measure in MEASURES and 0 <= (row or 0) < len(self._store.order):
                self.choices = Choices(measure, row, step, block)
                if not self._shown[2]:  # During a run, the message may have come on another thread.
                    self.show(*self._shown)


def _headline(verdict: Verdict, has_samples: bool, is_running: bool) -> str:
    if not (has_samples or verdict.findings):
        return "Waiting for the first step" if is_running else "No step was sampled"
    return verdict.headline + " so far" * (is_running and not verdict.findings)
