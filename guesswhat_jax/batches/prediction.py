"""Runs a model over examples."""

import numpy as np

from guesswhat_jax.gameplay.games import region_width
from guesswhat_jax.models.batches import Batch
from guesswhat_jax.training.inference import Predictor, padded_length
from input_pipeline.feed import Examples


def predict(predictor: Predictor, objective: str, examples: Examples) -> np.ndarray:
    """Returns what the task predicts, usually log-probabilities, as [examples, members, K]."""

    def gather(rows: np.ndarray, length: int) -> Batch:
        # An LSTM's length says nothing of its regions.
        longest = int(examples.regions[examples.lengths <= length].max())
        width = region_width(examples.regions, max(length, padded_length(longest)))
        return examples.gather(rows, width)

    return predictor.for_at_most(len(examples)).predict(objective, examples.lengths, gather)
