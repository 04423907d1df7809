"""The rules of SPIEL's interactive and transmission phases (Algorithm 1 and appendix A.1)."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from guesswhat_jax.models.config import ABSENT


class Experience(NamedTuple):
    """Games that the agents played. Failed ones too train the guesser, on the true target."""

    scenes: np.ndarray  # [G]
    targets: np.ndarray  # [G]
    guesses: np.ndarray  # [G]
    questions: np.ndarray  # [G, N, L]
    answers: np.ndarray  # [G, N]


def fresh_games(
    objects: np.ndarray, in_gold_games: np.ndarray, seed: int, first: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the scenes and targets of `count` games in an endless series, from game `first`.

    `objects` counts each scene's objects, and `in_gold_games` flags all of them, end to end. The
    series visits every scene before any twice. A scene's targets come in random order, the gold
    ones last, and none comes again until all have had a turn.
    """
    passes, places = divmod(first + np.arange(count), len(objects))
    scenes = np.concatenate([
        np.random.default_rng([2, number, seed]).permutation(len(objects))[places[passes == number]]
        for number in np.unique(passes)
    ])  # fmt: skip
    starts = np.cumsum(objects) - objects
    shuffle = np.random.default_rng([3, seed]).random(objects.sum())
    queue = np.lexsort((shuffle, in_gold_games, np.repeat(np.arange(len(objects)), objects)))
    return scenes, queue[starts[scenes] + passes % objects[scenes]] - starts[scenes]


def transmit(newest_first: Iterable[Experience], cap: int) -> tuple[Experience, dict[str, int]]:
    """Returns up to `cap` unique and valid dialogues, latest first, and counts those passed over.

    A valid dialogue repeats no question.
    """
    seen: set[bytes] = set()
    passed_over = Counter({"duplicates": 0, "with_repeated_questions": 0})
    parts = []
    for played in newest_first:
        kept = []
        for game in reversed(range(len(played.scenes))):
            questions, answers = played.questions[game], played.answers[game]
            if repeats_a_question(questions):
                passed_over["with_repeated_questions"] += 1
            elif (encoding := encode_dialogue(questions, answers)) in seen:
                passed_over["duplicates"] += 1
            else:
                seen.add(encoding)
                kept.append(game)
                if len(seen) == cap:
                    break
        parts.append([array[np.array(kept, int)] for array in played])
        if len(seen) == cap:
            break
    return Experience(*map(np.concatenate, zip(*parts, strict=True))), dict(passed_over)


def repeats_a_question(questions: np.ndarray) -> bool:
    """Returns whether one game's questions [N, L] hold the same question twice."""
    asked = [question.tobytes() for question in questions if question[0] != ABSENT]
    return len(set(asked)) < len(asked)


def encode_dialogue(questions: np.ndarray, answers: np.ndarray) -> bytes:
    """Returns the SHA-256 of a dialogue's tokens.

    As in the paper, the image and the target play no part.
    """
    asked = answers != ABSENT
    return hashlib.sha256(np.column_stack([questions[asked], answers[asked]]).tobytes()).digest()
