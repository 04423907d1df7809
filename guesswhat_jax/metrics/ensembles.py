"""How an ensemble's members agree and what they are unsure of (ensembles paper, section 4).

`members` holds probabilities [games, members, candidates], with zeros at padding.
"""

from itertools import combinations, islice
from typing import Any

import numpy as np

_MOST_SUBSETS = 100


def uncertainties(members: np.ndarray, candidates: np.ndarray) -> dict[str, np.ndarray]:
    """Per game. Entropies have the number of candidates as their base, so they lie in [0, 1]."""
    base = np.log(np.maximum(candidates, 2))
    total, data = _entropy(members.mean(1)) / base, _entropy(members).mean(1) / base
    return {
        "total_uncertainty": total,
        "data_uncertainty": data,
        "model_uncertainty": np.maximum(total - data, 0),
    }


def fleiss_kappa(guesses: np.ndarray) -> float | None:
    """From [games, members], with places in the candidate list as the categories.

    None if every guess is the same place, which leaves no room for agreement beyond chance.
    """
    raters = guesses.shape[1]
    agreement = ((guesses[:, :, None] == guesses[:, None]).sum((1, 2)).mean() - raters) / (
        raters * (raters - 1)
    )
    by_chance = np.square(np.bincount(guesses.ravel()) / guesses.size).sum()
    return float((agreement - by_chance) / (1 - by_chance)) if by_chance < 1 else None


def agreement(members: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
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
    """The mean over the subsets of each size: all of them up to 8 members, then the first 100."""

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
