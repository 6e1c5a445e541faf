// The example browser's view. It follows example_grid.js; example_browser.py defines what it is sent.

const PATIENCE_MS = 1000;
const LONG_TEXT = 24; // A column with a text of more letters is wrapped.

// Constant markup only. Whatever comes from the data is set as text.
const MARKUP = `
  <div class="lk-tabs" role="tablist" aria-label="Views of the rows"></div>
  <div class="lk-panel" role="tabpanel">
    <div class="lk-counts" hidden>
      <div class="lk-toolbar"><span class="lk-grow"></span><select aria-label="Rows to count"></select></div>
      <div class="lk-grid"></div>
    </div>
    <div class="lk-toolbar">
      <span class="lk-grow lk-heading" role="status"></span>
      <span class="lk-toolbar lk-paging">
        <button class="lk-all">Mark page</button>
        <button class="lk-previous" aria-label="Previous page">‹</button>
        <input type="number" min="1" aria-label="Page">
        <button class="lk-next" aria-label="Next page">›</button>
      </span>
    </div>
    <div class="lk-problem" role="alert"></div>
    <div class="lk-rows"></div>
  </div>
  <div class="lk-marks"></div>`;

class ExampleBrowserView extends View {
  constructor(model, root) {
    super(model, root, "lk-examples", MARKUP);
    this.drawn = {};
    this.unconfirmed = new Map(); // Marks that the kernel has not yet sent back.
    this.follows = { "change:rows change:grid": () => this.update() };
    this.listen();
    this.update();
  }

  listen() {
    const { tabs, splits } = this.model.get("state");
    const buttons = tabs.map(([tab, text]) => make("button", { role: "tab", value: tab, onclick: () => this.go({ tab, cell: null }) }, text));
    this.find(".lk-tabs").append(...buttons);
    this.find(".lk-tabs").onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      const next = buttons.at((buttons.indexOf(event.target) + step) % buttons.length);
      next.focus();
      next.click();
    };
    const select = this.find("select");
    select.append(...splits.map((value) => make("option", { value }, `${value} rows`)));
    select.hidden = splits.length < 2;
    select.onchange = () => this.go({ split: select.value, cell: null });
    const turn = (page) => this.go({ page: Math.max(0, Math.min(Math.round(page) || 0, this.state.pages - 1)) });
    this.find(".lk-previous").onclick = () => turn(this.page - 1);
    this.find(".lk-next").onclick = () => turn(this.page + 1);
    this.find(".lk-paging input").onchange = ({ target }) => turn(target.valueAsNumber - 1);
    this.find(".lk-rows").onchange = ({ target }) => this.mark([target], target.checked);
    this.find(".lk-all").onclick = () => this.mark(this.boxes, !this.boxes.every((box) => box.checked));
  }

  get boxes() {
    return [...this.root.querySelectorAll(".lk-rows input")];
  }

  go(changes) {
    const { tab, split, cell } = this;
    this.choose({ tab, split, cell, page: 0, ...changes });
    this.askedAt = Date.now();
    setTimeout(() => this.fillControls(), PATIENCE_MS);
    this.update();
    this.find(".lk-paging input").value = this.page + 1;
  }

  mark(boxes, isOn) {
    const [{ split }, rows] = [this.model.get("rows"), boxes.map((box) => Number(box.value))];
    for (const row of rows) this.unconfirmed.set(`${split} ${row}`, isOn);
    this.tell({ mark: [split, rows, isOn] });
    this.fillMarks();
  }

  update() {
    this.state = this.model.get("state");
    this.follow(this.state.choices);
    const [rows, grid] = [this.model.get("rows"), this.model.get("grid")];
    this.find(".lk-counts").hidden = !grid.counts;
    this.find(".lk-counts span").textContent = grid.title ?? "";
    this.place(".lk-grid", grid, () => (grid.counts ? [gridOf(grid, (cell) => this.go({ cell }))] : []));
    this.place(".lk-rows", rows, () => (rows.examples.some(({ image }) => image) ? [cardsOf(rows)] : tableOf(rows)));
    this.fillControls();
    this.fillMarks();
  }

  draw() {}

  // Only what has changed is replaced, or the focus and a selection would be lost.
  place(selector, content, build) {
    const text = JSON.stringify(content);
    if (text !== this.drawn[selector]) this.find(selector).replaceChildren(...build());
    this.drawn[selector] = text;
  }

  fillControls() {
    const { pages, heading, problem } = this.state;
    for (const tab of this.find(".lk-tabs").children) {
      tab.ariaSelected = tab.value === this.tab;
      tab.tabIndex = tab.value === this.tab ? 0 : -1;
      if (tab.value === this.tab) this.find(".lk-panel").ariaLabel = tab.textContent;
    }
    for (const cell of this.root.querySelectorAll(".lk-cells button")) {
      cell.ariaPressed = `${cell.dataset.down},${cell.dataset.across}` === String(this.cell);
    }
    this.find("select").value = this.split;
    this.find(".lk-heading").textContent = heading;
    this.find(".lk-paging").hidden = !pages;
    const input = Object.assign(this.find(".lk-paging input"), { max: pages });
    if (input !== document.activeElement) input.value = this.page + 1;
    // A button that is really disabled would lose the focus to the notebook.
    this.find(".lk-previous").ariaDisabled = this.page === 0;
    this.find(".lk-next").ariaDisabled = this.page >= pages - 1;
    const isLate = Object.keys(this.unanswered).length > 0 && Date.now() - this.askedAt >= PATIENCE_MS - 20;
    this.find(".lk-problem").textContent = isLate ? "Waiting for the kernel to read these rows." : problem;
  }

  fillMarks() {
    const { split } = this.model.get("rows");
    for (const box of this.boxes) {
      const [key, isTicked] = [`${split} ${box.value}`, this.state.ticked.includes(Number(box.value))];
      if (this.unconfirmed.get(key) === isTicked) this.unconfirmed.delete(key);
      box.checked = this.unconfirmed.get(key) ?? isTicked;
    }
    this.find(".lk-all").textContent = this.boxes.length && this.boxes.every((box) => box.checked) ? "Unmark page" : "Mark page";
    const lines = Object.entries(this.state.marks);
    this.place(".lk-marks", lines, () =>
      lines.map(([name, value]) => {
        const text = make("input", { value, readOnly: true, onfocus: () => text.select() });
        return make("label", { className: "lk-toolbar" }, `Marked ${name} rows`, text);
      }),
    );
  }
}

const boxOf = (row) => make("input", { type: "checkbox", value: row, ariaLabel: `Mark row ${row}` });

function cardsOf({ examples }) {
  const cards = examples.map(({ row, image, figures, fields }) => {
    const picture = image && make("img", { src: `data:image/png;base64,${image}`, alt: `Row ${row}` });
    if (picture) picture.onload = () => picture.classList.toggle("lk-is-small", picture.naturalWidth <= 64);
    const lines = [...figures, ...fields.slice(0, 4)].map(([name, value]) =>
      make("span", { className: "lk-cut", title: `${name}: ${value}` }, make("small", {}, `${name} `), value.replace(/\s+/g, " ")),
    );
    return make("label", {}, picture, make("b", {}, boxOf(row), `row ${row}`), ...lines);
  });
  return make("div", { className: "lk-cards" }, ...cards);
}

function tableOf({ examples, fields }) {
  if (!examples.length) return [];
  const names = ["row", ...examples[0].figures.map(([name]) => name), ...fields];
  const values = examples.map((each) => {
    const own = new Map(each.fields);
    return [...each.figures.map(([, value]) => value), ...fields.map((name) => own.get(name) ?? "")];
  });
  const kinds = names.slice(1).map((_, at) => {
    if (values.every((row) => Number.isFinite(Number(row[at])))) return "lk-number";
    return values.some((row) => row[at].length > LONG_TEXT) ? "lk-text" : "";
  });
  const head = make("tr", {}, ...names.map((name, at) => make("th", { scope: "col", className: kinds[at - 1] ?? "" }, name)));
  const body = examples.map(({ row }, number) => {
    const cells = values[number].map((value, at) => make("td", { className: kinds[at] }, make("div", {}, value)));
    return make("tr", {}, make("th", { scope: "row" }, make("label", {}, boxOf(row), String(row))), ...cells);
  });
  return [make("table", {}, make("thead", {}, head), make("tbody", {}, ...body))];
}

export default { render: ({ model, el }) => mount(ExampleBrowserView, model, el) };
