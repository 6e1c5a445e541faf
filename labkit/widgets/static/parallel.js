// Parallel coordinates on a canvas: an upright axis for each setting, and a line for each trial.

const PARALLEL_MARGIN = { left: 64, right: 30, top: 8, bottom: 24 };

class Parallel {
  constructor(canvas) {
    this.canvas = canvas;
    this.lines = [];
  }

  // `axes` have a `name` and `ticks`. A line has a `key`, a `color`, `alpha`, `width`, and `places`
  // from 0 to 1.
  draw(axes, lines) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const { left, right, top, bottom } = PARALLEL_MARGIN;
    const context = fitToScreen(this.canvas);
    const pitch = (width - left - right) / Math.max(axes.length - 1, 1);
    const pointOf = (place, i) => [left + i * pitch, top + (1 - place) * (height - top - bottom)];
    context.clearRect(0, 0, width, height);
    this.lines = lines.map(({ key, places }) => ({ key, points: places.filter((each) => each !== null).map(pointOf) }));
    lines.forEach(({ color, alpha, width: thickness }, i) => {
      [context.strokeStyle, context.globalAlpha, context.lineWidth] = [color, alpha, thickness];
      context.beginPath();
      for (const point of this.lines[i].points) context.lineTo(...point);
      context.stroke();
    });
    const style = getComputedStyle(this.canvas);
    Object.assign(context, { globalAlpha: 1, font: `11px ${style.fontFamily}`, fillStyle: style.color, lineJoin: "round" });
    // A rim of the page's colour keeps a label legible over the lines.
    Object.assign(context, { strokeStyle: style.backgroundColor, lineWidth: 3, textBaseline: "middle" });
    axes.forEach(({ name, ticks }, i) => {
      const [x] = pointOf(0, i);
      context.fillRect(Math.round(x), top, 1, height - top - bottom);
      context.textAlign = "right";
      for (const [place, label] of ticks) {
        for (const method of ["strokeText", "fillText"]) context[method](label, x - 4, pointOf(place, i)[1], left - 6);
      }
      context.textAlign = "center";
      const room = Math.min(context.measureText(name).width, pitch - 6);
      context.fillText(name, Math.min(x, width - room / 2), height - 8, room);
    });
  }

  // Return the key of the line under the pointer, or null.
  keyAt({ offsetX: x, offsetY: y }) {
    const apart = ({ points }) => {
      const i = points.findIndex(([px]) => px >= x);
      if (i < 1) return Infinity;
      const [[x0, y0], [x1, y1]] = [points[i - 1], points[i]];
      return Math.abs(y0 + ((x - x0) / (x1 - x0)) * (y1 - y0) - y);
    };
    const [best] = this.lines.toSorted((a, b) => apart(a) - apart(b));
    return best && apart(best) < 12 ? best.key : null;
  }
}
