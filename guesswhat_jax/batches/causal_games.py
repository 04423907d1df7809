"""Games as examples for a causal Questioner, which learns all of a dialogue's turns at once."""

import numpy as np

from guesswhat_jax.batches.vlp_games import VlpGames, whole_dialogues
from guesswhat_jax.models.batches import PAIR_LABELS, PAIR_SLOTS
from input_pipeline.feed import Examples


class CausalGames(VlpGames):
    """Every example is a whole game."""

    def asking(self, generator_loss: str = "all_positions") -> Examples:
        """Returns each dialogue after its image's detections, without its candidates."""
        limit = self.model.max_turns
        examples = whole_dialogues(self.detections, self.rows, self.dialogues, limit)
        return self._with_labels(examples)

    def whole(self) -> Examples:
        """Returns each dialogue with its candidates and target too, for both objectives."""
        return self._with_labels(self.guessing())

    def asked_games(self) -> np.ndarray:
        return np.arange(len(self.games))

    def asked_tokens(self) -> np.ndarray:
        return np.bincount(self.asked[0], super().asked_tokens(), len(self.games)).astype(int)

    def _with_labels(self, examples: Examples) -> Examples:
        room = {PAIR_SLOTS: examples.lengths, PAIR_LABELS: self.asked_tokens()}
        return examples.adding(finished=self.finished).in_pairs(room)
