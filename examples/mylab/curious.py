"""A policy that never asks the same thing twice."""

import numpy as np

from guesswhat_jax.gameplay.decoding import Decoding
from guesswhat_jax.gameplay.games import Choices, View
from guesswhat_jax.gameplay.policy import Policy
from guesswhat_jax.settings.setting import positive


class Curious(Policy):
    """Samples a few questions, and asks the first that is new. If none is, it guesses."""

    settings = Policy.settings | {"tries": positive(4)}

    def ask(self, view: View) -> Choices:
        drafts, tied = self.drafts(view, Decoding("nucleus", samples=self.options["tries"]))
        is_new = ~(drafts[:, :, None] == view.questions[:, None]).all(3).any(2)  # [games, tries]
        questions = drafts[np.arange(len(drafts)), is_new.argmax(1)]
        questions[~is_new.any(1), 0] = self.stop
        return Choices(questions, tied)
