"""What a guesser scores without the dialogue."""

from collections.abc import Sequence

import numpy as np


def guessing_baselines(
    categories: Sequence[Sequence[str]], targets: Sequence[int]
) -> dict[str, float]:
    """Returns the expected accuracy of a random pick, among all candidates and among similar ones.

    Similar ones are those in the target's category. `categories` names each game's candidates.
    """
    alike = [names.count(names[target]) for names, target in zip(categories, targets, strict=True)]
    return {
        "chance": float(np.mean([100 / len(names) for names in categories])),
        "category_baseline": float(np.mean(100 / np.array(alike))),
    }
