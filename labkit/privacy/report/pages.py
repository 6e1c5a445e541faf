"""An audit as HTML: a page of its own, and the parts that a notebook shows."""

import base64
import functools
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from labkit.analysis.style import as_png
from labkit.privacy.report import verdict_text
from labkit.privacy.report.figures import shown_score
from labkit.privacy.scoring.roc import Estimate
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from labkit.privacy.report.comparison import AuditComparison
    from labkit.privacy.report.report import AuditReport

_SMALLEST_PICTURE = 8
_LARGEST_THUMBNAIL = 128
_MOST_VALUES = 8
_MOST_CHARACTERS = 300


def page(report: "AuditReport", show_inputs: bool) -> str:
    if show_inputs and report._inputs is None:
        raise ValueError("save: a report that was pickled or copied has no inputs to show.")
    return _template("page.html").render(
        report=report,
        figure=_data_url(as_png(report.figure())),
        gallery=_gallery(report, 0.01, report.headline, show_inputs),
    )


def overview(report: "AuditReport") -> str:
    return str(_parts().overview(report))


def comparison(compared: "AuditComparison") -> str:
    return str(_parts().comparison(compared, _data_url(as_png(compared.figure()))))


def verdicts(reports: Mapping[str, "AuditReport"]) -> str:
    return str(_parts().verdicts(reports))


def exposures(reports: Mapping[str, "AuditReport"], false_alarms: float, score: str | None) -> str:
    sentences = {}
    for name, report in reports.items():
        shown = shown_score(report, score)
        lacking = f"This report has no score '{score}'. " if score not in (None, shown) else ""
        sentences[name] = lacking + verdict_text.exposure(report._rocs[shown], false_alarms, shown)
    return str(_parts().exposures(sentences))


def galleries(reports: Mapping[str, "AuditReport"], false_alarms: float, score: str | None) -> str:
    each = {n: _gallery(r, false_alarms, shown_score(r, score), True) for n, r in reports.items()}
    return str(_parts().galleries(each))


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


def _gallery(
    report: "AuditReport", false_alarms: float, score: str, show_inputs: bool
) -> dict[str, Any]:
    """Some members score highest by chance alone, so none is listed unless more are flagged."""
    roc, at = report._rocs[score], f"at {verdict_text.rate(false_alarms)} false alarms"
    is_leak = verdict_text.finding(report)[0] == "leak"
    if not (is_leak and roc.beats_guessing(false_alarms)):
        why = f"{at}, the score '{score}' is not shown to do better than guessing"
        return {"note": f"None is listed: {why if is_leak else 'no leak was shown'}.", "rows": []}
    count = roc.exposed(false_alarms)
    places = report._most_exposed[score][:count].tolist()
    kept = report._inputs if show_inputs else None
    inputs = None if kept is None else [kept[place] for place in places]
    pictures = None if inputs is None else _as_pictures(inputs)
    rows = [
        {
            "row": report._members["row"].iloc[place],
            "label": report._groups.names[report._groups.numbers[place]],
            "score": report._scores[score][place],
            "picture": None if pictures is None else _thumbnail(pictures[index]),
            "input": None if inputs is None else _values_text(inputs[index], report),
        }
        for index, place in enumerate(places)
    ]
    note = f"The first {len(rows)} of the {count:,} members that the score '{score}' flags {at}."
    return {"note": note, "rows": rows, "noun": report._groups.noun}


def _as_pictures(rows: Sequence[Any]) -> Array | None:
    """Return inputs that have the shape of images as (rows, H, W, 3) in 0 to 1."""
    if len(set(map(np.shape, rows))) > 1:
        return None
    inputs = np.stack(rows)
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


def _values_text(values: Array | str, report: "AuditReport") -> str:
    if isinstance(values, str):
        return values if len(values) <= _MOST_CHARACTERS else f"{values[:_MOST_CHARACTERS]}…"
    flat = np.ravel(values)
    texts = [f"{v:.4g}" if isinstance(v, float) else str(v) for v in flat[:_MOST_VALUES].tolist()]
    if report._feature_names:
        texts = [f"{n} {text}" for n, text in zip(report._feature_names, texts, strict=False)]
    return ", ".join(texts) + (f", … ({len(flat):,} values)" if len(flat) > _MOST_VALUES else "")


def _data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
