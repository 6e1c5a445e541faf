// A button that copies a text.

function render({ model, el }) {
  const button = el.appendChild(document.createElement("button"));
  button.className = "lm-Widget jupyter-widgets jupyter-button widget-button";
  button.textContent = model.get("label");

  const enable = () => (button.disabled = !model.get("text"));
  model.on("change:text", enable);
  enable();

  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(model.get("text"));
      button.textContent = "Copied";
    } catch {
      button.textContent = "Select it to copy"; // Pages that are not secure have no clipboard.
    }
    setTimeout(() => (button.textContent = model.get("label")), 1500);
  };
  return () => model.off("change:text", enable);
}

export default { render };
