// Keeps a live output in its notebook through reloads and saves. bookmark.py defines what it is sent.
// Every use of JupyterLab's document model is in this file, and without that model it does nothing.

const WIDGET = "application/vnd.jupyter.widget-view+json";
const SAVE_FILTERS = Symbol.for("labkit.saveFilters"); // Each widget has its own copy of this module.

// Let `filter` change what is written to the file. JupyterLab has no hook for that, and changing the
// outputs themselves would rebuild the view under the user's hand at every autosave.
function filterSaves(notebook, filter) {
  if (!notebook[SAVE_FILTERS]) {
    const [filters, toJSON] = [new Set(), notebook.toJSON.bind(notebook)];
    notebook[SAVE_FILTERS] = filters;
    notebook.toJSON = () => {
      const content = toJSON();
      for (const each of filters) {
        try {
          each(content);
        } catch (error) {
          console.warn("labkit could not add a picture to the saved notebook.", error);
        }
      }
      return content;
    };
  }
  notebook[SAVE_FILTERS].add(filter);
  return () => notebook[SAVE_FILTERS].delete(filter);
}

const marksOf = ({ outputs }) => Array.from({ length: outputs.length }, (_, i) => outputs.get(i).metadata.labkit);

class Bookmark {
  constructor(model, context) {
    this.model = model;
    this.context = context;
    this.mark = model.get("mark");
    this.spare = null; // A view that is on no page, for snapshots and for the floating panel.
  }

  async start() {
    const { model, context } = this;
    const manager = model.widget_manager;
    await context.ready;
    // Only the page that ran the cell is sent its outputs.
    const isStranger = manager.kernel?.clientId !== model.get("origin").page;
    const isPlaced = isStranger ? this.restore() : true;
    if (isStranger) model.send("hello");
    model.on("change:final", () => this.replace());
    if (!isStranger && model.get("final")) this.replace();
    this.watchSaves();
    if (model.get("final")) return;
    const view = await manager.create_view(await manager.get_model(model.get("live")[WIDGET].model_id));
    this.spare = view.el;
    if (!isPlaced) this.float();
  }

  get cells() {
    return Array.from(this.context.model.cells).filter((cell) => cell.type === "code");
  }

  isMine(mark) {
    return mark?.request === this.mark.request && mark.number === this.mark.number;
  }

  get output() {
    const live = { data: this.model.get("live"), metadata: { labkit: this.mark } };
    return { output_type: "display_data", ...(this.model.get("final") ?? live) };
  }

  // Bring the output up to date wherever it is, and return whether it is anywhere.
  replace() {
    let isFound = false;
    for (const cell of this.cells) {
      marksOf(cell).forEach((mark, index) => {
        if (!this.isMine(mark)) return;
        isFound = true;
        if (mark.isFinal) return;
        cell.trusted = true; // Only this kernel knew the mark, so these outputs are its own.
        cell.outputs.set(index, this.output);
      });
    }
    return isFound;
  }

  // Put the output into the cell that started the run, and return whether that cell was saved.
  restore() {
    if (this.replace()) return true;
    const cell = this.cells.find((each) => each.id === this.model.get("origin").cell);
    if (!cell) return false;
    const marks = marksOf(cell).filter(Boolean);
    if (!marks.some((mark) => mark.request === this.mark.request)) {
      // A cell that was saved while it ran has no count, and what it had printed by then can stay.
      const isEarlier = marks.length > 0 || cell.executionCount !== null;
      if (isEarlier || !cell.trusted) cell.clearExecution();
    }
    cell.trusted = true; // Or JupyterLab would show no widget.
    // The bookmarks of one cell load in any order.
    const next = marksOf(cell).findIndex((mark) => mark?.number > this.mark.number);
    if (next < 0) {
      cell.outputs.add(this.output);
    } else {
      const outputs = cell.outputs.toJSON();
      outputs.splice(next, 0, this.output);
      cell.outputs.clear();
      for (const output of outputs) cell.outputs.add(output);
    }
    return true;
  }

  // A saved widget would reopen as an error, so the file gets a snapshot in its place.
  watchSaves() {
    let hasFinal = false;
    const stopFiltering = filterSaves(this.context.model, (content) => {
      hasFinal = Boolean(this.model.get("final"));
      for (const { outputs = [] } of hasFinal ? [] : content.cells) {
        const index = outputs.findIndex((output) => this.isMine(output.metadata?.labkit));
        if (index < 0) continue;
        const [data, metadata] = [{ "text/plain": this.model.get("live")["text/plain"] }, { labkit: this.mark }];
        outputs[index] = { output_type: "display_data", data, metadata };
        if (!this.spare) continue;
        data["image/png"] = snapshot(this.spare, this.model.get("width"));
        metadata["image/png"] = { width: this.model.get("width") };
      }
    });
    const onSave = (_, state) => {
      if (state !== "completed" || !hasFinal) return;
      stopFiltering();
      this.context.saveState.disconnect(onSave);
      this.model.send("saved");
    };
    this.context.saveState.connect(onSave);
  }

  float() {
    const dock =
      document.querySelector(".lk-dock") ??
      document.body.appendChild(Object.assign(document.createElement("div"), { className: "lk-dock" }));
    const panel = dock.appendChild(document.createElement("section"));
    panel.style.order = this.mark.number;
    panel.innerHTML = "<header><span></span><button>Close</button></header>";
    panel.querySelector("span").textContent = `From a cell that is not in ${this.context.localPath}`;
    panel.append(this.spare);
    panel.querySelector("button").onclick = () => panel.remove();
    this.context.disposed.connect(() => panel.remove());
  }
}

function initialize({ model }) {
  const context = model.widget_manager?.context;
  // A shared notebook is kept by the server, and its outputs reach every page.
  if (!context?.model?.cells || !context.saveState || context.model.collaborative) return;
  // Not awaited, since anywidget gives up on a widget that takes two seconds to initialize.
  new Bookmark(model, context).start().catch((error) => console.warn("labkit lost a live output.", error));
}

export default { initialize };
