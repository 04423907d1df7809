"""A belief about the target by Bayes' rule, from the answers that each candidate would get.

Every candidate starts equally likely, and each answer counts once.
"""

import numpy as np

# The chance that a player says Yes, No or N/A (columns) where a model has that answer (rows).
# People make slips, and they see what a model calls N/A. They say N/A whatever the target is.
HEARD = np.array([[0.97, 0.01, 0.02], [0.01, 0.97, 0.02], [0.49, 0.49, 0.02]])


def posterior(
    counts: np.ndarray,
    games: np.ndarray,
    questions: np.ndarray,
    answers: np.ndarray,
    foreseen: np.ndarray,
) -> np.ndarray:
    """Returns the log-probabilities [G, C] of the candidates, of which the games have `counts`.

    Each turn has its game [Q], its question's tokens [Q, L], its answer [Q], and a model's
    probabilities [Q, C, 3] of the answers. A turn that repeats an earlier one adds nothing.
    """
    _, turns = np.unique(np.column_stack([games, questions, answers]), axis=0, return_index=True)
    present = np.arange(foreseen.shape[1]) < counts[:, None]
    likelihoods = (foreseen[turns] @ HEARD)[np.arange(len(turns)), :, answers[turns]]
    belief = np.where(present, 0, -np.inf)
    np.add.at(belief, games[turns], np.log(np.where(present[games[turns]], likelihoods, 1)))
    return belief - np.logaddexp.reduce(belief, axis=1, keepdims=True)


def expected_information(belief: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Returns the information in nats that a question's answer is expected to give.

    It takes a belief [..., C] and each candidate's answer probabilities [..., C, 3].
    """

    def entropy(probabilities: np.ndarray) -> np.ndarray:
        return -(probabilities * np.log(np.maximum(probabilities, 1e-30))).sum(-1)

    return entropy((belief[..., None] * answers).sum(-2)) - (belief * entropy(answers)).sum(-1)


def most_information(belief: np.ndarray) -> np.ndarray:
    """Returns the gain of a question that splits a belief [G, C] as evenly as its peak allows."""
    peak = np.maximum(belief.max(1), 0.5)
    return expected_information(np.stack([peak, 1 - peak], axis=1), HEARD[:2])
