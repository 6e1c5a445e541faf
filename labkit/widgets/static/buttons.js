// A button that copies a text, or saves one that the kernel sends when it is clicked.

function render({ model, el }) {
  const button = el.appendChild(document.createElement("button"));
  button.className = "lm-Widget jupyter-widgets jupyter-button widget-button";
  button.textContent = model.get("label");
  let isWaiting = false; // Other views of this widget get the kernel's answer too.

  const enable = () => (button.disabled = !model.get("filename") && !model.get("text"));
  model.on("change:text", enable);
  enable();

  button.onclick = async () => {
    if (model.get("filename")) {
      isWaiting = true;
      model.send({});
      return;
    }
    try {
      await navigator.clipboard.writeText(model.get("text"));
      button.textContent = "Copied";
    } catch {
      button.textContent = "Select it to copy"; // Pages that are not secure have no clipboard.
    }
    setTimeout(() => (button.textContent = model.get("label")), 1500);
  };

  const save = (_, [content]) => {
    if (!isWaiting) return;
    isWaiting = false;
    const href = URL.createObjectURL(new Blob([content]));
    Object.assign(document.createElement("a"), { href, download: model.get("filename") }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  };
  model.on("msg:custom", save);
  return () => {
    model.off("msg:custom", save);
    model.off("change:text", enable);
  };
}

export default { render };
