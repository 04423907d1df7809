"""Games as examples for a causal Questioner, which learns all of a dialogue's turns at once."""

import numpy as np

from guesswhat_jax.batches.vlp_games import VlpGames, whole_dialogues
from input_pipeline.feed import Examples


class CausalGames(VlpGames):
    """Every example is a whole game."""

    def asking(self, generator_loss: str = "all_positions") -> Examples:
        """Returns each dialogue after its image's detections, without its candidates."""
        limit = self.model.max_turns
        examples = whole_dialogues(self.detections, self.rows, self.dialogues, limit)
        return examples.adding(finished=self.finished)

    def whole(self) -> Examples:
        """Returns each dialogue with its candidates and target too, for both objectives."""
        return self.guessing().adding(finished=self.finished)

    def asked_games(self) -> np.ndarray:
        return np.arange(len(self.games))

    def asked_tokens(self) -> np.ndarray:
        return np.bincount(self.asked[0], super().asked_tokens(), len(self.games)).astype(int)
