"""The stand-alone guesser's one objective, "guess"."""

import dataclasses

import jax
from flax import nnx

from guesswhat_jax.models.batches import GuesserBatch
from guesswhat_jax.models.guesser import Guesser, GuesserConfig
from guesswhat_jax.tasks.task import Loss, cross_entropy


@dataclasses.dataclass(frozen=True)
class GuesserTask:
    """The task of picking the target among the candidates, given a finished dialogue."""

    config: GuesserConfig

    def build(self, rngs: nnx.Rngs) -> Guesser:
        """Returns a guesser with random weights."""
        return Guesser(self.config, rngs)

    def loss(
        self, model: Guesser, objective: str, batch: GuesserBatch, length: int, key: jax.Array
    ) -> Loss:
        """Returns the cross-entropy of the targets among the candidates."""
        return cross_entropy(model.candidate_logits(batch, length, key), batch["target"])

    def predict(
        self, model: Guesser, objective: str, batch: GuesserBatch, length: int
    ) -> jax.Array:
        """Returns the log-probabilities [B, C] of the candidates."""
        return jax.nn.log_softmax(model.candidate_logits(batch, length))
