"""A user's own player, such as a wrapper of a language model, made to play as an agent does."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from guesswhat_jax.errors import UsageError
from input_pipeline.readers.games import official_layout
from input_pipeline.records import ANSWERS, Game

_SHOWN = ("id", "image", "objects", "qas")
_LEAST = np.finfo(np.float32).tiny  # A belief of 0 would make the log-likelihood infinite.


class OutsidePlayer:
    """Gives the player dicts, one at a time unless it is `batched`, and checks what it returns."""

    def __init__(self, player: Any, *methods: tuple[str, ...]) -> None:
        """The player must have one method of each tuple in `methods`."""
        self._player, self.name = player, type(player).__name__
        for names in methods:
            if not any(callable(getattr(player, name, None)) for name in names):
                raise UsageError(f"the player {self.name} has no method {' or '.join(names)}")
        self.has_beliefs = hasattr(player, "beliefs")

    def ask(self, games: Sequence[Game]) -> list[str | None]:
        """Returns each game's next question, or None."""
        questions = self._call("ask", games, _without_target(games))
        for game, question in zip(games, questions, strict=True):
            if question is not None and not (isinstance(question, str) and question.strip()):
                raise self._fault("ask", game, question, "a question, or None to guess")
        return questions

    def answer(self, games: Sequence[Game], questions: Sequence[str]) -> list[str]:
        """Returns each answer as one of `ANSWERS`. Its case and a closing mark do not matter."""
        records = list(map(_as_a_dict, games))
        known, answers = {answer.lower(): answer for answer in ANSWERS}, []
        for game, said in zip(games, self._call("answer", games, records, questions), strict=True):
            if not (answer := isinstance(said, str) and known.get(said.strip(" \n.!").lower())):
                raise self._fault("answer", game, said, f"one of {', '.join(ANSWERS)}")
            answers.append(answer)
        return answers

    def log_beliefs(self, games: Sequence[Game]) -> np.ndarray:
        """Returns log-probabilities [games, 1, candidates], from `beliefs` or else from `guess`."""
        method = "beliefs" if self.has_beliefs else "guess"
        found = np.full((len(games), 1, max(len(g.scene.objects) for g in games)), -np.inf)
        for row, game, said in zip(
            found, games, self._call(method, games, _without_target(games)), strict=True
        ):
            belief = self._belief(game, said) if self.has_beliefs else self._certainty(game, said)
            row[0, : len(belief)] = np.log(np.maximum(belief / belief.sum(), _LEAST))
        return found

    def _certainty(self, game: Game, guess: object) -> np.ndarray:
        if not (chosen := np.array([c.id == str(guess) for c in game.scene.objects], float)).any():
            raise self._fault("guess", game, guess, "the id of one of its objects")
        return chosen

    def _belief(self, game: Game, said: Any) -> np.ndarray:
        ids = [candidate.id for candidate in game.scene.objects]
        given = {str(key): p for key, p in said.items()} if isinstance(said, Mapping) else {}
        try:
            belief = np.array([given.get(each, 0) for each in ids], float)
        except (TypeError, ValueError):
            belief = np.zeros(1)
        if given.keys() - ids or not (belief.min() >= 0 and 0 < belief.sum() < np.inf):
            raise self._fault("beliefs", game, said, "a dict of probabilities by its objects' ids")
        return belief

    def _call(self, method: str, games: Sequence[Game], *arguments: Sequence[Any]) -> list[Any]:
        call = getattr(self._player, method)
        if not getattr(self._player, "batched", False):
            return list(map(call, *arguments))
        results = call(*map(list, arguments))
        if not isinstance(results, list | tuple | np.ndarray) or len(results) != len(games):
            raise UsageError(f"{self.name}.{method} must return a list with an item for each game")
        return list(results)

    def _fault(self, method: str, game: Game, said: object, wanted: str) -> UsageError:
        return UsageError(f"{self.name}.{method} gave {said!r} in game {game.id}, not {wanted}")


def _without_target(games: Sequence[Game]) -> list[dict[str, Any]]:
    return [{key: record[key] for key in _SHOWN} for record in map(_as_a_dict, games)]


def _as_a_dict(game: Game) -> dict[str, Any]:
    record = official_layout(game)
    if game.scene.photograph:
        record["image"]["photograph"] = game.scene.photograph
    return record
