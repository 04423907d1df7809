"""The listener's objectives: a scripted "lesson" about all candidates, and a person's "answer"."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.models.config import ABSENT, YES
from guesswhat_jax.models.layers import IMPOSSIBLE, take_rows
from guesswhat_jax.models.listener import Listener, ListenerConfig
from guesswhat_jax.tasks.task import Loss, cross_entropy

_UNANSWERED = 0.02  # The share of N/A among people's answers in GuessWhat?!.
_USUAL_CANDIDATES = 4  # A lesson's loss is summed over its candidates, and divided by this.


@dataclasses.dataclass(frozen=True)
class ListenerTask:
    """The task of answering one question about every candidate."""

    config: ListenerConfig

    def build(self, rngs: nnx.Rngs) -> Listener:
        """Returns a listener with random weights."""
        return Listener(self.config, rngs)

    def loss(
        self, model: Listener, objective: str, batch: Any, length: int, key: jax.Array
    ) -> Loss:
        """Returns the cross-entropy of a lesson's chances, or of a person's answer.

        A person's Yes is also evidence for its target over the other candidates. A No is not:
        people ask what is nearly true, so it would learn that nothing else ever gets a No.
        """
        found = jax.nn.log_softmax(model.answer_logits_by_candidate(batch, length, key))
        if objective == "lesson":
            yes, decided = batch["chances"], 1 - _UNANSWERED
            wanted = jnp.stack([decided * yes, decided * (1 - yes), 0 * yes + _UNANSWERED], -1)
            total = -((wanted * found).sum(2) * batch["present"]).sum() / _USUAL_CANDIDATES
            return Loss(total, jnp.float32(len(yes)))
        answering = cross_entropy(_of_the_target(found, batch), batch["answer"])
        targets = jnp.where(batch["answer"] == YES, batch["target"], ABSENT)
        guessing = cross_entropy(jnp.where(batch["present"], found[..., YES], IMPOSSIBLE), targets)
        return Loss(answering.total + guessing.total, answering.weight)

    def predict(self, model: Listener, objective: str, batch: Any, length: int) -> jax.Array:
        """Returns log-probabilities of the answers: [B, 3], or for "foresee" [B, 3, C]."""
        found = jax.nn.log_softmax(model.answer_logits_by_candidate(batch, length))
        return found.mT if objective == "foresee" else _of_the_target(found, batch)


def _of_the_target(found: jax.Array, batch: Any) -> jax.Array:
    return take_rows(found, batch["target"])
