"""Games between a person and the agents. The server holds them, so the page knows no secret."""

import dataclasses
import json
import random
import threading
import uuid
from pathlib import Path
from typing import Any

from guesswhat_jax.api.opponent import Opponent
from guesswhat_jax.api.scene_pictures import Album, drawable
from guesswhat_jax.errors import UsageError
from input_pipeline.errors import InputError, RecordError
from input_pipeline.readers.games import official_layout, parse_question
from input_pipeline.records import ANSWERS, Game, Turn

_MOST_OPEN_GAMES, _MOST_CHARACTERS, _PHOTOGRAPH_SIDE = 1000, 300, 1024


@dataclasses.dataclass(frozen=True)
class _Sitting:
    role: str  # The person's.
    scene: int
    game: Game
    moves: tuple[str, ...]  # That the person may make now.
    question: str | None = None  # That waits for their answer.


class GameRoom:
    def __init__(self, opponent: Opponent, album: Album, record: Path) -> None:
        """Each finished game is added to `record` at once."""
        self._opponent, self._album, self._record = opponent, album, record
        self._sittings: dict[str, _Sitting] = {}
        self._lock = threading.Lock()

    def start(self, role: object) -> dict[str, Any]:
        if role not in ("oracle", "questioner"):
            raise UsageError("play as the oracle or as the questioner")
        scenes = self._opponent.scenes
        scene = random.randrange(len(scenes))
        game = Game(uuid.uuid4().hex, scenes[scene], random.randrange(len(scenes[scene].objects)))
        moves = ("target",) if role == "oracle" else ("question", "guess")
        with self._lock:
            if len(self._sittings) >= _MOST_OPEN_GAMES:
                del self._sittings[next(iter(self._sittings))]
            sitting = self._sittings[game.id] = _Sitting(str(role), scene, game, moves)
            return self._shown(sitting)

    def move(self, game_id: str, move: str, value: object) -> dict[str, Any]:
        with self._lock:
            sitting = self._sittings.get(game_id)
            if not sitting or move not in sitting.moves:
                raise UsageError("that is no move in this game now: start a new one")
            sitting = getattr(self, f"_take_{move}")(sitting, value)
            if not sitting.moves:
                self._keep(sitting)
            self._sittings[game_id] = sitting
            return self._shown(sitting)

    def photograph(self, scene: int) -> bytes | None:
        scenes = self._opponent.scenes
        try:
            return (
                self._album.jpeg(scenes[scene], _PHOTOGRAPH_SIDE) if scene < len(scenes) else None
            )
        except InputError as error:
            raise UsageError(str(error)) from None

    def finished(self) -> str:
        with self._lock:
            return self._record.read_text("utf-8") if self._record.exists() else ""

    def _take_target(self, sitting: _Sitting, value: object) -> _Sitting:
        target = _object(sitting, value)
        return self._agents_turn(sitting, dataclasses.replace(sitting.game, target=target))

    def _take_answer(self, sitting: _Sitting, value: object) -> _Sitting:
        if value not in ANSWERS:
            raise UsageError(f"answer {', '.join(ANSWERS)}")
        turn = Turn(sitting.question or "", ANSWERS.index(value))
        return self._agents_turn(sitting, _with_turn(sitting.game, turn))

    def _take_question(self, sitting: _Sitting, value: object) -> _Sitting:
        try:
            question = parse_question({"question": value})
        except RecordError as error:
            raise UsageError(str(error)) from None
        if not 0 < len(question.removesuffix("?").strip()) <= _MOST_CHARACTERS:
            raise UsageError(f"a question has from 1 to {_MOST_CHARACTERS} characters")
        answer = self._opponent.answer(sitting.scene, sitting.game, question)
        game = _with_turn(sitting.game, Turn(question, answer))
        moves = sitting.moves if len(game.turns) < self._opponent.max_turns else ("guess",)
        return dataclasses.replace(sitting, game=game, moves=moves)

    def _take_guess(self, sitting: _Sitting, value: object) -> _Sitting:
        return dataclasses.replace(
            sitting, game=sitting.game.ended_by(_object(sitting, value)), moves=()
        )

    def _agents_turn(self, sitting: _Sitting, game: Game) -> _Sitting:
        if question := self._opponent.ask(sitting.scene, game):
            return dataclasses.replace(sitting, game=game, moves=("answer",), question=question)
        guess = int(self._opponent.belief(sitting.scene, game).argmax())
        return dataclasses.replace(sitting, game=game.ended_by(guess), moves=(), question=None)

    def _keep(self, sitting: _Sitting) -> None:
        players = {"person": sitting.role, "agents": self._opponent.rules}
        with self._record.open("a", encoding="utf-8") as file:
            file.write(json.dumps(official_layout(sitting.game) | players) + "\n")

    def _shown(self, sitting: _Sitting) -> dict[str, Any]:
        """A person who asks sees neither the target nor the agent's belief."""
        game, answering = sitting.game, sitting.role == "oracle" and "target" not in sitting.moves
        return drawable(game) | {
            "role": sitting.role,
            "moves": sitting.moves,
            "question": sitting.question,
            "target": game.target if answering or not sitting.moves else None,
            "belief": self._opponent.belief(sitting.scene, game).tolist() if answering else None,
            "photograph": self._album.path(game.scene) and f"photographs/{sitting.scene}",
        }


def _object(sitting: _Sitting, value: object) -> int:
    if type(value) is not int or not 0 <= value < len(sitting.game.scene.objects):
        raise UsageError("that is none of the objects")
    return value


def _with_turn(game: Game, turn: Turn) -> Game:
    return dataclasses.replace(game, turns=(*game.turns, turn))
