// What the live views share: being mounted, being redrawn, and small helpers.

const SETTLING_MS = 300; // How long the user must have stopped before the kernel draws a picture.
const NO_SHORTCUTS = "data-lm-suppress-shortcuts";
// It stands in for the controls of class lk-needs-kernel while the running kernel has not answered.
const INTERRUPT_HINT = '<span class="lk-interrupt-hint">To stop, use Interrupt.</span>';

const bytes = (view) => view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);

function nearest(positions, wanted) {
  let best = 0;
  positions.forEach((position, i) => {
    if (Math.abs(position - wanted) < Math.abs(positions[best] - wanted)) best = i;
  });
  return best;
}

// Return a new element. Children that are strings become text, and never markup.
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child != null && child !== false));
  return element;
}

// Fill a <details> with lines of text. While they stay the same, a selection in them survives.
function showLines(details, summary, lines) {
  details.hidden = !summary;
  if (details.firstElementChild.textContent !== summary) details.firstElementChild.textContent = summary;
  const body = details.lastElementChild;
  if (body.textContent !== lines.join("")) body.replaceChildren(...lines.map((line) => make("p", {}, line)));
}

function placeTooltip(tooltip, pointer) {
  const area = tooltip.parentElement.getBoundingClientRect();
  const [x, y] = [pointer.x - area.left, pointer.y - area.top];
  const left = x > area.width / 2 ? x - tooltip.offsetWidth - 14 : x + 14;
  tooltip.style.left = `${Math.max(0, left)}px`;
  tooltip.style.top = `${Math.max(0, Math.min(y, area.height - tooltip.offsetHeight))}px`;
}

// Go by what lies behind the element, since a front end's theme can mislead: VS Code puts widgets on
// white in any theme. Where all is transparent, as in a frame, light text means a dark page.
function isOnDark(element) {
  const pixel = make("canvas", { width: 1, height: 1 }).getContext("2d", { willReadFrequently: true });
  const read = (color) => {
    pixel.clearRect(0, 0, 1, 1);
    pixel.fillStyle = color;
    pixel.fillRect(0, 0, 1, 1);
    const [red, green, blue, alpha] = pixel.getImageData(0, 0, 1, 1).data;
    return { isDark: red + green + blue < 3 * 128, isOpaque: alpha >= 128 };
  };
  for (let each = element; each; each = each.parentElement) {
    const { isDark, isOpaque } = read(getComputedStyle(each).backgroundColor);
    if (isOpaque) return isDark;
  }
  return !read(getComputedStyle(element).color).isDark;
}

// A key that is pressed in a control belongs to it, and is no shortcut of the notebook. Only Escape,
// and such combinations as save the notebook or run the cell, go on.
function isOwnKey(event) {
  const runsCell = event.key === "Enter" && (event.shiftKey || event.altKey);
  const isCommand = (event.ctrlKey || event.metaKey) && !/^(Arrow|Backspace$)/.test(event.key);
  return !(runsCell || isCommand || event.key === "Escape");
}

// Keep such keys within `root`, and return a function that ends this.
function keepKeys(root) {
  const stop = (event) => isOwnKey(event) && event.stopPropagation();
  // Notebook 7 takes its shortcuts while the key is on its way down, unless the control has this attribute.
  const mark = (event) => {
    const control = event.target;
    if (!root.contains(control)) return;
    control.toggleAttribute(NO_SHORTCUTS, isOwnKey(event));
    setTimeout(() => control.removeAttribute(NO_SHORTCUTS));
  };
  root.addEventListener("keydown", stop);
  window.addEventListener("keydown", mark, true);
  return () => {
    root.removeEventListener("keydown", stop);
    window.removeEventListener("keydown", mark, true);
  };
}

// A subclass defines `update`, for a new state from the kernel, and `draw`. It may set `follows`, its
// listeners to the model's other events, and `timer`; both end with the view.
class View {
  constructor(model, root, name, markup) {
    this.model = model;
    this.root = root;
    this.frame = this.settling = null;
    this.unanswered = {};
    this.justChosen = new Set();
    // MathJax would typeset a name between dollar signs.
    root.classList.add("lk-view", name, "tex2jax_ignore", "mathjax_ignore");
    root.innerHTML = markup;
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  // Take the user's choices as fields of this view, and tell the kernel, whose picture keeps them.
  choose(choices) {
    Object.assign(this, choices);
    Object.assign(this.unanswered, choices);
    for (const choice of Object.entries(choices)) this.justChosen.add(JSON.stringify(choice));
    this.tell(choices);
    this.redraw();
  }

  // Take the choices in the kernel's state, except those where it still lags behind this view.
  follow(choices) {
    for (const [name, value] of Object.entries(choices)) {
      if (JSON.stringify(value) === JSON.stringify(this.unanswered[name])) delete this.unanswered[name];
      // After a slider has gone to and fro, an early answer can pass for the last one.
      const isEcho = this.justChosen.has(JSON.stringify([name, value]));
      if (!(name in this.unanswered || isEcho)) this[name] = value;
    }
  }

  // Send what changes the view's picture, and then say when no more has followed.
  tell(message) {
    this.model.send(message);
    clearTimeout(this.settling);
    this.settling = setTimeout(() => {
      this.justChosen.clear();
      this.model.send({ settled: true });
    }, SETTLING_MS);
  }

  redraw() {
    if (!this.root.isConnected) return; // Attaching it changes its size, which redraws it.
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }
}

function mount(Kind, model, el) {
  const view = new Kind(model, el.appendChild(document.createElement("div")));
  const showIfUnheard = () => view.root.toggleAttribute("data-unheard", model.get("is_unheard") === true);
  showIfUnheard();
  const listeners = Object.entries({ "change:state": () => view.update(), "change:is_unheard": showIfUnheard, ...view.follows });
  for (const [event, listener] of listeners) model.on(event, listener);
  const releaseKeys = keepKeys(view.root);
  view.root.addEventListener("lk-draw", () => view.draw()); // From snapshot.js.
  const restyle = () => {
    view.root.toggleAttribute("data-dark", isOnDark(el));
    view.redraw();
  };
  let width = 0;
  const sizes = new ResizeObserver(() => {
    restyle();
    if (![0, width].includes(view.root.offsetWidth)) view.tell({ width: (width = view.root.offsetWidth) });
  });
  sizes.observe(view.root);
  // A canvas keeps its colours when the theme changes, which JupyterLab marks on <body>, and Colab on <html>.
  const themes = new MutationObserver(restyle);
  for (const each of [document.body, document.documentElement]) themes.observe(each, { attributes: true });
  model.send({ hello: true }); // The kernel answers by clearing is_unheard.
  return () => {
    for (const [event, listener] of listeners) model.off(event, listener);
    releaseKeys();
    clearInterval(view.timer);
    clearTimeout(view.settling);
    sizes.disconnect();
    themes.disconnect();
  };
}
