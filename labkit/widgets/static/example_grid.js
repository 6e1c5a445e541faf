// The confusion matrix and the residual plot: grids of counts, whose cells open their rows.

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

const countOfRows = (count) => `${formatStep(count)} row${count === 1 ? "" : "s"}`;
const shortCount = new Intl.NumberFormat("en-US", { notation: "compact" }).format;

function cellOf(grid, down, across, most) {
  const { counts, names, x, y } = grid;
  const count = counts[down][across];
  const span = (edges, at) => [edges[at], edges[at + 1]].sort((a, b) => a - b).map((each) => formatNumber(each)).join(" to ");
  const place = names ? `labelled ${names[down]}, predicted ${names[across]}` : `predicted ${span(x, across)}, residual ${span(y, down)}`;
  const label = `${countOfRows(count)} ${place}`;
  const text = count < (counts.length > 12 ? 1e3 : 1e5) ? String(count) : shortCount(count);
  const cell = make("button", { title: label, ariaLabel: label, tabIndex: -1 }, names ? text : "");
  // On a log scale, since the rare cells matter most. A lone outlier must be seen.
  const [shade, least] = [(Math.log1p(count) / Math.log1p(most)) ** 1.5, names ? 0.06 : 0.25];
  const isMixed = grid.hasOthers && down === counts.length - 1; // Some of these rows are right.
  const color = names && down !== across ? "229 72 77" : isMixed ? "125 133 143" : "47 129 247";
  cell.style.background = `rgb(${color} / ${least + ((names ? 0.7 : 1) - least) * shade})`;
  cell.style.gridArea = `${down + 1} / ${across + 1}`;
  Object.assign(cell.dataset, { down, across });
  return cell;
}

function axisOf(grid, side) {
  const axis = make("div", { className: `lk-axis-${side}`, ariaHidden: "true" });
  if (grid.names) {
    axis.append(...grid.names.map((title, at) => make("div", { title }, make("span", { className: "lk-cut" }, grid.shortNames[at]))));
    return axis;
  }
  const [first, last] = [grid[side][0], grid[side].at(-1)];
  for (const tick of linearTicks(Math.min(first, last), Math.max(first, last), 6)) {
    const label = axis.appendChild(make("span", {}, formatNumber(tick, 8)));
    label.style[side === "x" ? "left" : "top"] = `${(100 * (tick - first)) / (last - first)}%`;
  }
  return axis;
}

// Only cells that hold rows are buttons. One of them is a stop for Tab, and arrows move among them.
function gridOf(grid, open) {
  const { counts, names } = grid;
  const most = Math.max(1, ...counts.flat());
  const buttons = counts.flatMap((row, down) => row.flatMap((count, across) => (count ? [cellOf(grid, down, across, most)] : [])));
  const cells = make("div", { className: "lk-cells", role: "group", ariaLabel: `${grid.title}. Arrow keys move.` }, ...buttons);
  const placeOf = ({ dataset }) => [Number(dataset.down), Number(dataset.across)];
  if (buttons.length) buttons[0].tabIndex = 0;
  cells.addEventListener("focusin", ({ target }) => buttons.forEach((each) => (each.tabIndex = each === target ? 0 : -1)));
  cells.onclick = ({ target }) => target.matches("button") && open(placeOf(target));
  cells.onkeydown = (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    const [[down, across], [dy, dx]] = [placeOf(event.target), ARROWS[event.key]];
    const distances = buttons.map(placeOf).map(([y, x]) => {
      const [ahead, aside] = [(y - down) * dy + (x - across) * dx, Math.abs((y - down) * dx + (x - across) * dy)];
      return ahead > 0 ? ahead + 3 * aside : Infinity;
    });
    const least = Math.min(...distances);
    if (least < Infinity) buttons[distances.indexOf(least)].focus();
  };
  const titles = [["y", names ? "label" : "residual"], ["x", "predicted"]].map(([side, text]) => make("div", { className: `lk-title-${side}` }, text));
  const whole = make("div", { className: names ? "lk-matrix" : "lk-residuals" }, ...titles, axisOf(grid, "y"), cells, axisOf(grid, "x"));
  whole.style.setProperty("--down", counts.length);
  whole.style.setProperty("--across", counts[0].length);
  const longest = Math.max(0, ...(names ?? []).map((name) => name.length));
  whole.classList.toggle("lk-is-turned", longest > Math.min(8, 85 / counts.length));
  return whole;
}
