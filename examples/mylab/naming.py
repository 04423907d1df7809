"""A stage that learns to name the target's category, from the scene and the dialogue."""

import dataclasses

import jax
import numpy as np
from flax import nnx

from guesswhat_jax.batches.prediction import predict
from guesswhat_jax.batches.vlp_games import VlpGames
from guesswhat_jax.metrics import intervals
from guesswhat_jax.models.batches import DialogueBatch
from guesswhat_jax.models.config import ModelConfig
from guesswhat_jax.models.layers import Mlp
from guesswhat_jax.models.vlp.encoder import Encoder
from guesswhat_jax.scoring.scored import Scored, classification
from guesswhat_jax.settings.setting import positive
from guesswhat_jax.stages.vlp import SIZE_OF_INIT_RUN, VlpStage
from guesswhat_jax.tasks.task import Loss, cross_entropy
from guesswhat_jax.training.inference import Predictor
from input_pipeline.feed import Examples


class NamingBatch(DialogueBatch):
    """A whole dialogue, and the category of its target."""

    category: jax.Array  # [B]


class Namer(nnx.Module):
    """One member's model. Its `encoder` can start from that of any other run."""

    def __init__(self, task: "NamingTask", rngs: nnx.Rngs) -> None:
        self.encoder = Encoder(task.config, rngs)
        self.head = Mlp(task.config, task.config.width, task.head_width, task.categories, rngs)

    def __call__(self, batch: NamingBatch, length: int, key: jax.Array | None = None) -> jax.Array:
        return self.head(self.encoder.states(batch, length, key)[:, 0]).astype("float32")


@dataclasses.dataclass(frozen=True)
class NamingTask:
    """The model, its loss and its predictions: all that the trainer needs."""

    config: ModelConfig
    head_width: int
    categories: int

    def build(self, rngs: nnx.Rngs) -> Namer:
        return Namer(self, rngs)

    def loss(
        self, model: Namer, name: str, batch: NamingBatch, length: int, key: jax.Array
    ) -> Loss:
        return cross_entropy(model(batch, length, key), batch["category"])

    def predict(self, model: Namer, name: str, batch: NamingBatch, length: int) -> jax.Array:
        return jax.nn.log_softmax(model(batch, length))


class NamingStage(VlpStage):
    """Joins that task to the games."""

    settings = VlpStage.settings | {"head_width": positive(64), "model.size": SIZE_OF_INIT_RUN}

    def build_task(self, training: bool) -> NamingTask:
        categories = len(self.run.record["labels"])
        return NamingTask(self.model_config(training), self.config.head_width, categories)

    def examples(self, games: VlpGames) -> dict[str, Examples]:
        return {"name": games.guessing().adding(category=self._categories(games))}

    def validate(self, predictor: Predictor, games: VlpGames) -> dict[str, np.ndarray]:
        predicted = predict(predictor, "name", games.guessing())
        return classification("name", predicted, self._categories(games))

    def score(self, predictor: Predictor, games: VlpGames) -> Scored:
        named = np.exp(predict(predictor, "name", games.guessing())).mean(1).argmax(1)
        labels = self.run.record["labels"]
        predictions = [
            {"game_id": game.id, "predicted": labels[n], "answer": game.scene.labels[game.target]}
            for game, n in zip(games.games, named, strict=True)
        ]
        return Scored(intervals.accuracy(named == self._categories(games)), predictions)

    def _categories(self, games: VlpGames) -> np.ndarray:
        """A category that training never saw is -1, which no prediction equals."""
        numbers = {label: number for number, label in enumerate(self.run.record["labels"])}
        return np.array([numbers.get(game.scene.labels[game.target], -1) for game in games.games])
