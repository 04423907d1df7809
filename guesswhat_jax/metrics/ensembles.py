"""How an ensemble's members agree and what they are unsure of (ensembles paper, section 4).

`members` holds probabilities [games, members, candidates], with zeros at padding.
"""

from itertools import combinations, islice
from typing import Any

import numpy as np

_MOST_SUBSETS = 100


def uncertainties(members: np.ndarray, candidates: np.ndarray) -> dict[str, np.ndarray]:
    """Returns each game's total, data and model uncertainty.

    `candidates` counts each game's. Entropies have that number as their base, so they lie in [0,
    1].
    """
    base = np.log(np.maximum(candidates, 2))
    total, data = _entropy(members.mean(1)) / base, _entropy(members).mean(1) / base
    return {
        "total_uncertainty": total,
        "data_uncertainty": data,
        "model_uncertainty": np.maximum(total - data, 0),
    }


def fleiss_kappa(guesses: np.ndarray) -> float | None:
    """Returns Fleiss' kappa of guesses [games, members], with candidate places as categories.

    It is None if every guess is the same place, which leaves no room for agreement beyond chance.
    """
    raters = guesses.shape[1]
    agreement = ((guesses[:, :, None] == guesses[:, None]).sum((1, 2)).mean() - raters) / (
        raters * (raters - 1)
    )
    by_chance = np.square(np.bincount(guesses.ravel()) / guesses.size).sum()
    return float((agreement - by_chance) / (1 - by_chance)) if by_chance < 1 else None


def agreement(members: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
    """Returns the members' own accuracies, their kappa, and the accuracy by ensemble size."""
    guesses = members.argmax(2)
    accuracies = 100 * (guesses == targets[:, None]).mean(0)
    return {
        "member_accuracies": accuracies.tolist(),
        "members_mean": float(accuracies.mean()),
        "members_std": float(accuracies.std(ddof=1)),
        "kappa": fleiss_kappa(guesses),
        "accuracy_by_size": accuracy_by_size(members, targets),
    }


def accuracy_by_size(members: np.ndarray, targets: np.ndarray) -> dict[int, float]:
    """Returns the mean accuracy of the ensembles of each size that the members can form.

    It takes every subset for up to 8 members, and beyond that the first 100 of each size.
    """

    def accuracy(subset: tuple[int, ...]) -> float:
        return 100 * np.mean(members[:, subset].mean(1).argmax(1) == targets)

    everyone = range(members.shape[1])
    return {
        size: float(
            np.mean(list(map(accuracy, islice(combinations(everyone, size), _MOST_SUBSETS))))
        )
        for size in range(1, len(everyone) + 1)
    }


def mean_uncertainties(
    per_game: dict[str, np.ndarray], hits: np.ndarray, candidates: np.ndarray
) -> dict[str, Any]:
    """Returns the mean uncertainties of all, successful and failed games.

    The same is given for each number of candidates. Groups without games are left out.
    """

    def by_outcome(chosen: np.ndarray) -> dict[str, Any]:
        groups = {"all": chosen, "successful": chosen & hits, "failed": chosen & ~hits}
        return {
            outcome: {"count": int(games.sum())}
            | {name: float(values[games].mean()) for name, values in per_game.items()}
            for outcome, games in groups.items()
            if games.any()
        }

    by_candidates = {int(count): by_outcome(candidates == count) for count in np.unique(candidates)}
    return by_outcome(np.ones_like(hits)) | {"by_candidates": by_candidates}


def _entropy(probabilities: np.ndarray) -> np.ndarray:
    probabilities = probabilities.astype(float)
    return -(probabilities * np.log(np.where(probabilities > 0, probabilities, 1))).sum(-1)
