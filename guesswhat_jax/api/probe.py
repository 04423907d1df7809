"""The attribute probe: which of its target's attributes a dialogue's state reveals."""

from pathlib import Path

import numpy as np

from guesswhat_jax.api.curriculum import one_objective_steps
from guesswhat_jax.api.examples import EncodedGames, predict
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.scoring import Scored
from guesswhat_jax.errors import UsageError
from guesswhat_jax.metrics.attributes import THRESHOLD, example_f1, f1_scores
from guesswhat_jax.tasks.task import Params
from guesswhat_jax.training.inference import Predictor
from guesswhat_jax.training.loop import Steps
from input_pipeline.dataset import Dataset
from input_pipeline.feed import Arrays, Examples
from input_pipeline.readers.attributes import label_targets, open_attributes
from input_pipeline.readers.games import select
from input_pipeline.records import Game, written_id


class LabelledGames:
    """A split's successful games whose targets have labels."""

    def __init__(self, run: Run, dataset: Dataset, path: Path, split: str) -> None:
        self.attributes = open_attributes(path)
        if self.attributes.names != run.record["outputs"]:
            raise UsageError(f"{path} has other attributes than {run.folder} was trained on")
        successful, filtered = select(dataset.games(split), ["success"])
        self.games, self.labels = label_targets(self.attributes, successful, split)
        if not self.games:
            raise UsageError(f"{path} labels no target of the successful {split} games")
        self.counts = filtered | {"targets_without_labels": len(successful) - len(self.games)}
        self._encoded = EncodedGames(self.games, run, run.regions(dataset.folder), dataset.folder)
        self._states: np.ndarray | None = None

    def examples(self, predictor: Predictor) -> Examples:
        """The encoder is frozen, so the first call's states serve every later one."""
        if self._states is None:
            self._states = predict(predictor, "state", self._encoded.guessing())[:, 0]
        states, ones = self._states, np.ones(len(self.games), int)

        def gather(rows: np.ndarray, width: int) -> Arrays:
            return {"state": states[rows], "labels": self.labels[rows]}

        return Examples(ones, ones, gather)

    def probabilities(self, predictor: Predictor) -> np.ndarray:
        return np.exp(predict(predictor, "attributes", self.examples(predictor))[:, 0])


class ProbeLesson:
    def __init__(self, run: Run, dataset: Dataset) -> None:
        self._run, path = run, Path(run.config.attributes)
        self._train, self._valid = (
            LabelledGames(run, dataset, path, s) for s in ("train", "valid")
        )
        self.examples_per_epoch = len(self._train.games)
        self.summary = {"games": self.examples_per_epoch, **self._train.counts}

    def steps(self, seeds: range, start: int, stop: int, params: Params) -> Steps:
        examples = self._train.examples(self._run.training_predictor(params))
        return one_objective_steps(self._run.config, "attributes", examples, seeds, start, stop)

    def validate(self, params: Params) -> dict[str, np.ndarray]:
        probabilities = self._valid.probabilities(self._run.training_predictor(params))
        columns = next(iter(self._valid.attributes.sets.values()))
        f1 = example_f1(probabilities[:, columns], self._valid.labels[:, columns]).mean(
            keepdims=True
        )
        return {"f1": f1, "score": f1}


def score_attributes(predictor: Predictor, labelled: LabelledGames) -> Scored:
    probabilities, attributes = labelled.probabilities(predictor), labelled.attributes
    sets = {
        name: f1_scores(probabilities[:, columns], labelled.labels[:, columns])
        for name, columns in attributes.sets.items()
    }
    predictions = [
        {
            "game_id": written_id(game.id),
            "target_id": written_id(game.scene.objects[game.target].id),
            "attributes": [attributes.names[column] for column in np.flatnonzero(row > THRESHOLD)],
        }
        for game, row in zip(labelled.games, probabilities, strict=True)
    ]
    return Scored({"task": "probe", "count": len(predictions), "sets": sets}, predictions)


def probed_attributes(run: Run, game: Game) -> list[str]:
    """Of the target, from one dialogue."""
    predictor, ones = run.predictor(), np.ones(1, int)
    encoded = EncodedGames([game], run, run.regions(), run.folder)
    states = predict(predictor, "state", encoded.guessing())[:, 0]
    examples = Examples(ones, ones, lambda rows, _: {"state": states[rows]})
    likely = np.exp(predict(predictor, "attributes", examples)[0, 0]) > THRESHOLD
    return [run.record["outputs"][column] for column in np.flatnonzero(likely)]
