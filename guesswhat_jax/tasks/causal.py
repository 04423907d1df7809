"""The causal Questioner's objectives: "guess", "ask", or both from one pass as "dialogue"."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.models.layers import take_rows
from guesswhat_jax.models.vlp.causal import CausalQuestioner, next_token_labels
from guesswhat_jax.tasks.questioner import QuestionerTask, token_loss
from guesswhat_jax.tasks.task import Loss, cross_entropy, label_log_probabilities

# About what a dialogue has. Constants and not the batch's own counts, so that its parts add up.
_TURNS_PER_DIALOGUE, _TOKENS_PER_DIALOGUE = 5, 25


@dataclasses.dataclass(frozen=True)
class CausalTask(QuestionerTask):
    """An example is a whole dialogue. Guessing alone is as in `QuestionerTask`."""

    guesser_share: float = 0.5  # Of the loss of "dialogue".

    def build(self, rngs: nnx.Rngs) -> CausalQuestioner:
        """Returns a Questioner with random weights."""
        return CausalQuestioner(self.config, rngs)

    def loss(self, model: Any, objective: str, batch: Any, length: int, key: jax.Array) -> Loss:
        """Returns the cross-entropy of the targets, of all the questions' tokens, or of both."""
        if objective in ("guess", "repeat"):
            return super().loss(model, objective, batch, length, key)
        dropout_key, *noise_keys = jax.random.split(key, 3)
        shown = batch if objective == "ask" else self.with_noise(batch, *noise_keys)
        words, candidates = model.read_dialogue(shown, length, dropout_key)
        asking = token_loss(model, words, next_token_labels(self.config, batch, length)[0], batch)
        if objective == "ask":
            return asking
        guessing, share = cross_entropy(candidates.final, batch["target"]), self.guesser_share
        targets = jnp.where(batch["answers"] == ABSENT, ABSENT, batch["target"][:, None])
        tracking = cross_entropy(candidates.after_each_turn, targets)
        total = share * (guessing.total + tracking.total / _TURNS_PER_DIALOGUE)
        total += (1 - share) * asking.total / _TOKENS_PER_DIALOGUE
        return Loss(2 * total, guessing.weight)

    def questions_written(self, model: Any, batch: Any, length: int) -> tuple[jax.Array, jax.Array]:
        questions, tokens = batch["questions"], self.predict(model, "ask", batch, length)
        rows, turns, width = questions.shape
        same = jnp.tril((questions[:, :, None] == questions[:, None]).all(3), -1)
        by_turn = tokens[:, : turns * (width + 1)].reshape(rows, turns, -1).sum(2)
        return by_turn, same.any(2) & (batch["answers"] != ABSENT)

    def predict(self, model: Any, objective: str, batch: Any, length: int) -> jax.Array:
        """Returns log-probabilities: for "ask" of each true token of a dialogue, and else 0."""
        if objective == "guess":
            return super().predict(model, objective, batch, length)
        labels, places = next_token_labels(self.config, batch, length)
        words, _ = model.read_dialogue(batch, length)
        return take_rows(label_log_probabilities(model.token_logits(*words), labels), places)
