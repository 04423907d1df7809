"""What a policy is, and the two that the SPIEL paper plays with."""

import functools
from typing import Any, ClassVar

import numpy as np

from guesswhat_jax.gameplay.decoding import Decoding, write_questions
from guesswhat_jax.gameplay.games import (
    Arrays,
    Choices,
    Regions,
    View,
    gather_regions,
    guessed_among,
)
from guesswhat_jax.models.vlp.layout import history_tokens, sequence_length
from guesswhat_jax.settings.setting import Settings, declared, positive
from guesswhat_jax.training.inference import Predictor


class Policy:
    """How a Questioner plays. This one asks its likeliest question, and believes its guesser.

    A subclass may override `ask` and `believe`. Neither is ever given the target or the opposing
    Oracle. The values of its `settings` are in `self.options`.
    """

    settings: ClassVar[Settings] = {}
    needs_answer_model: ClassVar[bool] = False  # An Oracle of its own, to foresee answers.

    def __init__(
        self, questioner: Predictor, answer_model: Any = None, tokenizer: Any = None, **options: Any
    ) -> None:
        self.questioner, self.answer_model, self.tokenizer = questioner, answer_model, tokenizer
        self.options = {key: s.value for key, s in declared(self.settings).items()} | options
        self.stop: int = questioner.task.config.tokens.stop

    def ask(self, view: View) -> Choices:
        """Returns each game's next question, as tokens [G, L]. `self.stop` first ends a game."""
        return _only_draft(self.drafts(view, Decoding()))

    def drafts(self, view: View, decoding: Decoding) -> Choices:
        """Returns what the generator writes, as tokens [G, samples, L]."""

        def gather(games: np.ndarray, length: int) -> Arrays:
            regions = gather_regions(view.detections, view.scenes[games], length)
            return regions | view.dialogues(games) | {"key": view.keys[games]}

        write = functools.partial(write_questions, self.questioner.task, decoding)
        writer = self.questioner.with_rows_of(decoding.samples)
        return Choices(*writer.run(write, _lengths(view, view.detections), gather))

    def believe(self, view: View) -> np.ndarray:
        """Returns the log-probability that each candidate is the target, as [G, members, C]."""
        regions = guessed_among(self.questioner.task.config, view.candidates, view.detections)

        def gather(games: np.ndarray, length: int) -> Arrays:
            return gather_regions(regions, view.scenes[games], length) | view.dialogues(games)

        return self.questioner.predict("guess", _lengths(view, regions), gather)


class Nucleus(Policy):
    """Samples each word from the likeliest ones."""

    settings: ClassVar[Settings] = {"top_p": positive(0.9, most=1)}

    def ask(self, view: View) -> Choices:
        return _only_draft(self.drafts(view, Decoding("nucleus", self.options["top_p"])))


def _only_draft(drafts: Choices) -> Choices:
    return Choices(drafts.chosen[:, 0], drafts.tied)


def _lengths(view: View, regions: Regions) -> np.ndarray:
    tokens = history_tokens(view.questions, view.answers)
    return sequence_length(regions.counts[view.scenes], tokens)
