{% include "game.js" %}

const ROLES = { oracle: "Oracle", questioner: "Questioner" };
let state = { game: null }; // The server's last word. It holds the games, so a reload loses nothing.
let picked = null; // An object that is chosen, but not yet confirmed.
let refused = {}; // Why the server would not give some photographs.

// Someone who gives no name is still one person from game to game.
localStorage.guest ??= `guest-${Math.random().toString(36).slice(2, 8)}`;
const participant = () => byId("participant").value.trim() || localStorage.guest;
const isBusy = () => document.body.ariaBusy === "true";

async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify({ participant: participant(), ...body }) });
  return response.json().catch(() => ({ error: `The server failed with status ${response.status}. Its log has the cause.` }));
}

async function send(path, body = {}) {
  if (isBusy()) return;
  document.body.ariaBusy = "true";
  byId("pending").textContent = "Waiting for the agent…";
  const unreachable = { error: "The server gave no reply. Is it still running? It is safe to try again." };
  const reply = await post(path, body).catch(() => unreachable);
  const now = reply.error ? await post("look").catch(() => unreachable) : reply;
  if (!now.error) state = now;
  if (!reply.error) picked = null;
  byId("error").textContent = reply.error ?? "";
  byId("insist").hidden = !reply.mayInsist;
  byId("pending").textContent = "";
  show();
  document.body.ariaBusy = "false";
  return !reply.error;
}

const move = (name, value) => send(`games/${state.game.id}/${name}`, { turn: state.game.turns.length, value });
const can = (name) => Boolean(state.game?.moves.includes(name));

function prompt(game) {
  const spoken = (index) => objectName(game, index).replace(/^(\d+) (.*)/s, "the $2 (number $1)");
  if (!game) return "The Oracle has an object in mind, and the Questioner finds it with yes/no questions.";
  if (can("target")) return "Choose the object that you have in mind, in the picture or from the list.";
  if (can("answer")) return `Answer about ${spoken(game.target)}, which has the gold frame.`;
  if (can("question")) return "Ask a yes/no question, or choose your guess.";
  if (can("guess")) return "No questions are left: choose your guess.";
  const who = game.role === "oracle" ? "The agent" : "You";
  if (game.guess === game.target) return `${who} found it.`;
  return `${who} guessed ${spoken(game.guess)}, but it was ${spoken(game.target)}.`;
}

function tally([role, { games, won, abandoned }]) {
  const dropped = abandoned ? `, with ${abandoned} abandoned` : "";
  const left = state.study ? `, and ${Math.max(state.study - games, 0)} to play` : "";
  return `As the ${ROLES[role]}: ${won} of ${games} won${dropped}${left}.`;
}

function show() {
  const { game, study, maxTurns } = state;
  byId("tally").textContent = Object.entries(state.tally ?? {}).map(tally).join(" ");
  byId("prompt").textContent = prompt(game);
  byId("download").hidden = Boolean(study);
  byId("participant").disabled = Boolean(game?.moves.length);
  byId("answers").hidden = !can("answer");
  byId("asking").hidden = !can("question");
  byId("picking").hidden = !can("target") && !can("guess");
  document.querySelector(".game").classList.toggle("empty", !game);
  if (!game) return ["scene", "unseen", "turn", "dialogue", "beliefs"].forEach((id) => byId(id).replaceChildren());

  const turns = game.question ? [...game.turns, [game.question, "…"]] : game.turns;
  const going = can("answer") || can("question");
  byId("turn").textContent = going ? `Question ${game.turns.length + 1} of at most ${maxTurns}` : "";
  byId("dialogue").replaceChildren(drawDialogue(turns.map((turn) => drawTurn("div", turn))));
  byId("beliefs").replaceChildren(game.belief ? drawBeliefs(game, game.belief) : "");
  byId("objects").replaceChildren(...game.objects.map((_, index) => {
    const button = element("button", {}, objectName(game, index));
    button.onclick = () => pick(index);
    return button;
  }));
  const hasColours = game.objects.some(({ colour }) => colour);
  byId("question").placeholder = `Is it a ${game.objects[0].label}?`.replace(/ a ([aeiou])/, " an $1");
  byId("askable").textContent =
    `Ask what kind of thing it is${hasColours && state.seesFeatures ? ", what colour," : ""} or where, such as “is it on the left?”. The Oracle cannot see the numbers.`;
  const lacks = state.seesFeatures && !game.photograph && !hasColours;
  byId("unseen").textContent = refused[game.photograph] ?? (lacks ? "The agents also see the image. Start the server with --images to see it too." : "");
  pick(picked);
  if (can("question")) byId("question").focus({ preventScroll: true });
}

function pick(index) {
  const { game } = state;
  const photograph = game.photograph in refused ? null : game.photograph;
  picked = byId("picking").hidden ? null : index;
  byId("scene").replaceChildren(drawScene({ ...game, picked }, game.belief, photograph, !byId("picking").hidden && pick));
  byId("scene").querySelector("image")?.addEventListener("error", async () => {
    refused[photograph] = await fetch(photograph).then((r) => r.json()).then((r) => r.error, () => "The photograph could not be loaded.");
    show();
  });
  [...byId("objects").children].forEach((button, n) => button.setAttribute("aria-pressed", n === picked));
  byId("confirm").disabled = picked === null;
  const verb = can("target") ? "Think of" : "Guess";
  byId("confirm").textContent = `${verb} ${picked === null ? "the one that you choose" : objectName(game, picked)}`;
}

// What is typed while the Oracle thinks stays, and a refused question comes back.
async function ask(name) {
  const box = byId("question");
  const text = box.value;
  if (isBusy()) return;
  box.value = "";
  byId("dialogue").firstChild.append(element("li", {}, drawTurn("div", [text, "…"])));
  if (!(await move(name, text)) && !box.value) box.value = text;
}

for (const role of Object.keys(ROLES)) {
  byId(`be-${role}`).onclick = () => {
    if (state.study && !byId("participant").value.trim()) return (byId("error").textContent = "Give your name or code first.");
    send("games", { value: role });
  };
}
for (const button of byId("answers").children) {
  // The second click of a double click may come after the next question has.
  button.onclick = (event) => event.detail < 2 && move("answer", button.textContent);
}
byId("confirm").onclick = () => move(can("target") ? "target" : "guess", picked);
byId("insist").onclick = () => ask("insist");
byId("asking").onsubmit = (event) => {
  event.preventDefault();
  ask("question");
};
byId("participant").value = new URLSearchParams(location.search).get("participant") ?? "";
byId("participant").onchange = async () => {
  const name = byId("participant").value.trim();
  history.replaceState(null, "", name ? `?${new URLSearchParams({ participant: name })}` : ".");
  const found = await post("look"); // Not through `send`, which would swallow the click that follows.
  if (!isBusy() && !found.error && !state.game?.moves.length) show((state = found));
};
send("look");
