"""An audit as HTML: a page of its own, and the parts that a notebook shows."""

import base64
import functools
import io
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from labkit.analysis.style import as_png
from labkit.privacy.report import verdict_text
from labkit.privacy.scoring.roc import Estimate
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from labkit.privacy.report.report import AuditReport

_SMALLEST_PICTURE = 8
_LARGEST_THUMBNAIL = 128
_MOST_VALUES = 8


def page(report: "AuditReport", show_inputs: bool) -> str:
    if show_inputs and report._most_exposed_inputs is None:
        raise ValueError("save: a report that was pickled or copied has no inputs to show.")
    return _template("page.html").render(
        report=report,
        figure=_data_url(as_png(report.figure())),
        rows=_exposed_rows(report, show_inputs),
    )


def overview(report: "AuditReport") -> str:
    return str(_parts().overview(report))


def verdicts(reports: Mapping[str, "AuditReport"]) -> str:
    return str(_parts().verdicts(reports))


def exposures(reports: Mapping[str, "AuditReport"], false_alarms: float, score: str | None) -> str:
    sentences = {
        name: verdict_text.exposure(report._rocs[score or report.headline], false_alarms)
        for name, report in reports.items()
    }
    return str(_parts().exposures(sentences))


def galleries(reports: Mapping[str, "AuditReport"]) -> str:
    rows = {name: _exposed_rows(report, True) for name, report in reports.items()}
    return str(_parts().galleries(rows))


def _parts() -> Any:
    return _template("parts.html").module


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("labkit.privacy.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = verdict_text.percent
    environment.globals |= {
        "summary_table": verdict_text.summary_table,
        "auc_of": lambda row: verdict_text.with_interval(
            Estimate(row.auc, row.auc_low, row.auc_high), ".3f"
        ),
    }
    return environment.get_template(name)


def _exposed_rows(report: "AuditReport", show_inputs: bool) -> list[dict[str, Any]]:
    inputs = report._most_exposed_inputs if show_inputs else None
    pictures = None if inputs is None else _as_pictures(inputs)
    return [
        {
            "row": record["row"],
            "label": report._class_names[record["label"]],
            "risk": record["risk"],
            "picture": None if pictures is None else _thumbnail(pictures[index]),
            "input": None if inputs is None else _values_text(inputs[index], report),
        }
        for index, record in enumerate(report._most_exposed.to_dict("records"))
    ]


def _as_pictures(inputs: Array) -> Array | None:
    """Return inputs that have the shape of images as (rows, H, W, 3) in 0 to 1."""
    if inputs.ndim == 3:
        inputs = inputs[..., None]
    if inputs.ndim != 4 or inputs.dtype.kind not in "biuf":
        return None
    if inputs.shape[3] not in (1, 3):
        inputs = inputs.transpose(0, 2, 3, 1)
    if inputs.shape[3] not in (1, 3) or min(inputs.shape[1:3]) < _SMALLEST_PICTURE:
        return None
    stride = -(-max(inputs.shape[1:3]) // _LARGEST_THUMBNAIL)
    values = np.nan_to_num(inputs[:, ::stride, ::stride].astype(float), posinf=0, neginf=0)
    values = (values - values.min()) / (np.ptp(values) or 1)
    return np.broadcast_to(values, (*values.shape[:3], 3))


def _thumbnail(picture: Array) -> str:
    from matplotlib.image import imsave

    file = io.BytesIO()
    imsave(file, np.ascontiguousarray(picture), format="png")
    return _data_url(file.getvalue())


def _values_text(values: Array, report: "AuditReport") -> str:
    flat = np.ravel(values)
    texts = [f"{v:.4g}" if isinstance(v, float) else str(v) for v in flat[:_MOST_VALUES].tolist()]
    if report._feature_names:
        texts = [f"{n} {text}" for n, text in zip(report._feature_names, texts, strict=False)]
    return ", ".join(texts) + (f", … ({len(flat):,} values)" if len(flat) > _MOST_VALUES else "")


def _data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
