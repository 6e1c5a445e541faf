"""The static picture of a recorder's samples and findings."""

from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.analysis.outline import Outline, short_labels
from labkit.analysis.style import (
    BROKEN,
    INK,
    METRICS,
    RATE,
    TRAINING,
    blank_figure,
    is_narrow,
    set_heading,
    styled,
    width_inches,
    wrapped,
)
from labkit.diagnostics.measures import BINS
from labkit.diagnostics.samples import COLUMNS, HISTOGRAMS, Sample, SampleStore
from labkit.runs.findings import Verdict
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

HISTOGRAM_COLORS = (TRAINING, RATE, METRICS[0])
# The name and the scale of each column that can be shown by depth.
MEASURES = {
    "grad_norm": ("Gradient norm", "log"),
    "update_ratio": ("Update ÷ weight", "log"),
    "weight_norm": ("Weight norm", "log"),
    "activation_std": ("Activation spread", "log"),
    "activation_mean": ("Activation mean", "linear"),
    "dead_share": ("Dead or saturated", "share"),
}
# By the first word of a measure, the column that counts the broken values behind it.
_COUNTS = {
    "grad": "non_finite_gradients",
    "update": "non_finite_gradients",
    "weight": "non_finite_weights",
    "activation": "non_finite_activations",
    "dead": "non_finite_activations",
}
LONGEST_LABEL = 26
_MOST_FINDINGS, _MOST_LABELS = 4, 24
_LINE_INCHES = 0.165


def overview(
    store: SampleStore,
    verdict: Verdict,
    sample: Sample,
    layer: int,
    measure: str = "grad_norm",
    has_text: bool = True,
    block: str | None = None,
) -> "Figure":
    outline, (title, scale) = Outline(store, verdict), MEASURES[measure]
    table, opened = outline.table(), outline.open_block(block)
    values = table[..., COLUMNS.index(measure)]
    is_broken = table[..., COLUMNS.index(_COUNTS[measure.split("_")[0]])] > 0
    faulty = {*outline.faulty, *(outline.block_of.get(each) for each in outline.faulty)}
    is_faulty = np.array([entry in faulty for entry in range(len(outline.names))])
    applies = (~np.isnan(values) | is_broken).any(0) | is_faulty
    rows = np.array([entry for entry in outline.rows(opened) if applies[entry]], int)
    lines = _lines_of(verdict) if has_text else []
    short = outline.labels(min(LONGEST_LABEL, int(5 * width_inches())))
    marks = {entry: " ▾" if entry == opened else " ▸" for entry in outline.blocks}
    paths = [short[row] + marks.get(row, "") for row in rows]
    labels = 0.24 + 0.07 * max(map(len, paths), default=0)
    height, places = _places(labels, float(np.clip(0.2 * len(rows), 1.1, 4.2)))
    height += 0.1 + _LINE_INCHES * len(lines)
    figure, width = blank_figure(height), width_inches()
    for number, (line, color, weight) in enumerate(lines):
        y = 1 - (0.06 + _LINE_INCHES * number) / height
        figure.text(0.008, y, line, color=color, weight=weight, size=9, va="top", parse_math=False)

    headings = [f"{title} at step {sample.step:,}", f"{title} by step"]
    headings += [each.title() for each in HISTOGRAMS]
    headings[2] += f" of {short_labels(outline.names, 18)[store.order.index(layer)]}"
    flow, heat, *histograms = (
        styled(figure.add_axes(tuple(np.divide(place, (width, height) * 2))), heading)
        for place, heading in zip(places, headings, strict=True)
    )
    # The heading needs the room above the layers' names too.
    set_heading(flow, "\n".join(wrapped(headings[0], 12)), x=(0.1 - labels) / places[0][2])
    if len(rows):
        at, is_log = store.samples.index(sample), scale == "log"
        _draw_flow(flow, values[at, rows], is_broken[at, rows], paths, is_faulty[rows], is_log)
        _draw_heat(heat, values[:, rows].T, is_broken[:, rows].T, store.samples, scale)
        if outline.frozen_note:
            heat.set_xlabel(f"sampled step ({outline.frozen_note})")
    for kind, axes in enumerate(histograms):
        _draw_histogram(axes, sample.shares[layer, kind], sample.ranges[layer, kind], kind)
    return figure


def _places(labels: float, tall: float) -> tuple[float, list[tuple[float, float, float, float]]]:
    """Return the height of all panels, and each one's left, bottom, width and height, in inches."""
    if not is_narrow():
        histograms = [(0.24 + 2.64 * kind, 0.3, 2.24, 0.85) for kind in range(3)]
        return 2.35 + tall, [(labels, 2, 3.68 - labels, tall), (4, 2, 3.2, tall), *histograms]
    width = width_inches()
    histograms = [(0.24, 0.3 + 1.2 * (2 - kind), width - 0.48, 0.6) for kind in range(3)]
    flow, heat = (labels, 4.7 + tall, width - labels - 0.2, tall), (0.1, 4.1, width - 0.8, tall)
    return 5.15 + 2 * tall, [flow, heat, *histograms]


def _lines_of(verdict: Verdict) -> list[tuple[str, str, str]]:
    if not (findings := verdict.findings):
        return [(line, METRICS[0], "bold") for line in wrapped(f"{verdict.headline}.", 10.5)]
    lines = []
    for finding in findings[:_MOST_FINDINGS]:
        heading = f"{finding.kind}, from step {finding.step:,}"
        lines += [(line, BROKEN, "bold") for line in wrapped(heading, 10.5)]
        lines += [
            (line, INK, "normal") for line in wrapped(finding.message, 9.5 if is_narrow() else 9)
        ]
    if (more := len(findings) - _MOST_FINDINGS) > 0:
        lines.append((f"And {more} more, in .findings.", BROKEN, "bold"))
    return lines


def _draw_flow(
    axes: "Axes",
    values: Array,
    is_broken: Array,
    paths: list[str],
    is_faulty: Array,
    is_log: bool,
) -> None:
    depths = np.arange(len(values))
    is_shown = np.isfinite(values) & ((values > 0) | (not is_log))
    size = 4 if len(values) <= 40 else 2
    axes.plot(np.where(is_shown, values, np.nan), depths, "o-", color=TRAINING, lw=1, ms=size)
    if not is_log:
        axes.locator_params("x", nbins=3 if is_narrow() else 5)
    elif is_shown.any():
        axes.set_xscale("log")
        axes.set_xlim(values[is_shown].min() / 4, values[is_shown].max() * 4)
        axes.minorticks_off()
    else:
        axes.set_xticks([])
    place: Any = axes.get_yaxis_transform()
    for is_marked, x, marker in (((values == 0) & is_log, 0.03, "$0$"), (is_broken, 0.97, "x")):
        xs = np.full(is_marked.sum(), x)
        axes.plot(
            xs, depths[is_marked], marker=marker, ls="", color=BROKEN, ms=size + 2, transform=place
        )
    spacing = -(-len(paths) // _MOST_LABELS)
    labelled: list[int] = []
    for row in sorted(range(len(paths)), key=lambda row: not is_faulty[row]):
        if all(abs(row - other) >= spacing for other in labelled):
            labelled.append(row)
    axes.set_yticks(labelled, [paths[row] for row in labelled])
    for row, label in zip(labelled, axes.get_yticklabels(), strict=True):
        label.set(color=BROKEN if is_faulty[row] else INK, size=8, parse_math=False)
    axes.set_ylim(len(values) - 0.5, -0.5)


def _draw_heat(
    axes: "Axes", values: Array, is_broken: Array, samples: list[Sample], scale: str
) -> None:
    from matplotlib.colors import ListedColormap, LogNorm, Normalize

    from labkit.analysis.picture import WholeValues

    shown = np.ma.masked_where(~np.isfinite(values) | ((values <= 0) & (scale == "log")), values)
    options: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest"}
    if shown.count():
        colors = Normalize(0, 1) if scale == "share" else Normalize()
        if scale == "log":
            colors = LogNorm(min(shown.min(), shown.max() / 10), shown.max())
        image = axes.imshow(shown, norm=colors, **options)
        bar = axes.figure.colorbar(image, styled(axes.inset_axes((1.03, 0, 0.035, 1)), ""))
        if scale != "log":
            bar.formatter = WholeValues()
        bar.minorticks_off()
        bar.ax.spines[:].set_visible(False)
    axes.imshow(np.ma.masked_equal(is_broken, False), ListedColormap([BROKEN]), **options)
    ticks = np.unique(np.linspace(0, len(samples) - 1, 4 if is_narrow() else 7).round().astype(int))
    axes.set_xticks(ticks, [f"{samples[tick].step:,}" for tick in ticks])
    axes.set(yticks=[], xlabel="sampled step")
    axes.grid(False)


def _draw_histogram(axes: "Axes", shares: Array, ends: Array, kind: int) -> None:
    axes.set_yticks([])
    if np.isnan(ends).any():
        axes.set_xticks([])
        axes.text(0.5, 0.5, "none", color=INK, size=8.5, ha="center", transform=axes.transAxes)
        return
    # By the square root, so that thin tails show beside a spike at zero.
    heights, edges = np.sqrt(shares.astype(float)), np.linspace(ends[0], ends[1], BINS + 1)
    axes.stairs(heights, edges, fill=True, color=HISTOGRAM_COLORS[kind])
    axes.locator_params("x", nbins=3)
    axes.xaxis.set_major_formatter("{x:.3g}")
