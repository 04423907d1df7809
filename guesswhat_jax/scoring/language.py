"""What questions are about: the quality of played dialogues, and the Oracle's weak spots."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from guesswhat_jax.metrics import dialogues, intervals
from input_pipeline.records import Game
from input_pipeline.text.question_types import TYPES, QuestionReader


def dialogue_quality(games: Sequence[Game], labels: Iterable[str]) -> dict[str, Any]:
    """Describes played dialogues, mostly in percent. The Questioner has met `labels`."""
    reader = _reader(games, labels)
    named, types = functools.cache(reader.named), functools.cache(reader.types)
    absent = [
        [bool(named(turn.question) - set(game.scene.labels)) for turn in game.turns]
        for game in games
    ]
    asked = [types(turn.question) for game in games for turn in game.turns]
    return dialogues.variety([[turn.question for turn in game.turns] for game in games]) | {
        "questions_about_absent_objects": dialogues.percent(
            [flag for game in absent for flag in game]
        ),
        "games_asking_about_absent_objects": dialogues.percent(list(map(any, absent))),
        "question_types": {
            kind: dialogues.percent([kind in each for each in asked]) for kind in TYPES
        },
    }


def accuracy_by_question_type(games: Sequence[Game], hits: np.ndarray) -> dict[str, Any]:
    """Scores each type of question, from a hit or miss for each. One may be of several types."""
    types = functools.cache(_reader(games, ()).types)
    asked = [types(turn.question) for game in games for turn in game.turns]
    of_type = {kind: np.array([kind in each for each in asked]) for kind in TYPES}
    return {
        kind: intervals.accuracy(hits[chosen]) for kind, chosen in of_type.items() if chosen.any()
    }


def _reader(games: Sequence[Game], labels: Iterable[str]) -> QuestionReader:
    return QuestionReader(sorted(set(labels).union(*(game.scene.labels for game in games))))
