// A sweep's board. It follows overlay.js and parallel.js; sweep_board.py defines what it is sent.

const MOST_LEADERS = 200;

// Constant markup only. Whatever comes from the sweep is set as text.
const MARKUP = `
  <div class="lk-header lk-toolbar">
    <span class="lk-status" role="status"></span><span class="lk-progress-text"></span>
    <button class="lk-stop-all lk-needs-kernel">Stop all</button>
    ${INTERRUPT_HINT}
  </div>
  <div class="lk-bar" role="progressbar" aria-label="Trials that have ended"><div></div></div>
  <p class="lk-outcome"></p>
  ${OVERLAY_MARKUP}
  <div class="lk-scroller"><table aria-label="Leader board"><thead></thead><tbody></tbody></table></div>
  <div class="lk-insights">
    <figure class="lk-parallel"><b>Settings</b><canvas role="img" aria-label="Parallel coordinates"></canvas></figure>
    <figure class="lk-importances"><b>Importance</b><div></div></figure>
  </div>`;

const known = (value) => (value === "nan" ? "" : formatCell(value));

class SweepBoardView extends OverlayView {
  constructor(model, root) {
    super(model, root, "lk-sweep", MARKUP);
    this.parallel = new Parallel(this.find(".lk-parallel canvas"));
    this.parallel.canvas.onpointermove = (event) => this.light(this.parallel.keyAt(event));
    this.stopping = new Set();
    const stop = (number) => {
      this.stopping.add(number);
      model.send({ stop: number });
      this.update();
    };
    this.find(".lk-stop-all").onclick = () => stop(null);
    this.find("tbody").onclick = ({ target }) => target.matches("button") && stop(Number(target.closest("tr").dataset.key));
    this.update();
  }

  update() {
    const state = (this.state = this.model.get("state"));
    const { trials, planned } = state;
    const count = (...statuses) => trials.filter(({ status }) => statuses.includes(status)).length;
    const ended = count("finished", "pruned", "stopped", "failed");
    const counts = ["running", "pruned", "stopped", "failed"].filter((each) => count(each)).map((each) => `${count(each)} ${each}`);
    const status = state.status || (ended < planned ? "Stopped" : "Finished");
    Object.assign(this.root.dataset, { status, ended });
    this.find(".lk-status").textContent = status;
    this.find(".lk-progress-text").textContent = [`${ended} of ${Math.max(planned, ended)} trials`, ...counts].join("  ·  ");
    this.find(".lk-bar div").style.width = `${Math.min(100, (100 * ended) / planned)}%`;
    Object.assign(this.find(".lk-stop-all"), { hidden: status !== "Running", disabled: this.stopping.has(null) });
    this.find(".lk-outcome").textContent = status === "Running" ? "" : state.verdict;
    this.overlay.update(state.plot);
    this.fillLeaders();
    const bars = state.importances.flatMap(([name, share]) => {
      const bar = make("i");
      bar.style.width = `${100 * share}%`;
      return [make("span", { className: "lk-cut", title: name }, name), make("span", {}, bar), `${Math.round(100 * share)}%`];
    });
    const waiting = make("small", {}, "It needs four trials that have ended.");
    this.find(".lk-importances div").replaceChildren(...(bars.length ? bars : [waiting]));
    this.redraw();
  }

  fillLeaders() {
    const { trials, axes, metric } = this.state;
    const canStop = this.state.status === "Running";
    const hasSpread = trials.some(({ spread }) => spread !== "nan");
    const cell = (tag, text, className = "") => make(tag, { className }, make("span", { className: "lk-cut", title: text }, text));
    const names = ["trial", metric, ...(hasSpread ? ["±"] : []), ...axes.slice(0, -1).map(({ name }) => name), "status"];
    placeRows(this.find("thead"), [make("tr", {}, ...names.map((name) => cell("th", name)))]);
    // Those that run stand first, so that their buttons are in reach.
    const inOrder = trials.toSorted((a, b) => (b.status === "running") - (a.status === "running"));
    const rows = inOrder.slice(0, MOST_LEADERS).map((trial) => {
      const { number, status, error } = trial;
      const button = make("button", { className: "lk-needs-kernel", ariaLabel: `Stop trial ${number}` }, "Stop");
      button.disabled = this.stopping.has(number);
      const state = make("td", { className: `lk-is-${status}`, title: error }, make("span", { className: "lk-cut" }, error ? `failed: ${error}` : status));
      if (canStop && status === "running") state.append(button);
      const figures = [trial.mean, ...(hasSpread ? [trial.spread] : [])].map((each) => cell("td", known(each)));
      const settings = trial.params.map((each) => cell("td", formatCell(each ?? "None"), "lk-settings"));
      const row = make("tr", {}, make("td", {}, swatchOf(trial), ` ${number}`), ...figures, ...settings, state);
      row.dataset.key = number;
      return row;
    });
    placeRows(this.find("tbody"), rows);
  }

  draw() {
    this.overlay.draw();
    const { trials, axes } = this.state;
    const grey = getComputedStyle(this.parallel.canvas).color;
    const lines = trials.map(({ number, status, color, places }, rank) => {
      const [key, isIn] = [String(number), ["finished", "running"].includes(status)];
      const isLit = this.lit === null ? rank === 0 && status === "finished" : key === this.lit;
      const alpha = isLit ? 1 : isIn && this.lit === null ? 0.7 : 0.25;
      return { key, places, isLit, alpha, color: isIn || isLit ? color : grey, width: isLit ? 3 : 1.2 };
    });
    this.parallel.draw(axes, lines.reverse().sort((a, b) => a.isLit - b.isLit));
  }
}

export default { render: ({ model, el }) => mount(SweepBoardView, model, el) };
