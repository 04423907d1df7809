{% include "game.js" %}

let game;

async function send(path, value) {
  if (document.body.ariaBusy === "true") return; // A double click must not answer twice.
  document.body.ariaBusy = "true";
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(path, { method: "POST", headers, body: JSON.stringify({ value }) });
    const reply = await response.json();
    byId("error").textContent = reply.error ?? "";
    if (response.ok) show((game = reply));
  } catch {
    byId("error").textContent = "The server gave no reply. Is it still running?";
  } finally {
    document.body.ariaBusy = "false";
  }
}

const move = (name, value) => send(`games/${game.id}/${name}`, value);

function prompt() {
  const can = (name) => game.moves.includes(name);
  if (can("target")) return "Click the object that you have in mind.";
  if (can("answer")) return "Answer about the object with the green frame.";
  if (can("question")) return "Ask a yes/no question, or click your guess.";
  if (can("guess")) return "No questions are left: click your guess.";
  const who = game.role === "oracle" ? "The agent" : "You";
  return game.guess === game.target ? `${who} found it.` : `${who} guessed wrong: the target has the green frame.`;
}

function show() {
  const pick = game.moves.find((name) => name === "target" || name === "guess");
  const turns = game.question ? [...game.turns, [game.question, "…"]] : game.turns;
  byId("prompt").textContent = prompt();
  byId("scene").replaceChildren(drawScene(game, game.belief, game.photograph, pick && ((index) => move(pick, index))));
  byId("dialogue").replaceChildren(drawDialogue(turns.map((turn) => drawTurn("div", turn))));
  byId("beliefs").replaceChildren(game.belief ? drawBeliefs(game, game.belief) : "");
  byId("answers").hidden = !game.moves.includes("answer");
  byId("asking").hidden = !game.moves.includes("question");
  byId("question").value = "";
  byId("question").focus();
}

byId("be-oracle").onclick = () => send("games", "oracle");
byId("be-questioner").onclick = () => send("games", "questioner");
for (const button of byId("answers").children) button.onclick = () => move("answer", button.textContent);
byId("asking").onsubmit = (event) => {
  event.preventDefault();
  move("question", byId("question").value);
};
