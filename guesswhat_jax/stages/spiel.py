"""SPIEL: the Questioner goes on learning from games that it plays with a fixed Oracle."""

import functools
import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from guesswhat_jax.batches.self_play_scenes import image_of, playable_scenes
from guesswhat_jax.batches.training_data import plan_objective, training_steps
from guesswhat_jax.batches.vlp_games import whole_dialogues
from guesswhat_jax.errors import UsageError
from guesswhat_jax.gameplay.answerer import OracleAnswerer
from guesswhat_jax.gameplay.games import View, game_keys, guessed_among, play
from guesswhat_jax.gameplay.policy import Nucleus
from guesswhat_jax.gameplay.spiel import Experience, fresh_games, transmit
from guesswhat_jax.models.vlp.layout import sequence_length
from guesswhat_jax.runs import rounds
from guesswhat_jax.runs.run import Run
from guesswhat_jax.runs.seen import Seen, read_seen
from guesswhat_jax.settings.setting import Role, Setting, one_of, path, positive
from guesswhat_jax.settings.stage import stage_config
from guesswhat_jax.stages.questioner import QuestionerStage
from guesswhat_jax.stages.vlp import SIZE_OF_INIT_RUN
from guesswhat_jax.tasks.task import Params
from guesswhat_jax.training import hosts
from guesswhat_jax.training.checkpoints import latest_step, sum_of_bits
from guesswhat_jax.training.log import in_words
from guesswhat_jax.training.loop import Steps
from input_pipeline.dataset import Dataset
from input_pipeline.feed import Examples, Objective, Shape
from input_pipeline.readers.games import select
from input_pipeline.readers.tdiuc import FILE_PATTERNS
from input_pipeline.records import Game
from input_pipeline.storage import files
from input_pipeline.text.dialogues import Dialogues

logger = logging.getLogger(__name__)


class SpielStage(QuestionerStage):
    """A round is the interval between two validations. It starts with self-play."""

    settings = QuestionerStage.settings | {
        "model.size": SIZE_OF_INIT_RUN,
        "train.select_on": one_of("gameplay", "loss", "accuracy"),
        # The generator learns from successful games, and with "gm" from failed ones too.
        "spiel.variant": one_of("gs", "gm"),
        "spiel.games_per_round": positive(int),  # Unset: as many as the generator has.
        "spiel.top_p": positive(0.9, most=1),
        "spiel.extra_scenes": Setting((), Role.DATA),  # More COCO instances files to play on.
        "spiel.tdiuc": path(patterns=FILE_PATTERNS),  # To play on its images, without questions.
        # In an experiment with `control` set: the name of the stage that `control` describes.
        "control_stage": Setting("", Role.FREE),
    }
    plays_in_training = True
    learns_both_at_once = False  # Its two objectives have other games.

    @classmethod
    def check(cls, config: ConfigDict) -> None:
        if config.members != 1:
            raise UsageError("SPIEL takes one member, as buffers would differ: run each seed apart")

    @classmethod
    def check_inputs(cls, config: ConfigDict) -> None:
        if not (config.init.run or config.model.size):
            raise UsageError("give the run to start from: --config.init.run=RUN")

    def chosen_games(self, dataset: Dataset, split: str) -> tuple[list[Game], dict[str, Any]]:
        if split == "train" and self.config.spiel.variant == "gm":
            return select(dataset.games(split), ["success", "failure"])
        return super().chosen_games(dataset, split)

    def steps(self, examples: Mapping[str, Examples], dataset: Dataset, summary: dict) -> Any:
        self_play = SelfPlay(self, dataset, examples)
        summary["self_play"] = self_play.counts
        return self_play.steps

    @property
    def spiel_round(self) -> int:
        return math.ceil(self.run.best_steps[self.folder] / self.config.train.validate_every)

    def played_on(self, data: Path | None) -> list[Seen]:
        """Rounds of format 1 have no list, so theirs is worked out again from the data."""
        scenes = functools.cache(lambda: playable_scenes(self.run, self.run.own_dataset(data))[0])
        return [
            read_seen(listed)
            if (listed := rounds.round_path(self.run, number, rounds.SEEN)).exists()
            else rounds.seen_in(scenes(), rounds.read_round(self.run, number))
            for number in range(1, self.spiel_round + 1)
        ]

    @classmethod
    def control(cls, config: ConfigDict, trained: Run | None = None) -> ConfigDict:
        """Returns `config` without self-play: the same start, rates and selection, and once its
        run is `trained` the same steps."""
        control = stage_config("questioner")
        control.update({k: v for k, v in config.to_dict().items() if k in control and k != "task"})
        control.update(answer_model="", evaluations=("new_games",), compared_with=())
        if trained:
            kept = ("schedule_steps", "validate_every", "proportions")
            control.train.update({key: trained.config.train[key] for key in kept})
            control.train.update(steps=latest_step(trained.folder), patience=0)
        control.schedule_seed += 1  # Or it would replay the supervised run's first batches.
        control.seed += 1
        return control


class SelfPlay:
    """Each round writes one file of games, and the guesser's buffer is derived from those files."""

    def __init__(self, stage: SpielStage, dataset: Dataset, gold: Mapping[str, Examples]) -> None:
        self._stage, run, config = stage, stage.run, stage.config
        self._epoch, self._cap = stage.epoch(gold), len(gold["guess"])
        self.scenes, self.counts = playable_scenes(run, dataset)
        self._regions = stage.regions(self.scenes, run.regions(dataset.folder), dataset.folder)
        games = dataset.games("train")
        used = {(image_of(g.scene, run), g.scene.objects[g.target].id) for g in games}
        self._in_gold_games = np.array(
            [(image_of(scene, run), c.id) in used for scene in self.scenes for c in scene.objects]
        )
        self._asking = plan_objective(config, gold["ask"])
        self._guessed = guessed_among(
            stage.model, self._regions.candidates, self._regions.detections
        )
        regions = int(self._guessed.counts.max())
        tokens = config.max_turns * (stage.model.max_question_tokens + 1)
        largest = Shape(int(sequence_length(np.array(regions), tokens)), regions)
        self._guess_shapes = [*plan_objective(config, gold["guess"]).shapes, largest]

    def steps(self, seeds: range, start: int, stop: int, params: Params) -> Steps:
        """Returns the batches of a round, or of what is left of it."""
        config = self._stage.config
        earlier, done = divmod(start, config.train.validate_every)
        if not done:  # Later in a round, the weights that played it are gone.
            self.play_round(earlier + 1, params)
        buffer = self.guesser_examples(earlier + 1)
        weights = self._stage.weights(self._epoch | {"guess": len(buffer)})
        objectives = {
            "guess": Objective(buffer, weights["guess"], self._guess_shapes),
            "ask": self._asking._replace(weight=weights["ask"]),
        }
        return training_steps(config, objectives, (earlier + 1,), seeds, done, done + stop - start)

    def play_round(self, number: int, params: Params) -> None:
        """Plays and stores a round, unless these very weights have played it before."""
        run, weights = self._stage.run, sum_of_bits(params)
        if hosts.anyone(not rounds.was_played_with(run, number, weights)):
            played = self._play(number, params)
            hosts.on_first_host(rounds.write_round)(run, number, played, weights, self.scenes)

    def guesser_examples(self, number: int) -> Examples:
        """Returns the buffer that is selected from round `number` and all before it."""
        run = self._stage.run
        read = functools.partial(rounds.read_round, run)
        kept, passed_over = transmit(map(read, range(number, 0, -1)), self._cap)
        latest = read(number)
        summary = {
            "games": len(latest.scenes),
            "percent_won": round(100 * float(np.mean(latest.guesses == latest.targets)), 2),
            "buffer": len(kept.scenes),
            "passed_over": passed_over,
        }
        hosts.on_first_host(files.write_json)(rounds.round_path(run, number, ".json"), summary)
        logger.info("%s, round %d: %s", run.folder.name, number, in_words(summary))
        dialogues = Dialogues.from_padded(kept.questions, kept.answers)
        examples = whole_dialogues(
            self._guessed, kept.scenes, dialogues, self._stage.model.max_turns
        )
        return examples.adding(target=kept.targets)

    def _play(self, number: int, params: Params) -> Experience:
        stage, config, candidates = self._stage, self._stage.config, self._regions.candidates
        count = config.spiel.games_per_round or self._cap
        first, gold = (number - 1) * count, self._in_gold_games
        scenes, targets = fresh_games(candidates.counts, gold, config.seed, first, count)
        keys = game_keys(config.seed, range(first, first + count))
        logger.info("%s, playing the %d games of round %d", stage.folder.name, count, number)
        questioner = stage.training_predictor(params).for_at_most(count)
        policy = Nucleus(questioner, top_p=config.spiel.top_p)
        view = View.at_the_start(stage.model, candidates, self._regions.detections, scenes, keys)
        answerer = OracleAnswerer(stage.opponent, candidates, scenes, targets)
        questions, answers, beliefs, _ = play(policy, view, answerer, config.max_turns)
        guesses = beliefs[:, 0].argmax(1)
        return Experience(scenes, targets.astype(np.int32), guesses, questions, answers)
