// The inspector's canvases: a figure by depth, the same by depth and step, and a histogram.

const ROW_AXIS = 20; // Below the rows.
// Viridis, which keeps its order in grey and for colour-blind eyes.
const HEAT = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];

function heatColor(share) {
  const place = Math.min(1, Math.max(0, share)) * (HEAT.length - 1);
  const low = Math.min(HEAT.length - 2, Math.floor(place));
  return HEAT[low].map((part, i) => Math.round(part + (place - low) * (HEAT[low + 1][i] - part)));
}

// Where values lie between 0 and 1. Those that have no place, such as 0 on a log scale, give NaN.
class Scale {
  constructor(values, kind) {
    this.isLog = kind === "log";
    let [low, high] = kind === "share" ? [0, 1] : [Infinity, -Infinity];
    for (const value of values) {
      const scaled = this.scaled(value);
      if (Number.isFinite(scaled)) [low, high] = [Math.min(low, scaled), Math.max(high, scaled)];
    }
    if (low > high) [low, high] = [0, 0];
    const lacking = this.isLog ? Math.max(0, 1 - (high - low)) : Number(low === high);
    [this.low, this.high] = [low - lacking / 2, high + lacking / 2];
    [this.from, this.to] = [this.low, this.high].map((end) => (this.isLog ? 10 ** end : end));
  }

  scaled(value) {
    return this.isLog ? (value > 0 ? Math.log10(value) : NaN) : value;
  }

  share(value) {
    return (this.scaled(value) - this.low) / (this.high - this.low);
  }

  ticks(most) {
    return (this.isLog ? logTicks : linearTicks)(this.from, this.to, most);
  }
}

function beginDrawing(canvas) {
  const context = fitToScreen(canvas);
  const style = getComputedStyle(canvas);
  context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  context.font = `11px ${style.fontFamily}`;
  context.fillStyle = context.strokeStyle = style.color;
  context.textBaseline = "middle";
  return [context, canvas.clientWidth, canvas.clientHeight, style.color];
}

function drawTickLabels(context, labels, y, width) {
  context.textAlign = "center";
  let free = -Infinity;
  for (const [x, text] of labels) {
    const half = context.measureText(text).width / 2;
    const centre = Math.min(Math.max(x, half), width - half);
    if (centre - half < free) continue;
    context.fillText(text, centre, y);
    free = centre + half + 10;
  }
}

// Each row has `name`, `value`, `isBroken` and `isFaulty`.
function drawFlow(canvas, { rows, scale, selected, colors }) {
  const [context, width, height, ink] = beginDrawing(canvas);
  const pitch = (height - ROW_AXIS) / rows.length;
  const widest = Math.max(...rows.map((row) => context.measureText(row.name).width));
  const left = Math.min(widest, 0.55 * width) + 24;
  const xOf = (value) => left + scale.share(value) * (width - left - 14);
  const yOf = (index) => (index + 0.5) * pitch;

  const ticks = scale.ticks((width - left) / 55);
  context.globalAlpha = 0.18;
  for (const tick of ticks) context.fillRect(xOf(tick), 0, 1, height - ROW_AXIS);
  if (selected >= 0) context.fillRect(0, selected * pitch, width, Math.max(pitch, 2));
  context.globalAlpha = 1;
  drawTickLabels(context, ticks.map((tick) => [xOf(tick), formatNumber(tick, 3)]), height - 9, width);

  // With more rows than lines of text, the chosen and the faulty ones are named first.
  const urgency = (index) => (index === selected ? 0 : rows[index].isFaulty ? 1 : 2);
  const named = [];
  context.textAlign = "right";
  for (const index of rows.map((_, i) => i).sort((a, b) => urgency(a) - urgency(b))) {
    const y = Math.max(yOf(index), 6);
    if (named.some((other) => Math.abs(other - y) < 13)) continue;
    named.push(y);
    context.fillStyle = rows[index].isFaulty ? colors.broken : ink;
    context.fillText(rows[index].name, left - 22, y, left - 24); // Squeezed, since cut ones might look alike.
  }

  context.strokeStyle = colors.line;
  context.beginPath();
  rows.forEach(({ value }, index) => {
    const joins = index > 0 && Number.isFinite(xOf(rows[index - 1].value));
    if (Number.isFinite(xOf(value))) context[joins ? "lineTo" : "moveTo"](xOf(value), yOf(index));
  });
  context.stroke();
  context.textAlign = "center";
  rows.forEach(({ value, isBroken }, index) => {
    const isPlaced = Number.isFinite(xOf(value));
    context.fillStyle = isPlaced && !isBroken ? colors.line : colors.broken;
    if (isBroken) context.fillText("✕", width - 6, yOf(index));
    else if (!isPlaced && value === 0) context.fillText("0", left - 10, yOf(index));
    context.beginPath();
    if (isPlaced) context.arc(xOf(value), yOf(index), Math.min(3, pitch / 2.2), 0, 2 * Math.PI);
    context.fill();
  });
}

// `cell(row, column)` gives `value` and `isBroken`.
function drawHeat(canvas, { rowCount, steps, cell, scale, selected, column, colors }) {
  const [context, width, height, ink] = beginDrawing(canvas);
  const image = new ImageData(steps.length, rowCount);
  const broken = [1, 3, 5].map((at) => parseInt(colors.broken.slice(at, at + 2), 16));
  for (let row = 0; row < rowCount; row++) {
    for (let at = 0; at < steps.length; at++) {
      const { value, isBroken } = cell(row, at);
      const share = scale.share(value);
      const color = Number.isFinite(share) ? [...heatColor(share), 255] : [128, 128, 128, 40];
      image.data.set(isBroken ? [...broken, 255] : color, 4 * (row * steps.length + at));
    }
  }
  const pixels = new OffscreenCanvas(steps.length, rowCount);
  pixels.getContext("2d").putImageData(image, 0, 0);
  context.imageSmoothingEnabled = false;
  context.drawImage(pixels, 0, 0, width, height - ROW_AXIS);

  const [across, down] = [width / steps.length, (height - ROW_AXIS) / rowCount];
  const labels = steps.map((step, at) => [(at + 0.5) * across, formatStep(step)]);
  drawTickLabels(context, labels, height - 9, width);
  for (const [color, lineWidth] of [["#000", 3], ["#fff", 1]]) {
    Object.assign(context, { strokeStyle: color, lineWidth });
    if (selected >= 0) context.strokeRect(column * across, selected * down, across, down);
  }
  context.fillStyle = ink;
  context.fillRect(column * across, height - ROW_AXIS + 1, Math.max(across, 2), 2);
}

function drawHistogram(canvas, histogram, color) {
  const [context, width, height] = beginDrawing(canvas);
  if (!histogram) {
    context.textAlign = "center";
    context.fillText("none", width / 2, height / 2);
    return;
  }
  const { low, high, shares } = histogram;
  const xOf = (value) => ((value - low) / (high - low)) * width;
  const labels = linearTicks(low, high, width / 55).map((tick) => [xOf(tick), formatNumber(tick, 3)]);
  drawTickLabels(context, labels, height - 9, width);
  const [floor, across, tallest] = [height - ROW_AXIS, width / shares.length, Math.max(...shares)];
  context.fillStyle = color;
  shares.forEach((share, bin) => {
    // By the square root, so that thin tails show beside a spike at zero.
    const tall = Math.sqrt(share / tallest) * floor;
    context.fillRect(bin * across, floor - tall, across - 0.5, tall);
  });
}
