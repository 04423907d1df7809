"""The Questioner's two objectives: "guess" the target, and "ask" the next question."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.models.batches import PAIR_LABELS, Batch, room_of_a_pair
from guesswhat_jax.models.config import ABSENT, ModelConfig, Tokens
from guesswhat_jax.models.packing import pack, paired
from guesswhat_jax.models.vlp.questioner import Predicting, Questioner, question_labels
from guesswhat_jax.tasks.noise import Noise
from guesswhat_jax.tasks.task import Loss, cross_entropy, label_log_probabilities

MOST_MASKED = 3  # Of a question's tokens, in VLP's recipe.
_REPEAT_WEIGHT = 2  # Most repeats are unlikely already, so the few others must count for more.


@dataclasses.dataclass(frozen=True)
class QuestionerTask:
    """The task of guessing the target and of asking the next question, with one model."""

    config: ModelConfig
    noise: Noise = dataclasses.field(default_factory=Noise)
    generator_loss: str = "all_positions"

    def build(self, rngs: nnx.Rngs) -> Questioner:
        """Returns a Questioner with random weights."""
        return Questioner(self.config, rngs)

    def loss(
        self, model: Questioner, objective: str, batch: Any, length: int, key: jax.Array
    ) -> Loss:
        """Returns the cross-entropy of the targets for "guess", or of question tokens for "ask".

        Noise applies only to "guess". Unless `generator_loss` is "all_positions", "ask" scores only
        the few tokens that `mask_randomly` chooses.
        """
        if objective == "repeat":
            return self.repeat_loss(model, batch, length)
        ids = self.config.tokens
        dropout_key, word_key, answer_key = jax.random.split(key, 3)
        if objective == "guess":
            noisy = self.with_noise(batch, word_key, answer_key)
            logits = model.candidate_logits(noisy, length, dropout_key)
            return cross_entropy(logits, batch["target"])
        labels = question_labels(ids, batch["question"])
        if self.generator_loss == "all_positions":
            return token_loss(
                model, model.question_states(batch, length, dropout_key), labels, batch
            )
        corrupted, chosen = mask_randomly(ids, labels, word_key)
        masked = model.masked_question_states(batch, corrupted, length, dropout_key)
        return token_loss(model, masked, jnp.where(chosen, labels, ABSENT), batch)

    def repeat_loss(self, model: Any, batch: Any, length: int) -> Loss:
        """Returns the unlikelihood (Welleck et al., 2020) of each question that repeats another."""
        written, is_repeat = self.questions_written(model, batch, length)
        unlikelihood = -jnp.log1p(-jnp.exp(jnp.minimum(written, -1e-3)))
        return Loss(_REPEAT_WEIGHT * (unlikelihood * is_repeat).sum(), jnp.float32(len(written)))

    def questions_written(self, model: Any, batch: Any, length: int) -> tuple[jax.Array, jax.Array]:
        """Returns each whole question's log-probability, and whether its history holds it."""
        is_repeat = (batch["questions"] == batch["question"][:, None]).all(2).any(1)
        return self.predict(model, "ask", batch, length).sum(1), is_repeat

    def with_noise(self, batch: Any, word_key: jax.Array, answer_key: jax.Array) -> Any:
        """Returns the batch with its dialogues as the guesser is to see them in training."""
        return batch | {
            "questions": self.noise.on_words(batch["questions"], self.config.tokens.unk, word_key),
            "answers": self.noise.on_answers(batch["answers"], answer_key),
        }

    def predict(self, model: Questioner, objective: str, batch: Any, length: int) -> jax.Array:
        """Returns log-probabilities: [B, C] of the candidates for "guess", or [B, L] for "ask".

        Those for "ask" are of each true token, and 0 at padding.
        """
        if objective == "guess":
            return jax.nn.log_softmax(model.candidate_logits(batch, length))
        labels = question_labels(self.config.tokens, batch["question"])
        return label_log_probabilities(model.question_logits(batch, length), labels)


def token_loss(model: Questioner, words: Predicting, labels: jax.Array, batch: Batch) -> Loss:
    """Returns the cross-entropy of the labels [B, K]. Pairs get logits only where there is one."""
    if room := room_of_a_pair(batch, PAIR_LABELS):
        packing = pack(paired(labels != ABSENT), room)
        words, labels = jax.tree.map(lambda each: packing.take(paired(each)), (words, labels))
        labels = jnp.where(packing.filled, labels, ABSENT)
    return cross_entropy(model.token_logits(*words), labels)


def mask_randomly(ids: Tokens, labels: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the labels [B, L] corrupted by VLP's recipe, and which tokens were chosen.

    It chooses 15% of each question's tokens, from one to three. Of those, 80% are masked, 10% are
    replaced by a random word piece, and the rest are kept.
    """
    order_key, roll_key, word_key = jax.random.split(key, 3)
    real = labels != ABSENT
    count = jnp.clip(jnp.round(0.15 * real.sum(1, keepdims=True)), 1, MOST_MASKED)
    priority = jnp.where(real, jax.random.uniform(order_key, labels.shape), 2)
    chosen = priority.argsort(1).argsort(1) < count
    roll = jax.random.uniform(roll_key, labels.shape)
    other_words = jax.random.randint(word_key, labels.shape, 0, ids.wordpieces)
    replaced = jnp.where(roll < 0.8, ids.mask, jnp.where(roll < 0.9, other_words, labels))
    return jnp.where(chosen, replaced, labels), chosen
