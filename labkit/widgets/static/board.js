// An unseen part of every board. It keeps the board's keys, and tells the kernel how wide the board is.

function render({ model, el }) {
  let timer;
  // The board is found here, since `el` is not in it yet when this function runs.
  const sizes = new ResizeObserver(() => {
    el.closest(".lk-board")?.addEventListener("keydown", keepKey);
    clearTimeout(timer);
    timer = setTimeout(() => el.clientWidth && model.send({ width: el.clientWidth }), SETTLING_MS);
  });
  sizes.observe(el);
  return () => {
    clearTimeout(timer);
    sizes.disconnect();
  };
}

export default { render };
