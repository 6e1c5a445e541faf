// The live plot's view. It follows panel.js, mounting.js and media.js; chart.py defines its state.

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
    <span class="lk-controls lk-needs-kernel">
      <button class="lk-pause">Pause</button>
      <button class="lk-stop">Stop</button>
      <label>Learning rate
        <input type="range" min="0" max="${MULTIPLIERS.length - 1}"
               aria-label="Learning-rate multiplier">
        <span class="lk-multiplier"></span>
      </label>
    </span>
    ${INTERRUPT_HINT}
    <span class="lk-view-options">
      <span class="lk-zoom-hint">Drag to zoom</span>
      <button class="lk-reset">Reset zoom</button>
      <button class="lk-log">Log axis</button>
    </span>
  </div>
  <div class="lk-toolbar lk-rewinding lk-needs-kernel" hidden>
    <label>Go back to step <input type="number" aria-label="Step to rewind to"></label>
    <button class="lk-rewind">Rewind</button>
    <span class="lk-rewind-hint">Click the plot to choose a step.</span>
  </div>
  <div class="lk-panels">
    ${panelMarkup("loss", "Loss")}
    ${panelMarkup("metrics", "Metrics")}
    ${panelMarkup("spent", "ε")}
    ${panelMarkup("rate", "Learning rate")}
    <div class="lk-tooltip" role="tooltip" hidden></div>
  </div>
  <details class="lk-checks" hidden><summary></summary><div></div></details>
  <div class="lk-media"></div>`;

function decodeBins({ steps, values, broken, ceiling }) {
  const bins = { broken, ceiling };
  for (const name in steps) bins[name] = new Uint32Array(bytes(steps[name]));
  for (const name in values) bins[name] = new Float32Array(bytes(values[name]));
  bins.middle = Array.from(bins.first, (first, i) => (first + bins.last[i]) / 2);
  return bins;
}

function pointSeries([key, points, color]) {
  const [x, y] = [points.map(([step]) => step), points.map(([, value]) => value)];
  const name = key === "val_loss" ? "validation" : key;
  return { key, name, x, y, color, dots: points.length <= MOST_DOTS, alwaysFits: true };
}

function rawSeries(bins, color, alpha) {
  const x = bins.middle.flatMap((step) => [step, step]);
  const y = Array.from(bins.high).flatMap((high, i) => [high, bins.low[i]]);
  return { x, y, color, alpha, width: 1 };
}

function labelled({ name, color, text }) {
  const item = document.createElement("span");
  const swatch = item.appendChild(document.createElement("i"));
  swatch.style.background = color;
  item.append(`${name} ${text}`.trim());
  return item;
}

function legendEntry({ key, color }) {
  const entry = make(key === undefined ? "span" : "button", {}, make("i"), "");
  entry.firstChild.style.background = color;
  if (key !== undefined) Object.assign(entry, { title: "Hide or show" }).dataset.figure = key;
  return entry;
}

class LivePlotView extends View {
  constructor(model, root) {
    super(model, root, "lk-live-plot", MARKUP);
    this.colors = model.get("options").colors;
    this.pointer = this.dragFrom = this.picked = null;
    this.follows = { "change:media change:abandoned": () => this.update() };
    this.panels = {};
    for (const name of ["loss", "metrics", "spent", "rate"]) {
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
    this.find(".lk-controls input").oninput = (event) => this.showMultiplier(MULTIPLIERS[event.target.value]);
    // On release only: training must not pass through every rate under the thumb.
    this.find(".lk-controls input").onchange = (event) => this.choose({ multiplier: MULTIPLIERS[event.target.value] });
    this.find(".lk-reset").onclick = () => this.setZoom(null);
    this.find(".lk-log").onclick = () => this.choose({ isLog: !this.isLog });
    this.find(".lk-rewind").onclick = () => send({ rewind: this.picked });
    this.find(".lk-rewinding input").oninput = ({ target }) => this.pick(target.valueAsNumber, false);
    this.find(".lk-panels").onclick = ({ target }) => {
      const key = target.closest("[data-figure]")?.dataset.figure;
      if (key === undefined) return;
      this.choose({ hidden: this.hidden.includes(key) ? this.hidden.filter((each) => each !== key) : [...this.hidden, key] });
    };
  }

  get canRewind() {
    const { status, controls, earliest } = this.state.progress;
    return status === "Paused" && controls === "ready" && earliest !== null;
  }

  pick(step, isShown = true) {
    const [first, last] = [this.state.progress.earliest, this.state.steps];
    this.picked = Number.isInteger(step) && step >= first && step <= last ? step : null;
    const input = Object.assign(this.find(".lk-rewinding input"), { min: first, max: last });
    if (isShown) input.value = this.picked ?? "";
    this.find(".lk-rewind").disabled = this.picked === null;
    this.redraw();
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
      if (!from) return;
      if (Math.abs(event.clientX - from.x) < 6) {
        const step = Math.max(this.state.progress.earliest, Math.min(Math.round(from.step), this.state.steps));
        if (this.canRewind) this.pick(step);
        return;
      }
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
    this.find(".lk-controls input").value = nearest(MULTIPLIERS, multiplier);
    this.find(".lk-controls input").setAttribute("aria-valuetext", `times ${multiplier}`);
    this.find(".lk-multiplier").textContent = `×${multiplier}`;
  }

  update() {
    const before = this.state?.progress;
    this.state = this.model.get("state");
    const { status, text, fraction, controls, multiplier, canScaleRate } = this.state.progress;
    const lastMultiplier = this.multiplier;
    this.follow({ isLog: this.state.log, zoom: this.state.zoom, hidden: this.state.hidden, multiplier });
    Object.assign(this.root.dataset, { status, controls, steps: this.state.steps });
    if (status !== before?.status) {
      this.find(".lk-status").textContent = status;
      this.find(".lk-pause").textContent = status === "Paused" ? "Resume" : "Pause";
    }
    this.find(".lk-progress-text").textContent = text;
    this.find(".lk-bar").setAttribute("aria-valuenow", Math.round(100 * (fraction ?? 0)));
    this.find(".lk-bar div").style.width = `${100 * (fraction ?? 0)}%`;
    for (const control of this.root.querySelectorAll(".lk-controls :is(button, input)")) {
      control.disabled = controls !== "ready";
    }
    this.find("label").hidden = !canScaleRate;
    this.find(".lk-rewinding").hidden = !this.canRewind;
    if (!this.canRewind) this.pick(null);
    else if (this.picked === null) this.pick(null, false);
    this.abandoned = this.model.get("abandoned").map(decodeBins).filter(({ last }) => last.length);
    const { line, details, isFaulty } = this.state.checks;
    showLines(this.find(".lk-checks"), line, details);
    this.find(".lk-checks").toggleAttribute("data-faulty", isFaulty);
    showMedia(this, this.find(".lk-media"), this.model.get("media"));
    if (this.multiplier !== lastMultiplier) this.showMultiplier(multiplier);
    this.redraw();
  }

  draw() {
    const { state, colors, zoom } = this;
    // Finer bins follow a zoom once the kernel has answered; until then the overview serves.
    const hasDetail = zoom && String(zoom) === String(state.zoom);
    const overview = decodeBins(state.overview);
    const bins = hasDetail ? decodeBins(state.detail) : overview;
    const steps = zoom ?? [0, Math.max(state.steps, 1, ...this.abandoned.map(({ last }) => last.at(-1)))];
    const raw = rawSeries(bins, colors.training, 0.3);
    raw.asColumns = bins.last[0] - bins.first[0] >= 3 && (!zoom || hasDetail);
    const smooth = { name: "training", x: bins.middle, y: bins.smooth, color: colors.training, width: 2 };
    const [losses, metrics, spent, rates] = ["losses", "metrics", "spent", "rates"].map((name) => state[name].map(pointSeries));
    const rate = { name: rates.length ? "lr" : "", x: bins.last, y: bins.rate, color: colors.rate };
    const crosses = { x: bins.broken, color: colors.broken };
    const grey = { color: colors.abandoned, alpha: 0.6 };
    const oldLosses = this.abandoned.flatMap((each) => [
      rawSeries(each, grey.color, 0.25),
      { ...grey, x: each.middle, y: each.smooth, brokenAt: each.broken[0] },
    ]);
    const oldRates = this.abandoned.map((each) => ({ ...grey, x: each.last, y: each.rate, width: 1 }));

    this.root.toggleAttribute("data-zoomed", Boolean(zoom));
    this.find(".lk-log").setAttribute("aria-pressed", this.isLog);
    this.find(".lk-metrics").hidden = metrics.length === 0;
    this.find(".lk-spent").hidden = spent.length === 0;
    const marks = [
      ...(this.abandoned.length ? [{ ...grey, name: "abandoned", y: [] }] : []),
      ...(crosses.x.length ? [{ ...crosses, name: "NaN or infinite", y: [] }] : []),
    ];
    this.fillLegend("loss", [...(state.hasLoss ? [{ ...smooth, y: overview.smooth }] : []), ...losses, ...marks]);
    this.fillLegend("metrics", metrics);
    this.fillLegend("spent", spent);
    this.fillLegend("rate", [{ ...rate, y: overview.rate }, ...rates]);

    const shown = (series) => series.filter(({ key }) => !this.hidden.includes(key));
    const picked = this.picked === null ? null : [this.picked, this.picked];
    const cursor = this.updateTooltip(bins, shown([...losses, ...metrics, ...spent, ...rates])) ?? picked;
    const series = [...oldLosses, ...(state.hasLoss ? [raw, smooth] : []), ...shown(losses)];
    this.panels.loss.draw({ steps, cursor, series, crosses, log: this.isLog, ceiling: bins.ceiling });
    this.panels.metrics.draw({ steps, cursor, series: shown(metrics) });
    this.panels.spent.draw({ steps, cursor, series: shown(spent), fromZero: true });
    this.panels.rate.draw({ steps, cursor, series: [...oldRates, rate, ...shown(rates)], fromZero: true });
  }

  // A figure's entry is a button that hides it, so it must stay in place while its value changes.
  fillLegend(panel, series) {
    const legend = this.find(`.lk-${panel} .lk-legend`);
    const names = JSON.stringify(series.map(({ name, color }) => [name, color]));
    if (legend.dataset.names !== names) {
      legend.dataset.names = names;
      legend.replaceChildren(...series.map(legendEntry));
    }
    series.forEach(({ key, name, y }, i) => {
      legend.children[i].lastChild.data = `${name} ${y.length ? formatNumber(y.at(-1)) : ""}`.trim();
      if (key !== undefined) legend.children[i].setAttribute("aria-pressed", !this.hidden.includes(key));
    });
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
    const losses = [
      { name: "loss", color: `${training}60`, text: span(bins.low[i], bins.high[i], formatNumber) },
      { name: "smoothed", color: training, text: formatNumber(bins.smooth[i]) },
    ];
    const rows = [
      ...(this.state.hasLoss ? losses : []),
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
