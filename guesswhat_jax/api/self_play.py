"""SPIEL's rounds. Each writes one file of games, and the buffer is derived from those files."""

import functools
import logging

import numpy as np

from guesswhat_jax.api import training_images
from guesswhat_jax.api.examples import SceneRegions, guessing
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.spiel_rounds import read_round, round_path, was_played_with, write_round
from guesswhat_jax.api.spiel_scenes import image_of, playable_scenes
from guesswhat_jax.gameplay.decoding import Decoding
from guesswhat_jax.gameplay.games import View, game_keys, play
from guesswhat_jax.gameplay.players import OracleAnswerer, PaperPolicy
from guesswhat_jax.gameplay.spiel import Experience, fresh_games, transmit
from guesswhat_jax.models.vlp.layout import sequence_length
from guesswhat_jax.tasks.task import Params
from guesswhat_jax.training import hosts
from guesswhat_jax.training.checkpoints import sum_of_bits
from guesswhat_jax.training.inference import Predictor
from guesswhat_jax.training.log import in_words
from input_pipeline.dataset import Dataset
from input_pipeline.feed import Examples, Shape
from input_pipeline.records import Scene
from input_pipeline.storage import files
from input_pipeline.text.dialogues import Dialogues

logger = logging.getLogger(__name__)


class SelfPlay:
    def __init__(self, run: Run, dataset: Dataset, cap: int) -> None:
        """`cap` is the number of gold dialogues that the generator learns from."""
        self._run, self._cap = run, cap
        self.scenes, self.counts = playable_scenes(run, dataset)
        self._regions = SceneRegions(self.scenes, run, run.regions(dataset.folder), dataset.folder)
        gold = {
            (image_of(g.scene, run), g.scene.objects[g.target].id) for g in dataset.games("train")
        }
        self._in_gold_games = np.array(
            [(image_of(scene, run), c.id) in gold for scene in self.scenes for c in scene.objects]
        )

    @property
    def largest_shape(self) -> Shape:
        regions = self._regions.candidates.counts.max()
        tokens = self._run.config.max_turns * (self._run.model.max_question_tokens + 1)
        return Shape(int(sequence_length(regions, tokens)), int(regions))

    def play_round(self, number: int, params: Params) -> None:
        """Unless these very weights have played it before."""
        weights = int(sum_of_bits(params))
        if hosts.anyone(not was_played_with(self._run, number, weights)):
            _write(self._run, number, self._play(number, params), weights, self.scenes)

    def guesser_examples(self, number: int) -> Examples:
        """Selected from round `number` and all before it."""
        read = functools.partial(read_round, self._run)
        kept, passed_over = transmit(map(read, range(number, 0, -1)), self._cap)
        latest = read(number)
        summary = {
            "games": len(latest.scenes),
            "percent_won": round(100 * float(np.mean(latest.guesses == latest.targets)), 2),
            "buffer": len(kept.scenes),
            "passed_over": passed_over,
        }
        hosts.on_first_host(files.write_json)(round_path(self._run, number, ".json"), summary)
        logger.info("%s, round %d: %s", self._run.folder.name, number, in_words(summary))
        dialogues = Dialogues.from_padded(kept.questions, kept.answers)
        candidates, limit = self._regions.candidates, self._run.model.max_turns
        return guessing(candidates, kept.scenes, kept.targets, dialogues, limit)

    def _play(self, number: int, params: Params) -> Experience:
        config, candidates = self._run.config, self._regions.candidates
        count = config.spiel.games_per_round or self._cap
        first = (number - 1) * count
        scenes, targets = fresh_games(
            candidates.counts, self._in_gold_games, config.seed, first, count
        )
        keys = game_keys(config.seed, range(first, first + count))
        model, questioner = self._run.model, self._run.training_predictor(params).for_at_most(count)
        logger.info("%s, playing the %d games of round %d", self._run.folder.name, count, number)
        played = play(
            PaperPolicy(questioner, Decoding("nucleus", config.spiel.top_p)),
            View.at_the_start(model, candidates, self._regions.detections, scenes, keys),
            OracleAnswerer(self._oracle, candidates, scenes, targets),
            model.tokens.stop,
            config.max_turns,
        )
        guesses = played.log_probabilities[:, 0].argmax(1)
        return Experience(
            scenes, targets.astype(np.int32), guesses, played.questions, played.answers
        )

    @functools.cached_property
    def _oracle(self) -> Predictor:
        return self._run.oracle().predictor().in_precision(self._run.config.train.precision)


@hosts.on_first_host
def _write(run: Run, number: int, played: Experience, weights: int, scenes: list[Scene]) -> None:
    seen = training_images.played(scenes, played)
    training_images.write(round_path(run, number, training_images.ROUND_SUFFIX), seen)
    write_round(run, number, played, weights)
