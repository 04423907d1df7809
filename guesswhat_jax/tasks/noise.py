"""Training noise that prepares a guesser for other people's dialogues. The papers use none."""

import dataclasses

import jax
import jax.numpy as jnp

from guesswhat_jax.models.config import ABSENT, NO, NOT_APPLICABLE, YES


@dataclasses.dataclass(frozen=True)
class Noise:
    """The rates at which words and answers are corrupted in training. By default, none are."""

    unknown_words: float = 0.0  # The share of tokens that become [UNK].
    decided_answers: float = 0.0  # The share of N/A that becomes Yes or No: people see the pixels.
    flipped_answers: float = 0.0  # The share of Yes and No that is wrong.

    def on_words(self, tokens: jax.Array, unknown: int, key: jax.Array) -> jax.Array:
        """Returns the tokens with a random share replaced by the id `unknown`. Padding is kept."""
        if not self.unknown_words:
            return tokens
        lost = jax.random.bernoulli(key, self.unknown_words, tokens.shape)
        return jnp.where(lost & (tokens != ABSENT), unknown, tokens)

    def on_answers(self, answers: jax.Array, key: jax.Array) -> jax.Array:
        """Returns the answers with some Yes and No swapped, and some N/A turned into either."""
        roll, coin = jax.random.uniform(key, (2, *answers.shape))
        flipped = ((answers == YES) | (answers == NO)) & (roll < self.flipped_answers)
        decided = (answers == NOT_APPLICABLE) & (roll < self.decided_answers)
        answers = jnp.where(flipped, YES + NO - answers, answers)
        return jnp.where(decided, jnp.where(coin < 0.5, YES, NO), answers)
