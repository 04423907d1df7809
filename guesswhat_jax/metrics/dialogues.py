"""How varied a Questioner's language is. The two diversities fall as the number of games grows."""

import re
from collections.abc import Sequence


def variety(dialogues: Sequence[Sequence[str]]) -> dict[str, float]:
    """Returns the mean turns, the share of games that repeat a question, and two diversities.

    Each dialogue is a list of questions. A diversity is the percentage of all questions, or of all
    tokens, that are distinct.
    """
    split = [[tuple(re.findall(r"\w+|\S", text.lower())) for text in texts] for texts in dialogues]
    questions = [question for dialogue in split for question in dialogue]
    tokens = [token for question in questions for token in question]
    return {
        "mean_turns": len(questions) / len(dialogues),
        "games_with_a_repeated_question": percent([len(set(d)) < len(d) for d in split]),
        "question_diversity": 100 * len(set(questions)) / max(len(questions), 1),
        "lexical_diversity": 100 * len(set(tokens)) / max(len(tokens), 1),
    }


def percent(flags: Sequence[bool]) -> float:
    """Returns the percentage of flags that are true, or 0 if there are none."""
    return 100 * sum(flags) / max(len(flags), 1)
