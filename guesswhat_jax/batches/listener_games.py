"""Games and lessons as examples for a listener, which sees only boxes and the words of labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from guesswhat_jax.batches.vlp_games import SceneRegions
from guesswhat_jax.errors import UsageError
from guesswhat_jax.gameplay.games import Arrays
from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.models.listener import AROUND_A_QUESTION, ListenerConfig
from input_pipeline.features.regions import Candidates, RegionSource
from input_pipeline.feed import Examples
from input_pipeline.lessons.teacher import Lesson
from input_pipeline.ragged import Ragged
from input_pipeline.records import Game, Scene, label
from input_pipeline.text.dialogues import Dialogues
from input_pipeline.text.wordpiece import WordPiece


class NamedBoxes(Candidates):
    """The gold boxes of some scenes, with the tokens of their labels."""

    def __init__(
        self, scenes: Sequence[Scene], origin: Path, tokenizer: WordPiece, most_tokens: int
    ) -> None:
        names = {candidate.category for scene in scenes for candidate in scene.objects}
        labels = sorted(set(map(label, names)))
        super().__init__(scenes, RegionSource(labels), origin)
        owners, places = self.objects.owners(), self.objects.places()
        # Each object's namesake is the first of its scene that has its label.
        _, first, same = np.unique(
            owners * len(labels) + self.labels, return_index=True, return_inverse=True
        )
        self._namesakes = places[first][same].astype(np.int32)
        tokens = tokenizer.encode(labels, most_tokens)[0][self.labels]
        self._tokens = np.where((self._namesakes == places)[:, None], tokens, ABSENT)
        self.label_tokens = np.bincount(owners, (self._tokens != ABSENT).sum(1)).astype(int)

    def slots(self, rows: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Returns the length of the text for a question of so many tokens about each scene."""
        return AROUND_A_QUESTION + tokens + self.label_tokens[rows]

    def gather(self, rows: np.ndarray, width: int) -> Arrays:
        """Returns their boxes and namesakes, and each distinct label's tokens [B, C, P]."""
        objects, present = self.objects.padded(rows, width)
        return {
            "boxes": self.boxes[objects] * present[..., None],
            "present": present,
            "namesake": np.where(present, self._namesakes[objects], ABSENT),
            "label_tokens": np.where(present[..., None], self._tokens[objects], ABSENT),
        }

    def asked(self, rows: np.ndarray, questions: np.ndarray) -> Examples:
        """Returns an example for each of some questions [N, L] and their scenes [N]."""

        def gather(batch: np.ndarray, width: int) -> Arrays:
            return self.gather(rows[batch], width) | {"question": questions[batch]}

        return Examples(self.slots(rows, (questions != ABSENT).sum(1)), self.counts[rows], gather)


class ListenerScenes(SceneRegions):
    """What a listener sees of some scenes."""

    candidates: NamedBoxes

    def __init__(
        self, scenes: Sequence[Scene], origin: Path, tokenizer: WordPiece, model: ListenerConfig
    ) -> None:
        self.scenes, self.origin = scenes, origin
        self.candidates = NamedBoxes(scenes, origin, tokenizer, model.max_label_tokens)


class ListenerGames:
    """Games as arrays."""

    def __init__(
        self, games: Sequence[Game], origin: Path, tokenizer: WordPiece, model: ListenerConfig
    ) -> None:
        self.games, self.rows = games, np.arange(len(games))
        self._unknown = tokenizer.special_ids["unk"]
        self.regions = ListenerScenes([game.scene for game in games], origin, tokenizer, model)
        self.dialogues = Dialogues.encode(games, tokenizer, model.max_question_tokens)
        self.targets = np.array([game.target for game in games], np.int32)

    def answering(self) -> Examples:
        """Returns one example for each question."""
        games = self.dialogues.turns.owners()
        examples = self.regions.candidates.asked(games, self.dialogues.questions)
        return examples.adding(answer=self.dialogues.answers, target=self.targets[games])

    def guessing(self) -> Examples:
        """Refuses, since only a model that reads whole dialogues has such examples."""
        raise UsageError("a listener reads one question at a time, and has no state of a dialogue")

    def text_counts(self) -> dict[str, int]:
        """Returns how much of the text the model could not read."""
        dialogues = self.dialogues
        return {
            "questions_cut_to_the_token_limit": dialogues.cut_questions,
            "tokens": int(dialogues.question_tokens.sum()),
            "unknown_tokens": int((dialogues.questions == self._unknown).sum()),
        }


def lesson_examples(
    lessons: Sequence[Lesson], origin: Path, tokenizer: WordPiece, model: ListenerConfig
) -> Examples:
    """Returns one example for each lesson, with the chance of a Yes for each candidate."""
    distinct = {id(lesson.scene): lesson.scene for lesson in lessons}
    places = {key: place for place, key in enumerate(distinct)}
    boxes = NamedBoxes(list(distinct.values()), origin, tokenizer, model.max_label_tokens)
    rows = np.array([places[id(lesson.scene)] for lesson in lessons])
    questions, _ = tokenizer.encode([each.question for each in lessons], model.max_question_tokens)
    examples, ragged = boxes.asked(rows, questions), Ragged(boxes.counts[rows])
    chances = np.array([chance for lesson in lessons for chance in lesson.chances], np.float32)

    def gather(batch: np.ndarray, width: int) -> Arrays:
        return examples.gather(batch, width) | {"chances": chances[ragged.padded(batch, width)[0]]}

    return Examples(examples.lengths, examples.regions, gather)
