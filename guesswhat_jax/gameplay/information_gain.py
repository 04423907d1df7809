"""A Questioner that asks whichever of several drafts should tell it most.

The papers have no such policy. It foresees answers with an answer model of its own.
"""

import numpy as np

from guesswhat_jax.gameplay.decoding import Decoding
from guesswhat_jax.gameplay.foresight import Foresight
from guesswhat_jax.gameplay.games import Choices, View
from guesswhat_jax.gameplay.policy import Nucleus, Policy
from guesswhat_jax.metrics.ties import MARGIN
from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.settings.setting import positive

# In nats. Paraphrases gain nearly the same, and the first is asked, so rounding cannot choose.
_AS_GOOD = 0.01


class InformationGain(Policy):
    """A policy that samples several drafts each turn, and asks the most informative."""

    settings = Nucleus.settings | {
        "drafts": positive(8, most=256),
        "confidence": positive(0.99, most=1),
    }
    needs_answer_model = True
    _foresight: Foresight | None = None

    def ask(self, view: View) -> Choices:
        """Returns each game's most informative draft [G, L], or [STOP] to end the game.

        It stops once it believes enough in one candidate, or if every draft was asked before.
        """
        belief, confidence = np.exp(self.believe(view)[:, 0]), self.options["confidence"]
        questions = np.full_like(view.questions[:, 0], ABSENT)
        questions[:, 0] = self.stop
        ties = np.abs(belief.max(1) - confidence) < MARGIN
        if len(unsure := np.flatnonzero(belief.max(1) < confidence)):
            best = self._best_drafts(view.only(unsure), belief[unsure])
            questions[unsure], ties[unsure] = best.chosen, best.tied | ties[unsure]
        return Choices(questions, ties)

    def believe(self, view: View) -> np.ndarray:
        """Returns the log-probabilities [G, 1, C] of the candidates, with the members pooled.

        They are the guesser's belief, times the answer model's likelihood of the answers so far.
        """
        members = super().believe(view)
        belief = np.logaddexp.reduce(members, axis=1)
        games, turns = np.nonzero(view.answers != ABSENT)
        asked, foresight = (view.scenes[games], view.questions[games, turns]), self._foresee(view)
        foreseen = foresight.answers(*asked, belief.shape[1])
        foresight.keep_only(*asked)
        likelihoods = foreseen[np.arange(len(games)), :, view.answers[games, turns]]
        np.add.at(belief, games, np.log(likelihoods))
        return (belief - np.logaddexp.reduce(belief, axis=1, keepdims=True))[:, None]

    def _best_drafts(self, view: View, belief: np.ndarray) -> Choices:
        decoding = Decoding("nucleus", self.options["top_p"], self.options["drafts"], False)
        drafts, ties = self.drafts(view, decoding)
        asked = (drafts[:, :, None] == view.questions[:, None]).all(3).any(2)
        drafted = np.tril((drafts[:, :, None] == drafts[:, None]).all(3), -1).any(2)
        new = games, _ = np.nonzero(~asked & ~drafted)
        foreseen = self._foresee(view).answers(view.scenes[games], drafts[new], belief.shape[1])
        gains = np.full(asked.shape, -np.inf)
        gains[new] = expected_information(belief[games], foreseen)

        good_enough = gains.max(1, keepdims=True) - _AS_GOOD
        best = drafts[np.arange(len(drafts)), (gains >= good_enough).argmax(1)]
        close = (gains > good_enough - MARGIN) & (gains < good_enough + MARGIN)
        only_repeats = np.isneginf(gains).all(1)
        best[only_repeats], best[only_repeats, 0] = ABSENT, self.stop
        return Choices(best, ties | close.any(1))

    def _foresee(self, view: View) -> Foresight:
        if not self._foresight or self._foresight.candidates is not view.candidates:
            self._foresight = Foresight(self.answer_model, view.candidates)
        return self._foresight


def expected_information(belief: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Returns the information in nats that a question's answer is expected to give.

    It takes a belief [..., C] and each candidate's answer probabilities [..., C, 3].
    """

    def entropy(probabilities: np.ndarray) -> np.ndarray:
        return -(probabilities * np.log(np.maximum(probabilities, 1e-30))).sum(-1)

    return entropy((belief[..., None] * answers).sum(-2)) - (belief * entropy(answers)).sum(-1)
