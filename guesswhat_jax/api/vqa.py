"""Visual question answering on TDIUC's files: examples, validation and scores."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from guesswhat_jax.api.curriculum import one_objective_steps
from guesswhat_jax.api.examples import SceneRegions, predict
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.scoring import Scored
from guesswhat_jax.api.selection import sample
from guesswhat_jax.api.vqa_questions import split_questions
from guesswhat_jax.errors import UsageError
from guesswhat_jax.metrics.ties import tied
from guesswhat_jax.metrics.vqa import vqa_scores
from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.models.vlp.layout import sequence_length
from guesswhat_jax.tasks.task import Params
from guesswhat_jax.training.inference import Predictor
from guesswhat_jax.training.loop import Steps
from input_pipeline.dataset import Dataset
from input_pipeline.errors import InputError, some_of
from input_pipeline.feed import Arrays, Examples
from input_pipeline.image_names import ImageIndex, ImageName, distinct
from input_pipeline.locations import location
from input_pipeline.readers import tdiuc
from input_pipeline.readers.coco import read_instances
from input_pipeline.readers.tdiuc import VqaQuestion
from input_pipeline.records import SPLITS, Scene, written_id

_CHUNK = 32768  # Questions whose probabilities are in memory at once.


class VqaData:
    def __init__(self, run: Run, dataset: Dataset, folder: Path) -> None:
        self._run, self._dataset, self._folder = run, dataset, folder
        self._source = run.regions(dataset.folder)
        self._scenes = self._known_scenes()
        self.outputs = list(map(tdiuc.plain_answer, run.record["outputs"]))
        self.answers = {answer: number for number, answer in enumerate(self.outputs)}

    def questions(self, split: str) -> list[VqaQuestion]:
        return split_questions(self._folder, split, self._run.config.validation_share)

    def outside_the_answers(self, questions: Sequence[VqaQuestion]) -> float:
        return 100 * sum(q.answer not in self.answers for q in questions) / len(questions)

    def text_counts(self, questions: Sequence[VqaQuestion]) -> dict[str, int]:
        model = self._run.model
        tokens, cut = self._run.tokenizer.encode(
            [q.text for q in questions], model.max_question_tokens
        )
        return {
            "questions_cut_to_the_token_limit": int(cut.sum()),
            "tokens": int((tokens != ABSENT).sum()),
            "unknown_tokens": int((tokens == model.tokens.unk).sum()),
        }

    def examples(self, questions: Sequence[VqaQuestion]) -> Examples:
        run, blind = self._run, self._run.config.question_only
        image_ids, images = np.unique(
            [question.image_id for question in questions], return_inverse=True
        )
        if missing := [image for image in image_ids.tolist() if image not in self._scenes]:
            cause = f"{len(missing)} images are in no game ({some_of(missing)})"
            raise InputError(self._folder, f"{cause}: give their boxes with --config.scenes")
        scenes = [self._scenes[image] for image in image_ids.tolist()]
        regions = SceneRegions(scenes, run, self._source, self._folder).detections
        tokens, _ = run.tokenizer.encode([q.text for q in questions], run.model.max_question_tokens)
        labels = np.array([self.answers.get(question.answer, ABSENT) for question in questions])

        def gather(rows: np.ndarray, width: int) -> Arrays:
            batch = regions.gather(images[rows], width)
            if blind:
                batch = {name: np.zeros_like(values) for name, values in batch.items()}
            return batch | {"question": tokens[rows], "answer": labels[rows]}

        counts = regions.counts[images]
        return Examples(sequence_length(counts, (tokens != ABSENT).sum(1)), counts, gather)

    def _known_scenes(self) -> dict[str, Scene]:
        """By the id that the questions give. It is all that they say of an image."""
        asked = [scene for scenes in tdiuc.read_images(self._folder).values() for scene in scenes]
        if "detections" in self._source.stores:
            return {scene.image_id: scene for scene in asked}
        given = [s for path in self._run.scene_files() for s in read_instances(path, 0).scenes]
        in_games = [game.scene for split in SPLITS for game in self._dataset.games(split)]
        scenes = {scene.image: scene for scene in in_games + given}
        index = ImageIndex(distinct(reversed(scenes)))
        places, doubts = index.match([ImageName(scene.image_id) for scene in asked])
        if doubt := next(iter(doubts.values()), None):
            raise InputError(self._folder, f"image {doubt}: give each image an id of its own")
        return {name.id: scenes[index.names[place]] for name, place in places.items()}


class VqaLesson:
    def __init__(self, run: Run, dataset: Dataset) -> None:
        self._run, data = run, VqaData(run, dataset, location(run.config.tdiuc))
        training = data.questions("train")
        answerable = [question for question in training if question.answer in data.answers]
        if not answerable:
            raise UsageError(f"no training answer is in {run.config.answer_key}")
        self._examples, self.examples_per_epoch = data.examples(answerable), len(answerable)
        held_out = sample(data.questions("valid"), run.config.train.validation_games, seed=0)
        self._valid = data.examples(held_out)
        self._valid_labels = np.array([data.answers.get(q.answer, ABSENT) for q in held_out])
        data.examples(
            data.questions("test")
        )  # Finds its missing images before training, not after.
        self.summary = {
            "questions": len(answerable),
            "answers": len(data.answers),
            "percent_outside_the_answers": round(data.outside_the_answers(training), 2),
            "validation_questions": len(held_out),
            **data.text_counts(answerable),
        }

    def steps(self, seeds: range, start: int, stop: int, params: Params) -> Steps:
        return one_objective_steps(self._run.config, "answer", self._examples, seeds, start, stop)

    def validate(self, params: Params) -> dict[str, np.ndarray]:
        chosen, _, _ = _answer(self._run.training_predictor(params), self._valid)
        accuracy = 100 * (chosen == self._valid_labels[:, None]).mean(0)
        return {"accuracy": accuracy, "score": accuracy}


def score_questions(
    run: Run, predictor: Predictor, data: VqaData, questions: Sequence[VqaQuestion]
) -> Scored:
    _, chosen, ties = _answer(predictor, data.examples(questions))
    predicted = [data.outputs[number] for number in chosen]
    gold, types = [q.answer for q in questions], [q.type for q in questions]
    metrics: dict[str, Any] = {
        "task": "vqa",
        **vqa_scores(predicted, gold, types, data.answers if run.config.answer_key else None),
        "ties": ties,
        "chance": (100 - data.outside_the_answers(questions)) / len(data.answers),
        "majority_baseline": 100 * max(Counter(gold).values()) / len(gold),
        "percent_outside_the_answers": data.outside_the_answers(questions),
    }
    rows = zip(questions, predicted, strict=True)
    return Scored(
        metrics, [{"question_id": written_id(q.id), "answer": answer} for q, answer in rows]
    )


def _answer(predictor: Predictor, examples: Examples) -> tuple[np.ndarray, np.ndarray, int]:
    """Each member's answer [questions, members], the ensemble's [questions], and its ties."""
    members, together, ties = [], [], 0
    for start in range(0, len(examples), _CHUNK):
        probabilities = np.exp(predict(predictor, "answer", examples.part(start, start + _CHUNK)))
        members.append(probabilities.argmax(2))
        together.append(probabilities.mean(1).argmax(1))
        ties += int(tied(probabilities.mean(1)).sum())
    return np.concatenate(members), np.concatenate(together), ties
