"""The slips and chatter of people who type quickly."""

import random
import string

from input_pipeline.lessons.knowledge import read_table
from input_pipeline.scripted.phrasing import usually_first
from input_pipeline.scripted.question import split

_TYPOS, _OPENINGS = 0.07, 0.03


def as_typed(question: str, rng: random.Random) -> str:
    """Returns a question with its question mark, and now and then a typo or an opening word."""
    if rng.random() < _OPENINGS:
        opening = usually_first(split(read_table("wording")["openings"]), rng)
        question = f"{opening}{rng.choice((',', '', '...'))} {question}"
    if rng.random() < _TYPOS and len(question) > 3:
        question = with_a_typo(question, rng)
    return question + rng.choices(("?", "??", ".?", "!?"), (92, 5, 2, 1))[0]


def with_a_typo(text: str, rng: random.Random) -> str:
    """Returns the text with a character dropped, doubled, swapped with the next, or replaced."""
    place = rng.randrange(len(text) - 1)
    first, second = text[place], text[place + 1]
    slips = (
        second,
        first + first + second,
        second + first,
        rng.choice(string.ascii_lowercase) + second,
    )
    return text[:place] + rng.choices(slips, (4, 2, 3, 2))[0] + text[place + 2 :]
