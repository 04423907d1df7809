// Draws a game for the report and for the play page. Text only ever enters as text nodes.

const byId = (id) => document.getElementById(id);
const SVG_TAGS = ["svg", "g", "rect", "text", "image", "line"];

function element(tag, attributes = {}, ...children) {
  const namespace = `http://www.w3.org/${SVG_TAGS.includes(tag) ? "2000/svg" : "1999/xhtml"}`;
  const made = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const MARKS = ["target", "guess", "picked"];
const PAINTS = new Map([["brown", "#8b5a2b"], ["blue", "#2f66dd"], ["red", "#d92f28"], ["green", "#2b9a4a"]]);
const marks = (game, index) => MARKS.filter((mark) => game[mark] === index);
const percent = (share) => `${Math.round(100 * share)}%`;
const paint = (colour) => PAINTS.get(colour) ?? (/^[a-z]+$/.test(colour ?? "") && CSS.supports("color", colour) ? colour : "");

function objectName(game, index) {
  const { label, colour } = game.objects[index];
  return [index + 1, colour, label].filter(Boolean).join(" ");
}

function overlap([x, y, width, height], [left, top, across, down]) {
  const side = (start, length, other, its) => Math.max(0, Math.min(start + length, other + its) - Math.max(start, other));
  return side(x, width, left, across) * side(y, height, top, down);
}

// A label goes at the corner of its box where it hides the least of other labels and of small boxes.
function labelPlace(game, [x, y, across, down], width, height, taken) {
  const places = [0, 1, 2].flatMap((step) =>
    [x, x + across - width, x - width * (step + 1), x + across + width * step].flatMap((left) =>
      [y - height * (step + 1), y + down + height * step, y].map((top) => [
        Math.max(0, Math.min(left, game.width - width)), Math.max(0, Math.min(top, game.height - height)), width, height,
      ]),
    ),
  );
  const hidden = (place, boxes) => boxes.reduce((sum, box) => sum + overlap(place, box) / (box[2] * box[3] || 1), 0);
  const cost = (place, number) => 20 * hidden(place, taken) + hidden(place, game.objects.map(({ box }) => box)) + number / 200;
  const costs = places.map(cost);
  return places[costs.indexOf(Math.min(...costs))];
}

function drawScene(game, belief, photograph, onPick) {
  const { width, height } = game;
  const size = Math.max(width, height) / (innerWidth < 760 ? 28 : 42);
  const scene = element("svg", { class: "scene", viewBox: `0 0 ${width} ${height}` });
  if (photograph) {
    scene.append(element("image", { href: photograph, width, height, preserveAspectRatio: "none" }));
  }
  const part = (kind, index, ...children) => {
    const group = element("g", { class: [kind, ...marks(game, index)].join(" "), "data-object": index }, ...children);
    if (onPick) group.onclick = () => onPick(index);
    return group;
  };
  // Large boxes go first, so that small ones stay on top and can be clicked.
  const area = ([, object]) => object.box[2] * object.box[3];
  const [labels, taken] = [[], []];
  for (const [index, { box, colour }] of [...game.objects.entries()].sort((a, b) => area(b) - area(a))) {
    const frame = { x: box[0], y: box[1], width: box[2], height: box[3] };
    const fill = (!photograph && paint(colour)) || "transparent";
    scene.append(part("box", index, element("rect", { ...frame, fill }), element("rect", { ...frame, class: "frame" })));

    // A photograph shows what each object is, so there a number is enough.
    const name = photograph ? `${index + 1}` : objectName(game, index);
    const text = belief?.[index] >= 0.25 ? `${name} · ${percent(belief[index])}` : name;
    const place = labelPlace(game, box, size * (0.58 * text.length + 0.6), 1.3 * size, taken);
    const [x, y, across, down] = place;
    const [x1, y1] = [x + across / 2, y + down / 2];
    const [x2, y2] = [x1, y1].map((at, axis) => Math.max(box[axis], Math.min(at, box[axis] + box[axis + 2])));
    taken.push(place);
    scene.append(element("line", { x1, y1, x2, y2 }));
    labels.push(part("label", index, element("rect", { x, y, width: across, height: down }), element("text", { x: x1, y: y + size, "font-size": size }, text)));
  }
  // The frames of the result are drawn again on top, so that nothing covers them.
  const results = MARKS.flatMap((mark) =>
    [...scene.querySelectorAll(`.box.${mark} .frame`)].map((frame) => element("g", { class: `result ${mark}` }, frame.cloneNode())),
  );
  scene.append(...labels, ...results);
  scene.classList.toggle("picking", Boolean(onPick));
  return element("div", {}, scene, drawKey(game, belief, photograph));
}

function drawKey(game, belief, photograph) {
  const frames = { target: "the target", guess: "the guess", picked: "your choice" };
  const parts = Object.keys(frames).filter((mark) => Number.isInteger(game[mark]))
    .map((mark) => element("span", {}, element("i", { class: mark }), frames[mark]));
  if (!photograph && game.objects.some(({ colour }) => colour)) parts.push(element("span", {}, "Each box has its object's colour."));
  if (belief) parts.push(element("span", {}, "A percentage is the agent's belief that this is the target."));
  return element("p", { class: "key note" }, ...parts);
}

function drawBeliefs(game, belief) {
  const rows = game.objects.map((_, index) =>
    element(
      "div",
      { class: marks(game, index).join(" ") },
      element("span", {}, [objectName(game, index), ...marks(game, index)].join(" · ")),
      element("progress", { value: belief[index] }),
      element("span", {}, percent(belief[index])),
    ),
  );
  return element("div", { class: "beliefs" }, ...rows);
}

function drawTurn(tag, [question, answer]) {
  return element(tag, {}, element("span", {}, question), element("b", {}, answer));
}

function drawDialogue(turns) {
  return element("ol", { class: "dialogue" }, ...turns.map((turn) => element("li", {}, turn)));
}
