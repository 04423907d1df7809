"""Visual question answering's one objective, "answer"."""

import dataclasses

from flax import nnx

from guesswhat_jax.models.vlp.vqa import Vqa
from guesswhat_jax.tasks.oracle import OracleTask


@dataclasses.dataclass(frozen=True)
class VqaTask(OracleTask):
    """Learns as the Oracle does, with other answers and no target."""

    answers: int = 0

    def build(self, rngs: nnx.Rngs) -> Vqa:
        return Vqa(self.config, self.answers, rngs)
