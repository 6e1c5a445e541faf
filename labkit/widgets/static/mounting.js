// What the live views share: being mounted, being redrawn, and small helpers.

const bytes = (view) => view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);

function nearest(positions, wanted) {
  let best = 0;
  positions.forEach((position, i) => {
    if (Math.abs(position - wanted) < Math.abs(positions[best] - wanted)) best = i;
  });
  return best;
}

function placeTooltip(tooltip, pointer) {
  const area = tooltip.parentElement.getBoundingClientRect();
  const [x, y] = [pointer.x - area.left, pointer.y - area.top];
  const left = x > area.width / 2 ? x - tooltip.offsetWidth - 14 : x + 14;
  tooltip.style.left = `${Math.max(0, left)}px`;
  tooltip.style.top = `${Math.max(0, Math.min(y, area.height - tooltip.offsetHeight))}px`;
}

// A subclass defines `update`, for a new state from the kernel, and `draw`.
class View {
  constructor(model, root, name, markup) {
    this.model = model;
    this.root = root;
    this.frame = null;
    // MathJax would typeset a name between dollar signs.
    root.classList.add("lk-view", name, "tex2jax_ignore", "mathjax_ignore");
    root.innerHTML = markup;
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }
}

function mount(Kind, model, el) {
  const view = new Kind(model, el.appendChild(document.createElement("div")));
  const update = () => view.update();
  model.on("change:state", update);
  const sizes = new ResizeObserver(() => view.redraw());
  sizes.observe(view.root);
  // A canvas keeps its colours when the theme changes, and JupyterLab marks that on the body.
  const themes = new MutationObserver(() => view.redraw());
  themes.observe(document.body, { attributes: true });
  model.send({ hello: true });
  return () => {
    model.off("change:state", update);
    sizes.disconnect();
    themes.disconnect();
  };
}
