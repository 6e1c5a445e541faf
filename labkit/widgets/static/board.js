// An unseen part of every board. It keeps the board's keys, and tells the kernel how wide the board is.

function render({ model, el }) {
  let timer, releaseKeys;
  // The board is found here, since `el` is not in it yet when this function runs.
  const sizes = new ResizeObserver(() => {
    const board = el.closest(".lk-board");
    if (board) releaseKeys ??= keepKeys(board);
    clearTimeout(timer);
    timer = setTimeout(() => el.clientWidth && model.send({ width: el.clientWidth }), SETTLING_MS);
  });
  sizes.observe(el);
  return () => {
    clearTimeout(timer);
    releaseKeys?.();
    sizes.disconnect();
  };
}

export default { render };
