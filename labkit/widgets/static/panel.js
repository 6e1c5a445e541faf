// One canvas with axes and series over steps. It knows nothing of training or of the kernel.

const MARGIN = { left: 52, right: 12, top: 6, bottom: 20 };

function formatNumber(value, digits = 4) {
  if (!Number.isFinite(value)) return String(value);
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  return size !== 0 && (size < 1e-4 || size >= 1e6) ? rounded.toExponential() : String(rounded);
}

const formatStep = new Intl.NumberFormat("en-US").format;

function linearTicks(low, high, most, smallest = 0) {
  const rough = Math.max((high - low) / most, smallest);
  const power = 10 ** Math.floor(Math.log10(rough));
  const spacing = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / spacing);
  const count = Math.floor(high / spacing) - first + 1;
  if (count < 2 && rough > smallest) return linearTicks(low, high, 2 * most, smallest);
  return Array.from({ length: count }, (_, index) => (first + index) * spacing);
}

function logTicks(low, high, most) {
  if (high / low < 4) return linearTicks(low, high, most);
  const [first, last] = [Math.log10(low), Math.log10(high)];
  const factors = (last - first) * 3 <= most + 1 ? [1, 2, 5] : [1];
  return linearTicks(Math.floor(first), last, most, 1)
    .flatMap((exponent) => factors.map((factor) => factor * 10 ** exponent))
    .filter((tick) => tick >= low && tick <= high);
}

// The lowest and highest value in view, with a margin. Values above `ceiling` may fall outside.
function valueRange({ series, steps, log, ceiling, fromZero }) {
  let [low, high] = [Infinity, -Infinity];
  for (const { x, y, alwaysFits } of series) {
    const limit = log || alwaysFits ? Infinity : (ceiling ?? Infinity);
    y.forEach((value, i) => {
      const scaled = log ? Math.log10(value) : value;
      if (!Number.isFinite(scaled) || value > limit || x[i] < steps[0] || x[i] > steps[1]) return;
      low = Math.min(low, scaled);
      high = Math.max(high, scaled);
    });
  }
  if (low > high && ceiling != null) return valueRange({ series, steps, log, fromZero });
  if (low > high) return log ? [0.1, 1] : [0, 1];
  if (fromZero) low = 0;
  const spread = high - low > Math.abs(high) * 1e-9 ? high - low : Math.abs(high) || 1;
  const range = [fromZero ? 0 : low - 0.08 * spread, high + 0.08 * spread];
  return log ? range.map((exponent) => 10 ** exponent) : range;
}

// Give a canvas as many pixels as it has on the screen, and return its context in CSS pixels.
function fitToScreen(canvas) {
  const ratio = window.devicePixelRatio || 1;
  const size = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * ratio));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const context = canvas.getContext("2d");
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  return context;
}

class Panel {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
  }

  // `plot` has `steps` (the range in view), `series`, and optionally `log`, `ceiling`, `fromZero`,
  // `crosses`, `cursor` and `axis`, its name. A series has `x`, `y`, `color`, and optionally `width`,
  // `alpha`, `dash`, `dots`, `asColumns`, `alwaysFits` and `brokenAt`.
  draw(plot) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (width <= MARGIN.left + MARGIN.right) return;
    fitToScreen(this.canvas);
    this.steps = plot.steps;
    this.box = { ...MARGIN, right: width - MARGIN.right, bottom: height - MARGIN.bottom };
    const range = valueRange(plot);
    const scale = plot.log ? Math.log10 : (value) => value;
    const [low, high] = range.map(scale);
    const { top, bottom, left, right } = this.box;
    this.yOf = (value) => bottom - ((scale(value) - low) / (high - low)) * (bottom - top);

    const context = this.context;
    context.clearRect(0, 0, width, height);
    const style = getComputedStyle(this.canvas);
    this.drawAxes(range, plot.log, style, plot.axis ?? "step");
    context.save();
    context.beginPath();
    context.rect(left, top, right - left + 5, bottom - top);
    context.clip();
    plot.series.forEach((series) => this.drawSeries(series, range[1]));
    if (plot.crosses) this.drawAlongTop(plot.crosses.x, "✕", plot.crosses.color);
    if (plot.cursor != null) this.drawCursor(plot.cursor, style.color);
    context.restore();
  }

  xOf(step) {
    const [first, last] = this.steps;
    return this.box.left + ((step - first) / (last - first)) * (this.box.right - this.box.left);
  }

  stepAt(clientX) {
    const x = clientX - this.canvas.getBoundingClientRect().left;
    const share = (x - this.box.left) / (this.box.right - this.box.left);
    const [first, last] = this.steps;
    return first + Math.min(1, Math.max(0, share)) * (last - first);
  }

  drawAxes([low, high], log, style, axis) {
    const context = this.context;
    const { top, bottom, left, right } = this.box;
    context.font = `11px ${style.fontFamily}`;
    context.fillStyle = context.strokeStyle = style.color;
    context.lineWidth = 1;
    context.beginPath();
    [context.textAlign, context.textBaseline] = ["right", "middle"];
    const most = Math.max(4, Math.floor((bottom - top) / 30));
    for (const tick of (log ? logTicks : linearTicks)(low, high, most)) {
      const y = Math.round(this.yOf(tick)) + 0.5;
      context.moveTo(left, y);
      context.lineTo(right, y);
      context.fillText(formatNumber(tick, 6), left - 6, y, left - 8);
    }
    [context.textAlign, context.textBaseline] = ["left", "top"];
    context.fillText(axis, 0, bottom + 5, left - 10);
    context.textAlign = "center";
    for (const tick of linearTicks(...this.steps, Math.max(2, (right - left) / 65), axis === "step" ? 1 : 0.001)) {
      const x = Math.round(this.xOf(tick)) + 0.5;
      const label = formatStep(tick);
      context.moveTo(x, top);
      context.lineTo(x, bottom);
      const lastX = right + MARGIN.right - context.measureText(label).width / 2;
      context.fillText(label, Math.min(x, lastX), bottom + 5);
    }
    context.globalAlpha = 0.18;
    context.stroke();
    context.globalAlpha = 1;
  }

  drawSeries({ x, y, color, width = 1.5, alpha = 1, dash = [], dots, asColumns, brokenAt }, highest) {
    const context = this.context;
    const points = Array.from(x, (step, i) => [this.xOf(step), this.yOf(y[i])]);
    context.strokeStyle = context.fillStyle = color;
    [context.lineWidth, context.lineJoin, context.globalAlpha] = [width, "bevel", alpha];
    context.setLineDash(dash.map((length) => length * width));
    if (asColumns) this.fillColumns(points);
    else this.strokeLine(points);
    context.setLineDash([]);
    for (const [px, py] of dots || points.length === 1 ? points : []) {
      context.beginPath();
      context.arc(px, py, 3, 0, 2 * Math.PI);
      context.fill();
    }
    context.globalAlpha = 1;
    // A curve that stays above the plot is marked where it leaves.
    this.drawAlongTop(Array.from(x).filter((_, i) => y[i] > highest && !(y[i - 1] > highest)), "▲", color);
    if (brokenAt != null) this.drawAlongTop([brokenAt], "✕", color);
  }

  strokeLine(points) {
    this.context.beginPath();
    let isJoined = false;
    for (const [x, y] of points) {
      // Canvas drops lines to points that are very far off.
      if (Number.isFinite(y)) this.context[isJoined ? "lineTo" : "moveTo"](x, Math.max(y, -1e5));
      isJoined = Number.isFinite(y);
    }
    this.context.stroke();
  }

  // A zigzag through more points than pixels is slow to draw without a GPU; upright bars are not.
  fillColumns(points) {
    let [column, top, bottom] = [NaN, NaN, NaN];
    const fill = (width) => this.context.fillRect(column, top, width, Math.max(1, bottom - top));
    for (const [x, y] of points) {
      if (!Number.isFinite(y)) continue;
      if (Math.floor(x) !== column) {
        fill(Math.min(3, Math.floor(x) - column));
        column = Math.floor(x);
        top = bottom = y;
      }
      top = Math.min(top, y);
      bottom = Math.max(bottom, y);
    }
    fill(1);
  }

  drawAlongTop(steps, symbol, color) {
    const context = this.context;
    [context.fillStyle, context.textAlign, context.textBaseline] = [color, "center", "top"];
    for (const step of steps) {
      const x = this.xOf(step);
      if (x >= this.box.left) context.fillText(symbol, Math.max(x, this.box.left + 5), this.box.top);
    }
  }

  // A line at one step, or a band between two.
  drawCursor([from, to], color) {
    const context = this.context;
    const [left, right] = [this.xOf(Math.min(from, to)), this.xOf(Math.max(from, to))];
    [context.fillStyle, context.globalAlpha] = [color, from === to ? 0.7 : 0.15];
    context.fillRect(left, this.box.top, Math.max(1, right - left), this.box.bottom - this.box.top);
    context.globalAlpha = 1;
  }
}
