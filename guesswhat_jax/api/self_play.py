"""SPIEL's rounds. Each writes one file of games, and the buffer is derived from those files."""

import functools
import logging
import zipfile
import zlib
from pathlib import Path

import numpy as np

from guesswhat_jax.api.examples import SceneRegions, guessing
from guesswhat_jax.api.runs import Run
from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.layout import sequence_length
from guesswhat_jax.play.decoding import Decoding
from guesswhat_jax.play.games import View, game_keys, play
from guesswhat_jax.play.players import OracleAnswerer, PaperPolicy
from guesswhat_jax.play.spiel import Experience, fresh_games, transmit
from guesswhat_jax.tasks.task import Params
from guesswhat_jax.training import hosts
from guesswhat_jax.training.inference import Predictor
from guesswhat_jax.training.log import in_words
from input_pipeline import files, tdiuc
from input_pipeline.coco import read_instances
from input_pipeline.dataset import Dataset
from input_pipeline.dialogues import Dialogues
from input_pipeline.feed import Examples, Shape
from input_pipeline.locations import location
from input_pipeline.records import Scene

logger = logging.getLogger(__name__)


class SelfPlay:
    def __init__(self, run: Run, dataset: Dataset, cap: int) -> None:
        """`cap` is the number of gold dialogues that the generator learns from."""
        self._run, self._cap = run, cap
        self.scenes, self.counts = _playable_scenes(run, dataset)
        self._regions = SceneRegions(self.scenes, run, run.regions(dataset.folder), dataset.folder)
        gold = {(g.scene.identity, g.scene.objects[g.target].id) for g in dataset.games("train")}
        self._in_gold_games = np.array(
            [(scene.identity, c.id) in gold for scene in self.scenes for c in scene.objects]
        )

    @property
    def largest_shape(self) -> Shape:
        regions = self._regions.candidates.counts.max()
        tokens = self._run.config.max_turns * (self._run.model.max_question_tokens + 1)
        return Shape(int(sequence_length(regions, tokens)), int(regions))

    def guesser_examples(self, number: int, params: Params) -> Examples:
        """Plays round `number` unless its file exists, then selects from it and all before it."""
        if hosts.anyone(not self._path(number).exists()):
            _write_round(self._path(number), self._play(number, params))
        kept, passed_over = transmit(map(self._read, range(number, 0, -1)), self._cap)
        latest = self._read(number)
        summary = {
            "games": len(latest.scenes),
            "percent_won": round(100 * float(np.mean(latest.guesses == latest.targets)), 2),
            "buffer": len(kept.scenes),
            "passed_over": passed_over,
        }
        hosts.on_first_host(files.write_json)(self._path(number).with_suffix(".json"), summary)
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

    def _path(self, number: int) -> Path:
        return self._run.folder / "rounds" / f"{number:04}.npz"

    def _read(self, number: int) -> Experience:
        try:
            with files.open_bytes(self._path(number)) as file, np.load(file) as arrays:
                return Experience(**arrays)
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError):
            raise UsageError(f"{self._path(number)} is damaged: restore it from a copy") from None


@hosts.on_first_host
def _write_round(path: Path, played: Experience) -> None:
    with files.replacing(path) as partial:
        np.savez_compressed(partial, allow_pickle=False, **played._asdict())


def _playable_scenes(run: Run, dataset: Dataset) -> tuple[list[Scene], dict[str, int]]:
    """Each image once, and never a validation or test image."""
    held_out = {game.scene.identity for split in ("valid", "test") for game in dataset.games(split)}
    offered = [game.scene for game in dataset.games("train")]
    training_images = {scene.identity for scene in offered}
    extra = run.config.spiel.extra_scenes
    offered += [scene for path in extra for scene in read_instances(location(path)).scenes]
    from_tdiuc = _tdiuc_scenes(run, dataset, held_out)
    offered += [scene for part in from_tdiuc.values() for scene in part]
    scenes: dict[str, Scene] = {}
    for scene in offered:
        scenes.setdefault(scene.identity, scene)
    playable = [scene for identity, scene in scenes.items() if identity not in held_out]
    if not playable:
        raise UsageError(f"every training image of {dataset.folder} is also in valid or test")
    return playable, {
        "images": len(playable),
        "extra_images": len(scenes.keys() - training_images - held_out),
        "validation_and_test_images_left_out": len(scenes) - len(playable),
        "tdiuc_test_images_played": len(
            {s.identity for s in from_tdiuc.get("test", ())} - held_out
        ),
    }


def _tdiuc_scenes(run: Run, dataset: Dataset, held_out: set[str]) -> dict[str, list[Scene]]:
    """By TDIUC's split, with detected boxes as the objects. Held-out images need no features."""
    if not run.config.spiel.tdiuc:
        return {}
    folder, store = location(run.config.spiel.tdiuc), dataset.regions.stores.get("detections")
    if store is None:
        logger.warning("%s has no detections, so TDIUC adds no images to play on", dataset.folder)
        return {}
    scenes = {}
    for split, images in tdiuc.read_images(folder).items():
        allowed = [image for image in images if image.identity not in held_out]
        scenes[split] = store.with_detected_objects(allowed, run.config.model.max_regions, folder)
        scenes[split] += [image for image in images if image.identity in held_out]
    return scenes
