"""The static picture of a recorder's samples and findings."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.analysis.style import BROKEN, INK, METRICS, RATE, TRAINING, blank_figure, styled
from labkit.diagnostics.measures import BINS
from labkit.diagnostics.samples import COLUMNS, HISTOGRAMS, Sample, SampleStore
from labkit.runs.findings import Finding
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

HISTOGRAM_COLORS = (TRAINING, RATE, METRICS[0])
_MOST_FINDINGS, _MOST_LABELS, _LONGEST_LABEL = 4, 24, 26
_LINE_INCHES = 0.165


def overview(store: SampleStore, findings: list[Finding], sample: Sample, layer: int) -> "Figure":
    norms = store.table()[..., COLUMNS.index("grad_norm")]
    is_broken = store.table()[..., COLUMNS.index("non_finite_gradients")] > 0
    rows = np.flatnonzero((~np.isnan(norms) | is_broken).any(0))
    lines = _lines_of(findings)
    text, middle = 0.1 + _LINE_INCHES * len(lines), np.clip(0.2 * len(rows), 1.1, 4.2)
    height = text + 0.35 + middle + 0.85 + 0.85 + 0.3
    figure = blank_figure(height)
    for number, (line, color, weight) in enumerate(lines):
        y = 1 - (0.06 + _LINE_INCHES * number) / height
        figure.text(0.008, y, line, color=color, weight=weight, size=9, va="top", parse_math=False)

    def panel(left: float, width: float, bottom: float, tall: float, heading: str) -> "Axes":
        return styled(figure.add_axes((left, bottom / height, width, tall / height)), heading)

    paths = [store.paths[store.order[row]] for row in rows]
    margin = 0.03 + 0.0088 * max((len(_label(path)) for path in paths), default=0)
    flow = panel(margin, 0.46 - margin, 2.0, middle, f"Gradient norm at step {sample.step:,}")
    heat = panel(0.5, 0.4, 2.0, middle, "Gradient norm by step")
    if len(rows):
        at = store.samples.index(sample)
        _draw_flow(flow, norms[at, rows], is_broken[at, rows], paths, findings)
        _draw_heat(heat, norms[:, rows].T, is_broken[:, rows].T, store.samples)
    name = _label(store.paths[layer])
    for kind, title in enumerate(HISTOGRAMS):
        axes = panel(
            0.03 + 0.33 * kind, 0.28, 0.3, 0.85, f"{title.title()}" + f" of {name}" * (not kind)
        )
        _draw_histogram(axes, sample.shares[layer, kind], sample.ranges[layer, kind], kind)
    return figure


def _lines_of(findings: list[Finding]) -> list[tuple[str, str, str]]:
    if not findings:
        return [("No fault found.", METRICS[0], "bold")]
    lines = []
    for finding in findings[:_MOST_FINDINGS]:
        lines.append((f"{finding.kind}, from step {finding.step:,}", BROKEN, "bold"))
        lines += [(line, INK, "normal") for line in textwrap.wrap(finding.message, 118)]
    if (more := len(findings) - _MOST_FINDINGS) > 0:
        lines.append((f"And {more} more, in .findings.", BROKEN, "bold"))
    return lines


def _draw_flow(
    axes: "Axes", norms: Array, is_broken: Array, paths: list[str], findings: list[Finding]
) -> None:
    depths = np.arange(len(norms))
    is_shown = np.isfinite(norms) & (norms > 0)
    size = 4 if len(norms) <= 40 else 2
    axes.plot(np.where(is_shown, norms, np.nan), depths, "o-", color=TRAINING, lw=1, ms=size)
    if is_shown.any():
        axes.set_xscale("log")
        axes.set_xlim(norms[is_shown].min() / 4, norms[is_shown].max() * 4)
        axes.minorticks_off()
    else:
        axes.set_xticks([])
    place: Any = axes.get_yaxis_transform()
    for is_marked, x, marker in ((norms == 0, 0.03, "$0$"), (is_broken, 0.97, "x")):
        xs = np.full(is_marked.sum(), x)
        axes.plot(
            xs, depths[is_marked], marker=marker, ls="", color=BROKEN, ms=size + 2, transform=place
        )
    faulty = {finding.layer for finding in findings}
    spacing = -(-len(paths) // _MOST_LABELS)
    labelled: list[int] = []
    for row in sorted(range(len(paths)), key=lambda row: paths[row] not in faulty):
        if all(abs(row - other) >= spacing for other in labelled):
            labelled.append(row)
    axes.set_yticks(labelled, [_label(paths[row]) for row in labelled])
    for row, label in zip(labelled, axes.get_yticklabels(), strict=True):
        label.set(color=BROKEN if paths[row] in faulty else INK, size=8, parse_math=False)
    axes.set_ylim(len(norms) - 0.5, -0.5)


def _draw_heat(axes: "Axes", norms: Array, is_broken: Array, samples: list[Sample]) -> None:
    from matplotlib.colors import ListedColormap, LogNorm

    shown = np.ma.masked_where(~(np.isfinite(norms) & (norms > 0)), norms)
    options: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest"}
    if shown.count():
        scale = LogNorm(min(shown.min(), shown.max() / 10), shown.max())
        image = axes.imshow(shown, norm=scale, **options)
        bar = axes.figure.colorbar(image, styled(axes.inset_axes((1.03, 0, 0.035, 1)), ""))
        bar.minorticks_off()
        bar.ax.spines[:].set_visible(False)
    axes.imshow(np.ma.masked_equal(is_broken, False), ListedColormap([BROKEN]), **options)
    ticks = np.unique(np.linspace(0, len(samples) - 1, 7).round().astype(int))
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


def _label(path: str) -> str:
    path = path or "the network"
    return path if len(path) <= _LONGEST_LABEL else "…" + path[1 - _LONGEST_LABEL :]
