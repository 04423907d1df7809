// Draws a game for the report and for the play page. Text only ever enters as text nodes.

const byId = (id) => document.getElementById(id);
const SVG_TAGS = ["svg", "g", "rect", "text", "image"];

function element(tag, attributes = {}, ...children) {
  const namespace = `http://www.w3.org/${SVG_TAGS.includes(tag) ? "2000/svg" : "1999/xhtml"}`;
  const made = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function marks(game, index) {
  return ["target", "guess"].filter((mark) => game[mark] === index);
}

function drawScene(game, belief, photograph, onPick) {
  const { width, height } = game;
  const size = Math.max(width, height) / 45;
  const scene = element("svg", { class: "scene", viewBox: `0 0 ${width} ${height}` });
  if (photograph) {
    scene.append(element("image", { href: photograph, width, height, preserveAspectRatio: "none" }));
  }
  // Large boxes go first, so that small ones stay on top and can be clicked.
  const area = ([, object]) => object.box[2] * object.box[3];
  for (const [index, { label, box }] of [...game.objects.entries()].sort((a, b) => area(b) - area(a))) {
    const [x, y] = box;
    const name = `${index + 1} ${label}`;
    const shade = 0.04 + (photograph ? 0.4 : 0.6) * (belief?.[index] ?? 0);
    const group = element(
      "g",
      { class: marks(game, index).join(" "), "data-object": index },
      element("rect", { x, y, width: box[2], height: box[3], "fill-opacity": shade }),
      element("text", { x: Math.min(x + size / 4, width - size * name.length / 1.8), y: y + size, "font-size": size }, name),
    );
    if (onPick) {
      group.setAttribute("role", "button");
      group.setAttribute("tabindex", 0);
      group.onclick = () => onPick(index);
      group.onkeydown = (event) => event.key === "Enter" && onPick(index);
    }
    scene.append(group);
  }
  return scene;
}

function drawBeliefs(game, belief) {
  const rows = game.objects.map(({ label }, index) =>
    element(
      "div",
      { class: marks(game, index).join(" ") },
      element("span", {}, [`${index + 1} ${label}`, ...marks(game, index)].join(" · ")),
      element("progress", { value: belief[index] }),
      element("span", {}, `${Math.round(100 * belief[index])}%`),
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
