"""Plays many games at once. Each turn, the games still going are batched by length."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from guesswhat_jax.models.batches import CANDIDATE
from guesswhat_jax.models.config import ABSENT, ModelConfig
from guesswhat_jax.models.vlp.layout import history_tokens, sequence_length
from guesswhat_jax.training.inference import joined

Arrays = dict[str, np.ndarray]


class Regions(Protocol):
    """The regions of some scenes."""

    counts: np.ndarray

    def gather(self, rows: np.ndarray, width: int) -> Any:
        """Returns the `RegionBatch` of the scenes at `rows`, padded to `width` regions."""


@dataclasses.dataclass(frozen=True)
class View:
    """All that the Questioner may know of some games."""

    candidates: Regions
    detections: Regions
    scenes: np.ndarray  # [G] rows of both
    keys: np.ndarray  # [G, 2] uint32
    questions: np.ndarray  # [G, N, L]
    answers: np.ndarray  # [G, N]

    @classmethod
    def at_the_start(
        cls,
        config: ModelConfig,
        candidates: Regions,
        detections: Regions,
        scenes: np.ndarray,
        keys: np.ndarray,
    ) -> "View":
        """Returns the view of games in which nothing has been asked yet."""
        shape = len(scenes), config.max_turns, config.max_question_tokens
        questions, answers = (np.full(each, ABSENT, np.int32) for each in (shape, shape[:2]))
        return cls(candidates, detections, scenes, keys, questions, answers)

    def only(self, games: np.ndarray) -> "View":
        """Returns the view of just the games at these indices, with a copy of their dialogues."""
        arrays = self.scenes, self.keys, self.questions, self.answers
        return View(self.candidates, self.detections, *(array[games] for array in arrays))

    def dialogues(self, games: np.ndarray) -> Arrays:
        """Returns the "questions" and "answers" of the games at these indices, for a batch."""
        return {"questions": self.questions[games], "answers": self.answers[games]}

    def lengths(self, regions: Regions) -> np.ndarray:
        """Returns the slots [G] that each dialogue needs beside these regions."""
        tokens = history_tokens(self.questions, self.answers)
        return sequence_length(regions.counts[self.scenes], tokens)

    def batch(self, regions: Regions, games: np.ndarray, length: int) -> Arrays:
        """Returns some games' regions, dialogues and random keys, for that sequence length."""
        seen = gather_regions(regions, self.scenes[games], length)
        return seen | self.dialogues(games) | {"key": self.keys[games]}


class Choices(NamedTuple):
    """One side's move in each of some games, and whether it was a tie."""

    chosen: np.ndarray  # A question or an answer for each game.
    tied: np.ndarray  # [G] whether rounding could have chosen another.


Answerer = Callable[[np.ndarray, np.ndarray], Choices]  # Of some games and their questions.


class Played(NamedTuple):
    """The dialogues of finished games, and the Questioner's final belief in each candidate."""

    questions: np.ndarray  # [G, N, L]
    answers: np.ndarray  # [G, N]
    log_probabilities: np.ndarray  # [G, members, C]
    tied: np.ndarray  # [G] whether any word or answer was a tie.


def game_keys(seed: object, game_ids: Iterable[object]) -> np.ndarray:
    """Returns a random key [G, 2] for each game, made from the seed and the game's id alone.

    The other games in its batch therefore change nothing.
    """
    digests = b"".join(hashlib.sha256(f"{seed} {game}".encode()).digest()[:8] for game in game_ids)
    return np.frombuffer(digests, "<u4").reshape(-1, 2)


def play(policy: Any, start: View, answerer: Answerer, max_turns: int) -> Played:
    """Plays each game until the policy stops or `max_turns` is reached, and has the policy guess.

    The targets are not an argument: only `answerer` knows them. `start` is left unchanged.
    """
    games = np.arange(len(start.scenes))
    size = policy.games_at_once or len(games)
    parts = [_play(policy, start, games[n : n + size], answerer, max_turns) for n in games[::size]]
    return Played(*map(joined, zip(*parts, strict=True)))


def _play(
    policy: Any, start: View, games: np.ndarray, answerer: Answerer, max_turns: int
) -> Played:
    going = np.arange(len(games))
    view, tied = start.only(games), np.zeros(len(going), bool)
    for turn in range(max_turns):
        asked = policy.ask(view.only(going))
        tied[going] |= asked.tied
        continues = asked.chosen[:, 0] != policy.stop
        going, questions = going[continues], asked.chosen[continues]
        if not len(going):
            break
        answered = answerer(games[going], questions)
        tied[going] |= answered.tied
        view.questions[going, turn], view.answers[going, turn] = questions, answered.chosen
    dialogues = view.questions[:, :max_turns], view.answers[:, :max_turns]
    return Played(*dialogues, policy.believe(view), tied)


def guessed_among(config: ModelConfig, candidates: Regions, detections: Regions) -> Regions:
    """Returns the regions that a guesser reads. A causal one reads the detections first."""
    return _Both(candidates, detections) if config.is_causal else candidates


def widths(regions: Regions) -> np.ndarray:
    """Returns the least `width` at which each scene can be gathered."""
    return regions.widths if isinstance(regions, _Both) else regions.counts


class _Both:
    def __init__(self, candidates: Regions, detections: Regions) -> None:
        self._parts = {"": detections, CANDIDATE: candidates}
        self._most = {name: int(part.counts.max()) for name, part in self._parts.items()}
        self.counts = candidates.counts + detections.counts
        self.widths = np.maximum(candidates.counts, detections.counts)

    def gather(self, rows: np.ndarray, width: int) -> Any:
        return {
            prefix + name: values
            for prefix, part in self._parts.items()
            for name, values in part.gather(rows, min(width, self._most[prefix])).items()
        }


def gather_regions(regions: Regions, scenes: np.ndarray, length: int) -> Arrays:
    """Returns the regions of some scenes, padded for a batch whose sequence length is `length`."""
    return regions.gather(scenes, region_width(regions.counts, length))


def region_width(counts: np.ndarray, length: int) -> int:
    """Returns how many regions a batch of that sequence length is padded to.

    Within a set of scenes it depends on the length alone, so it adds no shapes to compile.
    """
    return min(length, -(-int(counts.max()) // 4) * 4)
