{% include "game.js" %}

const { games, photographs, showcase } = JSON.parse(byId("data").textContent);
const FILTERS = {
  all: (list) => list,
  failed: (list) => list.filter((game) => game.guess !== game.target),
  uncertain: (list) => [...list].sort((a, b) => b.uncertainty - a.uncertainty),
};

function showGame(place, game, turn = game.turns.length) {
  const steps = [["Before any question", ""], ...game.turns].map((pair, number) => {
    const step = drawTurn("button", pair);
    if (number === turn) step.setAttribute("aria-current", "step");
    step.onclick = () => showGame(place, game, number);
    return step;
  });
  const belief = game.beliefs[turn];
  place.replaceChildren(
    drawScene(game, belief, photographs[game.image]),
    element("div", {}, drawDialogue(steps), drawBeliefs(game, belief)),
  );
}

function browse(place) {
  const list = FILTERS[byId("filter").value](games[byId("evaluation").value]);
  byId("previous").disabled = place === 0;
  byId("next").disabled = place >= list.length - 1;
  byId("previous").onclick = () => browse(place - 1);
  byId("next").onclick = () => browse(place + 1);
  const game = list[place];
  if (!game) {
    byId("caption").textContent = "No such game.";
    return byId("browser").replaceChildren();
  }
  const outcome = game.guess === game.target ? "won" : "failed";
  byId("caption").textContent =
    `${place + 1} of ${list.length}: game ${game.id}, ${outcome}, uncertainty ${game.uncertainty.toFixed(2)}`;
  showGame(byId("browser"), game);
}

if (byId("browser")) {
  byId("evaluation").append(...Object.keys(games).map((title) => new Option(title, title)));
  byId("evaluation").onchange = byId("filter").onchange = () => browse(0);
  browse(0);
}
if (showcase) showGame(byId("showcase"), showcase.game);
