// A picture of a live view, made in the page at once: a save cannot wait for a busy kernel.

const SNAPSHOT_SCALE = 1.5;

// Return a PNG in base 64. `view` is on no page, so it is laid out off the screen for a moment.
function snapshot(view, width) {
  const stage = document.body.appendChild(document.createElement("div"));
  try {
    stage.className = "lk-snapshot";
    stage.style.width = `${width}px`;
    stage.appendChild(document.createElement("p")).textContent = "Saved before the run had ended.";
    stage.append(view);
    view.querySelector(".lk-view")?.dispatchEvent(new Event("lk-draw"));
    const canvas = document.createElement("canvas");
    [canvas.width, canvas.height] = [width * SNAPSHOT_SCALE, stage.offsetHeight * SNAPSHOT_SCALE];
    const context = canvas.getContext("2d");
    const { left, top } = stage.getBoundingClientRect();
    context.scale(SNAPSHOT_SCALE, SNAPSHOT_SCALE);
    context.translate(-left, -top);
    context.textBaseline = "middle";
    paint(context, stage);
    return canvas.toDataURL("image/png").split(",")[1];
  } finally {
    view.remove();
    stage.remove();
  }
}

// Backgrounds, canvases and text are all that it knows.
function paint(context, element) {
  const style = getComputedStyle(element);
  if (style.display === "none") return;
  const { x, y, width, height } = element.getBoundingClientRect();
  context.fillStyle = style.backgroundColor;
  context.fillRect(x, y, width, height);
  const write = (text, box) => {
    context.font = `${style.fontWeight} ${style.fontSize} ${style.fontFamily}`;
    context.fillStyle = style.color;
    context.fillText(text, box.x, box.y + box.height / 2, box.width);
  };
  if (element.matches("canvas")) {
    if (element.width && element.height) context.drawImage(element, x, y, width, height);
  } else if (element.matches("select")) {
    write(element.selectedOptions[0]?.text ?? "", { x, y, width, height });
  } else {
    for (const child of element.childNodes) {
      if (child instanceof Element) paint(context, child);
      // Letter by letter, since a line may break anywhere.
      for (const { 0: letter, index } of child instanceof Text ? child.data.matchAll(/\S/gu) : []) {
        const range = new Range();
        range.setStart(child, index);
        range.setEnd(child, index + letter.length);
        write(letter, range.getBoundingClientRect());
      }
    }
  }
}
