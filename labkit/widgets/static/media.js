// Logged images and texts, each with a slider over its steps. media_shelf.py defines what it is sent.

const SMALLEST_IMAGE = 160; // Fewer pixels than this are enlarged, and stay sharp.

function showMedia(view, shelf, items) {
  const cards = new Map(Array.from(shelf.children, (card) => [card.dataset.name, card]));
  for (const [name, card] of cards) if (!items.some((item) => item.name === name)) card.remove();
  for (const item of items) {
    const card = cards.get(item.name) ?? shelf.appendChild(mediaCard(view, item.name));
    const [slider, image, text] = ["input", "img", "pre"].map((tag) => card.querySelector(tag));
    slider.max = item.count - 1;
    // The kernel's answer lags behind a slider that is being moved.
    if (card.wanted === undefined || card.wanted === item.index) slider.value = item.index;
    card.querySelector("span").textContent = `step ${formatStep(item.step)}`;
    [image.hidden, text.hidden, text.textContent] = [!item.png, Boolean(item.png), item.text ?? ""];
    if (item.png && card.shown !== item.png) {
      const url = URL.createObjectURL(new Blob([bytes((card.shown = item.png))], { type: "image/png" }));
      image.src = url;
      image.decode().catch(() => {}).then(() => URL.revokeObjectURL(url));
    }
  }
}

function mediaCard(view, name) {
  const slider = make("input", { className: "lk-needs-kernel", type: "range", min: 0, ariaLabel: `Step of ${name}` });
  const image = make("img", { alt: name });
  const caption = make("figcaption", {}, make("b", { className: "lk-cut", title: name }, name), make("span"));
  const card = make("figure", {}, caption, slider, image, make("pre"));
  card.dataset.name = name;
  image.onload = () => {
    const factor = Math.ceil(SMALLEST_IMAGE / Math.max(image.naturalWidth, image.naturalHeight));
    Object.assign(image.style, { width: `${factor * image.naturalWidth}px`, imageRendering: factor > 1 ? "pixelated" : "" });
  };
  slider.oninput = () => {
    card.wanted = slider.value === slider.max ? undefined : Number(slider.value); // At its end it follows.
    view.tell({ media: { name, index: card.wanted ?? null } });
  };
  return card;
}
