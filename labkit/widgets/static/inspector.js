// The gradient inspector's view. inspector_view.py defines the state that it is sent.

const HISTOGRAMS = ["Gradients", "Weights", "Activations"];

// Constant markup only. Whatever comes from the run is set as textContent.
const MARKUP = `
  <div class="lk-verdict" role="status"></div>
  <ul class="lk-findings"></ul>
  <details class="lk-checks" hidden><summary></summary><div></div></details>
  <div class="lk-body">
    <div class="lk-choices">
      <select class="lk-measure" aria-label="Figure to show"></select>
      <label>Step <input type="range" min="0" aria-label="Sampled step"></label>
      <output></output>
      <span class="lk-scale"><span></span><i></i><span></span></span>
    </div>
    <div class="lk-maps">
      <canvas class="lk-flow" role="img" aria-label="By depth"></canvas>
      <canvas class="lk-heat" role="img" aria-label="By depth and step"></canvas>
      <div class="lk-tooltip" role="tooltip" hidden></div>
    </div>
    <div class="lk-choices">
      <select class="lk-layer" aria-label="Layer"></select>
      <span class="lk-figures"></span>
      <span class="lk-frozen"></span>
    </div>
    <div class="lk-histograms">
      ${HISTOGRAMS.map((name) => `<figure><figcaption>${name}</figcaption>
        <canvas role="img" aria-label="${name} histogram"></canvas></figure>`).join("")}
    </div>
  </div>`;

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

class InspectorView extends View {
  constructor(model, root) {
    super(model, root, "lk-inspector", MARKUP);
    this.measures = model.get("measures");
    this.pointer = null;
    const measures = Object.entries(this.measures).map(([key, [name]]) => new Option(name, key));
    this.find(".lk-measure").append(...measures);
    this.listen();
    this.update();
  }

  listen() {
    this.find(".lk-measure").onchange = (event) => this.choose({ measure: event.target.value });
    this.find(".lk-layer").onchange = (event) => this.show(Number(event.target.value));
    this.find("input").oninput = (event) => this.choose({ step: this.stepAt(event.target.value) });
    for (const canvas of this.root.querySelectorAll(".lk-maps canvas")) {
      canvas.onpointermove = ({ clientX: x, clientY: y }) => this.point({ canvas, x, y });
      canvas.onpointerleave = () => this.point(null);
      canvas.onclick = ({ clientX: x, clientY: y }) => {
        const place = this.placeOf({ canvas, x, y });
        if (!place) return;
        const { name, layers } = this.state.entries[place.layer];
        const step = this.stepAt(place.column);
        if (layers) this.choose({ block: place.layer === this.openBlock ? "" : name, step });
        else this.choose({ layer: place.layer, step });
      };
    }
  }

  choose(choices) {
    super.choose({ measure: this.measure, layer: this.layer, step: this.step, block: this.block, ...choices });
  }

  // Choose a layer, and open its block.
  show(layer, more = {}) {
    this.choose({ layer, block: this.state.entries[this.blockOf(layer)]?.name ?? this.block, ...more });
  }

  blockOf(layer) {
    return this.state.entries.findIndex(({ layers }) => layers?.includes(layer));
  }

  // Until the user chooses, it is that of the first finding.
  get openBlock() {
    if (this.block === null) return this.blockOf(this.state.findings.find(({ layer }) => layer !== null)?.layer);
    return this.state.entries.findIndex(({ name, layers }) => layers && name === this.block);
  }

  point(pointer) {
    this.pointer = pointer;
    this.redraw();
  }

  stepAt(column) {
    return Number(column) === this.state.steps.length - 1 ? null : this.state.steps[column];
  }

  get column() {
    return this.step === null ? this.state.steps.length - 1 : nearest(this.state.steps, this.step);
  }

  // The layer and the sample under the pointer.
  placeOf({ canvas, x, y }) {
    const box = canvas.getBoundingClientRect();
    const layer = this.rows[Math.floor(((y - box.top) / (box.height - ROW_AXIS)) * this.rows.length)];
    const count = this.state.steps.length;
    const across = Math.min(count - 1, Math.max(0, Math.floor(((x - box.left) / box.width) * count)));
    const column = canvas.matches(".lk-heat") ? across : this.column;
    return layer === undefined ? null : { layer, column };
  }

  valueOf(measure, layer, column) {
    const { columns, entries } = this.state;
    return this.values[(column * entries.length + layer) * columns.length + columns.indexOf(measure)];
  }

  isBroken(layer, column) {
    return this.valueOf("non_finite", layer, column) > 0;
  }

  update() {
    const before = this.state;
    const state = (this.state = this.model.get("state"));
    this.follow(state.choices);
    this.values = new Float32Array(bytes(state.values));
    this.root.dataset.samples = state.steps.length;
    this.find(".lk-body").hidden = state.steps.length === 0;
    // Left alone while they stay the same, so that an open menu or selected text survives.
    if (JSON.stringify(state.entries) !== JSON.stringify(before?.entries)) this.listLayers();
    this.find(".lk-frozen").textContent = state.frozen;
    if (JSON.stringify(state.findings) !== JSON.stringify(before?.findings)) this.listFindings();
    this.find(".lk-verdict").textContent = state.verdict;
    showLines(this.find(".lk-checks"), state.details.length ? "What was checked" : "", state.details);
    this.root.toggleAttribute("data-faulty", state.findings.length > 0);
    this.redraw();
  }

  listLayers() {
    const { entries, rows } = this.state;
    const option = (at) => new Option(`${entries[at].name} (${entries[at].kind})`, at);
    const group = ({ name, layers }) => make("optgroup", { label: name }, ...layers.map(option));
    this.find(".lk-layer").replaceChildren(...rows.map((at) => (entries[at].layers ? group(entries[at]) : option(at))));
  }

  listFindings() {
    const items = this.state.findings.map(({ kind, step, message, layer }) => {
      const item = document.createElement("li");
      const button = item.appendChild(element("button", `${kind}, from step ${formatStep(step)}`));
      button.onclick = () => (layer === null ? this.choose({ step }) : this.show(layer, { step }));
      item.append(message);
      return item;
    });
    this.find(".lk-findings").replaceChildren(...items);
  }

  draw() {
    const { state, measure, column } = this;
    if (state.steps.length === 0 || this.root.clientWidth === 0) return;
    const colors = this.model.get("colors");
    const layer = this.layer ?? state.layer;
    const cellOf = (each, at) => ({ value: this.valueOf(measure, each, at), isBroken: this.isBroken(each, at) });
    const within = (each) => state.entries[each].layers ?? [each];
    const isFaulty = (each) => state.findings.some((finding) => within(each).includes(finding.layer));
    const applies = (each) => isFaulty(each) || state.steps.some((_, at) => !Number.isNaN(cellOf(each, at).value));
    const { openBlock } = this;
    const every = state.rows.flatMap((each) => (each === openBlock ? [each, ...within(each)] : each));
    this.rows = every.some(applies) ? every.filter(applies) : every;
    const shown = this.rows.flatMap((each) => state.steps.map((_, at) => cellOf(each, at).value));
    const scale = new Scale(shown, this.measures[measure][1]);
    const selected = this.rows.findLastIndex((each) => within(each).includes(layer));
    this.root.dataset.rows = this.rows.length;

    const height = Math.min(Math.max(20 * this.rows.length, 80), Math.max(440, Math.min(14 * this.rows.length, 700))) + ROW_AXIS;
    this.find(".lk-maps").style.height = `${height}px`;
    const rows = this.rows.map((each) => ({
      ...cellOf(each, column),
      name: state.entries[each].label + (each === openBlock ? " ▾" : state.entries[each].layers ? " ▸" : ""),
      isFaulty: isFaulty(each),
    }));
    drawFlow(this.find(".lk-flow"), { rows, scale, selected, colors });
    const cell = (row, at) => cellOf(this.rows[row], at);
    const heat = { rowCount: rows.length, steps: state.steps, cell, scale, selected, column, colors };
    drawHeat(this.find(".lk-heat"), heat);

    Object.assign(this.find("input"), { max: state.steps.length - 1, value: column });
    const nearestTo = this.step === state.steps[column] ? "" : ` (the sample nearest to ${formatStep(this.step ?? 0)})`;
    this.find("output").textContent = formatStep(state.steps[column]) + (this.step === null ? " (latest)" : nearestTo);
    this.find(".lk-scale :first-child").textContent = formatNumber(scale.from, 2);
    this.find(".lk-scale :last-child").textContent = formatNumber(scale.to, 2);
    this.find(".lk-scale i").style.background = `linear-gradient(90deg, ${HEAT.map((c) => `rgb(${c})`)})`;
    this.find(".lk-measure").value = measure;
    this.find(".lk-layer").value = layer;
    this.find(".lk-figures").textContent = this.figuresOf(layer, column).join("  ·  ");
    this.drawHistograms(layer, state.steps[column], colors);
    this.updateTooltip();
  }

  figuresOf(layer, column) {
    const figures = Object.entries(this.measures).flatMap(([key, [name, kind]]) => {
      const value = this.valueOf(key, layer, column);
      const text = kind === "share" ? `${Math.round(100 * value)}%` : formatNumber(value, 3);
      return Number.isNaN(value) ? [] : [`${name.toLowerCase()} ${text}`];
    });
    const count = this.valueOf("non_finite", layer, column);
    return count ? [...figures, `${formatStep(count)} values NaN or infinite`] : figures;
  }

  // There are too many to send, so the kernel sends those that it was told are in view.
  drawHistograms(layer, step, colors) {
    const { detail } = this.state;
    const [wanted, isHere] = [`${layer} ${step}`, detail.layer === layer && detail.step === step];
    this.find(".lk-histograms").dataset.shows = isHere ? wanted : "";
    this.root.querySelectorAll(".lk-histograms canvas").forEach((canvas, i) => {
      if (isHere) drawHistogram(canvas, detail.histograms[i], colors.histograms[i]);
      else canvas.getContext("2d").reset(); // Or they would stand under another layer's name.
    });
  }

  updateTooltip() {
    const tooltip = this.find(".lk-tooltip");
    const place = this.pointer && this.placeOf(this.pointer);
    tooltip.hidden = !place;
    if (!place) return;
    const { name, kind, layers } = this.state.entries[place.layer];
    const heading = `${name}${layers ? ` (${kind})` : ""}, step ${formatStep(this.state.steps[place.column])}`;
    const figures = this.figuresOf(place.layer, place.column).map((text) => element("span", text));
    tooltip.replaceChildren(element("b", heading), ...figures);
    placeTooltip(tooltip, this.pointer);
  }
}

export default { render: ({ model, el }) => mount(InspectorView, model, el) };
