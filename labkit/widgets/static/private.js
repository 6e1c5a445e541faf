// Private content, shown on a click. It comes in a message, since synced state is saved with the notebook.

function render({ model, el }) {
  const button = el.appendChild(document.createElement("button"));
  const content = el.appendChild(document.createElement("div"));
  button.className = "lm-Widget jupyter-widgets jupyter-button widget-button";
  button.style.width = "auto";
  content.className = "jupyter-widgets tex2jax_ignore mathjax_ignore";
  content.style.lineHeight = "var(--jp-widgets-inline-height)";

  let isOpen = false; // Other views of this widget get the kernel's answer too.
  const label = () => {
    button.textContent = `${isOpen ? "Hide" : "Show"} ${model.get("subject")}`;
    button.setAttribute("aria-expanded", isOpen);
  };
  label();

  button.onclick = () => {
    isOpen = !isOpen;
    label();
    content.textContent = isOpen ? "Waiting for the kernel…" : "";
    if (isOpen) model.send({});
  };

  const show = ({ html }) => {
    if (isOpen && html === undefined) model.send({});
    else if (isOpen) content.innerHTML = html;
  };
  model.on("msg:custom", show);
  return () => model.off("msg:custom", show);
}

export default { render };
