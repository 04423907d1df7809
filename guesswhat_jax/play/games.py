"""Plays many games at once. Each turn, the games still going are batched by length."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np

from guesswhat_jax.models.config import ABSENT, ModelConfig
from guesswhat_jax.models.layout import history_tokens, sequence_length
from guesswhat_jax.play.decoding import Decoding, ask
from guesswhat_jax.training.inference import Predictor

Arrays = dict[str, np.ndarray]


class Regions(Protocol):
    """The regions of some scenes."""

    counts: np.ndarray

    def gather(self, rows: np.ndarray, width: int) -> Arrays: ...


@dataclasses.dataclass(frozen=True)
class View:
    """All that the Questioner may know of some games."""

    candidates: Regions
    detections: Regions
    scenes: np.ndarray  # [G] rows of both
    keys: np.ndarray  # [G, 2] uint32


class Played(NamedTuple):
    questions: np.ndarray  # [G, N, L]
    answers: np.ndarray  # [G, N]
    log_probabilities: np.ndarray  # [G, members, C]


class Answerer(Protocol):
    def __call__(self, games: np.ndarray, questions: np.ndarray) -> np.ndarray: ...


def game_keys(seed: object, game_ids: Iterable[object]) -> np.ndarray:
    """A game's randomness comes from its id, so its company in a batch changes nothing."""
    digests = b"".join(hashlib.sha256(f"{seed} {game}".encode()).digest()[:8] for game in game_ids)
    return np.frombuffer(digests, "<u4").reshape(-1, 2)


def play(
    questioner: Predictor,
    config: ModelConfig,
    view: View,
    answerer: Answerer,
    decoding: Decoding,
    max_turns: int,
) -> Played:
    """The targets are not an argument: only `answerer` knows them."""
    count = len(view.scenes)
    questioner = questioner.for_at_most(count)
    questions = np.full((count, config.max_turns, config.max_question_tokens), ABSENT, np.int32)
    answers = np.full((count, config.max_turns), ABSENT, np.int32)
    going = np.arange(count)
    for turn in range(max_turns):
        asked = next_questions(questioner, view, going, questions, answers, decoding)
        continues = asked[:, 0] != config.tokens.stop
        going, asked = going[continues], asked[continues]
        if not len(going):
            break
        questions[going, turn], answers[going, turn] = asked, answerer(going, asked)
    beliefs = guess(questioner, view, questions, answers)
    return Played(questions[:, :max_turns], answers[:, :max_turns], beliefs)


def next_questions(
    questioner: Predictor,
    view: View,
    games: np.ndarray,
    questions: np.ndarray,
    answers: np.ndarray,
    decoding: Decoding,
) -> np.ndarray:
    def gather(rows: np.ndarray, length: int) -> Arrays:
        chosen = games[rows]
        history = {"questions": questions[chosen], "answers": answers[chosen]}
        regions = gather_regions(view.detections, view.scenes[chosen], length)
        return regions | history | {"key": view.keys[chosen]}

    tokens = history_tokens(questions[games], answers[games])
    lengths = sequence_length(view.detections.counts[view.scenes[games]], tokens)
    return questioner.run(functools.partial(ask, questioner.task, decoding), lengths, gather)


def guess(
    questioner: Predictor, view: View, questions: np.ndarray, answers: np.ndarray
) -> np.ndarray:
    def gather(games: np.ndarray, length: int) -> Arrays:
        history = {"questions": questions[games], "answers": answers[games]}
        return gather_regions(view.candidates, view.scenes[games], length) | history

    lengths = sequence_length(
        view.candidates.counts[view.scenes], history_tokens(questions, answers)
    )
    return questioner.predict("guess", lengths, gather)


def oracle_answerer(
    oracle: Predictor, candidates: Regions, scenes: np.ndarray, targets: np.ndarray
) -> Answerer:
    oracle = oracle.for_at_most(len(scenes))

    def answer(games: np.ndarray, questions: np.ndarray) -> np.ndarray:
        def gather(rows: np.ndarray, length: int) -> Arrays:
            asked = {"question": questions[rows], "target": targets[games[rows]]}
            return gather_regions(candidates, scenes[games[rows]], length) | asked

        lengths = sequence_length(candidates.counts[scenes[games]], (questions != ABSENT).sum(1))
        return np.exp(oracle.predict("answer", lengths, gather)).mean(1).argmax(1)

    return answer


def gather_regions(regions: Regions, scenes: np.ndarray, length: int) -> Arrays:
    return regions.gather(scenes, region_width(regions.counts, length))


def region_width(counts: np.ndarray, length: int) -> int:
    """Depends on the length alone within a set of scenes, so it adds no shapes to compile."""
    return min(length, -(-int(counts.max()) // 4) * 4)
