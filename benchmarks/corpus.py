"""Random games and features with the lengths of GuessWhat?!'s, encoded by the real input code."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from benchmarks.speed.work import Step
from guesswhat_jax.batches.training_data import plan_objective
from guesswhat_jax.plugins import STAGES
from guesswhat_jax.runs.run import Run
from guesswhat_jax.stages.stage import Stage
from input_pipeline.features.formats.source import FeatureSource, ImageRegions
from input_pipeline.features.regions import RegionSource
from input_pipeline.features.store import FeatureStore
from input_pipeline.features.store_writer import write_store
from input_pipeline.feed import Feed
from input_pipeline.image_names import ImageName
from input_pipeline.readers.games import select
from input_pipeline.records import Candidate, Game, Scene, Turn
from input_pipeline.text.wordpiece import SPECIAL_TOKENS, WordPiece
from input_pipeline.text.words import Words

_GAMES, _DETECTIONS = 4000, 36
_ZIPF = 1.4  # About 240 distinct words in 64 dialogues.
_LABELS = [f"kind {number}" for number in range(80)]


def random_corpus(config: ConfigDict, folder: Path, images: int = 100) -> tuple[Any, Any]:
    """Returns a stage that is never trained to the end, of `config.assumed`'s sizes, and games."""
    kind = STAGES.find(config.task)
    kind.resolve(config, None)
    rng, sizes = np.random.default_rng(0), config.assumed
    lstm = config.task == "guesser" and config.model.encoder != "lxmert"
    words = [_spelled(number) for number in range(sizes.words - (9 if lstm else 8))]
    scenes = [_scene(number, rng) for number in range(images)]
    games = [_game(number, scenes[number % images], words, rng) for number in range(_GAMES)]

    features = FeatureSource("random", sizes.classes, lambda: _detections(images, sizes, rng))
    store = FeatureStore(folder / "features", write_store(folder / "features", features))
    source = RegionSource(_LABELS, {"detections": store})
    record = {"labels": _LABELS, "sizes": source.sizes, "regions": source.name, "outputs": []}
    tokenizer = Words.trained([" ".join(words) + "?"], 1) if lstm else _wordpiece(words)
    stage = kind(Run(folder, config, record, tokenizer))
    return stage, stage.encode(select(games, ["success"], stage.most_turns)[0], source, folder)


def typical_steps(stage: Stage, games: Any, count: int, by_epoch: bool = False) -> list[Step]:
    """Returns evenly spaced draws, so that few steps have the objectives and lengths of many.

    The objectives take equal shares, or else those that they have of an epoch.
    """
    config = stage.config
    examples = stage.examples(games)
    weights = stage.epoch(examples) if by_epoch else dict.fromkeys(examples, 1)
    objectives = {name: plan_objective(config, examples[name], weights[name]) for name in examples}
    feed = Feed(objectives, config.train.batch_size, [0], [[n] for n in range(config.members)])
    groups = feed.groups_at((np.arange(count) + 0.5) / count)
    return [Step(*feed.step(group, visit)) for visit, group in enumerate(groups)]


def _scene(number: int, rng: np.random.Generator) -> Scene:
    """Of 3 to 20 objects, and about 8 on average."""
    count = min(3 + rng.negative_binomial(1.5, 0.22), 20)
    objects = tuple(
        Candidate(str(n), _LABELS[rng.integers(80)], 0, tuple(rng.uniform(20, 240, 4)))
        for n in range(count)
    )
    return Scene(str(number), 640.0, 480.0, objects)


def _game(number: int, scene: Scene, words: list[str], rng: np.random.Generator) -> Game:
    """5.2 questions on average, with a long tail, each of 5.4 tokens with its question mark."""
    turns = tuple(
        Turn(" ".join(words[n] for n in _ranks(len(words), size, rng)) + "?", int(size % 3))
        for size in 2 + rng.poisson(2.4, 1 + rng.negative_binomial(2, 2 / 6.2))
    )
    return Game(str(number), scene, int(rng.integers(len(scene.objects))), turns, "success")


def _ranks(words: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """By Zipf's law, with an exponent that makes them repeat as often as GuessWhat?!'s words do."""
    return (rng.zipf(_ZIPF, size) - 1) % words


def _detections(images: int, sizes: ConfigDict, rng: np.random.Generator) -> Iterator[ImageRegions]:
    for number in range(images):
        yield ImageRegions(
            origin="random",
            name=ImageName(str(number)),
            boxes=np.sort(rng.random((_DETECTIONS, 2, 2)), axis=1).reshape(-1, 4),
            features=rng.random((_DETECTIONS, sizes.feature_size), np.float32),
            class_ids=np.zeros((_DETECTIONS, 0), int),
            class_scores=rng.dirichlet(np.ones(sizes.classes), _DETECTIONS),
        )


def _spelled(number: int) -> str:
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


def _wordpiece(words: list[str]) -> WordPiece:
    pieces = [*SPECIAL_TOKENS.values(), "?", "Yes", "No", *words]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"[^ ?]+|\?"), "removed", invert=True)
    return WordPiece(tokenizer)
