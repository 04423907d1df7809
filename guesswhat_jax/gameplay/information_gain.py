"""A Questioner that asks whichever of several drafts should tell it most.

The papers have no such policy. It foresees answers with an answer model of its own. That model's
encoder does not depend on the target, so one pass gives a question's answer for every candidate.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from guesswhat_jax.gameplay.decoding import Decoding
from guesswhat_jax.gameplay.games import Arrays, Choices, View, gather_regions
from guesswhat_jax.gameplay.policy import Nucleus, Policy
from guesswhat_jax.metrics.ties import MARGIN
from guesswhat_jax.models.batches import Batch
from guesswhat_jax.models.config import ABSENT, ANSWER_WORDS
from guesswhat_jax.models.layers import IMPOSSIBLE
from guesswhat_jax.models.vlp.layout import sequence_length
from guesswhat_jax.settings.setting import positive
from guesswhat_jax.tasks.task import Params, Task, bind

_SURPRISE = 0.02  # The share of answers taken to be random, so that one cannot rule a target out.
# In nats. Paraphrases gain nearly the same, and the first is asked, so rounding cannot choose.
_AS_GOOD = 0.01


class InformationGain(Policy):
    """A policy that samples several drafts each turn, and asks the most informative."""

    settings = Nucleus.settings | {
        "drafts": positive(8, most=256),
        "confidence": positive(0.99, most=1),
    }
    needs_answer_model = True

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
        questions, answers = view.questions[games, turns], view.answers[games, turns]

        def gather(rows: np.ndarray, length: int) -> Arrays:
            regions = gather_regions(view.candidates, view.scenes[games[rows]], length)
            return regions | {"question": questions[rows], "answer": answers[rows]}

        if len(games):
            function = functools.partial(_log_likelihood, self.answer_model.task)
            lengths = _lengths(view, games, questions[:, None])
            likelihoods = self.answer_model.run(function, lengths, gather)
            width = min(belief.shape[1], likelihoods.shape[1])  # Beyond it, both are padding.
            np.add.at(belief[:, :width], games, likelihoods[:, :width])
        return (belief - np.logaddexp.reduce(belief, axis=1, keepdims=True))[:, None]

    def _best_drafts(self, view: View, belief: np.ndarray) -> Choices:
        decoding = Decoding("nucleus", self.options["top_p"], self.options["drafts"], False)
        drafts, ties = self.drafts(view, decoding)
        games = np.arange(len(drafts))

        def gather(rows: np.ndarray, length: int) -> Arrays:
            regions = gather_regions(view.candidates, view.scenes[rows], length)
            padded = np.pad(belief[rows], [(0, 0), (0, length)])[:, : regions["present"].shape[1]]
            return regions | view.dialogues(rows) | {"drafts": drafts[rows], "belief": padded}

        function = functools.partial(_gains, self.answer_model.task)
        weigher = self.answer_model.with_rows_of(drafts.shape[1])
        gains = weigher.run(function, _lengths(view, games, drafts), gather)
        good_enough = gains.max(1, keepdims=True) - _AS_GOOD
        best = drafts[games, (gains >= good_enough).argmax(1)]
        close = (gains > good_enough - MARGIN) & (gains < good_enough + MARGIN)
        only_repeats = np.isneginf(gains).all(1)
        best[only_repeats], best[only_repeats, 0] = ABSENT, self.stop
        return Choices(best, ties | close.any(1))


def expected_information(belief: jax.Array, answers: jax.Array) -> jax.Array:
    """Returns the information in nats that a question's answer is expected to give.

    It takes a belief [..., C] and each candidate's answer probabilities [..., C, 3].
    """

    def entropy(probabilities: jax.Array) -> jax.Array:
        return jax.scipy.special.entr(probabilities).sum(-1)

    return entropy((belief[..., None] * answers).sum(-2)) - (belief * entropy(answers)).sum(-1)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _gains(task: Task, length: int, params: Params, batch: Batch) -> jax.Array:
    """[B, samples], and -inf for a draft that repeats a question or an earlier draft."""
    drafts = batch["drafts"]

    def gain(question: jax.Array) -> jax.Array:
        answers = _foresee(task, length, params, {**batch, "question": question})
        return expected_information(batch["belief"], answers)

    asked = (drafts[:, :, None] == batch["questions"][:, None]).all(3).any(2)
    drafted = jnp.tril((drafts[:, :, None] == drafts[:, None]).all(3), -1).any(2)
    return jnp.where(asked | drafted, -jnp.inf, jax.vmap(gain, 1, 1)(drafts))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _log_likelihood(task: Task, length: int, params: Params, batch: Batch) -> jax.Array:
    answers = _foresee(task, length, params, batch)
    given = jnp.take_along_axis(answers, batch["answer"][:, None, None], axis=2)[..., 0]
    return jnp.where(batch["present"], jnp.log(given), IMPOSSIBLE)


def _foresee(task: Task, length: int, params: Params, batch: Batch) -> jax.Array:
    """[B, C, 3], as the mean of the members."""

    def member(params: Params) -> jax.Array:
        return jax.nn.softmax(bind(task, params).answer_logits_by_candidate(batch, length))

    return (1 - _SURPRISE) * jax.vmap(member)(params).mean(0) + _SURPRISE / len(ANSWER_WORDS)


def _lengths(view: View, games: np.ndarray, questions: np.ndarray) -> np.ndarray:
    """Returns the sequence lengths that fit the longest of each game's [G, K, L] questions."""
    words = (questions != ABSENT).sum(2).max(1)
    return sequence_length(view.candidates.counts[view.scenes[games]], words)
