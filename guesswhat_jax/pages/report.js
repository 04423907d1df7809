{% include "game.js" %}

const { evaluations, photographs, showcase } = JSON.parse(byId("data").textContent);
const isWon = (game) => game.guess === game.target;
const FILTERS = {
  all: (list) => list,
  failed: (list) => list.filter((game) => !isWon(game)),
  uncertain: (list) => [...list].sort((a, b) => b.uncertainty - a.uncertainty),
};

// Choosing a turn redraws only the picture and the beliefs, so the keyboard's focus stays.
function showGame(place, game, turn, onTurn) {
  const [scene, beliefs] = [element("div"), element("div")];
  const steps = [["Before any question", ""], ...game.turns].map((pair) => drawTurn("button", pair));
  const choose = (chosen) => {
    steps.forEach((step, n) => (n === chosen ? step.setAttribute("aria-current", "step") : step.removeAttribute("aria-current")));
    scene.replaceChildren(drawScene(game, game.beliefs[chosen], photographs[game.image]));
    beliefs.replaceChildren(drawBeliefs(game, game.beliefs[chosen]));
  };
  steps.forEach((step, n) => step.addEventListener("click", () => (choose(n), onTurn?.(n))));
  choose(game.beliefs[turn] ? Number(turn) : game.turns.length);
  place.replaceChildren(scene, element("div", {}, drawDialogue(steps), beliefs));
  return place;
}

// All that the browser shows follows from the address, and so Back and a copied link both work.
const address = () => Object.fromEntries(new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : ""));
const hashOf = (state) => `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value || value === 0))}`;

function panel(title, id, source, turnKey) {
  const name = [...byId("evaluation").options].find((option) => option.value === title).text;
  const game = evaluations[title].source === source && evaluations[title].games.find((each) => each.id === id);
  if (!game) return element("p", {}, `${name} has no game ${id} in this report. To add one, give its id to “guesswhat report --games”.`);
  const onTurn = (turn) => history.replaceState(null, "", hashOf({ ...shown, ...address(), [turnKey]: turn }));
  const heading = `${name}. Game ${id} was ${isWon(game) ? "won" : "failed"}, with uncertainty ${game.uncertainty.toFixed(2)}.`;
  return element("div", {}, element("h4", {}, heading), showGame(element("div", { class: "game" }), game, address()[turnKey], onTurn));
}

let shown;

function browse() {
  const asked = address();
  const known = (key, among) => (Object.hasOwn(among, asked[key]) ? asked[key] : "");
  const evaluation = known("evaluation", evaluations) || byId("evaluation").options[0].value;
  const { games, count, failed, source } = evaluations[evaluation];
  const filter = known("filter", FILTERS) || "all";
  const list = FILTERS[filter](games);
  shown = { evaluation, beside: known("beside", evaluations), filter, game: asked.game ?? list[0]?.id ?? "" };
  for (const [key, value] of Object.entries(shown)) byId(key).value = value;

  const place = list.findIndex((game) => game.id === shown.game);
  for (const [id, other] of [["previous", list[place - 1]], ["next", list[place + 1]]]) {
    byId(id).setAttribute("aria-disabled", !other); // A disabled button would lose the focus.
    byId(id).onclick = () => other && go({ game: other.id });
  }
  const kind = filter === "failed" ? "failed games" : "games";
  const among = place < 0 ? `This report has ${list.length} ${kind}` : `This is ${place + 1} of the ${list.length} ${kind} in this report`;
  byId("caption").textContent = `${among}. Of all ${count} that were scored, ${failed} failed.`;
  const sides = [[evaluation, "turn"], [shown.beside, "turn_beside"]].filter(([title]) => title && shown.game);
  byId("browser").className = shown.beside ? "pair" : "";
  byId("browser").replaceChildren(...sides.map(([title, turnKey]) => panel(title, shown.game, source, turnKey)));
}

function go(changes) {
  history.pushState(null, "", hashOf({ ...shown, ...changes }));
  browse();
}

if (byId("browser")) {
  byId("evaluation").onchange = ({ target: { value } }) => {
    const keepsTheGame = evaluations[value].source === evaluations[shown.evaluation].source;
    go({ evaluation: value, game: keepsTheGame ? shown.game : "" });
  };
  byId("beside").onchange = ({ target }) => go({ beside: target.value });
  byId("filter").onchange = ({ target }) => go({ filter: target.value, game: "" });
  byId("finding").onsubmit = (event) => {
    event.preventDefault();
    go({ game: byId("game").value.trim() });
  };
  addEventListener("popstate", () => (!location.hash || location.hash.includes("=")) && browse());
  addEventListener("pageshow", browse); // After the browser has put back what a form once held.
  browse();
  if (location.hash.includes("=")) addEventListener("load", () => byId("games").scrollIntoView());
}
if (showcase) showGame(byId("showcase"), showcase.game);
