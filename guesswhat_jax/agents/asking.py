"""A policy's questions in words, with any that repeats an earlier one replaced."""

import re
from collections.abc import Sequence

import numpy as np

from guesswhat_jax.gameplay.decoding import Decoding
from guesswhat_jax.gameplay.games import View
from guesswhat_jax.gameplay.policy import Policy
from input_pipeline.records import Game

_OTHER_DRAFTS = Decoding("nucleus", samples=8, may_stop=False)


def next_questions(
    policy: Policy, view: View, games: Sequence[Game], may_repeat: bool
) -> list[str | None]:
    """Returns each game's next question, or None if it is time to guess.

    A repeat gives way to the first new one among a few samples, or to None if they have none.
    """
    decode = policy.tokenizer.decode
    asked = [None if each[0] == policy.stop else decode(each) for each in policy.ask(view).chosen]
    repeats = [n for n, text in enumerate(asked) if text and _was_asked(text, games[n])]
    if repeats and not may_repeat:
        others = policy.drafts(view.only(np.array(repeats)), _OTHER_DRAFTS).chosen
        for number, drafts in zip(repeats, others, strict=True):
            new = (text for text in map(decode, drafts) if not _was_asked(text, games[number]))
            asked[number] = next(new, None)
    return asked


def _was_asked(question: str, game: Game) -> bool:
    return _words(question) in (_words(turn.question) for turn in game.turns)


def _words(question: str) -> list[str]:
    return re.findall(r"\w+", question.casefold())
