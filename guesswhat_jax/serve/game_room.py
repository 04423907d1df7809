"""Games between a person and the agents. The server holds them, so the page knows no secret."""

import dataclasses
import json
import random
import threading
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from guesswhat_jax.agents.agent import Agent
from guesswhat_jax.errors import UsageError
from guesswhat_jax.pages.pictures import Album, drawable
from input_pipeline.errors import InputError, RecordError
from input_pipeline.readers.games import official_layout, parse_question
from input_pipeline.records import ANSWERS, Game, Scene, Turn

_MOST_OPEN_GAMES, _MOST_CHARACTERS, _PHOTOGRAPH_SIDE = 1000, 300, 1024


@dataclasses.dataclass(frozen=True)
class _OpenGame:
    role: str  # The person's.
    scene: int
    game: Game
    moves: tuple[str, ...]  # That the person may make now.
    question: str | None = None  # That waits for their answer.


class GameRoom:
    """The games that people have started with one agent."""

    def __init__(self, agent: Agent, scenes: Sequence[Scene], album: Album, record: Path) -> None:
        """Each finished game is added to `record` at once."""
        self._agent, self._scenes, self._album, self._record = agent, scenes, album, record
        self._games: dict[str, _OpenGame] = {}
        self._lock = threading.Lock()
        players = {"questioner": agent.stage.run.identity, "oracle": agent.oracle.run.identity}
        self._rules = players | agent.rules
        game = Game("", max(scenes, key=lambda scene: len(scene.objects)), 0)
        agent.ask(game)  # These compile every move, so that no person waits for that.
        agent.guess(_with_turn(game, "is it?", agent.answer(game, "is it?")))

    def start(self, role: object) -> dict[str, Any]:
        """Starts a game in which the person has this role, and returns what the page may show."""
        if role not in ("oracle", "questioner"):
            raise UsageError("play as the oracle or as the questioner")
        scenes = self._scenes
        scene = random.randrange(len(scenes))
        game = Game(uuid.uuid4().hex, scenes[scene], random.randrange(len(scenes[scene].objects)))
        moves = ("target",) if role == "oracle" else ("question", "guess")
        with self._lock:
            if len(self._games) >= _MOST_OPEN_GAMES:
                del self._games[next(iter(self._games))]
            state = self._games[game.id] = _OpenGame(str(role), scene, game, moves)
            return self._shown(state)

    def move(self, game_id: str, move: str, value: object) -> dict[str, Any]:
        """Takes a person's move and the agent's reply, and returns what the page may show."""
        with self._lock:
            state = self._games.get(game_id)
            if not state or move not in state.moves:
                raise UsageError("that is no move in this game now: start a new one")
            state = getattr(self, f"_take_{move}")(state, value)
            if not state.moves:
                self._keep(state)
            self._games[game_id] = state
            return self._shown(state)

    def photograph(self, scene: int) -> bytes | None:
        """Returns a scene's photograph as JPEG, if it has one."""
        scenes = self._scenes
        try:
            return (
                self._album.jpeg(scenes[scene], _PHOTOGRAPH_SIDE) if scene < len(scenes) else None
            )
        except InputError as error:
            raise UsageError(str(error)) from None

    def finished(self) -> str:
        """Returns the file of finished games."""
        with self._lock:
            return self._record.read_text("utf-8") if self._record.exists() else ""

    def _take_target(self, state: _OpenGame, value: object) -> _OpenGame:
        target = _object(state, value)
        return self._agents_turn(state, dataclasses.replace(state.game, target=target))

    def _take_answer(self, state: _OpenGame, value: object) -> _OpenGame:
        if value not in ANSWERS:
            raise UsageError(f"answer {', '.join(ANSWERS)}")
        return self._agents_turn(state, _with_turn(state.game, state.question or "", str(value)))

    def _take_question(self, state: _OpenGame, value: object) -> _OpenGame:
        try:
            question = parse_question({"question": value})
        except RecordError as error:
            raise UsageError(str(error)) from None
        if not 0 < len(question.removesuffix("?").strip()) <= _MOST_CHARACTERS:
            raise UsageError(f"a question has from 1 to {_MOST_CHARACTERS} characters")
        game = _with_turn(state.game, question, self._agent.answer(state.game, question))
        moves = state.moves if len(game.turns) < self._agent.max_turns else ("guess",)
        return dataclasses.replace(state, game=game, moves=moves)

    def _take_guess(self, state: _OpenGame, value: object) -> _OpenGame:
        return dataclasses.replace(state, game=state.game.ended_by(_object(state, value)), moves=())

    def _agents_turn(self, state: _OpenGame, game: Game) -> _OpenGame:
        if question := self._agent.ask(game):
            return dataclasses.replace(state, game=game, moves=("answer",), question=question)
        guess = int(np.argmax([*self._agent.beliefs(game).values()]))
        return dataclasses.replace(state, game=game.ended_by(guess), moves=(), question=None)

    def _keep(self, state: _OpenGame) -> None:
        players = {"person": state.role, "agents": self._rules}
        with self._record.open("a", encoding="utf-8") as file:
            file.write(json.dumps(official_layout(state.game) | players) + "\n")

    def _shown(self, state: _OpenGame) -> dict[str, Any]:
        """A person who asks sees neither the target nor the agent's belief."""
        game, answering = state.game, state.role == "oracle" and "target" not in state.moves
        return drawable(game) | {
            "role": state.role,
            "moves": state.moves,
            "question": state.question,
            "target": game.target if answering or not state.moves else None,
            "belief": [*self._agent.beliefs(game).values()] if answering else None,
            "photograph": self._album.path(game.scene) and f"photographs/{state.scene}",
        }


def _object(state: _OpenGame, value: object) -> int:
    if type(value) is not int or not 0 <= value < len(state.game.scene.objects):
        raise UsageError("that is none of the objects")
    return value


def _with_turn(game: Game, question: str, answer: str) -> Game:
    return dataclasses.replace(game, turns=(*game.turns, Turn(question, ANSWERS.index(answer))))
