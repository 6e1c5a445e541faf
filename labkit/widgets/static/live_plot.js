// The live plot's view. It follows panel.js and mounting.js; chart.py defines the state it is sent.

const MULTIPLIERS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10];
const MOST_DOTS = 40;

const panelMarkup = (name, heading) => `
  <figure class="lk-panel lk-${name}">
    <figcaption><b>${heading}</b><span class="lk-legend"></span></figcaption>
    <canvas role="img" aria-label="${heading} by step"></canvas>
  </figure>`;

// Constant markup only. Whatever comes from the run is set as textContent.
const MARKUP = `
  <div class="lk-header">
    <span class="lk-status" role="status"></span><span class="lk-progress-text"></span>
  </div>
  <div class="lk-bar" role="progressbar" aria-label="Training progress"><div></div></div>
  <div class="lk-toolbar">
    <span class="lk-controls">
      <button class="lk-pause">Pause</button>
      <button class="lk-stop">Stop</button>
      <label>Learning rate
        <input type="range" min="0" max="${MULTIPLIERS.length - 1}"
               aria-label="Learning-rate multiplier">
        <span class="lk-multiplier"></span>
      </label>
    </span>
    <span class="lk-no-controls">To stop, use Interrupt.</span>
    <span class="lk-view-options">
      <span class="lk-zoom-hint">Drag to zoom</span>
      <button class="lk-reset">Reset zoom</button>
      <button class="lk-log">Log axis</button>
    </span>
  </div>
  <div class="lk-panels">
    ${panelMarkup("loss", "Loss")}
    ${panelMarkup("metrics", "Metrics")}
    ${panelMarkup("rate", "Learning rate")}
    <div class="lk-tooltip" role="tooltip" hidden></div>
  </div>`;

function decodeBins({ steps, values, broken, ceiling }) {
  const bins = { broken, ceiling };
  for (const name in steps) bins[name] = new Uint32Array(bytes(steps[name]));
  for (const name in values) bins[name] = new Float32Array(bytes(values[name]));
  bins.middle = Array.from(bins.first, (first, i) => (first + bins.last[i]) / 2);
  return bins;
}

function pointSeries(name, points, color) {
  const [x, y] = [points.map(([step]) => step), points.map(([, value]) => value)];
  return { name, x, y, color, dots: points.length <= MOST_DOTS, alwaysFits: true };
}

function labelled({ name, color, text }) {
  const item = document.createElement("span");
  const swatch = item.appendChild(document.createElement("i"));
  swatch.style.background = color;
  item.append(`${name} ${text}`.trim());
  return item;
}

function latestOf({ name, color, y }) {
  return labelled({ name, color, text: y.length ? formatNumber(y.at(-1)) : "" });
}

class LivePlotView extends View {
  constructor(model, root) {
    super(model, root, "lk-live-plot", MARKUP);
    this.colors = model.get("options").colors;
    this.pointer = this.dragFrom = null;
    this.panels = {};
    for (const name of ["loss", "metrics", "rate"]) {
      this.panels[name] = new Panel(this.find(`.lk-${name} canvas`));
      this.listenToPointer(this.panels[name]);
    }
    this.listenToToolbar();
    this.update();
  }

  listenToToolbar() {
    const send = (message) => this.model.send(message);
    this.find(".lk-pause").onclick = () => send({ pause: this.state.progress.status !== "Paused" });
    this.find(".lk-stop").onclick = () => send({ stop: true });
    this.find("input").oninput = (event) => this.showMultiplier(MULTIPLIERS[event.target.value]);
    // On release only: training must not pass through every rate under the thumb.
    this.find("input").onchange = (event) => this.choose({ multiplier: MULTIPLIERS[event.target.value] });
    this.find(".lk-reset").onclick = () => this.setZoom(null);
    this.find(".lk-log").onclick = () => this.choose({ isLog: !this.isLog });
  }

  listenToPointer(panel) {
    const canvas = panel.canvas;
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.dragFrom = { step: panel.stepAt(event.clientX), x: event.clientX };
    };
    canvas.onpointermove = ({ clientX: x, clientY: y }) => {
      this.pointer = { panel, x, y };
      this.redraw();
    };
    canvas.onpointerup = (event) => {
      const from = this.dragFrom;
      this.dragFrom = null;
      if (!from || Math.abs(event.clientX - from.x) < 6) return;
      const ends = [from.step, panel.stepAt(event.clientX)];
      this.setZoom([Math.floor(Math.min(...ends)), Math.ceil(Math.max(...ends))]);
    };
    canvas.onpointerleave = canvas.onpointercancel = () => {
      this.pointer = this.dragFrom = null;
      this.redraw();
    };
    canvas.ondblclick = () => this.setZoom(null);
  }

  setZoom(zoom) {
    this.choose({ zoom: zoom && zoom[1] > zoom[0] ? zoom : null });
  }

  showMultiplier(multiplier) {
    this.find("input").value = nearest(MULTIPLIERS, multiplier);
    this.find("input").setAttribute("aria-valuetext", `times ${multiplier}`);
    this.find(".lk-multiplier").textContent = `×${multiplier}`;
  }

  update() {
    const before = this.state?.progress;
    this.state = this.model.get("state");
    const { status, text, fraction, controls, multiplier, canScaleRate } = this.state.progress;
    const lastMultiplier = this.multiplier;
    this.follow({ isLog: this.state.log, zoom: this.state.zoom, multiplier });
    Object.assign(this.root.dataset, { status, controls, steps: this.state.steps });
    if (status !== before?.status) {
      this.find(".lk-status").textContent = status;
      this.find(".lk-pause").textContent = status === "Paused" ? "Resume" : "Pause";
    }
    this.find(".lk-progress-text").textContent = text;
    this.find(".lk-bar").setAttribute("aria-valuenow", Math.round(100 * (fraction ?? 0)));
    this.find(".lk-bar div").style.width = `${100 * (fraction ?? 0)}%`;
    for (const control of this.root.querySelectorAll(".lk-controls button, input")) {
      control.disabled = controls !== "ready";
    }
    this.find("label").hidden = !canScaleRate;
    if (this.multiplier !== lastMultiplier) this.showMultiplier(multiplier);
    this.redraw();
  }

  draw() {
    const { state, colors, zoom } = this;
    // Finer bins follow a zoom once the kernel has answered; until then the overview serves.
    const hasDetail = zoom && String(zoom) === String(state.zoom);
    const overview = decodeBins(state.overview);
    const bins = hasDetail ? decodeBins(state.detail) : overview;
    const steps = zoom ?? [0, Math.max(state.steps, 1)];
    const raw = {
      x: bins.middle.flatMap((step) => [step, step]),
      y: Array.from(bins.high).flatMap((high, i) => [high, bins.low[i]]),
      color: colors.training,
      width: 1,
      alpha: 0.3,
      asColumns: bins.last[0] - bins.first[0] >= 3 && (!zoom || hasDetail),
    };
    const smooth = { name: "training", x: bins.middle, y: bins.smooth, color: colors.training, width: 2 };
    const validation = state.validation.length
      ? [pointSeries("validation", state.validation, colors.validation)]
      : [];
    const metrics = state.metrics.map(([name, points], i) =>
      pointSeries(name, points, colors.metrics[i % colors.metrics.length]),
    );
    const rate = { name: "", x: bins.last, y: bins.rate, color: colors.rate };
    const crosses = { x: bins.broken, color: colors.broken };

    this.root.toggleAttribute("data-zoomed", Boolean(zoom));
    this.find(".lk-log").setAttribute("aria-pressed", this.isLog);
    this.find(".lk-metrics").hidden = metrics.length === 0;
    const broken = crosses.x.length ? [labelled({ ...crosses, name: "NaN or infinite", text: "" })] : [];
    const losses = [{ ...smooth, y: overview.smooth }, ...validation];
    this.find(".lk-loss .lk-legend").replaceChildren(...losses.map(latestOf), ...broken);
    this.find(".lk-metrics .lk-legend").replaceChildren(...metrics.map(latestOf));
    this.find(".lk-rate .lk-legend").replaceChildren(latestOf({ ...rate, y: overview.rate }));

    const cursor = this.updateTooltip(bins, [...validation, ...metrics]);
    const series = [raw, smooth, ...validation];
    this.panels.loss.draw({ steps, cursor, series, crosses, log: this.isLog, ceiling: bins.ceiling });
    this.panels.metrics.draw({ steps, cursor, series: metrics });
    this.panels.rate.draw({ steps, cursor, series: [rate], fromZero: true });
  }

  // Show the values under the pointer, and return the steps that the panels should mark.
  updateTooltip(bins, evaluated) {
    const tooltip = this.find(".lk-tooltip");
    tooltip.hidden = !this.pointer || Boolean(this.dragFrom) || bins.middle.length === 0;
    const step = this.pointer?.panel.stepAt(this.pointer.x);
    if (tooltip.hidden) return this.pointer && this.dragFrom ? [this.dragFrom.step, step] : null;

    const i = nearest(bins.middle, step);
    const span = (low, high, format) => (low < high ? `${format(low)} – ${format(high)}` : format(low));
    const heading = document.createElement("b");
    heading.textContent = `step ${span(bins.first[i], bins.last[i], formatStep)}`;
    const { training, rate } = this.colors;
    const rows = [
      { name: "loss", color: `${training}60`, text: span(bins.low[i], bins.high[i], formatNumber) },
      { name: "smoothed", color: training, text: formatNumber(bins.smooth[i]) },
      { name: "learning rate", color: rate, text: formatNumber(bins.rate[i]) },
      ...evaluated.map(({ name, color, x, y }) => {
        const j = nearest(x, step);
        return { name, color, text: `${formatNumber(y[j])} at step ${formatStep(x[j])}` };
      }),
    ];
    tooltip.replaceChildren(heading, ...rows.map(labelled));

    placeTooltip(tooltip, this.pointer);
    return [bins.middle[i], bins.middle[i]];
  }
}

export default { render: ({ model, el }) => mount(LivePlotView, model, el) };
