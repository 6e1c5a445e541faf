// A plot of several runs, with its controls. It follows panel.js and mounting.js; overlay.py defines
// what it is sent.

const OVERLAY_MARKUP = `
  <div class="lk-toolbar">
    <label class="lk-needs-kernel">Show <select class="lk-column" aria-label="Show"></select></label>
    <label class="lk-needs-kernel">By <select class="lk-by" aria-label="By"></select></label>
    <label class="lk-needs-kernel">Smoothing <input class="lk-smoothing" type="range" min="0" max="0.99" step="0.01"></label>
    <button class="lk-reset" hidden>Reset zoom</button>
    <button class="lk-log">Log axis</button>
  </div>
  <div class="lk-overlay">
    <canvas role="img" aria-label="The runs' curves"></canvas>
    <div class="lk-tooltip" role="tooltip" hidden></div>
  </div>`;
const MOST_IN_TOOLTIP = 8;

function decodePoints({ x, y }) {
  return { x: new Float64Array(bytes(x)), y: new Float32Array(bytes(y)) };
}

// A piece of a curve's line, to know its row by.
function swatchOf({ color, dash }) {
  const swatch = make("i", { className: "lk-swatch" });
  let at = 0;
  const stops = dash.map((length, i) => `${i % 2 ? "transparent" : color} ${at}px ${(at += 1.6 * length)}px`);
  swatch.style.background = dash.length ? `repeating-linear-gradient(90deg, ${stops})` : color;
  return swatch;
}

function formatCell(value) {
  if (typeof value !== "number") return value ?? "";
  return Number.isInteger(value) && Math.abs(value) < 1e12 ? formatStep(value) : formatNumber(value);
}

// `view.lit` is the key of the run under the pointer, here or anywhere else in the view.
class Overlay {
  constructor(view) {
    this.view = view;
    this.panel = new Panel(view.find(".lk-overlay canvas"));
    this.pointer = this.dragFrom = this.zoom = null;
    view.find(".lk-column").onchange = ({ target }) => this.chooseAxis({ column: target.value });
    view.find(".lk-by").onchange = ({ target }) => this.chooseAxis({ by: target.value });
    view.find(".lk-smoothing").onchange = ({ target }) => view.choose({ smoothing: Number(target.value) });
    view.find(".lk-log").onclick = () => view.choose({ isLog: !view.isLog });
    const canvas = this.panel.canvas;
    view.find(".lk-reset").onclick = canvas.ondblclick = () => this.setZoom(null);
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.dragFrom = event.clientX;
    };
    canvas.onpointermove = ({ clientX: x, clientY: y }) => {
      this.pointer = { x, y };
      view.redraw();
    };
    canvas.onpointerup = ({ clientX }) => {
      const ends = [this.dragFrom ?? clientX, clientX].sort((a, b) => a - b);
      this.dragFrom = null;
      const [first, last] = ends.map((x) => this.panel.stepAt(x));
      if (ends[1] - ends[0] >= 6 && last > first) this.setZoom([first, last]);
    };
    canvas.onpointerleave = canvas.onpointercancel = () => {
      this.pointer = this.dragFrom = null;
      view.light(null);
      view.redraw();
    };
  }

  chooseAxis(choice) {
    if (choice.by) this.zoom = null;
    this.view.choose(choice);
  }

  setZoom(zoom) {
    this.zoom = zoom;
    this.view.redraw();
  }

  update(plot) {
    const view = this.view;
    this.plot = plot;
    this.curves = plot.curves.map((each) => ({ ...each, ...decodePoints(each), raw: each.raw && decodePoints(each.raw) }));
    view.follow({ ...plot.choices, column: plot.column });
    for (const [name, options] of [["column", plot.columns], ["by", plot.axes]]) {
      const select = view.find(`.lk-${name}`);
      if (JSON.stringify(Array.from(select.options, (each) => each.value)) !== JSON.stringify(options)) {
        select.replaceChildren(...options.map((value) => make("option", { value }, value)));
      }
      select.value = view[name];
    }
    if (!view.find(".lk-smoothing").matches(":active")) view.find(".lk-smoothing").value = view.smoothing;
    Object.assign(view.root.dataset, { curves: this.curves.filter(({ x }) => x.length).length, column: plot.column });
  }

  draw() {
    const { view, curves, panel } = this;
    const cursor = this.updateTooltip();
    const isAnyLit = curves.some(({ key }) => key === view.lit);
    const series = curves.flatMap(({ raw, ...curve }) => {
      const isDim = isAnyLit && curve.key !== view.lit;
      const dots = curve.x.length <= 40 && (curves.length <= 9 || curve.key === view.lit);
      const line = { ...curve, dots, width: curve.key === view.lit ? 2.6 : 1.6, alpha: isDim ? 0.3 : 1 };
      return raw && !isDim ? [{ ...raw, color: curve.color, width: 1, alpha: 0.16 }, line] : [line];
    });
    const last = Math.max(0, ...curves.map(({ x, brokenAt }) => Math.max(x.at(-1) ?? 0, brokenAt ?? 0)));
    const { choices, ceiling } = this.plot;
    panel.draw({ steps: this.zoom ?? [0, last || 1], series, cursor, ceiling, log: view.isLog, axis: choices.by });
    view.find(".lk-log").setAttribute("aria-pressed", view.isLog);
    view.find(".lk-reset").hidden = !this.zoom;
  }

  // Name the curves under the pointer, the nearest first, and return the place to mark.
  updateTooltip() {
    const { view, panel, pointer } = this;
    const tooltip = view.find(".lk-tooltip");
    tooltip.hidden = true;
    if (!pointer || !panel.steps) return null;
    const place = panel.stepAt(pointer.x);
    if (this.dragFrom != null) return [panel.stepAt(this.dragFrom), place];
    const { left, top } = panel.canvas.getBoundingClientRect();
    const reach = (panel.steps[1] - panel.steps[0]) / 50; // A run that has ended has no value here.
    const near = this.curves
      .filter(({ x }) => x[0] - reach <= place && place <= x.at(-1) + reach)
      .map((curve) => {
        const i = nearest(curve.x, place);
        const apart = Math.hypot(panel.xOf(curve.x[i]) + left - pointer.x, panel.yOf(curve.y[i]) + top - pointer.y);
        return { curve, x: curve.x[i], y: curve.y[i], apart: Number.isFinite(apart) ? apart : 1e9 };
      })
      .sort((a, b) => a.apart - b.apart)
      .slice(0, MOST_IN_TOOLTIP);
    if (!near.length) return null;
    view.light(near[0].curve.key);
    const rows = near.map(({ curve, x, y }, i) => {
      const at = Math.abs(x - near[0].x) > reach ? ` at ${formatCell(x)}` : "";
      return make(i ? "span" : "b", {}, swatchOf(curve), `${formatNumber(y)}${at}  `, make("span", { className: "lk-cut" }, curve.name));
    });
    tooltip.replaceChildren(make("span", {}, `${this.plot.choices.by} ${formatCell(near[0].x)}`), ...rows);
    tooltip.hidden = false;
    placeTooltip(tooltip, pointer);
    return [near[0].x, near[0].x];
  }
}

// A view with an overlay. Its rows carry their runs' keys in `data-key`.
class OverlayView extends View {
  constructor(...parts) {
    super(...parts);
    this.lit = null;
    this.overlay = new Overlay(this);
    this.root.addEventListener("pointerover", ({ target }) => {
      if (!target.matches("canvas")) this.light(target.closest("[data-key]")?.dataset.key ?? null);
    });
    this.root.addEventListener("pointerleave", () => this.light(null));
  }

  light(key) {
    if (key === this.lit) return;
    this.lit = key;
    for (const row of this.root.querySelectorAll("[data-key]")) row.classList.toggle("lk-lit", row.dataset.key === key);
    this.redraw();
  }
}

// Put these rows into a table's body. One that looks as before stays, with any click in progress.
function placeRows(body, rows) {
  const old = new Map(Array.from(body.children, (row) => [row.dataset.key, row]));
  rows.forEach((row, index) => {
    const same = old.get(row.dataset.key);
    const sameCells = same && same.children.length === row.children.length;
    for (const [i, cell] of sameCells ? Array.from(row.children).entries() : []) {
      if (!cell.isEqualNode(same.children[i])) same.children[i].replaceWith(cell);
    }
    const wanted = sameCells ? same : row;
    if (sameCells) Object.assign(same.dataset, row.dataset);
    if (body.children[index] !== wanted) body.insertBefore(wanted, body.children[index] ?? null);
  });
  while (body.children.length > rows.length) body.lastChild.remove();
}
