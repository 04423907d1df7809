"""Checks a person's question before it costs them a turn."""

import re
from typing import Any

from guesswhat_jax.errors import UsageError
from input_pipeline.errors import RecordError
from input_pipeline.readers.games import parse_question
from input_pipeline.records import Scene

_MOST_CHARACTERS = 300
_BOX_NUMBER = re.compile(
    r"(#|\b(number|num|no\.?|nr\.?|box|object|item)\s*)\d|^(is it|it is)?\W*\d+\W*$", re.IGNORECASE
)


class StrangeWordsError(UsageError):
    """The Oracle does not know some words. The person may ask all the same."""


def checked_question(typed: object) -> str:
    """Returns it with a question mark, and refuses what no Oracle could answer."""
    try:
        question = parse_question({"question": typed})
    except RecordError:
        raise UsageError("Type a question") from None
    if len(question) > _MOST_CHARACTERS + 1:
        raise UsageError(f"A question may have at most {_MOST_CHARACTERS} characters")
    if _BOX_NUMBER.search(question):
        raise UsageError(
            "The Oracle cannot see the numbers. To guess an object, pick it from the list"
        )
    if not any(map(str.isalpha, question)):
        raise UsageError("Ask in words, such as about the object's kind or its place")
    return question


def require_known_words(question: str, scene: Scene, tokenizer: Any) -> None:
    """Refuses words that the Oracle's vocabulary lacks, but for those of the scene's labels."""
    of_labels = set(" ".join(scene.labels).split())
    if strange := [word for word in tokenizer.strange_words(question) if word not in of_labels]:
        words = ", ".join(f"“{word}”" for word in strange[:5])
        raise StrangeWordsError(
            f"The Oracle does not know {words}, so its answer would mean little"
        )
