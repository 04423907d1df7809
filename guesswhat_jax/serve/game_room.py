"""Games between a person and the agents. The server holds them, so the page knows no secret."""

import dataclasses
import datetime
import json
import threading
import time
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np

from guesswhat_jax.agents.agent import Agent
from guesswhat_jax.errors import UsageError
from guesswhat_jax.pages.pictures import Album, drawable
from guesswhat_jax.serve.dealing import ROLES, Deal, Dealer
from guesswhat_jax.serve.questions import checked_question, require_known_words
from guesswhat_jax.serve.record import Record, Row
from input_pipeline.errors import InputError
from input_pipeline.readers.games import official_layout
from input_pipeline.records import ANSWERS, Game, Scene, Turn
from input_pipeline.storage import files

_MOST_GAMES_HELD, _LONGEST_NAME, _PHOTOGRAPH_SIDE = 200, 60, 1024


@dataclasses.dataclass(frozen=True)
class _Table:
    """One person's latest game."""

    id: str
    participant: str
    role: str  # The person's.
    deal: Deal
    game: Game  # Its own id seeds the agent, and so in a study is the same for everyone.
    moves: tuple[str, ...]  # That the person may make now.
    started: float
    moved: float
    question: str | None = None  # That waits for their answer.


class GameRoom:
    """The games that people have started with one agent. Each person has one at a time."""

    def __init__(
        self, agent: Agent, scenes: Sequence[Scene], album: Album, record: Record, dealer: Dealer
    ) -> None:
        """Each game is added to `record` as soon as it is finished or abandoned."""
        self._agent, self._scenes, self._album = agent, scenes, album
        self._record, self._dealer, self._lock = record, dealer, threading.Lock()
        self._tables: dict[str, _Table] = {}
        players = {"questioner": agent.stage.run.identity, "oracle": agent.oracle.run.identity}
        self._rules = json.loads(json.dumps(players | agent.rules))  # As the record gives it back.
        game = Game("", max(scenes, key=lambda scene: len(scene.objects)), 0)
        agent.ask(game)  # These compile every move, so that no person waits for that.
        agent.guess(_with_turn(game, "is it?", agent.answer(game, "is it?")))

    def look(self, participant: object) -> dict[str, Any]:
        """Returns what the page may show a person: their tally, and their latest game."""
        with self._lock:
            return self._shown(_name(participant))

    def start(self, participant: object, role: object) -> dict[str, Any]:
        """Starts a game in which the person has this role. One that they had open is abandoned."""
        name = _name(participant)
        if role not in ROLES:
            raise UsageError("Play as the oracle or as the questioner")
        with self._lock:
            is_playing = name in self._tables and self._tables[name].moves
            if is_playing and self._dealer.study:
                raise UsageError("Finish this game first")
            deal = self._dealer.deal(str(role), len(self._games_of(name, str(role))))
            if name in self._tables or len(self._tables) >= _MOST_GAMES_HELD:
                self._clear(name if name in self._tables else next(iter(self._tables)))
            identifier, now = uuid.uuid4().hex, time.time()
            key = f"study {self._dealer.seed} {deal.scene}" if deal.place else identifier
            game = Game(key, self._scenes[deal.scene], deal.target)
            moves = ("target",) if role == "oracle" else ("question", "insist", "guess")
            table = _Table(identifier, name, str(role), deal, game, moves, now, now)
            self._seat(self._agents_turn(table, game) if deal.place and role == "oracle" else table)
            return self._shown(name)

    def move(self, game_id: str, move: str, turn: object, value: object) -> dict[str, Any]:
        """Takes a person's move and the agent's reply, and returns what the page may show.

        `turn` counts the answers that the person has seen, so that a move never counts twice.
        """
        with self._lock:
            table = next((each for each in self._tables.values() if each.id == game_id), None)
            if not table:
                raise UsageError("That game is over: start a new one")
            if move not in table.moves or turn != len(table.game.turns):
                raise UsageError("The game had already moved on, and this is where it stands")
            moved = getattr(self, f"_take_{move}")(table, value)
            self._seat(dataclasses.replace(moved, moved=time.time()))
            return self._shown(table.participant)

    def close(self) -> None:
        """Records the games that are still open as abandoned."""
        with self._lock:
            for name in list(self._tables):
                self._clear(name)
            self._record.note_open(())

    def photograph(self, scene: int) -> bytes | None:
        """Returns a scene's photograph as JPEG, if it has one."""
        scenes = self._scenes
        try:
            return (
                self._album.jpeg(scenes[scene], _PHOTOGRAPH_SIDE) if scene < len(scenes) else None
            )
        except InputError as error:
            raise UsageError(
                f"This scene has only its boxes, since its photograph was refused: {error.cause}. "
                f"Replace {scenes[scene].image} with the file that was annotated"
            ) from None

    def finished(self) -> bytes:
        """Returns the file of games. A study's is not given out, since it holds the targets."""
        if self._dealer.study:
            raise UsageError("The games of a study are only in the server's own file")
        with self._lock:
            return files.as_json_lines(self._record.rows)

    def _take_target(self, table: _Table, value: object) -> _Table:
        target = _object(table, value)
        return self._agents_turn(table, dataclasses.replace(table.game, target=target))

    def _take_answer(self, table: _Table, value: object) -> _Table:
        if value not in ANSWERS:
            raise UsageError(f"Answer {', '.join(ANSWERS)}")
        return self._agents_turn(table, _with_turn(table.game, table.question or "", str(value)))

    def _take_question(self, table: _Table, value: object) -> _Table:
        require_known_words(
            checked_question(value), table.game.scene, self._agent.oracle.run.tokenizer
        )
        return self._take_insist(table, value)

    def _take_insist(self, table: _Table, value: object) -> _Table:
        question = checked_question(value)
        game = _with_turn(table.game, question, self._agent.answer(table.game, question))
        moves = table.moves if len(game.turns) < self._agent.max_turns else ("guess",)
        return dataclasses.replace(table, game=game, moves=moves)

    def _take_guess(self, table: _Table, value: object) -> _Table:
        return dataclasses.replace(table, game=table.game.ended_by(_object(table, value)), moves=())

    def _agents_turn(self, table: _Table, game: Game) -> _Table:
        if question := self._agent.ask(game):
            return dataclasses.replace(table, game=game, moves=("answer",), question=question)
        guess = int(np.argmax([*self._agent.beliefs(game).values()]))
        return dataclasses.replace(table, game=game.ended_by(guess), moves=(), question=None)

    def _seat(self, table: _Table) -> None:
        """Saving comes first, so that a move which cannot be saved has not happened."""
        tables = self._tables | {table.participant: table}
        if table.moves:
            self._record.note_open(self._row(each) for each in tables.values() if each.moves)
        else:  # It may stay among the open ones meanwhile, since those that are kept are skipped.
            self._record.add(self._row(table))
        self._tables = tables

    def _clear(self, name: str) -> None:
        if self._tables[name].moves:
            self._record.add(self._row(self._tables[name]))
        del self._tables[name]

    def _row(self, table: _Table) -> Row:
        started = datetime.datetime.fromtimestamp(table.started, datetime.UTC)
        return official_layout(table.game) | {
            "id": table.id,
            "person": table.role,
            "participant": table.participant,
            "timestamp": started.isoformat(timespec="seconds"),
            "seconds": round(table.moved - table.started, 1),
            "study": table.deal.place,
            "agents": self._rules,
        }

    def _games_of(self, name: str, role: str) -> list[Row]:
        """With these agents, and in this study or else in none."""
        seed = self._dealer.seed if self._dealer.study else None
        return [
            row
            for row in self._record.rows
            if (row.get("participant"), row["person"], row["agents"]) == (name, role, self._rules)
            and (row.get("study") or {}).get("seed") == seed
        ]

    def _shown(self, name: str) -> dict[str, Any]:
        statuses = {role: [row["status"] for row in self._games_of(name, role)] for role in ROLES}
        return {
            "study": self._dealer.study,
            "maxTurns": self._agent.max_turns,
            "seesFeatures": bool(self._agent.stage.run.record["stores"]),
            "tally": {
                role: {
                    "games": len(s),
                    "won": s.count("success"),
                    "abandoned": s.count("incomplete"),
                }
                for role, s in statuses.items()
            },
            "game": self._game_shown(self._tables[name]) if name in self._tables else None,
        }

    def _game_shown(self, table: _Table) -> dict[str, Any]:
        """A person who asks sees neither the target nor the agent's belief."""
        game, answering = table.game, table.role == "oracle" and "target" not in table.moves
        return drawable(game) | {
            "id": table.id,
            "role": table.role,
            "moves": table.moves,
            "question": table.question,
            "target": game.target if answering or not table.moves else None,
            "belief": [*self._agent.beliefs(game).values()] if answering else None,
            "photograph": self._album.path(game.scene) and f"photographs/{table.deal.scene}",
        }


def _name(given: object) -> str:
    name = " ".join(given.split()) if isinstance(given, str) else ""
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise UsageError(f"Give a name or a code of up to {_LONGEST_NAME} characters")
    return name


def _object(table: _Table, value: object) -> int:
    if type(value) is not int or not 0 <= value < len(table.game.scene.objects):
        raise UsageError("That is none of the objects")
    return value


def _with_turn(game: Game, question: str, answer: str) -> Game:
    return dataclasses.replace(game, turns=(*game.turns, Turn(question, ANSWERS.index(answer))))
