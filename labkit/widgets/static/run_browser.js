// The run browser's view. It follows overlay.js, media.js and run_table.js; run_browser.py defines
// what it is sent.

const POLL_MS = 2000;
const PATIENCE_MS = 700; // A kernel that takes longer to answer is busy with a cell.
const ROWS_AT_A_TIME = 100;

// Constant markup only. Whatever comes from a run is set as text.
const MARKUP = `
  ${OVERLAY_MARKUP}
  <div class="lk-toolbar">
    <input class="lk-filter" type="search" aria-label="Filter" placeholder="Filter: adam acc>0.8">
    <label><input class="lk-differing" type="checkbox" checked> Only settings that differ</label>
    <span class="lk-count"></span>
    <button class="lk-download">Download CSV</button>
  </div>
  <div class="lk-notes" role="alert"></div>
  <div class="lk-scroller">
    <table><thead></thead><tbody></tbody></table>
    <button class="lk-more">Show more</button>
  </div>
  <section class="lk-details" hidden>
    <div class="lk-toolbar lk-editing">
      <input class="lk-name" aria-label="Name">
      <input class="lk-note" aria-label="Note" placeholder="Add a note">
      <button class="lk-family">Plot with its branches</button>
      <button class="lk-delete">Delete</button>
    </div>
    <div class="lk-toolbar lk-confirm" hidden>
      <span></span><button class="lk-really">Delete for good</button><button class="lk-keep">Keep</button>
    </div>
    <dl></dl>
    <div class="lk-media"></div>
  </section>`;

class RunBrowserView extends OverlayView {
  constructor(model, root) {
    super(model, root, "lk-run-browser", MARKUP);
    this.sorting = this.waitingSince = this.doomed = null;
    this.rowsWanted = ROWS_AT_A_TIME;
    this.isDownloading = false;
    this.listen();
    this.update();
  }

  listen() {
    const { model } = this;
    this.find(".lk-filter").oninput = this.find(".lk-differing").onchange = () => this.fillTable();
    this.find(".lk-more").onclick = () => {
      this.rowsWanted += ROWS_AT_A_TIME;
      this.fillTable();
    };
    this.find(".lk-download").onclick = () => {
      this.isDownloading = true;
      this.tell({ download: true });
    };
    this.find(".lk-name").onchange = ({ target }) => this.tell({ rename: [this.opened, target.value] });
    this.find(".lk-note").onchange = ({ target }) => this.tell({ note: [this.opened, target.value] });
    this.find(".lk-family").onclick = () => this.tick(familyOf(this.runs, this.opened).map(({ id }) => id));
    const doom = (id) => {
      this.doomed = id;
      this.fillDetails();
    };
    this.find(".lk-delete").onclick = () => doom(this.opened);
    this.find(".lk-keep").onclick = () => doom(null);
    this.find(".lk-really").onclick = () => {
      this.tell({ delete: this.doomed });
      doom(null);
    };
    this.find("table").onclick = ({ target }) => this.clicked(target);
    this.follows = { "change:ended change:plot change:media": () => this.update(), "msg:custom": (...parts) => this.hear(...parts) };
    this.timer = setInterval(() => this.poll(), POLL_MS);
  }

  clicked(target) {
    const [id, column] = [target.closest("[data-key]")?.dataset.key, target.closest("[data-sort]")?.dataset.sort];
    if (target.matches("input")) {
      const ids = id === undefined ? this.listed.map((run) => run.id) : [id];
      const others = this.ticked.filter((each) => !ids.includes(each));
      this.tick(target.checked ? [...others, ...ids] : others);
    } else if (column) {
      // Upwards, then downwards, then as a tree again.
      const sign = this.sorting?.column === column ? this.sorting.sign - 2 : 1;
      this.sorting = sign < -1 ? null : { column, sign };
      this.fillTable();
    } else if (id !== undefined) {
      this.choose({ opened: id === this.opened ? null : id });
      this.update();
    }
  }

  tick(ticked) {
    this.choose({ ticked });
    this.fillTable();
  }

  tell(message) {
    super.tell(message);
    if ("width" in message) return;
    this.waitingSince ??= Date.now();
    setTimeout(() => this.fillNotes(), PATIENCE_MS);
  }

  // Other kernels write to the folder. Requests must not pile up behind a running cell.
  poll() {
    const { top, bottom, width } = this.root.getBoundingClientRect();
    const isSeen = !document.hidden && width > 0 && bottom > 0 && top < window.innerHeight;
    if (!this.state.isKept || !isSeen || Date.now() - this.polledAt < 5 * POLL_MS) return;
    this.polledAt = Date.now();
    this.model.send({ poll: true });
  }

  hear({ answered }, [file] = []) {
    this.polledAt = this.waitingSince = null;
    if (answered === "download" && this.isDownloading) { // Other views get the answer too.
      this.isDownloading = false;
      const href = file && URL.createObjectURL(new Blob([file]));
      if (file) make("a", { href, download: "runs.csv" }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
    }
    this.fillNotes();
  }

  update() {
    this.state = this.model.get("state");
    this.runs = [...this.model.get("ended"), ...this.state.running].sort((a, b) => a.started - b.started);
    this.follow({ ticked: this.state.ticked, opened: this.state.opened });
    this.overlay.update(this.model.get("plot"));
    this.fillTable();
    this.fillDetails();
    this.fillNotes();
    this.redraw();
  }

  draw() {
    this.overlay.draw();
  }

  fillNotes() {
    const isWaiting = this.waitingSince !== null && Date.now() - this.waitingSince >= PATIENCE_MS - 20;
    const wait = this.isDownloading ? "The download will begin" : "This will be done";
    const notes = [...this.state.notes, ...(isWaiting ? [`${wait} as soon as the kernel is free.`] : [])];
    if (!this.runs.length) notes.push("There are no runs here yet. They appear as they start.");
    this.find(".lk-notes").replaceChildren(...notes.map((note) => make("div", {}, note)));
    this.find(".lk-download").disabled = this.isDownloading;
  }

  fillTable() {
    const listed = (this.listed = this.runs.filter(filterOf(this.find(".lk-filter").value)));
    const columns = columnsOf(listed, this.find(".lk-differing").checked && listed.length > 1);
    const all = [{ id: "name", name: "run", of: (run) => run.name }, ...columns];
    const by = all.find(({ id }) => id === this.sorting?.column);
    const inOrder = by ? sortedBy(listed, by.of, this.sorting.sign) : listed;
    const placed = by || !this.state.isKept ? inOrder.map((run) => [run, 0]) : asTree(listed);
    const ticked = new Set(this.ticked);

    const heads = all.map(({ id, name }) => {
      const [, kind, figure = name] = (id.startsWith("results:") && name.match(/^(min|max|last|final) (.*)$/s)) || [];
      const arrow = id === by?.id ? (this.sorting.sign > 0 ? " ▴" : " ▾") : "";
      const label = make("span", { className: "lk-cut" }, figure);
      const head = make("th", {}, make("button", { title: name, ariaLabel: `Sort by ${name}` }, make("small", {}, (kind ?? "") + arrow), label));
      head.dataset.sort = id;
      return head;
    });
    const every = make("input", { type: "checkbox", ariaLabel: "Plot all listed runs" });
    const heading = make("tr", {}, make("th", {}, every), ...heads);
    placeRows(this.find("thead"), [heading]);
    this.find("thead input").checked = listed.length > 0 && listed.every(({ id }) => ticked.has(id));
    placeRows(this.find("tbody"), placed.slice(0, this.rowsWanted).map(([run, depth]) => this.rowOf(run, depth, columns)));
    for (const row of this.find("tbody").children) row.querySelector("input").checked = ticked.has(row.dataset.key);
    this.find(".lk-more").hidden = placed.length <= this.rowsWanted;
    const total = `${formatStep(this.runs.length)} run${this.runs.length === 1 ? "" : "s"}`;
    this.find(".lk-count").textContent = listed.length < this.runs.length ? `${formatStep(listed.length)} of ${total}` : total;
  }

  rowOf(run, depth, columns) {
    const look = this.state.looks[run.id] ?? { color: "transparent", dash: [] };
    const tick = make("input", { type: "checkbox", ariaLabel: `Plot ${run.name}` });
    const status = !["", "finished"].includes(run.status) && make("small", { className: `lk-is-${run.status}` }, run.status);
    const from = depth > 0 && make("small", { title: `Goes on from step ${formatStep(run.steps_before)}` }, "↳");
    const title = [run.name, run.note].filter(Boolean).join("\n");
    // Names tend to differ at their ends, so a long one loses its middle.
    const letters = Array.from(run.name);
    const parts = [make("span", { className: "lk-cut" }, letters.slice(0, -8).join("")), make("span", {}, letters.slice(-8).join(""))];
    const name = make("button", { title }, from, ...parts, run.note !== "" && make("small", {}, "✎"), status);
    name.style.paddingLeft = `${10 * Math.max(0, Math.min(depth, 4) - 1)}px`;
    const cells = columns.map(({ of, part, format = formatCell }) =>
      make("td", { className: `lk-${part}` }, make("span", { className: "lk-cut", title: of(run) ?? "" }, format(of(run)))),
    );
    const row = make("tr", {}, make("td", {}, tick, swatchOf(look)), make("td", {}, name), ...cells);
    Object.assign(row.dataset, { key: run.id, opened: run.id === this.opened });
    return row;
  }

  fillDetails() {
    const run = this.runs.find(({ id }) => id === this.opened);
    const isKnown = run && this.state.opened === run.id;
    this.find(".lk-details").hidden = !run;
    if (!run) return;
    for (const field of ["name", "note"]) {
      const input = this.find(`.lk-${field}`);
      if (input !== document.activeElement || input.dataset.of !== run.id) input.value = run[field];
      input.dataset.of = run.id;
    }
    const family = familyOf(this.runs, run.id);
    this.find(".lk-editing").hidden = !this.state.isKept || this.doomed === run.id;
    this.find(".lk-family").hidden = family.length < 2;
    this.find(".lk-delete").disabled = run.is_running;
    this.find(".lk-confirm").hidden = this.doomed !== run.id;
    this.find(".lk-confirm span").textContent = `Delete “${run.name}”? This cannot be undone.`;
    const told = (other, step) => `${other.name}, after step ${formatStep(step)}`;
    const parent = this.runs.find(({ id }) => id === run.parent);
    const facts = {
      ...(this.state.isKept ? {} : { name: run.name }),
      "goes on from": parent && told(parent, run.steps_before),
      branches: family.filter((each) => each.parent === run.id).map((each) => told(each, each.steps_before)).join("\n"),
      settings: Object.entries(run.settings).filter(([, v]) => v != null).map(([k, v]) => `${k}=${v}`).join(", "),
      ...(isKnown ? this.state.facts : {}),
    };
    const list = make("dl", {}, ...Object.entries(facts).flatMap(([k, v]) => (v ? [make("dt", {}, k), make("dd", {}, v)] : [])));
    if (!list.isEqualNode(this.find("dl"))) this.find("dl").replaceWith(list); // Or a selection would be lost.
    showMedia(this, this.find(".lk-media"), isKnown ? this.model.get("media") : []);
  }
}

export default { render: ({ model, el }) => mount(RunBrowserView, model, el) };
